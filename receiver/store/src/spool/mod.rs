//! Keeps acknowledging while a ClickHouse server is down or slow.
//!
//! Claude Code drops a batch that is not taken within seconds. So a commit that the server does
//! not take in time goes to disk, and so does every later one, until the drain finds the server
//! well again. Merging is a set union, so neither order nor a second insert matters.

mod folder;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ExponentialBuilder, Retryable};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub use self::folder::Backlog;
pub(crate) use self::folder::SET_ASIDE;
use self::folder::{Folder, SpoolFile};
use super::archive::Insert;
use super::{Definitions, Store, StoreError};

/// Between tries of a server that is down. Jitter can double each pause.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(125))
    .with_max_delay(Duration::from_millis(2500))
    .with_jitter()
    .without_max_times();
const IDLE_INTERVAL: Duration = Duration::from_secs(2);

/// Errors that are the rows' own fault: they cannot be parsed, do not fit the columns, or break a
/// constraint. After any other error the rows wait, however long that takes.
const FAULTY_ROWS: [u32; 18] =
    [6, 10, 15, 16, 27, 32, 33, 38, 41, 44, 53, 69, 70, 72, 117, 128, 131, 469];
/// The server has no such table, or no such database.
const MISSING_SCHEMA: [u32; 2] = [60, 81];

pub struct SpoolOptions {
    pub folder: PathBuf,
    pub max_bytes: u64,
    /// How long a sender waits for the server before its rows go to disk.
    pub max_wait: Duration,
    /// For a server that was down at the start, or that comes back empty.
    pub definitions: Definitions,
}

pub struct Spool {
    store: Store,
    folder: Arc<Folder>,
    max_wait: Duration,
    definitions: Definitions,
    is_store_healthy: AtomicBool,
    has_work: Notify,
}

impl Spool {
    pub fn open(options: SpoolOptions, store: Store) -> Result<Self> {
        let SpoolOptions { folder, max_bytes, max_wait, definitions } = options;
        let failure = format!("cannot open the spool in {}", folder.display());
        Ok(Self {
            folder: Arc::new(Folder::open(folder, max_bytes).context(failure)?),
            is_store_healthy: store.is_prepared().into(),
            store,
            max_wait,
            definitions,
            has_work: Notify::new(),
        })
    }

    pub fn backlog(&self) -> Backlog {
        self.folder.backlog()
    }

    /// Whether commits go straight to the server.
    pub fn is_store_healthy(&self) -> bool {
        self.is_store_healthy.load(Ordering::Relaxed)
    }

    /// Whether commits can go to disk.
    pub fn takes_rows(&self) -> bool {
        !self.backlog().is_full && self.folder.is_in_place()
    }

    /// Returns once the rows are durable, in the server or here. The first of them arrived `since`.
    pub(super) async fn commit(
        &self,
        inserts: Vec<Insert>,
        since: Instant,
    ) -> Result<(), StoreError> {
        if self.is_store_healthy() {
            let cause =
                match timeout_at(since + self.max_wait, self.store.insert_all(inserts.clone()))
                    .await
                {
                    Ok(Ok(())) => return Ok(()),
                    Ok(Err(error)) => error.to_string(),
                    Err(_) => format!("ClickHouse took over {} ms", self.max_wait.as_millis()),
                };
            tracing::warn!("writing to the spool: {cause}");
            self.is_store_healthy.store(false, Ordering::Relaxed);
        }
        let outcome = self.with_folder(move |folder| folder.put(&inserts)).await;
        self.has_work.notify_one();
        outcome.map_err(|error| StoreError::Unavailable(format!("{error:#}")))
    }

