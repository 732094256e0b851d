//! The exporter that keeps running, and the commands that talk to it.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::{Batch, Outbox};
use tokenledger_proto::Record;
use tokenledger_proto::records::Heartbeat;

use crate::support::watcher::request_line;
use crate::support::{Sandbox, eventually, fail, succeed};

const TRANSCRIPT: &str = "claude/projects/shop/a.jsonl";

#[test]
fn a_watcher_follows_new_lines_folders_and_roots_and_its_own_receiver() {
    let machine = Sandbox::new();
    machine.write("tokenledger/config.toml", "machine = 'laptop'");
    let server = machine.serve_with_tokens();
    let watcher = machine.watch(&[]);
    server.wait_for("SELECT machine, state FROM machines", "laptop idle");

    machine.append(TRANSCRIPT, &request_line("a"));
    server.wait_for_requests("a");
    machine.append(TRANSCRIPT, &request_line("b"));
    machine.append("claude/projects/new/s/subagents/agent-1.jsonl", &request_line("c"));
    server.wait_for_requests("a b c");
    fs::rename(machine.path("claude/projects"), machine.path("claude/old")).unwrap();
    machine.append(TRANSCRIPT, &request_line("d"));
    server.wait_for_requests("a b c d");

    let meter = r#"{"rate_limits": {"five_hour": {"used_percentage": 12}}}"#;
    let input = fs::File::open(machine.write("input.json", meter)).unwrap();
    succeed(machine.command(&["statusline"]).stdin(input));
    server.wait_for("SELECT used_percentage FROM meter_readings", "12");

    // It comes back on another port, with another token.
    drop(server);
    machine.append(TRANSCRIPT, &request_line("e"));
    watcher.wait_to_say("The queue is kept");
    let server = machine.serve_with_tokens();
    server.wait_for_requests("a b c d e");
    machine.append(TRANSCRIPT, &request_line("f"));
    watcher.stop();
    // The last line went out too, though the watcher need not have seen it stored.
    server.wait_for_requests("a b c d e f");
}

#[test]
fn one_exporter_runs_at_a_time_and_up_watches() {
    let machine = Sandbox::new();
    // No event tells of a change that is made through another link to a file.
    let target = machine.write("elsewhere.jsonl", request_line("a"));
    fs::create_dir_all(machine.path("claude/projects")).unwrap();
    fs::hard_link(target, machine.path("claude/projects/linked.jsonl")).unwrap();
    let server = machine.start(&mut machine.command(&["up"]));
    eventually("the watcher", || server.log().contains("watching").then_some(()));
    machine.append(TRANSCRIPT, &request_line("b"));
    server.wait_for_requests("a b");

    machine.append("elsewhere.jsonl", &request_line("c"));
    for second in [&["export"][..], &["export", "--watch"]] {
        let output = machine.command(second).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("already running"));
    }
    server.wait_for_requests("a b c");

    let next = machine.spawn(&mut machine.command(&["export", "--unattended", "--poll"]));
    next.wait_to_say("takes over");
    drop(server);
    let server = machine.serve();
    for (id, expected) in [("d", "a b c d"), ("e", "a b c d e")] {
        machine.append("elsewhere.jsonl", &request_line(id));
        server.wait_for_requests(expected);
    }
}

#[test]
fn a_revoked_watcher_keeps_its_queue_until_a_new_login() {
    let owner = Sandbox::new();
    let server = owner.serve_with_tokens();
    owner.say("workspace create home");
    let machine = owner.enrol(&server, "home", "laptop");
    let mut watcher = machine.watch(&[]);
    owner.say("machine revoke laptop");
    machine.append(TRANSCRIPT, &request_line("a"));
    assert_eq!(eventually("the watcher to end", || watcher.ended()).code(), Some(1));
    assert!(watcher.log().contains("tokenledger login"), "{}", watcher.log());

    let mut service = machine.watch(&["--unattended"]);
    service.wait_to_say("revoked");
    eventually("the first to be queued", || (machine.queued() == 1).then_some(()));
    machine.append(TRANSCRIPT, &request_line("b"));
    eventually("both to be queued", || (machine.queued() == 2).then_some(()));
    let code = owner.say("machine invite --workspace home");
    machine.say(&format!("login {} --code {code} --machine again", server.url("http")));
    server.wait_for_requests("a b");
    assert!(service.ended().is_none());
}

#[test]
fn resync_follows_new_settings_and_holds_back_what_they_forbid() {
    let (receiver, machine) = (Sandbox::new(), Sandbox::new());
    let server = receiver.serve();
    let configure = |privacy: &str| {
        let url = server.url("http");
        let settings = format!("endpoint = '{url}'\nprivacy = '{privacy}'\nmachine = 'laptop'");
        machine.write("tokenledger/config.toml", settings);
    };
    let is_hashed = "SELECT startsWith(project, 'h-') FROM usage";
    machine.append(TRANSCRIPT, &request_line("a"));
    fail(&mut machine.command(&["export", "--endpoint", &server.url("sql")]));
    assert_eq!(machine.queued(), 1);
    configure("strict");
    machine.run(&["resync"]);
    assert_eq!(server.text(is_hashed), "1");
    assert!(!server.dump().contains("shop"));

    let _watcher = machine.watch(&[]);
    let refusal = fail(&mut machine.command(&["resync", "--privacy", "standard"]));
    assert!(refusal.contains("another `privacy`"), "{refusal}");
    receiver.say("delete --machine laptop --yes");
    assert_eq!(server.text(is_hashed), "");
    configure("standard");
    machine.run(&["resync"]);
    let deletions = receiver.json("delete --list");
    receiver.say(&format!("delete --lift {}", deletions[0]["id"].as_str().unwrap()));
    server.wait_for("SELECT project FROM usage", "shop");
}

#[test]
fn heartbeats_tell_an_idle_machine_from_a_silent_one() {
    let (machine, now) = (Sandbox::new(), Timestamp::now());
    let server = machine.serve();
    let outbox = Outbox::new(&machine.path("tokenledger/state/exporter"));
    let hour = 3_600_000;
    for (name, interval_ms, hours_slow) in
        [("busy", hour, 0), ("gone", 1, 0), ("resting", hour, 0), ("slow-clock", hour, 9)]
    {
        let mut batch = Batch::default();
        batch.add(&Heartbeat {
            interval_ms,
            ..Heartbeat::at(now - SignedDuration::from_hours(hours_slow))
        });
        outbox.push(name, &batch).unwrap();
    }
    machine.append(TRANSCRIPT, &request_line("a"));
    machine.say("export --machine one-off");
    machine
        .append(TRANSCRIPT, &request_line("b").replace("2026-08-12T09:00:00Z", &now.to_string()));
    machine.say("export --machine busy");
    server.wait_for(
        "SELECT machine, state FROM machines ORDER BY 1",
        "busy active\ngone silent\none-off unwatched\nresting idle\nslow-clock idle",
    );
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    for shell in ["bash", "Zsh", "fish", "powershell"] {
        let script = Sandbox::new().run(&["completions", shell]);
        assert!(script.contains("resync") && script.contains("claude-dir"), "{shell}");
    }
}
