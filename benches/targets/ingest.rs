//! The receiver under load, beside other OTLP receivers and beside the engine alone.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokenledger_store::{Embedded, Query, Store};

use crate::measure::{Process, print_header, quantile, seconds};
use crate::peers;
use crate::support::otlp::PROTOBUF;
use crate::support::{ENGINE, Sandbox, Server, eventually, http_client};
use crate::workload::CapturedEvents;

/// The most that Claude Code puts in one request.
const BATCH: usize = 512;
const EVENTS: usize = 1000 * BATCH;
const CONNECTIONS: usize = 32;

fn bodies() -> Vec<Vec<u8>> {
    let mut events = CapturedEvents::new();
    (0..EVENTS / BATCH).map(|_| events.api_requests(BATCH)).collect()
}

fn send_all(base_url: &str, bodies: &[Vec<u8>]) {
    let (client, next) = (http_client().build().unwrap(), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| {
                while let Some(body) = bodies.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let request =
                        client.post(format!("{base_url}/v1/logs")).header("content-type", PROTOBUF);
                    request.body(body.clone()).send().unwrap().error_for_status().unwrap();
                }
            });
        }
    });
}

fn microseconds_per_event(process: Process, base_url: &str, bodies: &[Vec<u8>]) -> f64 {
    let before = process.settled_cpu();
    send_all(base_url, bodies);
    (process.settled_cpu() - before) * 1e6 / EVENTS as f64
}

fn assert_stored(server: &Server, requests: usize) {
    assert_eq!(server.text("SELECT sum(requests) FROM usage"), requests.to_string());
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// A server that takes any body and throws it away.
fn start_drain(runtime: &tokio::runtime::Runtime) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let router = axum::Router::new()
        .fallback(async |_: axum::body::Bytes| ())
        .layer(axum::extract::DefaultBodyLimit::disable());
    runtime.spawn(async { axum::serve(listener, router).await });
    url
}

