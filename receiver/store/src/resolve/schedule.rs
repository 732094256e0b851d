//! When the resolve step runs: before a read that needs it, and in a receiver's background.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::progress::{KeptShares, Moment};
use crate::{Query, Store};

/// How far a dashboard may be behind.
const DASHBOARD_LAG: Duration = Duration::from_secs(5);
/// The embedded engine's readers start a pass when they need one. In the background it waits this
/// long after a write, or else a shorter time during an import and while dashboards are in use.
const DELAYS: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(3));
const IMPORT_BYTES: usize = 1 << 20;
/// A pass costs about a second whatever its size, so an import's waits for a lull or for this much.
const BACKLOG_BYTES: usize = 128 << 20;
const LULL: Duration = Duration::from_secs(1);
/// A server is asked this often for what other receivers wrote, unless this one is idle.
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Insights are about a week, and grow old slowly.
const INSIGHTS_LIFETIME: Duration = Duration::from_secs(60 * 60);
/// How old the shares of the context may be in a dashboard's insights.
const SHARES_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// With the embedded engine they rest this many times as long as they took, unless a report needs them.
const INSIGHTS_REST: u32 = 10;
/// With no dashboard in use, the embedded engine finds them once writes have paused for this long.
const PAUSE: Duration = Duration::from_secs(10);
/// For the pass at a receiver's stop, and for a reader that waits for a server's receivers.
const LAST_PASS_TIMEOUT: Duration = Duration::from_secs(30);
const RECEIVERS_TIMEOUT: Duration = Duration::from_secs(10);
/// A receiver rests three times as long as the insights took, which can be seconds.
const INSIGHTS_TIMEOUT: Duration = Duration::from_secs(60);

impl Store {
    /// Returns once the views show every write that had ended when it was called.
    pub async fn catch_up(&self) -> Result<()> {
        self.catch_up_to(Some(Instant::now())).await
    }

    /// The age of this process's oldest write that the views do not show yet.
    pub fn resolve_lag(&self) -> Duration {
        self.resolver.backlog().usage.written.map_or(Duration::ZERO, |(first, _)| first.elapsed())
    }

    /// Returns once nothing that this process has deleted or changed is left in a derived table.
    pub async fn apply_invalidations(&self) -> Result<()> {
        let has_any = self.resolver.backlog().has_invalidations;
        if has_any { self.finish_resolving().await } else { Ok(()) }
    }

    async fn catch_up_to(&self, time: Option<Instant>) -> Result<()> {
        self.resolve_if(|| self.resolver.backlog().usage.is_behind(time)).await
    }

    /// Those who wait together share a pass.
    async fn resolve_if(&self, is_needed: impl Fn() -> bool) -> Result<()> {
        if !is_needed() {
            return Ok(());
        }
        let mut progress = self.resolver.progress.lock().await;
        if !is_needed() {
            return Ok(());
        }
        let progress = match &mut *progress {
            Some(progress) => progress,
            unread => unread.insert(self.load_progress().await?),
        };
        let (began, oldest_write) = self.resolver.begin_pass();
        let has_writes = self.resolver.backlog().usage.is_behind(Some(began.0));
        let did_work = self.run_pass(progress, oldest_write).await?;
        self.save_progress(progress, did_work || has_writes).await?;
        let backlog = &mut *self.resolver.backlog();
        backlog.usage.note_run(began);
        backlog.has_invalidations = false;
        if did_work && self.backend.is_shared() {
            // By another receiver, it may be, and at a time that is not known here.
            backlog.insights.written.get_or_insert((backlog.opened.0, backlog.opened.0));
        }
        Ok(())
    }

