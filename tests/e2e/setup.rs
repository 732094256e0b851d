//! `setup` changes what it must in Claude Code's settings, and can take it all back.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::access::words;
use crate::support::{Sandbox, fail, read_json, succeed};

const SETTINGS: &str = "claude/settings.json";
/// `setup` connects to nothing.
const SETUP: &str = "setup --endpoint http://127.0.0.1:1";

fn text(machine: &Sandbox) -> String {
    fs::read_to_string(machine.path(SETTINGS)).unwrap()
}

fn settings(machine: &Sandbox) -> Value {
    serde_json::from_str(text(machine).trim_start_matches('\u{feff}')).unwrap()
}

fn backups(machine: &Sandbox) -> Vec<PathBuf> {
    let paths = fs::read_dir(machine.path("claude")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "bak")).collect()
}

fn mode(path: PathBuf) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// What a command of the settings prints, when it is run as Claude Code runs it.
fn run_line(machine: &Sandbox, line: &Value) -> String {
    let home = settings(machine)["env"]["TOKENLEDGER_HOME"].as_str().unwrap().to_owned();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line.as_str().unwrap()]).env_clear().env("TOKENLEDGER_HOME", home);
    let input = fs::File::open(machine.write("input.json", "{}")).unwrap();
    succeed(shell.env("HOME", machine.path("home")).stdin(input))
}

