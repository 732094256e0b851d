//! What the ledger keeps of Claude Code's own events and metrics.

use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::{ApiError, LimitHit, ToolCall};

use crate::support::otlp::{attributes, claude_event, logs_request, time};
use crate::support::{Sandbox, fixtures, on_both_back_ends};

fn lines_added(temporality: u8, start: &str, end: &str, value: u32) -> Value {
    let nanoseconds =
        |clock: &str| time(&format!("2026-08-12T{clock}:00Z")).as_nanosecond().to_string();
    let point = json!({
        "startTimeUnixNano": nanoseconds(start), "timeUnixNano": nanoseconds(end), "asDouble": value,
        "attributes": attributes(&json!({"session.id": format!("s{temporality}"), "type": "added"})),
    });
    let metric = json!({"name": "claude_code.lines_of_code.count", "sum": {"aggregationTemporality": temporality, "dataPoints": [point]}});
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]})
}

fn activity_tools_errors_and_limits_count_once(sandbox: Sandbox) {
    let server = sandbox.serve();
    let at = |clock: &str| time(&format!("2026-08-12T{clock}Z"));
    let hit = |clock, kind: &str, resets_at| {
        to_log_record(&LimitHit { kind: kind.into(), resets_at, ..LimitHit::at(at(clock)) })
    };
    let overloaded = |clock, id: &str, retried| {
        let (request_id, session_id, category) = (id.into(), "s".into(), "overloaded".into());
        to_log_record(&ApiError {
            request_id,
            session_id,
            category,
            retried,
            ..ApiError::at(at(clock))
        })
    };
    let (delta, cumulative) = (1, 2);
    for _ in 0..2 {
        for point in [
            lines_added(delta, "09:00", "09:01", 5),
            lines_added(delta, "09:01", "09:02", 5),
            lines_added(cumulative, "09:00", "09:03", 9),
            lines_added(cumulative, "09:00", "09:01", 4),
            lines_added(cumulative, "09:00", "09:02", 4),
            // A resumed session's process starts from zero.
            lines_added(cumulative, "10:00", "10:01", 2),
        ] {
            assert_eq!(server.send_json("metrics", &point), json!({}));
        }
        server.send_capture(&fixtures().join("captures/tools"));
        server.send_events(&[
            claude_event(
                "api_error",
                at("09:00:10"),
                json!({"session.id": "s", "error": "Repeated 529 Overloaded errors"}),
            ),
            claude_event(
                "api_error",
                at("09:30:00"),
                json!({"session.id": "s", "request_id": "r3", "status_code": 429}),
            ),
        ]);
        server.send_records(
            "laptop",
            vec![
                overloaded("09:00:05", "r1", true),
                overloaded("09:00:10", "r2", false),
                hit("09:00:00", "five_hour", Some(at("12:00:00"))),
                hit("11:00:00", "five_hour", Some(at("12:00:00"))),
                hit("11:00:00", "seven_day", Some(at("12:00:00"))),
                hit("01:00:00", "unknown", None),
                hit("05:59:00", "unknown", None),
                hit("06:01:00", "unknown", None),
            ],
        );
    }
    assert_eq!(server.text("SELECT session_id, sum(value) FROM activity WHERE metric = 'lines' GROUP BY 1 ORDER BY 1"), "s1 10\ns2 11");
    assert_eq!(
        server.text("SELECT tool, success, decision, count(), count(duration_ms) FROM tool_calls GROUP BY ALL ORDER BY ALL"),
        "Bash false accept 1 1\nBash true accept 1 1\nRead true accept 2 2"
    );
    assert_eq!(
        server.text("SELECT request_id, category, retried FROM errors ORDER BY time"),
        "r1 overloaded true\nr2 overloaded false\nr3 rate_limit false"
    );
    assert_eq!(
        server.text(
            "SELECT kind, toHour(time), toHour(resets_at), notices FROM limit_hits ORDER BY time"
        ),
        "unknown 1 \\N 2\nunknown 6 \\N 1\nfive_hour 9 12 2\nseven_day 11 12 1"
    );
}

#[test]
fn telemetrys_stand_in_leaves_an_mcp_tool_its_name() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let at = time("2026-08-12T09:00:00Z");
    let result = |id| json!({"session.id": "s", "tool_use_id": id, "tool_name": "mcp_tool"});
    server.send_events(&["a", "b"].map(|id| claude_event("tool_result", at, result(id))));
    let (session_id, call_id, tool) = ("s".into(), "a".into(), "mcp__jira__search".into());
    let call = ToolCall { session_id, call_id, tool, ..ToolCall::at(at) };
    server.send_records("laptop", vec![to_log_record(&call)]);
    assert_eq!(server.text("SELECT tool FROM tool_calls ORDER BY 1"), "mcp\nmcp__jira__search");
}

fn a_strict_receiver_hashes_the_names_in_telemetry(sandbox: Sandbox) {
    let server = sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_PRIVACY", "strict"));
    let values = json!({
        "request_id": "r", "input_tokens": 1, "agent.name": "CANARY", "skill.name": "CANARY", "plugin.name": "CANARY",
        "mcp_server.name": "CANARY", "query_source": "agent:custom:CANARY", "tool_name": "mcp__CANARY__find",
        "tool_use_id": "t", "effort": "CANARY text", "user.email": "CANARY@example.com", "user.account_uuid": "CANARY",
        "error": "CANARY",
    });
    let events = ["api_request", "tool_result", "api_error"]
        .map(|name| claude_event(name, time("2026-08-12T09:00:00Z"), values.clone()));
    assert_eq!(
        server.send_json("logs", &logs_request(json!({"host.name": "CANARY"}), &events)),
        json!({})
    );
    assert_eq!(
        server.text("SELECT startsWith(skill, 'h-'), skill = plugin, query_source FROM usage"),
        "1 1 agent:custom"
    );
    assert!(!server.dump().contains("CANARY"));
}

on_both_back_ends!(
    activity_tools_errors_and_limits_count_once,
    a_strict_receiver_hashes_the_names_in_telemetry,
);
