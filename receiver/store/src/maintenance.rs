//! A receiver's view of the ledger's identity and decisions, and the work that they call for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use tokenledger_proto::ledger::Identity;
use tokenledger_rows::{Rename, Retention, Rules};
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use crate::decisions::DECISION_HASHES;
use crate::decisions::moves::Move;
use crate::identity::{EPOCH, Marks};
use crate::remains::LAST_DELETION;
use crate::retention::RETENTION_COLUMNS;
use crate::session_router::{Enrolled, SessionRouter};
use crate::{DEFAULT_WORKSPACE, Definitions, Store, StoreError};

/// How soon another receiver's decision takes effect here.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);
const CONFIRM_INTERVAL: Duration = Duration::from_secs(10 * 60);
const EXPIRE_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// However many exporters ask who the ledger is, the store is asked no more often than this.
const MARKS_KEPT_FOR: Duration = Duration::from_secs(1);
const MARKS_TIMEOUT: Duration = Duration::from_secs(2);

/// Small enough to be read again and again.
#[derive(Default, PartialEq, Deserialize)]
struct Summary {
    digest: u64,
    epoch: String,
    last_deletion: u64,
    #[serde(flatten)]
    retention: Retention,
    workspaces: BTreeSet<String>,
    /// Workspaces and machines.
    strict: BTreeSet<(String, String)>,
}

pub struct Maintenance {
    pub store: Store,
    /// Where the copy of the decisions is.
    copy: PathBuf,
    start: String,
    has_unrecorded_deletions: OnceCell<bool>,
    marks: Mutex<Option<(Instant, Marks)>>,
    /// The rules, and the summary that they were read at.
    rules: RwLock<(Arc<Rules>, Arc<Summary>)>,
    refreshing: tokio::sync::Mutex<()>,
    pub session_router: Arc<SessionRouter>,
}

impl Maintenance {
    pub fn new(store: Store, copy: PathBuf, enrolled: Enrolled) -> Self {
        let (marks, rules, refreshing, has_unrecorded_deletions) = Default::default();
        let (start, session_router) = (
            format!("{:016x}", fastrand::u64(..)),
            SessionRouter::new(store.clone(), enrolled).into(),
        );
        Self {
            store,
            copy,
            start,
            has_unrecorded_deletions,
            marks,
            rules,
            refreshing,
            session_router,
        }
    }

