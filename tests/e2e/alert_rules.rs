//! Each kind of rule, where it fires and where it must stay quiet.
//!
//! Silence is shown in two ways that need no timing: `alerts list` finds nothing, and a later
//! alert arrives with none before it.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{LogRecord, to_log_record};
use tokenledger_proto::records::{Heartbeat, LimitHit, MeterReading, Request};

use crate::support::inbox::Inbox;
use crate::support::spans::{chat, span};
use crate::support::{Sandbox, eventually, fail, on_both_back_ends};

on_both_back_ends!(budgets_and_queries_alert_once_a_period_across_restarts);

pub fn minutes_ago(minutes: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_mins(minutes)
}

/// A request of its own, worth whole dollars, in the project named like its session.
pub fn request(session: &str, usd: u64, time: Timestamp) -> LogRecord {
    to_log_record(&Request {
        request_id: format!("req_{:x}", getrandom::u64().unwrap()),
        session_id: session.into(),
        project: session.into(),
        model: "claude-haiku-4-5".into(),
        input_tokens: usd * 1_000_000,
        ..Request::at(time)
    })
}

fn hit(kind: &str, time: Timestamp, resets_at: Option<Timestamp>) -> LogRecord {
    to_log_record(&LimitHit { kind: kind.into(), resets_at, ..LimitHit::at(time) })
}

fn firing(sandbox: &Sandbox) -> Vec<String> {
    let rules = sandbox.json("alerts list")["rules"].as_array().unwrap().clone();
    let firing = rules.into_iter().filter(|rule| rule["firing"] != json!([]));
    firing.map(|rule| rule["name"].as_str().unwrap().to_owned()).collect()
}

fn text(message: &Value) -> &str {
    message["text"].as_str().unwrap()
}

#[test]
fn a_limit_alerts_when_projected_near_and_hit_once_a_window() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    inbox.configure(&sandbox, "alerts.webhook = 'URL/hook'");
    let server = sandbox.serve();
    let (reset, weekly_reset) = (minutes_ago(-270), minutes_ago(-60));
    let reading = |window: &str, used_percentage, reset| {
        let (window, resets_at) = (window.into(), Some(reset));
        let now = MeterReading::at(Timestamp::now());
        to_log_record(&MeterReading { window, used_percentage, resets_at, ..now })
    };
    // A fast start, a week that will last, a hit of hours ago, and one that is over.
    let harmless = vec![
        reading("five_hour", 30.0, reset),
        reading("seven_day", 79.0, weekly_reset),
        hit("seven_day_opus", minutes_ago(180), Some(weekly_reset)),
        hit("seven_day_sonnet", minutes_ago(20), Some(minutes_ago(10))),
    ];
    server.send_records("laptop", harmless);
    assert_eq!(firing(&sandbox), [""; 0]);

    server.send_records("laptop", vec![reading("five_hour", 60.0, reset)]);
    let projected = &inbox.accepted("/hook", 1)[0];
    assert_eq!(projected["rule"], "limit_projected");
    assert!(text(projected).starts_with("40% left. At this pace it runs out at "), "{projected}");
    assert!(text(projected).contains("Basis: the official meter, as of "), "{projected}");

    server.send_records("laptop", vec![reading("five_hour", 85.0, reset)]);
    assert_eq!(inbox.accepted("/hook", 2)[1]["title"], "85% of the five-hour limit is used");

    // The same window, though its reset has moved a little.
    let moved = reset + SignedDuration::from_secs(40);
    server.send_records("laptop", vec![reading("five_hour", 95.0, moved)]);
    server.send_records("laptop", vec![reading("seven_day", 80.0, weekly_reset)]);
    assert_eq!(inbox.accepted("/hook", 3)[2]["title"], "80% of the weekly limit is used");

    let notices = [reset, moved].map(|reset| hit("five_hour", Timestamp::now(), Some(reset)));
    server.send_records("laptop", notices.into());
    let reached = &inbox.accepted("/hook", 4)[3];
    assert_eq!(reached["title"], "Five-hour limit hit");
    assert!(text(reached).contains(" on laptop. It resets at "), "{reached}");
    server.send_records("desktop", vec![hit("unknown", Timestamp::now(), None)]);
    assert_eq!(inbox.accepted("/hook", 5)[4]["title"], "Usage limit hit");
    assert_eq!(server.text("SELECT count() FROM alerts"), "5");
}

#[test]
fn a_hit_with_no_reset_alerts_once_the_last_window_has_ended() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    inbox.configure(&sandbox, "alerts.webhook = 'URL/hook'");
    let server = sandbox.serve();
    // The first alert must be raised before its window ends, however slow the machine.
    let mut seconds = 2;
    let reset = eventually("the first alert", || {
        seconds *= 2;
        let reset = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
        server.send_records("laptop", vec![hit("seven_day_opus", Timestamp::now(), Some(reset))]);
        std::thread::sleep(Timestamp::now().duration_until(reset).try_into().unwrap_or_default());
        (!inbox.received("/hook").is_empty()).then_some(reset)
    });
    let later = reset + SignedDuration::from_secs(1);
    server.send_records("laptop", vec![hit("seven_day_opus", later, None)]);
    assert!(!text(&inbox.accepted("/hook", 2)[1]).contains("It resets"));
}