    /// The context's shares take most of the time, so with `may_reuse` recent ones will do.
    async fn refresh_insights(&self, time: Option<Instant>, may_reuse: bool) -> Result<()> {
        // A server's readers go by a mark, which cannot say that.
        let may_reuse = may_reuse && !self.backend.is_shared();
        let is_behind = || {
            let backlog = self.resolver.backlog();
            backlog.insights.is_behind(time) || (backlog.has_old_shares && !may_reuse)
        };
        if !is_behind() {
            return Ok(());
        }
        let mut kept = self.resolver.insights.lock().await;
        if !is_behind() {
            return Ok(());
        }
        let began = Moment::now();
        self.catch_up().await?;
        let purges = || self.resolver.purges.load(Ordering::Relaxed);
        // The shares miss what is resolved from here on.
        let mark = self.resolver.progress.lock().await.as_ref().map(|progress| progress.mark);
        let find = async || {
            let (purges, now) = (purges(), self.clock().await? / 1000);
            anyhow::Ok(KeptShares { shares: self.context_shares(now).await?, found: began, purges })
        };
        let is_fit = |it: &KeptShares| {
            it.purges == purges() && it.found.elapsed() < SHARES_LIFETIME && !it.shares.is_empty()
        };
        let mut shares = match kept.take().filter(|it| may_reuse && is_fit(it)) {
            Some(recent) => recent,
            None => find().await?,
        };
        // Held throughout, or what a pass purges meanwhile could be written again.
        let Some(progress) = &mut *self.resolver.progress.lock().await else { return Ok(()) };
        let now = self.clock().await?;
        if shares.purges != purges() {
            shares = find().await?;
        }
        let (version, second) = (progress.next_version(now), now / 1_000_000 * 1000);
        self.find_insights(version, second, shares.shares.clone(), false).await?;
        if let Some(mark) = mark.filter(|_| self.backend.is_shared()) {
            self.save_marks(progress, &[("insights", mark)]).await?;
        }
        let backlog = &mut *self.resolver.backlog();
        backlog.has_old_shares = shares.found.0 < began.0;
        backlog.insights.note_run(began);
        let lifetime = if backlog.has_old_shares { SHARES_LIFETIME } else { INSIGHTS_LIFETIME };
        backlog.insights.expiry = Some((shares.found, lifetime));
        *kept = Some(shares);
        Ok(())
    }

    pub(crate) async fn prepare_for(&self, query: &Query) -> Result<()> {
        let wants_insights = query.sql.contains("insights");
        if self.backend.is_shared() && !self.is_prepared() {
            return self.wait_for_receivers(wants_insights).await;
        }
        self.follow_price_files().await?;
        let lag = if query.is_for_dashboard { DASHBOARD_LAG } else { Duration::ZERO };
        let (now, mut insights_lag) = (Instant::now(), lag);
        if query.is_for_dashboard {
            let mut backlog = self.resolver.backlog();
            backlog.last_dashboard = Some(now);
            insights_lag =
                lag.max(backlog.insights.last_run.map_or(lag, |(_, took)| took * INSIGHTS_REST));
        }
        self.catch_up_to(now.checked_sub(lag)).await?;
        if wants_insights {
            self.refresh_insights(now.checked_sub(insights_lag), query.is_for_dashboard).await
        } else {
            Ok(())
        }
    }

    /// A command's reader may not be allowed to write, so it leaves a server to its receivers.
    async fn wait_for_receivers(&self, wants_insights: bool) -> Result<()> {
        if !self.resolver.has_waited.swap(true, Ordering::Relaxed) || wants_insights {
            self.wait_for_stage("usage", RECEIVERS_TIMEOUT).await?;
        }
        if wants_insights {
            self.wait_for_stage("insights", INSIGHTS_TIMEOUT).await?;
        }
        Ok(())
    }

