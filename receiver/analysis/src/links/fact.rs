//! A row of the facts, and the reports that it holds.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{MINUTE, Millis};

/// Bits of `sources`.
pub(super) const LINE: u8 = 1;
pub(super) const EVENT: u8 = 2;
const WITHDRAWN: u8 = 4;

pub(super) const WITHDRAWN_CALL: u32 = u32::MAX;
const QUARTER: Millis = 15 * MINUTE;

/// An event's output, hash, duration and cost.
pub(super) type Event = (u32, u64, i32, i64);
/// Input, cache reads and cache writes.
pub(super) type Prompt = [u64; 3];

/// The row of `schema/resolve/links/facts.sql`.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Fact {
    pub day: u16,
    pub request_id: String,
    pub(super) sources: u8,
    pub(super) machine: String,
    pub(super) written_micros: i64,
    pub(super) time: Millis,
    pub quarters: Vec<i64>,
    /// The calls that share a fingerprint, and when each ended if that was kept.
    pub(super) t_calls: BTreeMap<u64, u32>,
    pub(super) o_calls: Vec<Event>,
    pub(super) call_ends: BTreeMap<u64, Millis>,

    pub(super) line_session: String,
    pub(super) line_model: String,
    pub(super) line_prompt: Prompt,
    pub(super) line_output: u32,
    pub(super) line_end: Millis,
    pub(super) line_received: u64,
    pub(super) line_is_subagents: bool,
    pub(super) is_copy: bool,
    /// The line may hold only the counts with which its stream opened.
    pub(super) is_unfinished: bool,

    pub(super) event_session: String,
    pub(super) event_model: String,
    pub(super) event_prompt: Prompt,
    pub(super) event: Event,
    pub(super) event_is_subagents: bool,
    /// The event's call ended well, and is of a kind that transcripts record.
    pub(super) is_answer: bool,
}

/// One line or event.
#[derive(Debug, Clone, Copy)]
pub(super) struct Report<'a> {
    pub(super) fact: &'a Fact,
    /// Tells it from the others of its row.
    pub(super) call: u64,
    pub(super) output: u32,
    pub(super) ended: Option<Millis>,
    pub(super) duration_ms: i32,
    cost_nanos: i64,
}

impl Fact {
    pub(super) fn key(&self) -> (u16, &str) {
        (self.day, &self.request_id)
    }

    pub(super) fn is_folded(&self) -> bool {
        !self.t_calls.is_empty() || !self.o_calls.is_empty()
    }

    pub(super) fn has_line(&self) -> bool {
        if self.is_folded() {
            self.t_calls.values().any(|output| *output != WITHDRAWN_CALL)
        } else {
            self.sources & (LINE | WITHDRAWN) == LINE
        }
    }

    pub(super) fn has_event(&self) -> bool {
        self.sources & EVENT != 0
    }

    /// Events with neither a session nor a request id are together the session with no name.
    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        let of_event = self.has_event() && (!self.event_session.is_empty() || self.is_folded());
        let of_line = !self.line_session.is_empty();
        [(of_event, &self.event_session), (of_line, &self.line_session)]
            .into_iter()
            .filter_map(|(is_named, session)| is_named.then_some(session.as_str()))
    }

    pub(super) fn lines(&self) -> Vec<Report<'_>> {
        let report = |(call, output), is_alone| {
            self.report((output, call, -1, -1), Some(self.line_end).filter(|_| is_alone))
        };
        if !self.is_folded() {
            return Vec::from_iter(self.has_line().then(|| report((0, self.line_output), true)));
        }
        let live = self.t_calls.iter().filter(|(_, output)| **output != WITHDRAWN_CALL);
        live.map(|(call, output)| report((*call, *output), self.t_calls.len() == 1)).collect()
    }

    fn events(&self) -> Vec<Report<'_>> {
        if !self.is_folded() {
            // A withdrawn line can have lent the row the time of another call.
            let ended = Some(self.time).filter(|_| self.sources == EVENT);
            return Vec::from_iter(self.has_event().then(|| self.report(self.event, ended)));
        }
        let is_alone = self.o_calls.len() == 1 && self.t_calls.is_empty();
        let report = |event: &Event| self.report(*event, Some(self.time).filter(|_| is_alone));
        self.o_calls.iter().map(report).collect()
    }

    fn report(&self, event: Event, ended: Option<Millis>) -> Report<'_> {
        let (output, call, duration_ms, cost_nanos) = event;
        let ended = self.call_ends.get(&call).copied().or(ended);
        Report { fact: self, call, output, ended, duration_ms, cost_nanos }
    }

    /// The lines for which the row has no event, or the events for which it has no line.
    pub(super) fn unmatched(&self) -> (Vec<Report<'_>>, Vec<Report<'_>>) {
        let (lines, events) = (self.lines(), self.events());
        (surplus(&lines, &events), surplus(&events, &lines))
    }

    /// The quarter-hours in which a report of it was made are the same as `other`'s, or next to one.
    pub(super) fn is_near(&self, other: &Self) -> bool {
        self.quarters.iter().any(|one| other.quarters.iter().any(|it| one.abs_diff(*it) <= 1))
    }
}

/// Those of equal output go together first, and then the largest.
fn surplus<'a>(ours: &[Report<'a>], theirs: &[Report<'a>]) -> Vec<Report<'a>> {
    let mut outputs = BTreeMap::<u32, usize>::new();
    theirs.iter().for_each(|report| *outputs.entry(report.output).or_default() += 1);
    let mut left = ours.to_vec();
    left.sort_by_key(|report| (report.output, report.call));
    left.retain(|report| match outputs.get_mut(&report.output) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    });
    left.truncate(ours.len().saturating_sub(theirs.len()));
    left
}

impl<'a> Report<'a> {
    pub(super) fn id(&self) -> ((u16, &'a str), u64) {
        (self.fact.key(), self.call)
    }

    pub(super) fn as_event(&self) -> Event {
        (self.output, self.call, self.duration_ms, self.cost_nanos)
    }

    /// The quarter-hours in one of which it ended.
    pub(super) fn quarters(&self) -> Vec<i64> {
        self.ended.map_or_else(|| self.fact.quarters.clone(), |time| vec![time / QUARTER])
    }

    /// The stretches of time in one of which it ended.
    pub(super) fn ends(&self) -> Vec<(Millis, Millis)> {
        let whole = |quarter: &i64| (quarter * QUARTER, (quarter + 1) * QUARTER);
        match self.ended {
            Some(time) => vec![(time, time)],
            None => self.fact.quarters.iter().map(whole).collect(),
        }
    }
}
