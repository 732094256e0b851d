//! Merges the requests' parts once an import is over. The engine would leave a few large ones for
//! good, and every read would then merge their rows again.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tokio::task::JoinSet;

use super::{Query, Store};

/// A commit this large is part of an import, which is over once none has come for [`QUIET`].
const IMPORT_BYTES: usize = 1 << 20;
const QUIET: Duration = Duration::from_millis(900);
/// A larger partition would take long enough to hold up a stop.
const MAX_ROWS: u64 = 400_000;

pub(super) struct Settler {
    store: Store,
    /// Cancelled when dropped.
    pending: JoinSet<()>,
}

impl Settler {
    pub(super) fn new(store: Store) -> Self {
        Self { store, pending: JoinSet::new() }
    }

    pub(super) fn note_commit(&mut self, bytes: usize) {
        if bytes < IMPORT_BYTES {
            return;
        }
        let store = self.store.clone();
        self.pending = JoinSet::new();
        self.pending.spawn(async move {
            tokio::time::sleep(QUIET).await;
            if let Err(error) = merge(&store).await {
                tracing::debug!("the ledger was left unmerged: {error:#}");
            }
        });
    }
}

async fn merge(store: &Store) -> Result<()> {
    #[derive(Deserialize)]
    struct Partition {
        id: String,
    }

    let unmerged = format!(
        "SELECT partition_id AS id FROM system.parts \
         WHERE active AND database = currentDatabase() AND table = 'request_facts' \
         GROUP BY id HAVING count() > 1 AND sum(rows) <= {MAX_ROWS}"
    );
    for Partition { id } in store.rows(Query::new(unmerged)).await? {
        let id = super::quote(&id);
        store.execute(format!("OPTIMIZE TABLE request_facts PARTITION ID {id} FINAL")).await?;
    }
    Ok(())
}
