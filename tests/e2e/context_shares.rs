//! What filled a session's context, held against sessions whose every token is accounted for.

#[path = "context_shares/script.rs"]
mod script;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::script::{HAIKU, OPUS, SCREENSHOT, SONNET, Script, Thread, UNPRICED};
use crate::support::grafana::Dashboard;
use crate::support::otlp::time;
use crate::support::{Sandbox, Server, on_both_back_ends};

on_both_back_ends!(each_share_is_near_the_truth_and_they_add_up);

type Shape = fn(&mut Script, &mut Thread);
type Dollars = BTreeMap<String, f64>;

/// Of a session's prompt value, which is less than its whole value.
const TOLERANCE: f64 = 0.1;
const SEEDS: u64 = 3;
const SHAPES: [(&str, Shape); 12] = [
    ("plain", |script, main| turns(script, main, 6, |_, _, _| {})),
    ("parallel", parallel),
    ("compacted", compacted),
    ("pasted", |script, main| {
        turns(script, main, 6, |script, main, nth| {
            if nth == 1 {
                script.step(main, &["Grep"]);
                script.turn(main, 40_000, 2);
            }
        });
    }),
    ("images", |script, main| {
        turns(script, main, 5, |script, main, _| {
            (0..3).for_each(|_| script.step(main, &[SCREENSHOT, "Bash", SCREENSHOT]));
        });
    }),
    ("misses", |script, main| {
        turns(script, main, 8, |_, main, nth| main.cached = [0, main.prefix()][nth % 2]);
    }),
    ("models", |script, main| {
        turns(script, main, 8, |_, main, nth| match nth {
            2 => main.switch(SONNET, 80),
            5 => main.switch(OPUS, 125),
            _ => {}
        });
    }),
    ("tiers", |script, main| {
        main.model = HAIKU;
        turns(script, main, 12, |_, _, _| {});
    }),
    ("cleared", |script, main| {
        turns(script, main, 14, |_, main, _| {
            if main.size() > 80_000 {
                main.clear_results(3);
            }
        });
    }),
    ("rewound", |script, main| {
        turns(script, main, 6, |script, main, nth| {
            if nth % 2 == 1 {
                let mut abandoned = main.clone();
                script.prompt(&mut abandoned, 100);
                (0..12).for_each(|_| script.step(&mut abandoned, &["mcp__tracker__search"]));
            }
        });
    }),
    ("thinking", |script, main| {
        script.thinking = 4000;
        turns(script, main, 10, |_, main, _| main.drop_thinking());
    }),
    ("subagents", subagents),
];

fn turns(
    script: &mut Script,
    main: &mut Thread,
    count: usize,
    then: fn(&mut Script, &mut Thread, usize),
) {
    for nth in 0..count {
        let (tokens, steps) = (script.rng.u64(30..600), script.rng.usize(2..10));
        script.turn(main, tokens, steps);
        then(script, main, nth);
    }
}

fn parallel(script: &mut Script, main: &mut Thread) {
    script.parallel = 5;
    turns(script, main, 5, |_, _, _| {});
}

fn compacted(script: &mut Script, main: &mut Thread) {
    script.parallel = 2;
    turns(script, main, 14, |script, main, _| {
        if main.size() > 90_000 {
            script.step(main, &["Bash"]);
            script.compact(main);
            script.step(main, &[]);
        }
    });
}

/// Two work beside the main thread, and the client makes requests of its own.
fn subagents(script: &mut Script, main: &mut Thread) {
    script.side_request();
    script.turn(main, 200, 5);
    let mut helpers = [Thread::new(SONNET, "a1", 9000), Thread::new(OPUS, "a2", 14_000)];
    helpers.iter_mut().for_each(|helper| script.prompt(helper, 400));
    for nth in 0..15 {
        script.step(&mut helpers[0], &["Grep", "Read"]);
        script.step(main, &["Edit"]);
        script.step(&mut helpers[1], &["Bash"]);
        if nth % 4 == 0 {
            script.side_request();
        }
    }
    script.turn(main, 200, 5);
}

fn play(id: &str, seed: u64, start: Timestamp, shape: Shape) -> Script {
    let mut script = Script::new(format!("{id}-{seed}"), seed, start);
    let mut main = Thread::new(OPUS, "", script.rng.u64(12_000..45_000));
    shape(&mut script, &mut main);
    script
}

