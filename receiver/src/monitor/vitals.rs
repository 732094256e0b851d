//! What the metrics say of the ledger itself. It is read in the background, so that a scrape
//! neither waits for a server nor keeps one awake.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_store::Store;

/// Unlike `system.parts`, `system.tables` needs no grant of its own.
const SELECT: &str = "SELECT \
    (SELECT sum(ifNull(total_bytes, 0)) FROM system.tables WHERE database = currentDatabase()) AS bytes, \
    (SELECT toUnixTimestamp(max(ts)) FROM ingest_facts WHERE status = 200) AS last_upload";

/// Zero stands for unknown.
#[derive(Default)]
pub(super) struct Vitals {
    bytes: AtomicU64,
    last_upload: AtomicU64,
}

impl Vitals {
    pub(super) fn bytes(&self) -> Option<u64> {
        known(&self.bytes)
    }

    /// In Unix seconds.
    pub(super) fn last_upload(&self) -> Option<u64> {
        known(&self.last_upload)
    }

    pub(super) fn note_upload(&self) {
        self.last_upload.fetch_max(Timestamp::now().as_second().unsigned_abs(), Ordering::Relaxed);
    }

    /// The ingest log has the uploads from before a restart, and those of other receivers.
    pub(super) async fn read(&self, store: &Store) -> Result<()> {
        #[derive(Deserialize)]
        struct Row {
            bytes: u64,
            last_upload: u64,
        }
        let Row { bytes, last_upload } = store.rows(SELECT).await?.pop().context("no row")?;
        self.bytes.store(bytes, Ordering::Relaxed);
        self.last_upload.fetch_max(last_upload, Ordering::Relaxed);
        Ok(())
    }
}

fn known(value: &AtomicU64) -> Option<u64> {
    Some(value.load(Ordering::Relaxed)).filter(|value| *value > 0)
}
