//! The forecast and its basis in the view, the report, the dashboard and the status line; `limit mark`.

use std::fs;

use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::forecast::ROUTE;
use tokenledger_proto::records::{LimitHit, Request};

use crate::support::access::{status, words};
use crate::support::grafana::Dashboard;
use crate::support::plans::{DAY, HOUR, Plan};
use crate::support::{Sandbox, eventually, fail, succeed};

/// The open window began two hours ago.
const RESET: f64 = -3.0 * HOUR;

/// A $100 limit, seen in two past windows. In the open one, $38 has gone in the last 40 minutes.
fn calibrated() -> Plan {
    let mut plan = Plan::new();
    plan.metered(2.0 * DAY, 0, 60);
    plan.metered(DAY, 0, 60);
    plan.read(110.0, "s1", "five_hour", 0.0, RESET);
    for call in 1..=38 {
        let (ago, used) = (40.0 - f64::from(call), f64::from(call));
        let (session_id, project) = if call <= 19 { ("s1", "shop") } else { ("s2", "blog") };
        plan.add(&Request {
            session_id: session_id.into(),
            project: project.into(),
            ..plan.request(ago, 1.0)
        });
        plan.read(ago, session_id, "five_hour", used, RESET);
    }
    // An idle session repeats what it last saw.
    plan.read(1.0, "idle", "five_hour", 12.0, RESET);
    plan
}

