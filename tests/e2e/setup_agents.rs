//! `setup` points Codex's and Gemini CLI's telemetry at a receiver on this machine, and at no other.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::access::words;
use crate::support::{Sandbox, fail, read_json, succeed};

const CODEX: &str = "home/.codex/config.toml";
const GEMINI: &str = "home/.gemini/settings.json";
const CONFIG: &str = "tokenledger/config.toml";
/// `setup` connects to nothing.
const HERE: &str = "http://127.0.0.1:1";
const ELSEWHERE: &str = "https://ledger.invalid:4318";
const OTEL: &str = r#"[otel]
log_user_prompt = false
tool_result = { max_bytes = 0 }
exporter = { otlp-http = { endpoint = "http://127.0.0.1:1/v1/logs", protocol = "binary" } }
"#;

/// In a home whose own receiver would listen at [`HERE`].
fn command(machine: &Sandbox, line: &str) -> Command {
    let mut command = machine.command(&words(line));
    command.env("TOKENLEDGER_HTTP", "127.0.0.1:1");
    command
}

/// All that a command that must succeed says.
fn said(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
    said
}

fn run(machine: &Sandbox, line: &str) -> String {
    said(&mut command(machine, line))
}

fn text(machine: &Sandbox, file: &str) -> String {
    fs::read_to_string(machine.path(file)).unwrap()
}

fn otel(machine: &Sandbox) -> Value {
    toml::from_str::<Value>(&text(machine, CODEX)).unwrap()["otel"].take()
}

fn log_in(machine: &Sandbox, endpoint: &str) {
    let login = json!({"version": 1, "endpoint": endpoint, "token": "SECRET", "workspace": "w", "machine": "m", "salt": "s"});
    machine.write("tokenledger/state/credentials.json", login.to_string());
}

/// The level and the detail of one of `status`'s findings.
fn finding(machine: &Sandbox, check: &str) -> String {
    let findings = succeed(&mut command(machine, "status --offline --json"));
    let findings: Vec<Value> = serde_json::from_str(&findings).unwrap();
    let found = findings.iter().find(|it| it["check"] == check).unwrap();
    format!("{}: {}", found["level"].as_str().unwrap(), found["detail"].as_str().unwrap())
}

#[test]
fn both_are_set_up_and_given_back_byte_for_byte() {
    let machine = Sandbox::new();
    let codex = "\u{feff}# mine\r\nmodel   = 'gpt-5' # why\r\n\r\n[tui]\r\n# theme = 'x'\r\n";
    let gemini = "{\r\n\t// mine\r\n\t\"z\": 1.50 /* why */\r\n}";
    let real = machine.write("dotfiles/codex.toml", codex);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    fs::create_dir(machine.path("home/.codex")).unwrap();
    symlink(&real, machine.path(CODEX)).unwrap();
    machine.write(GEMINI, gemini);
    let both = || [CODEX, GEMINI].map(|file| text(&machine, file));

    assert!(run(&machine, "setup --print").contains("+ telemetry.logPrompts: false"));
    assert_eq!(both(), [codex, gemini]);
    assert_eq!(finding(&machine, "Codex"), "warn: telemetry off, so side requests are missing");

    run(&machine, "setup");
    assert_eq!(text(&machine, CODEX), format!("{codex}\r\n{}", OTEL.replace('\n', "\r\n")));
    let expected = r#"{
	// mine
	"z": 1.50, /* why */
	"telemetry": {
		"enabled": true,
		"target": "local",
		"otlpEndpoint": "http://127.0.0.1:1",
		"otlpProtocol": "http",
		"logPrompts": false
	}
}"#;
    assert_eq!(text(&machine, GEMINI), expected.replace('\n', "\r\n"));
    assert_eq!(run(&machine, "setup").matches("nothing to change").count(), 3);
    assert_eq!(finding(&machine, "Gemini CLI"), format!("ok: telemetry on, sent to {HERE}"));

    let before = both();
    said(command(&machine, "setup").env("TOKENLEDGER_HTTP", "127.0.0.1:2"));
    assert_eq!(both(), before.map(|text| text.replace("0.1:1", "0.1:2")));
    run(&machine, "setup --remove");
    assert_eq!(both(), [codex, gemini]);
    assert!(machine.path(CODEX).is_symlink());
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn any_spelling_of_the_section_is_edited_in_place_and_later_edits_stay() {
    for original in [
        "# top\nmodel = 'a'\n# last\n",
        "[otel] # mine\nenvironment = 'x'\nlog_user_prompt = true # loud\n\n[tui]\na = 1\n",
        "otel.environment = 'x'\notel.exporter = \"none\"\nmodel = 'a'\n",
        "otel = { environment = 'x', log_agent_responses = true }\n",
        "[tui]\na = 1\n\n[otel.tool_result]\nmax_bytes = 9 # few\n",
    ] {
        let machine = Sandbox::new();
        machine.write(CODEX, original);
        run(&machine, "setup");
        let (now, ours) = (otel(&machine), toml::from_str::<Value>(OTEL).unwrap());
        for (key, value) in ours["otel"].as_object().unwrap() {
            assert_eq!(now[key], *value, "{original}");
        }
        assert_ne!(now["log_agent_responses"], true);

        let later = "\n# later\n[projects.x]\ntrust_level = 'trusted'\n";
        machine.write(CODEX, text(&machine, CODEX) + later);
        run(&machine, "setup --remove");
        // An inline table does not keep the space before its brace.
        assert_eq!(text(&machine, CODEX).replace(" }", "}"), original.replace(" }", "}") + later);
    }
}

