//! The views' interval arithmetic, against counting the milliseconds one by one.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{LogRecord, to_log_record};
use tokenledger_proto::records::{Request, Subagent, ToolCall};

use super::at;
use crate::support::Sandbox;

const SEED: u64 = 8;
const SESSIONS: usize = 24;

/// Spans that overlap, nest, touch, repeat and are empty.
struct Session {
    id: String,
    /// Each with the time of its prompt.
    requests: Vec<(Range<i64>, Option<i64>)>,
    tools: Vec<Range<i64>>,
    hops: Vec<Range<i64>>,
}

impl Session {
    fn random(id: String, rng: &mut Rng) -> Self {
        // A coarse grain makes ends meet, and a short session has slices with no time in them.
        let (grain, length) = (rng.choice([1, 7, 50]).unwrap(), rng.choice([12, 40, 300]).unwrap());
        let mut spans = |least| -> Vec<Range<i64>> {
            let span = |rng: &mut Rng| {
                let start = rng.i64(0..length);
                start * grain..(start + rng.i64(0..=length / 6)) * grain
            };
            (0..rng.usize(least..7)).map(|_| span(rng)).collect()
        };
        let (requests, tools, hops) = (spans(1), spans(0), spans(0));
        let prompted = |span: Range<i64>| {
            let prompt = rng.bool().then(|| span.start - rng.i64(0..3) * grain);
            (span, prompt)
        };
        Self { id, requests: requests.into_iter().map(prompted).collect(), tools, hops }
    }

    fn records(&self) -> impl Iterator<Item = LogRecord> {
        let requests = self.requests.iter().enumerate().map(|(nth, (span, prompt))| {
            to_log_record(&Request {
                request_id: format!("{}-{nth}", self.id),
                session_id: self.id.clone(),
                model: "claude-opus-5".into(),
                started_at: Some(at(span.start)),
                prompted_at: prompt.map(at),
                ..Request::at(at(span.end))
            })
        });
        let tools = self.tools.iter().enumerate().map(|(nth, span)| {
            to_log_record(&ToolCall {
                session_id: self.id.clone(),
                call_id: nth.to_string(),
                tool: "Bash".into(),
                ended_at: Some(at(span.end)),
                ..ToolCall::at(at(span.start))
            })
        });
        let hops = self.hops.iter().enumerate().map(|(nth, span)| {
            to_log_record(&Subagent {
                session_id: self.id.clone(),
                seen_in: "transcript".into(),
                agent_id: format!("a{nth}"),
                last_seen_at: Some(at(span.end)),
                ..Subagent::at(at(span.start))
            })
        });
        requests.chain(tools).chain(hops)
    }

    /// The whole, and then each slice.
    fn counted(&self) -> Vec<Value> {
        let model = Vec::from_iter(self.requests.iter().map(|(span, _)| span.clone()));
        let prompts = Vec::from_iter(self.requests.iter().flat_map(|(_, prompt)| *prompt));
        let points = prompts.iter().map(|prompt| *prompt..*prompt).collect();
        let all = [model.clone(), self.tools.clone(), self.hops.clone(), points].concat();
        let wait = |prompt: &i64| {
            let earlier = all.iter().filter(|span| span.start < *prompt);
            earlier.map(|span| span.end).max().unwrap_or(*prompt)..*prompt
        };
        let waits = Vec::from_iter(prompts.iter().map(wait));
        let holds = |spans: &[Range<i64>], ms: i64| spans.iter().any(|span| span.contains(&ms));
        let count = |part: Range<i64>| {
            let mut counts = [0; 5];
            for ms in part {
                let state = [&model, &self.tools, &waits].iter().position(|spans| holds(spans, ms));
                counts[state.unwrap_or(3)] += 1;
                counts[4] += i64::from(!holds(&self.hops, ms));
            }
            json!(counts)
        };
        let first = all.iter().map(|span| span.start).min().unwrap();
        let wall = all.iter().map(|span| span.end).max().unwrap() - first;
        let slices = (0..240).map(|nth| first + nth * wall / 240..first + (nth + 1) * wall / 240);
        std::iter::once(first..first + wall).chain(slices).map(count).collect()
    }
}

#[test]
fn overlapping_spans_count_once() {
    let mut rng = Rng::with_seed(SEED);
    let sessions =
        Vec::from_iter((0..SESSIONS).map(|n| Session::random(format!("s{n}"), &mut rng)));
    let mut records = Vec::from_iter(sessions.iter().flat_map(Session::records));
    records.extend_from_within(..records.len() / 2);
    rng.shuffle(&mut records);
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    server.send_records("laptop", records);

    for session in sessions {
        let rows = server.rows(&format!(
            "SELECT [model_ms, tool_ms, ifNull(waiting_ms, 0), other_ms, glue_ms] AS times
             FROM timeline_between(since = '2026-01-01', until = '2027-01-01', filters = map('id', ['{}']))
             ORDER BY slice",
            session.id
        ));
        let found = Vec::from_iter(rows.into_iter().map(|mut row| row["times"].take()));
        assert_eq!(found, session.counted(), "{}", session.id);
    }
}
