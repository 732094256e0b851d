//! Every dashboard's queries, on an empty ledger and on one whose figures were worked out by hand.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::{
    Compaction, CostSummary, LimitHit, Request, SessionTitle, SkippedLines, ToolCall,
};

use crate::support::access::telemetry;
use crate::support::grafana::{Dashboard, dashboard_names};
use crate::support::otlp::{attributes, claude_event, logs_request, time};
use crate::support::plans::{DAY, Plan};
use crate::support::{Sandbox, Server, on_both_back_ends};

on_both_back_ends!(a_teams_days_are_those_of_its_workspace);

/// Monday to Sunday.
fn week() -> (Timestamp, Timestamp) {
    (time("2026-08-10T00:00:00Z"), time("2026-08-17T00:00:00Z"))
}

fn draw_every_dashboard(server: &Server) {
    let mut variables = Vec::new();
    for name in dashboard_names() {
        let dashboard = Dashboard::open(server, &name, week());
        dashboard.list_all_options(&mut variables);
        dashboard.draw_all();
    }
}

/// Worth $5.
fn call(id: &str, at: Timestamp, session: &str, project: &str) -> Request {
    Request {
        request_id: id.into(),
        session_id: session.into(),
        project: project.into(),
        branch: "main".into(),
        model: "claude-opus-5".into(),
        input_tokens: 1_000_000,
        ..Request::at(at)
    }
}

/// The week has $5 + $3 + $1 in `s1`, which hits the limit, and $10 and an unpriced call in `s2`.
/// The week before has $5, and so has this very moment.
fn send_known_history(server: &Server) {
    let monday = |clock: &str| time(&format!("2026-08-10T{clock}:00Z"));
    let s1 = |id, clock| call(id, monday(clock), "s1", "shop");
    let laptop = [
        call("before", time("2026-08-03T09:00:00Z"), "s0", "shop"),
        Request { effort: "high".into(), skill: "review".into(), ..s1("first", "09:10") },
        Request {
            mcp_server: "tracker".into(),
            input_tokens: 0,
            cache_read_tokens: 1_000_000,
            output_tokens: 100_000,
            ..s1("cached", "09:40")
        },
        Request {
            model: "claude-haiku-4-5-20251001".into(),
            is_subagent: true,
            subagent_type: "Explore".into(),
            ..s1("helper", "10:10")
        },
        call("live", Timestamp::now(), "s3", "shop"),
    ];
    let mut records: Vec<_> = laptop.iter().map(to_log_record).collect();
    let session_id = || "s1".to_owned();
    records.extend([
        to_log_record(&SessionTitle {
            session_id: session_id(),
            title: "A first look".into(),
            ..SessionTitle::at(monday("09:10"))
        }),
        to_log_record(&ToolCall {
            session_id: session_id(),
            call_id: "t1".into(),
            tool: "mcp__tracker__get_issue".into(),
            ended_at: Some(monday("09:12")),
            outcome: "failure".into(),
            ..ToolCall::at(monday("09:11"))
        }),
        to_log_record(&Compaction {
            line_id: "c1".into(),
            session_id: session_id(),
            tokens_before: Some(1_100_000),
            ..Compaction::at(monday("09:50"))
        }),
        to_log_record(&LimitHit {
            session_id: session_id(),
            kind: "five_hour".into(),
            resets_at: Some(monday("14:00")),
            ..LimitHit::at(monday("10:00"))
        }),
        to_log_record(&CostSummary {
            session_id: session_id(),
            cost_usd: 9.5,
            lines_added: Some(40),
            ..CostSummary::at(monday("10:10"))
        }),
        to_log_record(&SkippedLines {
            file_id: "f".into(),
            reason: "unknown_type".into(),
            record_type: "novel".into(),
            lines: 3,
            ..SkippedLines::at(monday("10:10"))
        }),
    ]);
    server.send_records("laptop", records);

    let s2 = |id, at| call(id, time(at), "s2", "blog");
    let desktop = [
        Request { input_tokens: 2_000_000, ..s2("late", "2026-08-12T23:30:00Z") },
        Request { model: "mystery".into(), ..s2("unpriced", "2026-08-12T23:40:00Z") },
    ];
    server.send_records("desktop", desktop.iter().map(to_log_record).collect());

    let first = json!({
        "request_id": "first", "session.id": "s1", "model": "claude-opus-5",
        "input_tokens": 1_000_000, "cost_usd": 6.0, "duration_ms": 2000, "ttft_ms": 500,
    });
    let failed = json!({"request_id": "failed", "session.id": "s1", "status_code": 529});
    server.send_events(&[
        claude_event("api_request", monday("09:10"), first),
        claude_event("api_error", monday("09:20"), failed),
    ]);

    let counter = |name: &str, value: u32, mut labels: Value| {
        labels["session.id"] = "s1".into();
        let at = monday("10:00").as_nanosecond().to_string();
        let point =
            json!({"timeUnixNano": at, "asDouble": value, "attributes": attributes(&labels)});
        let sum = json!({"aggregationTemporality": 1, "isMonotonic": true, "dataPoints": [point]});
        json!({"name": format!("claude_code.{name}"), "sum": sum})
    };
    let metrics = [
        counter("lines_of_code.count", 40, json!({"type": "added"})),
        counter("lines_of_code.count", 7, json!({"type": "removed"})),
        counter("commit.count", 2, json!({})),
        counter("pull_request.count", 1, json!({})),
        counter("code_edit_tool.decision", 3, json!({"decision": "accept"})),
        counter("code_edit_tool.decision", 1, json!({"decision": "reject"})),
        counter("active_time.total", 90, json!({"type": "cli"})),
    ];
    let request = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]});
    assert_eq!(server.send_json("metrics", &request), json!({}));
}