fn write_transcripts(sandbox: &Sandbox, script: &Script) {
    for (agent, lines) in &script.lines {
        let below =
            if agent.is_empty() { String::new() } else { format!("/subagents/agent-{agent}") };
        let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
        sandbox.write(format!("claude/projects/-CANARY-shop/{}{below}.jsonl", script.id), text);
    }
}

fn export(sandbox: &Sandbox, server: &Server) {
    sandbox.run(&["export", "--endpoint", &server.url("http")]);
}

/// Leaves out the files unless `estimate` has some. Gives the largest error.
#[track_caller]
fn assert_near(id: &str, estimate: &Dollars, truth: &Dollars) -> f64 {
    let is_file = |source: &&String| source.starts_with("file ");
    let total = |all: &Dollars| all.iter().filter(|it| !is_file(&it.0)).map(|it| it.1).sum::<f64>();
    let (whole, has_files) = (total(truth), estimate.keys().any(|it| is_file(&it)));
    assert!((total(estimate) - whole).abs() < 1e-6 * whole, "{id}: {estimate:?} is not ${whole}");
    let sources = truth.keys().chain(estimate.keys()).filter(|it| has_files || !is_file(it));
    let error =
        |it| (estimate.get(it).unwrap_or(&0.0) - truth.get(it).unwrap_or(&0.0)).abs() / whole;
    let worst = sources.map(error).fold(0.0, f64::max);
    assert!(worst < TOLERANCE, "{id} is off by {worst}:\n{estimate:?}\n{truth:?}");
    worst
}

fn each_share_is_near_the_truth_and_they_add_up(sandbox: Sandbox) {
    let (server, start) = (sandbox.serve(), time("2026-11-03T09:00:00Z"));
    let seeded = |(id, shape): (&str, Shape)| {
        Vec::from_iter((0..SEEDS).map(|seed| play(id, seed, start, shape)))
    };
    let mut scripts = Vec::from_iter(SHAPES.into_iter().flat_map(seeded));
    scripts.iter().for_each(|script| write_transcripts(&sandbox, script));
    export(&sandbox, &server);
    // The first seed has telemetry too, and these have nothing else.
    let alone: [(_, Shape); 3] =
        [("otel-parallel", parallel), ("otel-compacted", compacted), ("otel-subagents", subagents)];
    scripts.extend(alone.into_iter().flat_map(seeded));
    for script in scripts.iter().filter(|it| it.id.ends_with("-0") || it.id.starts_with("otel")) {
        server.send_events(&script.events);
    }

    let rows = server.rows(
        "SELECT session_id, trim(concat(kind, ' ', if(kind = 'prefix', if(is_subagent, 'subagents', 'main'), name))) AS source,
           sum(value_usd) AS usd
         FROM context_shares_between(since = '2026-01-01', until = '2027-01-01', filters = map()) GROUP BY ALL",
    );
    for script in &scripts {
        let its = rows.iter().filter(|row| row["session_id"] == script.id);
        let share =
            |row: &Value| (row["source"].as_str().unwrap().into(), row["usd"].as_f64().unwrap());
        let worst = assert_near(&script.id, &its.map(share).collect(), &script.truth);
        println!("{}: {:.1}%", script.id, 100.0 * worst);
    }
    assert!(!server.dump().contains("CANARY"));
}

#[test]
fn an_upgraded_exporter_sends_its_tool_calls_again_but_not_its_requests() {
    let sandbox = Sandbox::new();
    write_transcripts(&sandbox, &play("old", 1, time("2026-11-03T09:00:00Z"), parallel));
    let server = sandbox.serve();
    export(&sandbox, &server);
    let said = || sandbox.remarks(&format!("export --endpoint {}", server.url("http")));
    assert!(said().contains("Nothing new"));

    let files = walkdir::WalkDir::new(sandbox.path("tokenledger")).into_iter().flatten();
    let journal = files.filter(|it| it.file_name() == "journal").last().unwrap().into_path();
    let mut bytes = std::fs::read(&journal).unwrap();
    // The last version that measured no results.
    bytes["tokenledger state\n".len()] = 4;
    std::fs::write(journal, bytes).unwrap();
    let said = said();
    assert!(said.contains(" 0 new requests") && !said.contains("damaged"), "{said}");
}

fn reported(report: &str) -> (Dollars, Value) {
    let context = serde_json::from_str::<Value>(report).unwrap()["context"].take();
    let rows = ["shares", "files"].iter().flat_map(|list| context[list].as_array().unwrap());
    let share = |row: &Value| {
        let [kind, name, path] = ["kind", "name", "path"].map(|key| row[key].as_str());
        let source = format!("{} {}", kind.unwrap_or("file"), name.or(path).unwrap_or("unnamed"));
        (source.trim().to_owned(), row["value_usd"].as_f64().unwrap_or(0.0))
    };
    (rows.map(share).collect(), context)
}

