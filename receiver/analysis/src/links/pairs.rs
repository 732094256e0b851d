//! Pairs the lines and events that have no key in common, the surest first.

use std::collections::{BTreeMap, BTreeSet};

use super::fact::Report;
use super::sessions::Sessions;
use crate::{MINUTE, Millis};

/// How far a line may be from its event's stream: when session and counts agree, and when only one
/// of them does.
const WIDE_SLACK: Millis = MINUTE;
const NARROW_SLACK: Millis = 2_000;
/// For an event that does not say how long it took.
const USUAL_DURATION: Millis = 10_000;

/// A line and an event.
type Pair<'a> = (Report<'a>, Report<'a>);

struct Pairing<'a> {
    lines: Vec<Report<'a>>,
    events: Vec<Report<'a>>,
    pairs: Vec<Pair<'a>>,
}

pub(super) fn find<'a>(
    lines: Vec<Report<'a>>,
    events: Vec<Report<'a>>,
    sessions: &mut Sessions<'a>,
) -> Vec<Pair<'a>> {
    let mut pairing = Pairing { lines, events, pairs: Vec::new() };

    // A request whose id was retracted from another call is sent under that id and a tilde.
    let variants = pairing.candidates(
        |line| line.fact.request_id.trim_end_matches('~'),
        |event| event.fact.request_id.as_str(),
        |line, _| (!line.fact.is_folded()).then_some(0),
    );
    pairing.accept(variants);

    let same_prompt = |pairing: &Pairing<'a>, is_wanted: &dyn Fn(&str, &str) -> Option<Millis>| {
        pairing.candidates(
            |line| (&line.fact.line_model, line.fact.line_prompt),
            |event| (&event.fact.event_model, event.fact.event_prompt),
            |line, event| {
                let slack = is_wanted(&line.fact.line_session, &event.fact.event_session)?;
                let is_same_reply = event.output == line.output
                    || line.fact.is_unfinished && event.output > line.output;
                distance(line, event, slack).filter(|_| is_same_reply)
            },
        )
    };
    pairing.accept(same_prompt(&pairing, &|ours, theirs| (ours == theirs).then_some(WIDE_SLACK)));

    let mut across =
        same_prompt(&pairing, &|ours, theirs| (ours != theirs).then_some(NARROW_SLACK));
    across.retain(|(line, _)| line.fact.line_prompt != [0; 3]);
    keep_the_proven(&mut across, &pairing.pairs, sessions);
    pairing.accept(across);

    pairing.pairs.iter().for_each(|(line, event)| sessions.note_shared(line.fact, event.fact));
    sessions.find_resumed();

    let unfinished = pairing.candidates(
        |line| (line.fact.line_session.as_str(), &line.fact.line_model),
        |event| (sessions.transcript_of(event.fact), &event.fact.event_model),
        |line, event| distance(line, event, NARROW_SLACK).filter(|_| finishes(event, line)),
    );
    pairing.accept(unfinished);

    // Both at once: a line with no counts, and an id in telemetry that no call has tied to it yet.
    let mut blind = pairing.candidates(
        |line| &line.fact.line_model,
        |event| &event.fact.event_model,
        |line, event| {
            let is_blind = line.fact.is_folded() && line.fact.line_prompt == [0; 3];
            distance(line, event, NARROW_SLACK).filter(|_| is_blind && finishes(event, line))
        },
    );
    keep_the_resumed(&mut blind, sessions);
    let sure = pairing.pairs.len();
    pairing.accept(blind);
    pairing.pairs[sure..]
        .iter()
        .for_each(|(line, event)| sessions.note_shared(line.fact, event.fact));
    sessions.find_resumed();
    pairing.pairs
}

/// Two sessions can make calls of one size side by side, so it takes more than one such call to
/// show that an event and a line of different sessions are the same.
fn keep_the_proven<'a>(across: &mut Vec<Pair<'a>>, sure: &[Pair<'a>], sessions: &mut Sessions<'a>) {
    let mut prompts = BTreeMap::<_, BTreeSet<_>>::new();
    for pair in across.iter().chain(sure) {
        sessions.relate(between(pair).0, between(pair).1);
        prompts.entry(between(pair)).or_default().insert(pair.0.fact.line_prompt);
    }
    across.retain(|pair| {
        let (ours, theirs) = between(pair);
        let is_same_reply = pair.0.output == pair.1.output;
        prompts[&(ours, theirs)].len() > 1
            || sessions.share_a_call(ours, theirs)
            || is_same_reply && (theirs.is_empty() || sessions.could_resume(ours, theirs))
    });
}