#[test]
fn every_dashboard_draws_on_an_empty_ledger() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    draw_every_dashboard(&server);
    Dashboard::open(&server, "overview", week())
        .shows("Limits", &[])
        .shows("What you pay for", &["* | 0"])
        .shows("In this range", &["- | - | 0 | 0 | 0"]);
}

#[test]
fn every_panel_shows_the_known_figures() {
    let sandbox = Sandbox::new();
    sandbox.write("tokenledger/config.toml", "plan_price = 8\nrenewal_day = 8\ntimezone = 'UTC'");
    // The machine's own zone must not move any range.
    let server = sandbox.start(sandbox.command(&["serve"]).env("TZ", "America/New_York"));
    send_known_history(&server);
    let open = |name| Dashboard::open(&server, name, week());
    let (monday, wednesday) = ("2026-08-10 00:00:00", "2026-08-12 00:00:00");
    let on = |day: &str, rest: &str| format!("{day} | {rest}");
    let by_model = [
        &*on(monday, "claude-haiku-4-5 | 1"),
        &on(monday, "claude-opus-5 | 8"),
        &on(wednesday, "claude-opus-5 | 10"),
    ];
    let sessions = [
        "s2 | blog | main | claude-code | 2026-08-12 23:30:00 | desktop | 600 | 2 | 2000000 | 0 | 0 | 10 | s2 | 1786577340000 | 1786578059999",
        "A first look | shop | main | claude-code | 2026-08-10 09:10:00 | laptop | 3600 | 3 | 1000000 | 0.3333 | 0.1111 | 9 | ...",
    ];

    open("overview")
        .shows("In this range", &["19 | +280% | 5 | 2 | 1"])
        .shows("Value by model", &by_model)
        .shows("Top projects", &["blog | 10 | blog", "shop | 9 | shop"])
        .shows(
            "Top sessions",
            &[
                "s2 | blog | main | claude-code | 2026-08-12 23:30:00 | 10 | ...",
                "A first look | shop | main | claude-code | 2026-08-10 09:10:00 | 9 | ...",
            ],
        )
        .shows("Accounts nearest a limit", &[])
        .shows("Top machines", &[]);
    // As in `report`, a period is not compared with one in which the history begins.
    Dashboard::open(&server, "overview", (week().0, time("2026-08-18T00:00:00Z")))
        .shows("In this range", &["19 | - | ..."]);
    open("overview")
        .in_zone("Asia/Tokyo")
        .choose("machine", &["desktop"])
        .shows("Value by model", &["2026-08-13 00:00:00 | claude-opus-5 | 10"]);

    Dashboard::open(&server, "overview", (week().0, time("2026-08-11T00:00:00Z"))).shows(
        "Value by model",
        &["2026-08-10 09:00:00 | claude-opus-5 | 8", "2026-08-10 10:00:00 | claude-haiku-4-5 | 1"],
    );

    let week_row = |day: &str, hours: &[(usize, &str)]| {
        let mut cells = ["-"; 24];
        hours.iter().for_each(|(hour, usd)| cells[*hour] = usd);
        on(day, &cells.join(" | "))
    };
    open("limits")
        .shows(
            "Value by block",
            &[
                "2026-08-10 09:00:00 | Hit the limit | 8",
                "2026-08-10 10:00:00 | Beyond the plan | 1",
                "2026-08-12 23:00:00 | Within the limit | 10",
            ],
        )
        .shows("Limit hits", &["2026-08-10 10:00:00 | five-hour | 14400 | shop"])
        .shows("The official meter", &["2026-08-10 10:00:00 | Limit hit | 1"]);

    open("sessions")
        .shows("Sessions in the range", &["2 | 9.5 | 10 | 1500000 | 0.0526"])
        .shows(
            "Main threads and subagents",
            &[
                &on(monday, "Main thread | 8"),
                &on(monday, "Subagents | 1"),
                &on(wednesday, "Main thread | 10"),
            ],
        )
        .shows(
            "Value by hour of the week",
            &[&week_row("Mon", &[(9, "8"), (10, "1")]), &week_row("Wed", &[(23, "10")])],
        )
        .shows("Sessions", &sessions);

    open("tools")
        .shows("Skills", &["review | 1 | 1 | 5"])
        .shows("MCP servers", &["tracker | 1 | 1 | 3"])
        .shows("Subagent types", &["Explore | 1 | 1 | 1"])
        .shows("Value by skill", &[&on(monday, "review | 5")])
        .shows("Tool calls", &["get_issue | tracker | 1 | 60000 | 60000 | 1"]);

    open("session")
        .choose("session", &["shop · main · Aug 10, 09:10 · A first look"])
        .shows("This session", &["9 | shop | main | 2026-08-10 09:10:00 | 3600 | 3 | 0.3333 | All of it | s1 | ..."])
        .shows("Value so far", &["* | 5", "* | 8", "2026-08-10 10:10:00 | 9"])
        .shows(
            "Context size per request",
            &[
                "2026-08-10 09:10:00 | 1000000 | - | -",
                "2026-08-10 09:40:00 | 1000000 | - | -",
                "2026-08-10 09:50:00 | - | - | 1100000",
                "2026-08-10 10:10:00 | - | 1000000 | -",
            ],
        )
        .shows("Value by model", &["claude-opus-5 | 8 | *", "claude-haiku-4-5 | 1 | *"])
        .shows("Value by subagent", &["Main thread | 8 | *", "Explore | 1 | *"])
        .shows("The client's own accounting", &["9.5 | - | 40 | -"])
        .shows(
            "Every request",
            &[
                "2026-08-10 09:10:00 | claude-opus-5 | Main thread | 1000000 | 0 | 0 | 0 | 2000 | 6 | 5",
                "2026-08-10 09:40:00 | claude-opus-5 | Main thread | 0 | 1000000 | 0 | 100000 | - | - | 3",
                "2026-08-10 10:10:00 | claude-haiku-4-5 | Explore | 1000000 | 0 | 0 | 0 | - | - | 1",
            ],
        );

    open("models")
        .shows("Tokens and cache", &["5000000 | 1000000 | 0 | 100000 | 0.1667 | 4.5"])
        .shows(
            "Models",
            &[
                "claude-opus-5 | default | 3 | 4100000 | 0.25 | 4.5 | 4.3902 | 2000 | 2000 | 18 | ...",
                "claude-haiku-4-5 | default | 1 | 1000000 | 0 | 0 | 1 | - | - | 1 | ...",
                "mystery | default | 1 | 1000000 | 0 | - | - | - | - | - | ...",
            ],
        )
        .shows("Value by model", &by_model)
        .shows(
            "Value by token class",
            &[&on(monday, "0.5 | 0 | 6 | 2.5"), &on(wednesday, "0 | 0 | 10 | 0")],
        )
        .shows("Cache hit rate", &[&on(monday, "0.3333"), &on(wednesday, "0")])
        .shows("Latency by model", &[&on(monday, "claude-opus-5 | 2000")])
        .shows("Time to the first token", &[&on(monday, "claude-opus-5 | 500")])
        .shows("Error rate", &[&on(monday, "overloaded | 0.25")])
        .shows("Errors by cause", &["overloaded | 1 | 0.1667"])
        .shows("Value by effort", &["(none) | 14 | *", "high | 5 | *"]);
    open("models").choose("model", &["claude-haiku-4-5"]).shows("Errors by cause", &[]);

    open("projects")
        .shows("Value by project", &[&on(monday, "shop | 9"), &on(wednesday, "blog | 10")])
        .shows(
            "Projects",
            &[
                "blog | default | 1 | 0 | 2026-08-12 23:40:00 | 10 | blog",
                "shop | default | 1 | 0.3333 | 2026-08-10 10:10:00 | 9 | shop",
            ],
        )
        .shows("Branches", &["main | blog | 10", "main | shop | 9"])
        // The $10 of `s2`, which reports no activity, is in neither ratio.
        .shows("What came of it", &["2 | 4.5 | 1 | 9 | 40 | 7 | 0.75 | 90"])
        .shows("Lines changed", &[&on(monday, "40 | 7")])
        .shows("Activity by project", &["shop | 2 | 4.5 | 1 | 9 | 40 | 7 | 0.75 | 90 | shop"]);

    let at = |day: &str, rest: &str| {
        on(&time(&format!("2026-{day}:00Z")).as_millisecond().to_string(), rest)
    };
    open("plan")
        .shows("Billing cycle", &["18 | 8 | 2.25 | Aug 10 | - | Sep 08"])
        .shows(
            "Value so far, and where it is heading",
            &[
                &at("08-08T00:00", "0 | - | 8 | - | -"),
                &at("08-10T00:00", "0 | - | - | - | -"),
                &at("08-10T10:00", "3.3333 | - | - | 0.4167 | 3.3333"),
                &at("08-11T00:00", "8 | - | - | 1 | -"),
                &at("08-12T00:00", "8 | - | - | 1 | -"),
                &at("08-13T00:00", "18 | - | - | 1 | -"),
                &at("09-08T00:00", "18 | - | 8 | - | -"),
            ],
        )
        .shows(
            "Billing cycles",
            &["2026-08-08 to 2026-09-07 | default | - | 8 | 4 | 1 | 2026-08-10 | 2.25 | 18 | 1"],
        );

    open("machines")
        .choose("machine", &["laptop", "desktop"])
        .shows("Machines now", &["0 | 0 | 0 | 2"])
        .shows("Data quality", &["5 | 0.2 | 0.8 | 0 | 1 | 1"])
        .shows(
            "Machines",
            &[
                "desktop | unwatched | default | opus-5, mystery | 1 | 2026-08-12 23:40:00 | * | 0.5263 | 10 | desktop",
                "laptop | unwatched | default | opus-5, haiku-4-5 | 1 | 2026-08-10 10:10:00 | * | 0.4737 | 9 | laptop",
            ],
        )
        .shows("Value by machine", &[&on(monday, "laptop | 9"), &on(wednesday, "desktop | 10")])
        .shows(
            "Requests by source",
            &[
                &on(monday, "Both | 1"),
                &on(monday, "Transcript only | 2"),
                &on(wednesday, "Transcript only | 2"),
            ],
        )
        .shows("Unpriced models", &["mystery | 1 | 1000000"])
        .shows("Our value against the client's cost", &["claude-opus-5 | 1 | 5 | 6"])
        .shows("Lines not understood", &["laptop | novel | 3"]);

    draw_every_dashboard(&server);
}

