//! A ledger spread over two shards answers as one in a single place does.

use std::cell::LazyCell;
use std::sync::Arc;

use serde_json::Value;

use crate::support::clickhouse::ClickHouse;
use crate::support::{Sandbox, Server, succeed};
use crate::{demo, workspace_reader};

/// Shards add up their fractions in another order.
fn is_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            let (one, other) = (one.as_f64().unwrap(), other.as_f64().unwrap());
            (one - other).abs() <= 1e-9 * one.abs().max(1.0)
        }
        _ => one == other,
    }
}

/// A view's number of rows and, in any order of them, a sum or a hash of each column.
fn digest(server: &Server, call: &str, columns: &[Value]) -> Vec<Value> {
    let summary = |column: &Value| match (&column["name"], column["type"].as_str().unwrap()) {
        (name, kind) if kind.replace("Nullable(", "").starts_with("Float") => {
            format!("sum({name})")
        }
        // Of a list that holds fractions, only the rest is compared.
        (name, kind) if kind.contains("Float") => {
            format!("sum(cityHash64(replaceRegexpAll(toString({name}), '[0-9.e-]', '')))")
        }
        (name, _) => format!("sum(cityHash64(toString({name})))"),
    };
    let summaries: Vec<_> = columns.iter().map(summary).collect();
    let sql = format!("SELECT count(), {} FROM {call}", summaries.join(", "));
    serde_json::from_str(&server.query(&sql, "JSONCompactEachRow")).unwrap()
}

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

    // The others read the internal views. The SQL port does not let readers call some of those, and
    // the lists of limit_marks are in no order.
    let is_internal = |call: &String| {
        call.starts_with("merged_")
            || call == "limit_marks"
            || call.contains('(') && !call.contains("_between(")
    };
    for call in clickhouse.view_calls().into_iter().filter(|call| !is_internal(call)) {
        let columns = servers[1].rows(&format!("DESCRIBE (SELECT * FROM {call})"));
        let [one, other] = servers.each_ref().map(|server| digest(server, &call, &columns));
        let later = LazyCell::new(|| digest(&servers[0], &call, &columns));
        let names =
            ["count()"].into_iter().chain(columns.iter().flat_map(|it| it["name"].as_str()));
        for (place, name) in names.enumerate() {
            let (one, other) = (&one[place], &other[place]);
            // A column that reads the clock may differ from one moment to the next.
            let has_moved = || !is_alike(one, &later[place]);
            assert!(is_alike(one, other) || has_moved(), "{name} of {call}: {one}, {other}");
        }
    }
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
