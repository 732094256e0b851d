//! After a resume, some clients give telemetry a new session id while the transcript keeps its own.

use std::collections::{BTreeMap, BTreeSet};

use super::{CallLink, Fact, SessionLink};
use crate::Millis;

#[derive(Default)]
pub(super) struct Sessions<'a> {
    first_line: BTreeMap<&'a str, Millis>,
    first_event: BTreeMap<&'a str, Millis>,
    related: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// By telemetry's id, the transcripts that have calls of it, each with the time of the first.
    shared: BTreeMap<&'a str, BTreeMap<&'a str, Millis>>,
    /// Those of them that it goes on with.
    resumed: BTreeMap<&'a str, BTreeSet<(Millis, &'a str)>>,
}

fn note_first<'a>(firsts: &mut BTreeMap<&'a str, Millis>, session: &'a str, time: Millis) {
    firsts.entry(session).and_modify(|first| *first = time.min(*first)).or_insert(time);
}

impl<'a> Sessions<'a> {
    pub(super) fn new(facts: &'a [Fact]) -> Self {
        let mut sessions = Self::default();
        for fact in facts {
            if fact.has_line() {
                note_first(&mut sessions.first_line, &fact.line_session, fact.time);
            }
            if fact.has_event() {
                note_first(&mut sessions.first_event, &fact.event_session, fact.time);
            }
            if fact.has_line() && fact.has_event() {
                sessions.note_shared(fact, fact);
            }
        }
        sessions
    }

    pub(super) fn has_events(&self, session: &str) -> bool {
        self.first_event.contains_key(session)
    }

    pub(super) fn relate(&mut self, one: &'a str, other: &'a str) {
        if one != other {
            self.related.entry(one).or_default().insert(other);
            self.related.entry(other).or_default().insert(one);
        }
    }

    /// A line of one row and an event of another, or of the same, are one call.
    pub(super) fn note_shared(&mut self, line: &'a Fact, event: &'a Fact) {
        let (ours, theirs) = (line.line_session.as_str(), event.event_session.as_str());
        if ours != theirs && !ours.is_empty() && !theirs.is_empty() {
            self.relate(ours, theirs);
            if !line.is_copy {
                note_first(self.shared.entry(theirs).or_default(), ours, event.time);
            }
        }
    }

    pub(super) fn share_a_call(&self, transcript: &str, telemetry: &str) -> bool {
        self.shared.get(telemetry).is_some_and(|shared| shared.contains_key(transcript))
    }

    /// The transcript was begun before telemetry's id was first used, and that id has none.
    pub(super) fn could_resume(&self, transcript: &str, telemetry: &str) -> bool {
        let (began, resumed) = (self.first_line.get(transcript), self.first_event.get(telemetry));
        // A line is stamped a little before its own event.
        let is_earlier =
            began.zip(resumed).is_some_and(|(began, resumed)| began + 2_000 < *resumed);
        is_earlier && !self.first_line.contains_key(telemetry)
    }

    /// An unmarked fork looks the same, until its maker's transcript comes. But its own telemetry
    /// starts after the calls that it copied, and it has no lines from before them.
    pub(super) fn find_resumed(&mut self) {
        self.resumed.clear();
        for (telemetry, transcripts) in &self.shared {
            for (transcript, since) in transcripts {
                let is_fork = self.first_event.get(transcript).is_some_and(|own| own > since)
                    && !self.could_resume(transcript, telemetry);
                if !is_fork && !self.first_line.contains_key(telemetry) {
                    self.resumed.entry(telemetry).or_default().insert((*since, transcript));
                }
            }
        }
    }

    /// The session whose transcript was being written when the row's events were sent.
    pub(super) fn transcript_of(&self, fact: &'a Fact) -> &'a str {
        let resumed = self.resumed.get(fact.event_session.as_str());
        let current = resumed.and_then(|all| {
            all.iter().rfind(|(since, _)| *since <= fact.time).or_else(|| all.first())
        });
        current.map_or(&fact.event_session, |(_, transcript)| transcript)
    }

    /// Where the row's call belongs, if its `event` is of a session that was resumed.
    pub(super) fn resumed_as(&self, event: &'a Fact, line: Option<&'a Fact>) -> Option<&'a str> {
        let resumed = self.resumed.get(event.event_session.as_str())?;
        let own = line.map(|line| line.line_session.as_str());
        let own = own.filter(|own| resumed.iter().any(|(_, transcript)| transcript == own));
        Some(own.unwrap_or_else(|| self.transcript_of(event)))
    }

    pub(super) fn into_links(self, calls: &[CallLink]) -> Vec<SessionLink> {
        let linked = calls.iter().map(|call| call.session_id.as_str());
        let link = |session: &str| SessionLink {
            session_id: session.to_owned(),
            related: self
                .related
                .get(session)
                .into_iter()
                .flatten()
                .map(|it| (*it).into())
                .collect(),
            resumed_as: self
                .resumed
                .get(session)
                .and_then(BTreeSet::first)
                .map_or_else(String::new, |(_, transcript)| (*transcript).into()),
        };
        let sessions = BTreeSet::from_iter(linked.chain(self.related.keys().copied()));
        sessions.into_iter().map(link).collect()
    }
}
