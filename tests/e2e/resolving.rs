//! What is derived equals a rebuild from the facts, whatever the order of writes, deletions and kills.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokenledger_proto::otlp::{LogRecord, to_log_record};
use tokenledger_proto::records::{LimitHit, MeterReading, Request, Retraction};
use tokenledger_proto::{Record, prompt_fingerprint};

use crate::support::clickhouse::ClickHouse;
use crate::support::front::ADMIN;
use crate::support::otlp::claude_event;
use crate::support::views::{assert_same_views, view_calls};
use crate::support::{Sandbox, Server, eventually, succeed};

const MODELS: [&str; 4] =
    ["claude-opus-5", "claude-sonnet-4-5", "us.anthropic.claude-haiku-4-5", "unpriced"];
const SESSIONS: u64 = 12;

/// Reports of made-up requests, readings and hits from the last twelve days, shuffled. A request's
/// reports differ in time and session, so that each can move it.
fn history(random: &mut Rng) -> Vec<LogRecord> {
    // Away from the clock's own edges: an open block, and the weeks of the insights.
    let end = Timestamp::now() - SignedDuration::from_hours(8);
    let mut records = Vec::new();
    for nth in 0..400 {
        let time = end
            - SignedDuration::from_hours(24 * random.choice([0, 1, 2, 9, 11]).unwrap())
            - SignedDuration::from_secs(random.i64(0..12 * 3600));
        let near = |random: &mut Rng| {
            time - SignedDuration::from_secs(random.choice([0, 2, 1000, 4000]).unwrap())
        };
        let session = |random: &mut Rng| {
            format!(
                "s{}",
                if random.u8(..8) == 0 { random.u64(..SESSIONS) } else { nth % SESSIONS }
            )
        };
        let (model, has_id) =
            (MODELS[random.usize(..4).min(random.usize(..4))], random.u8(..8) > 0);
        let input_tokens = if has_id { random.u64(1..250_000) } else { random.u64(1..4) };
        let message_id = format!("m{nth}");
        let request_id = if has_id {
            format!("r{nth}")
        } else {
            prompt_fingerprint(&session(random), model, input_tokens, 0, 0)
        };
        for _ in 0..random.u8(..3) {
            records.push(to_log_record(&Request {
                request_id: request_id.clone(),
                message_id: message_id.clone(),
                session_id: session(random),
                project: format!("p{}", random.u8(..3)),
                branch: format!("ABC-{}", random.u8(..3)),
                model: model.into(),
                is_subagent: nth % 5 == 0,
                input_tokens,
                output_tokens: random.u64(1..9000),
                cache_write_5m_tokens: u64::from(has_id) * random.u64(..90_000),
                ..Request::at(near(random))
            }));
        }
        if random.bool() {
            let values = json!({
                "request_id": has_id.then_some(&request_id), "session.id": session(random), "model": model,
                "input_tokens": input_tokens, "output_tokens": random.u64(1..9000), "duration_ms": random.u16(..), "cost_usd": 0.25,
                "tokenledger.agent": (random.u8(..9) == 0).then_some("bot"),
            });
            records.push(
                serde_json::from_value(claude_event("api_request", near(random), values)).unwrap(),
            );
        }
        let (window, length) = random
            .choice([("five_hour", 5 * 3600), ("five_hour", 5 * 3600), ("seven_day", 168 * 3600)])
            .unwrap();
        let gone = (time.as_second() + 1234) % length;
        let (resets_at, session_id) =
            (Timestamp::from_second(time.as_second() - gone + length).ok(), session(random));
        records.extend(match random.u8(..24) {
            0 => {
                Some(to_log_record(&Retraction { request_id, message_id, ..Retraction::at(time) }))
            }
            1 => {
                let resets_at = resets_at.filter(|_| random.bool());
                Some(to_log_record(&LimitHit {
                    kind: window.into(),
                    session_id,
                    resets_at,
                    ..LimitHit::at(time)
                }))
            }
            2..8 => {
                let used_percentage = (100 * gone / length) as f64;
                Some(to_log_record(&MeterReading {
                    session_id,
                    window: window.into(),
                    used_percentage,
                    resets_at,
                    ..MeterReading::at(time)
                }))
            }
            _ => None,
        });
    }
    random.shuffle(&mut records);
    records
}

