//! What a source hands to the exporter.

use std::ops::Range;

use tokenledger_proto::Record;
use tokenledger_proto::records::Session;

use crate::batch::Batch;
use crate::call::{Calls, RequestKey};

/// What a stretch of a transcript held.
#[derive(Default)]
pub(crate) struct Found {
    /// Requests, still to be matched with those seen before.
    pub(crate) calls: Calls,
    /// Tool calls, and the subagents that they started.
    pub(crate) dependents: Dependents,
    /// Everything else, ready to send.
    pub(crate) records: Batch,
    /// Those of them that say whose a session is.
    pub(crate) sessions: Vec<Session>,
    pub(crate) damaged_lines: u64,
    pub(crate) unknown_lines: u64,
    pub(crate) unknown_files: u64,
}

impl Found {
    pub(super) fn len(&self) -> usize {
        self.calls.len() + self.dependents.places.len() + self.records.len()
    }
}

/// Records that go with a request, and are dropped if it proves to be another session's.
#[derive(Default)]
pub(crate) struct Dependents {
    records: Batch,
    places: Vec<(RequestKey, Range<usize>)>,
}

impl Dependents {
    pub(super) fn add(&mut self, key: RequestKey, record: &impl Record) {
        self.places.push((key, self.records.add_located(record)));
    }

    pub(crate) fn append_to(self, batch: &mut Batch, keep: impl Fn(RequestKey) -> bool) {
        for (_, place) in self.places.into_iter().filter(|(key, _)| keep(*key)) {
            batch.append_one(&self.records, place);
        }
    }
}
