//! The log of access changes that receivers on one ClickHouse server share.
//!
//! Entries are numbered, and each is inserted with its number as the deduplication token. So of
//! two receivers that write the same number only one succeeds, and the other reads what it missed
//! and decides again. That is what keeps a code within its use limit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use prost::encoding::encode_varint;
use serde::Deserialize;
use tokenledger_store::{Query, Store};
use tokio::sync::OnceCell;

use super::registry::VERSION;
use super::secrets::random_hex;
use super::state::{Patch, State};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS changes (revision UInt64, version UInt32, \
    id String, patch String CODEC(ZSTD(1)), written DateTime64(6, 'UTC') DEFAULT now64(6)) \
    ENGINE = MergeTree ORDER BY revision SETTINGS non_replicated_deduplication_window = 1000, \
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";
/// An entry that stays missing for longer than this is not on its way from another replica.
const LONGEST_LAG: Duration = Duration::from_secs(60);

pub(super) struct SharedLog {
    /// A database beside the ledger's, which its readers are not granted.
    store: Store,
    created: OnceCell<()>,
}

/// The last entry that a reader has applied.
#[derive(Clone, Default)]
pub(super) struct Position {
    revision: u64,
    id: String,
    last_seen: Option<Instant>,
}

#[derive(Deserialize)]
struct Entry {
    revision: u64,
    version: u32,
    id: String,
    patch: String,
}

impl Position {
    fn at(revision: u64, id: String) -> Self {
        Self { revision, id, last_seen: Some(Instant::now()) }
    }

    /// Whether the log that has `first` at or after this position is still the one that was read.
    fn holds(&self, first: Option<&Entry>) -> bool {
        match first.filter(|first| first.revision == self.revision) {
            Some(first) => first.id == self.id,
            None => self.last_seen.is_some_and(|seen| seen.elapsed() < LONGEST_LAG),
        }
    }
}

impl SharedLog {
    /// `None` if the store is this process's alone.
    pub(super) fn of(store: &Store) -> Option<Self> {
        Some(Self { store: store.beside("access")?, created: OnceCell::new() })
    }

    /// The patches after `position`, which moves past them.
    pub(super) async fn read(&self, position: &mut Position) -> Result<Vec<Patch>> {
        self.created.get_or_try_init(|| self.create()).await?;
        let (mut reached, mut patches) = (position.clone(), Vec::new());
        let mut entries = self.entries(&reached).await?;
        if !reached.holds(entries.first()) {
            // The log is new to us, or the server was restored.
            if std::mem::take(&mut reached).revision > 0 {
                entries = self.entries(&reached).await?;
            }
            patches.push(Patch::Whole(State::default()));
        }
        for Entry { revision, version, id, patch } in entries {
            ensure!(version <= VERSION, "the log of tokens was written by a newer tokenledger");
            if revision > reached.revision {
                let patch = serde_json::from_str(&patch)
                    .with_context(|| format!("entry {revision} of the log of tokens is damaged"))?;
                // A replica can receive entries out of order.
                if revision > reached.revision + 1 && !matches!(patch, Patch::Whole(_)) {
                    continue;
                }
                patches.push(patch);
            }
            reached = Position::at(revision, id);
        }
        *position = reached;
        Ok(patches)
    }

    /// Whether `patch` became the entry after `position`, which then moves to it.
    pub(super) async fn append(&self, position: &mut Position, patch: Patch) -> Result<bool> {
        let revision = position.revision + 1;
        let next = Position::at(revision, random_hex());
        let mut row = [&revision.to_le_bytes()[..], &VERSION.to_le_bytes()].concat();
        for text in [&next.id, &serde_json::to_string(&patch)?] {
            encode_varint(text.len() as u64, &mut row);
            row.extend_from_slice(text.as_bytes());
        }
        let insert = format!(
            "INSERT INTO changes (revision, version, id, patch) \
             SETTINGS insert_deduplicate = 1, insert_deduplication_token = 'revision {revision}'"
        );
        self.store.insert(insert, row.into()).await?;
        let winner = loop {
            match self.entries(&next).await?.into_iter().next() {
                Some(entry) => break entry.id,
                // It was written to another replica.
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        };
        if winner != next.id {
            return Ok(false);
        }
        if matches!(patch, Patch::Whole(_)) {
            self.store.mutate("changes", &format!("DELETE WHERE revision < {revision}")).await?;
        }
        *position = next;
        Ok(true)
    }

    /// From `position` on, its own entry included but without its patch.
    async fn entries(&self, position: &Position) -> Result<Vec<Entry>> {
        let select = Query::new(
            "SELECT revision, version, id, if(id = {id:String}, '', c.patch) AS patch \
             FROM changes AS c WHERE revision >= {revision:UInt64} \
             ORDER BY revision, written, id LIMIT 1 BY revision",
        );
        self.store.rows(select.bind("id", &position.id).bind("revision", position.revision)).await
    }

    async fn create(&self) -> Result<()> {
        self.store.create_database().await?;
        self.store.define(CREATE_TABLE).await
    }
}
