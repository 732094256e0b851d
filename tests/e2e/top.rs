//! `report active`, which is all that `top` shows. tests/interop/top drives the screen.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::sessions::Transcript;
use crate::support::{Sandbox, fail, on_both_back_ends, succeed};

fn ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

/// Worth a dollar for each 200,000 tokens of `context`.
fn reply(to: &Transcript, agent: Option<&str>, minutes: i64, context: u64, stop: Option<&str>) {
    let usage = json!({"input_tokens": context, "output_tokens": 0});
    to.add(json!({
        "type": "assistant", "requestId": format!("{}{agent:?}{minutes}", to.session).replace(['"', '(', ')'], ""),
        "timestamp": ago(minutes), "cwd": to.cwd, "isSidechain": agent.is_some(), "agentId": agent,
        "message": {"model": to.model, "stop_reason": stop, "usage": usage},
    }));
}

fn subagent(machine: &Sandbox, id: &str, kind: &str) -> Transcript {
    let file = format!("claude/projects/-work-shop/busy/subagents/agent-{id}");
    machine.write(format!("{file}.meta.json"), json!({"agentType": kind}).to_string());
    let path = machine.path(format!("{file}.jsonl"));
    Transcript { path, ..machine.begin("claude", "busy", "/work/shop") }
}

fn rows(report: &Value) -> Vec<String> {
    let row = |row: &Value| {
        let [value, pace] = ["value_usd", "usd_per_hour"]
            .map(|field| row[field].as_f64().map_or("-".into(), |usd| format!("{usd:.2}")));
        let fields = ["name", "machine", "state", "context_tokens", "requests"];
        let fields = fields.map(|field| row[field].to_string().replace('"', ""));
        format!("{} {value} {pace}", fields.join(" "))
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

fn each_machine_sees_what_runs_in_its_workspace(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    owner.say("workspace create other");
    let [laptop, build, stranger] = [("default", "laptop"), ("default", "build"), ("other", "far")]
        .map(|(workspace, name)| owner.enrol(&server, workspace, name));
    assert!(laptop.say("report active").contains("No session has made a request in the last 30"));

    let busy = laptop.begin("claude", "busy", "/work/shop");
    reply(&busy, None, 3 * 24 * 60, 100_000, Some("end_turn"));
    reply(&busy, None, 25, 160_000, Some("tool_use"));
    busy.add(json!({"type": "custom-title", "customTitle": "Fix the cart"}));
    // After a compaction.
    reply(&busy, None, 15, 40_000, Some("tool_use"));
    let (explore, plan) = (subagent(&laptop, "a1", "Explore"), subagent(&laptop, "a2", "Plan"));
    reply(&explore, Some("a1"), 50, 20_000, Some("tool_use"));
    reply(&explore, Some("a1"), 1, 60_000, Some("tool_use"));
    reply(&plan, Some("a2"), 4, 20_000, Some("end_turn"));
    reply(&subagent(&laptop, "a3", "Earlier"), Some("a3"), 45, 20_000, Some("end_turn"));
    // Only a hook knows that this one has ended.
    reply(&subagent(&laptop, "a4", "Stopped"), Some("a4"), 3, 20_000, None);
    let feed = |command, input: Value| {
        let input = std::fs::File::open(laptop.write("input", input.to_string())).unwrap();
        succeed(laptop.command(&[command]).stdin(input));
    };
    feed(
        "hook",
        json!({"hook_event_name": "SubagentStop", "session_id": "busy", "agent_id": "a4"}),
    );
    let meter = json!({"used_percentage": 84, "resets_at": ago(-60).as_second()});
    feed("statusline", json!({"session_id": "busy", "rate_limits": {"five_hour": meter}}));
    reply(&laptop.begin("claude", "old", "/work/shop"), None, 40, 20_000, Some("end_turn"));
    let mut unpriced = build.begin("claude", "waits", "/work/api");
    unpriced.model = "unheard-of";
    reply(&unpriced, None, 2, 1000, Some("end_turn"));
    reply(&stranger.begin("claude", "secret", "/work/far"), None, 0, 200_000, None);
    for machine in [&laptop, &build, &stranger] {
        succeed(machine.command(&["export"]).env("TOKENLEDGER_TITLES", "1"));
    }

    let report = build.json("report active");
    assert_eq!(
        rows(&report),
        [
            "busy laptop working 40000 8 2.20 3.00",
            "Explore laptop working 60000 2 0.40 1.80",
            "Plan laptop done 20000 1 0.10 0.60",
            "Stopped laptop done 20000 1 0.10 0.60",
            "waits build idle 1000 1 - -",
        ]
    );
    assert_eq!(report["rows"][0]["title"], "Fix the cart");
    let pace = &report["pace"];
    let by_minute = pace["usd_by_minute"].as_array().unwrap();
    let figures = [&pace["last_hour_usd"], &pace["usd_per_hour"]].map(|usd| usd.as_f64().unwrap());
    let charted: f64 = by_minute.iter().filter_map(Value::as_f64).sum();
    assert_eq!(format!("{figures:.2?} {charted:.2} {}", by_minute.len()), "[1.80, 3.00] 1.80 60");
    assert_eq!(pace["active_sessions"], 2);
    assert_eq!(report["limits"][0]["official_percent"], 84.0);

    assert_eq!(rows(&stranger.json("report active")), ["secret far working 200000 1 1.00 6.00"]);
    assert_eq!(stranger.json("report active")["limits"][0]["official_percent"], Value::Null);
    assert_eq!(rows(&owner.json("report active --minutes 60")).len(), 8);
    assert_eq!(rows(&laptop.json("report active --machine build")).len(), 1);
    let text = laptop.say("report active");
    assert!(text.contains("└ Explore") && text.contains("16% left"), "{text}");
    assert_eq!(laptop.say("report active --csv").lines().count(), 6);
    assert!(fail(&mut laptop.command(&["report", "active", "--since=7d"])).contains("about now"));
    assert!(fail(&mut laptop.command(&["top"])).contains("tokenledger report active"));
}

on_both_back_ends!(each_machine_sees_what_runs_in_its_workspace);
