//! Finding history, and what the exporter does with each answer that a receiver can give.

use std::collections::VecDeque;
use std::fs;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use prost::Message;
use serde_json::json;
use tokenledger_proto::otlp::ExportLogsServiceRequest;

use crate::support::otlp::PROTOBUF;
use crate::support::{Sandbox, fail, fixtures, succeed};

fn requests(numbers: std::ops::Range<u32>) -> String {
    let line = |number| {
        let message = json!({"model": "claude-opus-5", "usage": {"output_tokens": 1}});
        let id = format!("req_{number}");
        json!({"type": "assistant", "requestId": id, "message": message}).to_string() + "\n"
    };
    numbers.map(line).collect()
}

/// Answers with the scripted statuses and content types in turn, and logs how many records each
/// request held.
#[derive(Default)]
struct Script {
    answers: VecDeque<(u16, &'static str)>,
    records: Vec<usize>,
}

fn scripted_receiver(runtime: &tokio::runtime::Runtime, script: Arc<Mutex<Script>>) -> String {
    let answer = async move |headers: HeaderMap, body: Bytes| {
        assert_eq!(headers["x-team"], "a b");
        let request = ExportLogsServiceRequest::decode(body).unwrap();
        let records = request.resource_logs.iter().map(|logs| logs.scope_logs[0].log_records.len());
        let mut script = script.lock().unwrap();
        script.records.push(records.sum());
        let (status, content_type) = script.answers.pop_front().unwrap();
        (
            StatusCode::from_u16(status).unwrap(),
            [("content-type", content_type), ("retry-after", "0")],
        )
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = axum::Router::new().route("/v1/logs", axum::routing::post(answer));
    runtime.spawn(async { axum::serve(listener, routes).await });
    url
}

#[test]
fn a_batch_is_kept_retried_split_or_set_aside_as_the_answer_demands() {
    let (runtime, script) = (tokio::runtime::Runtime::new().unwrap(), Arc::default());
    let url = scripted_receiver(&runtime, Arc::clone(&script));
    let machine = Sandbox::new();
    let export = |answers: &[(u16, &'static str)]| {
        *script.lock().unwrap() =
            Script { answers: answers.iter().copied().collect(), records: vec![] };
        let mut command = machine.command(&["export"]);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &url);
        command.env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b");
        command
    };
    let received = || script.lock().unwrap().records.clone();

    machine.write("claude/projects/p/a.jsonl", requests(0..4));
    assert!(fail(&mut export(&[(401, PROTOBUF)])).contains("HTTP 401"));
    assert!(fail(&mut export(&[(200, "text/html")])).contains("not OTLP"));
    succeed(&mut export(&[(503, PROTOBUF), (413, PROTOBUF), (200, PROTOBUF), (200, PROTOBUF)]));
    assert_eq!(received(), [5, 5, 2, 3], "each file adds a record of its session");

    machine.write("claude/projects/p/b.jsonl", requests(4..7));
    fail(&mut export(&[(500, PROTOBUF)]));
    machine.write("claude/projects/p/c.jsonl", requests(7..8));
    let message = fail(&mut export(&[(400, PROTOBUF), (400, PROTOBUF), (200, PROTOBUF)]));
    assert_eq!(received(), [6, 4, 2], "the refused batch does not block the next");
    assert!(message.contains("set aside") && message.contains("HTTP 400"), "{message}");
    let set_aside = fs::read_dir(machine.path("tokenledger/state/exporter/outbox/set-aside"));
    assert_eq!(set_aside.unwrap().count(), 2, "the batch and its reason");

    succeed(&mut export(&[]));
    assert!(received().is_empty());
}

#[test]
fn history_is_found_in_both_default_folders_and_through_links() {
    let machine = Sandbox::new();
    let dry_run = || {
        let mut command = machine.command(&["export", "--dry-run"]);
        String::from_utf8(command.env_remove("CLAUDE_CONFIG_DIR").output().unwrap().stderr).unwrap()
    };
    let message = dry_run();
    assert!(message.contains("No Claude Code history") && message.contains(".claude/projects"));

    let first = machine.write("home/.claude/projects/p/a.jsonl", requests(0..1));
    machine.write("home/.config/claude/projects/p/b.jsonl", requests(1..2));
    machine.write("elsewhere/c.jsonl", requests(2..3));
    for (name, target) in [("out", "elsewhere"), ("loop", "home/.claude"), ("dangling", "gone")] {
        std::os::unix::fs::symlink(machine.path(target), first.with_file_name(name)).unwrap();
    }
    assert!(dry_run().starts_with("Read 3 of 3 transcripts: 3 new requests."), "{}", dry_run());
}

#[test]
fn gzip_is_accepted_on_each_protocol_and_rejections_are_explained() {
    let (receiver, machine) = (Sandbox::new(), Sandbox::new());
    let server =
        receiver.start(receiver.command(&["serve"]).env("TOKENLEDGER_RETENTION_DAYS", "30"));
    let transports = [("http/protobuf", "http"), ("http/json", "http"), ("grpc", "grpc")];
    for (number, (protocol, port)) in (0..).zip(transports) {
        let old = requests(number + 10..number + 11);
        let old = old.replacen('{', r#"{"timestamp":"2024-01-01T00:00:00Z","#, 1);
        machine.write(
            format!("claude/projects/p/{number}.jsonl"),
            requests(number..number + 1) + &old,
        );
        let mut export =
            machine.command(&["export", "--protocol", protocol, "--endpoint", &server.url(port)]);
        let output = export.env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{message}");
        assert!(
            message.contains("did not keep 2 of them") && message.contains("retention"),
            "{message}"
        );
    }
    assert_eq!(server.text("SELECT count() FROM usage"), "3");
}

#[test]
fn up_imports_history_and_sums_it_up() {
    let case = fixtures().join("cases/advisor-iteration");
    let summary = Sandbox::new().run(&["up", "--once", "--claude-dir", case.to_str().unwrap()]);
    assert!(summary.contains("1 request in 1 session") && summary.contains("$0.25"), "{summary}");
}
