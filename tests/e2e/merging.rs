//! The merge rules.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use serde_json::{Value, json};
use tokenledger_proto::otlp::{LogRecord, export_request, resource_attributes, to_log_record};
use tokenledger_proto::records::{Request, Retraction};
use tokenledger_proto::{Record, prompt_fingerprint};

use crate::support::otlp::{PROTOBUF, claude_event, time};
use crate::support::{Sandbox, on_both_back_ends};

const MODEL: &str = "claude-opus-5";

fn start() -> Timestamp {
    time("2026-08-12T09:00:00Z")
}

fn line(id: &str, session: &str, input_tokens: u64, output_tokens: u64) -> Request {
    let (request_id, session_id, model) = (id.into(), session.into(), MODEL.into());
    Request {
        request_id,
        session_id,
        model,
        input_tokens,
        output_tokens,
        project: "shop".into(),
        ..Request::at(start())
    }
}

fn event(id: Option<&str>, session: &str, input: u64, output: u64, at: Timestamp) -> Value {
    let values = json!({
        "request_id": id, "session.id": session, "model": MODEL, "input_tokens": input, "output_tokens": output,
        "duration_ms": output, "cost_usd": 0.25,
    });
    claude_event("api_request", at, values)
}

/// Observations of one made-up history, and the rows that the rules say they must give.
#[derive(Default)]
struct History {
    observations: Vec<LogRecord>,
    expected: Vec<Value>,
}

impl History {
    /// The same `seed` gives the same history, under ids that start with `world`.
    fn generate(seed: u64, world: &str) -> Self {
        let (mut history, mut random) = (Self::default(), Rng::with_seed(seed));
        for index in 0..120 {
            let session = format!("{world}-{index}");
            match random.u8(..4) {
                0 => history.calls_without_ids(&mut random, &session),
                _ => history.call_with_id(&mut random, &session),
            }
        }
        history
    }

    fn observe(&mut self, event: Value) {
        self.observations.push(serde_json::from_value(event).unwrap());
    }

    fn call_with_id(&mut self, random: &mut Rng, session: &str) {
        let id = format!("req_{session}");
        let at = |random: &mut Rng| start() + SignedDuration::from_hours(random.i64(-900..900));
        let mut lines = Vec::new();
        for growth in 0..random.u64(..4) {
            // The last two lines tie on output, and only the later has a stop reason.
            let stop_reason = if growth == 2 { "end_turn".into() } else { String::new() };
            let line = line(&id, session, random.u64(1..900), 100 + 100 * growth.min(1));
            lines.push(Request { time: at(random), stop_reason, ..line });
        }
        if !lines.is_empty() && random.bool() {
            lines.push(Request {
                time: lines[0].time,
                is_copy: true,
                project: "fork".into(),
                ..line(&id, "fork", 0, 0)
            });
        }
        self.observations.extend(lines.iter().map(to_log_record));
        let withdrawn = !lines.is_empty() && random.u8(..6) == 0;
        if withdrawn {
            self.observations.push(to_log_record(&Retraction {
                request_id: id.clone(),
                ..Retraction::at(lines[0].time)
            }));
        }
        let telemetry = (lines.is_empty() || random.bool())
            .then(|| (random.u64(1..900), random.u64(1..300), at(random)));
        if let Some((input, output, at)) = telemetry {
            self.observe(event(Some(&id), session, input, output, at));
        }

        let winner = lines.iter().rfind(|line| !line.is_copy).filter(|_| !withdrawn);
        let is_cut_short = |line: &&Request| {
            line.stop_reason.is_empty() && telemetry.is_some_and(|seen| seen.1 > line.output_tokens)
        };
        let whole = winner.filter(|line| !is_cut_short(line));
        let Some(input) = whole.map(|line| line.input_tokens).or(telemetry.map(|seen| seen.0))
        else {
            return;
        };
        let output = winner.map(|line| line.output_tokens).max(telemetry.map(|seen| seen.1));
        let earliest =
            lines.iter().map(|line| line.time).chain(telemetry.map(|seen| seen.2)).min().unwrap();
        let duration = telemetry.map(|seen| seen.1);
        self.expected.push(json!([
            session,
            input,
            output,
            earliest.as_second(),
            winner.is_some(),
            duration
        ]));
    }

