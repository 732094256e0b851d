//! Every panel of every board, on a large ledger.

use std::process::Command;
use std::sync::mpsc;

use jiff::{SignedDuration, Timestamp};
use tokenledger_store::{Embedded, Store};

use crate::measure::{Host, Process, print_header, quantile, seconds};
use crate::support::grafana::{Board, board_names};
use crate::support::otlp::PROTOBUF;
use crate::support::{ENGINE, Sandbox, Server, succeed};
use crate::workload::{CapturedEvents, Upload};

/// How many requests come through the receiver. A larger ledger has copies of them.
const SENT: usize = 1_000_000;
const DAYS: usize = 395;
const MACHINES: usize = 20;
const UPLOAD_REQUESTS: usize = 5000;

#[test]
fn panels_1_million() {
    time_panels(1_000_000);
}

#[test]
fn panels_10_million() {
    time_panels(10_000_000);
}

/// Thirteen months up to now, of sessions that start between 07:00 and 19:00.
fn fill(server: &Server, requests: usize) {
    let (uploads, queue) = mpsc::sync_channel(2);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (mut captured, mut random) = (CapturedEvents::new(), fastrand::Rng::with_seed(2));
            let today = Timestamp::now().as_second() / 86_400;
            let (mut upload, mut made) = (Upload::default(), 0);
            for day in 1..=DAYS {
                let morning =
                    Timestamp::from_second((today + day as i64 - DAYS as i64) * 86_400 + 7 * 3600)
                        .unwrap();
                let latest = Timestamp::now() - SignedDuration::from_mins(30);
                while let left @ 1.. = requests * day / DAYS - made {
                    let start = morning + SignedDuration::from_secs(random.i64(0..12 * 3600));
                    let start = if start > latest {
                        latest - SignedDuration::from_secs(random.i64(0..4 * 3600))
                    } else {
                        start
                    };
                    let length = random.usize(1..100).min(left);
                    upload.add_session(&mut captured, start, length);
                    made += length;
                    if day % 7 == 0 && length == left {
                        upload.add_limit_hit(start);
                    }
                    if upload.requests >= UPLOAD_REQUESTS || made == requests {
                        let machine = format!("machine-{}", random.usize(..MACHINES));
                        uploads
                            .send(std::mem::take(&mut upload).bodies(&captured, &machine))
                            .unwrap();
                    }
                }
            }
        });
        for (logs, metrics) in queue {
            for body in logs {
                assert_eq!(
                    server.post("logs", PROTOBUF).body(body).send().unwrap().text().unwrap(),
                    ""
                );
            }
            assert_eq!(server.send_json("metrics", &metrics), serde_json::json!({}));
        }
    });
}

/// Repeats every session at the same times under new ids, which is far quicker than sending them.
fn multiply(sandbox: &Sandbox, times: usize) {
    let new = |id: &str| {
        format!("if({id} = '', '', toString(reinterpretAsUUID(sipHash128({id}, copy))))")
    };
    let session = format!("{} AS session_id", new("toString(session_id)"));
    let request = format!(
        "left(request_id, 13) || left(base58Encode(sipHash128(request_id, copy)), 16) AS request_id, \
         (t_origin.1, t_origin.2, {}, t_origin.4, t_origin.5) AS t_origin, {} AS o_session",
        new("t_origin.3"),
        new("toString(o_session)")
    );
    let event =
        format!("concat(key, copy) AS key, (origin.1, origin.2, {}) AS origin", new("origin.3"));
    let ledger = Embedded::open(&ENGINE, &sandbox.path("tokenledger/data/ledger")).unwrap();
    let (store, runtime) = (Store::new(ledger), tokio::runtime::Runtime::new().unwrap());
    for (table, changes, condition) in [
        ("request_facts", &request, "true"),
        ("session_facts", &session, "true"),
        ("tool_facts", &session, "true"),
        ("metric_facts", &format!("{session}, cityHash64(series, copy) AS series"), "true"),
        ("limit_facts", &event, "kind != 'limit_hit'"),
        ("error_facts", &event, "true"),
        ("session_event_facts", &event, "true"),
        ("timeline_facts", &session, "true"),
        ("note_facts", &session, "true"),
        ("run_facts", &"concat(key, copy) AS key".to_owned(), "true"),
    ] {
        let copies = format!(
            "INSERT INTO {table} SELECT * REPLACE ({changes}) FROM {table} FINAL \
             ARRAY JOIN range(1, {times}) AS copy WHERE {condition}"
        );
        runtime.block_on(store.execute(copies)).unwrap();
    }
}

/// `TOKENLEDGER_BENCH_KEEP` names a folder in which the ledger is kept for the next run.
fn time_panels(requests: usize) {
    let sandbox = Sandbox::new();
    if let Some(folder) = std::env::var_os("TOKENLEDGER_BENCH_KEEP") {
        let folder = std::path::absolute(folder).unwrap().join(requests.to_string());
        std::fs::create_dir_all(&folder).unwrap();
        succeed(Command::new("ln").arg("-s").arg(folder).arg(sandbox.path("tokenledger/data")));
    }
    let serve = || sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_PLAN_PRICE", "200"));
    let mut server = serve();
    // Those that arrive while the panels are timed have no transcript.
    let history = |server: &Server| server.text("SELECT countIf(in_transcript) FROM usage");
    if history(&server) == "0" {
        fill(&server, SENT);
    }
    if requests > SENT && history(&server) == SENT.to_string() {
        server.stop();
        multiply(&sandbox, requests / SENT);
        server = serve();
    }
    assert_eq!(history(&server), requests.to_string());
    Process::receiver_of(&sandbox).settled_cpu();

    let now = Timestamp::now();
    let (mut times, mut captured, host) = (Vec::new(), CapturedEvents::new(), Host::now());
    for name in board_names() {
        // A ledger in use always has some fresh parts.
        server.post("logs", PROTOBUF).body(captured.one_turn()).send().unwrap();
        let board = Board::open(&server, &name, (now - SignedDuration::from_hours(30 * 24), now));
        for panel in board.panels() {
            let milliseconds =
                quantile((0..3).map(|_| 1000.0 * seconds(|| board.draw_one(panel))), 0.5);
            times.push((milliseconds, format!("{name}: {}", panel["title"].as_str().unwrap())));
        }
    }
    times.sort_by(|one, other| other.0.total_cmp(&one.0));
    print_header(&[&format!("Panel, at {requests} requests"), "ms, median of 3"]);
    times.iter().for_each(|(milliseconds, panel)| println!("| {panel} | {milliseconds:.0} |"));
    println!("\n{} panels; the median takes {:.0} ms.", times.len(), times[times.len() / 2].0);
    host.print_stolen();

    // Copies compress too well to count.
    if requests == SENT {
        print_sizes(&server, requests);
    }
    server.stop();
}

fn print_sizes(server: &Server, requests: usize) {
    print_header(&["Table", "Bytes on disk for each request"]);
    let sizes = format!(
        "SELECT if(table = '', 'all', table), round(sum(bytes_on_disk) / {requests}, 1) AS bytes FROM system.parts \
         WHERE active AND database = currentDatabase() GROUP BY table WITH ROLLUP HAVING bytes > 0 ORDER BY bytes"
    );
    server.text(&sizes).lines().for_each(|row| println!("| {} |", row.replace(' ', " | ")));
}
