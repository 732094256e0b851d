//! Merges the requests' parts once an import is over. The engine would leave a few large ones for
//! good, and every read would then merge their rows again.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Query, Store};

/// A commit this large is part of an import, which is over once none has come for [`QUIET`].
const IMPORT_BYTES: usize = 256 << 10;
const QUIET: Duration = Duration::from_millis(900);

/// A large partition waits until a tenth of its rows are outside its largest merged part, which
/// bounds how often a row is written again.
const PARTITIONS_TO_OPTIMIZE: &str = "SELECT partition_id AS id FROM system.parts \
    WHERE active AND database = currentDatabase() AND table = 'request_facts' GROUP BY id \
    HAVING sum(rows) - maxIf(rows, level > 0) > if(sum(rows) > 200000, sum(rows) / 10, 0) \
    ORDER BY id DESC";

pub(super) struct Compactor {
    store: Store,
    imported: watch::Sender<()>,
    work: JoinHandle<()>,
}

impl Compactor {
    /// It starts with what a restore or an interrupted import may have left.
    pub(super) fn start(store: Store) -> Self {
        let (imported, imports) = watch::channel(());
        Self { imported, work: tokio::spawn(compact(store.clone(), imports)), store }
    }

    pub(super) fn note_commit(&self, bytes: usize) {
        if bytes >= IMPORT_BYTES {
            self.imported.send_replace(());
        }
    }

    /// Abandons a merge that is under way, since a large one would hold up the stop.
    pub(super) async fn stop(self) {
        drop(self.imported);
        let _ = self.store.execute("SYSTEM STOP MERGES request_facts").await;
        let _ = self.work.await;
        let _ = self.store.execute("SYSTEM START MERGES request_facts").await;
    }
}

async fn compact(store: Store, mut imports: watch::Receiver<()>) {
    loop {
        while let Ok(more) = tokio::time::timeout(QUIET, imports.changed()).await {
            if more.is_err() {
                return;
            }
        }
        if let Err(error) = merge(&store).await {
            tracing::debug!("the ledger was left unmerged: {error:#}");
        }
        if imports.changed().await.is_err() {
            return;
        }
    }
}

async fn merge(store: &Store) -> Result<()> {
    #[derive(Deserialize)]
    struct Partition {
        id: String,
    }

    for Partition { id } in store.rows(Query::new(PARTITIONS_TO_OPTIMIZE)).await? {
        let id = super::quote(&id);
        store.optimize("request_facts", &format!("PARTITION ID {id} FINAL")).await?;
    }
    Ok(())
}
