//! Evaluates the rules shortly after new data, and on a timer.
//!
//! Rules run in lanes, so that a slow one holds up few others: the limits, which share a query;
//! the other built-in kinds; and each SQL rule by itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokenledger_access::Access;
use tokenledger_store::{Arrived, Store};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::log::{Log, News};
use super::rules::{Lane, Pass, Rule};
use super::{Alerts, Arrivals, Audience, Finding, digest};

const TIMER: Duration = Duration::from_secs(60);
/// While data keeps arriving, a lane rests this many times as long as it worked.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Leaves room to deliver within ten seconds.
const LONGEST_REST: Duration = Duration::from_secs(4);
/// A write that began this long before a pass may have ended after it.
const LONGEST_WRITE: Duration = Duration::from_secs(5);
/// A longer gap between passes means that this machine slept.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(5);
/// Lets `up` begin its import.
const FIRST_DIGEST_DELAY: Duration = Duration::from_secs(10);
/// The digest waits for a minute with no import, but no more often than this.
const MOST_POSTPONEMENTS: u32 = 30;
/// A digest that was claimed and never written can be claimed again after this many seconds.
const DIGEST_CLAIM_SECONDS: i64 = 30 * 60;

pub(super) struct Watch {
    pub(super) alerts: Alerts,
    pub(super) store: Store,
    pub(super) access: Arc<Access>,
    pub(super) arrivals: Arrivals,
    pub(super) log: Arc<Log>,
}

impl Watch {
    pub(super) fn start(self, tasks: &TaskTracker, stop: &CancellationToken) {
        let mut lanes = BTreeMap::<Lane, Vec<Rule>>::new();
        for rule in &self.alerts.rules {
            lanes.entry(rule.lane()).or_default().push(rule.clone());
        }
        let watch = Arc::new(self);
        for (lane, rules) in lanes {
            let work = Arc::clone(&watch).run_lane(lane, rules);
            tasks.spawn(stop.clone().run_until_cancelled_owned(work));
        }
        if watch.alerts.digest.is_scheduled {
            tasks.spawn(stop.clone().run_until_cancelled_owned(watch.run_digest()));
        }
    }

    async fn run_lane(self: Arc<Self>, lane: Lane, rules: Vec<Rule>) {
        let (mut arrivals, mut troubles) = (self.arrivals.subscribe(), Troubles::default());
        let (mut listening_since, mut last_good_pass) = (Timestamp::now(), Timestamp::now());
        let mut put_off_since = None;
        loop {
            let since = put_off_since.take().unwrap_or_else(Instant::now);
            let minds_imports = lane == Lane::Limits && self.arrivals.settle(since).await;
            arrivals.mark_unchanged();
            let no_deletion = self.store.deletion_lock.read().await;
            let (started, mut headroom) = (Instant::now(), None);
            let pass = self.begin_pass().await;
            if let Some(mut pass) = troubles.note("the alert rules", pass) {
                if pass.now.duration_since(last_good_pass) > LONGEST_GAP {
                    listening_since = pass.now;
                }
                (pass.listening_since, last_good_pass) = (listening_since, pass.now);
                for rule in &rules {
                    let outcome = match rule.check(&pass).await {
                        // One began meanwhile, and has already asked for another pass.
                        _ if minds_imports && self.arrivals.imported_within(started.elapsed()) => {
                            put_off_since = Some(since);
                            break;
                        }
                        Ok(findings) => self.raise(rule, &pass, findings).await,
                        Err(error) => Err(error),
                    };
                    troubles.note(&format!("the alert rule {}", rule.name), outcome);
                }
                headroom =
                    (put_off_since.is_none() && troubles.0.is_empty()).then(|| pass.headroom());
            }
            drop(no_deletion);
            let took = started.elapsed();
            // An owner's query may be slow, and still gets no more than a third of the time.
            let longest = if matches!(lane, Lane::Sql(_)) { 2 * took } else { Duration::ZERO };
            sleep((took * REST_FACTOR).clamp(SHORTEST_REST, longest.max(LONGEST_REST))).await;
            let news = async {
                while arrivals.changed().await.is_ok() && !self.could_fire(headroom, started).await
                {
                    sleep(SHORTEST_REST).await;
                }
            };
            let _ = timeout(TIMER, news).await;
        }
    }

