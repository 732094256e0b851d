//! `hook`, for a harness that leaves no transcript.

use std::fs;

use serde_json::{Value, json};

use super::{at, canaries, export, fields, hook, queued_canaries, report, says, text, with_input};
use crate::support::{Sandbox, eventually, fixtures, succeed};

/// An event so many minutes into the session.
fn event(session: &str, minute: i64, name: &str, mut fields: Value) -> Value {
    fields["hook_event_name"] = name.into();
    fields["session_id"] = session.into();
    fields["timestamp"] = at(minute * 60_000).to_string().into();
    fields["cwd"] = "/home/CANARY/shop".into();
    fields
}

/// Fifty minutes with two prompts, a test run, and two builders of which one never stops.
fn work(machine: &Sandbox, harness: &str) {
    let tests = json!({
        "tool_name": "Bash", "tool_use_id": "t1", "tool_response": "CANARY",
        "tool_input": {"command": "cd CANARY && cargo test"},
    });
    let read = json!({
        "tool_name": "Read", "tool_use_id": "t2", "agent_id": "a2", "tool_response": "1\tCANARY\n",
        "tool_input": {"file_path": machine.path("src/CANARY.rs").canonicalize().unwrap()},
    });
    let builder = |id| json!({"agent_id": id, "agent_type": "builder"});
    let events = [
        (0, "SessionStart", json!({})),
        (1, "UserPromptSubmit", json!({"prompt": "CANARY"})),
        (2, "PreToolUse", tests.clone()),
        (12, "PostToolUse", tests),
        (13, "Stop", json!({"last_assistant_message": "CANARY"})),
        (33, "UserPromptSubmit", json!({"prompt": "CANARY"})),
        (34, "SubagentStart", builder("a1")),
        (36, "SubagentStart", builder("a2")),
        (37, "UserPromptSubmit", builder("a2")),
        (40, "SubagentStop", builder("a1")),
        (41, "PreToolUse", read.clone()),
        (42, "PostToolUse", read),
        (43, "Notification", json!({"message": "CANARY"})),
        (50, "SessionEnd", json!({})),
    ];
    for (minute, name, fields) in events {
        hook(machine, harness, format!("\u{feff}{:#}\r\n", event(harness, minute, name, fields)));
    }
}

#[test]
fn hooks_give_a_timeline_and_what_they_cannot_see_is_not_available() {
    let machine = Sandbox::new();
    machine.write("src/CANARY.rs", "");
    work(&machine, "opencode");
    work(&machine, "codex");
    assert_eq!(queued_canaries(&machine), [""; 0]);
    let server = machine.serve();
    export(&machine, &server);
    assert_eq!(canaries(&server.dump()), [""; 0]);

    let run = report(&machine, &["opencode"]);
    assert_eq!(
        fields(
            &run["time"],
            "wall_ms budget_ms over_budget model_ms tool_ms waiting_ms other_ms glue_ms"
        ),
        "3000000 null false null 660000 1260000 1080000 2520000"
    );
    assert_eq!(
        fields(&run["hops"], "hop phase duration_ms finished"),
        "builder #1 build 360000 true; builder #2 build 360000 false"
    );
    assert_eq!(fields(&run["phases"], "phase hops duration_ms"), "build 2 480000");
    assert_eq!(fields(&run["files"], "path reads bytes"), "src/CANARY.rs 1 7");
    assert_eq!(fields(&run, "totals by_role"), "null null");
    says(
        &text(&machine, "opencode"),
        &[
            "Project shop",
            "Model not available",
            "Waiting 21m 00s 42%",
            "Test runs 1, of which 0 failed, in 10m 00s",
            "Tokens and value Requests not available",
        ],
    );
    says(&text(&machine, "codex"), &["Failures not available", "Test runs 1, in 10m 00s"]);

    assert!(!text(&machine, "codex").contains("BUDGET"));
    says(&machine.say("report run codex --budget 30"), &["OVER BUDGET by 20m 00s"]);
    assert_eq!(report(&machine, &["codex", "--budget", "1h"])["time"]["over_budget"], false);
    machine
        .write("tokenledger/config.toml", "run_budget_minutes = 50\nphases.review = ['Builder']");
    let run = report(&machine, &["codex"]);
    assert_eq!(fields(&run["time"], "budget_ms over_budget"), "3000000 false");
    assert_eq!(fields(&run["phases"], "phase hops"), "review 2");

    // A watching exporter sends what is queued after it has started.
    let _watcher = machine.watch(&["--endpoint", &server.url("http")]);
    hook(&machine, "other", event("late", 0, "PostToolUse", json!({"tool_name": "Glob"})));
    machine.run(&["note", "issue", "--session", "late", "--id", "1", "--started-at"]);
    for rows in ["tool_calls WHERE session_id = 'late' AND duration_ms IS NULL", "notes"] {
        let count = format!("SELECT count() FROM {rows}");
        eventually(rows, || (server.text(&count) == "1").then_some(()));
    }
}

