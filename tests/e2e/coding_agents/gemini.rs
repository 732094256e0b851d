//! Gemini CLI's chats, in the forms that the captures lack.

use std::fs;

use serde_json::{Value, json};

use super::{as_text, pick};
use crate::support::Sandbox;

const CHATS: &str = "home/.gemini/tmp/shop/chats";

fn reply(id: &str, minute: u32, output: u64) -> Value {
    let tokens = json!({"input": 100, "cached": 40, "output": output, "thoughts": 2, "tool": 7});
    json!({"id": id, "timestamp": format!("2026-03-01T09:{minute:02}:00Z"), "type": "gemini", "model": "gemini-2.5-pro", "tokens": tokens})
}

fn header() -> Value {
    json!({"sessionId": "chat", "startTime": "2026-03-01T09:00:00Z"})
}

#[test]
fn an_old_session_and_the_lines_that_it_was_resumed_into_count_once() {
    let machine = Sandbox::new();
    let mut old = header();
    old["messages"] = json!([reply("a", 1, 10), reply("b", 2, 20)]);
    machine
        .write(format!("{CHATS}/session-1.json"), format!("\u{feff}{old:#}").replace('\n', "\r\n"));
    assert_eq!(machine.totals(), (2, 34));
    let counts = "input_tokens cache_read_tokens output_tokens thinking_tokens";
    assert_eq!(pick(&machine.would_send("request")[..1], counts), "67 40 12 2");

    let mut unfinished = reply("c", 3, 0);
    unfinished["tokens"] = Value::Null;
    let lines = [
        header(),
        reply("a", 1, 10),
        reply("b", 2, 20),
        unfinished,
        reply("c", 3, 30),
        json!({"$rewindTo": "b"}),
        json!({"$set": {"messages": [reply("a", 1, 10), reply("d", 4, 40)]}}),
        json!({"$patch": {"removeIds": ["d"]}}),
    ];
    machine.write(format!("{CHATS}/session-1.jsonl"), as_text(&lines));
    assert_eq!(machine.totals(), (4, 108));
    assert_eq!(machine.would_send("skipped_lines"), [] as [Value; 0]);
}

#[test]
fn long_output_hides_no_request_and_turns_no_failure_into_a_success() {
    let machine = Sandbox::new();
    let with_output = |id: &str, len: usize| {
        let result = json!([{"functionResponse": {"response": {"output": "x".repeat(len) + "\nExit Code: 1"}}}]);
        let screen = vec![json!([{"text": "x", "bold": false}]); len / 10];
        let call = json!({"id": id, "name": "run_shell_command", "status": "success", "result": result, "resultDisplay": screen});
        let mut message = json!({"toolCalls": [call]});
        message.as_object_mut().unwrap().extend(reply(id, 1, 8).as_object().unwrap().clone());
        message
    };
    let old = json!({"sessionId": "old", "messages": [with_output("a", 6000)]});
    machine.write(format!("{CHATS}/a.json"), old.to_string());
    let set = json!({"$set": {"messages": [with_output("c", 1 << 20), reply("d", 2, 8)]}});
    machine.write(format!("{CHATS}/b.jsonl"), as_text(&[header(), with_output("b", 1 << 20), set]));
    assert_eq!(machine.totals(), (4, 40));
    let mut calls = machine.would_send("tool_call");
    calls.sort_by_key(|call| call["tool_use_id"].to_string());
    assert_eq!(pick(&calls, "tool_use_id outcome"), "a failure, b -, c -");
}

#[test]
fn replies_whose_usage_is_missing_or_elsewhere_are_counted() {
    let machine = Sandbox::new();
    let without = |id: &str, minute, key: &str| {
        serde_json::from_str(&reply(id, minute, 1).to_string().replace("tokens", key)).unwrap()
    };
    let prompt =
        json!({"id": "p", "timestamp": "2026-03-01T09:02:00Z", "type": "user", "content": "again"});
    let lines = [header(), without("a", 1, "spent"), prompt, without("b", 3, "usageMetadata")];
    machine.write(format!("{CHATS}/a.jsonl"), as_text(&lines));
    assert_eq!(
        pick(&machine.would_send("skipped_lines"), "record_type lines"),
        "tokens 1, turn_without_usage 1"
    );
}

#[test]
fn a_project_that_is_named_by_its_hash_is_found_in_the_list_and_a_login_is_a_plan() {
    let machine = Sandbox::new();
    let hash = "dbea7844263c6ce66006e75f3148ea36ea4d8a72e5da9660fcf609b9195c3e92";
    machine.write(
        format!("home/.gemini/tmp/{hash}/chats/session-1.jsonl"),
        as_text(&[header(), reply("a", 1, 1)]),
    );
    machine.write(
        "home/.gemini/projects.json",
        json!({"projects": {"/work/api": "api", "/work/shop": "shop"}}).to_string(),
    );
    let server = machine.serve();
    machine.write(
        "home/.gemini/settings.json",
        r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#,
    );
    machine.say("export");
    assert_eq!(
        server.text("SELECT project, billing, provider FROM usage"),
        "shop subscription gcp.gemini"
    );
}

#[test]
fn what_is_not_understood_is_counted_but_a_file_that_is_being_written_waits() {
    let machine = Sandbox::new();
    let mut strange = reply("a", 1, 1);
    strange["tokens"] = json!({"prompt": 5});
    machine.write(format!("{CHATS}/a.jsonl"), as_text(&[header(), strange, json!({"$merge": {}})]));
    machine.write(format!("{CHATS}/b.json"), json!({"turns": []}).to_string());
    machine.write(format!("{CHATS}/c.pb"), [8, 1]);
    let cut = machine.write(format!("{CHATS}/d.json"), r#"{"messages": [{"id"#);
    machine.write("home/.gemini/tmp/chats/logs.json", "[]");
    let skipped = || {
        let mut skipped = machine.would_send("skipped_lines");
        skipped.sort_by_key(|it| pick(std::slice::from_ref(it), "reason record_type"));
        pick(&skipped, "reason record_type")
    };
    let known = "unknown_format -, unknown_format -, unknown_type merge, unknown_type tokens";
    let file = fs::File::options().write(true).open(cut).unwrap();
    file.set_modified(std::time::SystemTime::now()).unwrap();
    assert_eq!(skipped(), known);
    file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_780_000_000))
        .unwrap();
    assert_eq!(skipped(), format!("damaged -, {known}"));
}
