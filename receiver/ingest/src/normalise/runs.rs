//! What attributed calls say about their sessions and runs, and the records that end a run.

use std::collections::HashMap;

use jiff::Timestamp;
use tokenledger_proto::Value;
use tokenledger_proto::records::SessionTicket;
use tokenledger_rows::{Attribution, Batch, RowOrigin, RunRow, SessionRow};

use super::attribution::{Attributor, kept};
use super::nesting::Nesting;
use super::whose::Evidence;
use super::{Context, Handled, Outcome, Rejection, checks};
use crate::otlp::Attributes;

/// Any call can tell of a run, so none of them claims it for its machine.
const NOBODY: RowOrigin<'_> =
    RowOrigin { workspace: "", machine: "", received_micros: 0, is_copy: false };

struct SessionSeen {
    first: (Timestamp, Attribution),
    last: Timestamp,
}

/// Gathers one row per session and per run from the many calls that a batch holds of them.
#[derive(Default)]
pub(super) struct Runs {
    pub(super) attributor: Attributor,
    pub(super) nesting: Nesting,
    pub(super) whose: Evidence,
    sessions: HashMap<String, SessionSeen>,
    runs: HashMap<String, RunRow>,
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
        describe(self.run_seen(run_id, time), found, false);
    }

    /// A parent that makes no calls itself has its place in the tree before it ends.
    fn note_parent(&mut self, time: Timestamp, found: &Attribution) {
        if let Some(parent) = found.dimensions.get("parent_run_id") {
            self.run_seen(parent, time);
        }
    }

    fn run_seen(&mut self, run_id: &str, time: Timestamp) -> &mut RunRow {
        let fresh = || RunRow::new(NOBODY, run_id.to_owned(), time);
        let (run, ms) =
            (self.runs.entry(run_id.to_owned()).or_insert_with(fresh), time.as_millisecond());
        (run.ts, run.last_seen) = (run.ts.min(ms), run.last_seen.max(ms));
        run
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
        let mut row = RunRow {
            last_seen: end.as_millisecond(),
            finished_at: Some(end.as_millisecond()),
            exit_code: number("exit_code").map(|code| code.min(255) as u8),
            ..RunRow::new(context.owner, run_id.clone(), start)
        };
        describe(&mut row, &found, true);
        self.note_parent(end, &found);
        batch.push(&row);
        Ok(Handled::Stored)
    }

    pub(super) fn write(self, workspace: &str, batch: &mut Batch) {
        let owner = RowOrigin { workspace, ..NOBODY };
        self.nesting.write(owner, batch);
        for (session_id, SessionSeen { first: (first, attribution), last }) in self.sessions {
            batch.push(&SessionRow {
                attribution,
                ..SessionRow::new(owner, &session_id, first, last)
            });
        }
        for run in self.runs.into_values() {
            batch.push(&RunRow { workspace: workspace.to_owned(), ..run });
        }
    }
}

/// The greatest value stands, as the store merges them, so that batching changes nothing.
fn describe(run: &mut RunRow, found: &Attribution, is_own_record: bool) {
    if found.dimension("parent_run_id") > run.parent_run_id.as_str() {
        run.parent_run_id = found.dimension("parent_run_id").to_owned();
    }
    for (dimension, known) in run.dimensions() {
        let value = found.dimension(dimension.name());
        if value > known.1.as_str() {
            *known = (is_own_record, value.to_owned());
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
    let owner = RowOrigin { machine: "", ..context.owner };
    let ticket = &kept(context, checks::label(&record.ticket), true);
    batch.push(&SessionRow {
        ticket,
        ..SessionRow::new(owner, session_id, record.time, record.time)
    });
    Ok(())
}
