//! How far the resolve step has come, and which of this process's writes it has yet to see.
//!
//! A row is stamped when its insert begins, and shows only when that ends. So the mark, up to which
//! all is resolved, stays behind every write that is in flight here. Another receiver's writes can
//! show later still, through a slow replica or because it was killed. On a server a second mark
//! therefore follows at a distance, and it is from that one that a receiver starts.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::DERIVED_TABLES;
use super::insights::Shares;
use crate::Store;

/// The second mark's distance, which is longer than an insert may take, and its step.
const SWEEP_DISTANCE_MICROS: i64 = 70_000_000;
const SWEEP_STEP_MICROS: i64 = 30_000_000;
/// An unsaved mark costs only that the next start repeats some work.
const SAVE_INTERVAL: Duration = Duration::from_secs(60);
/// Tables that nothing is derived from.
const UNRELATED_TABLES: [&str; 3] = ["ingest_facts", "upload_receipts", "alert_facts"];

/// The monotonic clock stops while a machine sleeps, and the other can be set back.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment(pub(super) Instant, SystemTime);

impl Moment {
    pub(super) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub(super) fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

pub(crate) struct Resolver {
    backlog: Mutex<Backlog>,
    /// Locked for the length of a pass. `None` until it has been read from the store.
    pub(super) progress: tokio::sync::Mutex<Option<Progress>>,
    /// Locked while the insights are found. It has the shares that they were last found with.
    pub(super) insights: tokio::sync::Mutex<Option<KeptShares>>,
    /// How many passes have purged them.
    pub(super) purges: AtomicU64,
    pub(super) has_news: Notify,
    /// A reader has waited for the receivers on a server.
    pub(super) has_waited: AtomicBool,
    /// The ledger has just been made, so nothing is left over from before.
    pub(super) is_new: AtomicBool,
}

pub(super) struct KeptShares {
    pub(super) shares: Shares,
    pub(super) found: Moment,
    pub(super) purges: u64,
}

pub(super) struct Backlog {
    /// When the store was opened. Nothing is known of what was left before.
    pub(super) opened: Moment,
    in_flight: Vec<Moment>,
    pub(super) usage: Stage,
    pub(super) insights: Stage,
    /// The insights were last found with the shares of an earlier run.
    pub(super) has_old_shares: bool,
    pub(super) has_invalidations: bool,
    /// Written since the last pass began.
    pub(super) bytes: usize,
    pub(super) last_dashboard: Option<Instant>,
}

impl Backlog {
    /// Whether a dashboard has read the ledger lately, and so will again.
    pub(super) fn is_watched(&self) -> bool {
        self.last_dashboard.is_some_and(|read| read.elapsed() < Duration::from_secs(10 * 60))
    }
}

#[derive(Default)]
pub(super) struct Stage {
    /// When the last run that succeeded began, and how long it took.
    pub(super) last_run: Option<(Moment, Duration)>,
    /// When the first and the last write since then ended.
    pub(super) written: Option<(Instant, Instant)>,
    /// How long the clock leaves that run's results right.
    pub(super) expiry: Option<(Moment, Duration)>,
}

impl Stage {
    /// Whether a write that had ended by `time` is missing, or the results have expired.
    pub(super) fn is_behind(&self, time: Option<Instant>) -> bool {
        self.last_run.is_none()
            || self.written.is_some_and(|(first, _)| Some(first) <= time)
            || self.expiry.is_some_and(|(set, left)| set.elapsed() >= left)
    }

    pub(super) fn note_run(&mut self, began: Moment) {
        self.last_run = Some((began, began.0.elapsed()));
        self.written = self
            .written
            .filter(|(_, last)| *last >= began.0)
            .map(|(first, last)| (first.max(began.0), last));
    }
}

impl Default for Resolver {
    fn default() -> Self {
        let (in_flight, usage, insights, has_invalidations, bytes, last_dashboard) =
            Default::default();
        let backlog = Backlog {
            opened: Moment::now(),
            in_flight,
            usage,
            insights,
            has_invalidations,
            bytes,
            last_dashboard,
            has_old_shares: false,
        };
        let (progress, insights, purges, has_news, has_waited, is_new) = Default::default();
        Self { backlog: backlog.into(), progress, insights, purges, has_news, has_waited, is_new }
    }
}

/// A write that is in flight until this is dropped.
pub(crate) struct Write<'a>(&'a Resolver, Instant);

