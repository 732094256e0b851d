//! What runs beside someone's work: the watcher, the status line, hooks, the guard, and the run report.

use std::cell::OnceCell;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::measure::{Cost, Process, print_header, quantile, seconds};
use crate::peers;
use crate::support::otlp::PROTOBUF;
use crate::support::{Sandbox, eventually, read_json, succeed};
use crate::workload::{CapturedEvents, Upload};

#[test]
fn watching() {
    const IDLE: Duration = Duration::from_secs(60);
    let (sandbox, history) = (Sandbox::new(), peers::history(2000));
    let live = sandbox.write("claude/projects/live/session.jsonl", "");
    let server = sandbox.serve();
    let mut watch = sandbox.command(&["export", "--watch", "--endpoint", &server.url("http")]);
    watch.arg("--claude-dir").arg(&history).arg("--claude-dir").arg(sandbox.path("claude"));
    let mut watcher = watch.stderr(Stdio::null()).spawn().unwrap();
    let process = Process(watcher.id());
    process.settled_cpu();
    let requests = read_json(history.join("truth.json"))["requests"].to_string();
    eventually("the import", || {
        (server.text("SELECT sum(requests) FROM usage") == requests).then_some(())
    });

    let delays: Vec<f64> = (0..10)
        .map(|index| {
            std::thread::sleep(Duration::from_secs(2));
            let message = json!({"id": format!("msg_01Live{index:018}"), "model": "live", "usage": {"input_tokens": 1, "output_tokens": 1}});
            let line = json!({"type": "assistant", "sessionId": "live", "requestId": format!("req_live{index}"), "timestamp": Timestamp::now(), "message": message});
            let found = format!("SELECT count() FROM usage WHERE request_id = 'req_live{index}' AND time > now() - 600");
            seconds(|| {
                fs::File::options().append(true).open(&live).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
                eventually("the new line", || (server.text(&found) == "1").then_some(()));
            })
        })
        .collect();
    let before = process.settled_cpu();
    std::thread::sleep(IDLE);
    let idle = 100.0 * (process.cpu() - before) / IDLE.as_secs_f64();

    print_header(&[
        "Queryable after, median s",
        "Slowest s",
        "Idle CPU, % of a core",
        "Resident MiB",
        "Peak MiB",
    ]);
    let [median, slowest] = [0.5, 1.0].map(|share| quantile(delays.iter().copied(), share));
    println!(
        "| {median:.2} | {slowest:.2} | {idle:.2} | {:.0} | {:.0} |",
        process.memory_mib("VmRSS"),
        process.memory_mib("VmHWM")
    );
    watcher.kill().and(watcher.wait()).unwrap();
}

#[test]
fn quick_commands() {
    let sandbox = Sandbox::new();
    let resets_at = Timestamp::now().as_second() + 3600;
    let reading = |session: &str, used: f64| json!({"session_id": session, "rate_limits": {"five_hour": {"used_percentage": used, "resets_at": resets_at}}});
    let call = |event: &str, session: &str, index: u32| json!({"session_id": session, "hook_event_name": event, "tool_name": "Bash", "tool_use_id": format!("toolu_{index}"), "tool_input": {"command": "cargo test"}, "duration_ms": 5});
    let file =
        |input: Value| fs::File::open(sandbox.write("input.json", input.to_string())).unwrap();

    // A heavy user's: the account is read from a file that grows with each project.
    let projects = Value::from_iter(
        (0..1000).map(|index| (format!("/work/{index}"), json!({"notes": "x".repeat(200)}))),
    );
    sandbox.write("claude/.claude.json", json!({"projects": projects}).to_string());
    sandbox.write(
        "tokenledger/config.toml",
        "[statusline]\nshow = 'session,day'\n[guard]\nsession_budget_usd = 10",
    );
    let server = sandbox.serve();
    for (session, usd) in [("cheap", 1), ("dear", 20)] {
        sandbox.begin("claude", session, "/work/shop").request(session, Timestamp::now(), usd);
        eventually("a warm cache", || {
            sandbox.run(&["export"]);
            let line = succeed(sandbox.command(&["statusline"]).stdin(file(reading(session, 0.0))));
            (line.contains("session $") && line.contains("today $")).then_some(())
        });
    }
    server.stop();

    print_header(&["Command", "Median ms", "p99 ms", "Median, times the floor"]);
    let floor = OnceCell::new();
    // Each run must print `sign`, or nothing if that is empty.
    let time =
        |name: &str, command: &dyn Fn() -> Command, input: &dyn Fn(u32) -> Value, sign: &str| {
            let run = |index| {
                let (input, mut output) = (file(input(index)), String::new());
                let time = 1000.0 * seconds(|| output = succeed(command().stdin(input)));
                assert!(
                    output.contains(sign) && output.is_empty() == sign.is_empty(),
                    "{name}: {output}"
                );
                time
            };
            let times: Vec<f64> = (0..300).map(run).collect();
            let [median, p99] = [0.5, 0.99].map(|share| quantile(times.iter().copied(), share));
            println!(
                "| {name} | {median:.1} | {p99:.1} | {:.1} |",
                median / floor.get_or_init(|| median)
            );
        };
    time("`cat`, the floor", &|| Command::new("/bin/cat"), &|_| json!({}), "{}");
    time(
        "`statusline`, with both values and a new reading each time",
        &|| sandbox.command(&["statusline"]),
        &|index| reading("cheap", f64::from(index) / 4.0),
        "session $1.00 of $10.00 · today $",
    );
    time("`hook`", &|| sandbox.command(&["hook"]), &|index| call("PostToolUse", "s", index), "");
    let guard = || sandbox.command(&["guard"]);
    time(
        "`guard`, letting a call through",
        &guard,
        &|index| call("PreToolUse", "cheap", index),
        "",
    );
    time("`guard`, asking", &guard, &|index| call("PreToolUse", "dear", index), "\"ask\"");
    time("`guard`, after a call", &guard, &|index| call("PostToolUse", "cheap", index), "");

    // The status line and the hook did queue what they were given.
    let server = sandbox.serve();
    sandbox.run(&["export", "--endpoint", &server.url("http")]);
    assert_eq!(
        server.text("SELECT count(), (SELECT count() > 50 FROM meter_readings) FROM tool_calls"),
        "300 1"
    );
}

#[test]
fn run_report() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let (mut captured, mut upload) = (CapturedEvents::new(), Upload::default());
    let session =
        upload.add_session(&mut captured, Timestamp::now() - SignedDuration::from_hours(48), 7000);
    for body in upload.bodies(&captured, "laptop").0 {
        assert_eq!(server.post("logs", PROTOBUF).body(body).send().unwrap().text().unwrap(), "");
    }
    let report = sandbox.command(&["report", "run", &session]);
    assert!(sandbox.run(&["report", "run", &session]).contains("7,000"));
    let cost = Cost::median(&[(); 5].map(|()| Cost::of(&report)));
    print_header(&["Command", "Wall s, median of 5"]);
    println!("| `report run`, 7,000 requests and tool calls | {:.2} |", cost.wall);
}
