//! Every insight, on a history where it fires and on a like one where it must stay quiet.

use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{self, LogRecord};
use tokenledger_proto::records::{ApiError, Request};

use crate::support::access::words;
use crate::support::grafana::Dashboard;
use crate::support::plans::{DAY, HOUR, Plan};
use crate::support::{Sandbox, Server, fail};

struct Case {
    /// The rule, and after a space its subject.
    insight: &'static str,
    /// Writes the history in which it fires, or the one in which it must not.
    history: fn(&mut Plan, bool),
    evidence: &'static str,
    usd: Option<f64>,
}

const CASES: [Case; 17] = [
    Case {
        insight: "limit_pressure",
        history: |plan, fires| {
            plan.spend(13.5 * DAY, 100.0);
            plan.spend(DAY, if fires { 150.0 } else { 120.0 });
        },
        evidence: "$150 counted toward the limits, against $100 the week before.",
        usd: Some(50.0),
    },
    Case {
        insight: "cache_hit_rate",
        history: |plan, fires| {
            for (ago, read) in [(10.0 * DAY, 90_000), (DAY, if fires { 60_000 } else { 85_000 })] {
                (0..50).for_each(|call| cached(plan, ago - f64::from(call), read, "claude-opus-5"));
            }
        },
        evidence: "fell to 60%, from 90% the week before",
        // 1.5 million tokens written at $6.25 a million, and not read at $0.50.
        usd: Some(8.625),
    },
    Case {
        insight: "cache_rebuilds idle gaps",
        history: |plan, fires| {
            for call in 0..5 {
                let read = if fires || call == 0 { 0 } else { 99_000 };
                cached(plan, DAY - f64::from(call) * 2.0 * HOUR, read, "claude-opus-5");
            }
        },
        evidence: "during a pause and was rebuilt 4 times",
        usd: Some(2.3),
    },
    Case {
        insight: "cache_rebuilds model switches",
        history: |plan, fires| {
            for call in 0..5 {
                let model =
                    if fires && call % 2 == 1 { "claude-opus-4-8" } else { "claude-opus-5" };
                cached(plan, DAY - f64::from(call), 0, model);
            }
        },
        evidence: "rebuilt the cache 4 times",
        usd: Some(2.3),
    },
    Case {
        insight: "runaway_session s1",
        history: |plan, fires| {
            for session in 2..7 {
                plan.add(&Request { session_id: format!("s{session}"), ..plan.request(DAY, 8.0) });
            }
            plan.spend(DAY, if fires { 60.0 } else { 30.0 });
        },
        evidence: "in shop was worth $60, 60% of the week; the others averaged $8.00",
        usd: Some(60.0),
    },
    Case {
        insight: "opus_heavy",
        history: |plan, fires| {
            plan.spend(DAY, 50.0);
            // Haiku's input costs a fifth of Opus's.
            let haiku = plan.request(DAY, if fires { 0.0 } else { 150.0 });
            plan.add(&Request { model: "claude-haiku-4-5".into(), ..haiku });
        },
        evidence: "Opus was 100% of the value, $50. The same tokens on claude-sonnet-",
        usd: Some(30.0),
    },
    Case {
        insight: "subagent_share",
        history: |plan, fires| {
            plan.spend(DAY, if fires { 15.0 } else { 35.0 });
            plan.add(&Request { is_subagent: true, ..plan.request(DAY, 15.0) });
        },
        evidence: "Subagents were 50% of the value.",
        usd: Some(15.0),
    },
    Case {
        insight: "prompt_too_long shop",
        history: |plan, fires| {
            plan.spend(DAY, 1.0);
            for ago in [HOUR, DAY, if fires { 6.0 * DAY } else { 8.0 * DAY }] {
                plan.add(&ApiError {
                    line_id: ago.to_string(),
                    session_id: "s1".into(),
                    category: "prompt_too_long".into(),
                    ..ApiError::at(plan.ago(ago))
                });
            }
        },
        evidence: "A prompt was too long 3 times in shop.",
        usd: None,
    },
    Case {
        insight: "telemetry_stopped laptop",
        history: |plan, fires| {
            for call in 0..25 {
                let request = plan.request(DAY - f64::from(call), 1.0);
                plan.add(&request);
                if call == 0 || (call == 15 && !fires) {
                    plan.records.push(telemetry(&request, 1.0));
                }
            }
        },
        evidence: "laptop has sent no telemetry since 2",
        usd: None,
    },
    Case {
        insight: "unseen_usage meter",
        history: |plan, fires| {
            (1..4)
                .for_each(|day| plan.metered(f64::from(day) * DAY, if fires { 20 } else { 5 }, 60));
        },
        evidence: "do not explain about 25% of the official meter's rise",
        usd: Some(60.0),
    },
    Case {
        insight: "unseen_usage early hit",
        history: |plan, fires| {
            plan.hit(20.0 * DAY, 100.0);
            plan.hit(10.0 * DAY, 100.0);
            plan.hit(DAY, if fires { 30.0 } else { 75.0 });
        },
        evidence: "with only $30 tracked; earlier hits seldom came below $100",
        usd: Some(70.0),
    },
    Case {
        insight: "unpriced_model mystery",
        history: |plan, fires| {
            let request = plan.request(if fires { DAY } else { 8.0 * DAY }, 1.0);
            plan.add(&Request { model: "mystery".into(), ..request });
        },
        evidence: "mystery has no known price, so one call is in no dollar figure",
        usd: None,
    },
    Case {
        insight: "price_drift claude-opus-5",
        history: |plan, fires| {
            for _ in 0..20 {
                plan.records
                    .push(telemetry(&plan.request(DAY, 1.0), if fires { 1.2 } else { 1.04 }));
            }
        },
        evidence: "20 calls of claude-opus-5 are worth $20.00 here, and $24.00 by the client.",
        usd: Some(4.0),
    },
    Case {
        insight: "plan_fit",
        history: |plan, fires| {
            plan.spend(29.0 * DAY, 10.0);
            plan.spend(DAY, if fires { 20.0 } else { 80.0 });
        },
        evidence: "were worth $30 at API prices, and the plan costs $100",
        usd: Some(70.0),
    },
    // A ledger that is too young to judge.
    Case {
        insight: "plan_fit",
        history: |plan, fires| plan.spend(if fires { 29.0 } else { 20.0 } * DAY, 10.0),
        evidence: "were worth $10",
        usd: Some(90.0),
    },
    Case {
        insight: "plan_fit",
        history: |plan, fires| {
            (1..if fires { 9 } else { 8 }).for_each(|day| plan.hit(f64::from(day) * DAY, 50.0));
        },
        evidence: "A limit was hit 8 times in 30 days, on usage worth $400.",
        usd: None,
    },
    // See `backdate_uploads`.
    Case {
        insight: "silent_machine attic",
        history: |plan, _| plan.spend(DAY, 1.0),
        evidence: "The exporter on attic has not been heard from for 30 hours.",
        usd: None,
    },
];