#[test]
fn the_overview_adapts_to_a_key_and_to_a_team() {
    let sandbox = Sandbox::new();
    sandbox.write("tokenledger/config.toml", "billing = 'metered'");
    let server = sandbox.serve();
    let now = Timestamp::now();
    let last_month = now.to_zoned(TimeZone::UTC).first_of_month().unwrap().yesterday().unwrap();
    let calls =
        [call("now", now, "s1", "shop"), call("then", last_month.timestamp(), "s2", "shop")];
    server.send_records("laptop", calls.iter().map(to_log_record).collect());

    let mut seats = Plan::new();
    for (account, percent) in [("one", 30.0), ("other", 85.5)] {
        seats.sign_in(30.0, account, account);
        seats.add(&Request { session_id: account.into(), ..seats.request(20.0, 2.0) });
        seats.read(1.0, account, "five_hour", percent, -240.0);
    }
    seats.read(3.0 * DAY, "one", "seven_day", 16.0, -DAY);
    seats.sign_in(4.0 * DAY, "one", "one");
    seats.add(&LimitHit {
        session_id: "one".into(),
        kind: "seven_day_opus".into(),
        resets_at: Some(seats.ago(-DAY)),
        ..LimitHit::at(seats.ago(10.0))
    });
    let yesterday = (seats.ago(2.0 * DAY), seats.ago(DAY));
    seats.send_to("crew", &sandbox, &server);
    sandbox.say("workspace set crew --kind team");

    let range = (now - SignedDuration::from_hours(24), now + SignedDuration::from_hours(1));
    let open = |name| Dashboard::open(&server, "overview", range).choose("workspace", &[name]);
    open("default")
        .shows("Limits", &[])
        .shows("What you pay for", &["* | 5", "Spend today | 5", "Spend last month | 5"])
        .shows("Top machines", &[]);
    Dashboard::open(&server, "plan", range)
        .choose("workspace", &["default"])
        .shows("Billing cycle", &[]);
    // The meter stands where it was last read, from one end of a past range to the other.
    Dashboard::open(&server, "limits", yesterday).shows("The official meter", &["* | * | 0.16"; 2]);
    // One model's limit, used up, is nearer than the other account's 85%.
    let gauges = open("crew").rows("Limits");
    assert!(gauges[2][0].contains(": Opus weekly limit · Used up · Resets at "), "{gauges:?}");
    open("crew")
        .shows("Accounts nearest a limit", &["* | 0.3 | 1 | *", "* | 0.85 | - | *"])
        .shows("Top machines", &["* | 4 | *"]);
    let (_, account) = open("crew").options("account").pop().unwrap();
    open("crew").choose("account", &[&account]).shows("In this range", &["2 | ..."]);
}

