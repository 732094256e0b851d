//! Sums requests by minute and sender in memory, and writes the sums apart from any request.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokenledger_rows::Encode;
use tokenledger_store::Store;
use tokenledger_store::maintenance::Maintenance;

use super::RequestStats;

const INSERT: &str = "INSERT INTO ingest_facts (ts, workspace, machine, signal, transport, status, \
    receiver, exports, bytes, stored, ignored, rejected, slowest_ms, reason)";
const MINUTE_MS: i64 = 60_000;
/// While the store is away rows wait in memory. Past this many, requests go unlogged.
const MAX_ROWS: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    minute_ms: i64,
    workspace: String,
    machine: String,
    signal: &'static str,
    transport: &'static str,
    status: u16,
}

#[derive(Default)]
struct Sums {
    exports: u64,
    bytes: u64,
    stored: u64,
    ignored: u64,
    rejected: u64,
    slowest: Duration,
    /// The first of the minute.
    reason: String,
    /// The number of the last request in it.
    changed_at: u64,
}

#[derive(Default)]
struct Rows {
    sums: HashMap<Key, Sums>,
    requests: u64,
    /// Requests up to this number are in the store.
    written: u64,
}

impl Rows {
    fn is_written(&self) -> bool {
        self.written == self.requests
    }
}

pub(super) struct IngestLog {
    receiver: u64,
    maintenance: Arc<Maintenance>,
    rows: Mutex<Rows>,
}

impl IngestLog {
    pub(super) fn new(maintenance: Arc<Maintenance>) -> Self {
        Self { receiver: fastrand::u64(..), maintenance, rows: Mutex::default() }
    }

    fn rows(&self) -> MutexGuard<'_, Rows> {
        self.rows.lock().expect("no panic while locked")
    }

    pub(super) fn record(
        &self,
        mut stats: RequestStats,
        status: u16,
        took: Duration,
        reason: String,
    ) {
        let sender = stats.sender.take().map(|sender| (sender.workspace, sender.machine));
        let (workspace, machine) = sender.unwrap_or_default();
        let (signal, transport, machine) =
            (stats.signal, stats.transport, machine.unwrap_or_default());

        let rows = &mut *self.rows();
        let key = Key { minute_ms: this_minute(), workspace, machine, signal, transport, status };
        if rows.sums.len() >= MAX_ROWS && !rows.sums.contains_key(&key) {
            return;
        }
        rows.requests += 1;
        let sums = rows.sums.entry(key).or_default();
        sums.exports += 1;
        sums.bytes += stats.bytes as u64;
        sums.stored += stats.tally.stored;
        sums.ignored += stats.tally.ignored;
        sums.rejected += stats.tally.rejected;
        sums.slowest = sums.slowest.max(took);
        sums.changed_at = rows.requests;
        if sums.reason.is_empty() {
            sums.reason = reason;
        }
    }

    pub(super) async fn write(&self, store: &Store) -> Result<()> {
        if self.rows().is_written() {
            return Ok(());
        }
        // What a deleted workspace sent must not come back from here, even if it is deleted
        // during the insert.
        self.forget_deleted(store).await?;
        let (encoded, newest) = self.unwritten();
        if !encoded.is_empty() {
            store.insert(INSERT.into(), encoded.into()).await?;
            for workspace in self.forget_deleted(store).await? {
                store.delete_ingest_log(&workspace).await?;
            }
        }
        let mut rows = self.rows();
        let minute_ms = this_minute();
        rows.written = newest;
        rows.sums.retain(|key, sums| key.minute_ms >= minute_ms || sums.changed_at > newest);
        Ok(())
    }

    /// Drops the sums of deleted people's machines, and of workspaces that no longer exist. Returns
    /// the names of those.
    async fn forget_deleted(&self, store: &Store) -> Result<HashSet<String>> {
        let workspaces = store.workspaces().await?;
        let names: HashSet<&str> =
            workspaces.iter().map(|it| it.name.as_str()).chain([""]).collect();
        let mut rows = self.rows();
        let rules = self.maintenance.rules();
        rows.sums.retain(|key, _| {
            let machine = tokenledger_rows::Key::machine(&key.machine, key.minute_ms);
            !rules.deleted(&key.workspace).is_some_and(|deleted| deleted.covers(&machine))
        });
        let deleted = rows.sums.extract_if(|key, _| !names.contains(key.workspace.as_str()));
        Ok(deleted.map(|(key, _)| key.workspace).collect())
    }

    /// The rows that have changed, and the number of the last request in them.
    fn unwritten(&self) -> (Vec<u8>, u64) {
        let (rows, mut out) = (self.rows(), Vec::new());
        for (key, sums) in rows.sums.iter().filter(|(_, sums)| sums.changed_at > rows.written) {
            let Key { minute_ms, workspace, machine, signal, transport, status } = key;
            let Sums { exports, bytes, stored, ignored, rejected, .. } = *sums;
            let slowest_ms = sums.slowest.as_millis() as u64;
            (minute_ms, &**workspace, &**machine, signal, transport, status, self.receiver)
                .encode(&mut out);
            (exports, bytes, stored, ignored, rejected, slowest_ms, &*sums.reason).encode(&mut out);
        }
        (out, rows.requests)
    }
}

fn this_minute() -> i64 {
    Timestamp::now().as_millisecond() / MINUTE_MS * MINUTE_MS
}