/// A prompt of 100,000 tokens, of which what was not read from the cache was written to it.
fn cached(plan: &mut Plan, ago: f64, read: u64, model: &str) {
    plan.add(&Request {
        model: model.into(),
        cache_read_tokens: read,
        cache_write_5m_tokens: 100_000 - read,
        ..plan.request(ago, 0.0)
    });
}

fn telemetry(request: &Request, cost_usd: f64) -> LogRecord {
    use tokenledger_proto::Value::{Double, Int};
    LogRecord {
        time_unix_nano: request.time.as_nanosecond() as u64,
        event_name: "claude_code.api_request".into(),
        attributes: vec![
            otlp::attribute("request_id", request.request_id.as_str().into()),
            otlp::attribute("model", request.model.as_str().into()),
            otlp::attribute("input_tokens", Int(request.input_tokens as i64)),
            otlp::attribute("cost_usd", Double(cost_usd)),
        ],
        ..LogRecord::default()
    }
}

/// The receiver dates an upload by its own clock, so an old one has to be written into the store.
/// Both machines were last heard from 30 hours ago, but only one had promised a heartbeat.
fn backdate_uploads(server: &Server, overdue: &str, idle: &str) {
    for (workspace, kind) in [(overdue, "upload"), (overdue, "heartbeat"), (idle, "upload")] {
        server.text(&format!(
            "INSERT INTO machine_facts (kind, key, workspace, ts, sources, host, last_seen, due_at)
             SELECT '{kind}', 'attic', '{workspace}', now() - INTERVAL 1830 MINUTE AS at, 1, (0, 0, 'attic'), at, at + 300"
        ));
    }
}

