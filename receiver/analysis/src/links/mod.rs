//! Finds the reports of one call that were stored under different keys.
//!
//! A *line* is a transcript's report of a call, and an *event* is telemetry's. The result for a
//! session depends only on its facts and on those of the sessions that it is related to.

mod copies;
mod fact;
mod pairs;
mod sessions;
mod twins;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::fact::Fact;
use self::fact::{EVENT, Event, LINE, Report, WITHDRAWN_CALL};
use self::sessions::Sessions;
pub use self::twins::{Twin, link_twins};

/// What a row of the facts is to be read as.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallLink {
    pub day: u16,
    pub request_id: String,
    /// A session that the row names, by which the link is found again.
    pub session_id: String,
    /// These three stand in for the row's own.
    pub sources: u8,
    pub t_calls: BTreeMap<u64, u32>,
    pub o_calls: Vec<Event>,
    /// All its lines are copies of the partner's.
    pub is_copy: bool,
    /// The bit of the source whose columns it takes from the partner, or 0.
    pub takes: u8,
    pub partner_day: u16,
    pub partner_id: String,
    /// So that the link changes whenever its partner does.
    pub partner_written: i64,
    /// Which of the partner's events it takes.
    pub event: Event,
    /// The session that its events belong to, if that is not the one that they name.
    pub resumed_as: String,
}

/// A session whose links are worked out again whenever any of its facts changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionLink {
    pub session_id: String,
    pub related: BTreeSet<String>,
    /// For an id that only telemetry uses, that of the transcript.
    pub resumed_as: String,
}

/// The links among one workspace's `facts`, which hold every row of the sessions that they name.
pub fn link(facts: &mut [Fact]) -> (Vec<CallLink>, Vec<SessionLink>) {
    facts.sort_by(|one, other| (one.day, &one.request_id).cmp(&(other.day, &other.request_id)));
    facts.iter_mut().for_each(|fact| fact.o_calls.sort_unstable());
    let (mut lines, mut events) = (Vec::new(), Vec::new());
    for fact in facts.iter() {
        let (its_lines, its_events) = fact.unmatched();
        lines.extend(its_lines);
        events.extend(its_events);
    }
    let (mut sessions, mut links) = (Sessions::new(facts), Links::default());
    let mut copied = BTreeSet::new();
    for (copy, original) in copies::find(facts, &mut sessions) {
        copied.insert(copy.id());
        links.hide_copy(copy, original);
    }
    lines.retain(|line| !copied.contains(&line.id()));
    for (line, event) in pairs::find(lines, events, &mut sessions) {
        links.join(line, event);
    }
    for fact in facts.iter() {
        let (line, event) = links.sides(fact);
        if let Some(session) = event.and_then(|event| sessions.resumed_as(event, line)) {
            session.clone_into(&mut links.of(fact).resumed_as);
        }
    }
    let calls = Vec::from_iter(links.by_key.into_values());
    let sessions = sessions.into_links(&calls);
    (calls, sessions)
}

#[derive(Default)]
struct Links<'a> {
    by_key: BTreeMap<(u16, &'a str), CallLink>,
    /// The row from which each takes its lines, or its event.
    partners: BTreeMap<(u16, &'a str), &'a Fact>,
}

impl<'a> Links<'a> {
    fn of(&mut self, fact: &'a Fact) -> &mut CallLink {
        self.by_key.entry(fact.key()).or_insert_with(|| CallLink {
            day: fact.day,
            request_id: fact.request_id.clone(),
            session_id: fact.sessions().next().unwrap_or_default().to_owned(),
            sources: fact.sources,
            t_calls: fact.t_calls.clone(),
            o_calls: fact.o_calls.clone(),
            ..CallLink::default()
        })
    }

    /// The rows that hold the line and the event of its call.
    fn sides(&self, fact: &'a Fact) -> (Option<&'a Fact>, Option<&'a Fact>) {
        let partner = self.partners.get(&fact.key()).copied();
        let own = |has_side: bool| has_side.then_some(fact).or(partner);
        (own(fact.has_line()), own(fact.has_event()))
    }

    fn hide_copy(&mut self, copy: Report<'a>, original: &Fact) {
        let link = self.of(copy.fact);
        link.t_calls.insert(copy.call, WITHDRAWN_CALL);
        if link.t_calls.values().all(|output| *output == WITHDRAWN_CALL) {
            link.is_copy = true;
            link.set_partner(0, original);
        }
    }

    /// A call stays under its line's request id. A line with none goes to its event, which has the
    /// better time and counts.
    fn join(&mut self, line: Report<'a>, event: Report<'a>) {
        if !line.fact.is_folded() {
            self.of(event.fact).give_event(event);
            self.partners.insert(line.fact.key(), event.fact);
            let link = self.of(line.fact);
            link.set_partner(EVENT, event.fact);
            (link.sources, link.event) = (LINE | EVENT, event.as_event());
            return;
        }
        self.of(line.fact).t_calls.insert(line.call, WITHDRAWN_CALL);
        // A row holds the columns of one line, so any other is only kept from counting.
        let has_room = !event.fact.has_line()
            && (event.fact.is_folded() || line.output == line.fact.line_output)
            && self.partners.entry(event.fact.key()).or_insert(line.fact).key() == line.fact.key();
        if has_room {
            let link = self.of(event.fact);
            link.set_partner(LINE, line.fact);
            link.sources = LINE | EVENT;
            if event.fact.is_folded() {
                link.t_calls.insert(line.call, line.output);
            }
        }
    }
}

impl CallLink {
    fn set_partner(&mut self, takes: u8, partner: &Fact) {
        (self.takes, self.partner_day, self.partner_written) =
            (takes, partner.day, partner.written_micros);
        self.partner_id.clone_from(&partner.request_id);
    }

    fn give_event(&mut self, event: Report<'_>) {
        if event.fact.is_folded() {
            self.o_calls.retain(|other| other.1 != event.call);
            // The row keeps a place for each call that it had, so that each can be marked as empty.
            self.t_calls.extend(event.fact.o_calls.iter().map(|had| (had.1, WITHDRAWN_CALL)));
        } else {
            self.sources &= !EVENT;
        }
    }
}
