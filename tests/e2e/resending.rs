//! The exporter knows which ledger has what, and sends what is missing without being asked.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::access::words;
use crate::support::clock::{self, TWO_YEARS};
use crate::support::collector::Collector;
use crate::support::everyday::{DATA, ONE_OF_EACH, REQUESTS, WITHOUT_TRANSCRIPT, remarks};
use crate::support::watcher::request_line;
use crate::support::{Sandbox, Server, fail};

fn export_to(machine: &Sandbox, server: &Server) -> String {
    machine.remarks(&format!("export --endpoint {}", server.url("http")))
}

#[test]
fn a_deleted_ledger_is_filled_again_with_what_has_no_transcript_too() {
    let home = Sandbox::new();
    home.make_request("a");
    home.say("up --once");
    home.record_what_has_no_transcript();
    home.say("up --once");
    assert_eq!(home.ask(WITHOUT_TRANSCRIPT), ONE_OF_EACH);
    let said = home.remarks("up --once");
    assert!(said.contains("Nothing new") && !said.contains("Sent"), "{said}");

    for command in ["up --once", "export"] {
        home.remove(DATA);
        assert!(home.remarks(command).contains("Sending history again"));
        assert_eq!(home.ask(REQUESTS), "a");
        assert_eq!(home.ask(WITHOUT_TRANSCRIPT), ONE_OF_EACH);
    }
}

#[test]
fn an_older_backup_or_file_copy_is_brought_up_to_date() {
    let (home, other) = (Sandbox::new(), Sandbox::new());
    home.make_request("a");
    home.say("up --once");
    home.say("backup old.backup");
    home.copy_over(DATA, "old-data");
    home.make_request("b");
    home.say("up --once");

    home.remove(DATA);
    home.say("restore old.backup");
    home.say("up --once");
    assert_eq!(home.ask(REQUESTS), "a b");

    // Another machine's uploads must not hide that the ledger went back.
    home.copy_over("old-data", DATA);
    let server = home.serve();
    for id in ["x", "y", "z"] {
        other.make_request(id);
        export_to(&other, &server);
    }
    home.say("export");
    assert_eq!(server.text(REQUESTS), "a b x y z");
}

#[test]
fn a_server_that_went_back_in_time_gets_the_rest_and_nothing_twice() {
    let (owner, machine) = (Sandbox::on_server(), Sandbox::new());
    let (server, clickhouse) = (owner.serve(), owner.clickhouse.as_ref().unwrap());
    let run = |sql: String| drop(clickhouse.query(&sql, "TabSeparated").unwrap());
    let line = |id: Option<&str>| {
        let message = json!({"id": "msg_0123456789abcdef", "model": "claude-opus-5", "usage": {"output_tokens": 7}});
        json!({"type": "assistant", "requestId": id, "sessionId": "s", "timestamp": "2026-08-12T09:00:00Z", "message": message})
    };
    // The snapshot has the request under a fingerprint, which is retracted afterwards.
    machine.append("claude/projects/p/s.jsonl", &format!("{}\n", line(None)));
    export_to(&machine, &server);
    let tables = ["request_facts", "upload_receipts"];
    let local = if clickhouse.cluster.is_some() { "_local ON CLUSTER '{cluster}'" } else { "" };
    let snapshot = tables.map(|table| server.query(&format!("SELECT * FROM {table}"), "Values"));
    machine.write("claude/projects/p/s.jsonl", format!("{}\n", line(Some("late"))));
    export_to(&machine, &server);
    assert_eq!(server.text(REQUESTS), "late");
    assert!(!export_to(&machine, &server).contains("Sent"));

    for (table, rows) in tables.iter().zip(snapshot) {
        let local = local.replace("{cluster}", clickhouse.cluster.as_deref().unwrap_or_default());
        run(format!("TRUNCATE TABLE {table}{local}"));
        run(format!("INSERT INTO {table} VALUES {rows}"));
    }
    owner.command(&["doctor", "--repair"]).output().unwrap();
    assert!(server.text(REQUESTS).starts_with('~'));
    export_to(&machine, &server);
    assert_eq!(server.text(REQUESTS), "late");
}

#[test]
fn each_destination_gets_what_it_lacks_and_no_more() {
    let (machine, collector, receiver) = (Sandbox::new(), Collector::start(), Sandbox::new());
    let server = receiver.serve();
    let to_collector = || {
        machine.say(&format!("export --endpoint {}", collector.url));
        collector.take_events()
    };
    machine.make_request("a");
    machine.say("note issue --id 1 --started-at now --session s");
    assert_eq!(to_collector(), ["note", "request", "session"]);
    let shown = machine.say(&format!("export --dry-run --endpoint {}", server.url("http")));
    assert!(shown.contains("tokenledger.note") && shown.contains("of-a"), "{shown}");

    machine.make_request("b");
    machine.say("limit mark");
    export_to(&machine, &server);
    assert_eq!(server.text(REQUESTS), "a b");
    assert_eq!(server.text(WITHOUT_TRANSCRIPT), "limit_hit 1\nnote 1");
    assert_eq!(to_collector(), ["limit_hit", "request", "session"]);
    assert_eq!(to_collector(), [""; 0]);
    assert!(!export_to(&machine, &server).contains("Sent"));

    // The same ledger at another address, or over another protocol, lacks nothing.
    let said =
        machine.remarks(&format!("export --protocol grpc --endpoint {}", server.url("grpc")));
    assert!(!said.contains("Sent"), "{said}");
}