#[test]
fn an_import_alerts_no_one_and_the_next_request_does() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let settings = "alerts.webhook = 'URL/hook'
        [alerts.rules]
        day = { usd = 100, period = 'day' }
        limit_projected.enabled = false";
    inbox.configure(&sandbox, settings);
    let server = sandbox.serve();
    // Yesterday a limit was hit at $300. The open block, and today, stood at $270 two hours ago.
    let mut history: Vec<_> = (0..300).map(|_| request("old", 1, minutes_ago(1500))).collect();
    history.push(hit("five_hour", minutes_ago(1490), Some(minutes_ago(1400))));
    history.extend([0; 2].map(|_| request("earlier", 135, minutes_ago(120))));
    server.send_records("laptop", history);
    assert_eq!(firing(&sandbox), [""; 0]);

    server.send_records("laptop", vec![request("new", 3, Timestamp::now())]);
    let expected = ["91% of the five-hour limit is used", "Daily budget reached"];
    assert_eq!(inbox.titles("/hook", 2), expected);
    let near = server.text("SELECT text FROM alerts WHERE rule = 'limit_near'");
    assert!(near.starts_with("9% left, about $27.00.") && near.contains("learned from"), "{near}");
}

#[test]
fn a_runaway_session_and_a_silent_machine_are_named() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let settings = "alerts.webhook = 'URL/hook'\nalerts.rules.silent_machine.hours = 0.0002";
    inbox.configure(&sandbox, settings);
    let server = sandbox.serve();
    let usual = [("busy", 49, 5), ("busy", 40, 90), ("other", 49, 5)];
    let usual = usual.map(|(session, usd, ago)| request(session, usd, minutes_ago(ago)));
    server.send_records("laptop", usual.into());
    assert_eq!(firing(&sandbox), [""; 0]);
    server.send_records("laptop", vec![request("busy", 1, Timestamp::now())]);
    let runaway = &inbox.accepted("/hook", 1)[0];
    assert_eq!(runaway["title"], "Runaway session in busy on laptop");
    assert!(text(runaway).starts_with("It has used $50.00 in the last 60 minutes, in 2 requests."));

    sandbox.enrol(&server, "default", "retired").say("logout");
    for (machine, interval_ms) in [("retired", 1), ("idle", 3_600_000), ("gone", 1)] {
        let heartbeat = Heartbeat { interval_ms, ..Heartbeat::at(Timestamp::now()) };
        server.send_records(machine, vec![to_log_record(&heartbeat)]);
    }
    // New data spares the wait for the timer.
    eventually("the silent machine", || {
        server.send_records("laptop", vec![request("busy", 0, Timestamp::now())]);
        std::thread::sleep(std::time::Duration::from_millis(300));
        inbox.received("/hook").pop().filter(|last| last.body["rule"] == "silent_machine")
    });
    assert_eq!(server.text("SELECT subject FROM alerts ORDER BY rule"), "busy\ngone");

    sandbox.say("delete --session busy --yes");
    assert_eq!(server.text("SELECT subject FROM alerts"), "gone");
}

#[test]
fn a_budget_can_be_scoped_to_any_dimension() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let dimensions = [
        "agent",
        "task_type",
        "run_type",
        "ticket",
        "pr",
        "owner",
        "outcome",
        "run_id",
        "parent_run_id",
        "query_source",
        "attr:customer",
    ];
    let rules = dimensions.map(|name| {
        format!(
            "'{name}' = {{ usd = 3, period = 'day', where = {{ '{name}' = ['a1', \"it's\"] }} }}\n"
        )
    });
    let more = "each = { usd = 5, period = 'day', each = 'attr:customer' }
        both = { usd = 3, period = 'day', where = { agent = 'a1', billing = 'subscription' } }
        model = { usd = 3, period = 'day', where = { agent = 'a1', model = 'claude-haiku-4-5' } }";
    let settings = format!("alerts.webhook = 'URL/hook'\n[alerts.rules]\n{}{more}", rules.concat());
    inbox.configure(&sandbox, &settings);
    let server = sandbox.serve();
    let spend = |id: u64, value: &str, usd: u64| {
        let attribute =
            |name: &str| (format!("tokenledger.{}", name.replace(':', ".")), json!(value));
        let values =
            chat(&id.to_string(), usd * 1_000_000, dimensions.map(attribute).into_iter().collect());
        server.send_spans(json!({}), &[span(id, 0, Timestamp::now(), values)]);
    };
    spend(1, "a1", 2);
    spend(2, "b2", 4);
    server.send_records("laptop", vec![request("no customer", 9, Timestamp::now())]);
    assert_eq!(firing(&sandbox), [""; 0]);

    spend(3, "a1", 1);
    spend(4, "b2", 1);
    let titles = inbox.titles("/hook", dimensions.len() + 2);
    let scoped = dimensions.map(|name| name.replace("attr:", "").replace('_', " ") + " a1 or it's");
    let others = ["customer b2", "agent a1, model claude-haiku-4-5"].map(String::from);
    let mut expected: Vec<_> = scoped
        .iter()
        .chain(&others)
        .map(|whose| format!("Daily budget for {whose} reached"))
        .collect();
    expected.sort();
    assert_eq!(titles, expected);
}

