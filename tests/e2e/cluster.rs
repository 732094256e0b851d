//! A ledger spread over two shards answers as one in a single place does.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::support::clickhouse::ClickHouse;
use crate::support::otlp::claude_event;
use crate::support::views::{assert_same_views, view_calls};
use crate::support::{Sandbox, eventually, fail, succeed};
use crate::{demo, workspace_reader};

#[test]
fn every_view_of_the_demo_is_the_same_on_two_shards() {
    let clickhouse = Arc::new(ClickHouse::cluster());
    let (single, sharded) = (Sandbox::new(), Sandbox::on(&clickhouse));
    let backup = single.path("demo.backup").display().to_string();
    let (demo, home) = demo::start(&single);
    succeed(single.command(&["backup", &backup]).env("TOKENLEDGER_HOME", home));
    drop(demo);
    // Twice, so that each row lies in two parts that must meet.
    for sandbox in [&single, &sharded, &sharded] {
        sandbox.run(&["restore", &backup]);
    }
    let servers = [single.serve(), sharded.serve()];
    let spread = "SELECT uniqExact(_shard_num), uniqExact(request_id, _shard_num) - uniqExact(request_id) \
        FROM request_facts";
    assert_eq!(servers[1].text(spread), "2 0");

    assert_same_views(&servers[0], &servers[1], &view_calls(&servers[0]));
    assert_eq!(
        sharded.json("delete --since 1970-01-01 --dry-run")["rows"],
        single.json("delete --since 1970-01-01 --dry-run")["rows"]
    );

    let days = |sandbox: &Sandbox| {
        sandbox.run(&["report", "daily", "--since", "1970-01-01"]).lines().count()
    };
    assert_eq!(days(&sharded), days(&single));

    let reader = workspace_reader::statements(&clickhouse, "viewer", "default");
    assert!(reader.unwrap_err().contains("cannot be relied on through Distributed tables"));
}

#[test]
fn another_number_of_shards_or_another_setting_is_refused() {
    let clickhouse = Arc::new(ClickHouse::cluster());
    let sandbox = Sandbox::on(&clickhouse);
    let server = sandbox.serve();
    assert_eq!(server.text("SELECT min(shards), uniqExact(_shard_num) FROM first_shards"), "2 2");
    let mut unset = sandbox.command(&["serve"]);
    unset.env("TOKENLEDGER_CLICKHOUSE_CLUSTER", "");
    let pretend = |shards: u32| {
        let cluster = clickhouse.cluster.as_ref().unwrap();
        let insert = format!(
            "INSERT INTO first_shards SETTINGS distributed_foreground_insert = 1 VALUES (0, {shards})"
        );
        let undo = format!(
            "ALTER TABLE first_shards_local ON CLUSTER '{cluster}' DELETE WHERE shards != 2"
        );
        clickhouse.query(if shards == 2 { &undo } else { &insert }, "Null").unwrap();
    };

    // A running receiver keeps rows in its spool until the cluster is as it was.
    pretend(3);
    eventually("the refusal", || server.log().contains("placed over 3 shards").then_some(()));
    let call = json!({"request_id": "waits", "model": "claude-opus-5", "output_tokens": 1});
    server.send_events(&[claude_event("api_request", Timestamp::now(), call)]);
    assert_eq!(server.text("SELECT count() FROM request_facts"), "0");
    pretend(2);
    eventually("the drain", || {
        (server.text("SELECT count() FROM request_facts") == "1").then_some(())
    });
    server.stop();

    assert!(fail(&mut unset).contains("was made with clickhouse.cluster"));
    pretend(3);
    assert!(fail(&mut sandbox.command(&["serve"])).contains("the cluster now has 2"));
    sandbox.run(&["backup", "all.backup"]);
    assert!(fail(&mut sandbox.command(&["restore", "all.backup"])).contains("new database"));
}
