//! A ledger spread over two shards answers as one in a single place does.

use std::sync::Arc;

use crate::support::clickhouse::ClickHouse;
use crate::support::views::{assert_same_views, view_calls};
use crate::support::{Sandbox, succeed};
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