#[test]
fn an_idle_watcher_fills_a_ledger_that_was_replaced() {
    let (receiver, machine) = (Sandbox::new(), Sandbox::new());
    let server = receiver.serve();
    let address = server.url("http").replace("http://", "");
    machine.append("claude/projects/p/s.jsonl", &request_line("a"));
    let watcher = machine.watch(&["--endpoint", &server.url("http")]);
    server.wait_for_requests("a");
    server.stop();
    receiver.remove(DATA);
    let server = receiver.start(&mut receiver.command(&["serve", "--http", &address]));
    server.wait_for_requests("a");
    watcher.stop();
}

#[test]
fn records_that_an_older_receiver_rejects_wait_for_its_upgrade() {
    let (machine, older) = (Sandbox::new(), Collector::start());
    let reason =
        "a tokenledger record of a kind that this receiver does not know; upgrade the receiver";
    older.seen.lock().unwrap().rejects = Some(("tokenledger.note", reason));
    let export = || machine.command(&["export", "--endpoint", &older.url]);
    machine.make_request("a");
    machine.say("note issue --id 1 --started-at now --session s");
    let said = fail(&mut export());
    assert!(said.contains("cannot take 1 of them yet") && said.contains("upgrade"), "{said}");
    fail(&mut export());
    older.take_events();
    let findings = machine.say("status --offline");
    assert!(findings.contains("FAIL  Waiting") && findings.contains("1 batch"), "{findings}");

    // They hold up nothing, and what was accepted is not sent with them for ever.
    machine.make_request("b");
    fail(&mut export());
    assert_eq!(older.take_events(), ["request", "session"]);
    older.seen.lock().unwrap().rejects = None;
    remarks(&mut export());
    assert_eq!(older.take_events(), ["note"]);
    assert!(!machine.say("status --offline").contains("Waiting"));
}

#[test]
fn records_wait_until_the_receivers_clock_is_right() {
    if !clock::can_shift() {
        return;
    }
    let (receiver, machine) = (Sandbox::new(), Sandbox::new());
    for (id, days_ago) in [("old", 800), ("new", 0)] {
        let time = Timestamp::now() - SignedDuration::from_hours(24 * days_ago);
        let line = request_line(id).replace("2026-08-12T09:00:00Z", &time.to_string());
        machine.append("claude/projects/p/s.jsonl", &line);
    }
    let server = receiver.start(&mut clock::shifted(receiver.command(&["serve"]), -TWO_YEARS));
    let address = server.url("http").replace("http://", "");
    let said = fail(&mut machine.command(&words(&format!("export --endpoint {address}"))));
    assert!(said.contains("cannot take 2 of them yet") && said.contains("clock"), "{said}");
    assert_eq!(server.text(REQUESTS), "old");

    fs::remove_file(machine.path("claude/projects/p/s.jsonl")).unwrap();
    let watcher = machine.watch(&["--endpoint", &address]);
    server.stop();
    let server = receiver.start(&mut receiver.command(&["serve", "--http", &address]));
    server.wait_for_requests("new old");
    watcher.stop();
}

#[test]
fn a_new_destination_gets_only_the_directories_that_are_named() {
    let (machine, company) = (Sandbox::new(), Sandbox::new());
    let server = company.serve();
    for name in ["personal", "work"] {
        machine.write(format!("{name}/projects/p/{name}.jsonl"), request_line(name));
    }
    machine.say("up --once --claude-dir personal --claude-dir work");
    for (name, expected) in [("work", "work"), ("personal", "personal work")] {
        machine.say(&format!("export --claude-dir {name} --endpoint {}", server.url("http")));
        assert_eq!(server.text(REQUESTS), expected);
    }
}

#[test]
fn a_record_whose_time_never_comes_is_set_aside() {
    let home = Sandbox::new();
    let line = request_line("reset").replace("2026-08-12", "1999-01-01");
    home.write("claude/projects/p/s.jsonl", line + &request_line("a"));
    assert!(fail(&mut home.command(&["up", "--once"])).contains("before 2023"));
    home.say("export");
    assert!(home.say("status --offline").contains("FAIL  Set aside"));
    assert_eq!(home.ask(REQUESTS), "a");
}

#[test]
fn an_upgrade_brings_back_what_was_lost_and_not_what_schema_4_deleted() {
    assert_eq!(requests_after_an_upgrade("request_id = 'secret'"), "a b secret");
    assert_eq!(requests_after_an_upgrade("sipHash64(request_id) = sipHash64('secret')"), "a b");
}

/// Only an owner's deletion left a mutation that chooses rows by their hash.
fn requests_after_an_upgrade(removed: &str) -> String {
    let home = Sandbox::on_server();
    let server = home.serve();
    ["a", "secret"].into_iter().for_each(|id| home.make_request(id));
    home.say("export");
    server.stop();
    // As that release left the ledger and the exporter.
    for statement in [
        "INSERT INTO schema_history (applied, migration, views) VALUES ('2026-01-01', 4, 'old')",
        "TRUNCATE TABLE resolve_progress",
        &format!("ALTER TABLE request_facts DELETE WHERE {removed} SETTINGS mutations_sync = 1"),
    ] {
        home.clickhouse.as_ref().unwrap().query(statement, "TabSeparated").unwrap();
    }
    fs::remove_file(home.path("tokenledger/state/exporter/destinations.json")).unwrap();

    let server = home.serve();
    home.make_request("b");
    home.say("export");
    server.text(REQUESTS)
}