#[test]
fn only_names_are_queued_and_under_strict_privacy_none() {
    let log = fs::read_to_string(fixtures().join("captures/hooks/hooks.jsonl")).unwrap();
    let prose = "CANARY_prose /home/CANARY_path";
    let names = ["SessionStart", "SubagentStart", "PostToolUse"];
    let stuffed = names.map(|name| {
        json!({
            "hook_event_name": name, "session_id": prose, "agent_id": prose, "parent_agent_id": prose,
            "tool_name": prose, "tool_use_id": prose, "source": prose, "duration_ms": prose,
        })
    });
    let mcp = event("s", 0, "PostToolUse", json!({"tool_name": "mcp__CANARY_server__x"}));
    for (privacy, expected) in
        [("standard", &["CANARY_demo", "CANARY_server", "canary-reviewer"][..]), ("strict", &[])]
    {
        let machine = Sandbox::new();
        machine.write("tokenledger/config.toml", format!("privacy = '{privacy}'"));
        log.lines().for_each(|line| hook(&machine, prose, line));
        stuffed.iter().chain([&mcp]).for_each(|payload| hook(&machine, prose, payload));
        let sent = machine.run(&["export", "--dry-run"]);
        assert!(sent.contains("tokenledger.session_mark"));
        assert_eq!(canaries(&sent), expected);
    }
}

#[test]
fn a_hook_never_fails_and_never_answers() {
    let machine = Sandbox::new();
    let good = event("s", 0, "Stop", json!({})).to_string();
    let deep = format!("{{\"tool_input\": {{\"x\": {}", "[".repeat(200_000));
    let quiet = |arguments: &[&str], input: &[u8]| {
        assert_eq!(succeed(&mut with_input(&machine, arguments, input)), "");
    };
    for bad in ["", "CANARY", "[1]", "{}", r#"{"hook_event_name": 5}"#, &good[..40], &deep] {
        quiet(&["hook"], bad.as_bytes());
    }
    quiet(&["hook"], b"\xff\xfe{\0");
    quiet(&["hook", "--no-such-flag"], good.as_bytes());
    assert_eq!(machine.run(&["export", "--dry-run"]), "");

    fs::remove_dir_all(machine.path("tokenledger/state")).unwrap();
    machine.write("tokenledger/state", "a file where a folder should be");
    quiet(&["hook"], good.as_bytes());
    machine.write("tokenledger/config.toml", "machine = ");
    quiet(&["hook"], good.as_bytes());
}

#[test]
fn a_ledger_that_stored_the_old_default_budget_does_not_claim_it() {
    let machine = Sandbox::on_server();
    for (minute, name) in [(0, "SessionStart"), (50, "Stop")] {
        hook(&machine, "codex", event("codex", minute, name, json!({})));
    }
    let server = machine.serve();
    export(&machine, &server);
    server.text(
        "INSERT INTO ledger_settings (name, revision, value) SELECT 'budget_ms', 1, ['1800000']",
    );
    let time = || fields(&report(&machine, &["codex"])["time"], "budget_ms over_budget");
    assert_eq!(time(), "null false");

    // One that the receiver was given stands for those who set none.
    server.stop();
    let _server =
        machine.start(machine.command(&["serve"]).env("TOKENLEDGER_RUN_BUDGET_MINUTES", "30"));
    assert_eq!(time(), "1800000 true");
}