#[test]
fn only_our_keys_go_from_an_edited_file_even_without_our_state() {
    for is_state_lost in [false, true] {
        let machine = Sandbox::new();
        machine.write(CODEX, "");
        machine.write(GEMINI, "{\n  // mine\n  \"a\": 1\n}\n");
        run(&machine, "setup");
        let edit = |file, from, to| machine.write(file, text(&machine, file).replace(from, to));
        edit(CODEX, "\"binary\" } }", "\"json\" } }\nenvironment = 'x'");
        edit(GEMINI, "\"a\": 1", "\"a\": 2");
        if is_state_lost {
            fs::remove_dir_all(machine.path("tokenledger/state")).unwrap();
        }
        run(&machine, "setup --remove");
        assert_eq!(text(&machine, CODEX), "[otel]\nenvironment = 'x'\n");
        assert_eq!(text(&machine, GEMINI), "{\n  // mine\n  \"a\": 2\n}\n");
    }
}

#[test]
fn a_folder_is_made_only_for_an_agent_that_the_settings_name() {
    let machine = Sandbox::new();
    let folders = || ["home/.codex", "home/.gemini"].map(|it| machine.path(it).exists());
    for choice in ["", "agents = ['all']"] {
        machine.write(CONFIG, choice);
        assert!(!run(&machine, "setup").contains("Codex"));
        assert_eq!(folders(), [false, false]);
    }
    machine.write(CONFIG, "agents = ['codex']");
    run(&machine, "setup");
    assert_eq!((text(&machine, CODEX), folders()), (OTEL.into(), [true, false]));
    machine.write(CONFIG, "agents = ['none']");
    run(&machine, "setup");
    assert_eq!(folders(), [false, false]);
}

#[test]
fn another_collector_is_replaced_only_by_force_and_its_secrets_go_with_it() {
    let machine = Sandbox::new();
    let codex = "[otel.exporter.otlp-grpc]\nendpoint = 'http://127.0.0.1:3'\nheaders = { key = 'SECRET' }\n";
    let gemini =
        r#"{"telemetry": {"enabled": true, "target": "gcp", "otlpHeaders": {"key": "SECRET"}}}"#;
    machine.write(CODEX, codex);
    machine.write(GEMINI, gemini);
    let both = || [CODEX, GEMINI].map(|file| text(&machine, file));

    let refusal = fail(&mut command(&machine, "setup"));
    for part in ["http://127.0.0.1:3", "Google Cloud", "--force"] {
        assert!(refusal.contains(part), "{refusal}");
    }
    assert_eq!(both(), [codex, gemini]);
    assert!(text(&machine, "claude/settings.json").contains(HERE));

    assert!(!(run(&machine, "setup --force") + &both().concat()).contains("SECRET"));
    assert_eq!(otel(&machine), toml::from_str::<Value>(OTEL).unwrap()["otel"]);
    assert_eq!(read_json(machine.path(GEMINI))["telemetry"]["target"], "local");
    assert_eq!(run(&machine, "setup").matches("nothing to change").count(), 3);
    run(&machine, "setup --remove");
    assert_eq!(both(), [codex, gemini]);
}

