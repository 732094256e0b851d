//! The ledger on disk: durability, prices, and what a reader may do.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::Request;

use crate::support::otlp::time;
use crate::support::{Sandbox, Server, eventually, fail, on_both_back_ends};

fn million_input(id: &str, model: &str, at: Timestamp) -> Request {
    Request {
        request_id: id.into(),
        model: model.into(),
        input_tokens: 1_000_000,
        ..Request::at(at)
    }
}

fn acknowledged_rows_survive_a_kill_and_take_corrected_prices(sandbox: Sandbox) {
    let at = time("2026-08-12T09:00:00Z");
    let opus = |id| million_input(id, "claude-opus-5", at);
    let requests = [
        opus("base"),
        Request { service_tier: "batch".into(), ..opus("batch") },
        Request {
            speed: "fast".into(),
            region: "us".into(),
            web_searches: Some(3),
            ..opus("fast-us-search")
        },
        million_input("government", "us-gov.anthropic.claude-opus-5", at),
        million_input("long", "claude-opus-4-6[1m]", time("2026-03-01T00:00:00Z")),
        million_input(
            "regional",
            "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-opus-5-v1:0",
            at,
        ),
        million_input("regional-old", "us.anthropic.claude-opus-4-1-20250805-v1:0", at),
        million_input("unknown", "Some-New-Model-20260801", at),
    ];
    let server = sandbox.serve();
    server.send_records("laptop", requests.iter().map(to_log_record).collect());
    let values = || {
        sandbox
            .run(&["query", "SELECT round(value_usd, 6) FROM usage ORDER BY request_id"])
            .replace('\n', " ")
    };
    assert_eq!(values(), r"5 2.5 11.03 6 10 5.5 15 \N ");
    assert!(!server.dump().contains("123456789012"));
    assert!(fail(&mut sandbox.command(&["serve"])).contains("already running"));

    drop(server);
    let rates =
        "rates = { input = 7, output = 0, cache_read = 0, cache_write_5m = 0, cache_write_1h = 0 }";
    sandbox.write(
        "tokenledger/prices.toml",
        format!("\u{feff}[[model]]\r\nids = [\"some-new-model\", \"it's\\\\odd\"]\r\n{rates}\r\n"),
    );
    // A server takes its prices from a receiver, never from someone's query.
    let last = if sandbox.clickhouse.is_some() { r"\N" } else { "7" };
    assert_eq!(values(), format!("5 2.5 11.03 6 10 5.5 15 {last} "));
    sandbox.serve().stop();
    assert_eq!(values(), "5 2.5 11.03 6 10 5.5 15 7 ");

    sandbox.write("tokenledger/prices.toml", "[[model]]\nids = 5");
    assert!(fail(&mut sandbox.command(&["serve"])).contains("prices.toml"));
}

fn a_time_filter_reads_only_its_part_of_the_ledger(sandbox: Sandbox) {
    let server = sandbox.serve();
    let start = time("2026-01-01T00:00:00Z");
    let requests = (0..40_000).map(|index| {
        let at = start + SignedDuration::from_mins(10 * index);
        let uuid = (at.as_millisecond() as u128) << 80 | 7 << 76 | 0b10 << 62;
        to_log_record(&million_input(
            &format!("req_011{}", bs58::encode(uuid.to_be_bytes()).into_string()),
            "m",
            at,
        ))
    });
    let requests = Vec::from_iter(requests);
    let day = "time >= '2026-03-01 00:00:00' AND time < '2026-03-02 00:00:00'";
    let count = |condition| format!("SELECT count() FROM usage WHERE {condition}");
    // The day is resolved twice, so it is in two parts until they merge.
    server.send_records("laptop", requests[..10_000].to_vec());
    assert_eq!(server.text(&count(day)), "144");
    for some in requests.chunks(10_000) {
        server.send_records("laptop", some.to_vec());
    }
    assert_eq!(server.text(&count(day)), "144");

    let estimate = |condition| {
        let tables = server.rows(&format!("EXPLAIN ESTIMATE {}", count(condition)));
        let is_usage = |row: &&Value| row["table"].as_str().unwrap().starts_with("resolved_usage");
        let usage = tables.iter().find(is_usage).unwrap();
        ["parts", "marks", "rows"].map(|name| usage[name].as_u64().unwrap())
    };
    // Timing decides how many parts there are, and where their granules end.
    let ([.., all_rows], [parts, granules, rows]) = (estimate("1"), estimate(day));
    assert!(granules <= 2 * parts, "{granules} granules of {parts} parts were read");
    assert!(rows <= all_rows / 2, "{rows} of {all_rows} rows were read");
}

#[test]
fn an_import_is_merged_into_one_part_even_after_a_restart() {
    let sandbox = Sandbox::new();
    let import = |server: &Server, name: &str, count| {
        let at = time("2026-08-12T09:00:00Z");
        let request = |index| to_log_record(&million_input(&format!("{index}-{name}"), "m", at));
        server.send_records("laptop", (0..count).map(request).collect());
    };
    let parts =
        "SELECT groupArray(rows) FROM system.parts WHERE active AND table = 'request_facts'";
    let settles_at = |server: &Server, rows: &str| {
        eventually("one part", || (server.text(parts) == rows).then_some(()));
    };
    // The engine itself leaves parts of such unlike sizes alone.
    let server = sandbox.serve();
    import(&server, "first", 12_000);
    import(&server, "second", 3000);
    settles_at(&server, "[15000]");
    import(&server, "third", 10);
    server.stop();
    settles_at(&sandbox.serve(), "[15010]");
}

on_both_back_ends!(
    acknowledged_rows_survive_a_kill_and_take_corrected_prices,
    a_time_filter_reads_only_its_part_of_the_ledger,
);
