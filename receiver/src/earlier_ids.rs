//! Keeps [`Store::earlier_ids`] for the few uploads that need them. Most ledgers are never asked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokenledger_ingest::normalise::EarlierIds;
use tokenledger_store::Store;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

/// More of them come only with a restore, or with a machine's own ledger.
const SHORTEST_REUSE: Duration = Duration::from_secs(60);
const REUSE_FACTOR: u32 = 100;
const AFTER_FAILURE: Duration = Duration::from_secs(5);
/// An upload waits no longer, or its sender would give it up.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct KnownIds {
    ids: watch::Sender<EarlierIds>,
    /// Held while they are read.
    expires: Mutex<Option<Instant>>,
}

impl KnownIds {
    /// Those last read, if the `store` is not to be asked or does not answer.
    pub(crate) async fn get(self: &Arc<Self>, store: Option<&Store>) -> EarlierIds {
        if let Some(store) = store {
            let _ = timeout(PATIENCE, tokio::spawn(Arc::clone(self).renew(store.clone()))).await;
        }
        self.ids.borrow().clone()
    }

    async fn renew(self: Arc<Self>, store: Store) {
        let mut expires = self.expires.lock().await;
        let started = Instant::now();
        if expires.is_some_and(|expires| started < expires) {
            return;
        }
        let lifetime = match store.earlier_ids().await {
            Ok(ids) => {
                self.ids.send_replace(ids.into());
                SHORTEST_REUSE.max(started.elapsed() * REUSE_FACTOR)
            }
            Err(error) => {
                tracing::warn!("cannot read the ids that earlier versions stored: {error:#}");
                AFTER_FAILURE
            }
        };
        *expires = Some(Instant::now() + lifetime);
    }
}
