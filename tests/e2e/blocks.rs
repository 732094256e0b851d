//! The blocks and the learned limit, against a procedural model on random histories.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{LogRecord, to_log_record};
use tokenledger_proto::records::{LimitHit, Request};

use crate::support::otlp::time;
use crate::support::{Sandbox, Server};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const BLOCK: i64 = 5 * HOUR;
/// Worth a dollar on claude-opus-5.
const INPUT_TOKENS: u64 = 200_000;
/// Each history runs through a change of the clocks, in New York or on Lord Howe Island.
const STARTS: [&str; 4] = ["2025-03-04", "2025-10-01", "2025-10-29", "2026-03-03"];

/// Times are Unix milliseconds.
#[derive(Default)]
struct History {
    /// Each with whether it has a price.
    calls: Vec<(i64, bool)>,
    /// Each with its reset.
    hits: Vec<(i64, Option<i64>)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Block {
    start: i64,
    end: i64,
    anchored: bool,
    requests: i64,
    dollars: i64,
    hit: Option<i64>,
    dollars_at_hit: i64,
}

impl History {
    fn random(rng: &mut Rng, pauses: bool) -> Self {
        let mut history = Self::default();
        for start in STARTS {
            let (mut now, mut last_hit) = (time(&format!("{start}T00:00:00Z")).as_millisecond(), 0);
            for _ in 0..500 {
                now += match rng.u32(..40) {
                    0 if pauses => rng.i64(4 * HOUR..14 * HOUR),
                    1..4 => HOUR - now % HOUR - rng.i64(0..2),
                    _ => rng.i64(1..50 * MINUTE),
                };
                history.calls.push((now, rng.u32(..12) > 0));
                // Further apart than this, notices without a reset are separate hits.
                if rng.u32(..14) == 0 && now - last_hit > BLOCK + MINUTE {
                    last_hit = now + rng.i64(0..2) * rng.i64(0..MINUTE);
                    history.add_hit(rng, last_hit);
                }
            }
        }
        history.calls.sort();
        history
    }

    fn add_hit(&mut self, rng: &mut Rng, at: i64) {
        let step = [1000, 10 * MINUTE, HOUR][rng.usize(..3)];
        let reset = ((at + rng.i64(0..BLOCK - HOUR)) / step + 1) * step;
        match rng.u32(..8) {
            0 | 1 => return self.hits.push((at, None)),
            2 => self.hits.push((at, Some(reset + rng.i64(1..60) * 1000))),
            3 => self.hits.push((at, Some(reset + 30 * MINUTE))),
            4 => self.calls.extend([(reset, true), (reset - 1, true), (reset - BLOCK, true)]),
            _ => {}
        }
        self.hits.push((at, Some(reset)));
    }

    fn records(&self) -> Vec<LogRecord> {
        let at = |ms: i64| Timestamp::from_millisecond(ms).unwrap();
        let calls = self.calls.iter().enumerate().map(|(index, (time, is_priced))| {
            to_log_record(&Request {
                request_id: format!("req_{index}"),
                model: if *is_priced { "claude-opus-5" } else { "unheard-of" }.into(),
                input_tokens: INPUT_TOKENS,
                ..Request::at(at(*time))
            })
        });
        let hit = |kind: &str, time, reset: Option<i64>| {
            to_log_record(&LimitHit {
                kind: kind.into(),
                resets_at: reset.map(at),
                ..LimitHit::at(at(time))
            })
        };
        let hits = self.hits.iter().map(|(time, reset)| hit("five_hour", *time, *reset));
        let weekly = hit("seven_day", self.calls[9].0, Some(self.calls[9].0 + HOUR));
        calls.chain(hits).chain([weekly]).collect()
    }