fn sentences(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn status_line(machine: &Sandbox, flags: &[&str], five_hour: &Value) -> String {
    let input = json!({"session_id": "s3", "rate_limits": {"five_hour": five_hour}});
    let input = fs::File::open(machine.write("input.json", input.to_string())).unwrap();
    succeed(machine.command(&["statusline"]).args(flags).stdin(input))
}

#[test]
fn the_forecast_names_its_basis_everywhere_that_it_is_shown() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with_tokens();
    let send = |workspace, mut plan: Plan, more: fn(&mut Plan)| {
        more(&mut plan);
        let reset = plan.ago(RESET);
        plan.send_to(workspace, &sandbox, &server);
        reset
    };
    let reset = send("official", calibrated(), |_| {});
    send("unread", calibrated(), |plan| plan.spend(0.5, 10.0));
    send("few", Plan::new(), |plan| plan.metered(2.0 * HOUR, 0, 20));
    send("learned", Plan::new(), |plan| {
        [(3.0, 80.0), (2.0, 80.0), (1.0, 20.0)]
            .into_iter()
            .for_each(|(days, usd)| plan.hit(days * DAY, usd));
        plan.spend(2.0 * HOUR, 20.0);
    });
    send("reached", Plan::new(), |plan| plan.hit(2.0 * HOUR, 50.0));
    send("scattered", Plan::new(), |plan| {
        for step in 1..=9 {
            let ago = 2.0 * HOUR - f64::from(step);
            plan.spend(ago, 1.3_f64.powi(step));
            plan.read(ago, "s1", "five_hour", 10.0 * f64::from(step), RESET);
        }
    });
    send("weekly", Plan::new(), |plan| {
        for point in 1..=60 {
            let ago = 3.0 * DAY - f64::from(point) * HOUR;
            plan.spend(ago, 10.0);
            plan.read(ago, "s1", "seven_day", f64::from(point), -4.0 * DAY);
        }
    });

    let rows = server.text(
        "SELECT workspace, basis, round(used_percent), limit_basis, round(limit_usd), round(left_usd), calibration,
           round(dateDiff('minute', now(), runs_out_at) / 60 + 0.1)
         FROM limit_status WHERE (workspace = 'weekly') = (`window` = 'seven_day') ORDER BY workspace",
    );
    assert_eq!(
        Vec::from_iter(rows.replace("\\N", "-").lines()),
        [
            "few official 20 none - - too_few_samples -",
            "learned learned 25 learned 80 60 too_few_samples -",
            "official official 38 calibrated 100 62 calibrated 2",
            "reached official 100 learned 50 0 too_few_samples -",
            "scattered official 90 none - - unclear -",
            "unread calibrated 48 calibrated 100 52 calibrated 1",
            "weekly official 60 calibrated 1000 400 calibrated 48",
        ]
    );

    let text = sentences(&sandbox.say("report limits --timezone UTC"));
    for part in [
        "official: 62% left, about $62, and at this pace it runs out at ",
        &format!(
            ", before the reset at {}. Basis Official: the meter read 38% ",
            reset.strftime("%R")
        ),
        "100% is about $100, calibrated from 15 samples, the newest ",
        "Projects blog 50%, shop 50% Models opus-5 100% Sessions s1 50%, s2 50%",
        "Estimated (calibrated): the meter read 38% ",
        "and $10.00 has been tracked since.",
        "is not known. There are too few samples to calibrate it: 2 samples so far.",
        "Its 9 samples disagree too much",
        "100% is about $80, learned from 3 hits, the last 23h",
        "Only $20.00 was tracked, and earlier hits seldom came below $80.00",
        "reached: Nothing is left until the reset",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
    assert!(!sandbox.say("report plan").contains("default"));
    let report = sandbox.json("report limits --workspace official");
    assert_eq!(report["rows"][0]["left_usd"], 62.0);
    assert_eq!(report["windows"][2]["projects"][0], json!({"name": "blog", "share": 0.5}));
    assert_eq!(report["history"].as_array().unwrap().last().unwrap()["used_percent"], 38);

    let plan = Plan::new();
    let open = |dashboard| {
        Dashboard::open(&server, dashboard, (plan.ago(3.0 * DAY), plan.now))
            .choose("workspace", &["official"])
    };
    open("overview").shows("Limits", &["* | 0.38", "* | -"]);
    open("limits")
        .shows("The limits now", &["five-hour | 0.38 | 38 | 62 | * | * | * | * | 100 | * | 0"])
        .shows(
            "What moved the meter",
            &[
                "five-hour | * | 0.38 | 38 | blog 50%, shop 50% | opus-5 100% | ...",
                "five-hour | * | 0.6 | 60 | shop 100% | ...",
                "five-hour | * | 0.6 | 60 | shop 100% | ...",
            ],
        )
        .draw_all();

    // A machine elsewhere gets its own workspace's forecast through its exporter, once it is wanted.
    let desktop = sandbox.enrol(&server, "official", "desktop");
    let reading = json!({"used_percentage": 39, "resets_at": reset.as_second()});
    desktop.say("export");
    assert!(!status_line(&desktop, &[], &reading).contains("left"));
    desktop.say("export");
    assert!(status_line(&desktop, &[], &reading).contains("left"));
    let copy = desktop.path("tokenledger/state/forecast.json");
    fs::remove_file(&copy).unwrap();
    let watcher = desktop.watch(&[]);
    eventually("the watcher's copy", || copy.exists().then_some(()));
    drop(watcher);
    let stranger = sandbox.enrol(&server, "few", "other");
    let ask = || server.client.post(server.url("http") + ROUTE);
    let answer: Value =
        ask().bearer_auth(stranger.credential("token")).send().unwrap().json().unwrap();
    assert_eq!((&answer[0]["workspace"], &answer[1]), (&json!("few"), &Value::Null));
    let service = sandbox.say("token create ci --workspace official");
    let from_a_page =
        ask().bearer_auth(desktop.credential("token")).header("origin", "http://a.test");
    assert_eq!([ask(), ask().bearer_auth(service), from_a_page].map(status), [401, 403, 403]);

    desktop.say("limit mark --kind weekly --resets 2d");
    assert_eq!(
        server.text("SELECT workspace, machine, kind FROM limit_hits WHERE manual"),
        "official desktop seven_day"
    );
    let weekly = "SELECT used_percent FROM limit_status WHERE workspace = 'official' AND `window` = 'seven_day'";
    assert_eq!(server.text(weekly), "100");
    server.stop();
    let line = status_line(&desktop, &[], &reading);
    assert!(line.starts_with("5h 39% (2h") && line.contains(") ~$61 left (calibrated "), "{line}");
    assert!(line.contains(" ago), out in 1h"), "{line}");
    assert!(status_line(&desktop, &[], &Value::Null).starts_with("5h ~39% ("));
    assert!(!status_line(&desktop, &["--no-forecast"], &reading).contains("left"));
    desktop.write("tokenledger/state/forecast.json", "{\"version\": 1, ");
    assert!(status_line(&desktop, &[], &reading).ends_with("m)\n"));
}

#[test]
fn a_marked_hit_teaches_the_limit_whether_or_not_a_receiver_runs() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    let mut plan = Plan::new();
    plan.spend(DAY + HOUR, 30.0);
    plan.spend(HOUR, 50.0);
    server.send_records("laptop", plan.records);
    assert!(sandbox.run(&["limit", "mark", "--at", "24h ago"]).starts_with("Marked the five-hour"));
    server.stop();
    sandbox.say("limit mark --resets 2h");
    let limit = &sandbox.json("report limits")["rows"][0];
    let figures = ["used_percent", "limit_usd", "limit_samples"].map(|key| limit[key].as_f64());
    assert_eq!(figures, [100.0, 40.0, 2.0].map(Some), "{limit}");
    assert!(fail(&mut sandbox.command(&words("limit mark --resets 6h"))).contains("next 5 hours"));

    // With its receiver away, a machine keeps the mark for its next export.
    let (machine, server) = (Sandbox::new(), sandbox.serve());
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let away = hangs_up.local_addr().unwrap();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    succeed(
        machine
            .command(&words("limit mark --kind weekly"))
            .env("TOKENLEDGER_ENDPOINT", away.to_string()),
    );
    machine.run(&["export", "--endpoint", &server.url("http")]);
    assert_eq!(server.text("SELECT manual FROM limit_hits WHERE kind = 'seven_day'"), "true");
}

