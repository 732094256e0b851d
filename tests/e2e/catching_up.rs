//! A report first sends what is new on its machine.

use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::Value;

use crate::support::access::words;
use crate::support::collector::Collector;
use crate::support::everyday::{DATA, REQUESTS, remarks};
use crate::support::{Sandbox, fail, succeed};

fn work(home: &Sandbox, dir: &str, id: &str, usd: u64) {
    home.begin(dir, "s", "/work/CANARY").request(id, Timestamp::now(), usd);
}

fn daily(home: &Sandbox) -> Command {
    home.command(&["report", "daily", "--json"])
}

fn value_in(report: &[u8]) -> Option<f64> {
    serde_json::from_slice::<Value>(report).unwrap()["totals"]["value_usd"].as_f64()
}

fn value(home: &Sandbox) -> Option<f64> {
    value_in(succeed(&mut daily(home)).as_bytes())
}

#[test]
fn a_report_is_current_whatever_runs() {
    let home = Sandbox::new();
    work(&home, "claude", "a", 1);
    let summary = home.run(&[]);
    let today = summary.lines().find(|line| line.starts_with("Today")).unwrap();
    assert!(today.contains("$1.00"), "{summary}");
    assert_eq!(remarks(&mut daily(&home)), "");

    work(&home, "claude", "b", 2);
    assert_eq!(value_in(succeed(daily(&home).arg("--no-catch-up")).as_bytes()), Some(1.0));
    let start = |_| daily(&home).stdout(Stdio::piped()).spawn().unwrap();
    for report in [(); 3].map(start) {
        assert_eq!(value_in(&report.wait_with_output().unwrap().stdout), Some(3.0));
    }

    // This watcher would not look for a while, and has no receiver at first.
    let watcher = home.watch(&["--poll"]);
    work(&home, "claude", "c", 4);
    assert_eq!(value(&home), Some(7.0));
    let server = home.serve();
    work(&home, "claude", "d", 8);
    assert_eq!(value(&home), Some(15.0));
    watcher.stop();
    work(&home, "claude", "e", 16);
    assert_eq!(value(&home), Some(31.0));
    server.stop();

    home.remove(DATA);
    assert_eq!(value(&home), Some(31.0));
}

#[test]
fn a_report_hides_and_leaves_out_what_the_last_export_did() {
    let (owner, laptop) = (Sandbox::new(), Sandbox::new());
    let server = owner.serve();
    let code = owner.run(&["machine", "invite"]);
    laptop.run(&["login", &server.url("http"), "--code", code.trim()]);
    work(&laptop, "work", "a", 1);
    work(&laptop, "claude", "private", 64);
    laptop.remarks("export --claude-dir work --privacy strict");
    work(&laptop, "work", "b", 2);
    assert_eq!(value(&laptop), Some(3.0));
    assert!(!server.dump().contains("CANARY"));
    assert!(!laptop.path(DATA).exists());

    // The watcher that `top` starts.
    work(&laptop, "work", "c", 4);
    let _watcher =
        laptop.spawn(laptop.command(&["top", "--helper", "watch"]).stdin(Stdio::piped()));
    server.wait_for_requests("a b c");
    assert!(!server.dump().contains("CANARY"));
}

#[test]
fn a_report_sends_only_to_the_ledger_that_it_reads() {
    let vendor = Collector::start();
    let in_shell = |home: &Sandbox, line: &str| {
        let mut command = home.command(&words(line));
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &vendor.url);
        command
    };
    let (newcomer, sender) = (Sandbox::new(), Sandbox::new());
    let folder = newcomer.write("shop/.git/HEAD", "").parent().unwrap().with_file_name("");
    newcomer.begin("claude", "s", folder.to_str().unwrap()).request("a", Timestamp::now(), 1);
    let first = succeed(&mut in_shell(&newcomer, "report daily --json -p ./shop"));
    assert_eq!(value_in(first.as_bytes()), Some(1.0));
    assert_eq!(newcomer.ask(REQUESTS), "a");
    assert_eq!(vendor.seen.lock().unwrap().headers.len(), 0);

    // A ledger of its own would take the place of the one that this machine exports to.
    work(&sender, "claude", "b", 1);
    succeed(&mut in_shell(&sender, "export"));
    assert!(fail(&mut in_shell(&sender, "report")).contains("tokenledger login"));
    assert!(!sender.path(DATA).exists());
}

#[test]
fn a_setting_that_is_gone_and_a_folder_of_another_ledger_are_not_carried_on() {
    let (owner, laptop) = (Sandbox::new(), Sandbox::new());
    work(&laptop, "other", "a", 1);
    laptop.say("config set privacy=strict machine=old");
    succeed(daily(&laptop).env("CLAUDE_CONFIG_DIR", laptop.path("other")));
    laptop.say("config unset privacy machine");
    laptop.begin("other", "t", "/work/shop").request("b", Timestamp::now(), 2);
    assert_eq!(value(&laptop), Some(3.0));
    assert_eq!(
        laptop.ask("SELECT project, machine = 'old' FROM usage WHERE request_id = 'b'"),
        "shop 0"
    );

    let server = owner.serve();
    laptop.run(&["login", &server.url("http"), "--code", &owner.say("machine invite")]);
    work(&laptop, "other", "private", 64);
    work(&laptop, "claude", "c", 4);
    value(&laptop);
    assert_eq!(server.text("SELECT request_id FROM usage WHERE request_id > 'b'"), "c");
}

#[test]
fn a_repeated_report_needs_no_engine_until_anything_changes() {
    let home = Sandbox::new();
    let ledger = |name: &str| home.path(DATA).join("ledger").join(name);
    // Opening the ledger writes its lock anew.
    let opened = || ledger("lock").metadata().unwrap().modified().unwrap();
    let is_repeated = |usd: f64| {
        let before = opened();
        assert_eq!(value(&home), Some(usd));
        opened() == before
    };
    // The kept answer ends with the hour.
    let settles_at = |usd: f64| assert!((0..3).any(|_| is_repeated(usd)));
    work(&home, "claude", "a", 1);
    assert_eq!(remarks(&mut daily(&home)).trim(), "Imported 1 request from 1 transcript.");
    settles_at(1.0);
    let kept = std::fs::read_to_string(ledger("last-answer.json")).unwrap();
    assert!(kept.contains("value_usd") && !kept.contains("/work"), "{kept}");

    work(&home, "claude", "b", 2);
    assert!(!is_repeated(3.0));
    settles_at(3.0);
    assert_eq!(value_in(succeed(daily(&home).args(["--model", "haiku"])).as_bytes()), Some(0.0));
    settles_at(3.0);

    let server = home.serve();
    assert!(!ledger("last-answer.json").exists());
    server.stop();
    settles_at(3.0);

    let doubled = "[[model]]\nids = ['claude-opus-5']\nrates = { input = 10, output = 50 }";
    home.write("tokenledger/prices.toml", doubled);
    assert!(!is_repeated(6.0));
    settles_at(6.0);

    home.record_what_has_no_transcript();
    assert!(!is_repeated(6.0));
    settles_at(6.0);

    // A warning is given every time.
    home.write("tokenledger/prices.toml", "not prices");
    for _ in 0..2 {
        assert!(remarks(&mut daily(&home)).contains("the earlier prices still apply"));
    }
}
