//! What attributed calls say about their sessions and runs, and the records that end a run.

use std::collections::HashMap;

use jiff::Timestamp;
use tokenledger_proto::Value;
use tokenledger_proto::records::SessionTicket;
use tokenledger_rows::{Attribution, Batch, EventRow, Owner, SessionRow, Source};

use super::attribution::{Attributor, kept};
use super::nesting::Nesting;
use super::{Context, Handled, Outcome, Rejection, checks};
use crate::otlp::Attributes;

/// The dimensions that a run takes from its calls when it has no record of its own.
const FROM_CALLS: [(&str, &str); 8] = [
    ("parent_run_id", "parent_run_id"),
    ("agent", "call.agent"),
    ("task_type", "call.task_type"),
    ("run_type", "call.run_type"),
    ("ticket", "call.ticket"),
    ("pr", "call.pr"),
    ("owner", "call.owner"),
    ("outcome", "call.outcome"),
];

struct SessionSeen {
    first: (Timestamp, Attribution),
    last: Timestamp,
}

struct RunSeen {
    first: Timestamp,
    last: Timestamp,
    labels: [String; FROM_CALLS.len()],
}

/// Gathers one row per session and per run from the many calls that a batch holds of them.
#[derive(Default)]
pub(super) struct Runs {
    pub(super) attributor: Attributor,
    pub(super) nesting: Nesting,
    sessions: HashMap<String, SessionSeen>,
    runs: HashMap<String, RunSeen>,
}

impl Runs {
    pub(super) fn new(context_header: &str) -> Self {
        Self { attributor: Attributor::new(context_header), ..Self::default() }
    }

    /// Lends a request's attribution to those of its session that only the transcript saw.
    pub(super) fn note_session(&mut self, session_id: &str, time: Timestamp, found: &Attribution) {
        if found.rank == 0 || session_id.is_empty() {
            return;
        }
        let this = || (time, found.clone());
        let seen = self.sessions.entry(session_id.to_owned());
        let seen = seen.or_insert_with(|| SessionSeen { first: this(), last: time });
        seen.last = seen.last.max(time);
        if (time, found) < (seen.first.0, &seen.first.1) {
            seen.first = this();
        }
    }

    pub(super) fn note_call(&mut self, time: Timestamp, found: &Attribution) {
        let Some(run_id) = found.dimensions.get("run_id") else { return };
        self.note_parent(time, found);
        let seen = self.run_seen(run_id, time);
        for ((dimension, _), label) in FROM_CALLS.iter().zip(&mut seen.labels) {
            // As the store merges them, so that batching changes nothing.
            if found.dimension(dimension) > label.as_str() {
                found.dimension(dimension).clone_into(label);
            }
        }
    }

    /// A parent that makes no calls itself has its place in the tree before it ends.
    fn note_parent(&mut self, time: Timestamp, found: &Attribution) {
        if let Some(parent) = found.dimensions.get("parent_run_id") {
            self.run_seen(parent, time);
        }
    }

    fn run_seen(&mut self, run_id: &str, time: Timestamp) -> &mut RunSeen {
        let fresh = || RunSeen { first: time, last: time, labels: Default::default() };
        let seen = self.runs.entry(run_id.to_owned()).or_insert_with(fresh);
        (seen.first, seen.last) = (seen.first.min(time), seen.last.max(time));
        seen
    }

    /// Stores the end of a run. A span gives its own start.
    pub(super) fn end(
        &mut self,
        context: Context<'_>,
        (start, end): (Option<Timestamp>, Timestamp),
        attributes: &Attributes<'_>,
        batch: &mut Batch,
    ) -> Outcome {
        let number = |key| attributes.get(key).and_then(Value::as_count);
        let found = self.attributor.read(context, attributes)?;
        let run_id = found.dimensions.get("run_id").ok_or("a run has no tokenledger.run_id")?;
        let stated = || context.time(number("started_at_ms")?.checked_mul(1_000_000)?).ok();
        let start = start.or_else(stated).filter(|start| *start <= end).unwrap_or(end);
        let mut row = EventRow::new(context.owner, Source::Telemetry, "run", run_id.clone(), start);
        self.note_parent(end, &found);
        let end = end.as_millisecond() as f64;
        row.numbers = vec![("at_ms", end), ("finished_ms", end)];
        row.numbers.extend(number("exit_code").map(|code| ("exit_code", code.min(255) as f64)));
        row.labels = found.dimensions.iter().map(|(name, value)| (*name, value.into())).collect();
        batch.push(&row);
        Ok(Handled::Stored)
    }

    pub(super) fn write(self, workspace: &str, batch: &mut Batch) {
        let owner = Owner { workspace, machine: "", received_micros: 0, is_copy: false };
        self.nesting.write(owner, batch);
        for (session_id, SessionSeen { first: (first, attribution), last }) in self.sessions {
            batch.push(&SessionRow {
                attribution,
                ..SessionRow::new(owner, &session_id, first, last)
            });
        }
        for (run_id, seen) in self.runs {
            let mut row = EventRow::new(owner, Source::Telemetry, "run", run_id, seen.first);
            row.numbers.push(("at_ms", seen.last.as_millisecond() as f64));
            let labels = FROM_CALLS.iter().zip(seen.labels).filter(|(_, value)| !value.is_empty());
            row.labels = labels.map(|((_, label), value)| (*label, value.into())).collect();
            batch.push(&row);
        }
    }
}

pub(super) fn session_ticket(
    context: Context<'_>,
    record: &SessionTicket,
    batch: &mut Batch,
) -> Result<(), Rejection> {
    let session_id = checks::id("session.id", &record.session_id)?;
    if session_id.is_empty() {
        return Err("session.id is missing".into());
    }
    let owner = Owner { machine: "", ..context.owner };
    let ticket = &kept(context, checks::label(&record.ticket), true);
    batch.push(&SessionRow {
        ticket,
        ..SessionRow::new(owner, session_id, record.time, record.time)
    });
    Ok(())
}
