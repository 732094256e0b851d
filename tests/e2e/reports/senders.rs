//! Reports and dashboards on a ledger that several coding agents have filled.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{self, to_log_record};
use tokenledger_proto::records::{ApiError, Request, ToolCall};

use super::{pick, worth};
use crate::support::access::words;
use crate::support::grafana::Dashboard;
use crate::support::otlp::{attributes, claude_event, logs_request, time};
use crate::support::{Sandbox, Server, fail, on_both_back_ends};

on_both_back_ends!(
    reports_filter_and_break_down_by_agent,
    dashboards_filter_and_break_down_by_agent
);

fn at(minute: i64) -> Timestamp {
    time("2026-08-10T09:00:00Z") + SignedDuration::from_mins(minute)
}

/// One call of `sender`, on a subscription. Its model makes it worth `dollars`.
fn report_of(sender: &str, session: &str, dollars: u64, at: Timestamp, more: Value) -> Value {
    let mut values = match sender {
        "codex" => json!({
            "event.name": "codex.sse_event", "event.kind": "response.completed",
            "conversation.id": session, "auth_mode": "Chatgpt", "model_reasoning_effort": "low",
        }),
        _ => json!({
            "event.name": "gemini_cli.api_response", "session.id": session, "auth_type": "oauth-personal",
        }),
    };
    values["model"] = "claude-opus-5".into();
    values["input_token_count"] = (dollars * 200_000).into();
    values.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let record =
        json!({"timeUnixNano": at.as_nanosecond().to_string(), "attributes": attributes(&values)});
    logs_request(json!({"service.name": sender, "tokenledger.machine": "laptop"}), &[record])
}

fn tool(session: &str, name: &str, from: i64, to: i64) -> ToolCall {
    ToolCall {
        session_id: session.into(),
        call_id: name.into(),
        tool: name.into(),
        ended_at: Some(at(to)),
        outcome: "success".into(),
        ..ToolCall::at(at(from))
    }
}

/// Claude Code has $8, Codex $4 and another $2 under the name `fixer`, and Gemini CLI $1.
fn send_history(server: &Server) {
    let failed = |session: &str, category: &str| ApiError {
        line_id: session.into(),
        session_id: session.into(),
        category: category.into(),
        ..ApiError::at(at(5))
    };
    let records = vec![
        to_log_record(&Request { session_id: "cl".into(), ..worth(8, "a", at(0)) }),
        to_log_record(&tool("cl", "Bash", 1, 2)),
        to_log_record(&tool("cx", "shell", 11, 12)),
        to_log_record(&failed("cl", "overloaded")),
        to_log_record(&failed("cx", "rate_limit")),
    ];
    server.send_records("laptop", records);
    for report in [
        report_of("codex", "cx", 4, at(10), json!({})),
        report_of("codex", "fx", 2, at(20), json!({"tokenledger.agent": "fixer"})),
        report_of("gemini-cli", "gm", 1, at(30), json!({})),
    ] {
        assert_eq!(server.send_json("logs", &report), json!({}));
    }
}

fn prose(sandbox: &Sandbox, line: &str) -> String {
    Vec::from_iter(sandbox.say(line).split_whitespace()).join(" ")
}