/// The browser's checks compare these dashboards with the reports, on a larger company.
fn a_teams_days_are_those_of_its_workspace(sandbox: Sandbox) {
    let server = sandbox.serve();
    sandbox.say("workspace create crew --kind team --timezone Asia/Tokyo");
    let roster = "email,name,team,seat\na@example.com,Person 1,it's,none\nb@example.com,Person 2,Web,standard";
    sandbox.write("roster.csv", roster);
    sandbox.say("roster import roster.csv");
    sandbox.say("roster seat standard --price 31");
    let token = sandbox.say("token create collector --relay --workspace crew");
    // In Tokyo the first is in August, and the last in September.
    for (id, at, usd) in [("a", "07-31T16", 5), ("b", "08-12T00", 10), ("c", "08-31T16", 20)] {
        let values = json!({
            "request_id": id, "session.id": id, "model": "claude-opus-5",
            "input_tokens": 200_000 * usd, "user.email": "a@example.com",
        });
        let event = claude_event("api_request", time(&format!("2026-{at}:00:00Z")), values);
        assert_eq!(server.send_as(&token, &logs_request(json!({}), &[event])), 200);
    }
    let of_an_agent = json!({"tokenledger.owner": "a subscriber"});
    assert_eq!(server.send_json("logs", &telemetry("own", of_an_agent)), json!({}));
    assert_eq!(server.text("SELECT owner FROM usage WHERE workspace = 'default'"), "a subscriber");

    let august = (time("2026-08-01T00:00:00Z"), time("2026-09-01T00:00:00Z"));
    let open = |name| Dashboard::open(&server, name, august);
    open("people")
        .shows("Spend", &["46 | 31 | 15 | 0 | 0 | 0"])
        .shows("Spend by team", &["Web | 0 | 31 | 0 | 31 | *", "it's | 2 | 0 | 15 | 15 | *"])
        .shows("Idle seats", &["Person 2 | * | Web | standard | 31"]);
    let table = "Chargeback for ${month:text} by ${by:text}";
    open("chargeback").choose("month", &["2026-08"]).choose("by", &["person"]).shows(
        table,
        &["Person 2 | crew | 0 | 31 | 0 | 0 | 31", "Person 1 | crew | 2 | 0 | 15 | 0 | 15"],
    );

    let names = |dashboard: Dashboard<'_>| {
        Vec::from_iter(dashboard.options("person").into_iter().map(|it| it.1))
    };
    assert_eq!(names(open("models")), ["Person 1", "Person 2"]);
    assert_eq!(names(open("models").choose("team", &["it's"])), ["Person 1"]);
    open("overview").choose("team", &["it's"]).shows("In this range", &["30 | ..."]);
    open("overview").choose("person", &["Person 2"]).shows("In this range", &["- | ..."]);

    // An agent's owner adds to the value, and not to the head count.
    let values = json!({
        "request_id": "d", "session.id": "d", "model": "claude-opus-5", "input_tokens": 200_000,
    });
    let event = claude_event("api_request", time("2026-08-13T00:00:00Z"), values);
    let of_a_job = json!({"tokenledger.owner": "nightly"});
    assert_eq!(server.send_as(&token, &logs_request(of_a_job, &[event])), 200);
    let owners = "SELECT uniqExact(owner) FROM usage WHERE workspace = 'crew' AND owner != ''";
    assert_eq!(server.text(owners), "2");
    open("people").shows("People in the range", &["2 | 1 | * | * | * | 16"]);
}

