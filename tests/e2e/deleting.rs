//! An owner deletes bad rows.

use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::access::words;
use crate::support::clickhouse::ClickHouse;
use crate::support::everyday::{DATA, REQUESTS};
use crate::support::otlp::{claude_event, time};
use crate::support::{Sandbox, fail, fixtures, on_both_back_ends};

on_both_back_ends!(
    rows_go_by_request_session_machine_or_time,
    what_is_deleted_stays_deleted_until_that_is_lifted
);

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

const ROWS: &str = "SELECT (SELECT count() FROM request_facts FINAL), (SELECT count() FROM session_facts FINAL), \
    (SELECT count() FROM tool_facts FINAL), (SELECT count() FROM metric_facts FINAL), \
    (SELECT count() FROM session_event_facts FINAL) + (SELECT count() FROM timeline_facts FINAL) \
    + (SELECT count() FROM error_facts FINAL) + (SELECT count() FROM machine_facts FINAL WHERE kind != 'upload')";

fn what_is_deleted_stays_deleted_until_that_is_lifted(owner: Sandbox) {
    let capture = fixtures().join("captures/subagents");
    owner.write("tokenledger/config.toml", format!("claude_dirs = [{capture:?}]"));
    let server = owner.serve();
    server.send_capture(&capture);
    owner.say("export");
    let all = server.text(ROWS);
    assert!(!all.split(' ').any(|count| count == "0"), "{all}");
    owner.say("backup before.backup");

    let session = server.text("SELECT DISTINCT session_id FROM usage");
    let id = owner.json(&format!("delete --session {session} --yes"))["deletion"].clone();
    assert_eq!(owner.json("delete --list")[0]["id"], id);
    server.send_capture(&capture);
    owner.say("resync");
    assert_eq!(server.text(ROWS), "0 0 0 0 0");
    assert!(!server.dump().contains(&session));
    server.stop();
    owner.say("restore before.backup");
    assert_eq!(owner.ask(ROWS), "0 0 0 0 0");

    assert!(fail(&mut owner.command(&words("delete --lift 00000000"))).contains("no deletion"));
    owner.say(&format!("delete --lift {}", id.as_str().unwrap()));
    assert_eq!(owner.json("delete --list"), json!([]));
    owner.say("export");
    assert_ne!(owner.ask(REQUESTS), "");
    owner.say("restore before.backup");
    assert_eq!(owner.ask(ROWS), all);
}

#[test]
fn a_deletion_outlasts_the_data_directory_and_holds_back_nothing_else() {
    let home = Sandbox::new();
    home.make_request("secret");
    home.say("up --once --machine laptop");
    home.say("backup before.backup");
    home.copy_over(DATA, "before");
    home.say("delete --machine laptop --yes");
    home.make_request("later");

    home.copy_over("before", DATA);
    assert_eq!(home.ask(REQUESTS), "");
    home.remove(DATA);
    home.say("restore before.backup");
    assert_eq!(home.ask(REQUESTS), "");
    home.remove(DATA);
    home.say("up --once --machine laptop");
    assert_eq!(home.ask(REQUESTS), "later");
}

#[test]
fn with_several_workspaces_delete_asks_which() {
    let owner = Sandbox::new();
    let server = owner.serve();
    for workspace in ["one", "two"] {
        owner.say(&format!("workspace create {workspace}"));
        let machine = owner.enrol(&server, workspace, "laptop");
        machine.make_request(workspace);
        machine.say("export");
        if workspace == "one" {
            assert_eq!(
                owner.json("delete --machine laptop --dry-run")["usage"][0]["workspace"],
                "one"
            );
        }
    }
    let refusal = fail(&mut owner.command(&words("delete --machine laptop --yes")));
    assert!(refusal.contains("--workspace one of: one, two"), "{refusal}");
    owner.say("delete --machine laptop --workspace two --yes");
    assert_eq!(server.text(REQUESTS), "one");
}

#[test]
fn another_ledgers_backup_takes_nothing_away() {
    let (home, laptop) = (Sandbox::new(), Sandbox::new());
    ["both", "mine"].into_iter().for_each(|id| home.make_request(id));
    ["both", "secret", "theirs"].into_iter().for_each(|id| laptop.make_request(id));
    home.say("up --once");
    laptop.say("up --once");
    laptop.say("delete --request both --request secret --yes");
    laptop.say("retention 9000");
    laptop.say("backup its.backup");
    for _ in 0..2 {
        home.run(&["restore", laptop.path("its.backup").to_str().unwrap()]);
    }
    home.make_request("secret");
    home.say("up --once");
    assert_eq!(home.ask(REQUESTS), "both mine theirs");
    assert_eq!(home.say("retention"), "Rows are kept for ever.");
}

#[test]
fn a_later_backup_of_the_same_ledger_brings_its_deletions() {
    let (home, new_home) = (Sandbox::new(), Sandbox::new());
    ["kept", "secret"].into_iter().for_each(|id| home.make_request(id));
    home.say("up --once");
    home.say("backup earlier");
    home.say("delete --request secret --yes");
    home.say("backup later");
    for backup in ["earlier", "later", "earlier"] {
        new_home.run(&["restore", home.path(backup).to_str().unwrap()]);
    }
    assert_eq!(new_home.ask(REQUESTS), "kept");
}
