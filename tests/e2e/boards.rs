//! Every board's queries, on an empty ledger and on one whose figures were worked out by hand.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::to_log_record;
use tokenledger_proto::records::{Compaction, CostSummary, LimitHit, Request, SkippedLines};

use crate::support::grafana::{Board, board_names};
use crate::support::otlp::{attributes, claude_event, time};
use crate::support::{Sandbox, Server};

/// Monday to Sunday.
fn week() -> (Timestamp, Timestamp) {
    (time("2026-08-10T00:00:00Z"), time("2026-08-17T00:00:00Z"))
}

fn draw_every_board(server: &Server) {
    let mut variables = Vec::new();
    for name in board_names() {
        let board = Board::open(server, &name, week());
        board.list_all_options(&mut variables);
        board.draw_all();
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
        call("before", time("2026-08-05T09:00:00Z"), "s0", "shop"),
        Request { effort: "high".into(), ..s1("first", "09:10") },
        Request {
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
fn every_board_draws_on_an_empty_ledger() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    draw_every_board(&server);
    Board::open(&server, "overview", week())
        .shows("Am I about to hit the limit?", &["- | - | - | - | 0 | 0"])
        .shows("What is using it?", &["- | - | - | -"])
        .shows("Is anything missing?", &["- | - | 0 | 0"]);
}

#[test]
fn every_panel_shows_the_known_figures() {
    let sandbox = Sandbox::new();
    sandbox.write("tokenledger/config.toml", "plan_price = 8\nrenewal_day = 8\ntimezone = 'UTC'");
    // The machine's own zone must not move any range.
    let server = sandbox.start(sandbox.command(&["serve"]).env("TZ", "America/New_York"));
    send_known_history(&server);
    let open = |name| Board::open(&server, name, week());
    let (monday, wednesday) = ("2026-08-10 00:00:00", "2026-08-12 00:00:00");
    let on = |day: &str, rest: &str| format!("{day} | {rest}");
    let by_model = [
        &*on(monday, "claude-haiku-4-5 | 1"),
        &on(monday, "claude-opus-5 | 8"),
        &on(wednesday, "claude-opus-5 | 10"),
    ];
    let sessions = [
        "s2 | blog | desktop | 2026-08-12 23:30:00 | 600 | 2 | 2000000 | 0 | 0 | 10 | s2 | 1786577340000 | 1786578060000",
        "s1 | shop | laptop | 2026-08-10 09:10:00 | 3600 | 3 | 1000000 | 0.3333 | 0.1111 | 9 | ...",
    ];

    open("overview")
        .shows("Am I about to hit the limit?", &["* | * | - | * | 1 | 0"])
        .shows("What is using it?", &["19 | +280% | blog | 0.5263"])
        .shows("Is the plan worth it?", &["18 | 2.25 | - | 5"])
        .shows("Is anything missing?", &["0.2 | 0 | 1 | 2"])
        .shows("Value by model", &by_model)
        .shows("Top projects", &["blog | 10", "shop | 9"])
        .shows("Top sessions", &sessions);
    open("overview")
        .in_zone("Asia/Tokyo")
        .choose("machine", &["desktop"])
        .shows("Value by model", &["2026-08-13 00:00:00 | claude-opus-5 | 10"]);

    Board::open(&server, "overview", (week().0, time("2026-08-11T00:00:00Z"))).shows(
        "Value by model",
        &["2026-08-10 09:00:00 | claude-opus-5 | 8", "2026-08-10 10:00:00 | claude-haiku-4-5 | 1"],
    );

    let week_row = |day: &str, hours: &[(usize, &str)]| {
        let mut cells = ["-"; 24];
        hours.iter().for_each(|(hour, usd)| cells[*hour] = usd);
        on(day, &cells.join(" | "))
    };
    open("limits")
        .shows("The open block", &["default | 5 | 1 | ..."])
        .shows(
            "Value by block",
            &[
                "2026-08-10 09:00:00 | Hit the limit | 8",
                "2026-08-10 10:00:00 | Beyond the plan | 1",
                "2026-08-12 23:00:00 | Within the limit | 10",
            ],
        )
        .shows(
            "Past blocks",
            &[
                "2026-08-12 23:00:00 | 2026-08-13 04:00:00 | default | 2 | 3000000 | - | 10 | ...",
                "2026-08-10 09:00:00 | 2026-08-10 14:00:00 | default | 2 | * | 8 | 8 | ...",
            ],
        )
        .shows("Limit hits", &["2026-08-10 10:00:00 | five-hour | 14400 | shop"])
        .shows(
            "Value by hour of the week",
            &[&week_row("Mon", &[(9, "8"), (10, "1")]), &week_row("Wed", &[(23, "10")])],
        );

    open("sessions")
        .shows("Sessions in the range", &["2 | 9.5 | 10 | 1500000 | 0.0526"])
        .shows(
            "Main threads and subagents",
            &[
                &on(monday, "Main threads | 8"),
                &on(monday, "Subagents | 1"),
                &on(wednesday, "Main threads | 10"),
            ],
        )
        .shows("Value by subagent type", &["Explore | 1"])
        .shows("Sessions", &sessions);

    open("session")
        .choose("session", &["shop s1"])
        .shows("This session", &["shop | 9 | 3 | 3600 | 1000000 | 0.3333 | s1 | ..."])
        .shows(
            "Context size per request",
            &[
                "2026-08-10 09:10:00 | 1000000 | - | -",
                "2026-08-10 09:40:00 | 1000000 | - | -",
                "2026-08-10 09:50:00 | - | - | 1100000",
                "2026-08-10 10:10:00 | - | 1000000 | -",
            ],
        )
        .shows("Value by model", &["claude-opus-5 | 8", "claude-haiku-4-5 | 1"])
        .shows("Value by subagent", &["main thread | 8", "Explore | 1"])
        .shows("The client's own accounting", &["9.5 | - | 40 | -"])
        .shows(
            "Every request",
            &[
                "2026-08-10 09:10:00 | claude-opus-5 | main thread | 1000000 | 0 | 0 | 0 | 2000 | 6 | 5",
                "2026-08-10 09:40:00 | claude-opus-5 | main thread | 0 | 1000000 | 0 | 100000 | - | - | 3",
                "2026-08-10 10:10:00 | claude-haiku-4-5-20251001 | Explore | 1000000 | 0 | 0 | 0 | - | - | 1",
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
        .shows("Latency", &[&on(monday, "2000 | 2000 | 500")])
        .shows("Errors", &[&on(monday, "overloaded | 1")])
        .shows("Value by effort", &["(none) | 14", "high | 5"]);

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
        .shows("Activity", &["40 | 7 | 2 | 1 | 0.75 | 90"])
        .shows("Lines changed", &[&on(monday, "40 | 7")])
        .shows("Activity by project", &["shop | 40 | 7 | 2 | 1 | 0.75 | 90 | shop"]);

    open("plan")
        .shows("This billing cycle", &["5 | 8 | 0.625 | - | ..."])
        .shows(
            "Value so far in each cycle",
            &[
                &on(monday, "default: beyond the plan | 1"),
                &on(monday, "default: price | 8"),
                &on(monday, "default: value | 8"),
                &on(wednesday, "default: beyond the plan | 1"),
                &on(wednesday, "default: price | 8"),
                &on(wednesday, "default: value | 18"),
            ],
        )
        .shows(
            "Billing cycles",
            &["2026-08-08 to 2026-09-07 | default | - | 8 | 4 | 1 | 2026-08-10 | 2.25 | 18 | 1"],
        );

    open("machines")
        .choose("machine", &["laptop", "desktop"])
        .shows("Data quality", &["5 | 0.2 | 0.8 | 0 | 1 | 1"])
        .shows(
            "Machines",
            &[
                "desktop | default | opus-5, mystery | 1 | unwatched | 2026-08-12 23:40:00 | * | 0.5263 | 10 | desktop",
                "laptop | default | opus-5, haiku-4-5 | 1 | unwatched | 2026-08-10 10:10:00 | * | 0.4737 | 9 | laptop",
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

    draw_every_board(&server);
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
        let failed = json!({"request_id": id, "session.id": id, "status_code": 529});
        server.send_events(&[claude_event("api_error", at, failed)]);
    }

    let open = |name| Board::open(&server, name, week());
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
        .shows("Errors", &["* | overloaded | 4"]);
}
