//! `tokenledger grafana`, with scripts in the place of Grafana, Docker and Podman.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::support::access::words;
use crate::support::grafana::dashboard_names;
use crate::support::{SQL_PASSWORD, Sandbox, eventually, fail, read_json, succeed};

/// `answer` is what it does when it is asked about itself. Otherwise it prints what it was given.
fn install(sandbox: &Sandbox, path: &str, answer: &str) {
    let script = format!(
        "#!/bin/sh\ncase $1 in info | --version) {answer}; exit;; esac\n\
         echo \"${{0##*/}} $*\"\n/usr/bin/env\n"
    );
    fs::set_permissions(sandbox.write(path, script), fs::Permissions::from_mode(0o755)).unwrap();
}

fn grafana(sandbox: &Sandbox, line: &str) -> Command {
    let mut command = sandbox.command(&words(line));
    command.env("PATH", sandbox.path("opt/bin"));
    command
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
}

#[test]
fn it_runs_an_installed_grafana_or_else_a_container() {
    if Path::new("/usr/sbin/grafana").exists() {
        return crate::support::say_skipped("this machine's own Grafana would be started");
    }
    let sandbox = Sandbox::new();
    let run = || grafana(&sandbox, "grafana");
    install(&sandbox, "opt/bin/docker", "echo 'no daemon' >&2; false");
    install(&sandbox, "opt/bin/grafana", "echo grafana version 10.4.1");
    sandbox.write("opt/share/grafana/conf/defaults.ini", "");
    assert_has(&fail(&mut run()), &["tokenledger dashboard", "too old", "10.4.1", "no daemon"]);

    // With no receiver it runs one, and a signal to it ends both.
    let waits = "#!/bin/sh\n[ $1 = info ] && exit\ntrap 'echo ended; exit' TERM\necho started\n\
        while /bin/sleep 0.1; do :; done\n";
    install(&sandbox, "opt/bin/podman", "true");
    sandbox.write("opt/bin/podman", waits);
    let server = sandbox.start(&mut run());
    eventually("the container", || server.log().contains("started\n").then_some(()));

    let folder = sandbox.path("tokenledger/state/grafana").display().to_string();
    let admin = fs::read_to_string(sandbox.path("tokenledger/state/grafana-password")).unwrap();
    let sql_port = server.url("sql").rsplit(':').next().unwrap().to_owned();
    let launch = |command: &mut Command, expected: &[&str]| {
        let given = succeed(command);
        let arguments = given.lines().next().unwrap();
        assert!(!arguments.contains(SQL_PASSWORD) && !arguments.contains(&admin), "{arguments}");
        assert_has(&given, expected);
        let secrets = [
            format!("\nLEDGER_SQL_PORT={sql_port}\n"),
            format!("\nLEDGER_SQL_PASSWORD={SQL_PASSWORD}\n"),
            format!("\nGF_SECURITY_ADMIN_PASSWORD={admin}\n"),
        ];
        assert_has(&given, &secrets.each_ref().map(String::as_str));
        fs::read_to_string(format!("{folder}/provisioning/dashboards/tokenledger.yaml")).unwrap()
    };
    if cfg!(target_os = "linux") {
        install(&sandbox, "opt/bin/docker", "echo Operating System: Debian");
        let on_the_host = [
            "--network=host",
            "\nLEDGER_SQL_HOST=127.0.0.1\n",
            "\nGF_SERVER_HTTP_ADDR=127.0.0.1\n",
        ];
        launch(&mut run(), &on_the_host);
    }
    install(&sandbox, "opt/bin/docker", "echo Operating System: Docker Desktop");
    let in_a_virtual_machine = [
        "docker run --rm",
        " --publish=127.0.0.1:",
        &format!(" --volume={folder}/dashboards:/etc/tokenledger/dashboards:ro "),
        " --env=LEDGER_SQL_PASSWORD ",
        "\nLEDGER_SQL_HOST=host.docker.internal\n",
        "\nGF_SERVER_HTTP_ADDR=0.0.0.0\n",
    ];
    assert_has(
        &launch(&mut run(), &in_a_virtual_machine),
        &["path: \"/etc/tokenledger/dashboards\""],
    );

    install(&sandbox, "opt/bin/grafana", "echo grafana version 13.2.3");
    let home = sandbox.path("opt/share/grafana").canonicalize().unwrap();
    let installed = [
        &*format!("grafana server --homepath {}\n", home.display()),
        &format!("\nGF_PATHS_PROVISIONING={folder}/provisioning\n"),
        "\nGF_SERVER_HTTP_ADDR=127.0.0.1\n",
    ];
    assert_has(&launch(&mut run(), &installed), &[&format!("path: \"{folder}/dashboards\"")]);
    let busy = fail(&mut grafana(&sandbox, &format!("grafana --port {sql_port}")));
    assert_has(&busy, &["cannot use port"]);

    server.stop();
    assert_has(&fs::read_to_string(sandbox.path("receiver.log")).unwrap(), &["ended\n"]);
}

#[test]
fn it_writes_the_files_for_a_server_without_the_receivers_password() {
    let sandbox = Sandbox::new();
    let settings = "timezone = 'Asia/Tokyo'\n[clickhouse]\ndatabase = 'usage'\n\
        url = 'https://writer:CANARY@127.0.0.1:8443'";
    sandbox.write("tokenledger/config.toml", settings);
    let said = sandbox.run(&["grafana", "--write", "my $files"]);
    assert_has(
        &said,
        &["HOST=127.0.0.1\n", "PORT=8443\n", "USER=reader\n", "my $files/provisioning\n"],
    );

    let read = |file: &str| fs::read_to_string(sandbox.path("my $files").join(file)).unwrap();
    let source = read("provisioning/datasources/tokenledger.yaml");
    assert_has(&source, &["secure: true\n", "defaultDatabase: \"usage\"\n"]);
    assert_has(&read("provisioning/dashboards/tokenledger.yaml"), &["my $$files/dashboards\"\n"]);
    assert!(!source.contains("CANARY") && !said.contains("CANARY"));
    for name in dashboard_names() {
        let written = read_json(sandbox.path(format!("my $files/dashboards/{name}.json")));
        assert_eq!(written["timezone"], "Asia/Tokyo");
    }

    install(&sandbox, "opt/bin/docker", "true");
    assert_has(&fail(&mut grafana(&sandbox, "grafana")), &["set LEDGER_SQL_PASSWORD"]);
}