/// Stretches of work of up to 16 hours, at any time of day. Some have readings, and some a hit, which
/// may be told twice and may not name its reset.
fn random_history(random: &mut fastrand::Rng) -> Plan {
    let (mut plan, mut ago) = (Plan::new(), 25.0 * DAY);
    let mut reset = ago + 5.0 * HOUR;
    while ago > 10.0 {
        let stop = (ago - f64::from(random.u16(..960))).max(10.0);
        let mut may_hit = true;
        while ago > stop {
            plan.spend(ago, f64::from(random.u8(1..20)));
            if ago <= reset {
                reset = (ago - f64::from(random.u16(5..290))).min(reset - 5.0 * HOUR);
            }
            // So that no window ends while the test runs.
            let named = (reset.abs() > 10.0).then(|| plan.ago(reset));
            let hit = LimitHit { kind: "five_hour".into(), ..LimitHit::at(plan.ago(ago)) };
            match random.u8(..30) {
                0 | 1 if named.is_some() => plan.read(ago, "s1", "five_hour", 99.0, reset),
                kind @ 2..=4 if std::mem::take(&mut may_hit) => {
                    // So that no other block outgrows the limit.
                    plan.spend(ago, 1000.0);
                    let told = &[None, named][[0..1, 1..2, 0..2][usize::from(kind - 2)].clone()];
                    told.iter()
                        .for_each(|&resets_at| plan.add(&LimitHit { resets_at, ..hit.clone() }));
                }
                _ => {}
            }
            ago -= f64::from(random.u16(1..150));
        }
        ago -= f64::from(random.u16(400..1000));
    }
    plan
}