    /// A pass has what arrived resolved first, which is most of what it costs. So one that is sure
    /// to find nothing is left to the timer.
    async fn could_fire(&self, headroom: Option<Arrived>, last_pass: Instant) -> bool {
        let Some(headroom) = headroom.filter(|left| left.usd > 0.0) else { return true };
        match self.store.arrived_within(last_pass.elapsed() + LONGEST_WRITE).await {
            Ok(arrived) => arrived.usd >= headroom.usd || arrived.percent >= headroom.percent,
            Err(_) => true,
        }
    }

    async fn begin_pass(&self) -> Result<Pass<'_, Store>> {
        self.store.catch_up().await?;
        Pass::begin(&self.store).await
    }

    async fn raise(
        &self,
        rule: &Rule,
        pass: &Pass<'_, Store>,
        findings: Vec<Finding>,
    ) -> Result<()> {
        let mut news = self.news(&rule.name, &rule.audience, findings).await?;
        if rule.is_about_silence() && !news.is_empty() {
            let holders = self.access.holders(None).await?;
            news.retain(|(News { finding, .. }, _)| {
                let mut its = holders
                    .iter()
                    .filter(|it| it.workspace == finding.workspace && it.name == finding.machine)
                    .peekable();
                // A machine that logged out or was revoked is meant to be silent.
                its.peek().is_none() || its.any(|holder| holder.revoked.is_none())
            });
        }
        self.log.raise((&rule.name, rule.kind), pass.now, news).await?;
        rule.audience.check_workspaces(pass)
    }

    /// The findings that are new and have somewhere to go, each with its channels.
    async fn news(
        &self,
        rule: &str,
        audience: &Audience,
        mut findings: Vec<Finding>,
    ) -> Result<Vec<(News, Vec<&str>)>> {
        let channels = |finding: &Finding| -> Vec<&str> {
            let route = self.alerts.route(audience, &finding.workspace);
            route.into_iter().map(|channel| channel.name.as_str()).collect()
        };
        findings.retain(|finding| !channels(finding).is_empty());
        let routed = |news: News| {
            let channels = channels(&news.finding);
            (news, channels)
        };
        Ok(self.log.news(rule, findings).await?.into_iter().map(routed).collect())
    }

    async fn run_digest(self: Arc<Self>) {
        // Imports are only noted while someone listens.
        let (_listening, mut troubles) = (self.arrivals.subscribe(), Troubles::default());
        sleep(FIRST_DIGEST_DELAY).await;
        let mut postponed = 0;
        loop {
            postponed = if self.arrivals.imported_within(TIMER) { postponed + 1 } else { 0 };
            if postponed == 0 || postponed > MOST_POSTPONEMENTS {
                troubles.note("the digest", self.raise_digests(postponed == 0).await);
            }
            sleep(TIMER).await;
        }
    }

    async fn raise_digests(&self, minds_imports: bool) -> Result<()> {
        let (digest, pass) = (&self.alerts.digest, self.begin_pass().await?);
        for (mut news, channels) in
            self.news(digest::NAME, &digest.audience, digest.due(&pass)?).await?
        {
            let week = digest.week(&pass, &news.finding.workspace, news.finding.since).await?;
            if minds_imports && self.arrivals.imported_within(TIMER) {
                break;
            }
            // The claim spares a second call to the API.
            let claim = format!("{}/{}", news.id, pass.now.as_second() / DIGEST_CLAIM_SECONDS);
            if week.is_idle() || !self.log.claims.win(&claim).await? {
                continue;
            }
            let summary = digest.summary(&week).await.unwrap_or_else(|error| {
                tracing::warn!("the digest goes without its summary: {error:#}");
                None
            });
            news.finding = Finding { since: news.finding.since, ..week.finding(summary) };
            self.log.raise((digest::NAME, digest::NAME), pass.now, vec![(news, channels)]).await?;
        }
        digest.audience.check_workspaces(&pass)
    }
}

/// Logs a failure when it starts or changes, and not at every pass.
#[derive(Default)]
struct Troubles(HashMap<String, String>);

impl Troubles {
    fn note<T>(&mut self, what: &str, outcome: Result<T>) -> Option<T> {
        let Err(error) = &outcome else {
            self.0.remove(what);
            return outcome.ok();
        };
        let cause = format!("{error:#}");
        if self.0.get(what) != Some(&cause) {
            tracing::warn!("cannot evaluate {what}: {cause}");
            self.0.insert(what.into(), cause);
        }
        None
    }
}
