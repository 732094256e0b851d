//! An owner deletes bad rows.

use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::access::words;
use crate::support::clickhouse::ClickHouse;
use crate::support::otlp::{claude_event, time};
use crate::support::{Sandbox, fail, on_both_back_ends};

on_both_back_ends!(rows_go_by_request_session_machine_or_time);

#[test]
fn rows_go_from_a_cluster_too() {
    rows_go_by_request_session_machine_or_time(Sandbox::on(&ClickHouse::cluster().into()));
}

fn rows_go_by_request_session_machine_or_time(owner: Sandbox) {
    let server = owner.serve();
    let noon = |day: u8| time(&format!("2026-08-{day}T12:00:00Z"));
    let telemetry = |id: &str, session: &str, at| {
        let request = json!({"request_id": id, "session.id": session, "model": "claude-opus-5", "output_tokens": 5});
        let tool =
            json!({"tool_use_id": format!("of-{id}"), "session.id": session, "tool_name": "Read"});
        server.send_events(&[
            claude_event("api_request", at, request),
            claude_event("tool_result", at, tool),
        ]);
    };
    for (id, machine, session, day) in [
        ("it's", "laptop", "one", 10),
        ("b", "laptop", "one", 11),
        ("c", "laptop", "one", 13),
        ("d", "laptop", "two", 13),
        ("e", "desktop", "three", 13),
    ] {
        let request = Request {
            request_id: id.into(),
            session_id: session.into(),
            project: "shop".into(),
            output_tokens: 5,
            ..Request::at(noon(day))
        };
        server.send_records(machine, vec![to_log_record(&request)]);
    }
    // One is a later piece of a row, and the other has a machine only through its session.
    telemetry("b", "one", noon(12));
    telemetry("f", "three", noon(14));
    let left = || {
        server.text("SELECT arraySort(groupArray(request_id)) FROM usage").replace(['\'', '\\'], "")
    };

    let preview = owner.json("delete --session one --dry-run");
    assert_eq!(
        (&preview["usage"][0]["requests"], &preview["usage"][0]["tokens"]),
        (&json!(3), &json!(15))
    );
    let unconfirmed = fail(&mut owner.command(&words("delete --session one")));
    assert!(unconfirmed.contains("3 requests") && unconfirmed.contains("--yes"), "{unconfirmed}");
    assert!(fail(&mut owner.command(&["delete", "--request", " ", "--yes"])).contains("empty"));
    assert_eq!(owner.say("delete --session one --workspace other --yes"), "No rows match.");
    assert_eq!(left(), "[b,c,d,e,f,its]");

    owner.say("delete --request it's --yes");
    owner.say("delete --since 2026-08-11 --until 2026-08-11 --timezone UTC --yes");
    assert_eq!(left(), "[c,d,e,f]");
    owner.say("delete --machine desktop --yes");
    assert_eq!(left(), "[c,d]");
    assert_eq!(server.text("SELECT call_hash = xxh3('of-b'), project FROM tool_calls"), "1 shop");
    assert!(!server.dump().contains("desktop"));

    server.stop();
    assert!(owner.say("delete --session one --yes").starts_with("Deleted 1 request "));
    let rest = "SELECT groupArray(request_id), (SELECT count() FROM tool_calls) FROM usage";
    assert_eq!(owner.run(&["query", rest]), "['d']\t0\n");
}