#[test]
fn the_forecast_finds_the_same_blocks_as_their_own_view() {
    let sandbox = Sandbox::new();
    let (server, mut random) = (sandbox.serve_with_tokens(), fastrand::Rng::with_seed(1));
    for number in 0..16 {
        random_history(&mut random).send_to(&format!("w{number}"), &sandbox, &server);
    }
    // Only a reading, too old for calibration, shows that the first call was in another block.
    let (mut old, ago) = (Plan::new(), 40.0 * DAY);
    old.spend(ago + 2.0 * HOUR, 30.0);
    old.spend(ago + 10.0, 7.0);
    old.read(ago + 10.0, "s1", "five_hour", 90.0, ago - 4.0 * HOUR);
    old.add(&LimitHit { kind: "five_hour".into(), ..LimitHit::at(old.ago(ago)) });
    old.send_to("old", &sandbox, &server);

    let forecast = "SELECT workspace, window_start, resets_at, round(tracked_usd, 3), round(limit_usd, 3), \
        limit_samples FROM limit_status ORDER BY workspace";
    let blocks = "WITH block_end > now() AS is_open, \
          arraySlice(arraySort(groupArrayIf((hit_time, assumeNotNull(value_at_hit_usd)), value_at_hit_usd > 0)), -5) AS hits \
        SELECT workspace, anyIfOrNull(block_start, is_open), anyIfOrNull(block_end, is_open), \
          round(anyIfOrNull(value_usd, is_open), 3), round(arrayReduce('quantileExactInclusive(0.5)', hits.2), 3), length(hits) \
        FROM blocks GROUP BY workspace ORDER BY workspace";
    // Blocks end on the hour, which may fall between two queries.
    let (forecast, blocks) = eventually("a steady answer", || {
        let [before, forecast, after] = [blocks, forecast, blocks].map(|sql| server.text(sql));
        (before == after).then_some((forecast, after))
    });
    assert_eq!(Vec::from_iter(forecast.lines()), Vec::from_iter(blocks.lines()));
    assert!(forecast.starts_with("old \\N \\N \\N 7 1\n"), "{forecast}");
    assert_eq!(forecast.lines().count(), 17);
}

#[test]
fn the_newest_weekly_notice_stands() {
    let sandbox = Sandbox::new();
    let (server, mut plan) = (sandbox.serve(), Plan::new());
    // A wrong reset, then the right one twice, with lower readings in between.
    for (ago, reset) in [(3.0 * DAY, -3.0 * DAY), (2.0 * DAY, -DAY), (HOUR, -DAY)] {
        let (kind, resets_at) = ("seven_day".into(), Some(plan.ago(reset)));
        plan.add(&LimitHit { kind, resets_at, ..LimitHit::at(plan.ago(ago)) });
    }
    (1..=4).for_each(|n| plan.read(DAY - f64::from(n) * HOUR, "s1", "seven_day", n.into(), -DAY));
    let expected = [HOUR, -DAY].map(|ago| plan.ago(ago).as_second());
    server.send_records("laptop", plan.records);
    assert_eq!(
        server.text(
            "SELECT used_percent, toInt64(official_time), toInt64(resets_at) FROM limit_status"
        ),
        format!("100 {} {}", expected[0], expected[1])
    );
}

#[test]
fn a_limit_that_is_lifted_shows_in_old_figures_or_in_a_new_window() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve_with_tokens();
    for (workspace, reset) in [("same", RESET), ("new", -4.5 * HOUR)] {
        let mut plan = Plan::new();
        plan.read(90.0, "s1", "five_hour", 25.0, RESET);
        plan.read(70.0, "s1", "five_hour", 99.0, RESET);
        plan.hit(2.0 * HOUR, 50.0);
        plan.spend(20.0, 5.0);
        plan.read(19.9, "s1", "five_hour", 25.0, reset);
        plan.send_to(workspace, &sandbox, &server);
    }
    assert_eq!(server.text("SELECT DISTINCT billing FROM usage"), "subscription");
    let open =
        "SELECT workspace, value_usd, round(seconds_left / 1800) FROM live_blocks ORDER BY 1";
    assert_eq!(server.text(open), "new 5 9\nsame 55 6");
}
