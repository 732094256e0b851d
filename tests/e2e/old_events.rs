//! Every kind of event that schema 6 kept in `event_facts` reaches its own table whole.

use std::sync::Arc;

use tokenledger_rows::Table;

use crate::support::Sandbox;
use crate::support::clickhouse::ClickHouse;

/// Its kind, key, sources, numbers and labels. Rows with one key are pieces of one event.
const OLD_ROWS: &str = r#"
    ('limit_hit', '1790000000000/five_hour/1790000900000', 1, {'limit.manual': 1, 'limit.resets_at_ms': 1790000900000}, {'limit.kind': 'five_hour'}),
    ('meter_reading', '1790000000000/seven_day/s', 1, {'meter.used_percentage': 0.5}, {'meter.window': 'seven_day'}),
    ('api_error', 'req_a', 1, {'retried': 1}, {'request_id': 'req_a', 'error.category': 'overloaded'}),
    ('api_error', 'req_b', 1, {'retried': 1}, {'request_id': 'req_b'}),
    ('api_error', 'req_b', 2, {'final': 1, 'status_code': 429}, {'model': 'm', 'telemetry.category': 'rate_limit'}),
    ('turn', 'line', 1, {'duration_ms': 0}, {}),
    ('compaction', 'line', 1, {'pre_tokens': 9, 'post_tokens': 2}, {'agent_id': 'a', 'trigger': 'manual'}),
    ('cost_summary', 's', 1, {'cost_usd': 1.5, 'has_unknown_model': 1, 'input_tokens': 1, 'output_tokens': 2, 'cache_read_tokens': 3,
        'cache_creation_tokens': 4, 'api_duration_ms': 5, 'lines_added': 6, 'lines_removed': 7}, {}),
    ('session_title', 's/1', 1, {'at_ms': 1790000001000, 'is_custom': 1}, {'title': 'Chosen'}),
    ('session_title', 's/2', 1, {'at_ms': 1790000002000}, {'title': 'Generated'}),
    ('session_mark', 's/1790000000000/stop', 1, {}, {'mark': 'stop', 'harness': 'codex', 'run_id': 'r'}),
    ('subagent', 's/hook/a/3', 1, {'at_ms': 1790000001000, 'progress': 4}, {'seen_in': 'hook', 'agent_id': 'a', 'agent_type': 'Plan'}),
    ('subagent', 's/hook/a/3', 1, {'at_ms': 1790000002000, 'progress': 7}, {'parent': 'p', 'call_id': 'c', 'shape': 'background'}),
    ('note', 's/1790000000000/f', 1, {'wave': 0, 'started_ms': 1790000001000, 'finished_ms': 1790000002000}, {'type': 'wave', 'run_id': 'r',
        'issues': 'A-1,A-2', 'size': 'm', 'status': 'done', 'phase': 'plan', 'overlap': 'h-1', 'action': 'deferred'}),
    ('run', 'r', 2, {'at_ms': 1790000001000}, {'parent_run_id': 'p', 'call.agent': 'z', 'call.task_type': 'fix', 'call.pr': '7', 'call.owner': 'o'}),
    ('run', 'r', 2, {'finished_ms': 1790000002000, 'exit_code': 0}, {'agent': 'a', 'outcome': 'success', 'run_type': 'ci', 'ticket': 'A-1'}),
    ('skipped_lines', 'h-0/damaged/t', 1, {'lines': 3}, {'file.id': 'h-0', 'reason': 'damaged', 'record_type': 't'}),
    ('upload', '1/laptop', 1, {'at_ms': 1790000001000}, {}),
    ('upload', '2/laptop', 2, {'at_ms': 1790000002000}, {}),
    ('heartbeat', 'laptop', 1, {'at_ms': 1790000003000, 'due_ms': 1790000004000}, {}),
    ('refusal', 'other_account/1/laptop', 2, {'at_ms': 1790000001000}, {'reason': 'other_account'}),
    ('alert', 'i/mail', 2, {'number': 2, 'level': 0.5}, {'id': 'i', 'channel': 'mail', 'rule': 'r', 'kind': 'budget', 'subject': 'u',
        'title': 'T', 'text': 'X', 'details': '{}'}),
    ('alert', 'i/mail', 2, {'attempts': 9, 'failed': 9, 'retry_ms': 5}, {'error': '000009timeout'}),
    ('alert', 'i/mail', 2, {'attempts': 10, 'failed': 10, 'retry_ms': 7, 'lease_ms': 8}, {'error': '000010refused'}),
    ('alert', 'j/mail', 2, {'attempts': 1, 'lease_ms': 8, 'delivered_ms': 1790000001000}, {'id': 'j', 'channel': 'mail'})"#;