fn reports_filter_and_break_down_by_agent(sandbox: Sandbox) {
    let server = sandbox.serve();
    send_history(&server);
    let rows =
        |line: &str, keys: &str| pick(&sandbox.json(&format!("report {line}"))["rows"], keys);

    assert_eq!(
        rows("sessions", "session_id sender value_usd"),
        "cl claude-code 8, cx codex 4, fx codex 2, gm gemini-cli 1"
    );
    for (filters, sessions) in [
        ("--agent claude", "cl"),
        ("--agent Codex-CLI", "cx, fx"),
        ("--agent fixer --agent gemini", "fx, gm"),
        ("--sender GEMINI --sender claude_code", "cl, gm"),
        ("--sender codex --agent fixer", "fx"),
    ] {
        assert_eq!(rows(&format!("sessions {filters}"), "session_id"), sessions, "{filters}");
    }
    let unknown = sandbox.command(&words("report daily --sender fixer")).output().unwrap();
    let notice = String::from_utf8_lossy(&unknown.stderr);
    assert!(
        notice.contains("sender \"fixer\". Some has: claude-code, codex, gemini-cli"),
        "{notice}"
    );
    assert!(String::from_utf8_lossy(&unknown.stdout).contains("No usage matches"));

    let by_sender = "claude-code 8, codex 6, gemini-cli 1";
    assert_eq!(rows("monthly --by-agent", "sender value_usd"), by_sender);
    assert_eq!(rows("monthly -b", "model value_usd"), "claude-opus-5 15");
    assert_eq!(rows("agents --by sender", "name value_usd"), by_sender);
    assert_eq!(rows("agents --agent codex", "name value_usd"), "codex 4, fixer 2");
    assert_eq!(pick(&sandbox.json("report summary")["senders"], "sender value_usd"), by_sender);
    assert_eq!(rows("session fx --agent fixer", "sender agent value_usd"), "codex (main) 2");
    assert_eq!(
        rows("quality", "sender transcript_only telemetry_only"),
        "claude-code 1 0, codex 0 2, gemini-cli 0 1"
    );
    for (line, part, is_said) in [
        ("summary", "Agents claude-code $8.00, codex $6.00, gemini-cli $1.00", true),
        ("summary --agent codex", "Agents", false),
        ("sessions", "gemini-cli", true),
        ("session gm", "Agent gemini-cli", true),
        ("quality", "claude-code 1 0 1 0 codex 2 0 0 2 gemini-cli 1 0 0 1", true),
        ("quality", "No telemetry has arrived from Claude Code", true),
        ("quality --agent codex", "No telemetry", false),
    ] {
        let text = prose(&sandbox, &format!("report {line}"));
        assert_eq!(text.contains(part), is_said, "{text}");
    }

    let latest = |filter| sandbox.json(&format!("report run {filter}"))["subject"]["id"].clone();
    assert_eq!(["--sender claude", "--agent fixer", "latest"].map(latest), ["cl", "fx", "gm"]);
    for (line, cause) in [
        ("report run cl --agent codex", "no session's or run's id"),
        ("report insights --agent codex", "--agent does not apply"),
        ("report people --sender codex", "--sender does not apply"),
    ] {
        let message = fail(&mut sandbox.command(&words(line)));
        assert!(message.contains(cause), "{message}");
    }
}

fn dashboards_filter_and_break_down_by_agent(sandbox: Sandbox) {
    let server = sandbox.serve();
    send_history(&server);
    let open = |name| Dashboard::open(&server, name, (at(-60), at(120)));
    let of_codex = |name| open(name).choose("sender", &["codex"]);

    open("overview")
        .shows("Top agents", &["claude-code | 8 | *", "codex | 6 | *", "gemini-cli | 1 | *"])
        .shows("Value by agent", &["* | claude-code | 8", "* | codex | 6", "* | gemini-cli | 1"]);
    Dashboard::open(&server, "overview", (at(-60), at(5))).shows("Top agents", &[]);
    of_codex("overview").shows("In this range", &["6 | - | 2 | 2 | 0"]).shows(
        "Top sessions",
        &["cx | * | - | codex | * | 4 | ...", "fx | * | - | codex | * | 2 | ..."],
    );
    of_codex("tools").shows("Tool calls", &["shell | - | 0 | 60000 | 60000 | 1"]);
    of_codex("models").shows("Errors by cause", &["rate limit | 1 | 0.3333"]);
    of_codex("machines").shows("Sources by agent", &["codex | 2 | 0 | 0 | 2 | 0"]);
    for name in ["session", "run"] {
        let ids = Vec::from_iter(of_codex(name).options("session").into_iter().map(|it| it.0));
        assert_eq!(ids, ["fx", "cx"], "{name}");
    }
}

