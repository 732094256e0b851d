//! The locks and the announcement behind a store lock. The data folder is locked as well as the
//! state folder, so that deleting either lets nobody else in, and what is deleted is put back.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokenledger_exporter::client::Home;
use tokenledger_files::{create_private_dir, write_private};
use tokenledger_store::FileId;

pub(super) fn announcement(home: &Home) -> PathBuf {
    home.state.join("receiver.json")
}

pub(super) fn state_lock(home: &Home) -> PathBuf {
    home.state.join("ledger.lock")
}

/// Who is in the way.
#[derive(PartialEq)]
pub(super) enum LockHolder {
    /// It has the lock in the state folder, so the announcement there is its own.
    Present,
    /// It has only the data folder: its state folder was deleted, or is another one.
    Displaced,
}

impl LockHolder {
    /// Creates nothing.
    pub(super) fn of(home: &Home) -> Option<Self> {
        let is_locked = |path: &Path| {
            File::open(path)
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
        };
        if is_locked(&state_lock(home)) {
            Some(Self::Present)
        } else {
            is_locked(&home.data).then_some(Self::Displaced)
        }
    }
}

/// Fields drop in order: the data folder is free by the time that the state's lock is.
pub(super) struct Locks {
    home: Home,
    announced: Option<Vec<u8>>,
    was_missing: bool,
    data: Option<File>,
    state: File,
}

impl Locks {
    pub(super) fn take(home: &Home) -> Result<Result<Self, LockHolder>> {
        // Asked first, so as not to stand in the way of a holder that is putting its lock back.
        if let Some(holder) = LockHolder::of(home) {
            return Ok(Err(holder));
        }
        let Some(state) = lock_state(home)? else { return Ok(Err(LockHolder::Present)) };
        let Ok(data) = lock_data(home) else { return Ok(Err(LockHolder::Displaced)) };
        let mut locks =
            Self { home: home.clone(), announced: None, was_missing: false, data, state };
        locks.withdraw();
        Ok(Ok(locks))
    }

    pub(super) fn announce(&mut self, text: Vec<u8>) -> Result<()> {
        if self.data.is_none() {
            self.data = lock_data(&self.home).unwrap_or_default();
        }
        write_private(&announcement(&self.home), self.announced.insert(text))
    }

    pub(super) fn withdraw(&mut self) {
        self.announced = None;
        if self.has_state() {
            let _ = fs::remove_file(announcement(&self.home));
        }
    }

    fn has_state(&self) -> bool {
        FileId::at(&state_lock(&self.home)) == FileId::of(&self.state)
    }

    /// Puts back whatever has been deleted or replaced.
    pub(super) fn restore(&mut self) -> Result<()> {
        let data = FileId::at(&self.home.data);
        if data.is_some()
            && data != self.data.as_ref().and_then(FileId::of)
            && let Ok(lock) = lock_data(&self.home)
        {
            self.data = lock;
        }
        let path = announcement(&self.home);
        let is_announced =
            self.announced.as_ref().is_none_or(|text| fs::read(&path).is_ok_and(|it| it == *text));
        let is_missing = !(self.has_state() && is_announced);
        // Not at first sight, or `rm -r` would trip over what we put back. Nor while the whole
        // home is away, or `mv` would bring it back into a folder of ours.
        let is_home_away = self.data.is_some() && data.is_none();
        if !std::mem::replace(&mut self.was_missing, is_missing) || !is_missing || is_home_away {
            return Ok(());
        }
        if !self.has_state() {
            let Some(state) = lock_state(&self.home)? else { return Ok(()) };
            self.state = state;
        }
        self.announced.as_ref().map_or(Ok(()), |text| write_private(&path, text))
    }
}

/// `None` if another process has it.
fn lock_state(home: &Home) -> Result<Option<File>> {
    create_private_dir(&home.state)?;
    let path = state_lock(home);
    let lock = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}

/// `None` where there is no such folder yet, or the system cannot lock one.
fn lock_data(home: &Home) -> Result<Option<File>, LockHolder> {
    let Ok(folder) = File::open(&home.data) else { return Ok(None) };
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(TryLockError::WouldBlock) => Err(LockHolder::Displaced),
        Err(TryLockError::Error(_)) => Ok(None),
    }
}
