//! Two accounts of one workspace, in reports, dashboards, alerts, the status line and `doctor`.

use std::fs;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::account::stored_id;
use tokenledger_proto::forecast::ROUTE;
use tokenledger_proto::records::{LimitHit, MeterReading, Request};

use super::pick;
use crate::support::grafana::Dashboard;
use crate::support::inbox::Inbox;
use crate::support::plans::{DAY, HOUR, Plan};
use crate::support::{Sandbox, Server, succeed};

/// A window of a $100 limit that starts `start` minutes ago. It has a dollar's call and a reading
/// each minute, `calls` times, up to `last` minutes ago.
fn work(plan: &mut Plan, account: &str, start: f64, calls: u32, last: f64) {
    plan.sign_in(start, &format!("of-{account}"), account);
    for call in 1..=calls {
        let (ago, session_id) = (last + f64::from(calls - call), format!("of-{account}"));
        let request = plan.request(ago, 1.0);
        let request_id = format!("{account}-{start}-{call}");
        plan.add(&Request { request_id, session_id: session_id.clone(), ..request });
        plan.add(&MeterReading {
            session_id,
            account: account.into(),
            window: "five_hour".into(),
            used_percentage: call.into(),
            resets_at: Some(plan.ago(start - 5.0 * HOUR)),
            ..MeterReading::at(plan.ago(ago))
        });
    }
}

/// With two past windows to calibrate it, and an open one.
fn history(account: &str, start: f64, calls: u32, last: f64) -> Plan {
    let mut plan = Plan::new();
    for start in [2.0 * DAY, DAY] {
        work(&mut plan, account, start, 60, start - 60.0);
    }
    work(&mut plan, account, start, calls, last);
    plan
}

fn name(server: &Server, account: &str) -> String {
    server.text(&format!("SELECT account FROM account_names WHERE id = '{}'", stored_id(account)))
}

fn sign_in(machine: &Sandbox, account: &str) {
    machine.write(
        "claude/.claude.json",
        json!({"oauthAccount": {"accountUuid": account}}).to_string(),
    );
}

fn status_line(machine: &Sandbox) -> String {
    let input = fs::File::open(machine.write("input.json", "{}")).unwrap();
    succeed(machine.command(&["statusline", "--no-color"]).stdin(input))
}

