//! How other processes reach the one that holds the exporter's folder: through files in it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) const NUDGE: &str = "nudge";
const RESYNC: &str = "resync";
const WATCHING: &str = "watching";

#[derive(Debug, Clone)]
pub struct Control {
    dir: PathBuf,
}

impl Control {
    pub fn new(exporter_dir: &Path) -> Self {
        Self { dir: exporter_dir.to_owned() }
    }

    /// Asks the running exporter to read its settings, look at every file and send, now.
    pub fn nudge(&self) -> io::Result<()> {
        File::create(self.dir.join(NUDGE)).map(drop)
    }

    /// Whether a nudge has yet to be taken.
    pub fn is_nudged(&self) -> bool {
        self.dir.join(NUDGE).exists()
    }

    pub fn take_nudge(&self) -> bool {
        fs::remove_file(self.dir.join(NUDGE)).is_ok()
    }

    /// Makes the next pass, in whichever process, forget what was sent.
    pub fn request_resync(&self) -> io::Result<()> {
        File::create(self.dir.join(RESYNC)).map(drop)
    }

    pub(crate) fn is_resync_requested(&self) -> bool {
        self.dir.join(RESYNC).exists()
    }

    /// Whether the next pass has history to queue again.
    pub(crate) fn has_history_to_queue(&self) -> bool {
        self.is_resync_requested() || crate::resend::is_requested(&self.dir)
    }

    pub(crate) fn finish_resync(&self) -> io::Result<()> {
        fs::remove_file(self.dir.join(RESYNC))
    }

    /// Whether the folder's holder is one that keeps running.
    pub fn is_watched(&self) -> bool {
        File::open(self.dir.join(WATCHING))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Holds for as long as the returned file is open, however the process ends.
    pub(crate) fn mark_watched(&self) -> io::Result<File> {
        let lock = File::create(self.dir.join(WATCHING))?;
        lock.lock()?;
        Ok(lock)
    }
}