#[test]
fn reports_dashboards_and_insights_show_the_shares() {
    let sandbox = Sandbox::new();
    let start = Timestamp::now() - SignedDuration::from_hours(72);
    let mut script = Script::new("long".into(), 7, start);
    let mut main = Thread::new(OPUS, "", 20_000);
    parallel(&mut script, &mut main);
    script.step(&mut main, &["mcp__tracker__search"; 12]);
    script.step(&mut main, &[]);
    let first_day = script.truth.clone();
    script.now += SignedDuration::from_hours(36);
    let second_day = script.now.strftime("%F").to_string();
    main.cached = 0;
    script.turn(&mut main, 50, 0);
    (0..45).for_each(|_| script.step(&mut main, &["Edit"]));
    let unpriced = play("unpriced", 1, start, |script, main| {
        main.model = UNPRICED;
        script.turn(main, 100, 6);
    });
    [&script, &unpriced].into_iter().for_each(|script| write_transcripts(&sandbox, script));
    let server = sandbox.serve();
    export(&sandbox, &server);
    let report =
        |more: &[&str]| sandbox.run(&[&["report", "session", "--timezone", "UTC"], more].concat());

    let (shares, context) = reported(&report(&["long", "--json"]));
    assert!(shares.contains_key("file src/CANARY-0.rs"), "{shares:?}");
    assert_near("long", &shares, &script.truth);
    assert_eq!(context["is_estimate"], true);
    assert!(context["prompt_tokens"].as_u64().unwrap().abs_diff(script.prompt_tokens) < 10);
    let file = context["files"][0].clone();
    let dearest_file = format!("file {}", file["path"].as_str().unwrap());
    assert_eq!(file["repeats"], file["calls"].as_u64().unwrap() - 1);

    // The second day pays for what the first put in the context.
    let gained = |(source, usd): (&String, &f64)| {
        (source.clone(), usd - first_day.get(source).unwrap_or(&0.0))
    };
    let (later, _) = reported(&report(&["long", "--json", "--since", &second_day]));
    assert_near("the second day", &later, &script.truth.iter().map(gained).collect());

    let text = report(&["long"]);
    for part in ["(estimates)", "Fixed prefix", "MCP tracker", "All prompts", "src/CANARY-0.rs"] {
        assert!(text.contains(part), "{part} in\n{text}");
    }
    assert!(!report(&["long", "--no-names"]).contains("CANARY-0"));

    let (_, context) = reported(&report(&["unpriced", "--json"]));
    assert!(context["prompt_usd"].is_null() && context["shares"][0]["value_usd"].is_null());
    assert!(context["prompt_tokens"].as_u64().unwrap().abs_diff(unpriced.prompt_tokens) < 10);

    let range = (start - SignedDuration::from_hours(1), Timestamp::now());
    let session = Dashboard::open(&server, "session", range);
    let tools = Dashboard::open(&server, "tools", range);
    for (dashboard, panel, row, source) in [
        (&session, "What filled the context", "MCP tracker", "mcp_server tracker"),
        (&session, "Files read again", file["file_id"].as_str().unwrap(), &*dearest_file),
        (
            &tools,
            "What filled the context of the 100 dearest sessions",
            "Fixed prefix",
            "prefix main",
        ),
    ] {
        let cells = dashboard.rows(panel).into_iter().find(|cells| cells[0] == row).unwrap();
        let usd: f64 = cells.last().unwrap().parse().unwrap();
        assert!((usd - shares[source]).abs() < 1e-3, "{panel}: {cells:?}");
    }

    let insights =
        server.rows("SELECT rule, subject, value_usd FROM insights WHERE rule LIKE 'context%'");
    let worth = |rule: &str, subject: &str| {
        let found = insights.iter().find(|it| it["rule"] == rule && it["subject"] == subject);
        found.unwrap_or_else(|| panic!("no {rule} in {insights:?}"))["value_usd"].as_f64().unwrap()
    };
    assert!((worth("context_mcp_server", "tracker") - shares["mcp_server tracker"]).abs() < 1e-6);
    assert!((worth("context_tool", "Read") - shares["tool Read"]).abs() < 1e-6);
    assert!((2.0..shares["tool Read"]).contains(&worth("context_rereads", "")));
}