fn sentences(machine: &Sandbox, line: &str) -> String {
    machine.say(line).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn everything_gives_an_account_one_limit_and_one_projection() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    inbox.configure(&sandbox, "machine = 'laptop'\nalerts.webhook = 'URL/hook'\nalerts.rules.runaway_session.enabled = false");
    let server = sandbox.serve();
    // Its one hit came at $30, which nothing may offer as a second limit.
    let mut plan = history("work", 2.0 * HOUR, 60, 0.5);
    plan.sign_in(9.0 * DAY, "old", "work");
    plan.add(&Request { session_id: "old".into(), ..plan.request(9.0 * DAY, 30.0) });
    let hit = LimitHit::at(plan.ago(9.0 * DAY - 5.0));
    plan.add(&LimitHit { account: "work".into(), kind: "five_hour".into(), ..hit });
    let (range, reset) = ((plan.ago(10.0 * DAY), plan.now), plan.ago(-3.0 * HOUR));
    server.send_records("laptop", plan.records);

    let alert = &inbox.accepted("/hook", 1)[0];
    assert_eq!(pick(&json!([alert]), "rule subject"), "limit_projected five_hour");
    assert_eq!(pick(&json!([alert["details"]]), "used_percent left_usd"), "60 40");
    let status = || {
        server.text("SELECT toUnixTimestamp(runs_out_at) FROM limit_status WHERE used_percent = 60")
    };
    // The forecast moves with the clock, a little.
    let agrees = |second: i64| (second - status().parse::<i64>().unwrap()).abs() < 10 * 60;
    let second = |time: &Value| time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
    assert!(agrees(second(&alert["details"]["runs_out_at"])), "{alert}");
    for (report, list) in [("limits", "rows"), ("blocks", "limits"), ("summary", "limits")] {
        let text = sentences(&sandbox, &format!("report {report}"));
        assert!(text.contains("40% left, about $40, and at this pace it runs out at "), "{text}");
        assert!(text.contains("100% is about $100, calibrated"), "{text}");
        assert!(text.matches("pace").count() == 1 && !text.contains("learned"), "{text}");
        assert!(!text.to_lowercase().contains("account"), "{text}");
        let limit = &sandbox.json(&format!("report {report}"))[list][0];
        assert!(agrees(second(&limit["runs_out_at"])), "{limit}");
    }
    let limits = Dashboard::open(&server, "limits", range);
    limits.shows("The limits now", &["five-hour | 0.6 | 60 | 40 | * | * | * | * | 100 | ..."]);
    // The projection ends at the limit, when the reports say that it runs out.
    let heading = limits.rows("These five hours");
    let end = heading.iter().find(|row| row[2] == "1").unwrap();
    assert!(agrees(end[0].parse::<i64>().unwrap() / 1000), "{heading:?}");
    let gauges = Dashboard::open(&server, "overview", range).rows("Limits");
    assert!(gauges[0][0].starts_with("Five-hour limit · Runs out at "), "{gauges:?}");
    let rival = |sql: &String| sql.contains("live_blocks") || sql.contains("learned_limits");
    assert!(!limits.statements().iter().any(rival));
    sign_in(&sandbox, "work");
    assert_eq!(status_line(&sandbox), "\n");
    sandbox.say("export");
    let line = status_line(&sandbox);
    assert!(line.starts_with("5h ~60% (2h5") && line.contains("~$40 left (calibrated"), "{line}");
    let minutes: i64 =
        line.split("out in ").nth(1).unwrap().trim_end_matches("m\n").parse().unwrap();
    assert!(agrees(Timestamp::now().as_second() + 60 * minutes), "{line}");

    // A second account: it alerts by itself, and the first does not again.
    server.send_records("laptop", history("home", 4.9 * HOUR, 85, 45.0).records);
    let (work, home) = (name(&server, "work"), name(&server, "home"));
    let alert = &inbox.accepted("/hook", 2)[1];
    assert_eq!(alert["title"], format!("{home}: 85% of the five-hour limit is used"));
    assert_eq!(alert["subject"], format!("five_hour/{home}"));
    let text = sentences(&sandbox, "report");
    assert!(
        text.contains(&format!("{work}: 40% left")) && text.contains(&format!("{home}: 15% left")),
        "{text}"
    );
    let rows = sandbox.json(&format!("report limits --account {}", work.to_uppercase()));
    assert_eq!(pick(&rows["rows"], "account used_percent"), format!("{work} 60"));
    assert_eq!(second(&rows["rows"][0]["resets_at"]), reset.as_second());
    assert_eq!(sandbox.json(&format!("report daily --account {home}"))["totals"]["requests"], 205);
    for report in ["blocks", "plan"] {
        assert!(sandbox.say(&format!("report {report}")).contains("Account"));
        assert!(
            sandbox.say(&format!("report {report} --csv")).contains(",account,beyond_plan_usd\n")
        );
    }
    let mut rows = [
        format!("{work}: five-hour | 0.6 | 60 | 40 | ..."),
        format!("{home}: five-hour | 0.85 | 85 | 15 | ..."),
    ];
    rows.sort();
    limits.shows("The limits now", &[&rows[0], &rows[1]]).draw_all();
    Dashboard::open(&server, "overview", range).shows("Limits", &["* | 0.85", "* | -"]);
    Dashboard::open(&server, "plan", range).draw_all();
    let digest = sentences(&sandbox, "digest --dry-run");
    assert!(digest.contains("Accounts: ") && digest.matches(&work).count() == 1, "{digest}");

    // The folder changes account.
    sign_in(&sandbox, "home");
    assert_eq!(status_line(&sandbox), "\n");
    sandbox.say("export");
    assert!(status_line(&sandbox).starts_with("5h ~85% ("));
    sandbox.say("limit mark --kind weekly-fable --resets 2d");
    assert_eq!(inbox.accepted("/hook", 3)[2]["title"], format!("{home}: Fable weekly limit hit"));
    assert_eq!(server.text("SELECT count() FROM alerts"), "3");
    assert!(sentences(&sandbox, "report limits").contains(", Fable weekly, marked by hand"));

    let mut unread = Plan::new();
    unread.sign_in(1.0, "ide", "home");
    unread.add(&Request { session_id: "ide".into(), ..unread.request(1.0, 0.1) });
    server.send_records("laptop", unread.records);
    let findings: Vec<Value> =
        serde_json::from_slice(&sandbox.command(&["doctor", "--json"]).output().unwrap().stdout)
            .unwrap();
    let level = |account: &str| {
        let is_its = |it: &&Value| {
            it["detail"].as_str().unwrap().starts_with(&format!("{account}: last read"))
        };
        findings.iter().find(is_its).map(|it| it["level"].clone())
    };
    assert_eq!(
        [level(&work), level(&home)],
        [Some(json!("ok")), Some(json!("warn"))],
        "{findings:?}"
    );
}

