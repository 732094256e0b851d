//! The guard: when it asks, what it remembers, and that it fails open.

use std::fs;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::{Value, json};
use tokenledger_proto::otlp::export_request;

use crate::support::plans::Plan;
use crate::support::{Sandbox, eventually, read_json, succeed};

fn event(name: &str, session: &str, tool: &str, call: &str) -> String {
    let input = json!({
        "hook_event_name": name, "session_id": session, "prompt_id": "CANARY", "cwd": "/CANARY",
        "tool_name": tool, "tool_use_id": format!("CANARY-{call}"), "tool_input": {"command": "CANARY"},
    });
    input.to_string()
}

/// Null if it lets the call through.
fn guard(machine: &Sandbox, variables: &[(&str, &str)], input: &str) -> Value {
    let input = fs::File::open(machine.write("input.json", input)).unwrap();
    let reply = succeed(machine.command(&["guard"]).envs(variables.iter().copied()).stdin(input));
    if reply.is_empty() { Value::Null } else { serde_json::from_str(&reply).unwrap() }
}

/// As in `ask: why`, or empty.
fn verdict(reply: &Value) -> String {
    let [decision, reason] = ["permissionDecision", "permissionDecisionReason"]
        .map(|field| reply["hookSpecificOutput"][field].as_str());
    decision
        .zip(reason)
        .map(|(decision, reason)| format!("{decision}: {reason}"))
        .unwrap_or_default()
}

#[test]
fn it_asks_until_a_call_that_it_asked_about_has_run() {
    let machine = Sandbox::new();
    let server = machine.serve_with_tokens();
    machine.write("tokenledger/config.toml", "[guard]\nsession_budget_usd = 10");
    let transcript = machine.begin("claude", "dear", "/CANARY/shop");
    transcript.route("key").request("first", Timestamp::now(), 12);
    let hear = |name, tool, call| verdict(&guard(&machine, &[], &event(name, "dear", tool, call)));
    let before = |tool, call| hear("PreToolUse", tool, call);
    let next_question = || {
        eventually("a question", || {
            machine.say("export");
            Some(before("Bash", "refused")).filter(|verdict| !verdict.is_empty())
        })
    };
    assert_eq!(before("Bash", "early"), "");
    let question = next_question();
    assert!(
        question.starts_with("ask: tokenledger: This session has used $12.00 of its $10.00"),
        "{question}"
    );

    // Neither a question that was put nor another call's end is a yes.
    assert_eq!(
        [hear("PostToolUse", "Bash", "early"), before("mcp__tokenledger__limits", "own")],
        ["", ""]
    );
    assert_eq!([before("Agent", "one"), before("Agent", "two")], [&*question; 2]);
    let only_subagents = |tool| {
        let variable = [("TOKENLEDGER_GUARD_ONLY_SUBAGENTS", "true")];
        verdict(&guard(&machine, &variable, &event("PreToolUse", "dear", tool, "three")))
    };
    assert_eq!(["Bash", "Agent"].map(only_subagents), ["", &question]);
    let ends = ["a", "b", "c", "d"].map(|call| {
        let unattended = [("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")];
        let reply = guard(&machine, &unattended, &event("PreToolUse", "dear", "Bash", call));
        assert!(verdict(&reply).starts_with("deny: tokenledger: This session"), "{reply}");
        reply["continue"] == false
    });
    assert_eq!(ends, [false, false, false, true]);

    assert_eq!([hear("PostToolUseFailure", "Agent", "two"), before("Bash", "later")], ["", ""]);
    transcript.request("second", Timestamp::now(), 10);
    assert!(next_question().contains("used $22.00 of its $10.00 budget"));

    // The plan's limit holds up neither the session on a key, nor a new one that has a key.
    machine.write("tokenledger/config.toml", "");
    let mut plan = Plan::new();
    plan.read(1.0, "other", "five_hour", 97.0, -60.0);
    server.send_as(
        &machine.say("token create laptop"),
        &json!(export_request(Vec::new(), plan.records)),
    );
    let new =
        |variables| verdict(&guard(&machine, variables, &event("PreToolUse", "new", "Read", "r")));
    eventually("the limit", || {
        machine.say("export");
        new(&[]).contains("The five-hour limit is 97% used").then_some(())
    });
    assert_eq!([before("Bash", "last"), new(&[("ANTHROPIC_API_KEY", "CANARY")])], ["", ""]);
    machine.assert_keeps_no_canary(&server);
    assert_eq!(read_json(machine.path("tokenledger/state/values.json"))["version"], 1);
}

#[test]
fn whatever_is_wrong_the_call_goes_ahead() {
    let machine = Sandbox::new();
    let now = Timestamp::now();
    let cache = |age: u64, resets_in: i64| {
        let window = json!({
            "workspace": "default", "window": "five_hour", "used_percent": 99, "limit_basis": "none",
            "resets_second": now.as_second() + resets_in,
        });
        let fetched = json!({"time": now - Duration::from_secs(age), "windows": [window]});
        machine.write(
            "tokenledger/state/forecast.json",
            json!({"version": 2, "accounts": {"": fetched}}).to_string(),
        );
    };
    let call = event("PreToolUse", "s", "Bash", "c");
    let reply = |input: &str| guard(&machine, &[], input);
    let asks = |input: &str| verdict(&reply(input)).starts_with("ask");
    cache(0, 3600);
    assert!(asks(&format!("\u{feff}{call}\r\n")));
    let with_command = |mib: usize| {
        call.replace("\"command\":\"", &format!("\"command\":\"\\ud83d{}", "x".repeat(mib << 20)))
    };
    assert!(asks(&with_command(5)));
    for bad in ["", "[1]", "{}", &call[..call.len() - 9], &with_command(64)] {
        assert_eq!(reply(bad), Value::Null);
    }
    assert_eq!(machine.run(&["guard", "--no-such-flag"]), "");

    machine.write("tokenledger/config.toml", "[guard]\nsession_budget_usd = -1");
    let warning = reply(&call);
    assert!(
        verdict(&warning).is_empty() && warning.to_string().contains("guard.session_budget_usd"),
        "{warning}"
    );
    assert_eq!(reply(&call), Value::Null, "it warns once");
    machine.write("tokenledger/config.toml", "");

    for (age, resets_in) in [(16 * 60, 3600), (0, -1)] {
        cache(age, resets_in);
        assert_eq!(reply(&call), Value::Null);
    }
    machine.write("tokenledger/state/forecast.json", b"{\"version\": 2, \xff");
    assert_eq!(reply(&call), Value::Null);
    let note =
        fs::File::options().append(true).open(machine.path("tokenledger/state/forecast.wanted"));
    note.unwrap().set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    assert!(reply(&event("PreToolUse", "t", "Bash", "c")).to_string().contains("nothing fetches"));

    // It would ask for ever if it could not remember a yes.
    cache(0, 3600);
    machine.remove("tokenledger/state/guard");
    machine.write("tokenledger/state/guard", "a file where a folder should be");
    assert_eq!(reply(&call), Value::Null);
}
