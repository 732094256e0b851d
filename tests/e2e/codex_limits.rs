//! A Codex account has limits and a plan of its own, which never mix with a Claude account's.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::access::words;
use crate::support::grafana::Dashboard;
use crate::support::inbox::Inbox;
use crate::support::otlp::{attributes, logs_request};
use crate::support::plans::{DAY, HOUR, Plan};
use crate::support::{Sandbox, Server, fail, fixtures, read_json, succeed};

/// One session's file. Its times are minutes before `now`.
struct Rollout {
    id: String,
    now: Timestamp,
    lines: Vec<Value>,
    output: u64,
}

/// A window's length in minutes, its percentage, and how long ago it resets.
type Window = (u32, f64, f64);

impl Rollout {
    fn new(now: Timestamp, id: &str, ago: f64, account: Option<&str>) -> Self {
        let mut rollout = Self { id: id.into(), now, lines: Vec::new(), output: 0 };
        let header = json!({
            "id": id, "cwd": "/nowhere/bot", "model_provider": "openai", "creator_account_id": account,
        });
        rollout.add(ago, "session_meta", header);
        rollout.add(ago, "turn_context", json!({"model": "gpt-5"}));
        rollout
    }

    fn at(&self, ago: f64) -> Timestamp {
        self.now - SignedDuration::from_secs_f64(ago * 60.0)
    }

    fn add(&mut self, ago: f64, kind: &str, payload: Value) {
        self.lines.push(json!({"timestamp": self.at(ago), "type": kind, "payload": payload}));
    }

    fn read(&mut self, ago: f64, limit: &str, windows: &[Window], info: Value) {
        let mut limits = json!({"limit_id": limit});
        for (slot, (minutes, percent, reset)) in ["primary", "secondary"].into_iter().zip(windows) {
            let reset = self.at(*reset).as_second();
            limits[slot] =
                json!({"used_percent": percent, "window_minutes": minutes, "resets_at": reset});
        }
        let event = json!({"type": "token_count", "info": info, "rate_limits": limits});
        self.add(ago, "event_msg", event);
    }

    /// A call worth `usd`, with the plan's meter after it.
    fn spend(&mut self, ago: f64, usd: u64, windows: &[Window]) -> &mut Self {
        let usage = |output: u64| json!({"input_tokens": 0, "output_tokens": output});
        let (last, id) = (usage(usd * 100_000), format!("resp_{}_{}", self.id, self.lines.len()));
        self.output += usd * 100_000;
        let record = json!({"thread_id": self.id, "response_id": id, "usage": last});
        self.add(ago, "token_usage_record", record);
        let info = json!({"total_token_usage": usage(self.output), "last_token_usage": last});
        self.read(ago, "codex", windows, info);
        self
    }

    fn hit(&mut self, ago: f64, limit: &str, windows: &[Window]) -> &mut Self {
        self.read(ago, limit, windows, Value::Null);
        let error = json!({"codex_error_info": "usage_limit_exceeded"});
        self.add(ago, "event_msg", json!({"type": "task_complete", "error": error}));
        self
    }

    fn save(&self, machine: &Sandbox) {
        let lines = String::from_iter(self.lines.iter().map(|line| format!("{line}\n")));
        machine.write(format!("home/.codex/sessions/rollout-{}.jsonl", self.id), lines);
    }
}

fn export(machine: &Sandbox) {
    succeed(machine.command(&["export"]).env("TOKENLEDGER_AGENTS", "all"));
}

fn flowing(text: String) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Codex's report of a request worth a dollar.
fn event(session: &str, time: Timestamp, account: Option<&str>) -> Value {
    let values = json!({
        "event.name": "codex.sse_event", "event.kind": "response.completed", "model": "gpt-5",
        "conversation.id": session, "auth_mode": "Chatgpt", "user.account_id": account,
        "user.email": "CANARY@example.com", "input_token_count": "0", "output_token_count": "100000",
    });
    let time = time.as_nanosecond().to_string();
    let record = json!({"timeUnixNano": time, "attributes": attributes(&values)});
    logs_request(json!({"service.name": "codex_cli_rs"}), &[record])
}