fn budgets_and_queries_alert_once_a_period_across_restarts(sandbox: Sandbox) {
    let inbox = Inbox::start();
    let settings = "alerts.webhook = 'URL/hook'
        [alerts.rules]
        day = { usd = 10, period = 'day', percent = [50, 100] }
        week = { usd = 12, period = 'week' }
        month = { usd = 14, period = 'month' }
        [alerts.rules.large]
        title = 'Large request'
        sql = '''SELECT project AS subject, value_usd FROM usage -- any day
                 WHERE value_usd BETWEEN 5 AND 20;'''";
    inbox.configure(&sandbox, settings);
    let server = sandbox.serve();
    let last_month = request("old", 40, minutes_ago(32 * 24 * 60));
    server.send_records("laptop", vec![last_month, request("a", 4, Timestamp::now())]);
    assert_eq!(firing(&sandbox), [""; 0]);

    server.send_records("laptop", vec![request("a", 1, Timestamp::now())]);
    let half = &inbox.accepted("/hook", 1)[0];
    assert_eq!(half["title"], "50% of the daily budget is used");
    assert!(text(half).starts_with("$5.00 of $10.00 is used. The day ends at "), "{half}");
    server.send_records("laptop", vec![request("b", 7, Timestamp::now())]);
    let mut expected = vec![
        "50% of the daily budget is used",
        "Daily budget reached",
        "Large request: b",
        "Weekly budget reached",
    ];
    assert_eq!(inbox.titles("/hook", 4), expected);
    assert_eq!(server.text("SELECT text FROM alerts WHERE rule = 'large'"), "value_usd: 7");
    server.stop();

    let server = sandbox.serve();
    server.send_records("laptop", vec![request("c", 6, Timestamp::now())]);
    expected.splice(3..3, ["Large request: c", "Monthly budget reached"]);
    assert_eq!(inbox.titles("/hook", 6), expected);
    assert_eq!(server.text("SELECT count() FROM alerts"), "6");
    let list = sandbox.say("alerts list");
    assert!(list.contains("50%, 100% of $10.00 per day") && list.contains("delivered"), "{list}");

    // What alerted in an earlier period does so again.
    if let Some(clickhouse) = &sandbox.clickhouse {
        let age = "INSERT INTO alert_facts SELECT * REPLACE (ts - INTERVAL 1 DAY AS ts) \
            FROM alert_facts FINAL WHERE rule = 'day'";
        clickhouse.query(age, "Null").unwrap();
        server.send_records("laptop", vec![request("c", 1, Timestamp::now())]);
        assert_eq!(inbox.accepted("/hook", 7)[6]["title"], "Daily budget reached");
    }
}

#[test]
fn a_query_has_only_a_readers_rights_and_a_broken_one_stops_no_other() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let private = sandbox.write("private.txt", "CANARY");
    let settings = format!(
        "alerts.webhook = 'URL/hook'
        alerts.channels.typo = {{ webhook = 'URL/typo', workspaces = 'reserch' }}
        [alerts.rules]
        reads.sql = \"SELECT * FROM file('{}', LineAsString)\"
        writes.sql = 'TRUNCATE TABLE request_facts'
        floods.sql = 'SELECT number AS subject FROM numbers(101)'
        astray = {{ kind = 'limit_hit', workspaces = 'nowhere' }}
        sound.sql = \"SELECT concat('row ', number) AS message FROM numbers(5000)\"",
        private.display()
    );
    inbox.configure(&sandbox, &settings);
    let server = sandbox.serve();
    let sound = &inbox.accepted("/hook", 1)[0];
    assert!(text(sound).ends_with("row 8\nrow 9\nAnd at least 991 more rows."), "{sound}");
    let complaints = [
        "reads: the ledger is read-only here",
        "writes: ",
        "floods: it gives more than 100 subjects",
        "astray: there is no workspace \"nowhere\"",
    ];
    eventually("each complaint", || {
        complaints.iter().all(|complaint| server.log().contains(complaint)).then_some(())
    });
    let listed = fail(&mut sandbox.command(&["alerts", "list"]));
    assert_eq!(listed.matches("tokenledger: the rule ").count(), 4, "{listed}");
    assert!(listed.contains("the channel typo: there is no workspace \"reserch\""), "{listed}");
    assert_eq!(server.text("SELECT rule FROM alerts"), "sound");
}

#[test]
fn one_subjects_many_rows_hide_no_other() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let sql = "SELECT if(number < 5000, 'loud', 'quiet') AS subject, number FROM numbers(5001) ORDER BY number";
    inbox.configure(
        &sandbox,
        &format!("alerts.webhook = 'URL/hook'\nalerts.rules.r.sql = \"{sql}\""),
    );
    let _server = sandbox.serve();
    assert_eq!(inbox.titles("/hook", 2), ["r: loud", "r: quiet"]);
}