#[test]
fn every_insight_fires_with_its_evidence_and_otherwise_stays_quiet() {
    let sandbox = Sandbox::on_server();
    let server = sandbox.serve();
    backdate_uploads(&server, "fires-16", "quiet-16");
    for (index, case) in CASES.iter().enumerate() {
        for (name, fires) in [("fires", true), ("quiet", false)] {
            let mut plan = Plan::new();
            (case.history)(&mut plan, fires);
            plan.send_to(&format!("{name}-{index}"), &sandbox, &server);
        }
    }

    let report = sandbox.json("report insights");
    let rows = report["rows"].as_array().unwrap();
    for (index, Case { insight, evidence, usd, .. }) in CASES.iter().enumerate() {
        let (rule, subject) = insight.split_once(' ').unwrap_or((insight, ""));
        let found = |name: &str| {
            let wanted = json!([format!("{name}-{index}"), rule, subject]);
            rows.iter().find(|row| json!([row["workspace"], row["rule"], row["subject"]]) == wanted)
        };
        assert_eq!(found("quiet"), None, "{insight}");
        let row = found("fires").unwrap_or_else(|| panic!("{insight} did not fire: {report:#}"));
        assert!(row["evidence"].as_str().unwrap().contains(evidence), "{row}");
        assert_eq!(row["value_usd"].as_f64(), *usd, "{row}");
        assert!(row["action"].as_str().unwrap().len() > 20, "{row}");
    }

    let text = sandbox.say("report insights --workspace fires-6");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let subagents = "Notice Subagents were 50% of the value. Worth $15.00 in subagents To do Give";
    assert!(text.contains(subagents) && !text.contains("fires-6:"), "{text}");
    assert!(sandbox.say("report insights --workspace quiet-7").ends_with("Nothing stands out."));
    let csv = sandbox.say("report insights --workspace fires-7 --csv");
    let head = "workspace,rule,subject,severity,evidence,value_usd,action,account\nfires-7,prompt_too_long,shop,";
    assert!(csv.starts_with(head), "{csv}");
    assert!(
        fail(&mut sandbox.command(&words("report insights --since 7d"))).contains("seven days")
    );

    let plan = Plan::new();
    let open = |workspace| {
        Dashboard::open(&server, "overview", (plan.ago(30.0 * DAY), Timestamp::now()))
            .choose("workspace", &[workspace])
    };
    open("fires-0").shows("Insights", &["Warning | * | 50 | ...", "Notice | * | 90 | ..."]);
    for workspace in ["fires-2", "fires-9", "fires-12"] {
        let report = sandbox.json(&format!("report insights --workspace {workspace}"));
        let reported =
            report["rows"].as_array().unwrap().iter().map(|row| row["evidence"].as_str().unwrap());
        let shown = open(workspace).rows("Insights");
        assert!(!shown.is_empty() && shown.iter().map(|row| &*row[1]).eq(reported), "{shown:?}");
    }
}
