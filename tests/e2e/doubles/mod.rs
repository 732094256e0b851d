//! No call counts twice, and no two calls count as one, in any order of arrival.

mod cases;
mod crowded;
mod machines;
mod reports;
mod spans;

use std::sync::Arc;

use tokenledger_proto::otlp::LogRecord;

use self::cases::CASES;
use self::reports::World;
use crate::support::clickhouse::ClickHouse;
use crate::support::{Sandbox, Server};

/// The round in which each of a case's three uploads is sent.
const ORDERS: [[usize; 3]; 7] =
    [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0], [2, 2, 2]];
const MACHINES: [&str; 3] = ["laptop", "laptop", "desktop"];

/// Each case in each order, in a world of its own.
fn worlds() -> impl Iterator<Item = (&'static cases::Case, [usize; 3], World)> {
    let all = CASES.iter().flat_map(|case| ORDERS.map(|order| (case, order)));
    all.enumerate().map(|(number, (case, order))| (case, order, World::new(number)))
}

/// What the ledger shows of each world, a line to a call, tool call or error.
fn shown(server: &Server) -> Vec<(String, String)> {
    let rows = server.text(
        "SELECT splitByChar('.', session_id)[1] AS world, \
           replaceAll(concat(session_id, ' ', what), concat(world, '.'), '') AS row FROM ( \
         SELECT session_id, concat(if(request_id LIKE '~%', '-', request_id), ' ', toString(input_tokens), '+', \
           toString(cache_read_tokens), '>', toString(output_tokens), ' ', if(in_transcript, 't', ''), if(in_otel, 'o', ''), \
           if(in_otel AND duration_ms != 3000 + output_tokens, ' with another duration', '')) AS what FROM usage \
         UNION ALL SELECT session_id, concat(tool, ' ', if(in_transcript, 't', ''), if(in_otel, 'o', '')) FROM tool_calls \
         UNION ALL SELECT session_id, category FROM errors) ORDER BY world, row",
    );
    let split = |row: &str| row.split_once(' ').map(|(world, row)| (world.into(), row.into()));
    rows.lines().filter_map(split).collect()
}

#[track_caller]
fn assert_as_expected(server: &Server) {
    let shown = shown(server);
    for (case, order, world) in worlds() {
        let its = shown.iter().filter(|(name, _)| *name == world.name);
        let rows = Vec::from_iter(its.map(|(_, row)| row.as_str()));
        assert_eq!(rows, case.expected, "{}, in the order {order:?}", case.name);
    }
    let totals = "SELECT sum(requests), sum(total_tokens) FROM";
    assert_eq!(server.text(&format!("{totals} models")), server.text(&format!("{totals} usage")));
}

fn send_in_rounds(server: &Server) {
    for round in 0..3 {
        for (place, machine) in MACHINES.into_iter().enumerate() {
            let due = worlds().filter(|(_, order, _)| order[place] == round);
            let records: Vec<LogRecord> =
                due.flat_map(|(case, _, world)| (case.uploads)(&world)[place].clone()).collect();
            server.send_records(machine, records);
        }
        server.text("SELECT count() FROM usage");
    }
}

#[test]
fn each_call_counts_once_in_any_order_and_after_a_rebuild() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    send_in_rounds(&server);
    assert_as_expected(&server);

    let (fresh, backup) = (Sandbox::new(), sandbox.path("ledger.backup").display().to_string());
    sandbox.run(&["backup", &backup]);
    fresh.run(&["restore", &backup]);
    assert_as_expected(&fresh.serve());
}

#[test]
fn each_call_counts_once_on_two_shards() {
    let sandbox = Sandbox::on(&Arc::new(ClickHouse::cluster()));
    let server = sandbox.serve();
    send_in_rounds(&server);
    assert_as_expected(&server);
    spans::parents_yield_to_children_that_come_apart(&server);
}

#[test]
fn a_deleted_call_or_session_goes_under_all_its_ids() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let worlds = [0, 1, 2].map(World::new);
    for (world, case) in worlds.iter().zip([cases::OLD_TELEMETRY, cases::RETRACTED, cases::RESUMED])
    {
        server.send_records("laptop", (case.uploads)(world).concat());
    }
    sandbox.say("delete --request w0.r1 --request w1.b --yes");
    sandbox.say("delete --session w2.s --yes");
    let left = Vec::from_iter(shown(&server).into_iter().map(|(world, row)| world + " " + &row));
    assert_eq!(
        left,
        ["w0 s - 7+0>9 o", "w0 s r2 10+500>60 to", "w0 s r3 20+0>70 to", "w1 s a 10+0>40 t"]
    );
    assert!(!server.dump().contains("w2."));
}
