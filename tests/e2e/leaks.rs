//! What must not get out, and who must not get in.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use tokenledger_proto::Names;

use crate::support::access::{status, telemetry};
use crate::support::collector::Collector;
use crate::support::everyday::{REQUESTS, remarks};
use crate::support::otlp::{JSON, logs_request};
use crate::support::watcher::request_line;
use crate::support::{Sandbox, Server, eventually, fixtures, read_json, succeed};

const STRICT: &str = "privacy = 'strict'";

fn with_names(id: &str) -> Value {
    telemetry(
        id,
        json!({"skill.name": "CANARY", "mcp_server.name": "CANARY", "tokenledger.ticket": "CANARY-1"}),
    )
}

fn skill(server: &Server, id: &str) -> String {
    server.text(&format!("SELECT skill FROM usage WHERE request_id = '{id}'"))
}

#[test]
fn strict_privacy_reaches_both_halves_of_a_running_up_at_once() {
    let home = Sandbox::new();
    let server = home.start(&mut home.command(&["up"]));
    eventually("the watcher", || server.log().contains("watching").then_some(()));
    home.write("tokenledger/config.toml", STRICT);
    server.send_json("logs", &with_names("a"));
    home.append("claude/projects/p/s.jsonl", &request_line("b").replace("shop", "CANARY"));
    server.wait_for_requests("a b");
    assert!(!server.dump().contains("CANARY"));

    // A file that is being edited changes nothing.
    home.write("tokenledger/config.toml", "privacy = ");
    server.send_json("logs", &with_names("c"));
    assert!(Names::is_hash(&skill(&server, "c")));
}

#[test]
fn a_strict_machines_telemetry_is_hashed_at_a_receiver_that_is_not() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    let (strict, other) =
        (owner.enrol(&server, "default", "strict"), owner.enrol(&server, "default", "other"));
    let watcher = strict.watch(&[]);
    strict.write("tokenledger/config.toml", STRICT);
    server.wait_for("SELECT machine FROM machine_check_ins FINAL WHERE is_strict", "strict");
    watcher.stop();
    // The receiver remembers, though the request says nothing.
    server.stop();
    let server = owner.serve_with_tokens();
    assert_eq!(server.send_as(&strict.credential("token"), &with_names("a")), 200);

    // What Claude Code is told to send, before any exporter has run, and through a Collector.
    other.write("tokenledger/config.toml", STRICT);
    let headers: Value =
        serde_json::from_str(&other.say(&format!("otel-headers {}", other.credential("endpoint"))))
            .unwrap();
    let headers = headers.as_object().unwrap().iter();
    let post = headers.fold(server.post("logs", JSON), |post, (name, value)| {
        post.header(name, value.as_str().unwrap())
    });
    assert_eq!(status(post.body(with_names("b").to_string())), 200);
    other.say("setup");
    let settings = read_json(other.path("claude/settings.json"));
    let (name, value) =
        settings["env"]["OTEL_RESOURCE_ATTRIBUTES"].as_str().unwrap().split_once('=').unwrap();
    let records = with_names("c")["resourceLogs"][0]["scopeLogs"][0]["logRecords"].clone();
    let relayed = logs_request(json!({name: value}), records.as_array().unwrap());
    assert_eq!(server.send_as(&owner.say("token create relay"), &relayed), 200);
    assert!(
        other
            .run(&["run", "--", "/bin/sh", "-c", "echo $OTEL_RESOURCE_ATTRIBUTES"])
            .contains("tokenledger.privacy=strict")
    );
    assert_eq!(server.text(REQUESTS), "a b c");
    for id in ["a", "b", "c"] {
        assert!(Names::is_hash(&skill(&server, id)), "{id}");
    }
    assert!(!server.dump().contains("CANARY"));

    assert_eq!(server.send_as(&other.credential("token"), &with_names("d")), 200);
    assert_eq!(skill(&server, "d"), "CANARY");
}

