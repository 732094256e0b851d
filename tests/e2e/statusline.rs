//! The status line: what it shows, what it records, and that it never fails.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Sandbox, succeed};

fn input(five_hour: f64, reset: i64) -> Value {
    let week = Timestamp::from_second(reset + 3 * 86_400).unwrap();
    json!({
        "session_id": "s1", "cwd": "/home/CANARY", "session_name": "CANARY_TITLE",
        "model": {"display_name": "Opus 5.6"}, "context_window": {"used_percentage": 7},
        "rate_limits": {
            "five_hour": {"used_percentage": five_hour, "resets_at": reset, "note": "CANARY"},
            "seven_day": {"used_percentage": 0, "resets_at": week.to_string()},
        },
    })
}

fn line(machine: &Sandbox, flags: &[&str], input: impl ToString) -> String {
    let input = fs::File::open(machine.write("input.json", input.to_string())).unwrap();
    succeed(machine.command(&["statusline"]).args(flags).stdin(input))
}

#[test]
fn readings_are_shown_and_stored_once() {
    let machine = Sandbox::new();
    machine.write("tokenledger/config.toml", "machine = 'laptop'");
    let reset = Timestamp::now().as_second() + 9000;
    let shown = line(&machine, &[], input(41.9, reset));
    assert!(shown.starts_with("Opus 5.6 · context 7% · 5h 41% (2h"), "{shown}");
    assert!(shown.ends_with("m) · 7d 0% (3d2h)\n"), "{shown}");
    let shown = line(&machine, &["--wrap", "grep -o CANARY_TITLE"], input(41.9, reset));
    assert!(shown.starts_with("CANARY_TITLE · 5h 41% ("), "{shown}");
    assert_eq!(line(&machine, &["--quiet", "--wrap", "echo own"], input(43.0, reset)), "own\n");

    for file in walkdir::WalkDir::new(machine.path("tokenledger")) {
        let bytes = fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("CANARY"));
    }
    let server = machine.serve();
    machine.run(&["export", "--endpoint", &server.url("http")]);
    let rows = server.text(&format!(
        "SELECT workspace, machine, session_id, window, used_percentage,
           toUnixTimestamp(resets_at) - {reset} FROM meter_readings ORDER BY window, time"
    ));
    assert_eq!(
        rows,
        "default laptop s1 five_hour 41.9 0\n\
         default laptop s1 five_hour 43 0\n\
         default laptop s1 seven_day 0 259200"
    );
}

#[test]
fn an_idle_session_shows_what_other_sessions_have_read_since() {
    let machine = Sandbox::new();
    let _server = machine.serve();
    let reset = Timestamp::now().as_second() + 9000;
    let meter = |session: &str, percent: f64| {
        let mut input = input(percent, reset);
        input["session_id"] = session.into();
        let line = line(&machine, &[], input);
        line.split_once("5h ").unwrap().1.split_once(' ').unwrap().0.to_owned()
    };
    assert_eq!([meter("idle", 12.0), meter("busy", 40.0)], ["12%", "40%"]);
    machine.say("export");
    assert_eq!([meter("idle", 12.0), meter("busy", 40.0)], ["~40%", "40%"]);
    // Its own next reading is newer than the forecast, even if it is lower.
    assert_eq!(meter("idle", 3.0), "3%");
}

#[test]
fn the_users_own_line_survives_every_fault() {
    let machine = Sandbox::new();
    let own = |input: String| line(&machine, &["--wrap", "echo own; exit 3"], input);
    for bad in ["", "{\"rate_limits\":", "[1]", "{\"rate_limits\": 5, \"model\": []}"] {
        assert_eq!(own(bad.into()), "own\n");
    }
    let good = input(5.0, Timestamp::now().as_second() + 9000).to_string();
    machine.write("tokenledger/state", "a file where a folder should be");
    assert!(own(good.replace("CANARY_TITLE", "\\ud83d")).starts_with("own · 5h 5%"));
    machine.write("tokenledger/config.toml", "machine = ");
    assert!(own(good).starts_with("own · 5h 5%"));
}