/// Two past windows of a $50 limit, and an open one that stands at 84%.
fn calibrated_history(machine: &Sandbox, now: Timestamp) {
    for (nth, (start, calls)) in [(2.0 * DAY, 45), (DAY, 45), (HOUR, 42)].into_iter().enumerate() {
        // Each session is told its own reset.
        let mut sessions = [0, 1].map(|it| Rollout::new(now, &format!("w{nth}s{it}"), start, None));
        for call in 1..=calls {
            let (done, drift) = (f64::from(call), f64::from(call % 2) / 20.0);
            let week = (nth as f64 * 45.0 + done) / 5.0;
            let windows = [(300, 2.0 * done, start - 300.0 + drift), (10_080, week, drift - DAY)];
            sessions[call as usize % 2].spend(start - done, 1, &windows);
        }
        sessions.iter().for_each(|session| session.save(machine));
    }
}

fn claudes_answers(sandbox: &Sandbox, server: &Server) -> Vec<String> {
    let queries = [
        "* FROM blocks",
        "* FROM limit_hits",
        "* FROM learned_limits",
        "* FROM meter_readings",
        "* FROM accounts",
        "* EXCEPT (projected_usd, projected_multiple) FROM plan_cycles",
        "account, window, resets_at, used_percent, basis, tracked_usd, limit_usd, limit_samples, unseen_usd FROM limit_status",
    ];
    let ours = queries.map(|sql| format!("SELECT {sql} WHERE sender = 'claude-code' ORDER BY ALL"));
    let whole = [
        "SELECT count(), sum(value_usd) FROM subscription_usage",
        "SELECT sum(value_usd) FROM usage WHERE billing = 'beyond_plan' AND sender = 'claude-code'",
        "SELECT account, rule, evidence FROM (SELECT * FROM plan_insights UNION ALL SELECT * FROM unseen_insights) \
         WHERE account != 'codex' ORDER BY ALL",
        "SELECT holder, seat, seat_usd FROM seats_between(since = toStartOfDay(now('UTC')) - 9 * 86400, \
         until = toStartOfDay(now('UTC')), timezone = 'UTC', filters = map()) ORDER BY ALL",
    ];
    let mut answers =
        Vec::from_iter(ours.iter().map(|it| &**it).chain(whole).map(|sql| server.text(sql)));
    // The status line asks for a forecast, and an export fetches it.
    let line = || {
        let input =
            fs::File::open(sandbox.write("input.json", "{\"session_id\": \"new\"}")).unwrap();
        succeed(sandbox.command(&["statusline"]).stdin(input))
    };
    line();
    sandbox.say("export");
    answers.extend(line().split(' ').filter(|word| word.ends_with('%')).map(String::from));
    answers
}