#[test]
fn everything_else_stays_as_it_was() {
    let machine = Sandbox::new();
    let head = "\u{feff}{\r\n\t\"z\": 1.50,\r\n\t\"env\": {\r\n\t\t\"KEY\": \"caf\\u00e9\"";
    let tail = "\r\n\t},\r\n\r\n\t\"allow\": [\"a\",   \"b\"]\r\n}";
    let original = format!("{head}{tail}");
    let real = machine.write("dotfiles/claude.json", &original);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    symlink("../dotfiles/claude.json", machine.path(SETTINGS)).unwrap();

    let shown = machine.say(&format!("{SETUP} --print"));
    assert!(shown.contains("+ env.OTEL_EXPORTER_OTLP_ENDPOINT: \"http://127.0.0.1:1\""), "{shown}");
    assert_eq!((text(&machine), backups(&machine)), (original.clone(), vec![]));
    assert!(!machine.path("tokenledger/state").exists());

    assert_eq!(machine.say(SETUP), shown);
    let added = [
        ("CLAUDE_CODE_ENABLE_TELEMETRY", "1"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        ("OTEL_METRICS_EXPORTER", "otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1"),
        ("TOKENLEDGER_HOME", machine.path("tokenledger").to_str().unwrap()),
    ]
    .map(|(name, value)| format!(",\r\n\t\t\"{name}\": \"{value}\""));
    assert_eq!(text(&machine), format!("{head}{}{tail}", added.concat()));
    assert!(machine.say(SETUP).ends_with("nothing to change"));
    let [backup] = backups(&machine).try_into().unwrap();
    assert_eq!((fs::read_to_string(&backup).unwrap(), mode(backup)), (original.clone(), 0o600));

    machine.say("setup --endpoint http://127.0.0.1:2 --statusline");
    machine.say("setup --remove");
    assert_eq!((text(&machine), mode(real)), (original, 0o664));
    assert!(machine.path(SETTINGS).is_symlink());
}

#[test]
fn a_new_file_matches_the_shipped_settings_and_goes_again() {
    let machine = Sandbox::new();
    let run = |line: &str| {
        let mut command = machine.command(&words(line));
        succeed(
            command
                .env_remove("TOKENLEDGER_HOME")
                .env_remove("CLAUDE_CONFIG_DIR")
                .env_remove("TOKENLEDGER_HTTP"),
        )
    };
    run("setup");
    let (path, shipped) =
        (machine.path("home/.claude/settings.json"), "/otel-config/settings.json");
    assert_eq!(read_json(&path), read_json(env!("CARGO_MANIFEST_DIR").to_owned() + shipped));
    assert_eq!(mode(path.clone()), 0o600);
    run("setup --remove");
    assert!(!path.exists() && !machine.path("home/.config/claude").exists());
}

#[test]
fn another_collector_is_replaced_only_by_force_and_its_secrets_go_with_it() {
    let machine = Sandbox::new();
    let original = json!({"otelHeadersHelper": "vault read", "env": {
        "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://me:SECRET@127.0.0.1:3/v1/metrics",
        "OTEL_EXPORTER_OTLP_HEADERS": "api-key=SECRET",
        "OTEL_METRICS_EXPORTER": "prometheus",
    }});
    machine.write(SETTINGS, original.to_string());
    let refusal = fail(&mut machine.command(&words(SETUP)));
    assert!(refusal.contains("http://127.0.0.1:3") && refusal.contains("--force"), "{refusal}");
    assert!(!refusal.contains("SECRET"));
    assert_eq!(settings(&machine), original);

    assert!(!machine.say(&format!("{SETUP} --force")).contains("SECRET"));
    assert!(!text(&machine).contains("SECRET") && !text(&machine).contains("vault"));
    assert_eq!(settings(&machine)["env"]["OTEL_METRICS_EXPORTER"], "prometheus,otlp");
    assert!(machine.say(SETUP).ends_with("nothing to change"));

    let (mut later, mut expected) = (settings(&machine), original);
    for edited in [&mut later, &mut expected] {
        (edited["model"], edited["env"]["OTEL_LOGS_EXPORTER"]) = (json!("opus"), json!("console"));
    }
    machine.write(SETTINGS, later.to_string());
    machine.say("setup --remove");
    assert_eq!(settings(&machine), expected, "later edits stay, and the collector comes back");

    let fresh = Sandbox::new();
    let shell = [
        ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "http://127.0.0.1:3/v1/logs"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b"),
    ];
    fail(fresh.command(&words(SETUP)).envs(shell));
    succeed(fresh.command(&words(SETUP)).arg("--force").envs(shell));
    let overridden = shell.map(|(name, _)| settings(&fresh)["env"][name].clone());
    assert_eq!(overridden, ["http://127.0.0.1:1/v1/logs", ""]);
}

#[test]
fn a_file_that_cannot_be_merged_is_left_alone() {
    let machine = Sandbox::new();
    for (contents, cause) in [
        (&b"{\n// mine\n}"[..], "line 2"),
        (b"{\"a\": 1,}", "trailing comma"),
        (b"[]", "JSON object"),
        (b"{\"env\": []}", "`env`"),
        (b"\xff\xfe{\0}\0", "UTF-8"),
    ] {
        let path = machine.write(SETTINGS, contents);
        let message = fail(&mut machine.command(&words(SETUP)));
        assert!(message.contains(cause) && message.contains(SETTINGS), "{message}");
        assert_eq!(fs::read(path).unwrap(), contents);
    }
    let path = machine.write(SETTINGS, "\n");
    machine.say(SETUP);
    fs::set_permissions(path, fs::Permissions::from_mode(0o444)).unwrap();
    assert!(fail(&mut machine.command(&words("setup --remove"))).contains("read-only"));
}

#[test]
fn the_users_status_line_is_wrapped_and_given_back_even_without_our_state() {
    let machine = Sandbox::new();
    let original = json!({"statusLine": {"type": "command", "command": "echo \"it's $((1 + 1))\"", "padding": 1}});
    machine.write(SETTINGS, original.to_string());
    machine.say(&format!("{SETUP} --statusline"));
    let wrapped = settings(&machine)["statusLine"].clone();
    assert!(wrapped["command"].as_str().unwrap().contains(" statusline --wrap "));
    assert_eq!(run_line(&machine, &wrapped["command"]), "it's 2\n");
    machine.say(SETUP);
    assert_eq!(settings(&machine)["statusLine"], wrapped);
    machine.say(&format!("{SETUP} --no-statusline"));
    assert_eq!(settings(&machine)["statusLine"], original["statusLine"]);

    machine.say(&format!("{SETUP} --statusline"));
    fs::remove_dir_all(machine.path("tokenledger/state")).unwrap();
    machine.say(&format!("{SETUP} --remove"));
    assert_eq!(settings(&machine), original);
}

#[test]
fn the_token_reaches_claude_code_without_being_in_the_file() {
    let machine = Sandbox::new();
    let login = json!({"version": 1, "endpoint": "http://127.0.0.1:1", "token": "SECRET", "workspace": "w", "machine": "m", "salt": "s"});
    machine.write("tokenledger/state/credentials.json", login.to_string());
    machine.say("setup");
    assert!(!text(&machine).contains("SECRET"));
    let headers = run_line(&machine, &settings(&machine)["otelHeadersHelper"]);
    assert_eq!(headers, "{\"Authorization\":\"Bearer SECRET\"}\n");
    assert_eq!(machine.say("otel-headers http://127.0.0.1:2"), "{}");

    assert!(!machine.say("setup --protocol grpc").contains("SECRET"));
    let over_grpc = settings(&machine);
    assert_eq!(over_grpc["env"]["OTEL_EXPORTER_OTLP_HEADERS"], "Authorization=Bearer SECRET");
    assert!(over_grpc["otelHeadersHelper"].is_null());
    machine.say("setup --endpoint http://127.0.0.1:2");
    assert!(!text(&machine).contains("SECRET"), "a token is only for the receiver that issued it");
}

#[test]
fn it_finishes_when_nobody_reads_its_output() {
    let machine = Sandbox::new();
    let closed = || std::io::pipe().unwrap().1;
    let status = machine.command(&words(SETUP)).stdout(closed()).stderr(closed()).status();
    assert_eq!(status.unwrap().code(), Some(0));
    assert_eq!(settings(&machine)["env"]["CLAUDE_CODE_ENABLE_TELEMETRY"], "1");
}
