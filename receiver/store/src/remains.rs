//! Removes what was set aside as damaged or rejected, once it may hold rows that were deleted.
//!
//! Such files cannot be searched, so a deletion takes them all. Each receiver has a spool of its
//! own, and learns of the deletion from a row of `ledger_settings`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use crate::decisions::NEXT_REVISION;
use crate::{Incident, Store, place, spool};

/// When an owner last deleted anything, in microseconds, or 0.
pub(crate) const LAST_DELETION: &str =
    "SELECT max(revision) FROM ledger_settings WHERE name = 'last_deletion'";
/// A deletion that is dated further ahead would take whatever is set aside until then.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// How the name of anything that can be set aside begins. Such names sort by time.
pub(crate) fn name_at(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%.6f").to_string()
}

impl Store {
    /// Says where this home's spool is, or would be.
    pub fn note_spool(&self, folder: PathBuf) {
        let _ = self.spool_folder.set(folder);
    }

    /// How many files and folders a deletion would remove here, besides its rows.
    pub fn count_remains(&self) -> u64 {
        self.remains(None).iter().map(|paths| paths.len() as u64).sum()
    }

    /// Follows an owner's deletion, here at once and on other receivers when they next look.
    pub async fn discard_remains(&self) -> Result<()> {
        self.execute(format!(
            "INSERT INTO ledger_settings SELECT 'last_deletion', {NEXT_REVISION}, [] FROM ledger_settings"
        ))
        .await?;
        self.discard_remains_before(None).await
    }

    /// `micros` is the [`LAST_DELETION`].
    pub(crate) async fn discard_remains_of_deletion(&self, micros: u64) -> Result<()> {
        let made = Timestamp::from_microsecond(micros.try_into()?)?;
        if micros == 0 || made > Timestamp::now() + CLOCK_SKEW {
            return Ok(());
        }
        self.discard_remains_before(Some(made)).await
    }

    pub(crate) async fn discard_remains_before(&self, time: Option<Timestamp>) -> Result<()> {
        let [of_ledger, of_spool] = self.remains(time);
        let had_batches = !of_spool.is_empty();
        for path in of_ledger.into_iter().chain(of_spool) {
            let failure = format!("cannot remove {}, which may hold deleted rows", path.display());
            tracing::warn!("removing {}, which may hold deleted rows", path.display());
            tokio::task::spawn_blocking(move || remove(&path)).await?.context(failure)?;
        }
        // A batch that the server rejected was acknowledged, and its other rows are still wanted.
        if had_batches {
            self.renew_epoch().await?;
        }
        Ok(())
    }

    /// The ledger's, and the spool's.
    fn remains(&self, before: Option<Timestamp>) -> [Vec<PathBuf>; 2] {
        let end = before.map(name_at);
        let older = |folder: PathBuf| {
            let is_older = |entry: &fs::DirEntry| {
                end.as_ref().is_none_or(|end| *entry.file_name().to_string_lossy() < **end)
            };
            Vec::from_iter(place::entries(&folder).filter(is_older).map(|entry| entry.path()))
        };
        let incidents = self.backend.set_aside().into_iter().flat_map(older);
        let batches = self.spool_folder.get().map(|folder| older(folder.join(spool::SET_ASIDE)));
        [incidents.flat_map(|it| Incident::remains(&it)).collect(), batches.unwrap_or_default()]
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