#[test]
fn codex_is_calibrated_and_alerts_by_itself_and_no_figure_of_claudes_changes() {
    let (sandbox, inbox) = (Sandbox::new(), Inbox::start());
    let settings = "plan_price = 100\nalerts.webhook = 'URL/hook'\n\
        [alerts.rules]\nlimit_projected.enabled = false\nrunaway_session.enabled = false";
    inbox.configure(&sandbox, settings);
    let server = sandbox.serve();
    let mut claude = Plan::new();
    let now = claude.now;
    claude.hit(3.0 * DAY, 90.0);
    claude.spend(3.0 * DAY - 2.0 * HOUR, 7.0);
    claude.metered(DAY + 10.0, 0, 60);
    claude.metered(1.5 * HOUR, 0, 85);
    server.send_records("laptop", claude.records);
    assert_eq!(inbox.titles("/hook", 1), ["85% of the five-hour limit is used"]);
    let before = claudes_answers(&sandbox, &server);
    assert_eq!((&*before[8], &*before[before.len() - 1]), ("7", "~85%"), "{before:#?}");

    calibrated_history(&sandbox, now);
    export(&sandbox);
    let status = "SELECT account, window, used_percent, limit_basis, round(limit_usd), round(left_usd) \
        FROM limit_status WHERE sender = 'codex' ORDER BY window";
    assert_eq!(
        server.text(status),
        "codex five_hour 84 calibrated 50 8\ncodex seven_day 26 calibrated 500 370"
    );
    let blocks =
        "SELECT anchored, value_usd FROM blocks WHERE sender = 'codex' ORDER BY block_start";
    assert_eq!(server.text(blocks), "true 45\ntrue 45\ntrue 42");
    let alert = &inbox.accepted("/hook", 2)[1];
    assert_eq!(alert["title"], "Codex: 84% of the five-hour limit is used");
    assert_eq!([&alert["subject"], &alert["details"]["sender"]], ["five_hour/codex", "codex"]);
    assert_eq!(claudes_answers(&sandbox, &server), before);

    let report = flowing(sandbox.say("report limits"));
    for words in ["Claude: 15% left, about $15", "Codex: 16% left, about $8", "Codex: 74% left"] {
        assert!(report.contains(words), "{report}");
    }
    let prices = "SELECT DISTINCT sender, plan_price_usd FROM plan_cycles ORDER BY sender";
    assert_eq!(server.text(prices), "claude-code 100\ncodex \\N");
    for report in ["report plan", "report summary"] {
        let report = flowing(sandbox.say(report));
        assert!(report.contains("plan set --account codex --price USD"), "{report}");
    }
    sandbox.say("plan set --account codex --price 20");
    assert_eq!(server.text(prices), "claude-code 100\ncodex 20");
    assert_eq!(server.text("SELECT sum(value_usd) FROM plan_cycles WHERE sender = 'codex'"), "132");
    assert_eq!(claudes_answers(&sandbox, &server), before);

    let open = |name| Dashboard::open(&server, name, (now - SignedDuration::from_hours(96), now));
    open("plan")
        .shows("Billing cycle", &["* | 100 | ..."])
        .shows("Codex's billing cycle", &["* | 20 | ..."])
        .draw_all();
    let limits = [
        "(no account): five-hour | 0.85 | ...",
        "codex: five-hour | 0.84 | ...",
        "codex: weekly | 0.26 | ...",
    ];
    open("limits").shows("The limits now", &limits).draw_all();
    assert_eq!(open("overview").rows("What you pay for")[1][0], "Codex plan value this cycle");

    sandbox.say("limit mark --kind weekly");
    assert_eq!(server.text("SELECT sender FROM limit_hits WHERE manual"), "claude-code");
}

#[test]
fn a_named_and_an_unnamed_session_are_one_account_which_is_never_claudes() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let server = sandbox.serve();
    let ago = |minutes| now - SignedDuration::from_mins(minutes);
    let whose = || server.text("SELECT session_id, account FROM usage ORDER BY time");
    // As earlier releases stored it, with no account.
    server.send_json("logs", &event("bare", ago(50), None));
    assert_eq!(whose(), "bare codex");
    sandbox.say("account rename codex gpt");
    sandbox.say("plan set --account gpt --price 20");

    let week = |percent| [(10_080, percent, -DAY)];
    Rollout::new(now, "named", 41.0, Some("CANARY-1")).spend(40.0, 1, &week(5.0)).save(&sandbox);
    Rollout::new(now, "plain", 31.0, None).spend(30.0, 1, &week(6.0)).save(&sandbox);
    // Only its telemetry says whose this one is.
    Rollout::new(now, "other", 21.0, None).spend(20.0, 1, &week(70.0)).save(&sandbox);
    server.send_json("logs", &event("other", ago(20), Some("CANARY-2")));
    sandbox.begin("claude", "claude", "/nowhere/shop").request("r", ago(10), 1);
    export(&sandbox);
    let second = server.text("SELECT account FROM usage WHERE session_id = 'other'");
    assert!(second.starts_with("codex-") && second.len() == 14, "{second}");
    assert_eq!(whose(), format!("bare gpt\nnamed gpt\nplain gpt\nother {second}\nclaude "));
    let meters =
        "SELECT account, window, used_percent FROM limit_status WHERE sender = 'codex' ORDER BY 3";
    assert_eq!(server.text(meters), format!("gpt seven_day 6\n{second} seven_day 70"));
    assert_eq!(server.text("SELECT account FROM plans WHERE plan_price_usd = 20"), "gpt");

    sandbox.sign_in("claude", "own");
    sandbox.begin("claude", "signed", "/nowhere/shop").request("s", ago(5), 1);
    export(&sandbox);
    let claudes = server.text("SELECT account FROM accounts WHERE sender = 'claude-code'");
    assert!(claudes.starts_with("account-") && claudes.len() == 16, "{claudes}");
    let refusal = fail(&mut sandbox.command(&words(&format!("account merge gpt {claudes}"))));
    assert!(refusal.contains("cannot have one name"), "{refusal}");
    sandbox.say(&format!("account merge {second} gpt"));
    assert_eq!(
        server.text("SELECT account, requests FROM accounts WHERE sender = 'codex'"),
        "gpt 4"
    );
    assert!(!server.dump().to_uppercase().contains("CANARY"));
}