    pub fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.read().expect("no panic while locked").0)
    }

    fn last_summary(&self) -> Arc<Summary> {
        Arc::clone(&self.rules.read().expect("no panic while locked").1)
    }

    fn last_marks(&self) -> Option<(Instant, Marks)> {
        self.marks.lock().expect("no panic while locked").clone()
    }

    /// Empty if the store has not answered yet.
    pub fn ledger_id(&self) -> String {
        self.last_marks().map(|(_, marks)| marks.id).unwrap_or_default()
    }

    pub async fn identity(&self) -> Result<Identity> {
        let Marks { id, epoch } = match self.last_marks() {
            Some((read, marks)) if read.elapsed() < MARKS_KEPT_FOR => marks,
            _ => timeout(MARKS_TIMEOUT, self.read_marks()).await.context("the store is slow")??,
        };
        // What damage took of the decisions must be back before exporters send everything again.
        if epoch != self.last_summary().epoch {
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
    pub async fn renew_epoch(&self) -> Result<()> {
        self.store.renew_epoch().await?;
        self.read_marks().await.map(drop)
    }

    /// Takes in every decision that was stored before this call.
    pub async fn refresh(&self) -> Result<()> {
        let _alone = self.refreshing.lock().await;
        loop {
            // Taking one in can bring others, from the copy.
            match self.summary().await? {
                summary if summary == *self.last_summary() => return Ok(()),
                summary => self.take_in(summary).await?,
            }
        }
    }

    async fn take_in(&self, summary: Summary) -> Result<()> {
        let (old, rules) = (self.last_summary(), self.rules());
        let (mut deleted, mut renames) = (rules.deleted.clone(), rules.renames.clone());
        if (summary.digest, &summary.epoch, &summary.workspaces)
            != (old.digest, &old.epoch, &old.workspaces)
        {
            self.store.sync_decisions(&self.copy).await?;
            self.session_router.forget();
            deleted.clear();
            for deletion in self.store.deletions().await? {
                if summary.workspaces.contains(&deletion.workspace)
                    && !deleted.contains_key(&deletion.workspace)
                {
                    let keys = self.store.deleted_keys(&deletion.workspace).await?;
                    deleted.insert(deletion.workspace, Arc::new(keys));
                }
            }
            let moves = self.store.moves().await?.into_iter();
            renames = moves
                .filter(|to| to.workspace == to.to_workspace)
                .map(|Move { made_micros, workspace, machine, to_machine, .. }| Rename {
                    made_micros,
                    workspace,
                    machine,
                    to_machine,
                })
                .collect();
        }
        if summary.last_deletion != old.last_deletion
            && let Err(error) = self.store.discard_remains_of_deletion(summary.last_deletion).await
        {
            tracing::error!("{error:#}");
        }
        let has_new_workspaces =
            summary.workspaces.difference(&old.workspaces).any(|name| name != DEFAULT_WORKSPACE);
        let has_other_workspaces = summary.workspaces.iter().any(|name| name != DEFAULT_WORKSPACE);
        let (retention, strict) = (summary.retention, summary.strict.clone());
        let rules = Rules { retention, deleted, renames, strict, has_other_workspaces };
        *self.rules.write().expect("no panic while locked") = (rules.into(), summary.into());
        if has_new_workspaces {
            self.session_router.reconcile_all().await?;
        }
        Ok(())
    }

    async fn summary(&self) -> Result<Summary> {
        let summary = self.store.rows(format!(
            "SELECT (SELECT sum(number) FROM ({DECISION_HASHES})) AS digest, ({EPOCH}) AS epoch, {RETENTION_COLUMNS}, \
             ({LAST_DELETION}) AS last_deletion, \
             (SELECT groupArray(workspace) FROM workspace_settings FINAL WHERE NOT deleted) AS workspaces, \
             (SELECT groupUniqArray((workspace, machine)) FROM machine_check_ins FINAL \
              WHERE is_strict AND NOT has_moved AND machine != '') AS strict"
        ));
        summary.await?.pop().context("the ledger has no settings")
    }

    /// Sets the retention, and has exporters send again what a shorter one turned away.
    pub async fn set_retention(&self, days: u32, vouched_ms: i64) -> Result<()> {
        let before = self.store.retention().await?.days;
        self.store.set_retention(days, vouched_ms).await?;
        self.refresh().await?;
        if before != 0 && (days == 0 || days > before) {
            self.renew_epoch().await?;
        }
        Ok(())
    }

    /// What a receiver does before it takes uploads, if its store answers.
    pub async fn prepare(&self, retention_days: Option<u32>) -> Result<()> {
        self.read_marks().await?;
        self.refresh().await?;
        let stored = self.rules().retention;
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
    pub async fn follow(
        &self,
        definitions: Definitions,
        retention_days: Option<u32>,
        mut is_prepared: bool,
    ) {
        loop {
            sleep(FOLLOW_INTERVAL).await;
            let outcome = match is_prepared {
                true => {
                    self.store.traffic.until_active().await;
                    self.refresh().await
                }
                false => self.prepare(retention_days).await,
            };
            is_prepared = outcome.is_ok();
            if let Err(error) = outcome {
                tracing::debug!("cannot read the ledger's decisions: {error:#}");
                if matches!(error.downcast_ref(), Some(StoreError::ClickHouse { .. })) {
                    let _ = self.store.prepare(&definitions).await;
                }
            }
        }
    }

    /// Finishes what a kill may have interrupted, and then expires rows, for ever.
    pub async fn maintain(&self) {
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
                if self.store.sweep_deleted_people().await? {
                    tracing::info!("deleted what had come since of people who were deleted");
                }
                self.session_router.reconcile().await?;
                self.session_router.reconcile_resumed().await?;
                anyhow::Ok(())
            };
            if let Err(error) = round.await {
                tracing::warn!("cannot apply the ledger's retention and deletions yet: {error:#}");
            }
            sleep(CONFIRM_INTERVAL).await;
            // Rows expire even if nobody sends any.
            let _ = timeout(EXPIRE_INTERVAL, self.store.traffic.until_active()).await;
        }
    }
}
