//! Merges the requests' parts once an import is over. The engine would leave a few large ones for
//! good, and every read would then merge their rows again.

use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{Query, Store};

/// The ledger is looked at after this much has been committed, once nothing has come for [`QUIET`].
const IMPORT_BYTES: usize = 1 << 20;
const QUIET: Duration = Duration::from_millis(900);

/// A large partition waits until a tenth of its rows are outside its largest merged part, which
/// bounds how often a row is written again.
const SCATTERED: &str = "SELECT partition_id AS id FROM system.parts \
    WHERE active AND database = currentDatabase() AND table = 'request_facts' GROUP BY id \
    HAVING sum(rows) - maxIf(rows, level > 0) > if(sum(rows) > 200000, sum(rows) / 10, 0) \
    ORDER BY id DESC";

pub(super) struct Settler {
    store: Store,
    /// The bytes committed in all.
    committed: watch::Sender<usize>,
    work: JoinHandle<()>,
}

impl Settler {
    /// It starts with what a restore or an interrupted import may have left.
    pub(super) fn start(store: Store) -> Self {
        let (committed, commits) = watch::channel(0);
        Self { committed, work: tokio::spawn(settle(store.clone(), commits)), store }
    }

    pub(super) fn note_commit(&self, bytes: usize) {
        self.committed.send_modify(|total| *total += bytes);
    }

    /// Abandons a merge that is under way, since a large one would hold up the stop.
    pub(super) async fn stop(self) {
        drop(self.committed);
        let _ = self.store.execute("SYSTEM STOP MERGES request_facts").await;
        let _ = self.work.await;
        let _ = self.store.execute("SYSTEM START MERGES request_facts").await;
    }
}

async fn settle(store: Store, mut commits: watch::Receiver<usize>) {
    loop {
        while let Ok(commit) = tokio::time::timeout(QUIET, commits.changed()).await {
            if commit.is_err() {
                return;
            }
        }
        let next = *commits.borrow() + IMPORT_BYTES;
        if let Err(error) = merge(&store).await {
            tracing::debug!("the ledger was left unmerged: {error:#}");
        }
        if commits.wait_for(|total| *total >= next).await.is_err() {
            return;
        }
    }
}

async fn merge(store: &Store) -> Result<()> {
    #[derive(Deserialize)]
    struct Partition {
        id: String,
    }

    for Partition { id } in store.rows(Query::new(SCATTERED)).await? {
        let id = super::quote(&id);
        store.execute(format!("OPTIMIZE TABLE request_facts PARTITION ID {id} FINAL")).await?;
    }
    Ok(())
}