#[test]
fn cpu_per_event() {
    let bodies = bodies();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let drain = start_drain(&runtime);
    let ours = |sandbox: Sandbox| {
        let server = sandbox.serve();
        let cost =
            microseconds_per_event(Process::receiver_of(&sandbox), &server.url("http"), &bodies);
        assert_stored(&server, EVENTS);
        cost
    };
    let theirs = |command: &mut Command, address: &str| {
        let home = tempfile::tempdir().unwrap();
        let mut peer = command
            .env_clear()
            .env("HOME", home.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        eventually("the peer", || TcpStream::connect(address).ok());
        let cost =
            microseconds_per_event(Process(peer.id()), &format!("http://{address}"), &bodies);
        peer.kill().and(peer.wait()).unwrap();
        cost
    };
    let collector = |exporter: &str, settings: &str| {
        let (address, config) = (free_address(), tempfile::NamedTempFile::new().unwrap());
        let yaml = format!(
            "receivers: {{otlp: {{protocols: {{http: {{endpoint: '{address}'}}}}}}}}\nprocessors: {{batch: {{}}}}\n\
             exporters: {{{exporter}: {{{settings}}}}}\nservice:\n  telemetry: {{metrics: {{level: none}}}}\n  \
             pipelines: {{logs: {{receivers: [otlp], processors: [batch], exporters: [{exporter}]}}}}\n"
        );
        std::fs::write(&config, yaml).unwrap();
        theirs(Command::new(peers::collector()).arg("--config").arg(config.path()), &address)
    };
    let rotel = |exporter: &[&str]| {
        let (address, grpc) = (free_address(), free_address());
        let listen = [
            "start",
            "--otlp-http-endpoint",
            &address,
            "--otlp-grpc-endpoint",
            &grpc,
            "--exporter",
        ];
        theirs(Command::new(peers::rotel()).args(listen).args(exporter), &address)
    };

    let on_server = ours(Sandbox::on_server());
    print_header(&["Receiver", "Sink", "CPU µs per event", "Ours on a server, over this"]);
    let row = |receiver: &str, sink: &str, cost: f64| {
        println!("| {receiver} | {sink} | {cost:.1} | {:.2} |", on_server / cost)
    };
    row("tokenledger", "ClickHouse in another process, not counted", on_server);
    row("tokenledger", "embedded ClickHouse, counted with its merges", ours(Sandbox::new()));
    row(
        "Collector",
        "OTLP/HTTP, uncompressed, to a drain",
        collector("otlp_http", &format!("endpoint: '{drain}', compression: none")),
    );
    row("Collector", "`nop`", collector("nop", ""));
    row(
        "Rotel",
        "its ClickHouse exporter, to a drain",
        rotel(&["clickhouse", "--clickhouse-exporter-endpoint", &drain]),
    );
    row("Rotel", "`blackhole`", rotel(&["blackhole"]));
}

#[test]
fn sustained_ingest() {
    const BULK_ROWS: usize = 10_000;
    let (bodies, sandbox) = (bodies(), Sandbox::new());
    let server = sandbox.serve();
    let durable = seconds(|| send_all(&server.url("http"), &bodies));
    let resolved = durable + seconds(|| drop(server.text("SELECT count() FROM workspaces")));
    let [through_otlp, resolved] = [durable, resolved].map(|seconds| EVENTS as f64 / seconds);
    assert_stored(&server, EVENTS);
    let peak = Process::receiver_of(&sandbox).memory_mib("VmHWM");
    server.stop();

    // The same rows into a copy of the same table, straight from this process.
    let store =
        Store::new(Embedded::open(&ENGINE, &sandbox.path("tokenledger/data/ledger")).unwrap());
    let bulk = tokio::runtime::Runtime::new().unwrap().block_on(async {
        store.execute("OPTIMIZE TABLE request_facts FINAL").await.unwrap();
        store.execute("CREATE TABLE bulk AS request_facts").await.unwrap();
        let mut chunks = Vec::new();
        for offset in (0..EVENTS).step_by(BULK_ROWS) {
            let rows = format!("SELECT * FROM request_facts ORDER BY day, request_id LIMIT {BULK_ROWS} OFFSET {offset}");
            chunks.push(store.read(Query::new(rows).format("RowBinary")).await.unwrap().body);
        }
        let started = Instant::now();
        for chunk in chunks {
            store.insert("INSERT INTO bulk".into(), chunk.into()).await.unwrap();
        }
        EVENTS as f64 / started.elapsed().as_secs_f64()
    });

    print_header(&["Path", "Durable rows a second"]);
    println!("| OTLP, {CONNECTIONS} connections, {BATCH} events a request | {through_otlp:.0} |");
    println!("| The same, until the views show them all | {resolved:.0} |");
    println!("| The engine alone, {BULK_ROWS} rows an insert | {bulk:.0} |");
    println!(
        "\nRatios: {:.2} and {:.2}. The receiver's peak memory: {peak:.0} MiB",
        through_otlp / bulk,
        resolved / bulk
    );
}

#[test]
fn thousand_clients() {
    const CLIENTS: u32 = 1000;
    const INTERVAL: Duration = Duration::from_secs(5);
    const ROUNDS: u32 = 12;
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let (receiver, mut events) = (Process::receiver_of(&sandbox), CapturedEvents::new());
    let url = format!("{}/v1/logs", server.url("http"));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();

    let clients: Vec<_> = (0..CLIENTS)
        .map(|_| {
            let bodies: Vec<_> = (0..ROUNDS).map(|_| events.one_turn()).collect();
            (reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(), bodies)
        })
        .collect();
    let cpu_before = receiver.cpu();
    let waits: Vec<f64> = runtime.block_on(async {
        let (started, mut random) = (tokio::time::Instant::now(), fastrand::Rng::with_seed(1));
        let mut running = tokio::task::JoinSet::new();
        for (client, bodies) in clients {
            let (url, mut due) = (url.clone(), started + INTERVAL.mul_f64(random.f64()));
            running.spawn(async move {
                let mut waits = Vec::new();
                for body in bodies {
                    tokio::time::sleep_until(due).await;
                    let response = client
                        .post(&url)
                        .header("content-type", PROTOBUF)
                        .body(body)
                        .send()
                        .await
                        .unwrap();
                    assert!(response.error_for_status().unwrap().bytes().await.unwrap().is_empty());
                    // From when it was due, so that a stall cannot hide the requests behind it.
                    waits.push(due.elapsed().as_secs_f64() * 1000.0);
                    due += INTERVAL;
                }
                waits
            });
        }
        running.join_all().await.concat()
    });
    let cores = (receiver.cpu() - cpu_before) / (INTERVAL * ROUNDS).as_secs_f64();
    assert_stored(&server, (CLIENTS * ROUNDS) as usize);

    print_header(&[
        "Requests, all accepted",
        "p50 ms",
        "p99 ms",
        "Slowest ms",
        "Receiver's cores",
        "Peak MiB",
    ]);
    let [median, p99, slowest] =
        [0.5, 0.99, 1.0].map(|share| quantile(waits.iter().copied(), share));
    println!(
        "| {} | {median:.0} | {p99:.0} | {slowest:.0} | {cores:.2} | {:.0} |",
        waits.len(),
        receiver.memory_mib("VmHWM")
    );
}
