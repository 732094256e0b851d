//! Owners' requests about what the ledger holds: deletions, retention and machines' names.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tokenledger_rows::Retention;
use tokenledger_store::DEFAULT_WORKSPACE;
use tokenledger_store::decisions::moves::Move;

use super::api::{Deletion, DeletionPiece, Found, RetentionReport, Selection};
use super::state::checked_name;
use super::{Access, Denied};

const ID_CHARS: usize = 8;

impl Access {
    pub(super) async fn delete_rows(
        &self,
        selection: &Selection,
        dry_run: bool,
    ) -> Result<Found, Denied> {
        selection.check().map_err(|fault| Denied::Invalid(fault.into()))?;
        let workspace = match &selection.workspace {
            Some(name) => name.clone(),
            None => only_one(self.workspaces_in_use().await?)?.unwrap_or(DEFAULT_WORKSPACE.into()),
        };
        let selection = Selection { workspace: Some(workspace), ..selection.clone() };
        let mut found = self.store.find(&selection).await?;
        found.remains = self.store.count_remains();
        if !dry_run && found.rows > 0 {
            tracing::warn!(rows = found.rows, ?selection, "an owner is deleting rows");
            let id = new_deletion_id();
            self.carry_out_deletion(&id, &selection, &found).await?;
            found.deletion = Some(id);
        }
        if !dry_run {
            self.store.discard_remains().await?;
        }
        Ok(found)
    }

    /// `selection` names its workspace.
    pub(super) async fn carry_out_deletion(
        &self,
        id: &str,
        selection: &Selection,
        found: &Found,
    ) -> Result<(), Denied> {
        let deletion = Deletion {
            id: id.to_owned(),
            workspace: selection.workspace.clone().unwrap_or_default(),
            made: Timestamp::now(),
            requests: found.usage.iter().map(|usage| usage.requests).sum(),
        };
        let _no_alerts = self.store.deletion_lock.write().await;
        self.store.record_deletion(&deletion, selection).await?;
        self.store.extend_deletions_to_default().await?;
        self.publish_decision().await?;
        if selection.is_whole_workspace() {
            self.store.empty_workspace(&deletion.workspace).await?;
        }
        Ok(self.store.uphold_deletions().await?)
    }

    /// The default one counts only if it has machines or rows.
    pub(super) async fn workspaces_in_use(&self) -> Result<BTreeSet<String>, Denied> {
        let mut names =
            BTreeSet::from_iter(self.store.workspaces().await?.into_iter().map(|plan| plan.name));
        let default =
            Selection { workspace: Some(DEFAULT_WORKSPACE.into()), ..Selection::default() };
        if names.len() > 1
            && !self.registry.latest().await?.workspaces.contains_key(DEFAULT_WORKSPACE)
            && self.store.find(&default).await?.usage.is_empty()
        {
            names.remove(DEFAULT_WORKSPACE);
        }
        Ok(names)
    }

    /// Returns once every receiver follows what was last decided, and has stored what it took before.
    async fn publish_decision(&self) -> Result<(), Denied> {
        self.maintenance.refresh().await?;
        self.registry.await_propagation().await;
        Ok(())
    }

    pub(super) async fn lift_deletion(&self, id: &str) -> Result<Vec<Deletion>, Denied> {
        let mut lifted = self.store.deletions().await?;
        lifted.retain(|deletion| deletion.id.eq_ignore_ascii_case(id.trim()));
        let Some(Deletion { id, .. }) = lifted.first() else {
            return Err(Denied::NotFound(format!(
                "there is no deletion {id:?}; see `tokenledger delete --list`"
            )));
        };
        self.store.lift_deletion(id).await?;
        self.publish_decision().await?;
        self.maintenance.renew_epoch().await?;
        Ok(lifted)
    }

