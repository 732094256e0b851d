//! What the limits cost: for a company's accounts, and beside one person's work.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::measure::{Process, print_header, seconds};
use crate::support::Sandbox;
use crate::support::otlp::PROTOBUF;
use crate::workload::{CapturedEvents, Upload};

/// Thirteen months. Up to a month ago it is sessions of `length` requests, with meter readings, and
/// one a month ends in a hit. Those disagree about the limit, so the last days show one of $100.
fn history(captured: &mut CapturedEvents, requests: usize, length: usize) -> [Vec<u8>; 2] {
    let (mut upload, now) = (Upload::default(), Timestamp::now());
    for (hours, calls) in [(48, 40), (24, 40), (2, 20)] {
        upload.add_metered_window(captured, now - SignedDuration::from_hours(hours), calls);
    }
    let sessions = ((requests - upload.requests) / length) as i64;
    let duration = SignedDuration::from_secs(25 * length as i64);
    for nth in 0..sessions {
        let end = now - SignedDuration::from_hours(30 * 24 + nth * 365 * 24 / sessions);
        upload.add_session(captured, end - duration, length);
        if nth % (sessions / 12) == 1 {
            upload.add_limit_hit(end);
        }
    }
    assert_eq!(upload.requests, requests);
    upload.bodies(captured, "laptop").0
}

/// How many accounts have a five-hour limit. With none, they would be quicker to analyse.
const CALIBRATED: &str =
    "SELECT count() FROM limit_status WHERE limit_basis = 'calibrated' AND `window` = 'five_hour'";

#[test]
fn thousand_accounts() {
    const ACCOUNTS: usize = 1000;
    let (sandbox, mut captured) = (Sandbox::new(), CapturedEvents::new());
    let server = sandbox.serve();
    for nth in 0..ACCOUNTS {
        let token = sandbox.new_workspace(nth);
        for body in history(&mut captured, 900, 10) {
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
    assert_eq!(server.text(CALIBRATED), ACCOUNTS.to_string());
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
    row("All analysed again", &|| assert_eq!(server.text(CALIBRATED), ACCOUNTS.to_string()));
    row("Then `report limits --since 395d`", &|| {
        assert!(sandbox.say("report limits --since 395d").contains("w999"))
    });
}

#[test]
fn trickle() {
    const INTERVAL: Duration = Duration::from_secs(5);
    const REQUESTS: u32 = 24;
    print_header(&["`up` on 20,000 requests, with another every 5 s", "Share of a core"]);
    let webhook = "alerts.webhook = 'http://127.0.0.1:1'";
    // At this price the limit is worth $5, so that 1% of it is one request.
    let low_price = "[[model]]\nids = ['claude-opus-5']\nrates = { input = 0.25 }";
    let low_threshold = format!("{webhook}\nalerts.rules.limit_near.percent = 1");
    for (what, channel, prices) in [
        ("Alone", "", ""),
        ("With an alert channel", webhook, ""),
        ("The same, where any request can cross a threshold", &low_threshold, low_price),
    ] {
        let (sandbox, mut captured) = (Sandbox::new(), CapturedEvents::new());
        sandbox.write("tokenledger/config.toml", channel);
        sandbox.write("tokenledger/prices.toml", prices);
        let server = sandbox.start(&mut sandbox.command(&["up"]));
        let send = |body| {
            assert!(server.post("logs", PROTOBUF).body(body).send().unwrap().status().is_success())
        };
        history(&mut captured, 20_000, 398).into_iter().for_each(send);
        server.text("SELECT count() FROM insights");
        let receiver = Process::receiver_of(&sandbox);
        let before = receiver.settled_cpu();
        let wall = seconds(|| {
            for _ in 0..REQUESTS {
                send(captured.one_turn());
                std::thread::sleep(INTERVAL);
            }
        });
        let share = 100.0 * (receiver.cpu() - before) / wall;
        println!("| {what} | {share:.1}% |");
        assert_eq!(server.text(CALIBRATED), "1");
        assert_eq!(server.text("SELECT count() FROM usage"), (20_000 + REQUESTS).to_string());
    }
}
