//! Keeps the ledger's prices, and its default workspace's plan, those of the files, with no restart.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::{Definitions, Store};

/// A reader does not wait for it, but has the files looked at first.
const INTERVAL: Duration = Duration::from_secs(2);

impl Store {
    pub(crate) async fn keep_repricing(&self, stop: &CancellationToken) {
        let mut last_failure = None;
        while stop.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            let Some(outcome) = stop.run_until_cancelled(self.reprice()).await else { return };
            let failure = outcome.err().map(|error| format!("{error:#}"));
            if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!("cannot store the new prices yet: {failure}");
            }
            last_failure = failure;
        }
    }

    pub(crate) async fn follow_price_files(&self) -> Result<()> {
        let store = self.clone();
        // On a task of its own, so that a reader who gives up leaves no book half written.
        tokio::spawn(async move { store.reprice().await }).await?
    }

    /// Stores the book anew if its files have changed. If they are wrong, the last good one stays.
    async fn reprice(&self) -> Result<()> {
        // A server that is away would keep whoever prepares it, and so the lock, for long.
        if !self.is_prepared() {
            return Ok(());
        }
        let _alone = self.settings_lock.lock().await;
        let current = self.definitions.lock().expect("no panic while locked").clone();
        let Some(mut current) = current else { return Ok(()) };
        if let Some(new) =
            (current.follow_workspace)().filter(|it| *it != current.default_workspace)
        {
            self.set_workspace(&new).await?;
            Arc::make_mut(&mut current).default_workspace = new;
            *self.definitions.lock().expect("no panic while locked") = Some(Arc::clone(&current));
        }
        let (files, stamp) = (&current.prices.files, current.prices.files.stamp());
        if current.prices.stamp.as_ref().is_none_or(|read| *read == stamp) {
            return Ok(());
        }
        let mut new = Definitions::clone(&current);
        match files.read() {
            Ok(prices) => {
                new.prices = prices;
                if self.store_prices(&new).await? {
                    tracing::info!("the prices have changed, and now apply");
                }
            }
            Err(error) => {
                tracing::error!("the earlier prices still apply: {error:#}");
                new.prices.stamp = Some(stamp);
            }
        }
        *self.definitions.lock().expect("no panic while locked") = Some(new.into());
        Ok(())
    }
}
