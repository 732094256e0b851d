//! `status` and `doctor` find each fault, and name its remedy.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::otlp::{claude_event, logs_request};
use crate::support::watcher::request_line;
use crate::support::{Sandbox, eventually, fail, succeed};

const TRANSCRIPT: &str = "claude/projects/shop/a.jsonl";

/// Each finding as `level check: detail -> remedy`.
struct Findings(Vec<String>);

impl Findings {
    fn of(machine: &Sandbox, flags: &[&str]) -> Self {
        let output = machine.command(&["doctor", "--json"]).args(flags).output().unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.success(), findings.iter().all(|found| found["level"] != "fail"));
        let line = |found: &Value| {
            assert_eq!(found["level"] == "ok", found["remedy"].is_null());
            let text = |field| found[field].as_str().unwrap_or_default();
            format!("{} {}: {} -> {}", text("level"), text("check"), text("detail"), text("remedy"))
        };
        Self(findings.iter().map(line).collect())
    }

    #[track_caller]
    fn has(&self, start: &str, words: &str) -> &Self {
        let found = self.0.iter().any(|line| line.starts_with(start) && line.contains(words));
        assert!(found, "{start}: {words}, in {:#?}", self.0);
        self
    }
}

fn request_at(id: &str, time: Timestamp) -> String {
    request_line(id).replace("2026-08-12T09:00:00Z", &time.to_string())
}

#[test]
fn a_machine_is_led_from_nothing_to_health_and_told_when_it_is_cut_off() {
    let (owner, now) = (Sandbox::new(), Timestamp::now());
    let server = owner.serve_with_tokens();
    owner.say("workspace create home");
    let machine = owner.enrol(&server, "home", "laptop");
    machine.append(TRANSCRIPT, &request_at("a", now - SignedDuration::from_hours(1)));
    Findings::of(&machine, &[])
        .has("warn Exporter", "service install")
        .has("ok Root", "projects: 1 transcript")
        .has("warn Files", "1 of 1 with unread lines")
        .has("ok Receiver", &server.url("http"))
        .has("ok Clock", "")
        .has("warn Telemetry", "tokenledger setup")
        .has("ok Clean-up", "30 days");
    assert!(!machine.path("tokenledger/state/exporter").exists(), "nothing was changed");

    machine.say("setup --statusline");
    let watcher = machine.watch(&[]);
    server.wait_for_requests("a");
    Findings::of(&machine, &[]).has("warn Arriving", "Restart Claude Code");
    let values =
        json!({"request_id": "b", "model": "claude-opus-5", "input_tokens": 1, "output_tokens": 1});
    let event = logs_request(json!({}), &[claude_event("api_request", now, values)]);
    let other = owner.enrol(&server, "home", "other");
    assert_eq!(server.send_as(&other.credential("token"), &event), 200);
    Findings::of(&machine, &["--machine", "other"]).has("warn Arriving", "");
    let event = serde_json::from_str(&event.to_string().replace("\"b\"", "\"c\"")).unwrap();
    assert_eq!(server.send_as(&machine.credential("token"), &event), 200);
    eventually("the batch to be noted", || {
        (!machine.say("status --offline").contains("no batch yet")).then_some(())
    });
    Findings::of(&machine, &[]).has("warn Status line", "no reading of the official meter, though");
    let reading = json!({"rate_limits": {"five_hour": {"used_percentage": 5}}});
    let reading = fs::File::open(machine.write("input.json", reading.to_string())).unwrap();
    succeed(machine.command(&["statusline"]).stdin(reading));
    eventually("the reading to be sent", || {
        let is_empty = |line: &String| line.starts_with("ok Queue: empty");
        Findings::of(&machine, &["--offline"]).0.iter().any(is_empty).then_some(())
    });
    let healthy = Findings::of(&machine, &[]);
    assert!(healthy.0.iter().all(|line| line.starts_with("ok")), "{:#?}", healthy.0);
    healthy.has("ok Arriving", "yes").has("ok Exporter", "watching").has("ok Queue", "empty");
    healthy.has("ok Status line", "last read the official meter");
    drop(watcher);

    let settings = fs::read_to_string(machine.path("claude/settings.json")).unwrap();
    machine.write("claude/settings.json", settings.replace("otelHeadersHelper", "unused"));
    Findings::of(&machine, &[])
        .has("ok Receiver", "")
        .has("fail Telemetry", "needs a bearer token");
    owner.say("machine revoke laptop");
    machine.append(TRANSCRIPT, &request_line("d"));
    fail(&mut machine.command(&["export"]));
    Findings::of(&machine, &[])
        .has("fail Receiver", "tokenledger login")
        .has("warn Queue", "revoked");
    let stranger =
        server.client.post(format!("{}/access/v1/arrivals?machine=laptop", server.url("http")));
    assert_eq!(stranger.send().unwrap().status(), 401);
    drop(server);
    assert!(machine.say("status").contains("FAIL  Receiver"), "status itself succeeds");
}

#[test]
fn faults_on_the_machine_are_found_without_a_receiver() {
    let machine = Sandbox::new();
    machine.write(
        "claude/settings.json",
        r#"{"cleanupPeriodDays": 2, "statusLine": {"command": "/gone/tokenledger statusline"}}"#,
    );
    machine.write("tokenledger/state/exporter/outbox/set-aside/1.batch", "");
    machine.write("tokenledger/state/exporter/outbox/set-aside/1.txt", "too \x1b[2Jodd\n");
    machine.write("home/.config/systemd/user/tokenledger.service", "");
    machine.write("home/Library/LaunchAgents/tokenledger.plist", "");
    Findings::of(&machine, &["--offline"])
        .has("fail Exporter", "is not watching")
        .has("warn Files", "claude_dirs")
        .has("fail Set aside", "odd")
        .has("warn Clean-up", "cleanupPeriodDays")
        .has("fail Status line", "gone");
    assert!(!machine.say("status --offline").contains('\x1b'));
    let line = json!({"command": "tokenledger statusline"});
    let settings = json!({"disableAllHooks": true, "statusLine": line});
    machine.write("claude/settings.json", settings.to_string());
    Findings::of(&machine, &["--offline"]).has("warn Status line", "off by disableAllHooks");
    machine.write("tokenledger/config.toml", "endpiont = 1");
    Findings::of(&machine, &["--offline"]).has("fail Settings", "endpiont");
}

#[test]
fn a_clock_that_differs_from_the_receivers_is_reported() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = "HTTP/1.1 200 OK\r\ndate: Thu, 01 Jan 1970 00:00:00 GMT\r\nconnection: close\r\n\
                content-type: application/x-protobuf\r\ncontent-length: 0\r\n\r\n";
            let _ = client.read(&mut [0; 4096]).and_then(|_| client.write_all(head.as_bytes()));
            let _ = client.read_to_end(&mut Vec::new());
        }
    });
    Findings::of(&Sandbox::new(), &["--endpoint", &url])
        .has("fail Clock", "ahead of the receiver's");
}
