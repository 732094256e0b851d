//! `up --demo`, and the manual's example queries on its data.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use unicode_width::UnicodeWidthStr;

use crate::support::access::words;
use crate::support::{Sandbox, eventually, succeed};

const VIEWS_PAGE: &str = include_str!("../../docs/sql-views.md");

/// Killed when dropped.
pub struct Demo(Child);

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A demo that has filled its ledger, and its home.
pub fn start(sandbox: &Sandbox) -> (Demo, PathBuf) {
    let (log, summary) = (sandbox.path("demo.log"), sandbox.path("summary"));
    let mut command = sandbox.command(&["up", "--demo"]);
    command.env("TMPDIR", sandbox.path("home"));
    command
        .stdout(Stdio::from(fs::File::create(&summary).unwrap()))
        .stderr(fs::File::create(&log).unwrap());
    let mut demo = Demo(command.spawn().unwrap());
    let home: PathBuf = eventually("the demo", || {
        let log = fs::read_to_string(&log).unwrap();
        assert!(demo.0.try_wait().unwrap().is_none(), "{log}");
        Some(log.split_once("TOKENLEDGER_HOME=")?.1.split_once(" tokenledger report")?.0.into())
    });
    (demo, home)
}

#[test]
fn the_demo_answers_every_report_and_example_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let (mut demo, home) = start(&sandbox);
    let run =
        |arguments: &[&str]| succeed(sandbox.command(arguments).env("TOKENLEDGER_HOME", &home));

    let summary = fs::read_to_string(sandbox.path("summary")).unwrap();
    for part in ["Last 30 days", "resets at", "% left, about $", "Max 5x", "storefront"] {
        assert!(
            summary.split_whitespace().collect::<Vec<_>>().join(" ").contains(part),
            "{summary}"
        );
    }
    let session = run(&["query", "SELECT min(session_id) FROM compactions"]);
    let session = format!("session {}", session.trim());
    let most_noted =
        "SELECT session_id FROM notes GROUP BY session_id ORDER BY count() DESC LIMIT 1";
    let longest = format!("run {}", run(&["query", most_noted]).trim());
    for (name, part) in [
        ("daily", "█"),
        ("weekly --breakdown", "  opus-5-5"),
        ("monthly --instances", "  billing-api"),
        ("sessions", " more"),
        (&session, "compaction"),
        (&longest, "Suggested size scores"),
        ("models", "demo-preview"),
        ("projects", "storefront"),
        ("machines", "devcontainer"),
        ("blocks", "limit at"),
        ("limits", "100% is about"),
        ("insights", "To do"),
        ("plan", "Broke even"),
        ("quality", "claude-sonnet-5"),
        ("agents", "└ reviewer"),
        ("agents --by attr:customer", "globex"),
    ] {
        let text = run(&words(&format!("report {name}")));
        assert!(text.contains(part), "{text}");
        // A path is never broken.
        assert!(text.lines().all(|line| line.width() <= 80 || !line.contains(' ')), "{text}");
    }

    let examples: Vec<&str> =
        VIEWS_PAGE.split("```sql\n").skip(1).flat_map(|rest| rest.split("```").next()).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        assert_ne!(run(&["query", example]), "", "{example}");
    }

    kill(Pid::from_raw(demo.0.id() as i32), Signal::SIGINT).unwrap();
    assert!(eventually("the demo to stop", || demo.0.try_wait().unwrap()).success());
    assert!(!home.exists());
    assert_eq!(fs::read_dir(sandbox.path("tokenledger")).unwrap().count(), 0);
}
