//! Pairs the lines of other agents' files with those agents' events, which carry no request id.
//!
//! Twins have the same counts and the same thread. The model is left out, since a file can lack it
//! or name an alias. Time tells equal requests apart.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::CallLink;
use super::fact::{EVENT, Event, LINE};
use crate::{HOUR, MINUTE, Millis};

/// A line is written within moments of its event, unless it waited for a tool.
const CLOSE: Millis = 2_000;
const SLACK: Millis = MINUTE;

/// How well a line and an event must agree. The surest pairs are made first.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    Close,
    DuringRequest,
    Share,
}

/// The row of `schema/resolve/links/twins.sql`: a line or an event.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Twin {
    day: u16,
    request_id: String,
    pub ended: Millis,
    written_micros: i64,
    /// All of the prompt, and the output.
    size: (u64, u32),
    is_line_of_file: bool,
    is_counted: bool,
    /// Its counts are an even share of a total, so no event has the same.
    is_share: bool,
    sender: String,
    session: String,
    agent_id: String,
    /// Negative if the line does not say.
    took_ms: i64,
    event: Event,
    is_linked: bool,
}

impl Twin {
    /// In `sources` of the links that are made here, and of no others. With [`LINE`] it reads as a
    /// call of both sources, and with [`Self::COUNTED_ELSEWHERE`] as none.
    pub const MARK: u8 = 24;
    const COUNTED_ELSEWHERE: u8 = 32;

    /// Stands for the link that its row has, if it has one, and equals none that is wanted.
    pub fn stored_link(&self) -> Option<CallLink> {
        self.is_linked.then(|| self.link(0))
    }

    fn link(&self, sources: u8) -> CallLink {
        let (day, request_id) = (self.day, self.request_id.clone());
        CallLink { day, request_id, sources: sources | Self::MARK, ..CallLink::default() }
    }

    fn join(&self, event: &Self) -> [(Millis, CallLink); 2] {
        let whole = CallLink {
            takes: EVENT,
            partner_day: event.day,
            partner_id: event.request_id.clone(),
            partner_written: event.written_micros,
            // Of two outputs the larger counts, but shares add up only as they are.
            event: (self.size.1, event.event.1, event.event.2, event.event.3),
            resumed_as: self.session.clone(),
            ..self.link(LINE)
        };
        [(self.ended, whole), (event.ended, event.link(Self::COUNTED_ELSEWHERE))]
    }

    /// The threads that its event can name. Codex names a subagent's own, Gemini CLI the root, and
    /// the instrumentation of an SDK inside the agent often none.
    fn threads(&self) -> [(&str, &str); 5] {
        let Self { sender, session, agent_id, .. } = self;
        let own = if agent_id.is_empty() { session } else { agent_id };
        [(sender, own), (sender, session), ("sdk", own), ("sdk", session), ("sdk", "")]
    }
}

/// Two links for each pair among one workspace's `reports`, each with the time of its row.
pub fn link_twins(reports: &[Twin]) -> Vec<(Millis, CallLink)> {
    let mut reports = Vec::from_iter(reports.iter().filter(|report| report.is_counted));
    reports.sort_by_key(|report| (report.ended, report.day, &report.request_id));
    let (mut lines, mut events): (Vec<_>, Vec<_>) =
        reports.into_iter().partition(|report| report.is_line_of_file);
    let mut links = Vec::new();
    for fit in [Fit::Close, Fit::DuringRequest, Fit::Share] {
        let size = |report: &Twin| Some(report.size).filter(|_| fit != Fit::Share);
        let mut free = BTreeMap::<_, BTreeSet<_>>::new();
        for (place, event) in events.iter().enumerate() {
            let thread = (event.sender.as_str(), event.session.as_str());
            free.entry((size(event), thread)).or_default().insert((event.ended, place));
        }
        lines.retain(|line| {
            let (before, after, threads) = match fit {
                Fit::Close => (CLOSE, CLOSE, &line.threads()[..]),
                Fit::DuringRequest => (line.took_ms.max(0) + SLACK, SLACK, &line.threads()[..]),
                Fit::Share if line.is_share => (HOUR, HOUR, &line.threads()[..1]),
                Fit::Share => return true,
            };
            let during = (line.ended - before, 0)..=(line.ended + after, usize::MAX);
            // Taking the earliest leaves the most for the lines that follow.
            let found = threads.iter().find_map(|thread| {
                let free = free.get_mut(&(size(line), *thread))?;
                let earliest = *free.range(during.clone()).next()?;
                free.take(&earliest)
            });
            found.map(|(_, place)| links.extend(line.join(events[place]))).is_none()
        });
        let left = BTreeSet::from_iter(free.into_values().flatten());
        events = left.into_iter().map(|(_, place)| events[place]).collect();
    }
    links
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(id: &str, second: i64) -> Twin {
        Twin {
            request_id: id.into(),
            ended: second * 1000,
            size: (100, 10),
            is_line_of_file: id.starts_with("line"),
            is_counted: true,
            sender: "codex".into(),
            session: "root".into(),
            took_ms: -1,
            ..Twin::default()
        }
    }

    fn pairs(reports: &[Twin]) -> Vec<String> {
        let links = link_twins(reports).into_iter().filter(|(_, link)| link.takes > 0);
        let mut pairs =
            Vec::from_iter(links.map(|(_, it)| format!("{} {}", it.request_id, it.partner_id)));
        pairs.sort();
        pairs
    }

    #[test]
    fn equal_requests_are_told_apart_by_time() {
        let reports =
            [("line1", 0), ("line2", 20), ("line3", 900), ("event2", 20), ("event4", 600)];
        assert_eq!(pairs(&reports.map(|(id, second)| report(id, second))), ["line2 event2"]);
    }

    #[test]
    fn a_line_that_waited_for_its_tool_reaches_back_to_its_start() {
        let line = Twin { took_ms: 1_205_000, ..report("line", 1200) };
        assert_eq!(pairs(&[line, report("event", 0)]), ["line event"]);
    }

    #[test]
    fn only_its_own_thread_and_counts_make_a_twin() {
        let line = Twin { agent_id: "child".into(), ..report("line", 0) };
        let of = |id, session: &str| Twin { session: session.into(), ..report(id, 0) };
        let larger = Twin { size: (101, 10), ..of("larger", "child") };
        assert!(pairs(&[line.clone(), of("sibling", "other"), larger]).is_empty());
        assert_eq!(pairs(&[line, of("a", "root"), of("b", "child")]), ["line b"]);
    }
}
