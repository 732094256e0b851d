//! Pairs the lines of other agents' files with those agents' events, which carry no request id.
//!
//! Twins have the same counts and the same thread. The model is left out, since a file can lack it
//! or name an alias. Time tells equal requests apart.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::CallLink;
use super::fact::{EVENT, Event, LINE};
use crate::{MINUTE, Millis};

/// A line is written within moments of its event, unless it waited for a tool.
const CLOSE: Millis = 2_000;
const SLACK: Millis = MINUTE;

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
    let mut events = BTreeMap::<_, BTreeSet<_>>::new();
    for (place, event) in reports.iter().enumerate().filter(|(_, it)| !it.is_line_of_file) {
        let thread = (event.sender.as_str(), event.session.as_str());
        events.entry((event.size, thread)).or_default().insert((event.ended, place));
    }
    let mut lines = Vec::from_iter(reports.iter().filter(|report| report.is_line_of_file));
    let mut links = Vec::new();
    for is_close in [true, false] {
        lines.retain(|line| {
            let (before, after) =
                if is_close { (CLOSE, CLOSE) } else { (line.took_ms.max(0) + SLACK, SLACK) };
            let during = (line.ended - before, 0)..=(line.ended + after, usize::MAX);
            // Taking the earliest leaves the most for the lines that follow.
            let found = line.threads().into_iter().find_map(|thread| {
                let events = events.get_mut(&(line.size, thread))?;
                let earliest = *events.range(during.clone()).next()?;
                events.take(&earliest)
            });
            let Some(event) = found.map(|(_, place)| reports[place]) else { return true };
            let whole = CallLink {
                takes: EVENT,
                partner_day: event.day,
                partner_id: event.request_id.clone(),
                partner_written: event.written_micros,
                event: event.event,
                resumed_as: line.session.clone(),
                ..line.link(LINE)
            };
            links.extend([(line.ended, whole), (event.ended, event.link(Twin::COUNTED_ELSEWHERE))]);
            false
        });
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
