//! Keeps a running receiver's embedded ledger usable when its files are damaged or taken away.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Store;

/// Short, because until it is closed the engine merges in whatever is put at its path.
const INTERVAL: Duration = Duration::from_millis(250);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Store {
    /// Returns when the data directory has been replaced by another, or by a new one. What was
    /// read from the former, such as tokens, is then out of date.
    pub async fn replaced(&self) {
        self.replacements.notified().await;
    }

    pub(super) async fn keep_up(&self, stop: &CancellationToken) {
        let (mut pause, mut last_failure) = (INTERVAL, String::new());
        while stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
            let failure = self.tend().await.err().map(|error| format!("{error:#}"));
            pause = if failure.is_some() { AFTER_FAILURE } else { INTERVAL };
            if let Some(failure) = failure.as_ref().filter(|failure| **failure != last_failure) {
                tracing::error!("cannot put the ledger right yet: {failure}");
            }
            last_failure = failure.unwrap_or_default();
        }
    }

    async fn tend(&self) -> Result<()> {
        match self.backend.tend().await? {
            Tended::Closed => return Ok(()),
            Tended::Unchanged => {}
            Tended::Reopened { is_another } => {
                self.is_prepared.store(false, Ordering::Relaxed);
                self.resolver.forget().await;
                if is_another {
                    self.replacements.notify_one();
                }
            }
        }
        let definitions = self.definitions.lock().expect("no panic while locked").clone();
        if let Some(definitions) = definitions.filter(|_| !self.is_prepared()) {
            self.prepare(&definitions).await?;
            tracing::info!("the ledger is open again");
        }
        self.renew_epoch_if_owed().await
    }

    /// The debt is on disk until it is paid, so a kill can repeat a renewal but never skip one.
    pub(super) async fn renew_epoch_if_owed(&self) -> Result<()> {
        if self.backend.is_renewal_owed() {
            // A new epoch does not call for one if the former epochs were lost too.
            self.request_rebuild().await?;
            self.renew_epoch().await?;
            self.backend.note_renewal().await?;
        }
        Ok(())
    }
}

/// What became of a back end that looked after its files.
pub enum Tended {
    Unchanged,
    /// It waits for its folder.
    Closed,
    /// It must be prepared again.
    Reopened {
        is_another: bool,
    },
}