#[test]
fn an_agents_files_need_no_telemetry_and_give_a_whole_timeline() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let start = Timestamp::now() - SignedDuration::from_hours(24);
    let after = |seconds| start + SignedDuration::from_secs(seconds);
    let seen =
        json!({"request_id": "a", "session.id": "cl", "model": "claude-opus-5", "input_tokens": 1});
    let event = claude_event("api_request", start, seen);
    server.send_json("logs", &logs_request(json!({"tokenledger.machine": "laptop"}), &[event]));
    let request = |nth: i64| Request {
        session_id: "pi".into(),
        prompted_at: Some(after(60 * nth - 10)),
        started_at: Some(after(60 * nth - 10)),
        ..worth(1, &nth.to_string(), after(60 * nth))
    };
    let from_pi = |nth| {
        let mut record = to_log_record(&request(nth));
        record.attributes.push(otlp::attribute(otlp::SENDER, "pi".into()));
        record
    };
    server.send_records("laptop", (1..=25).map(from_pi).collect());

    let rows = |line: &str, keys| pick(&sandbox.json(&format!("report {line}"))["rows"], keys);
    assert_eq!(rows("quality --agent pi", "sender transcript_only"), "pi 25");
    assert!(!sandbox.say("report quality --agent pi").contains("No telemetry"));
    assert_eq!(rows("agents --by sender", "name requests"), "pi 25, claude-code 1");
    assert_eq!(rows("insights", "rule"), "", "neither telemetry_stopped nor opus_heavy");
    let run = sandbox.json("report run --agent pi");
    assert_eq!(
        pick(&json!([run["time"]]), "harnesses model_ms tool_ms waiting_ms missing_transcripts"),
        r#"["pi"] 250000 0 1200000 0"#
    );
}

#[test]
fn a_remote_machine_and_pull_requests_filter_by_agent() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    let laptop = owner.enrol(&server, "default", "laptop");
    let (token, url) = (laptop.credential("token"), "https://git.example.com/acme/shop/pull/1");
    let line = json!({
        "type": "assistant", "requestId": "a", "sessionId": "cl", "timestamp": at(0), "cwd": "/work/shop",
        "gitBranch": "cart", "message": {"model": "claude-opus-5", "usage": {"input_tokens": 1_600_000}},
    });
    laptop.write("claude/projects/shop/cl.jsonl", format!("{line}\n"));
    laptop.say("export");
    assert_eq!(server.send_as(&token, &report_of("codex", "cx", 4, at(10), json!({}))), 200);
    let merge = json!([{"number": 1, "headRefName": "cart", "mergedAt": at(60), "url": url}]);
    owner.write("merges.json", merge.to_string());
    owner.say("merges import merges.json --workspace default");

    let rows = |line: &str, keys| pick(&laptop.json(&format!("report {line}"))["rows"], keys);
    assert_eq!(rows("daily --by-agent --agent Codex", "sender value_usd"), "codex 4");
    assert_eq!(rows("pull-requests --agent claude", "number value_usd"), "1 8");
    assert_eq!(rows("pull-requests --agent codex", "number"), "");
    assert_eq!(rows("pull-requests --sender codex", "number"), "");
}

#[test]
fn other_agents_tools_that_delegate_or_ask_are_no_tool_time() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    server.send_json("logs", &report_of("codex", "cx", 1, at(0), json!({})));
    let names =
        ["shell", "task", "invoke_agent", "delegate_to_agent", "Subagent", "question", "ask_user"];
    let calls = (0..).zip(names).map(|(nth, name)| tool("cx", name, nth, nth + 1));
    server.send_records("laptop", calls.map(|call| to_log_record(&call)).collect());

    let run = sandbox.json("report run cx");
    assert_eq!(
        pick(&json!([run["time"]]), "tool_ms waiting_ms other_ms missing_transcripts"),
        "60000 120000 240000 0"
    );
    assert_eq!((&run["test_runs"]["calls"], &run["files"]), (&json!(0), &Value::Null));
}

#[test]
fn another_subscription_leaves_a_seat_idle_and_the_digest_names_each_agent() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    sandbox.say("workspace create crew --kind team --timezone UTC");
    sandbox.write("roster.csv", "email,name,team,seat\na@example.com,Ada,Web,standard");
    sandbox.say("roster import roster.csv");
    sandbox.say("roster seat standard --price 31");
    let token = sandbox.say("token create collector --relay --workspace crew");
    let of_ada = json!({"tokenledger.owner": "Ada"});
    let lately = Timestamp::now() - SignedDuration::from_hours(72);
    for report in [
        report_of("codex", "cx", 4, at(0), of_ada.clone()),
        report_of("codex", "cy", 3, lately, of_ada.clone()),
        report_of("gemini-cli", "gm", 1, lately, of_ada),
    ] {
        assert_eq!(server.send_as(&token, &report), 200);
    }

    let people = sandbox.json("report people -s 2026-08 -u 2026-08");
    assert_eq!(
        pick(&people["rows"], "owner value_usd subscription_usd advice savings_usd"),
        "Ada 4 0 idle_seat 31"
    );
    let digest = prose(&sandbox, "digest --dry-run");
    assert!(digest.contains("Agents: codex $3.00, gemini-cli $1.00"), "{digest}");
}