/// `receivers` share one ledger.
fn derived_tables_equal_a_rebuild(receivers: &[Sandbox], seed: u64) {
    let seed = std::env::var("RESOLVE_SEED").map_or(seed, |seed| seed.parse().unwrap());
    let (mut random, owner) = (Rng::with_seed(seed), &receivers[0]);
    let mut servers: Vec<Server> = receivers.iter().map(Sandbox::serve).collect();
    let history = history(&mut random);
    let mut disturbances = Vec::from_iter(0..12);
    random.shuffle(&mut disturbances);
    for (step, (records, disturbance)) in
        history.chunks(history.len().div_ceil(12)).zip(disturbances).enumerate()
    {
        let nth = random.usize(..servers.len());
        servers[nth].send_records(&format!("m{}", step % 3), records.to_vec());
        let day =
            (Timestamp::now() - SignedDuration::from_hours(24 * random.i64(1..3))).strftime("%F");
        match disturbance {
            0 | 1 => {
                drop(owner.say(&format!("delete --session s{} --yes", random.u64(..SESSIONS))))
            }
            2 => {
                drop(owner.say(&format!("delete --since {day} --until {day} --timezone UTC --yes")))
            }
            3 => drop(owner.say(&format!("machine merge m{} renamed", step % 3))),
            4..8 => {
                // Killed somewhere in the pass that a reader starts, or in a deletion.
                let line: &[&str] = if disturbance == 4 {
                    &["delete", "--session", "s1", "--yes"]
                } else {
                    &["query", "SELECT 1"]
                };
                let mut command = receivers[nth]
                    .command(line)
                    .stderr(std::process::Stdio::null())
                    .stdout(std::process::Stdio::null())
                    .spawn()
                    .unwrap();
                std::thread::sleep(Duration::from_millis(random.u64(20..500)));
                drop(servers.remove(nth));
                let _ = (command.kill(), command.wait());
                servers.insert(nth, receivers[nth].serve());
            }
            _ => drop(servers[nth].text("SELECT count() FROM insights")),
        }
    }
    // A deletion that was cut short is finished by being made again.
    owner.say("delete --session s1 --yes");
    servers.drain(1..).for_each(Server::stop);

    let (fresh, backup) = (Sandbox::new(), owner.path("ledger.backup").display().to_string());
    owner.run(&["backup", &backup]);
    fresh.run(&["restore", &backup]);
    let rebuilt = fresh.serve();
    assert_eq!(
        rebuilt.text("SELECT count() > 100, (SELECT count() > 3 FROM blocks) FROM usage"),
        "1 1"
    );
    let mut calls = view_calls(&rebuilt);
    calls.retain(|call| !["ingest_log", "uploads", "machines"].contains(&call.as_str()));
    calls.push("resolved_usage FINAL WHERE is_live".into());
    assert_same_views(&rebuilt, &servers[0], &calls);
}

#[test]
fn on_the_embedded_engine() {
    derived_tables_equal_a_rebuild(&[Sandbox::new()], 1);
}

#[test]
fn with_two_receivers_on_a_server() {
    let clickhouse = Arc::new(ClickHouse::start());
    derived_tables_equal_a_rebuild(&[Sandbox::on(&clickhouse), Sandbox::on(&clickhouse)], 2);
}

#[test]
fn on_two_shards() {
    derived_tables_equal_a_rebuild(&[Sandbox::on(&Arc::new(ClickHouse::cluster()))], 3);
}

#[test]
fn a_corrected_price_corrects_history_with_no_receiver() {
    let sandbox = Sandbox::new();
    sandbox.make_request("r1");
    sandbox.say("up --once");
    let both =
        "SELECT round(1e6 * value_usd), (SELECT round(1e6 * value_usd) FROM blocks) FROM models";
    assert_eq!(sandbox.ask(both), "30 30");
    sandbox.write(
        "tokenledger/prices.toml",
        "[[model]]\nids = ['claude-opus-5']\nrates = { input = 100, output = 200 }\n",
    );
    assert_eq!(sandbox.ask(both), "300 300");
    assert_eq!(sandbox.remarks("report models"), "");
}

#[test]
fn a_rate_that_is_not_known_leaves_the_insights_working() {
    let sandbox = Sandbox::new();
    sandbox.make_request("r1");
    let rates =
        "{ input = 1, output = 2, cache_read = 1, cache_write_5m = 1, cache_write_1h = nan }";
    sandbox.write(
        "tokenledger/prices.toml",
        format!("[[model]]\nids = ['claude-opus-5']\nrates = {rates}\n"),
    );
    sandbox.say("up --once");
    assert_eq!(sandbox.remarks("report insights"), "");
}

#[test]
fn a_workspaces_kind_applies_to_its_history() {
    let owner = Sandbox::new();
    let server = owner.serve();
    owner.say("workspace create crew --kind subscription");
    let machine = owner.enrol(&server, "crew", "laptop");
    machine.make_request("r1");
    machine.say("export");
    let billing = "SELECT billing, (SELECT count() FROM blocks) FROM usage";
    assert_eq!(server.text(billing), "subscription 1");
    for (kind, expected) in [("team", "metered 0"), ("subscription", "subscription 1")] {
        owner.say(&format!("workspace set crew --kind {kind}"));
        assert_eq!(server.text(billing), expected);
    }
}

