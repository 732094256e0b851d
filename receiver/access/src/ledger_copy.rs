//! Tells the ledger which machines each team has, and whose they are. No right follows from that copy.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use tokenledger_store::people::Enrolment;
use tokio::sync::{Mutex, Notify};

use super::Access;
use super::api::{Role, TokenInfo};
use super::state::State;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Noting {
    /// Held from reading the tokens to writing the copy, so that an older reading cannot come last.
    turn: Mutex<()>,
    has_failed: Notify,
}

impl Access {
    /// The change to the tokens stands whether or not this works, so a failure is left to a retry.
    pub(super) async fn note_enrolments(&self) {
        if let Err(error) = self.try_to_note_enrolments().await {
            tracing::warn!("cannot tell the ledger of the teams' machines yet: {error:#}");
            self.noting.has_failed.notify_one();
        }
    }

    /// Once at the start, and again after any failure.
    pub(super) async fn keep_enrolments_noted(&self) {
        loop {
            match self.try_to_note_enrolments().await {
                Ok(()) => self.noting.has_failed.notified().await,
                Err(error) => tracing::debug!("cannot note the teams' machines: {error:#}"),
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
            self.store.traffic.until_active().await;
        }
    }

    async fn try_to_note_enrolments(&self) -> Result<()> {
        // Such a machine may only now have been revoked, or have come back with a backup.
        self.forget_deleted_machines().await?;
        if !self.registry.state().workspaces.values().any(|workspace| workspace.is_team()) {
            return Ok(());
        }
        let _turn = self.noting.turn.lock().await;
        self.maintenance.refresh().await?;
        let state = self.registry.latest().await?;
        for (name, _) in state.workspaces.iter().filter(|(_, workspace)| workspace.is_team()) {
            self.store.note_enrolments(name, &self.enrolments(&state, name)).await?;
        }
        Ok(())
    }

    /// One for each name in the ledger, which several tokens share after a merge.
    fn enrolments(&self, state: &State, workspace: &str) -> Vec<Enrolment> {
        let rules = self.maintenance.rules();
        let name = |it: &TokenInfo| rules.current_name(workspace, &it.name, it.created).to_owned();
        let machines = state.tokens.values().filter(|it| it.role == Role::Machine);
        let mut machines = Vec::from_iter(machines.filter(|it| it.workspace == workspace));
        // The last of a name stands.
        machines.sort_by_key(|it| (it.revoked.is_none(), name(it) == it.name, it.created));
        let by_name = BTreeMap::from_iter(machines.into_iter().map(|it| (name(it), it)));
        let enrolments = by_name.into_iter().map(|(machine, holder)| Enrolment {
            machine,
            enrolled: holder.created,
            is_revoked: holder.revoked.is_some(),
            person: holder.person.clone(),
            is_for_all_time: holder.is_for_all_time,
        });
        enrolments.collect()
    }
}
