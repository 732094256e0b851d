//! An exporter that keeps running. One loop reads what changes and another sends what is queued,
//! so that neither a stalled receiver nor a full disk holds up the other.

mod changes;
mod reading;
mod sending;
// They count on which changes inotify misses.
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::discover::Root;
use crate::send::Outgoing;
use crate::{Control, Destination, Exporter, Options, Profile, Sender, Status, export_once};

/// How often the loops look at what no event tells them of: new roots, and new settings.
const TICK: Duration = Duration::from_secs(2);
/// How long a watcher that is told to stop spends on the last lines.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Watch<'a> {
    /// Gives the settings as they are now. It is asked before each step.
    pub settings: &'a dyn Fn() -> anyhow::Result<(Options, Destination)>,
    /// Look at every file in turn, and do not rely on file events.
    pub poll: bool,
    /// When the token is refused, go on reading and wait for another, rather than fail.
    pub outlasts_login: bool,
}

/// What the two loops share.
struct Watcher<'a> {
    watch: Watch<'a>,
    control: Control,
    outgoing: Outgoing,
    /// The last settings that could be read.
    settings: RefCell<(Options, Destination)>,
    status: RefCell<Status>,
    files: Cell<usize>,
    /// Ends a pause in sending.
    nudged: Notify,
}

impl Watch<'_> {
    /// Runs until `stop`, or until it fails with [`crate::SendError::Unauthenticated`].
    pub async fn run(self, exporter: Exporter, stop: &CancellationToken) -> anyhow::Result<()> {
        let watcher = Watcher::new(self, &exporter)?;
        let (options, destination) = watcher.settings.borrow().clone();
        let _watched = watcher
            .control
            .mark_watched()
            .with_context(|| format!("cannot use {}", options.dir.display()))?;
        let roots = Root::all(&options.sending_to(&destination));
        let roots = Vec::from_iter(roots.iter().map(|root| root.path.display().to_string()));
        tracing::info!("watching {}, and sending to {destination}", roots.join(" and "));
        let mut exporter = tokio::select! {
            exporter = watcher.keep_reading(exporter, stop) => exporter?,
            refusal = watcher.keep_sending() => return Err(refusal.into()),
        };
        // A container's sidecar has no next start. Elsewhere, what fails here is done then.
        let (options, destination) = watcher.reload();
        exporter.set_options(options);
        if let Ok(sender) = Sender::new(destination) {
            let last = export_once(exporter, &sender, Arc::default());
            let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, last).await;
        }
        Ok(())
    }
}

impl<'a> Watcher<'a> {
    fn new(watch: Watch<'a>, exporter: &Exporter) -> anyhow::Result<Self> {
        let (options, destination) = (watch.settings)()?;
        let status = Status::resume(&options, &destination);
        status.write(&options.dir);
        Ok(Self {
            watch,
            control: Control::new(&options.dir),
            outgoing: exporter.outgoing().clone(),
            settings: RefCell::new((options, destination)),
            status: RefCell::new(status),
            files: Cell::new(0),
            nudged: Notify::new(),
        })
    }

    fn reload(&self) -> (Options, Destination) {
        let loaded = (self.watch.settings)().map(|settings| self.settings.replace(settings));
        let (options, destination) = self.settings.borrow().clone();
        self.update(|status| {
            status.profile = Profile::of(&options, &destination);
            status.settings_problem = loaded.err().map(|error| format!("{error:#}"));
        });
        (options.sending_to(&destination), destination)
    }

    /// Saves a change of status, and logs each problem once, as it comes and as it goes.
    fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status.borrow_mut();
        let before = status.clone();
        change(&mut status);
        if *status == before {
            return;
        }
        let (options, destination) = &*self.settings.borrow();
        status.write(&options.dir);
        let log =
            |problem: fn(&Status) -> &Option<String>, step: &str, meanwhile: &str| match problem(
                &status,
            ) {
                same if same == problem(&before) => {}
                Some(problem) => tracing::warn!("{step} failed: {problem}. {meanwhile}"),
                None => tracing::info!("{step} works again"),
            };
        log(|s| &s.settings_problem, "reading the settings", "The earlier ones still apply");
        log(|s| &s.saving_problem, "saving", "Nothing is lost; check the disk's space and rights");
        log(
            |s| &s.sending_problem,
            &format!("sending to {destination}"),
            "The queue is kept; `tokenledger doctor` says what to do",
        );
    }
}

/// A pause that doubles with each failure in a row, up to `longest`.
fn backoff(failures: usize, longest: Duration) -> Duration {
    // Jitter makes a pause up to twice as long.
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(667))
        .with_max_delay(longest / 2)
        .with_max_times(failures.min(16));
    pauses.with_jitter().build().last().unwrap_or_default()
}
