//! The status line: what it shows, what it records, and that it never fails.

use std::fs;

use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::forecast::{ROUTE, VALUES_ROUTE};

use crate::support::inbox::hours_to_noon;
use crate::support::otlp::{claude_event, logs_request};
use crate::support::{Sandbox, eventually, on_both_back_ends, succeed};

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
    machine.remove("tokenledger/state");
    machine.write("tokenledger/state", "a file where a folder should be");
    assert!(own(good.replace("CANARY_TITLE", "\\ud83d")).starts_with("own · 5h 5%"));
    machine.write("tokenledger/config.toml", "machine = ");
    assert!(own(good).starts_with("own · 5h 5%"));
}

#[test]
fn colours_go_down_a_pipe_unless_they_are_switched_off() {
    let machine = Sandbox::new();
    let near = input(80.0, Timestamp::now().as_second() + 9000);
    let shown = line(&machine, &[], &near);
    assert!(shown.contains(" · \x1b[33m5h 80% (2h") && shown.contains("m)\x1b[0m · 7d"), "{shown}");
    assert!(!line(&machine, &["--no-color"], &near).contains('\x1b'));
    let stdin = fs::File::open(machine.path("input.json")).unwrap();
    let shown = succeed(machine.command(&["statusline"]).env("NO_COLOR", "1").stdin(stdin));
    assert!(shown.contains(" · 5h 80%"), "{shown}");
    machine.write("tokenledger/config.toml", "[statusline]\nred_percent = 80");
    assert!(line(&machine, &[], &near).contains("\x1b[31m5h 80%"));
    machine.write("tokenledger/config.toml", "[statusline]\ncolor = false");
    assert!(!line(&machine, &[], &near).contains('\x1b'));
}

/// Exports until the session's line is `expected`.
#[track_caller]
fn comes_to_show(machine: &Sandbox, session: &str, expected: &str) {
    eventually(expected, || {
        machine.say("export");
        (line(machine, &[], json!({"session_id": session})).trim_end() == expected).then_some(())
    });
}

on_both_back_ends!(values_are_those_of_the_reports_that_the_machine_may_see);
fn values_are_those_of_the_reports_that_the_machine_may_see(owner: Sandbox) {
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team");
    let [ann, bob] = ["ann", "bob"].map(|name| owner.enrol(&server, "crew", name));
    let (now, hours) = (Timestamp::now(), hours_to_noon());
    let zone = TimeZone::fixed(Offset::constant(hours));
    let midnight = now.to_zoned(zone).start_of_day().unwrap().timestamp();
    let minutes = SignedDuration::from_mins;
    for (machine, name, usd) in [(&owner, "own", 1000), (&ann, "ann", 1), (&bob, "bob", 100)] {
        let settings = format!("timezone = '{hours:+03}:00'\n[statusline]\nshow = 'session,day'");
        machine.write("tokenledger/config.toml", settings);
        let transcript = machine.begin("claude", name, "/CANARY/shop");
        transcript.route("key").request(&format!("{name}-0"), now, usd);
    }
    let mut transcript = ann.begin("claude", "ann", "/CANARY/shop");
    transcript.request("old", now - minutes(9 * 24 * 60), 16).request(
        "late",
        midnight - minutes(1),
        8,
    );
    transcript.path = ann.write("claude/projects/-CANARY-shop/ann/subagents/agent-a1.jsonl", "");
    transcript.request("helper", midnight, 2);
    ann.begin("claude", "second", "/CANARY/shop").route("key").request("other", now, 4);
    for name in ["ann", "bob"] {
        owner.say(&format!("machine bind {name} {name}@example.com"));
    }
    comes_to_show(&bob, "bob", "session $100.00 · today $100.00");
    comes_to_show(&ann, "ann", "session $27.00 · today $7.00");
    comes_to_show(&owner, "own", "session $1,000.00 · today $1,107.00");
    let today = |machine: &Sandbox| {
        let report = machine.json("report daily --since today");
        report["totals"]["value_usd"].as_f64().unwrap_or_else(|| panic!("{report}"))
    };
    assert_eq!([&ann, &owner].map(today), [7.0, 1107.0]);
    assert_eq!(line(&ann, &["--show", "Day"], json!({"session_id": "ann"})), "today $7.00\n");

    // Another's session is not told, and nothing is to a machine that may no longer read.
    line(&bob, &[], json!({"session_id": "ann"}));
    comes_to_show(&bob, "ann", "today $100.00");

    // What is done in someone's name is on their bill too.
    owner.write("roster.csv", "email,name\nann@example.com,ann-name\n");
    owner.say("roster import roster.csv");
    let call = json!({"request_id": "for-ann", "session.id": "relayed", "user.email": "bob@example.com", "model": "claude-opus-5", "output_tokens": 32 * 40_000});
    let resource = json!({"service.name": "claude-code", "tokenledger.owner": "ann@example.com"});
    let request = logs_request(resource, &[claude_event("api_request", now, call)]);
    let relay = owner.say("token create collector --relay --workspace crew");
    assert_eq!(server.send_as(&relay, &request), 200);
    assert_eq!(today(&ann), 39.0);
    comes_to_show(&ann, "relayed", "session $32.00 · today $39.00");

    owner.say("machine withhold bob");
    comes_to_show(&bob, "bob", "");
    let unsigned = server.client.post(server.url("http") + VALUES_ROUTE).json(&json!({}));
    assert_eq!(unsigned.send().unwrap().status(), 401);
}

#[test]
fn a_resumed_session_never_shows_less_than_its_whole_history() {
    let machine = Sandbox::new();
    machine.write("tokenledger/config.toml", "[statusline]\nshow = ['session']");
    let (now, days) = (Timestamp::now(), SignedDuration::from_hours(9 * 24));
    machine.begin("claude", "busy", "/shop").route("key").request("busy", now, 3);
    let sessions = ["one", "two", "three"].map(|name| {
        let transcript = machine.begin("claude", name, "/shop");
        transcript.route("key").request(&format!("{name}-old"), now - days, 16);
        (name, transcript)
    });
    let _server = machine.serve();
    comes_to_show(&machine, "busy", "session $3.00");

    for (name, transcript) in sessions {
        transcript.request(&format!("{name}-new"), now, 1);
        let first = eventually("a value", || {
            machine.say("export");
            Some(line(&machine, &[], json!({"session_id": name}))).filter(|it| it.contains('$'))
        });
        assert_eq!(first, "session $17.00\n");
    }
}

#[test]
fn values_come_with_no_login_and_a_receiver_that_knows_none_still_gives_the_limits() {
    let machine = Sandbox::new();
    machine.write("tokenledger/config.toml", "[statusline]\nshow = ['session']");
    machine.begin("claude", "s", "/shop").route("key").request("r", Timestamp::now(), 3);
    let _server = machine.serve();
    comes_to_show(&machine, "s", "session $3.00");

    let machine = Sandbox::new();
    let window = json!({
        "workspace": "default", "window": "five_hour", "used_percent": 30, "limit_basis": "none",
        "resets_second": Timestamp::now().as_second() + 9000,
    });
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let export = format!("export --endpoint http://{}", listener.local_addr().unwrap());
    let older = axum::Router::new().route(ROUTE, axum::routing::post(json!([window]).to_string()));
    runtime.spawn(async { axum::serve(listener, older).await });
    let shown = || line(&machine, &["--show", "session,day"], json!({"session_id": "s"}));
    shown();
    machine.say(&export);
    assert!(shown().starts_with("5h ~30% (2h"), "{}", shown());
}
