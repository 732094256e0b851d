//! The store on the engine inside this process.
//!
//! `manifest` lists what the files should hold, `survey` compares, and `mend` acts on what it
//! finds, before every start of the engine.

mod checksums;
mod condition;
mod engine;
mod incident;
mod layout;
mod leftovers;
mod manifest;
mod memo;
mod mend;
mod opened;
mod part;
mod reading;
mod rebuild;
mod supervisor;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

pub use self::condition::Condition;
use self::engine::Engine;
pub use self::incident::{Incident, Loss};
pub use self::memo::Memo;
use self::opened::Opened;
use self::supervisor::Supervisor;
pub use self::survey::Depth;
use super::{Answer, Backend, Query, StoreError, Tended};
use crate::engine::Library;

const REMEDY: &str = "if the ledger's files are damaged, `tokenledger doctor --repair` mends them";
/// A file is missing, cut short or unreadable, or is not what its checksum or codec says.
const FILE_ERRORS: [u32; 14] = [32, 33, 39, 40, 74, 76, 107, 226, 228, 246, 271, 432, 722, 1001];

pub struct Embedded(Arc<Supervisor>);

impl Embedded {
    /// Starts the engine at `library` on `folder`, after mending whatever damage shows there.
    /// A process can have one folder open at a time.
    pub fn open(library: &Path, folder: &Path) -> Result<Self> {
        Self::start(library, folder, Depth::Changes)
    }

    /// As [`Self::open`], but checks every byte, and rebuilds the ledger if nothing less opens it.
    pub fn repair(library: &Path, folder: &Path) -> Result<Self> {
        Self::start(library, folder, Depth::Everything)
    }

    fn start(library: &Path, folder: &Path, depth: Depth) -> Result<Self> {
        let supervisor = Supervisor::take(Library::load(library)?, folder, depth);
        Ok(Self(Arc::new(supervisor.with_context(|| format!("cannot open {}", folder.display()))?)))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Opened) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let supervisor = Arc::clone(&self.0);
        match tokio::task::spawn_blocking(move || supervisor.with(work)).await {
            Ok(Err(StoreError::ClickHouse { code, message }))
                if suggests_damage(code, &message) =>
            {
                self.0.suspect();
                Err(StoreError::ClickHouse {
                    code,
                    message: format!("{}; {REMEDY}", message.trim_end()),
                })
            }
            Ok(outcome) => outcome,
            Err(error) => Err(StoreError::Unavailable(error.to_string())),
        }
    }
}

/// A full disk and a damaged part come under many codes, so only the message tells of them.
fn suggests_damage(code: u32, message: &str) -> bool {
    const OUT_OF_MEMORY: u32 = 241;
    code != OUT_OF_MEMORY
        && !message.contains("No space left")
        && (FILE_ERRORS.contains(&code) || message.contains("while reading from part"))
}

/// Senders see this, so it names no path.
fn gone() -> StoreError {
    StoreError::Unavailable(
        "the ledger's folder was moved, deleted, replaced or damaged, and is not open again yet; \
         the receiver's log says more"
            .into(),
    )
}

#[async_trait]
impl Backend for Embedded {
    async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError> {
        self.blocking(move |opened| opened.query(&query)).await
    }

    async fn read(&self, query: Query) -> Result<Answer, StoreError> {
        self.0.note_work();
        self.blocking(move |opened| opened.read(&query)).await
    }

    async fn insert(
        &self,
        statement: String,
        format: &'static str,
        rows: Bytes,
    ) -> Result<(), StoreError> {
        self.0.note_work();
        self.blocking(move |opened| opened.insert(&statement, format, &rows)).await
    }

    fn lacks(&self, name: &str) -> bool {
        self.0.with(|opened| Ok(!opened.defines(name))).unwrap_or(false)
    }

    fn set_aside(&self) -> Option<PathBuf> {
        Some(layout::Layout::new(&self.0.folder).set_aside())
    }

    async fn tend(&self) -> Result<Tended> {
        let supervisor = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || supervisor.tend()).await?
    }

    fn is_renewal_owed(&self) -> bool {
        self.0.with(|opened| Ok(opened.is_renewal_owed())).unwrap_or(false)
    }

    async fn note_renewal(&self) -> Result<(), StoreError> {
        self.blocking(Opened::note_renewal).await
    }
}
