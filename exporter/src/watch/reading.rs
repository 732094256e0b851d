//! The loop that decides when to read, and which files.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use notify::RecommendedWatcher;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::{TICK, Watcher, backoff};
use crate::discover::{Root, Stamp};
use crate::once::StopOnDrop;
use crate::{Exporter, Pass, Progress, Scope};

/// A reply's lines come together, and each pass costs the disk several syncs.
const DEBOUNCE: Duration = Duration::from_millis(250);
/// macOS and Windows may say nothing of a file for as long as its writer keeps it open, as Codex does.
const RESCAN: Duration = Duration::from_secs(if cfg!(target_os = "linux") { 15 * 60 } else { 60 });
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Polling rests this many times as long as a look takes, to stay under 0.5% of a core.
const REST_PER_SCAN: u32 = 250;

/// A root that exists, with what tells it from another folder put in its place.
type Present = (PathBuf, u64, Option<SystemTime>);

/// Where events come from, if they do.
struct Events {
    changes: Arc<Changes>,
    roots: Option<Vec<Present>>,
    watcher: Option<RecommendedWatcher>,
    is_polling: bool,
    /// Whether any came since every file was last looked at.
    has_heard: bool,
}

impl Watcher<'_> {
    /// Gives the exporter back once `stop` is cancelled.
    pub(super) async fn keep_reading(
        &self,
        mut exporter: Exporter,
        stop: &CancellationToken,
    ) -> anyhow::Result<Exporter> {
        let mut events = Events::new(self.watch.poll);
        // If this fails, the next tick finds what it would have told of.
        let _folder = events.changes.watch_folder(&exporter.options().dir, &self.outgoing.outbox);
        let (mut rescan_at, mut failures, mut poll_rest) = (Instant::now(), 0, TICK);
        let mut unreadable = BTreeSet::new();
        while !stop.is_cancelled() {
            let is_nudged = self.control.is_nudged();
            let is_due = Instant::now() >= rescan_at;
            let is_resend = failures == 0 && self.control.has_history_to_queue();
            if is_nudged || is_due || is_resend || !events.changes.is_empty() {
                exporter.set_options(self.reload().0);
            }
            // Only now, so that whoever nudged can see which settings apply.
            if is_nudged && self.control.take_nudge() {
                self.nudged.notify_one();
            }
            let (paths, is_partial) = events.take(&exporter.roots());
            let is_whole = is_nudged || is_due || is_resend || (is_partial && failures == 0);
            if is_whole || (!paths.is_empty() && failures == 0) {
                let (started, paths) = (Instant::now(), (!is_whole).then_some(paths));
                let pass;
                (exporter, pass) = read(exporter, paths, stop).await?;
                let problem = pass.as_ref().err().map(|error| format!("{error:#}"));
                match pass {
                    Ok(pass) if is_whole => {
                        if is_due && failures == 0 && !is_partial && !pass.is_resend {
                            events.check_against(&pass);
                        }
                        if pass.files_read == 0 {
                            poll_rest = (started.elapsed() * REST_PER_SCAN).min(LONGEST_PAUSE);
                        }
                        failures = 0;
                        rescan_at =
                            Instant::now() + if events.is_polling { poll_rest } else { RESCAN };
                        self.files.set(pass.files_found);
                        unreadable.retain(|problem| pass.problems.contains(problem));
                        log(pass, &mut unreadable);
                    }
                    Ok(pass) => log(pass, &mut unreadable),
                    Err(_) => {
                        failures += 1;
                        rescan_at = Instant::now() + backoff(failures, LONGEST_PAUSE);
                    }
                }
                self.update(|status| {
                    (status.saving_problem, status.is_polling) = (problem, events.is_polling);
                });
            }
            stop.run_until_cancelled(events.wait()).await;
        }
        Ok(exporter)
    }
}

impl Events {
    fn new(is_polling: bool) -> Self {
        Self { changes: Arc::default(), roots: None, watcher: None, is_polling, has_heard: false }
    }

    async fn wait(&self) {
        if timeout(TICK, self.changes.arrived()).await.is_ok() {
            sleep(DEBOUNCE).await;
        }
    }

    /// The paths that changed, and whether there may be others.
    fn take(&mut self, roots: &[Root]) -> (Vec<PathBuf>, bool) {
        let identify = |Root { path: root, .. }: &Root| {
            let metadata = root.metadata().ok()?;
            Some((root.clone(), Stamp::of(&metadata).inode, metadata.created().ok()))
        };
        let present = Some(roots.iter().filter_map(identify).collect());
        let mut pending = self.changes.take();
        if present != self.roots {
            (self.roots, self.watcher, pending.is_partial) = (present, None, true);
            if !self.is_polling {
                match self.changes.watch_roots(roots) {
                    Ok(watcher) => self.watcher = Some(watcher),
                    Err(error) => pending.failure = Some(error.to_string()),
                }
            }
        }
        if let Some(cause) = &pending.failure {
            self.poll(cause);
        }
        self.has_heard |= !pending.paths.is_empty();
        (Vec::from_iter(pending.paths), pending.is_partial || pending.failure.is_some())
    }

    /// Network and shared folders accept a watch, and then say nothing.
    fn check_against(&mut self, rescan: &Pass) {
        let has_heard = std::mem::take(&mut self.has_heard) || !self.changes.is_empty();
        if rescan.records > 0 && !has_heard {
            self.poll("files changed without one");
        }
    }

    fn poll(&mut self, cause: &str) {
        if !std::mem::replace(&mut self.is_polling, true) {
            tracing::warn!("polling the transcripts, since file events do not work here: {cause}");
            self.watcher = None;
        }
    }
}

/// One pass, over `paths` or else everything, off the thread that sends.
async fn read(
    mut exporter: Exporter,
    paths: Option<Vec<PathBuf>>,
    stop: &CancellationToken,
) -> anyhow::Result<(Exporter, anyhow::Result<Pass>)> {
    let progress = Arc::new(Progress::default());
    let stop_pass = StopOnDrop::new(&progress);
    let mut reading = tokio::task::spawn_blocking(move || {
        let pass = exporter.pass(paths.as_deref().map_or(Scope::All, Scope::Paths), &progress);
        (exporter, pass)
    });
    if let Some(read) = stop.run_until_cancelled(&mut reading).await {
        return Ok(read?);
    }
    drop(stop_pass);
    Ok(reading.await?)
}

fn log(pass: Pass, unreadable: &mut BTreeSet<String>) {
    if pass.is_resend {
        tracing::info!("sending history again, since the destination lacks some of it");
    }
    tracing::debug!("read {} files: {} new requests", pass.files_read, pass.new_requests);
    for problem in pass.problems {
        if !unreadable.contains(&problem) {
            tracing::warn!("{problem}. It is read as soon as this user may");
            unreadable.insert(problem);
        }
    }
}