/// Each view's rows. `@N` is N seconds after the time of every old row.
const VIEWS: [(&str, &str); 15] = [
    ("limit_notices", "w  @0 five_hour 1790000900000 s 0 5 laptop true"),
    ("meter_readings", r"@0 w laptop s seven_day 0.5 \N  claude-code"),
    (
        "errors",
        "@0 w s laptop  req_a  overloaded \\N true true false  \n\
         @0 w s laptop  req_b m rate_limit 429 false true true  ",
    ),
    ("turns", "@0 w s laptop  0"),
    ("compactions", r"@0 w s laptop  a manual 9 2 \N"),
    ("merged_compactions", r"w s @0 manual \N"),
    ("client_totals", "@0 w s 1.5 true 1 2 3 4 5 6 7"),
    ("session_titles", "w s Chosen"),
    ("merged_session_marks", "w s r @0 laptop stop codex"),
    ("merged_subagents", "w s  @0 laptop a 3 hook Plan p background c  @2 true"),
    ("notes", "@0 w s r laptop wave ['A-1','A-2'] m done plan 0 @1 @2 ['h-1'] deferred"),
    ("merged_runs", "w r p @0 @2 success 0 a fix ci A-1 7 o laptop"),
    ("skipped_lines", "@0 w laptop damaged t 3"),
    ("refusals", "@0 @1 w laptop other_account"),
    (
        "alert_log",
        "@0 w i r budget u T X {} mail abandoned 10 \\N refused 2 0.5 7\n\
         @0 w j       mail delivered 1 @1  0 0 8",
    ),
];

fn every_kind_is_converted(clickhouse: ClickHouse, is_migration: bool) {
    let clickhouse = Arc::new(clickhouse);
    let sandbox = Sandbox::on(&clickhouse);
    let server = sandbox.serve();
    server.text(&format!(
        "INSERT INTO event_facts (kind, key, sources, numbers, labels, workspace, ts, host, origin) \
         SETTINGS distributed_foreground_insert = 1 VALUES {}",
        OLD_ROWS.replace("})", "}, 'w', 1790000000000, (0, 5, 'laptop'), (0, 5, 's'))")
    ));
    let hashes = |keys: &str| {
        format!("SELECT groupArray(h) FROM (SELECT DISTINCT h FROM ({keys}) ORDER BY h)")
    };
    let old_hashes =
        server.text(&hashes("SELECT xxh3('e' || kind || '/' || key) AS h FROM event_facts"));
    if is_migration {
        server.text(
            "ALTER TABLE schema_history DELETE WHERE migration >= 7 SETTINGS mutations_sync = 1",
        );
    }
    server.stop();

    let server = sandbox.serve();
    assert_eq!(server.text("SELECT count() FROM event_facts"), "0");
    let shown = |rows: String| rows.replace("2026-09-21 14:13:2", "@").replace(".000", "");
    for (view, rows) in VIEWS {
        assert_eq!(
            shown(server.text(&format!("SELECT * FROM {view} ORDER BY ALL"))),
            rows,
            "{view}"
        );
    }
    assert_eq!(
        shown(server.text("SELECT * EXCEPT is_silent FROM uploads")),
        "w laptop @1 @2 @3 @4"
    );

    // Deletions are stored as these.
    let keys =
        Table::ALL.map(|table| format!("SELECT {} AS h FROM {}", table.key_hash(), table.name()));
    assert_eq!(server.text(&hashes(&keys.join(" UNION ALL "))), old_hashes);
}

#[test]
fn the_migration_converts_every_kind() {
    every_kind_is_converted(ClickHouse::front(), true);
}

#[test]
fn what_an_older_receiver_wrote_to_a_cluster_is_converted_at_the_next_start() {
    every_kind_is_converted(ClickHouse::cluster(), false);
}
