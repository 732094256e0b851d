//! A receiver's view of the ledger's identity and decisions, and the work that they call for.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_proto::ledger::Identity;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use crate::claims::{Claims, Enrolled};
use crate::rows::DeletedKeys;
use crate::store::decisions::DECISION_HASHES;
use crate::store::decisions::moves::Move;
use crate::store::identity::{EPOCH, Marks};
use crate::store::retention::Retention;
use crate::store::{DEFAULT_WORKSPACE, Definitions, Store, StoreError};

/// How soon another receiver's decision takes effect here.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);
const CONFIRM_INTERVAL: Duration = Duration::from_secs(10 * 60);
const EXPIRE_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// However many exporters ask who the ledger is, the store is asked no more often than this.
const MARKS_KEPT_FOR: Duration = Duration::from_secs(1);
const MARKS_TIMEOUT: Duration = Duration::from_secs(2);

/// What ingest must know of the decisions.
#[derive(Default)]
pub(crate) struct Rules {
    summary: Summary,
    deleted: HashMap<String, Arc<DeletedKeys>>,
    /// Within one workspace, oldest first.
    renames: Vec<Move>,
}

/// Small enough to be read again and again.
#[derive(Default, PartialEq, Deserialize)]
struct Summary {
    digest: u64,
    epoch: String,
    #[serde(flatten)]
    retention: Retention,
    workspaces: BTreeSet<String>,
    /// Workspaces and machines.
    strict: BTreeSet<(String, String)>,
}

impl Rules {
    pub(crate) fn retention(&self) -> Retention {
        self.summary.retention
    }

    pub(crate) fn deleted(&self, workspace: &str) -> Option<Arc<DeletedKeys>> {
        self.deleted.get(workspace).cloned()
    }

    pub(crate) fn is_strict(&self, workspace: &str, machine: &str) -> bool {
        let strict = &self.summary.strict;
        !strict.is_empty() && strict.contains(&(workspace.to_owned(), machine.to_owned()))
    }

    pub(crate) fn has_other_workspaces(&self) -> bool {
        self.summary.workspaces.iter().any(|name| name != DEFAULT_WORKSPACE)
    }

    /// What a machine that has had `name` since `since` is called now.
    pub(crate) fn current_name<'a>(
        &'a self,
        workspace: &str,
        name: &'a str,
        since: Timestamp,
    ) -> &'a str {
        let since = since.as_microsecond().unsigned_abs();
        let later =
            self.renames.iter().filter(|to| to.workspace == workspace && to.made_micros > since);
        later.fold(name, |name, to| if to.machine == name { &to.to_machine } else { name })
    }
}

pub(crate) struct Upkeep {
    pub(crate) store: Store,
    /// Where the copy of the decisions is.
    copy: PathBuf,
    start: String,
    has_unrecorded_deletions: OnceCell<bool>,
    marks: Mutex<Option<(Instant, Marks)>>,
    rules: RwLock<Arc<Rules>>,
    refreshing: tokio::sync::Mutex<()>,
    pub(crate) claims: Arc<Claims>,
}

impl Upkeep {
    pub(crate) fn new(store: Store, copy: PathBuf, enrolled: Enrolled) -> Self {
        let (marks, rules, refreshing, has_unrecorded_deletions) = Default::default();
        let (start, claims) =
            (format!("{:016x}", fastrand::u64(..)), Claims::new(store.clone(), enrolled).into());
        Self { store, copy, start, has_unrecorded_deletions, marks, rules, refreshing, claims }
    }