#[test]
fn what_was_queued_or_sent_before_strict_privacy_leaves_without_names() {
    let (machine, first, second) = (Sandbox::new(), Collector::start(), Collector::start());
    let export = |capture: &str, url: &str| {
        let mut command =
            machine.command(&["export", "--titles", "--endpoint", url, "--claude-dir"]);
        command.arg(fixtures().join("captures").join(capture));
        command
    };
    let has_names = |to: &Collector| {
        String::from_utf8_lossy(&to.seen.lock().unwrap().bodies).to_uppercase().contains("CANARY")
    };
    machine.record_what_has_no_transcript();
    remarks(&mut export("sensitive", &first.url));
    assert!(has_names(&first));
    export("subagents", "127.0.0.1:1").output().unwrap();
    assert!(machine.queued() > 0);

    machine.write("tokenledger/config.toml", STRICT);
    remarks(&mut export("sensitive", &second.url));
    let events = second.take_events();
    assert!(
        first.take_events().iter().all(|event| events.contains(event) || event == "session_title")
    );
    assert!(!has_names(&second));
}

#[test]
fn a_forwarded_request_or_one_for_another_host_needs_a_token() {
    let owner = Sandbox::new();
    let server = owner.serve();
    let token = owner.enrol(&server, "default", "laptop").credential("token");
    let url = |path: &str| format!("{}{path}", server.url("http"));
    for (name, value) in [
        ("x-forwarded-for", "203.0.113.7"),
        ("x-forwarded-proto", "https"),
        ("forwarded", "for=203.0.113.7"),
        ("via", "1.1 proxy"),
        ("x-real-ip", "203.0.113.7"),
        ("host", "ledger.example"),
        ("host", "localhost.example:4318"),
    ] {
        let upload = || {
            server
                .post("logs", JSON)
                .header(name, value)
                .body(telemetry("a", json!({})).to_string())
        };
        assert_eq!(status(upload()), 401, "{name}");
        assert_eq!(status(upload().bearer_auth("another-vendors")), 401, "{name}");
        assert_eq!(status(server.client.get(url("/metrics")).header(name, value)), 401, "{name}");
        for path in [tokenledger_proto::forecast::ROUTE, "/access/v1/arrivals", "/access/v1/ledger"]
        {
            assert_eq!(
                status(server.client.post(url(path)).header(name, value)),
                401,
                "{name} {path}"
            );
        }
        assert_eq!(status(server.client.get(url("/healthz")).header(name, value)), 200);
        assert_eq!(status(upload().bearer_auth(&token)), 200, "{name}");
    }
    let grpc = url("/opentelemetry.proto.collector.logs.v1.LogsService/Export");
    let call = server
        .client
        .post(grpc)
        .header("content-type", "application/grpc")
        .header("via", "2 proxy");
    assert_eq!(call.body(vec![0; 5]).send().unwrap().headers()["grpc-status"], "16");

    let (mut nginx, mut reply) =
        (TcpStream::connect(url("").replace("http://", "")).unwrap(), String::new());
    nginx.write_all(b"POST /v1/logs HTTP/1.0\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}").unwrap();
    nginx.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.0 401"), "{reply}");

    assert_eq!(status(server.client.get(url("/metrics"))), 200);
    assert_eq!(
        status(server.client.get(url("/metrics")).header("origin", "https://page.example")),
        403
    );
}

#[test]
fn nobody_else_can_test_a_guess_at_a_files_path() {
    let owner = Sandbox::new();
    let server = owner.serve();
    let path = "/work/shop/CANARY.rs";
    let read =
        json!({"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {"file_path": path}});
    let machines = ["one", "other"].map(|name| {
        let machine = owner.enrol(&server, "default", name);
        let mut line: Value = serde_json::from_str(&request_line(name)).unwrap();
        (line["sessionId"], line["message"]["content"]) = (name.into(), json!([read]));
        machine.write(format!("claude/projects/p/{name}.jsonl"), format!("{line}\n"));
        machine
            .say(&format!("note fence --id 1 --overlap {path} --action deferred --session {name}"));
        succeed(&mut machine.command(&["export"]));
        machine
    });
    let hashes = server.text("SELECT DISTINCT concat('h-', lower(hex(file_hash))) FROM tool_facts");
    assert_eq!(hashes.lines().count(), 2, "{hashes}");
    let (guess, dump) =
        (Names::new(machines[0].credential("salt").as_bytes(), false).hash(path), server.dump());
    assert!(!hashes.contains(&guess) && !dump.contains(&guess));
    // On one machine, a note and a tool call still agree on a file.
    assert!(hashes.lines().all(|hash| dump.contains(hash)));
    let id = read_json(machines[0].path("tokenledger/state/machine.json"))["id"].clone();
    assert!(!dump.contains(id.as_str().unwrap()));
}
