//! Holds the ledger at the configured path: locks it, opens it, and opens it again when its files
//! have been damaged, taken away or replaced.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokenledger_files::durable;

use super::layout::Layout;
use super::opened::Opened;
use super::survey::Depth;
use crate::engine::{Library, release_code};
use crate::place::{FileId, MissingFolder};
use crate::{StoreError, Tended, notice};

/// When to say that another process has the ledger, and when to give up.
const LOCK_PATIENCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(15));
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);
/// Failing statements make the whole ledger be read no more often than this.
const FULL_SURVEY_SPACING: Duration = Duration::from_secs(60);
/// It is idle once it has had no insert and no reader for this long.
const IDLE_AFTER: Duration = Duration::from_secs(30);

/// Fields drop in order: the lock outlives the engine.
pub(super) struct Supervisor {
    library: &'static Library,
    pub(super) folder: PathBuf,
    opened: RwLock<Option<Opened>>,
    /// A statement has failed as it would on damaged files.
    is_suspect: AtomicBool,
    watch: Mutex<Watch>,
    /// `None` while it is idle.
    last_work: Mutex<Option<Instant>>,
}

struct Watch {
    lock: File,
    /// The manifest's file when the ledger was closed.
    manifest: Option<FileId>,
    missing: MissingFolder,
    surveyed: Instant,
    fully_surveyed: Option<Instant>,
}

impl Supervisor {
    /// With [`Depth::Everything`], also rebuilds a ledger on which the engine cannot start.
    pub(super) fn take(library: &'static Library, folder: &Path, depth: Depth) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        let lock = lock(&folder)?;
        let opened = match Opened::new(library, &folder, &lock, depth, false) {
            Err(_)
                if depth == Depth::Everything && Layout::new(&folder).failed_start().exists() =>
            {
                Opened::new(library, &folder, &lock, depth, true)?
            }
            opened => opened?,
        };
        let (missing, surveyed) = (MissingFolder::default(), Instant::now());
        let watch = Watch { lock, manifest: None, missing, surveyed, fully_surveyed: None };
        let (opened, is_suspect) = (Some(opened).into(), false.into());
        let last_work = Some(surveyed).into();
        Ok(Self { library, folder, opened, is_suspect, watch: watch.into(), last_work })
    }

    pub(super) fn with<T>(
        &self,
        work: impl FnOnce(&Opened) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        work(self.opened.read().expect("no panic while locked").as_ref().ok_or_else(super::gone)?)
    }

    pub(super) fn note_work(&self) {
        *self.last_work.lock().expect("no panic while locked") = Some(Instant::now());
    }

    fn rest_if_idle(&self) {
        let is_idle = |last: &mut Instant| last.elapsed() >= IDLE_AFTER;
        let ended = self.last_work.lock().expect("no panic while locked").take_if(is_idle);
        if ended.is_some() {
            release_code();
        }
    }

    pub(super) fn suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    pub(super) fn tend(&self) -> Result<Tended> {
        self.rest_if_idle();
        let watch = &mut *self.watch.lock().expect("no panic while locked");
        let (mut depth, path) = (Depth::Changes, self.folder.display());
        let look = |opened: &Opened| Ok((opened.note_new_parts(), opened.check_place()));
        match self.with(look) {
            Ok((Err(broken), Ok(()))) => {
                tracing::warn!("opening the ledger again, since {broken}");
                self.close(watch);
            }
            Ok((_, Ok(()))) => {
                let Some(due) = self.survey_due(watch) else { return Ok(Tended::Unchanged) };
                if !self.with(|opened| Ok(opened.needs_mending(due)))?? {
                    return Ok(Tended::Unchanged);
                }
                depth = due;
                self.close(watch);
            }
            Ok((_, Err(_))) => {
                notice(&format!(
                    "{path} has been moved, deleted or replaced. Uploads are refused until it is \
                     back; failing that, whatever is there is opened, or a new ledger begun"
                ));
                self.close(watch);
            }
            Err(_) => {}
        }

        let layout = Layout::new(&self.folder);
        let is_another = FileId::at(&layout.lock()) != FileId::of(&watch.lock)
            || FileId::at(&layout.manifest()) != watch.manifest;
        if is_another && !watch.missing.has_settled(&self.folder, Some(&watch.lock)) {
            return Ok(Tended::Closed);
        }
        if !self.folder.exists() {
            notice(&format!("beginning a new ledger in {path}"));
        }
        let lock = lock(&self.folder)?;
        let opened = Opened::new(self.library, &self.folder, &lock, depth, false)?;
        watch.lock = lock;
        *self.opened.write().expect("no panic while locked") = Some(opened);
        Ok(Tended::Reopened { is_another })
    }

    fn survey_due(&self, watch: &mut Watch) -> Option<Depth> {
        let is_rested = watch.fully_surveyed.is_none_or(|at| at.elapsed() >= FULL_SURVEY_SPACING);
        let depth = if is_rested && self.is_suspect.swap(false, Ordering::Relaxed) {
            watch.fully_surveyed = Some(Instant::now());
            Depth::Everything
        } else {
            let is_suspect = self.is_suspect.load(Ordering::Relaxed);
            let interval = if is_suspect { SURVEY_INTERVAL / 10 } else { SURVEY_INTERVAL };
            (watch.surveyed.elapsed() >= interval).then_some(Depth::Changes)?
        };
        watch.surveyed = Instant::now();
        Some(depth)
    }

    fn close(&self, watch: &mut Watch) {
        let opened = self.opened.write().expect("no panic while locked").take();
        watch.manifest = opened.and_then(Opened::close);
        watch.missing = MissingFolder::default();
        let _ = watch.lock.unlock();
    }
}

fn lock(folder: &Path) -> Result<File> {
    durable::create_dir(folder)?;
    let lock = File::create(Layout::new(folder).lock())?;
    let (started, mut has_said) = (Instant::now(), false);
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() >= LOCK_PATIENCE.1 => {
                bail!("another process has it open; stop that one, or use its home")
            }
            Err(TryLockError::WouldBlock) => {}
            outcome => return outcome.map(|()| lock).context("cannot lock it"),
        }
        if started.elapsed() >= LOCK_PATIENCE.0 && !std::mem::replace(&mut has_said, true) {
            notice(&format!("waiting for another process to close {}", folder.display()));
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}