/// Only the times agree. That is enough where the line's session is known to send telemetry, or
/// where they agree more than once.
fn keep_the_resumed<'a>(blind: &mut Vec<Pair<'a>>, sessions: &mut Sessions<'a>) {
    let mut lines = BTreeMap::<_, BTreeSet<_>>::new();
    for pair in blind.iter() {
        sessions.relate(between(pair).0, between(pair).1);
        lines.entry(between(pair)).or_default().insert(pair.0.id());
    }
    blind.retain(|pair| {
        let (ours, theirs) = between(pair);
        sessions.could_resume(ours, theirs)
            && (sessions.has_events(ours) || lines[&(ours, theirs)].len() > 1)
    });
}

fn between<'a>((line, event): &Pair<'a>) -> (&'a str, &'a str) {
    (&line.fact.line_session, &event.fact.event_session)
}

/// Whether `event` has the final counts of a call whose `line` kept the opening ones.
fn finishes(event: &Report<'_>, line: &Report<'_>) -> bool {
    let (ours, theirs) = (line.fact, event.fact);
    // Lines that share a row have one agent between them.
    let is_same_agent =
        ours.line_is_subagents == theirs.event_is_subagents || ours.t_calls.len() > 1;
    let has_grown =
        event.output > line.output || event.output == line.output && ours.line_prompt == [0; 3];
    ours.is_unfinished && theirs.is_answer && is_same_agent && has_grown
}

/// How long before or after its event's end a line was written, if that was during the stream.
/// Where both have request ids, those decide.
fn distance(line: &Report<'_>, event: &Report<'_>, slack: Millis) -> Option<Millis> {
    if !(line.fact.is_folded() || event.fact.is_folded()) {
        return None;
    }
    let duration = if event.duration_ms < 0 { USUAL_DURATION } else { event.duration_ms.into() };
    let (ours, theirs) = (line.ends(), event.ends());
    let both = ours.iter().flat_map(|line| theirs.iter().map(move |event| (line, event)));
    both.filter(|(line, event)| line.1 >= event.0 - duration - slack && line.0 <= event.1 + slack)
        .map(|(line, event)| (event.1 - line.0).max(line.1 - event.0))
        .min()
        .filter(|_| line.fact.is_near(event.fact))
}

impl<'a> Pairing<'a> {
    /// The pairs of equal keys that have a `distance`, nearest first.
    fn candidates<K: Ord + Copy>(
        &self,
        key_of_line: impl Fn(&Report<'a>) -> K,
        key_of_event: impl Fn(&Report<'a>) -> K,
        distance: impl Fn(&Report<'a>, &Report<'a>) -> Option<Millis>,
    ) -> Vec<Pair<'a>> {
        let mut events = BTreeMap::<_, Vec<_>>::new();
        for (place, event) in self.events.iter().enumerate() {
            for quarter in event.quarters() {
                events.entry((key_of_event(event), quarter)).or_default().push(place);
            }
        }
        let mut found = Vec::new();
        for (place, line) in self.lines.iter().enumerate() {
            let key = key_of_line(line);
            let around = line.quarters().into_iter().flat_map(|it| it - 1..=it + 1);
            let near = around.filter_map(|quarter| events.get(&(key, quarter))).flatten();
            for other in BTreeSet::from_iter(near) {
                found.extend(distance(line, &self.events[*other]).map(|it| (it, place, *other)));
            }
        }
        found.sort_unstable();
        found.into_iter().map(|(_, line, event)| (self.lines[line], self.events[event])).collect()
    }

    fn accept(&mut self, candidates: Vec<Pair<'a>>) {
        let (mut lines, mut events) = (BTreeSet::new(), BTreeSet::new());
        for (line, event) in candidates {
            if !lines.contains(&line.id()) && events.insert(event.id()) {
                lines.insert(line.id());
                self.pairs.push((line, event));
            }
        }
        self.lines.retain(|line| !lines.contains(&line.id()));
        self.events.retain(|event| !events.contains(&event.id()));
    }
}
