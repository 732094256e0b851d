//! `service`, against scripts that stand in for each system's manager.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::support::access::words;
use crate::support::managers::{UNIT, calls, machine};
use crate::support::{Sandbox, fail, succeed};

fn service(machine: &Sandbox, manager: &str, line: &str) -> Command {
    let mut command = machine.command(&["service", "--manager", manager]);
    command.args(words(line)).env("PATH", machine.path("bin")).envs([
        ("https_proxy", "http://me:a%40&$b@127.0.0.1:1"),
        ("SSL_CERT_FILE", "our ca.pem"),
        ("TOKENLEDGER_OWNER_TOKEN", "CANARY"),
        ("ANTHROPIC_API_KEY", "CANARY"),
    ]);
    command
}

#[test]
fn each_manager_gets_the_command_the_variables_and_a_low_priority() {
    let machine = machine(0);
    let (here, uid) =
        (machine.path("").canonicalize().unwrap(), machine.path("").metadata().unwrap().uid());
    let here = here.display();
    let expectations = [
        (
            "systemd",
            UNIT,
            [
                format!(r#""export" "--claude-dir" "{here}/work" "--watch" "--unattended""#),
                r#"Environment="https_proxy=http://me:a%%40&$b@127.0.0.1:1""#.into(),
                format!(r#"Environment="SSL_CERT_FILE={here}/our ca.pem""#),
                "Nice=10".into(),
            ],
            "--user daemon-reload; --user enable tokenledger.service; --user restart tokenledger.service".into(),
            "--user disable --now tokenledger.service".into(),
        ),
        (
            "launchd",
            "home/Library/LaunchAgents/tokenledger.plist",
            [
                format!("<string>{here}/work</string>\n\t\t<string>--watch</string>"),
                "<key>https_proxy</key>\n\t\t<string>http://me:a%40&amp;$b@127.0.0.1:1</string>".into(),
                format!("<string>{here}/our ca.pem</string>"),
                "<key>Nice</key>\n\t<integer>10</integer>".into(),
            ],
            format!("bootout gui/{uid}/tokenledger; bootstrap gui/{uid} FILE"),
            format!("bootout gui/{uid}/tokenledger"),
        ),
        (
            "windows",
            "tokenledger/state/service.xml",
            [
                format!(r#""export" "--claude-dir" "{here}/work" "--watch" "--unattended" >>"#),
                "set \"https_proxy=http://me:a%%40&$b@127.0.0.1:1\"\r\n".into(),
                format!("set \"SSL_CERT_FILE={here}/our ca.pem\""),
                "<Priority>7</Priority>".into(),
            ],
            "/End /TN tokenledger; /Create /F /TN tokenledger /XML FILE; /Run /TN tokenledger".into(),
            "/End /TN tokenledger; /Delete /F /TN tokenledger".into(),
        ),
    ];
    for (manager, file, parts, start, stop) in expectations {
        let (file, run) =
            (machine.path(file), |line| succeed(&mut service(&machine, manager, line)));
        let printed = run("print export --claude-dir work");
        parts.iter().for_each(|part| assert!(printed.contains(part), "{part} in {printed}"));
        assert!(!printed.contains("CANARY") && !file.exists() && !machine.path("calls").exists());

        run("install export --claude-dir work");
        assert_eq!(calls(&machine).replace(file.to_str().unwrap(), "FILE"), start);
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        let written = fs::read(&file).unwrap();
        assert!(if manager == "windows" {
            written.starts_with(b"\xff\xfe<\0")
        } else {
            written == printed.as_bytes()
        });
        run("uninstall");
        run("uninstall");
        assert_eq!((calls(&machine), file.exists()), (stop, false));
    }
}

#[test]
fn the_command_is_chosen_and_checked_before_anything_is_installed() {
    let machine = machine(1);
    let systemd = |line| service(&machine, "systemd", line);
    assert!(succeed(&mut systemd("print")).contains("\" \"up\"\n"));
    assert!(
        succeed(systemd("print").env("TOKENLEDGER_ENDPOINT", "127.0.0.1:1"))
            .contains("\"--watch\"")
    );
    assert!(fail(&mut systemd("install report")).contains("`up` or `export`"));
    assert!(fail(&mut systemd("install up --once")).contains("--once"));
    assert_eq!(systemd("install export --wacth").output().unwrap().status.code(), Some(2));
    assert!(fail(systemd("install").env("NO_PROXY", "a\nb")).contains("NO_PROXY"));
    assert!(!machine.path("calls").exists());

    let message = fail(&mut systemd("install"));
    assert!(message.contains("no bus") && message.contains("--unattended"), "{message}");
    assert!(!machine.path(UNIT).exists());
}

#[test]
fn two_homes_have_a_service_each() {
    let machine = machine(0);
    std::os::unix::fs::symlink(machine.path("100% & more"), machine.path("link")).unwrap();
    for manager in ["systemd", "launchd", "windows"] {
        let run = |home: &str, line: &str| {
            succeed(service(&machine, manager, line).env("TOKENLEDGER_HOME", home));
            calls(&machine)
        };
        let (first, second) = (run("100% & more", "install"), run("second", "install"));
        assert!(!first.contains("tokenledger-") && second.contains("tokenledger-"), "{second}");
        assert!(!run("link/", "install").contains("tokenledger-"));
        // The usual home is one more.
        let third = run("", "install");
        assert!(third.contains("tokenledger-") && third != second, "{third}");

        assert!(!run("100% & more", "uninstall").contains("tokenledger-"));
        assert_eq!(run("second", "install"), second);
        assert!(run("second", "uninstall").contains("tokenledger-"));
    }
}

#[test]
fn a_launchd_agent_in_the_released_layout_is_still_its_homes() {
    let machine = machine(0);
    let log = machine.path("a & b/state/service.log").display().to_string().replace('&', "&amp;");
    let agent = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>tokenledger</string>
  <key>RunAtLoad</key><true/>
  <key>StandardOutPath</key><string>{log}</string>
</dict>
</plist>
"#
    );
    let agent = machine.write("home/Library/LaunchAgents/tokenledger.plist", agent);
    for (home, stays) in [("other", true), ("a & b", false)] {
        succeed(service(&machine, "launchd", "uninstall").env("TOKENLEDGER_HOME", home));
        assert_eq!(agent.exists(), stays);
    }
}
