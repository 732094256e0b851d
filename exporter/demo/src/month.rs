//! One developer's made-up month: sessions and the calls in them. The topics turn it into records.

use anyhow::Result;
use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::{SignedDuration, Timestamp, ToSpan, Zoned};

use super::cast::{self, HAIKU, Machine, Model, OPUS, PREVIEW, SONNET};
use super::limits::{self, Window};

const DAYS: i32 = 35;
/// How many days ago several long sessions ran side by side.
const CRUNCH_DAYS: [i32; 5] = [2, 9, 10, 17, 25];
/// How many minutes ago each began, its length in calls, and the seed that keeps it the same.
const OPEN_SESSIONS: [(i64, usize, u64); 3] = [(130, 70, 101), (75, 400, 102), (35, 400, 103)];
const COMPACT_AT_TOKENS: u64 = 168_000;

pub struct Month {
    pub now: Timestamp,
    pub sessions: Vec<Session>,
    pub windows: Vec<Window>,
}

pub struct Session {
    pub id: String,
    pub machine: &'static Machine,
    pub project: &'static str,
    pub branch: &'static str,
    pub effort: &'static str,
    /// In order of time. Never empty.
    pub calls: Vec<Call>,
}

pub struct Call {
    pub id: String,
    pub time: Timestamp,
    pub model: &'static Model,
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    /// For an hour on the main thread, and five minutes in a subagent.
    pub cache_write: u64,
    pub duration_ms: u64,
    /// A subagent's id and type.
    pub subagent: Option<(String, &'static str)>,
    /// The size of the context that was compacted just before this call.
    pub compacted_from: Option<u64>,
    /// The tool that the reply asks for. A reply that asks for none ends the turn.
    pub tool: Option<&'static str>,
    /// What the tool gives back, or the next prompt.
    pub answer_tokens: u64,
}

impl Call {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write
    }

    pub fn began(&self) -> Timestamp {
        self.time - SignedDuration::from_millis(self.duration_ms as i64)
    }

    /// What the client would make of it.
    pub fn usd(&self) -> f64 {
        let Model { input, output, cache_read, .. } = self.model;
        let write = input * if self.subagent.is_some() { 1.25 } else { 2.0 };
        let parts = [
            (self.input, *input),
            (self.output, *output),
            (self.cache_read, *cache_read),
            (self.cache_write, write),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum()
    }
}

impl Month {
    pub fn ending(now: &Zoned, rng: &mut Rng) -> Result<Self> {
        let mut sessions = Vec::new();
        for days_ago in 0..DAYS {
            let day = now.checked_sub(days_ago.days())?.start_of_day()?;
            let is_weekend = matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday);
            let (count, hours, length) = match (CRUNCH_DAYS.contains(&days_ago), is_weekend) {
                (true, _) => (4, 9..11, 190..260),
                (false, true) => (rng.u32(0..2), 10..21, 20..90),
                (false, false) => (rng.u32(3..6), 8..19, 25..150),
            };
            for _ in 0..count {
                let start = day.timestamp()
                    + SignedDuration::from_mins(rng.i64(hours.start * 60..hours.end * 60));
                let length = rng.usize(length.clone());
                sessions.push(Session::new(rng, start, length));
            }
        }
        // Whatever the hour, a block is open, and part of the way to its limit.
        let now = now.timestamp();
        cut_off(&mut sessions, now - SignedDuration::from_hours(8));
        for (minutes_ago, length, seed) in OPEN_SESSIONS {
            let start = now - SignedDuration::from_mins(minutes_ago);
            let session = Session::new(&mut Rng::with_seed(seed), start, length);
            sessions.push(Session { machine: &cast::MACHINES[0].1, ..session });
        }
        cut_off(&mut sessions, now - SignedDuration::from_mins(1));
        let windows = limits::impose(&mut sessions, now, rng);
        sessions.retain(|session| !session.calls.is_empty());
        Ok(Self { now, sessions, windows })
    }
}

