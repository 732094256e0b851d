//! Telemetry whose ids do not look like ids.

use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::otlp::claude_event;
use crate::support::spans::{chat, span};
use crate::support::{Sandbox, on_both_back_ends};

#[test]
fn an_id_that_holds_prose_or_a_path_is_hashed_as_the_exporter_hashes_it() {
    let (machine, now) = (Sandbox::new(), Timestamp::now());
    let server = machine.serve();
    let ids = |request: &str| json!({"request_id": request, "session.id": "CANARY said so", "model": "claude-opus-5", "output_tokens": 40_000, "tool_use_id": "t"});
    let call = chat("src/CANARY.rs", 5, json!({"gen_ai.conversation.id": "fix the CANARY"}));
    let metric = json!({"name": "claude_code.commit.count", "sum": {"aggregationTemporality": 1, "dataPoints": [{
        "timeUnixNano": now.as_nanosecond().to_string(), "asInt": 1,
        "attributes": [{"key": "session.id", "value": {"stringValue": "CANARY said so"}}],
    }]}});
    for _ in 0..2 {
        server.send_events(&[
            claude_event("api_request", now, ids("CANARY's request")),
            claude_event("api_error", now, ids("CANARY's error")),
            claude_event("tool_result", now, ids("")),
        ]);
        server.send_spans(json!({}), &[span(1, 0, now, call.clone())]);
        let metrics = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]});
        assert_eq!(server.send_json("metrics", &metrics), json!({}));
    }
    let mut transcript = machine.begin("claude", "s", "/shop");
    transcript.session = "CANARY said so".into();
    transcript.request("CANARY's request", now, 1);
    machine.say("export");

    let merged = "SELECT count(), uniqExact(session_id), sum(value_usd) < 1.1 FROM usage";
    assert_eq!(server.text(merged), "2 2 1");
    assert_eq!(server.text("SELECT uniqExact(session_id) FROM metric_facts"), "1");
    assert!(!server.dump().contains("CANARY"));
    machine.run(&["delete", "--yes", "--session", "fix the CANARY"]);
    assert_eq!(server.text(merged), "1 1 1");
}

on_both_back_ends!(one_that_was_stored_as_it_was_sent_still_merges_and_stays_deleted);
fn one_that_was_stored_as_it_was_sent_still_merges_and_stays_deleted(owner: Sandbox) {
    let (server, now) = (owner.serve(), Timestamp::now());
    // The exporter's own records are not hashed again, so they leave what an earlier version did.
    let stored = [("kept one", "old chat"), ("deleted one", "gone chat")].map(|(id, session)| {
        let (request_id, session_id) = (id.into(), session.into());
        to_log_record(&Request { request_id, session_id, input_tokens: 5, ..Request::at(now) })
    });
    server.send_records("laptop", stored.into());
    owner.run(&["delete", "--yes", "--session", "gone chat"]);

    let again = json!({"request_id": "kept one", "session.id": "old chat", "input_tokens": 5});
    server.send_events(&[claude_event("api_request", now, again)]);
    let calls = [("deleted one", "gone chat"), ("next", "old chat")];
    let spans = (1..).zip(calls).map(|(nth, (id, session))| {
        span(nth, 0, now, chat(id, 5, json!({"gen_ai.conversation.id": session})))
    });
    server.send_spans(json!({}), &Vec::from_iter(spans));
    assert_eq!(
        server.text("SELECT request_id, session_id FROM usage ORDER BY ALL"),
        "kept one old chat\nnext old chat"
    );
}