    /// Up to three calls with prompts of one size, seen by one source or both.
    fn calls_without_ids(&mut self, random: &mut Rng, session: &str) {
        let fingerprint = prompt_fingerprint(session, MODEL, 50, 0, 0);
        let (in_transcript, in_telemetry) =
            [(true, true), (true, false), (false, true)][random.usize(..3)];
        for call in 1..=random.u64(1..4) {
            let output = 100 * call;
            for seen in [1, output].into_iter().filter(|_| in_transcript) {
                let line = Request {
                    message_id: format!("msg_{session}_{call}"),
                    ..line(&fingerprint, session, 50, seen)
                };
                self.observations.push(to_log_record(&line));
            }
            if in_telemetry {
                self.observe(event(
                    None,
                    session,
                    50,
                    output,
                    start() + SignedDuration::from_secs(call as i64 - 1),
                ));
            }
            self.expected.push(json!([
                session,
                50,
                output,
                start().as_second(),
                in_transcript,
                in_telemetry.then_some(output)
            ]));
        }
        if random.bool() {
            let (request_id, message_id) = (fingerprint.clone(), format!("msg_{session}_moved"));
            let moved =
                Request { message_id: message_id.clone(), ..line(&fingerprint, session, 50, 999) };
            self.observations.extend([
                to_log_record(&moved),
                to_log_record(&Retraction { request_id, message_id, ..Retraction::at(start()) }),
            ]);
        }
    }
}

fn any_order_and_repetition_gives_the_ledger_that_the_rules_predict(sandbox: Sandbox) {
    let server = sandbox.serve();
    for seed in 0..3 {
        let mut ledgers = Vec::new();
        for order in 0..3 {
            let world = format!("world{seed}{order}");
            let History { mut observations, mut expected } = History::generate(seed, &world);
            let mut random = Rng::with_seed(seed * 100 + order);
            for _ in 0..order * 150 {
                observations.push(observations[random.usize(..observations.len())].clone());
            }
            random.shuffle(&mut observations);
            for batch in observations.chunks(observations.len().div_ceil(1 + 3 * order as usize)) {
                let body =
                    export_request(resource_attributes("laptop"), batch.to_vec()).encode_to_vec();
                assert_eq!(
                    server.post("logs", PROTOBUF).body(body).send().unwrap().text().unwrap(),
                    ""
                );
            }

            let rows = format!(
                "FROM usage WHERE startsWith(session_id, '{world}') ORDER BY session_id, output_tokens"
            );
            let columns = "session_id, input_tokens, output_tokens, toUnixTimestamp(time), in_transcript, duration_ms";
            let found: Value = serde_json::from_str(
                &server.query(&format!("SELECT {columns} {rows}"), "JSONCompact"),
            )
            .unwrap();
            expected.sort_by_key(|row| (row[0].as_str().unwrap().to_owned(), row[2].as_u64()));
            assert_eq!(found["data"], json!(expected), "seed {seed}, order {order}");
            ledgers.push(server.text(&format!("SELECT * EXCEPT (request_id, session_id) {rows}")));
        }
        assert!(ledgers.iter().all(|ledger| *ledger == ledgers[0]), "seed {seed}");
    }
    assert_eq!(server.text("SELECT count() FROM usage WHERE session_id = 'fork'"), "0");
}

fn a_request_stays_with_those_who_made_it(sandbox: Sandbox) {
    let server = sandbox.serve();
    let send = |machine, lines: &[Request]| {
        server.send_records(machine, lines.iter().map(to_log_record).collect())
    };
    let by_agent =
        |name: &str, line| Request { agent_id: name.into(), subagent_type: name.into(), ..line };

    server.send_events(&[
        event(Some("named-later"), "s", 1, 1, start()),
        event(Some("telemetry-only"), "s", 1, 1, start()),
    ]);
    send(
        "server",
        &[Request {
            is_copy: true,
            project: "fork".into(),
            ..by_agent("fork", line("copied", "other", 1, 1))
        }],
    );
    send(
        "laptop",
        &[
            line("copied", "s", 1, 1),
            line("named-later", "s", 1, 1),
            by_agent("builder", line("shared", "s", 1, 1)),
        ],
    );
    send("desktop", &[Request { project: "zoo".into(), ..line("shared", "t", 1, 1) }]);
    assert_eq!(
        server.text("SELECT request_id, session_id, machine, project FROM usage ORDER BY 1"),
        "copied s laptop shop\nnamed-later s laptop shop\nshared s laptop shop\ntelemetry-only s laptop shop"
    );
    assert_eq!(
        server.text("SELECT agent_id, is_subagent FROM usage WHERE request_id = 'copied'"),
        " false"
    );
}

on_both_back_ends!(
    any_order_and_repetition_gives_the_ledger_that_the_rules_predict,
    a_request_stays_with_those_who_made_it,
);