fn cut_off(sessions: &mut [Session], end: Timestamp) {
    sessions.iter_mut().for_each(|session| session.calls.retain(|call| call.time < end));
}

impl Session {
    fn new(rng: &mut Rng, start: Timestamp, length: usize) -> Self {
        let (project, branches) = *cast::pick(rng, &cast::PROJECTS);
        let model = *cast::pick(rng, &[(7, &OPUS), (3, &SONNET)]);
        let mut main = Thread { model, subagent: None, context: 0, unsent: 0, last_call: start };
        let (mut calls, mut time) = (Vec::new(), start);
        while calls.len() < length {
            let call = main.call(rng, &mut time);
            let tool = call.tool;
            calls.push(call);
            match tool {
                Some("Agent") => {
                    let (kind, model) = *cast::pick(
                        rng,
                        &[
                            (10, ("Explore", &HAIKU)),
                            (2, ("general-purpose", model)),
                            (3, ("builder", model)),
                            (4, ("code-reviewer", &SONNET)),
                            (1, ("code-reviewer", &PREVIEW)),
                        ],
                    );
                    let subagent = Some((cast::hex(rng, 16), kind));
                    let mut thread =
                        Thread { model, subagent, context: 0, unsent: 0, last_call: time };
                    calls.extend((0..rng.u32(5..18)).map(|_| thread.call(rng, &mut time)));
                }
                Some(_) => {}
                None => {
                    time += SignedDuration::from_mins(*cast::pick(
                        rng,
                        &[(14, 1), (8, 3), (3, 9), (1, 65)],
                    ))
                }
            }
        }
        Self {
            id: cast::uuid(rng),
            machine: cast::pick(rng, &cast::MACHINES),
            project,
            branch: branches[rng.usize(..branches.len())],
            effort: *cast::pick(rng, &[(6, "high"), (3, "medium"), (1, "max")]),
            calls,
        }
    }
}

/// One conversation, whose context grows until it is compacted.
struct Thread {
    model: &'static Model,
    subagent: Option<(String, &'static str)>,
    context: u64,
    /// The last reply and what answered it, which the next call adds to the context.
    unsent: u64,
    last_call: Timestamp,
}

impl Thread {
    /// Makes the next call, and moves `time` past it.
    fn call(&mut self, rng: &mut Rng, time: &mut Timestamp) -> Call {
        let compacted_from =
            (self.context > COMPACT_AT_TOKENS).then(|| std::mem::take(&mut self.context));
        let size = rng.f64();
        let added = match (self.context, compacted_from) {
            (0, None) => 15_000 + (size * 6000.0) as u64,
            (0, Some(_)) => 23_000 + (size * 5000.0) as u64,
            _ => self.unsent,
        };
        let is_cached = time.duration_since(self.last_call) < SignedDuration::from_hours(1);
        let cache_read = if is_cached { self.context } else { 0 };
        self.context += added;

        let output = skewed(rng, 60, 3500);
        let duration_ms = rng.u64(900..2500) + output * self.model.ms_per_token;
        self.last_call = *time + SignedDuration::from_millis(duration_ms as i64);
        *time = self.last_call + SignedDuration::from_secs(rng.i64(2..12));
        let tools: &[_] =
            if self.subagent.is_some() { &cast::SUBAGENT_TOOLS } else { &cast::TOOLS };
        let (id, input) = (format!("req_demo{}", cast::hex(rng, 20)), rng.u64(2..12));
        let tool = *cast::pick(rng, tools);
        let answer_tokens = cast::answer_tokens(tool, size);
        self.unsent = output + answer_tokens;
        Call {
            id,
            time: self.last_call,
            model: self.model,
            input,
            output,
            cache_read,
            cache_write: self.context - cache_read,
            duration_ms,
            subagent: self.subagent.clone(),
            compacted_from,
            tool,
            answer_tokens,
        }
    }
}

/// Mostly near `least`, now and then near `most`.
pub fn skewed(rng: &mut Rng, least: u64, most: u64) -> u64 {
    least + (rng.f64().powi(3) * (most - least) as f64) as u64
}