    /// Moves spooled rows to the server, for ever.
    pub(super) async fn drain(&self) {
        loop {
            let is_idle = self.backlog().waiting_files == 0 && !self.folder.is_renewal_owed();
            if self.is_store_healthy() && is_idle {
                let _ = timeout(IDLE_INTERVAL, self.has_work.notified()).await;
                let _ = self.with_folder(Folder::keep_in_place).await;
                let _ = self.with_folder(Folder::count_set_aside).await;
                // A cluster takes a new shard without a restart. Rows then wait here.
                if self.store.check_shards().await.is_err() {
                    self.is_store_healthy.store(false, Ordering::Relaxed);
                }
                continue;
            }
            let mut last_failure = String::new();
            let warn_once = |error: &anyhow::Error, _| {
                let failure = format!("{error:#}");
                if failure != last_failure {
                    tracing::warn!("cannot drain the spool yet: {failure}");
                }
                last_failure = failure;
            };
            let _ = (|| self.drain_oldest()).retry(BACKOFF).notify(warn_once).await;
        }
    }

    /// Waits until the drain has left nothing, or `limit` has passed.
    pub async fn drained(&self, limit: Duration) {
        let deadline = Instant::now() + limit;
        while self.backlog().waiting_files > 0 && Instant::now() < deadline {
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn drain_oldest(&self) -> Result<()> {
        let place = self.with_folder(Folder::keep_in_place).await;
        // Asking first spares reading the files while the server is away.
        if !self.is_store_healthy() {
            self.store.check().await?;
            if self.store.is_prepared() {
                self.store.check_shards().await?;
            }
        }
        if !self.store.is_prepared() {
            self.store.prepare(&self.definitions).await?;
        }
        if place.is_err() {
            // The server needs no spool to take new rows.
            self.is_store_healthy.store(true, Ordering::Relaxed);
            return place;
        }
        let mut files = self.with_folder(Folder::oldest).await;
        match self.store.insert_all(joined(&files)).await {
            Err(error) if error.has_code(&FAULTY_ROWS) => self.find_faults(&mut files).await?,
            Err(error) if error.has_code(&MISSING_SCHEMA) => {
                self.store.prepare(&self.definitions).await?;
                self.store.insert_all(joined(&files)).await?;
            }
            outcome => outcome?,
        }
        let had_backlog = !files.is_empty();
        self.with_folder(|folder| folder.finish(files)).await.context("cannot tidy the spool")?;
        // Rows may have waited here while an owner deleted their like.
        if had_backlog
            && self.backlog().waiting_files == 0
            && let Err(error) = self.store.uphold_decisions().await
        {
            tracing::warn!("cannot apply the owners' decisions to the drained rows: {error:#}");
        }
        if self.folder.is_renewal_owed() {
            self.store.renew_epoch().await?;
            self.with_folder(Folder::note_renewal).await;
        }
        if !self.is_store_healthy.swap(true, Ordering::Relaxed) {
            tracing::info!("ClickHouse is taking rows again");
        }
        Ok(())
    }

    /// Stores what can be stored, one insert at a time, and marks the files that hold the rest.
    async fn find_faults(&self, files: &mut [SpoolFile]) -> Result<(), StoreError> {
        for SpoolFile { inserts, fault, .. } in files {
            for Insert { statement, rows } in inserts.drain(..) {
                match self.store.insert(statement, rows).await {
                    Err(error) if error.has_code(&FAULTY_ROWS) => *fault = Some(error.to_string()),
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    async fn with_folder<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> T + Send + 'static,
    ) -> T {
        let folder = Arc::clone(&self.folder);
        tokio::task::spawn_blocking(move || work(&folder)).await.expect("no panic in the spool")
    }
}

/// One insert for each statement, since an insert costs much the same whatever its size.
fn joined(files: &[SpoolFile]) -> Vec<Insert> {
    let mut joined: BTreeMap<&str, Vec<u8>> = BTreeMap::new();
    for Insert { statement, rows } in files.iter().flat_map(|file| &file.inserts) {
        joined.entry(statement).or_default().extend_from_slice(rows);
    }
    let insert = |(statement, rows): (&str, Vec<u8>)| Insert {
        statement: statement.into(),
        rows: rows.into(),
    };
    joined.into_iter().map(insert).collect()
}
