//! What the limits cost: for a company's accounts, and beside one person's work.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::measure::{Process, print_header, seconds};
use crate::support::Sandbox;
use crate::support::otlp::PROTOBUF;
use crate::workload::{CapturedEvents, Upload};

/// A session every few days for 13 months, with meter readings and a hit a month.
fn history(captured: &mut CapturedEvents, requests: usize) -> [Vec<u8>; 2] {
    let (mut upload, sessions) = (Upload::default(), requests as i64 / 10);
    for nth in 0..sessions {
        let start =
            Timestamp::now() - SignedDuration::from_mins(10 + nth * 395 * 24 * 60 / sessions);
        upload.add_session(captured, start, 10);
        if nth % (sessions / 13) == 1 {
            upload.add_limit_hit(start + SignedDuration::from_mins(5));
        }
    }
    upload.bodies(captured, "laptop").0
}

#[test]
fn thousand_accounts() {
    const ACCOUNTS: usize = 1000;
    let (sandbox, mut captured) = (Sandbox::new(), CapturedEvents::new());
    let server = sandbox.serve();
    for nth in 0..ACCOUNTS {
        let token = sandbox.new_workspace(nth);
        for body in history(&mut captured, 900) {
            assert_eq!(
                server
                    .post("logs", PROTOBUF)
                    .bearer_auth(&token)
                    .body(body)
                    .send()
                    .unwrap()
                    .text()
                    .unwrap(),
                ""
            );
        }
    }
    let learned = "SELECT count() FROM limit_status WHERE limit_basis = 'learned'";
    assert_eq!(server.text(learned), ACCOUNTS.to_string());
    print_header(&[
        "1,000 accounts of 900 requests over 13 months",
        "Seconds",
        "The receiver's peak, MiB",
    ]);
    println!(
        "| Received and analysed | | {:.0} |",
        Process::receiver_of(&sandbox).memory_mib("VmHWM")
    );
    server.stop();

    // Another price has every account's whole history analysed again.
    let rates = "{ input = 9, output = 9, cache_read = 1, cache_write_5m = 9, cache_write_1h = 9 }";
    sandbox.write(
        "tokenledger/prices.toml",
        format!("[[model]]\nids = ['claude-opus-5-6']\nrates = {rates}\n"),
    );
    let server = sandbox.serve();
    let row = |what: &str, work: &dyn Fn()| {
        let seconds = seconds(work);
        println!(
            "| {what} | {seconds:.1} | {:.0} |",
            Process::receiver_of(&sandbox).memory_mib("VmHWM")
        );
    };
    row("All analysed again", &|| assert_eq!(server.text(learned), ACCOUNTS.to_string()));
    row("Then `report limits --since 395d`", &|| {
        assert!(sandbox.say("report limits --since 395d").contains("w999"))
    });
}

#[test]
fn trickle() {
    const INTERVAL: Duration = Duration::from_secs(5);
    const REQUESTS: u32 = 24;
    print_header(&["`up` on 20,000 requests, with another every 5 s", "Share of a core"]);
    for (what, channel) in
        [("Alone", ""), ("With an alert channel", "alerts.webhook = 'http://127.0.0.1:1'")]
    {
        let (sandbox, mut captured) = (Sandbox::new(), CapturedEvents::new());
        sandbox.write("tokenledger/config.toml", channel);
        let server = sandbox.start(&mut sandbox.command(&["up"]));
        let send = |body| {
            assert!(server.post("logs", PROTOBUF).body(body).send().unwrap().status().is_success())
        };
        history(&mut captured, 20_000).into_iter().for_each(send);
        server.text("SELECT count() FROM insights");
        let receiver = Process::receiver_of(&sandbox);
        let before = receiver.settled_cpu();
        let wall = seconds(|| {
            for _ in 0..REQUESTS {
                send(captured.one_turn());
                std::thread::sleep(INTERVAL);
            }
        });
        println!("| {what} | {:.1}% |", 100.0 * (receiver.cpu() - before) / wall);
        assert_eq!(server.text("SELECT count() FROM usage"), (20_000 + REQUESTS).to_string());
    }
}