#[test]
fn a_rebuild_that_is_cut_short_is_made_again_even_if_its_cause_is_undone() {
    let clickhouse = Arc::new(ClickHouse::start());
    let (sandbox, run) = (Sandbox::on(&clickhouse), |sql| clickhouse.query(sql, "TSV").unwrap());
    sandbox.make_request("r1");
    sandbox.say("up --once");
    // As a minute later, when a start no longer goes over that request again.
    run("INSERT INTO resolve_progress SELECT * REPLACE (version + 1 AS version, \
        toUnixTimestamp64Micro(now64(6)) AS until_micros) FROM resolve_progress FINAL");

    run("ALTER TABLE resolved_usage ADD CONSTRAINT no_rollups CHECK grain = 'call'");
    let server = sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_BILLING", "metered"));
    let billing = "SELECT billing FROM usage";
    eventually("the calls to be resolved", || (run(billing) == "metered\n").then_some(()));
    drop(server);
    run("ALTER TABLE resolved_usage DROP CONSTRAINT no_rollups");
    assert_eq!(sandbox.serve().text(billing), "subscription");
}

#[test]
fn many_calls_under_one_fingerprint_take_a_row_each() {
    let request_id = prompt_fingerprint("s", MODELS[0], 7, 0, 0);
    let call = |nth: i64| {
        to_log_record(&Request {
            request_id: request_id.clone(),
            message_id: format!("m{nth}"),
            session_id: "s".into(),
            model: MODELS[0].into(),
            input_tokens: 7,
            output_tokens: nth.unsigned_abs(),
            ..Request::at(Timestamp::now() - SignedDuration::from_mins(15 * nth))
        })
    };
    for sandbox in [Sandbox::new(), Sandbox::on(&Arc::new(ClickHouse::cluster()))] {
        let server = sandbox.serve();
        // The second half is the earlier, and so moves the first.
        for (calls, expected) in [(1..=1000, "1000 500500"), (1001..=2000, "2000 2001000")] {
            server.send_records("laptop", calls.map(call).collect());
            for view in ["usage", "models"] {
                let sql = format!("SELECT sum(requests), sum(output_tokens) FROM {view}");
                assert_eq!(server.text(&sql), expected);
            }
        }
        let rows: u64 = server.text("SELECT count() FROM resolved_usage FINAL").parse().unwrap();
        assert!(rows < 10_000, "{rows}");
    }
}

#[test]
fn views_keep_an_arguments_zone_and_work_from_anywhere() {
    let clickhouse = Arc::new(ClickHouse::front());
    for sandbox in [Sandbox::new(), Sandbox::on(&clickhouse)] {
        sandbox.make_request("r1");
        sandbox.say("up --once");
        let spellings = |second: u8| {
            [
                format!("toDateTime('2026-08-12 18:00:0{second}', 'Asia/Tokyo')"),
                format!("(SELECT toDateTime64('2026-08-12 18:00:0{second}', 6, 'Asia/Tokyo'))"),
                format!("'2026-08-12 09:00:0{second}'"),
                format!("178652520{second}"),
                format!("178652520{second}000"),
                format!("toDate('2026-08-12') + {second}"),
            ]
            .map(|since| (since, format!("{}\n", 1 - second)))
        };
        for (since, requests) in [spellings(0), spellings(1)].concat() {
            let sql = format!(
                "SELECT count() FROM usage_between(since = {since}, until = '2027-01-01', filters = map())"
            );
            assert_eq!(succeed(&mut sandbox.command(&["query", &sql])), requests, "{since}");
        }
    }

    let (server, database) = (Sandbox::on(&clickhouse), &clickhouse.database);
    for call in view_calls(&server.serve()) {
        let sql = format!(
            "SELECT * FROM {database}.{}",
            call.replace("merged_", &format!("{database}.merged_"))
        );
        let post = crate::support::http_client().build().unwrap().post(&clickhouse.url);
        let post =
            post.basic_auth(ADMIN, Some(&clickhouse.password)).query(&[("join_use_nulls", "1")]);
        let elsewhere = post.body(sql.clone()).send().unwrap().text().unwrap();
        let here = clickhouse.query(&sql, "TSV").unwrap();
        assert_eq!(
            elsewhere.matches("\\N").count(),
            here.matches("\\N").count(),
            "{call}: {elsewhere}"
        );
        assert!(!elsewhere.contains("DB::Exception"), "{call}: {elsewhere}");
    }
}
