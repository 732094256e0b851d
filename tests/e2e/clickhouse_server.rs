//! What is particular to a ledger on a ClickHouse server or cluster.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;

use crate::support::clickhouse::ClickHouse;
use crate::support::otlp::{claude_event, time};
use crate::support::relay::{Link, Relay};
use crate::support::{Sandbox, fail, front, succeed};

#[test]
fn receivers_start_side_by_side_and_count_a_request_once() {
    let clickhouse = Arc::new(ClickHouse::start());
    let sandboxes = [(); 3].map(|()| Sandbox::on(&clickhouse));
    let servers = std::thread::scope(|scope| {
        let starting = sandboxes.each_ref().map(|sandbox| {
            // There is no engine to load, and none is needed.
            scope.spawn(|| {
                sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_ENGINE", "none"))
            })
        });
        starting.map(|thread| thread.join().unwrap())
    });
    for (index, server) in servers.iter().enumerate() {
        let request = |id: &str| {
            let values = json!({"request_id": id, "input_tokens": 10});
            claude_event("api_request", time("2026-08-12T09:00:00Z"), values)
        };
        server.send_events(&[request("shared"), request(&format!("own-{index}"))]);
        assert!(!server.log().contains("SQL on"), "{}", server.log());
    }
    let totals = ["query", "SELECT count(), sum(input_tokens) FROM usage"];
    assert_eq!(Sandbox::on(&clickhouse).run(&totals), "4\t40\n");
}

#[test]
fn a_query_changes_nothing_and_no_message_shows_a_password() {
    let sandbox = Sandbox::on(&Arc::new(ClickHouse::front()));
    let clickhouse = sandbox.clickhouse.as_ref().unwrap();
    assert!(fail(&mut sandbox.command(&["query", "SELECT 1"])).contains("UNKNOWN_DATABASE"));

    let server = sandbox.serve();
    for change in ["DROP VIEW usage", "INSERT INTO session_facts (session_id) SELECT 'x'"] {
        assert!(fail(&mut sandbox.command(&["query", change])).contains("READONLY"), "{change}");
    }
    let mut query = sandbox.command(&[
        "query",
        "SELECT {text:String}, count() FROM usage",
        "--param",
        "text=a'?\\",
    ]);
    query.env("TOKENLEDGER_CLICKHOUSE_USER", front::READ_ONLY_USER);
    assert_eq!(succeed(&mut query), "a\\'?\\\\\t0\n");
    let elsewhere =
        fail(sandbox.command(&["query", "SELECT 1"]).env_remove("TOKENLEDGER_CLICKHOUSE_URL"));
    assert!(elsewhere.contains("set clickhouse.url"), "{elsewhere}");
    server.stop();

    let with_password = |password: &str| {
        let mut serve = sandbox.command(&["serve"]);
        let url = clickhouse.url.replace("//", &format!("//{}:{password}@", front::USER));
        serve.env("TOKENLEDGER_CLICKHOUSE_URL", url);
        serve
            .env_remove("TOKENLEDGER_CLICKHOUSE_USER")
            .env_remove("TOKENLEDGER_CLICKHOUSE_PASSWORD");
        serve
    };
    let refusal = fail(&mut with_password("CANARY-wrong"));
    assert!(refusal.contains("Authentication failed") && !refusal.contains("CANARY"), "{refusal}");
    let server = sandbox.start(&mut with_password("CANARY%20p%40ss%2Fword"));
    server.stop();
    let log = std::fs::read_to_string(sandbox.path("receiver.log")).unwrap();
    assert!(log.contains(&clickhouse.url) && !log.contains("CANARY"), "{log}");
}

#[test]
fn a_command_waits_for_a_server_that_is_asleep() {
    let clickhouse = Arc::new(ClickHouse::front());
    let (sandbox, relay) = (Sandbox::on(&clickhouse), Relay::to(&clickhouse.url, Link::Stalled));
    sandbox.serve().stop();
    let mut query = sandbox.command(&["query", "SELECT count() FROM usage"]);
    query.env("TOKENLEDGER_CLICKHOUSE_URL", &relay.url);
    let mut query = query.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut messages = BufReader::new(query.stderr.take().unwrap()).lines();
    let notice = messages.next().unwrap().unwrap();
    relay.set(Link::Open);
    let output = query.wait_with_output().unwrap();
    assert!(notice.contains("to wake"), "{notice}");
    assert_eq!(output.stdout, b"0\n");
}