    pub(crate) fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.read().expect("no panic while locked"))
    }

    fn last_marks(&self) -> Option<(Instant, Marks)> {
        self.marks.lock().expect("no panic while locked").clone()
    }

    /// Empty if the store has not answered yet.
    pub(crate) fn ledger_id(&self) -> String {
        self.last_marks().map(|(_, marks)| marks.id).unwrap_or_default()
    }

    pub(crate) async fn identity(&self) -> Result<Identity> {
        let Marks { id, epoch } = match self.last_marks() {
            Some((read, marks)) if read.elapsed() < MARKS_KEPT_FOR => marks,
            _ => timeout(MARKS_TIMEOUT, self.read_marks()).await.context("the store is slow")??,
        };
        // What damage took of the decisions must be back before exporters send everything again.
        if epoch != self.rules().summary.epoch {
            self.refresh().await?;
        }
        let unrecorded =
            self.has_unrecorded_deletions.get_or_try_init(|| self.store.has_unrecorded_deletions());
        let has_unrecorded_deletions = *unrecorded.await?;
        Ok(Identity { ledger: id, epoch, start: self.start.clone(), has_unrecorded_deletions })
    }

    async fn read_marks(&self) -> Result<Marks> {
        let marks = self.store.marks().await?;
        *self.marks.lock().expect("no panic while locked") = Some((Instant::now(), marks.clone()));
        Ok(marks)
    }

    /// Has every exporter send everything again.
    pub(crate) async fn renew_epoch(&self) -> Result<()> {
        self.store.renew_epoch().await?;
        self.read_marks().await.map(drop)
    }

    /// Takes in every decision that was stored before this call.
    pub(crate) async fn refresh(&self) -> Result<()> {
        let _alone = self.refreshing.lock().await;
        loop {
            // Taking one in can bring others, from the copy.
            match self.summary().await? {
                summary if summary == self.rules().summary => return Ok(()),
                summary => self.take_in(summary).await?,
            }
        }
    }

    async fn take_in(&self, summary: Summary) -> Result<()> {
        let old = self.rules();
        let (mut deleted, mut renames) = (old.deleted.clone(), old.renames.clone());
        if (summary.digest, &summary.epoch, &summary.workspaces)
            != (old.summary.digest, &old.summary.epoch, &old.summary.workspaces)
        {
            self.store.sync_decisions(&self.copy).await?;
            self.claims.forget();
            deleted.clear();
            for deletion in self.store.deletions().await? {
                if summary.workspaces.contains(&deletion.workspace)
                    && !deleted.contains_key(&deletion.workspace)
                {
                    let keys = self.store.deleted_keys(&deletion.workspace).await?;
                    deleted.insert(deletion.workspace, Arc::new(keys));
                }
            }
            renames = self.store.moves().await?;
            renames.retain(|to| to.workspace == to.to_workspace);
        }
        let has_new_workspaces = summary
            .workspaces
            .difference(&old.summary.workspaces)
            .any(|name| name != DEFAULT_WORKSPACE);
        *self.rules.write().expect("no panic while locked") =
            Arc::new(Rules { summary, deleted, renames });
        if has_new_workspaces {
            self.claims.settle_all().await?;
        }
        Ok(())
    }

    async fn summary(&self) -> Result<Summary> {
        let summary = self.store.rows(format!(
            "SELECT (SELECT sum(number) FROM ({DECISION_HASHES})) AS digest, ({EPOCH}) AS epoch, {}, \
             (SELECT groupArray(workspace) FROM workspaces) AS workspaces, \
             (SELECT groupUniqArray((workspace, machine)) FROM machine_check_ins FINAL \
              WHERE is_strict AND NOT has_moved AND machine != '') AS strict",
            Retention::COLUMNS
        ));
        summary.await?.pop().context("the ledger has no settings")
    }

    /// Sets the retention, and has exporters send again what a shorter one turned away.
    pub(crate) async fn set_retention(&self, days: u32, vouched_ms: i64) -> Result<()> {
        let before = self.store.retention().await?.days;
        self.store.set_retention(days, vouched_ms).await?;
        self.refresh().await?;
        if before != 0 && (days == 0 || days > before) {
            self.renew_epoch().await?;
        }
        Ok(())
    }

    /// What a receiver does before it takes uploads, if its store answers.
    pub(crate) async fn prepare(&self, retention_days: Option<u32>) -> Result<()> {
        self.read_marks().await?;
        self.refresh().await?;
        let stored = self.rules().retention();
        if stored.confirmed_ms == 0 {
            self.store.confirm_time(0, Duration::ZERO).await?;
        }
        match retention_days.filter(|days| *days != stored.days) {
            // Nobody has looked at the clock.
            Some(days) => self.set_retention(days, 0).await,
            None => self.refresh().await,
        }
    }

    /// Follows the other receivers on a server, for ever. One that comes back empty gets its tables.
    pub(crate) async fn follow(
        &self,
        definitions: Definitions,
        retention_days: Option<u32>,
        mut is_prepared: bool,
    ) {
        loop {
            sleep(FOLLOW_INTERVAL).await;
            let outcome = match is_prepared {
                true => self.refresh().await,
                false => self.prepare(retention_days).await,
            };
            is_prepared = outcome.is_ok();
            if let Err(error) = outcome {
                tracing::debug!("cannot read the ledger's decisions: {error:#}");
                if matches!(error.downcast_ref(), Some(StoreError::ClickHouse(_))) {
                    let _ = self.store.prepare(&definitions).await;
                }
            }
        }
    }

    /// Finishes what a kill may have interrupted, and then expires rows, for ever.
    pub(crate) async fn maintain(&self) {
        let (mut confirmed, mut expired_at) = (None, None::<Instant>);
        loop {
            let round = async {
                let (since_ms, since) = confirmed.unwrap_or((0, Instant::now()));
                let now_ms = self.store.confirm_time(since_ms, since.elapsed()).await?;
                confirmed = Some((now_ms, Instant::now()));
                self.refresh().await?;
                if expired_at.is_none_or(|last| last.elapsed() >= EXPIRE_INTERVAL) {
                    self.store.expire_rows().await?;
                    self.store.uphold_deletions().await?;
                    expired_at = Some(Instant::now());
                }
                self.claims.settle().await?;
                anyhow::Ok(())
            };
            if let Err(error) = round.await {
                tracing::warn!("cannot apply the ledger's retention and deletions yet: {error:#}");
            }
            sleep(CONFIRM_INTERVAL).await;
        }
    }
}
