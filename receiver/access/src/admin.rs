//! Carries out owners' orders.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::api::AdminRequest;
use super::{Access, Denied};

impl Access {
    /// The caller has established that an owner gave the order.
    pub async fn handle(&self, request: AdminRequest) -> Result<Value, Denied> {
        let is_merge = matches!(request, AdminRequest::MergeMachines { .. });
        let before = self.registry.state();
        let answer = self.answer(request).await;
        if is_merge || !Arc::ptr_eq(&before, &self.registry.state()) {
            self.note_enrolments().await;
        }
        self.store.apply_invalidations().await?;
        answer
    }

    async fn answer(&self, request: AdminRequest) -> Result<Value, Denied> {
        match request {
            AdminRequest::ListWorkspaces => answer(self.workspaces().await),
            AdminRequest::CreateWorkspace { workspace, terms } => {
                answer(self.create_workspace(&workspace, terms).await)
            }
            AdminRequest::ChangeWorkspace { workspace, terms } => {
                answer(self.change_workspace(&workspace, terms).await)
            }
            AdminRequest::ChangeAllowlist { workspace, add, remove, clear } => {
                answer(self.change_allowlist(&workspace, &add, &remove, clear).await)
            }
            AdminRequest::Unpin { workspace } => answer(self.unpin(&workspace).await),
            AdminRequest::DeleteWorkspace { workspace, dry_run } => {
                answer(self.delete_workspace(&workspace, dry_run).await)
            }
            AdminRequest::Invite { workspace, uses, valid_seconds, person } => answer(
                self.invite(workspace.as_deref(), uses, valid_seconds, person.as_deref()).await,
            ),
            AdminRequest::ListInvitations { workspace } => {
                answer(self.invitations(workspace.as_deref()).await)
            }
            AdminRequest::Inspect { code, workspace } => {
                answer(self.inspect(&code, workspace.as_deref()).await)
            }
            AdminRequest::Approve { code, workspace, name, person } => {
                let (name, person) = (name.as_deref(), person.as_deref());
                answer(self.approve(&code, workspace.as_deref(), name, person).await)
            }
            AdminRequest::CancelCode { code } => answer(self.cancel_code(&code).await),
            AdminRequest::CreateToken { name, workspace, role } => {
                answer(self.create_token(&name, workspace.as_deref(), role).await)
            }
            AdminRequest::ListHolders { workspace } => {
                answer(self.holders(workspace.as_deref()).await)
            }
            AdminRequest::SetReading { names, workspace, may_read } => {
                answer(self.set_reading(names.as_deref(), workspace.as_deref(), may_read).await)
            }
            AdminRequest::Bind { name, workspace, person, is_for_all_time } => {
                let (workspace, person) = (workspace.as_deref(), person.as_deref());
                answer(self.bind(&name, workspace, person, is_for_all_time).await)
            }
            AdminRequest::AddViewer { who, role, workspace, teams } => {
                answer(self.add_viewer(&who, role, workspace.as_deref(), &teams).await)
            }
            AdminRequest::ListViewers => answer(self.viewers().await),
            AdminRequest::RemoveViewer { who } => answer(self.remove_viewer(&who).await),
            AdminRequest::Rename { name, workspace, new_name } => {
                answer(self.rename(&name, workspace.as_deref(), &new_name).await)
            }
            AdminRequest::Revoke { name, workspace } => {
                answer(self.revoke(&name, workspace.as_deref()).await)
            }
            AdminRequest::DeleteRows { selection, dry_run } => {
                answer(self.delete_rows(&selection, dry_run).await)
            }
            AdminRequest::ListDeletions => {
                answer(self.store.deletions().await.map_err(Denied::from))
            }
            AdminRequest::LiftDeletion { id } => answer(self.lift_deletion(&id).await),
            AdminRequest::Retention { days, trusts_clock, dry_run } => {
                answer(self.retention(days, trusts_clock, dry_run).await)
            }
            AdminRequest::ListAccounts => answer(self.store.accounts().await.map_err(Denied::from)),
            AdminRequest::ChooseName(renaming) => answer(self.choose_name(renaming).await),
            AdminRequest::People(request) => self.answer_about_people(request).await,
            AdminRequest::ListPlans => answer(self.plans().await),
            AdminRequest::ChangePlan { workspace, account, change } => {
                answer(self.change_plan(&workspace, &account, change).await)
            }
            AdminRequest::CorrectBilling(correction) => {
                answer(self.correct_billing(correction).await)
            }
            AdminRequest::ListCorrections => {
                answer(self.store.corrections().await.map_err(Denied::from))
            }
            AdminRequest::UndoCorrection { id, workspace } => {
                answer(self.undo_correction(id, workspace.as_deref()).await)
            }
            AdminRequest::MergeMachines { names, into, workspace } => {
                answer(self.merge_machines(&names, &into, workspace.as_deref()).await)
            }
        }
    }
}

fn answer(outcome: Result<impl Serialize, Denied>) -> Result<Value, Denied> {
    Ok(serde_json::to_value(outcome?).map_err(anyhow::Error::from)?)
}