#[test]
fn a_seat_learns_only_its_own_limits_and_work_beyond_its_plan_is_apart() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with_tokens();
    sandbox.say("workspace create firm --kind team --timezone UTC");
    let token = sandbox.enrol(&server, "firm", "laptop").credential("token");
    let mut plan = history("first", 2.0 * HOUR, 30, 60.0);
    plan.records.extend(history("second", 1.5 * HOUR, 10, 1.0).records);
    let request = Request { session_id: "of-first".into(), ..plan.request(20.0, 7.0) };
    plan.add(&request);
    let (kind, resets_at) = ("five_hour".into(), Some(plan.ago(-3.0 * HOUR)));
    plan.add(&LimitHit {
        account: "first".into(),
        kind,
        resets_at,
        ..LimitHit::at(plan.ago(50.0))
    });
    let range = (plan.ago(3.0 * HOUR), plan.now);
    let upload = tokenledger_proto::otlp::export_request(Vec::new(), plan.records);
    assert_eq!(server.send_as(&token, &json!(upload)), 200);

    let told = |account: &str| {
        let ask = server.client.post(server.url("http") + ROUTE).bearer_auth(&token);
        pick(
            &ask.query(&[("account", stored_id(account))]).send().unwrap().json().unwrap(),
            "used_percent",
        )
    };
    assert_eq!(["second", "stranger", ""].map(told), ["10", "", ""]);

    let first = name(&server, "first");
    let report = |name: &str| sandbox.json(&format!("report {name} --account {first}"));
    assert_eq!(pick(&report("blocks")["rows"], "value_usd beyond_plan_usd"), "60 0, 60 0, 30 7");
    assert_eq!(pick(&json!([report("plan")["totals"]]), "value_usd beyond_plan_usd"), "150 7");
    assert_eq!(pick(&json!([report("summary")["totals"]]), "value_usd beyond_plan_usd"), "157 7");
    for line in ["summary", "blocks", "plan"] {
        let text =
            |account: &str| sentences(&sandbox, &format!("report {line} --account {account}"));
        assert!(text(&first).contains("Beyond plan") && text(&first).contains("$7.00"), "{line}");
        assert!(!text(&name(&server, "second")).contains("Beyond"), "{line}");
    }
    let blocks = ["* | Hit the limit | 30", "* | Within the limit | 10", "* | Beyond the plan | 7"];
    Dashboard::open(&server, "limits", range).shows("Value by block", &blocks);
}