#[test]
fn a_file_that_cannot_be_merged_is_left_alone() {
    for (file, check, contents, cause) in [
        (CODEX, "Codex", &b"a = 1\r\nkey = SECRET\r\n"[..], "line 2"),
        (CODEX, "Codex", b"otel = true", "`otel`"),
        (CODEX, "Codex", b"\xff\xfea\0", "UTF-8"),
        (GEMINI, "Gemini CLI", b"{\n\"a\": 1,}", "line 2"),
        (GEMINI, "Gemini CLI", b"[]", "JSON object"),
    ] {
        let machine = Sandbox::new();
        let path = machine.write(file, contents);
        let message = fail(&mut command(&machine, "setup"));
        assert!(message.contains(cause) && message.contains(file), "{message}");
        assert!(!message.contains("SECRET"));
        assert!(finding(&machine, check).starts_with("warn: "));
        run(&machine, "setup --remove");
        assert_eq!(fs::read(path).unwrap(), contents);
    }
}

#[test]
fn a_login_elsewhere_takes_the_telemetry_back_and_says_how_to_add_the_files() {
    let machine = Sandbox::new();
    machine.write(CODEX, "model = 'a'\n");
    run(&machine, "setup");
    log_in(&machine, ELSEWHERE);
    let hint = "The usage of codex is not sent. To send it, put `agents = [\"codex\"]` in";
    assert!(run(&machine, "setup").contains(hint));
    assert!(finding(&machine, "Agent").contains(hint));
    assert_eq!(text(&machine, CODEX), "model = 'a'\n");

    machine.write(CONFIG, "agents = ['codex']");
    let why = format!("always holds commands and edits, and {ELSEWHERE} is not on this machine");
    let message = run(&machine, "setup --force");
    assert!(message.contains(&why) && !message.contains(hint), "{message}");
    assert_eq!(
        finding(&machine, "Codex"),
        format!("ok: only its files are used: its telemetry {why}")
    );
    assert_eq!(text(&machine, CODEX), "model = 'a'\n");
}

#[test]
fn variables_that_would_send_it_off_this_machine_keep_it_off() {
    for (file, original, variable) in [
        (GEMINI, "{}", "GEMINI_TELEMETRY_OTLP_ENDPOINT"),
        (GEMINI, "{}", "OTEL_EXPORTER_OTLP_ENDPOINT"),
        (CODEX, "", "http_proxy"),
    ] {
        let machine = Sandbox::new();
        machine.write(CONFIG, "agents = ['all']");
        machine.write(file, original);
        let message = said(command(&machine, "setup --force").env(variable, "http://127.0.0.1:3"));
        assert!(message.contains(&format!(" {}", variable.to_uppercase())), "{message}");
        assert!(message.contains("files are used"), "{message}");
        assert_eq!(text(&machine, file), original);
    }
}

#[test]
fn the_token_the_privacy_and_the_authority_reach_those_that_can_take_them() {
    let machine = Sandbox::new();
    machine.write(CODEX, "");
    machine.write(GEMINI, "{}");
    let authority = machine.write("ca.pem", "");
    machine.write(CONFIG, format!("agents = ['all']\nprivacy = 'strict'\nca_cert = {authority:?}"));
    let headers = json!({"Authorization": "Bearer SECRET", "tokenledger-privacy": "strict"});

    log_in(&machine, HERE);
    assert!(!run(&machine, "setup").contains("SECRET"));
    assert_eq!(read_json(machine.path(GEMINI))["telemetry"]["otlpHeaders"], headers);

    log_in(&machine, "https://localhost:1");
    assert!(run(&machine, "setup").contains("Only Gemini CLI's files are used"));
    assert_eq!(text(&machine, GEMINI), "{}");
    assert_eq!(
        otel(&machine)["exporter"]["otlp-http"],
        json!({"endpoint": "https://localhost:1/v1/logs", "protocol": "binary", "headers": headers, "tls": {"ca-certificate": authority}})
    );

    run(&machine, "setup --endpoint http://127.0.0.1:2");
    assert!(!text(&machine, CODEX).contains("SECRET"), "a token is only for its own receiver");
}

#[test]
fn run_does_not_lead_gemini_clis_telemetry_off_this_machine() {
    // Linux refuses 0.0.0.0:1 at once, and it is no loopback address.
    for (endpoint, expected) in [(HERE, "unset\n"), ("http://0.0.0.0:1", "false\n")] {
        let machine = Sandbox::new();
        log_in(&machine, endpoint);
        let script = "echo ${GEMINI_TELEMETRY_ENABLED-unset}";
        assert_eq!(machine.run(&["run", "--", "/bin/sh", "-c", script]), expected);
    }
}