impl Resolver {
    pub(super) fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.backlog.lock().expect("no panic while locked")
    }

    /// For a statement that may be an insert of `bytes` that matters here.
    pub(crate) fn watch(&self, statement: &str, bytes: usize) -> Option<Write<'_>> {
        let table = statement.strip_prefix("INSERT INTO ")?.split([' ', '\n', '(']).next()?;
        let matters = !DERIVED_TABLES.contains(&table) && !UNRELATED_TABLES.contains(&table);
        matters.then(|| self.begin_write(bytes))
    }

    pub(crate) fn begin_write(&self, bytes: usize) -> Write<'_> {
        let (mut backlog, began) = (self.backlog(), Moment::now());
        backlog.in_flight.push(began);
        backlog.bytes += bytes;
        Write(self, began.0)
    }

    /// When a pass begins, and when the oldest write did that it may not see.
    pub(super) fn begin_pass(&self) -> (Moment, Moment) {
        let (mut backlog, now) = (self.backlog(), Moment::now());
        backlog.bytes = 0;
        (now, backlog.in_flight.first().copied().unwrap_or(now))
    }

    pub(super) fn expire_in(&self, left: Option<Duration>) {
        self.backlog().usage.expiry = left.map(|left| (Moment::now(), left));
    }

    /// For a ledger that has been opened again, and may be another.
    pub(crate) async fn forget(&self) {
        *self.progress.lock().await = None;
        let mut backlog = self.backlog();
        (backlog.usage.last_run, backlog.insights.last_run) = (None, None);
        self.has_news.notify_one();
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let (backlog, now) = (&mut *self.0.backlog(), Instant::now());
        if let Some(place) = backlog.in_flight.iter().position(|began| began.0 == self.1) {
            backlog.in_flight.remove(place);
        }
        for stage in [&mut backlog.usage, &mut backlog.insights] {
            stage.written.get_or_insert((now, now)).1 = now;
        }
        self.0.has_news.notify_one();
    }
}

/// Marks are Unix microseconds by the store's clock.
pub(super) struct Progress {
    pub(super) mark: i64,
    /// When the store's clock showed the mark.
    marked_at: Moment,
    pub(super) swept: i64,
    /// Of the last pass that ended, and the highest that any has used.
    pub(super) version: u64,
    highest_version: u64,
    /// What that pass went by: see [`super::Changes`].
    pub(super) rules: String,
    pub(super) prices: String,
    pub(super) must_save: bool,
    saved_at: Option<Instant>,
}

/// A row of `resolve_progress`.
#[derive(Serialize, Deserialize)]
struct Saved {
    name: String,
    version: u64,
    until_micros: i64,
    rules: String,
    prices: String,
}

impl Progress {
    /// Where a pass starts, and the mark once it has ended. After the clock has been set back, rows
    /// are stamped below the mark, but no lower than the time since then allows.
    pub(super) fn window(&mut self, now: i64, oldest_write: Moment) -> (i64, i64) {
        let before = |moment: Moment| now - moment.elapsed().as_micros() as i64 - 1;
        if now < self.mark || before(self.marked_at) < self.mark - 1_000_000 {
            self.mark = self.mark.min(before(self.marked_at));
            (self.swept, self.must_save) = (self.swept.min(self.mark), true);
        }
        (self.mark, before(oldest_write))
    }

    pub(super) fn advance(&mut self, mark: i64, at: Moment) {
        if self.swept == self.mark {
            // The first pass has been over all that a sweep would.
            self.swept = self.swept.max(mark - SWEEP_DISTANCE_MICROS);
        }
        (self.mark, self.marked_at) = (mark, at);
    }

    pub(super) fn sweep_window(&self) -> Option<(i64, i64)> {
        let until = self.mark - SWEEP_DISTANCE_MICROS;
        (until >= self.swept + SWEEP_STEP_MICROS).then_some((self.swept, until))
    }

    pub(super) fn next_version(&mut self, now: i64) -> u64 {
        self.highest_version = now.unsigned_abs().max(self.highest_version + 1);
        self.highest_version
    }
}

impl Store {
    pub(super) async fn load_progress(&self) -> Result<Progress> {
        let select = "SELECT 'facts' AS name, anyIf(p.until_micros, p.name = 'facts') AS until_micros, \
            anyIf(p.rules, p.name = 'facts') AS rules, anyIf(p.prices, p.name = 'facts') AS prices, \
            greatest(max(p.version), (SELECT max(version) FROM limit_forecasts), (SELECT max(version) FROM insight_lists)) AS version \
            FROM resolve_progress AS p FINAL";
        let Saved { version, until_micros: mark, rules, prices, .. } =
            self.rows(select).await?.pop().context("no progress came back")?;
        Ok(Progress {
            mark,
            marked_at: self.resolver.backlog().opened,
            swept: mark,
            version: mark.unsigned_abs(),
            highest_version: version,
            rules,
            prices,
            must_save: false,
            saved_at: None,
        })
    }

    /// Readers on a server go by the row `usage`, so there it is saved whenever it has news.
    pub(super) async fn save_progress(
        &self,
        progress: &mut Progress,
        has_news: bool,
    ) -> Result<()> {
        let is_shared = self.backend.is_shared();
        let is_due = is_shared || progress.saved_at.is_none_or(|at| at.elapsed() >= SAVE_INTERVAL);
        if progress.must_save || (has_news && is_due) {
            let facts = if is_shared { progress.swept } else { progress.mark };
            self.save_marks(progress, &[("facts", facts), ("usage", progress.mark)]).await?;
            (progress.must_save, progress.saved_at) = (false, Some(Instant::now()));
        }
        Ok(())
    }

    pub(super) async fn save_marks(
        &self,
        progress: &mut Progress,
        marks: &[(&str, i64)],
    ) -> Result<()> {
        let version = progress.next_version(progress.mark);
        let saved = |(name, until_micros): &(&str, i64)| {
            let (rules, prices) = (progress.rules.clone(), progress.prices.clone());
            Saved { name: (*name).into(), version, until_micros: *until_micros, rules, prices }
        };
        self.insert_json("resolve_progress", Vec::from_iter(marks.iter().map(saved))).await
    }
}
