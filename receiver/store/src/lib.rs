//! The ledger in ClickHouse, behind a seam that hides where ClickHouse runs.

mod archive;
pub mod backup;
mod cluster;
pub mod column_type;
mod columnar;
mod compactor;
pub mod decisions;
mod earlier_ids;
mod embedded;
pub mod engine;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
mod gate;
pub mod identity;
pub mod last_seen;
pub mod maintenance;
mod notice;
mod old_events;
pub mod people;
mod place;
pub mod prices;
mod query;
mod read_times;
mod reader_functions;
mod reader_settings;
mod recovery;
mod remains;
mod repricing;
mod resolve;
pub mod retention;
mod schema;
mod server;
pub mod session_router;
mod settings;
mod shards;
mod sight;
pub mod spool;
mod traffic;
mod view_arguments;
mod workspaces;
pub mod writer;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use async_trait::async_trait;
pub use backup::{Backup, back_up};
use bytes::Bytes;
pub use embedded::{Condition, Depth, Embedded, Incident, Loss, Memo};
pub use error::StoreError;
pub use notice::{has_noticed, notice};
pub use place::FileId;
pub use query::{Query, quote, quoted};
pub use read_times::ReadTimes;
pub use recovery::Tended;
use serde::de::DeserializeOwned;
pub use server::{Server, ServerOptions, WAKE_TIMEOUT};
pub use settings::Definitions;
pub use sight::{Sight, Window};
pub use spool::SpoolOptions;
use tokio::sync::{Notify, RwLock, Semaphore};
use tokio::task::JoinSet;
pub use traffic::Traffic;
pub use workspaces::{DEFAULT_WORKSPACE, Workspace, WorkspaceKind};

use self::archive::Insert;
use self::cluster::Cluster;
use self::resolve::Resolver;

pub const DATABASE: &str = "ledger";
/// Readers' statements that a receiver runs at once. Each may take its own share of memory.
pub const RUNNING_READS: usize = 4;

/// What a reader's statement gave.
#[derive(Debug)]
pub struct Answer {
    /// The statement's own `FORMAT`, else the one asked for.
    pub format: String,
    pub body: Vec<u8>,
    /// The latest usage could not be resolved first.
    pub is_stale: bool,
}

#[async_trait]
pub trait Backend: Send + Sync {
    /// Runs one of our own statements.
    async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError>;

    /// Runs a user's statement: read-only, and within limits of time and memory.
    async fn read(&self, query: Query) -> Result<Answer, StoreError>;

    /// Returns once `rows` are durable. `statement` is `INSERT INTO t`, with or without `(columns)`.
    async fn insert(
        &self,
        statement: String,
        format: &'static str,
        rows: Bytes,
    ) -> Result<(), StoreError>;