#[test]
fn awkward_names_filter_exactly() {
    let names = [
        "it's",
        "say \"hi\"",
        r"C:\new",
        r"ends\",
        "项目 проект",
        "50%25 + a,b",
        "(none)",
        "",
        "$__toTime ${model}",
        "x') OR 1 --",
    ];
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    for (index, name) in (1..).zip(names) {
        let (id, at) = (format!("r{index}"), week().0 + SignedDuration::from_hours(index));
        let input_tokens = 200_000 * index as u64;
        let request = Request { input_tokens, ..call(&id, at, &id, "shop") };
        server.send_records(name, vec![to_log_record(&request)]);
        let failed = json!({"request_id": id, "session.id": id, "model": "claude-opus-5", "status_code": 529});
        server.send_events(&[claude_event("api_error", at, failed)]);
    }

    let open = |name| Dashboard::open(&server, name, week());
    // No name sorts first, so it is the "(none)" that gets chosen.
    for (usd, name) in (1..).zip(names).filter(|(_, name)| *name != "(none)") {
        let label = if name.is_empty() { "(none)" } else { name };
        open("machines")
            .choose("machine", &[label])
            .shows("Value by machine", &[&format!("* | {label} | {usd}")]);
    }
    open("machines").shows(
        "Value by machine",
        &[
            "* | $__toTime ${model} | 9",
            "* | (none) | 15",
            "* | 50%25 + a,b | 6",
            "* | other | 10",
            "* | x') OR 1 -- | 10",
            "* | 项目 проект | 5",
        ],
    );
    open("models")
        .choose("machine", &names[..4])
        .choose("model", &["claude-opus-5"])
        .choose("workspace", &["default"])
        .shows("Models", &["claude-opus-5 | default | 4 | 2000000 | ..."])
        .shows("Errors by cause", &["overloaded | 4 | 0.5"]);
}