    /// Keeps out of `workspace` what was deleted in the ledger that one of its machines came from.
    pub async fn inherit_deletion(
        &self,
        workspace: &str,
        piece: DeletionPiece,
    ) -> Result<(), Denied> {
        let deletion = Deletion { workspace: workspace.to_owned(), ..piece.deletion };
        if deletion.id.len() != ID_CHARS
            || !deletion.id.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            return Err(Denied::Invalid("that is not a deletion's id".into()));
        }
        if self.store.knows_deletion(&deletion.id, workspace).await? {
            return Ok(());
        }
        if !piece.keys.is_empty() {
            self.store.add_inherited_keys(&deletion, &piece.keys).await?;
        }
        if piece.is_last {
            self.store.activate_inherited(&deletion).await?;
            self.publish_decision().await?;
        }
        Ok(())
    }

    /// With `days`, what that retention would delete now; and unless `dry_run`, it does.
    pub(super) async fn retention(
        &self,
        days: Option<u32>,
        trusts_clock: bool,
        dry_run: bool,
    ) -> Result<RetentionReport, Denied> {
        let (now, mut retention) = (Timestamp::now(), self.store.retention().await?);
        let mut found = Found::default();
        if let Some(days) = days {
            let confirmed_ms = match trusts_clock {
                true => now.as_millisecond(),
                false => self.store.confirm_time(0, Duration::ZERO).await?,
            };
            retention = Retention { days, confirmed_ms };
            if let until @ Some(_) = retention.cutoff(now) {
                found = self.store.find(&Selection { until, ..Selection::default() }).await?;
            }
            if !dry_run {
                self.maintenance.set_retention(days, confirmed_ms).await?;
                self.store.expire_rows().await?;
            }
        }
        Ok(RetentionReport { days: retention.days, cutoff: retention.cutoff(now), found })
    }

    /// Gives the machines `names` the name `into`, in their history and in all that they send later.
    pub(super) async fn merge_machines(
        &self,
        names: &[String],
        into: &str,
        workspace: Option<&str>,
    ) -> Result<Found, Denied> {
        let into = checked_name(into)?;
        let machines = Vec::from_iter(names.iter().filter(|name| **name != into).cloned());
        if machines.is_empty() || machines.iter().any(String::is_empty) {
            return Err(Denied::Invalid(
                "name the machines to merge, and then the one to merge them into".into(),
            ));
        }
        let mut workspaces = BTreeSet::new();
        for name in &machines {
            let mut its = self.store.workspaces_of_machine(name).await?;
            its.retain(|found| workspace.is_none_or(|wanted| found == wanted));
            if its.is_empty() {
                return Err(Denied::NotFound(format!(
                    "no machine is named {name:?}; see `tokenledger report machines`"
                )));
            }
            workspaces.extend(its);
        }
        let workspace = only_one(workspaces)?.unwrap_or_default();
        let selection =
            Selection { workspace: Some(workspace.clone()), machines, ..Selection::default() };
        let found = self.store.find(&selection).await?;
        self.rename_history(&workspace, &selection.machines, &into).await?;
        Ok(found)
    }

    pub(super) async fn rename_history(
        &self,
        workspace: &str,
        names: &[String],
        new_name: &str,
    ) -> Result<(), Denied> {
        let moves = Vec::from_iter(
            names.iter().map(|name| Move::new((workspace, name), (workspace, new_name))),
        );
        for to in &moves {
            self.store.record_move(to).await?;
        }
        self.publish_decision().await?;
        for to in &moves {
            self.store.carry_out_move(to).await?;
        }
        Ok(())
    }
}

pub(super) fn new_deletion_id() -> String {
    tokenledger_proto::random_hex()[..ID_CHARS].to_owned()
}

pub(super) fn only_one(mut workspaces: BTreeSet<String>) -> Result<Option<String>, Denied> {
    if workspaces.len() > 1 {
        let names = Vec::from_iter(workspaces).join(", ");
        return Err(Denied::Invalid(format!("choose with --workspace one of: {names}")));
    }
    Ok(workspaces.pop_first())
}