    /// Checks that ClickHouse answers, and is new enough. It needs no database.
    async fn check(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Like [`Self::check`], but waits for a service that sleeps while it is idle.
    async fn wake(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Makes sure that the database exists.
    async fn create_database(&self) -> Result<(), StoreError> {
        Ok(())
    }

    fn database(&self) -> &str {
        DATABASE
    }

    /// Whether other processes may write to it too.
    fn is_shared(&self) -> bool {
        false
    }

    fn cluster(&self) -> Option<&Cluster> {
        None
    }

    /// The database `<ours>_<suffix>` on the same server. The embedded engine has only one.
    fn sibling_database(&self, _suffix: &str) -> Option<Store> {
        None
    }

    /// Whether a view is known to be gone, whatever the schema's history says.
    fn lacks(&self, _view: &str) -> bool {
        false
    }

    /// Where it keeps damaged files, if it has files.
    fn set_aside(&self) -> Option<PathBuf> {
        None
    }

    /// Looks after its own files, if it has any. A running receiver calls this often.
    async fn tend(&self) -> anyhow::Result<Tended> {
        Ok(Tended::Unchanged)
    }

    /// Whether it may have lost rows since [`Self::note_renewal`] was last called.
    fn is_renewal_owed(&self) -> bool {
        false
    }

    async fn note_renewal(&self) -> Result<(), StoreError> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    is_prepared: Arc<AtomicBool>,
    /// What it was last prepared with, for a ledger that has to be opened again.
    definitions: Arc<Mutex<Option<Arc<Definitions>>>>,
    /// Held while those are stored.
    settings_lock: Arc<tokio::sync::Mutex<()>>,
    /// Held while what is stored of a team is read, changed and written.
    people_lock: Arc<tokio::sync::Mutex<()>>,
    spool_folder: Arc<OnceLock<PathBuf>>,
    replacements: Arc<Notify>,
    resolver: Arc<Resolver>,
    read_turns: Arc<Semaphore>,
    workspace_locks: Arc<Mutex<HashMap<String, Arc<RwLock<()>>>>>,
    /// A deletion has it alone, or an alert about what it deletes could be raised again.
    pub deletion_lock: Arc<RwLock<()>>,
    pub traffic: Traffic,
    pub read_times: ReadTimes,
}

impl Store {
    pub fn new(backend: impl Backend + 'static) -> Self {
        let (is_prepared, definitions, replacements, resolver, workspace_locks, deletion_lock) =
            Default::default();
        let backend = Arc::new(backend);
        Self {
            backend,
            is_prepared,
            definitions,
            settings_lock: Arc::default(),
            people_lock: Arc::default(),
            spool_folder: Arc::default(),
            replacements,
            resolver,
            read_turns: Arc::new(Semaphore::new(RUNNING_READS)),
            workspace_locks,
            deletion_lock,
            traffic: Traffic::default(),
            read_times: ReadTimes::default(),
        }
    }

    /// See [`Backend::sibling_database`]. Call [`Self::create_database`] on it before its first use.
    pub fn sibling_database(&self, suffix: &str) -> Option<Self> {
        self.backend.sibling_database(suffix)
    }

    /// A workspace's writers share it, and a move out of it has it alone: a piece that arrived
    /// between a row's copy and its deletion would be lost.
    pub fn workspace_lock(&self, workspace: &str) -> Arc<RwLock<()>> {
        let mut locks = self.workspace_locks.lock().expect("no panic while locked");
        Arc::clone(locks.entry(workspace.to_owned()).or_default())
    }

    pub async fn check(&self) -> Result<(), StoreError> {
        self.backend.check().await
    }

    pub async fn wake(&self) -> Result<(), StoreError> {
        self.backend.wake().await
    }

    pub async fn create_database(&self) -> Result<(), StoreError> {
        self.backend.create_database().await
    }

    /// Runs a query or an insert. See [`Self::define`] and [`Self::mutate`] for other statements.
    pub async fn execute(&self, query: impl Into<Query>) -> Result<(), StoreError> {
        let query = query.into();
        let _in_flight = self.resolver.watch(&query.sql, 0);
        self.backend.query(query).await.map(drop)
    }

    pub async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError> {
        self.backend.query(query).await
    }

    /// The rows of one of our own queries, matched to `T` by column name. The views show recent
    /// writes only after [`Self::catch_up`].
    pub async fn rows<T: DeserializeOwned>(
        &self,
        query: impl Into<Query>,
    ) -> anyhow::Result<Vec<T>> {
        Ok(json_rows(&self.backend.query(query.into().format(JSON_ROWS)).await?)?)
    }

    /// Runs a user's statement, once the views show what had been written.
    pub async fn read(&self, mut query: Query) -> Result<Answer, StoreError> {
        let _timed = self.read_times.begin(&query);
        // A ledger that cannot be written, as on a full disk, is still read.
        let is_stale = self
            .prepare_for(&query)
            .await
            .inspect_err(|error| {
                notice(&format!(
                    "the answer may lack the latest usage, which cannot be resolved: {error:#}"
                ));
            })
            .is_err();
        query.sql = view_arguments::in_utc(&query.sql);
        Ok(Answer { is_stale, ..self.backend.read(query).await? })
    }

    /// Like [`Self::read`], once few enough others are running.
    pub async fn read_in_turn(&self, query: Query) -> Result<Answer, StoreError> {
        let turn = Arc::clone(&self.read_turns).acquire_owned().await.expect("it is never closed");
        let store = self.clone();
        // A statement runs on when its client hangs up, so its turn lives in a task of its own.
        let running = tokio::spawn(async move { (store.read(query).await, turn).0 });
        running.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    pub async fn insert(&self, statement: String, rows: Bytes) -> Result<(), StoreError> {
        let is_old = old_events::is_old(&statement);
        let _in_flight = self.resolver.watch(&statement, rows.len());
        self.backend.insert(statement, ROW_BINARY, rows).await?;
        if is_old && let Err(error) = self.convert_old_events().await {
            // The rows are sound, so a spool must not set them aside.
            return Err(StoreError::Unavailable(format!("cannot convert older events: {error:#}")));
        }
        Ok(())
    }

    /// Side by side, so that they wait for a distant server or for the disk together.
    async fn insert_all(&self, inserts: Vec<Insert>) -> Result<(), StoreError> {
        let mut running = JoinSet::new();
        for Insert { statement, rows } in inserts {
            let store = self.clone();
            running.spawn(async move { store.insert(statement, rows).await });
        }
        running.join_all().await.into_iter().collect()
    }
}

const ROW_BINARY: &str = "RowBinary";
/// The format that [`json_rows`] reads.
pub const JSON_ROWS: &str = "JSONEachRow";

pub fn json_rows<T: DeserializeOwned>(body: &[u8]) -> serde_json::Result<Vec<T>> {
    serde_json::Deserializer::from_slice(body).into_iter().collect()
}
