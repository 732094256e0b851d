//! Collects file events: under the roots, in the outbox, and of a nudge.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokenledger_files::durable;
use tokio::sync::Notify;

use crate::Outbox;
use crate::control::NUDGE;
use crate::discover::Root;

/// Beyond this it is simpler to look at every file.
const MAX_PATHS: usize = 1000;

#[derive(Default)]
pub(super) struct Changes {
    pending: Mutex<Pending>,
    arrived: Notify,
}

#[derive(Default)]
pub(super) struct Pending {
    pub(super) paths: BTreeSet<PathBuf>,
    /// Some events were dropped, by the system or by us.
    pub(super) is_partial: bool,
    /// Why events can no longer be relied on, such as the system's limit on watches.
    pub(super) failure: Option<String>,
}

impl Changes {
    /// Events come for as long as the returned watcher lives.
    pub(super) fn watch_roots(
        self: &Arc<Self>,
        roots: &[Root],
    ) -> notify::Result<RecommendedWatcher> {
        let changes = Arc::clone(self);
        let mut watcher = RecommendedWatcher::new(move |event| changes.add(event), config())?;
        for Root { path, is_flat, .. } in roots.iter().filter(|root| root.path.is_dir()) {
            let mode =
                if *is_flat { RecursiveMode::NonRecursive } else { RecursiveMode::Recursive };
            watcher.watch(path, mode)?;
        }
        Ok(watcher)
    }

    /// Wakes the sender for what other processes queue, and the reader for their nudges.
    pub(super) fn watch_folder(
        self: &Arc<Self>,
        dir: &Path,
        outbox: &Outbox,
    ) -> notify::Result<RecommendedWatcher> {
        let (changes, queue) = (Arc::clone(self), outbox.clone());
        let handle = move |event: notify::Result<Event>| {
            let events = event.into_iter().filter(|event| !event.kind.is_remove());
            for path in events.flat_map(|event| event.paths) {
                if path.ends_with(NUDGE) {
                    changes.arrived.notify_one();
                } else if Outbox::is_queued(&path) {
                    queue.announce();
                }
            }
        };
        let mut watcher = RecommendedWatcher::new(handle, config())?;
        durable::create_dir(outbox.dir())?;
        watcher.watch(dir, RecursiveMode::Recursive)?;
        Ok(watcher)
    }

    pub(super) async fn arrived(&self) {
        self.arrived.notified().await;
    }

    pub(super) fn take(&self) -> Pending {
        std::mem::take(&mut self.pending())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pending().paths.is_empty()
    }

    fn add(&self, event: notify::Result<Event>) {
        let mut pending = self.pending();
        match event {
            Ok(event) if event.need_rescan() || pending.paths.len() >= MAX_PATHS => {
                pending.is_partial = true;
            }
            Ok(event) => pending.paths.extend(event.paths),
            Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                pending.failure = Some(error.to_string());
            }
            Err(_) => pending.is_partial = true,
        }
        self.arrived.notify_one();
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().expect("no panic while locked")
    }
}

/// Without opens and closes, since our own reading would cause them.
fn config() -> Config {
    Config::default().with_event_kinds(EventKindMask::CORE)
}
