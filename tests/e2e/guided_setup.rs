//! What `setup` offers besides telemetry.

use std::fs::{self, File};
use std::io::Write;

use serde_json::json;

use crate::support::access::words;
use crate::support::managers::{UNIT, machine};
use crate::support::{Sandbox, fail, read_json, succeed};

const SETTINGS: &str = "claude/settings.json";
const STATE: &str = "claude/.claude.json";

/// Runs `setup` in a terminal where `keys` have been typed, and then Ctrl-D.
fn answer(home: &Sandbox, keys: &str) {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(format!("{keys}{}", "\x04".repeat(6)).as_bytes()).unwrap();
    let mut screen = keyboard.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
    let mut setup = home.command(&["setup"]);
    setup.env("PATH", home.path("bin")).stdin(terminal.slave.try_clone().unwrap());
    succeed(setup.stderr(terminal.slave));
}

fn has(home: &Sandbox) -> [bool; 4] {
    let (settings, state) = (read_json(home.path(SETTINGS)), read_json(home.path(STATE)));
    let is_listed = state["mcpServers"]["tokenledger"]["args"] == json!(["mcp"]);
    let is_guarded = settings["hooks"].to_string().contains("tokenledger guard");
    [settings["statusLine"].is_object(), home.path(UNIT).exists(), is_listed, is_guarded]
}

#[test]
fn one_setup_asks_about_everything_once_and_can_be_undone() {
    let home = machine(0);
    let own_hook = json!({"matcher": "Bash", "hooks": [{"type": "command", "command": "mine"}]});
    home.write(SETTINGS, json!({"hooks": {"PreToolUse": [own_hook]}}).to_string());
    home.sign_in("claude", "me");
    let state = fs::read(home.path(STATE)).unwrap();

    answer(&home, "");
    assert_eq!(has(&home), [false; 4]);
    answer(&home, "\nperhaps\nY\nmax\nMax 20x\n17th\n\nyes\n");
    assert_eq!(has(&home), [true; 4]);
    let get = |key| home.run(&["config", "get", key]);
    assert_eq!(["plan_name", "plan_price", "renewal_day"].map(get), ["Max 20x\n", "200\n", "17\n"]);
    let settings = fs::read(home.path(SETTINGS)).unwrap();
    answer(&home, "n\nn\nn\nn\n");
    assert_eq!((has(&home), fs::read(home.path(SETTINGS)).unwrap()), ([true; 4], settings));
    let files = walkdir::WalkDir::new(home.path("")).into_iter().flatten();
    let mut copies = files.filter(|it| it.file_type().is_file() && it.path() != home.path(STATE));
    assert!(copies.all(|it| !fs::read_to_string(it.path()).unwrap().contains("CANARY")));

    let mut settings = read_json(home.path(SETTINGS));
    settings["hooks"]["PreToolUse"].as_array_mut().unwrap().push(own_hook.clone());
    home.write(SETTINGS, settings.to_string());
    home.remarks("setup --remove");
    assert_eq!(
        read_json(home.path(SETTINGS)),
        json!({"hooks": {"PreToolUse": [own_hook, own_hook]}})
    );
    assert_eq!(fs::read(home.path(STATE)).unwrap(), state);
}

#[test]
fn flags_answer_in_advance_and_the_guard_is_never_assumed() {
    let home = machine(0);
    home.write(STATE, "{\"numStartups\": 1}");
    let setup = |flags: &str| {
        succeed(home.command(&words(&format!("setup {flags}"))).env("PATH", home.path("bin")));
    };
    setup("--yes --guard --plan pro --print");
    assert!(!home.path(SETTINGS).exists() && !home.path(UNIT).exists());
    assert_eq!(fs::read_dir(home.path("tokenledger")).unwrap().count(), 0);
    setup("--yes");
    assert_eq!(has(&home), [true, true, true, false]);
    setup("--guard --no-mcp --no-statusline");
    assert_eq!(has(&home), [false, true, false, true]);
    setup("--no-guard");
    assert!(read_json(home.path(SETTINGS)).get("hooks").is_none());
}

#[test]
fn another_collector_keeps_its_telemetry_and_the_rest_is_set_up() {
    let home = machine(0);
    let theirs = "http://127.0.0.1:3";
    home.write(
        "work/settings.json",
        json!({"env": {"OTEL_EXPORTER_OTLP_ENDPOINT": theirs}}).to_string(),
    );
    let mut setup = home.command(&words("setup --yes --claude-dir work --endpoint 127.0.0.1:1"));
    assert!(fail(setup.env("PATH", home.path("bin"))).contains("--force"));
    let settings = read_json(home.path("work/settings.json"));
    assert_eq!(settings["env"]["OTEL_EXPORTER_OTLP_ENDPOINT"], theirs);
    assert!(settings["statusLine"].is_object() && settings["env"]["TOKENLEDGER_HOME"].is_string());
    let unit = fs::read_to_string(home.path(UNIT)).unwrap();
    assert!(unit.contains(r#""export" "--endpoint=127.0.0.1:1" "--claude-dir=/"#), "{unit}");
}