    async fn wait_for_stage(&self, stage: &str, patience: Duration) -> Result<()> {
        #[derive(Deserialize)]
        struct Lag {
            resolved: i64,
            written: i64,
        }
        let select = "SELECT toUnixTimestamp64Micro(resolved_until) AS resolved, \
            toUnixTimestamp64Micro(last_write) AS written FROM resolve_lag WHERE stage = {stage:String}";
        let select = Query::new(select).bind("stage", stage);
        let (started, mut wanted) = (Instant::now(), None);
        // The reader's own statement says what is wrong with a server or with its grants.
        while let Ok(answer) = self.backend.read(select.clone().format(crate::JSON_ROWS)).await
            && let Some(Lag { resolved, written }) = crate::json_rows(&answer.body)?.pop()
            && resolved < *wanted.get_or_insert(written)
        {
            anyhow::ensure!(
                started.elapsed() < patience,
                "no receiver has done it yet; is one running?"
            );
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Resolves in the background until `stop`, and then once more.
    pub(crate) async fn keep_resolving(&self, stop: &CancellationToken) {
        let rounds = async {
            let mut last_failure = String::new();
            if self.resolver.is_new.swap(false, Ordering::Relaxed) {
                self.wait_for_work().await;
            }
            loop {
                let outcome = if self.is_prepared() { self.resolve_round().await } else { Ok(()) };
                let failure = outcome.err().map(|error| format!("{error:#}")).unwrap_or_default();
                if failure.is_empty() {
                    self.wait_for_work().await;
                } else {
                    if failure != last_failure {
                        tracing::warn!("cannot bring the views up to date yet: {failure}");
                    }
                    sleep(POLL_INTERVAL).await;
                }
                last_failure = failure;
            }
        };
        stop.run_until_cancelled(rounds).await;
        // What is left is done at the next start, or by the embedded engine's next reader.
        if self.is_prepared() && self.resolver.backlog().insights.written.is_some() {
            let _ = timeout(LAST_PASS_TIMEOUT, self.finish_resolving()).await;
        }
    }

    /// Leaves nothing to do for a process that is about to end.
    pub async fn finish_resolving(&self) -> Result<()> {
        self.catch_up().await?;
        if self.backend.is_shared() {
            self.refresh_insights(Some(Instant::now()), false).await?;
        }
        let Some(progress) = &mut *self.resolver.progress.lock().await else { return Ok(()) };
        progress.must_save = true;
        self.save_progress(progress, true).await
    }

    async fn resolve_round(&self) -> Result<()> {
        let (is_shared, now) = (self.backend.is_shared(), Some(Instant::now()));
        self.resolve_if(|| is_shared || self.resolver.backlog().usage.is_behind(now)).await?;
        let wants_insights = {
            let backlog = self.resolver.backlog();
            let rest =
                |took| if is_shared { POLL_INTERVAL.max(3 * took) } else { took * INSIGHTS_REST };
            let is_rested =
                backlog.insights.last_run.is_none_or(|(began, took)| began.elapsed() >= rest(took));
            let has_paused =
                backlog.insights.written.is_some_and(|(_, last)| last.elapsed() >= PAUSE);
            is_rested && (is_shared || has_paused || backlog.is_watched())
        };
        if wants_insights { self.refresh_insights(now, true).await } else { Ok(()) }
    }

    async fn wait_for_work(&self) {
        let (news, expiry) =
            (self.resolver.has_news.notified(), self.resolver.backlog().usage.expiry);
        if self.backend.is_shared() {
            let until_expiry =
                expiry.map_or(INSIGHTS_LIFETIME, |(set, left)| left.saturating_sub(set.elapsed()));
            // While writes keep coming, it rests as long as it worked.
            let took =
                self.resolver.backlog().usage.last_run.map_or(Duration::ZERO, |(_, took)| took);
            sleep(took.min(POLL_INTERVAL / 2)).await;
            let poll = async {
                sleep(POLL_INTERVAL).await;
                timeout(until_expiry.min(INSIGHTS_LIFETIME), self.traffic.until_active()).await
            };
            tokio::select! { () = news => {}, _ = poll => {} }
            return;
        }
        let longest =
            if self.resolver.backlog().insights.written.is_some() { PAUSE } else { Duration::MAX };
        if timeout(longest, news).await.is_err() {
            return;
        }
        let noticed = Instant::now();
        let is_due = || {
            let backlog = self.resolver.backlog();
            let has_lull = backlog.usage.written.is_none_or(|(_, last)| last.elapsed() >= LULL);
            // A reader's pass puts it off.
            backlog.usage.written.map_or(noticed, |(first, _)| first).elapsed() >= DELAYS.0
                || backlog.bytes >= if has_lull { IMPORT_BYTES } else { BACKLOG_BYTES }
                || backlog.has_invalidations
                || backlog.is_watched()
                || backlog.usage.last_run.is_none()
        };
        sleep(DELAYS.1).await;
        while !is_due() {
            sleep(DELAYS.1).await;
        }
    }
}
