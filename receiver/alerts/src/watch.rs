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
use tokenledger_query::Accounts;
use tokenledger_store::Store;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::log::{Log, NewAlert};
use super::rules::{Lane, Pass, Rule};
use super::{Alerts, Audience, Finding, IngestSignal, Rise, digest};

const TIMER: Duration = Duration::from_secs(60);
/// While data keeps arriving, a lane rests this many times as long as it worked.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Leaves room to deliver within ten seconds.
const LONGEST_REST: Duration = Duration::from_secs(4);
/// A longer gap between passes means that this machine slept.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(5);
/// Lets `up` begin its import.
const FIRST_DIGEST_DELAY: Duration = Duration::from_secs(10);
/// The digest waits for a minute with no import, but no more often than this.
const MOST_POSTPONEMENTS: u32 = 30;
/// A digest that was claimed and never written can be claimed again after this many seconds.
const DIGEST_LEASE_SECONDS: i64 = 30 * 60;

pub(super) struct Watch {
    pub(super) alerts: Alerts,
    pub(super) store: Store,
    pub(super) access: Arc<Access>,
    pub(super) ingest_signal: IngestSignal,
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
        let (_listening, mut errors) = (self.ingest_signal.subscribe(), ErrorLog::default());
        let (mut listening_since, mut last_good_pass) = (Timestamp::now(), Timestamp::now());
        let mut put_off_since = None;
        loop {
            let since = put_off_since.take().unwrap_or_else(Instant::now);
            let waits_for_import = lane == Lane::Limits && self.ingest_signal.settle(since).await;
            self.ingest_signal.count_from_now(&lane);
            let no_deletion = self.store.deletion_lock.read().await;
            let (started, mut headroom) = (Instant::now(), Rise::default());
            let pass = self.begin_pass().await;
            if let Some(mut pass) = errors.note("the alert rules", pass) {
                if pass.now.duration_since(last_good_pass) > LONGEST_GAP {
                    listening_since = pass.now;
                }
                (pass.listening_since, last_good_pass) = (listening_since, pass.now);
                for rule in &rules {
                    let outcome = match rule.check(&pass).await {
                        // One began meanwhile, and has already asked for another pass.
                        _ if waits_for_import
                            && self.ingest_signal.imported_within(started.elapsed()) =>
                        {
                            put_off_since = Some(since);
                            break;
                        }
                        Ok(findings) => self.raise(rule, &pass, findings).await,
                        Err(error) => Err(error),
                    };
                    errors.note(&format!("the alert rule {}", rule.name), outcome);
                }
                if put_off_since.is_none() && errors.0.is_empty() {
                    headroom = pass.headroom();
                }
            }
            drop(no_deletion);
            let took = started.elapsed();
            // An owner's query may be slow, and still gets no more than a third of the time.
            let longest = if matches!(lane, Lane::Sql(_)) { 2 * took } else { Duration::ZERO };
            sleep((took * REST_FACTOR).clamp(SHORTEST_REST, longest.max(LONGEST_REST))).await;
            // A pass has what arrived resolved first, which is most of what it costs. So one that is
            // sure to find nothing is left to the timer.
            let _ = timeout(TIMER, self.ingest_signal.until_risen(&lane, headroom)).await;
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
        let mut new_alerts = self.new_alerts(&rule.name, &rule.audience, pass, findings).await?;
        if rule.is_about_silence() && !new_alerts.is_empty() {
            let tokens = self.access.tokens(None).await?;
            new_alerts.retain(|(NewAlert { finding, .. }, _)| {
                let mut its = tokens
                    .iter()
                    .filter(|it| it.workspace == finding.workspace && it.name == finding.machine)
                    .peekable();
                // A machine that logged out or was revoked is meant to be silent.
                its.peek().is_none() || its.any(|holder| holder.revoked.is_none())
            });
        }
        self.log.raise((&rule.name, rule.kind), pass.now, new_alerts).await?;
        rule.audience.check_workspaces(pass)
    }

    /// The findings that are new and have somewhere to go, each with its channels.
    async fn new_alerts(
        &self,
        rule: &str,
        audience: &Audience,
        pass: &Pass<'_, Store>,
        mut findings: Vec<Finding>,
    ) -> Result<Vec<(NewAlert, Vec<&str>)>> {
        let channels = |finding: &Finding| -> Vec<&str> {
            let route = self.alerts.route(audience, &finding.workspace);
            route.into_iter().map(|channel| channel.name.as_str()).collect()
        };
        findings.retain(|finding| !channels(finding).is_empty());
        let routed = |new_alerts: NewAlert| {
            let channels = channels(&new_alerts.finding);
            (new_alerts, channels)
        };
        let needs_accounts = findings.iter().any(|finding| finding.limit.is_some());
        let accounts = if needs_accounts { pass.accounts().await? } else { &Accounts::default() };
        Ok(self.log.new_alerts(rule, findings, accounts).await?.into_iter().map(routed).collect())
    }

    async fn run_digest(self: Arc<Self>) {
        // Imports are only noted while someone listens.
        let (_listening, mut errors) = (self.ingest_signal.subscribe(), ErrorLog::default());
        sleep(FIRST_DIGEST_DELAY).await;
        let mut postponed = 0;
        loop {
            postponed = if self.ingest_signal.imported_within(TIMER) { postponed + 1 } else { 0 };
            if postponed == 0 || postponed > MOST_POSTPONEMENTS {
                errors.note("the digest", self.raise_digests(postponed == 0).await);
            }
            sleep(TIMER).await;
        }
    }

    async fn raise_digests(&self, waits_for_import: bool) -> Result<()> {
        let (digest, pass) = (&self.alerts.digest, self.begin_pass().await?);
        for (mut new_alerts, channels) in
            self.new_alerts(digest::NAME, &digest.audience, &pass, digest.due(&pass)?).await?
        {
            let week =
                digest.week(&pass, &new_alerts.finding.workspace, new_alerts.finding.since).await?;
            if waits_for_import && self.ingest_signal.imported_within(TIMER) {
                break;
            }
            // The claim spares a second call to the API.
            let claim =
                format!("{}/{}", new_alerts.id, pass.now.as_second() / DIGEST_LEASE_SECONDS);
            if week.is_idle() || !self.log.leases.acquire(&claim).await? {
                continue;
            }
            let summary = digest.summary(&week).await.unwrap_or_else(|error| {
                tracing::warn!("the digest goes without its summary: {error:#}");
                None
            });
            new_alerts.finding =
                Finding { since: new_alerts.finding.since, ..week.finding(summary) };
            self.log
                .raise((digest::NAME, digest::NAME), pass.now, vec![(new_alerts, channels)])
                .await?;
        }
        digest.audience.check_workspaces(&pass)
    }
}

/// Logs a failure when it starts or changes, and not at every pass.
#[derive(Default)]
struct ErrorLog(HashMap<String, String>);

impl ErrorLog {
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
