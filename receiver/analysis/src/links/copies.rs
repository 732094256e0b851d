//! A fingerprint includes its session, so a fork's unmarked copy of a line has another.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::fact::{Fact, Prompt, Report};
use super::sessions::Sessions;
use crate::Millis;

/// The hash of an empty message id.
const NO_MESSAGE: u64 = 0x2d06_8005_38d3_94c2;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Message(u64),
    Moment(Millis, Prompt, u32, &'a str),
}

/// Each line that is a copy, with the row of its original.
pub(super) fn find<'a>(
    facts: &'a [Fact],
    sessions: &mut Sessions<'a>,
) -> Vec<(Report<'a>, &'a Fact)> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for line in facts.iter().filter(|fact| fact.is_folded()).flat_map(Fact::lines) {
        let identity = match (line.call, line.ended) {
            (NO_MESSAGE, Some(time)) => {
                Identity::Moment(time, line.fact.line_prompt, line.output, &line.fact.line_model)
            }
            (NO_MESSAGE, None) => continue,
            (message, _) => Identity::Message(message),
        };
        alike.entry(identity).or_default().push(line);
    }
    let mut copies = Vec::new();
    for mut lines in alike.into_values().filter(|lines| lines.len() > 1) {
        // Telemetry is sent by the session that made the call.
        lines.sort_by_key(|Report { fact, output, .. }| {
            let is_silent = !sessions.has_events(&fact.line_session);
            // An older exporter could not spell every model's name.
            let is_unnamed = fact.line_model == "unknown";
            (
                Reverse((*output, fact.line_prompt)),
                is_unnamed,
                fact.is_copy,
                is_silent,
                fact.line_received,
            )
        });
        for (place, line) in lines.iter().enumerate() {
            if let Some(original) = lines[..place].iter().find(|other| repeats(line, other)) {
                sessions.relate(&line.fact.line_session, &original.fact.line_session);
                copies.push((*line, original.fact));
            }
        }
    }
    copies
}

fn repeats(copy: &Report<'_>, original: &Report<'_>) -> bool {
    // A fork zeroes the counts of the reply that a compaction kept.
    let is_alike = copy.fact.line_prompt == original.fact.line_prompt
        || copy.fact.is_unfinished && copy.output < original.output;
    // With no id at all, one machine's lines are as likely to be calls made side by side.
    let is_known = copy.call != NO_MESSAGE || copy.fact.machine != original.fact.machine;
    let models = [copy, original].map(|it| it.fact.line_model.as_str());
    is_alike
        && is_known
        && (models[0] == models[1] || models.contains(&"unknown"))
        && copy.fact.is_near(original.fact)
}