    /// The rules of docs/sql-views.md, a call at a time.
    fn blocks(&self) -> Vec<Block> {
        let mut resets: Vec<i64> = self.hits.iter().filter_map(|hit| hit.1).collect();
        resets.sort();
        let mut blocks: Vec<Block> = Vec::new();
        for (index, &end) in resets.iter().enumerate() {
            if resets.get(index + 1).is_none_or(|next| next - end > 2 * MINUTE) {
                let start = blocks.last().map_or(0, |before| before.end).max(end - BLOCK);
                blocks.push(Block { start, end, anchored: true, ..Block::default() });
            }
        }
        let holding = |blocks: &[Block], time| {
            blocks.iter().position(|block| (block.start..block.end).contains(&time))
        };
        // A call is taken to have begun half a minute before its time.
        let weekly = (self.calls[9].0, Some(self.calls[9].0 + HOUR));
        let is_beyond = |time: i64| {
            let mut hits = self.hits.iter().chain([&weekly]);
            hits.any(|(hit, reset)| time - 30_000 > *hit && Some(time) < *reset)
        };
        let calls = Vec::from_iter(self.calls.iter().copied().filter(|call| !is_beyond(call.0)));
        for &(time, is_priced) in &calls {
            let index = holding(&blocks, time).unwrap_or_else(|| {
                let hour = time - time % HOUR;
                let ends = blocks.iter().map(|block| block.end).filter(|end| *end <= time);
                let starts = blocks.iter().map(|block| block.start).filter(|start| *start > time);
                let (start, end) = (ends.fold(hour, i64::max), starts.fold(hour + BLOCK, i64::min));
                blocks.push(Block { start, end, ..Block::default() });
                blocks.len() - 1
            });
            let block = &mut blocks[index];
            block.requests += 1;
            block.dollars += i64::from(is_priced);
        }
        for block in &mut blocks {
            let hits = self.hits.iter().map(|hit| hit.0);
            block.hit = hits.filter(|hit| (block.start..block.end).contains(hit)).min();
            let before = |(time, is_priced): &&(i64, bool)| {
                *is_priced && *time >= block.start && Some(*time) <= block.hit
            };
            block.dollars_at_hit = calls.iter().filter(before).count() as i64;
        }
        blocks.sort_by_key(|block| block.start);
        blocks
    }
}

fn stored_blocks(server: &Server, view: &str, workspace: &str) -> Vec<Block> {
    let sql = format!(
        "SELECT toUnixTimestamp64Milli(block_start) AS start, toUnixTimestamp64Milli(block_end) AS end,
           anchored, requests, toInt64(round(value_usd)) AS dollars, limit_hit,
           toUnixTimestamp64Milli(hit_time) AS hit, toInt64(round(value_at_hit_usd)) AS at_hit
         FROM {view} WHERE workspace = '{workspace}' ORDER BY start"
    );
    let block = |row: serde_json::Value| {
        let number = |key: &str| row[key].as_i64().unwrap_or(0);
        assert_eq!(row["limit_hit"], !row["hit"].is_null());
        Block {
            start: number("start"),
            end: number("end"),
            anchored: row["anchored"] == true,
            requests: number("requests"),
            dollars: number("dollars"),
            hit: row["hit"].as_i64(),
            dollars_at_hit: number("at_hit"),
        }
    };
    server.rows(&sql).into_iter().map(block).collect()
}

#[track_caller]
fn assert_same(stored: &[Block], expected: &[Block]) {
    stored.iter().zip(expected).for_each(|(stored, expected)| assert_eq!(stored, expected));
    assert_eq!(stored.len(), expected.len());
}

fn check(server: &Server, workspace: &str, history: &History, rng: &mut Rng) {
    let expected = history.blocks();
    assert_same(&stored_blocks(server, "blocks", workspace), &expected);
    let is_trimmed = |block: &&Block| block.end - block.start < BLOCK;
    assert!(expected.iter().filter(is_trimmed).any(|block| block.anchored));
    assert!(expected.iter().filter(is_trimmed).any(|block| !block.anchored));

    // Over a week into a history, where the view may skip what came before.
    for call in [480, 990] {
        let since = history.calls[call].0 + rng.i64(-HOUR..HOUR);
        let until = since + rng.i64(1..30 * HOUR);
        let view = format!(
            "blocks_between(since = fromUnixTimestamp64Milli({since}), until = fromUnixTimestamp64Milli({until}))"
        );
        let overlaps = |block: &&Block| block.end > since && block.start < until;
        let overlapping: Vec<Block> = expected.iter().filter(overlaps).cloned().collect();
        assert_same(&stored_blocks(server, &view, workspace), &overlapping);
    }

    let mut samples: Vec<i64> =
        expected.iter().map(|block| block.dollars_at_hit).filter(|dollars| *dollars > 0).collect();
    samples.sort();
    let percentile = |level: f64| {
        let rank = level * (samples.len() - 1) as f64;
        let (below, above) = (samples[rank as usize] as f64, samples[rank.ceil() as usize] as f64);
        below + (above - below) * rank.fract()
    };
    let learned =
        &server.rows(&format!("SELECT * FROM learned_limits WHERE workspace = '{workspace}'"))[0];
    assert_eq!(learned["samples"], json!(samples.len()));
    for (column, level) in [("median_usd", 0.5), ("p10_usd", 0.1)] {
        assert!((learned[column].as_f64().unwrap() - percentile(level)).abs() < 1e-6, "{learned}");
    }
}

#[test]
fn blocks_agree_with_a_procedural_model() {
    let mut rng = Rng::with_seed(5);
    let sandbox = Sandbox::new();
    let server = sandbox.start(sandbox.command(&["serve"]).env("TZ", "Australia/Lord_Howe"));
    let paused = History::random(&mut rng, true);
    server.send_records("laptop", paused.records());
    check(&server, "default", &paused, &mut rng);

    // A second workspace, at work at the same times, that never pauses.
    sandbox.say("workspace create other --timezone America/New_York");
    let token = sandbox.enrol(&server, "other", "desktop").credential("token");
    let unpaused = History::random(&mut rng, false);
    let request = tokenledger_proto::otlp::export_request(Vec::new(), unpaused.records());
    assert_eq!(server.send_as(&token, &json!(request)), 200);
    check(&server, "other", &unpaused, &mut rng);
    assert_same(&stored_blocks(&server, "blocks", "default"), &paused.blocks());
}