#[test]
fn resets_may_drift_and_move_and_a_models_own_limit_is_kept_apart() {
    let (sandbox, now) = (Sandbox::new(), Timestamp::now());
    let server = sandbox.serve();
    let full = |drift: f64| [(10_080, 100.0, drift - 5.0 * DAY)];
    Rollout::new(now, "a", 301.0, None)
        .spend(300.0, 4, &[(10_080, 90.0, -5.0 * DAY)])
        .hit(290.0, "codex", &full(0.0))
        .spend(280.0, 3, &full(0.0))
        .save(&sandbox);
    Rollout::new(now, "b", 271.0, None).hit(270.0, "codex", &full(0.1)).save(&sandbox);
    Rollout::new(now, "c", 61.0, None)
        .spend(60.0, 2, &[(10_080, 3.0, -2.0 * DAY)])
        .hit(50.0, "spark", &[(300, 100.0, -HOUR), (10_080, 40.0, -6.0 * DAY)])
        .spend(40.0, 1, &[(10_080, 4.0, -2.0 * DAY)])
        .save(&sandbox);
    export(&sandbox);
    let status = "SELECT window, used_percent, round((resets_at - now64()) / 3600), tracked_usd \
        FROM limit_status ORDER BY window";
    assert_eq!(
        server.text(status),
        "five_hour_spark 100 1 \\N\nseven_day 4 48 7\nseven_day_spark 40 144 \\N"
    );
    let hits = "SELECT account, kind, notices FROM limit_hits ORDER BY time";
    assert_eq!(server.text(hits), "codex seven_day 2\ncodex five_hour_spark 1");
    let paid = "SELECT billing, sum(value_usd) FROM usage GROUP BY billing ORDER BY billing";
    assert_eq!(server.text(paid), "beyond_plan 3\nsubscription 7");
    assert_eq!(server.text("SELECT count() FROM live_blocks"), "0");
    let report = flowing(sandbox.say("report limits"));
    assert!(report.contains("Codex: Spark weekly: 60% left"), "{report}");
    assert!(!report.contains("Claude"), "{report}");
    assert!(!sandbox.say("report plan").contains("Claude"));
}

#[test]
fn in_a_team_each_person_has_their_own_and_it_is_no_seat() {
    let (owner, now) = (Sandbox::new(), Timestamp::now());
    let server = owner.serve_with_tokens();
    owner.say("workspace create crew --kind team --plan-price 30");
    owner.write("roster.csv", "email,name\nann@example.com,Ann\nbob@example.com,Bob\n");
    owner.say("roster import roster.csv");
    let laptop = |name: &str, person: &str, account, percent| {
        let code = owner.say(&format!("machine invite --workspace crew{person}"));
        let laptop = Sandbox::new();
        laptop.say(&format!("login {} --code {code} --machine {name}", server.url("http")));
        let (ago, week) = (100.0 - percent, [(10_080, percent, -DAY)]);
        Rollout::new(now, name, ago + 1.0, account).spend(ago, 1, &week).save(&laptop);
        export(&laptop);
        laptop
    };
    // A company's seats can share an id.
    laptop("one", " --person ann@example.com", Some("company"), 10.0);
    laptop("two", " --person ann@example.com", None, 11.0);
    let bobs = laptop("three", " --person bob@example.com", Some("company"), 50.0);
    laptop("ci", "", None, 70.0);
    let status = "SELECT account, owner, used_percent, tracked_usd FROM limit_status ORDER BY 3";
    assert_eq!(server.text(status), "Ann (Codex) Ann 11 2\nBob (Codex) Bob 50 1\nci (Codex)  70 1");
    let seen = bobs.json("report limits")["rows"].take();
    assert_eq!((seen.as_array().unwrap().len(), &seen[0]["account"]), (1, &json!("Bob (Codex)")));
    assert_eq!(bobs.json("report plan")["rows"][0]["plan_price_usd"], Value::Null);
    let spend = "SELECT sum(total_usd), sum(unpriced_seats), sum(requests) FROM chargeback_between(dimension = 'owner', \
        since = now('UTC') - 86400, until = now('UTC'), timezone = 'UTC', filters = map())";
    assert_eq!(server.text(spend), "0 0 4");
    let on_seats = "SELECT sum(subscription_usd), sum(value_usd) FROM people_between(since = now('UTC') - 86400, \
        until = now('UTC'), timezone = 'UTC', filters = map())";
    assert_eq!(server.text(on_seats), "0 4");

    owner.say("machine bind ci bob@example.com");
    assert_eq!(server.text(status), "Ann (Codex) Ann 11 2\nBob (Codex) Bob 70 2");
    owner.say("delete --yes --owner bob@example.com");
    assert_eq!(server.text("SELECT DISTINCT account FROM account_names"), "Ann (Codex)");
}

#[test]
fn a_login_brings_codexs_history_to_a_workspace_that_is_pinned_to_a_claude_account() {
    let (owner, laptop, now) = (Sandbox::new(), Sandbox::new(), Timestamp::now());
    let server = owner.serve_with_tokens();
    owner.say("workspace create solo");
    laptop.sign_in("claude", "own");
    laptop.make_request("claude");
    let week = [(10_080, 9.0, -DAY)];
    Rollout::new(now, "named", 11.0, Some("CANARY")).spend(10.0, 2, &week).save(&laptop);
    laptop.say("up --once");
    fs::remove_dir_all(laptop.path("home/.codex")).unwrap();
    let code = owner.say("machine invite --workspace solo");
    let login = format!("login {} --code {code}", server.url("http"));
    succeed(laptop.command(&words(&login)).env("TOKENLEDGER_AGENTS", "all"));
    export(&laptop);
    assert_eq!(
        server.send_as(&laptop.credential("token"), &event("later", now, Some("CANARY"))),
        200
    );
    assert_eq!(
        server.text("SELECT session_id FROM usage ORDER BY time"),
        "of-claude\nnamed\nlater"
    );
    let accounts = "SELECT sender, requests FROM accounts ORDER BY sender";
    assert_eq!(server.text(accounts), "claude-code 1\ncodex 2");
    assert_eq!(server.text("SELECT account, used_percentage FROM meter_readings"), "codex 9");
}

#[test]
fn a_real_session_and_its_telemetry_are_on_one_plan() {
    let (sandbox, capture) = (Sandbox::new(), fixtures().join("agents/codex/resume"));
    let server = sandbox.serve();
    for file in fs::read_dir(capture.join("otlp")).unwrap() {
        server.send_json("logs", &read_json(file.unwrap().path()));
    }
    succeed(sandbox.command(&["export"]).env("HOME", &capture));
    let calls =
        "SELECT account, billing, in_transcript AND in_otel, count() FROM usage GROUP BY ALL";
    assert_eq!(server.text(calls), "codex subscription true 6");
    let first = "SELECT account, sender, window, min(used_percentage) FROM meter_readings GROUP BY ALL ORDER BY window";
    assert_eq!(server.text(first), "codex codex five_hour 11.5\ncodex codex seven_day 41");
    assert_eq!(server.text("SELECT account, anchored, requests FROM blocks"), "codex true 6");
    assert_eq!(server.text("SELECT count() FROM subscription_usage"), "0");
}
