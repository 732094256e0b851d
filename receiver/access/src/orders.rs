//! Carries out owners' orders.

use serde::Serialize;
use serde_json::Value;

use super::api::Order;
use super::{Access, Denied};

impl Access {
    /// The caller has established that an owner gave the order.
    pub async fn carry_out(&self, order: Order) -> Result<Value, Denied> {
        let answer = self.answer(order).await;
        self.store.apply_invalidations().await?;
        answer
    }

    async fn answer(&self, order: Order) -> Result<Value, Denied> {
        match order {
            Order::ListWorkspaces => answer(self.workspaces().await),
            Order::CreateWorkspace { workspace, terms } => {
                answer(self.create_workspace(&workspace, terms).await)
            }
            Order::ChangeWorkspace { workspace, terms } => {
                answer(self.change_workspace(&workspace, terms).await)
            }
            Order::ChangeAllowlist { workspace, add, remove, clear } => {
                answer(self.change_allowlist(&workspace, &add, &remove, clear).await)
            }
            Order::Unpin { workspace } => answer(self.unpin(&workspace).await),
            Order::DeleteWorkspace { workspace, dry_run } => {
                answer(self.delete_workspace(&workspace, dry_run).await)
            }
            Order::Invite { workspace, uses, valid_seconds } => {
                answer(self.invite(workspace.as_deref(), uses, valid_seconds).await)
            }
            Order::Inspect { code, workspace } => {
                answer(self.inspect(&code, workspace.as_deref()).await)
            }
            Order::Approve { code, workspace, name } => {
                answer(self.approve(&code, workspace.as_deref(), name.as_deref()).await)
            }
            Order::CancelCode { code } => answer(self.cancel_code(&code).await),
            Order::CreateToken { name, workspace, owner } => {
                answer(self.create_token(&name, workspace.as_deref(), owner).await)
            }
            Order::ListHolders { workspace } => answer(self.holders(workspace.as_deref()).await),
            Order::Rename { name, workspace, new_name } => {
                answer(self.rename(&name, workspace.as_deref(), &new_name).await)
            }
            Order::Revoke { name, workspace } => {
                answer(self.revoke(&name, workspace.as_deref()).await)
            }
            Order::DeleteRows { selection, dry_run } => {
                answer(self.delete_rows(&selection, dry_run).await)
            }
            Order::ListDeletions => answer(self.store.deletions().await.map_err(Denied::from)),
            Order::LiftDeletion { id } => answer(self.lift_deletion(&id).await),
            Order::Retention { days, trusts_clock, dry_run } => {
                answer(self.retention(days, trusts_clock, dry_run).await)
            }
            Order::MergeMachines { names, into, workspace } => {
                answer(self.merge_machines(&names, &into, workspace.as_deref()).await)
            }
        }
    }
}

fn answer(outcome: Result<impl Serialize, Denied>) -> Result<Value, Denied> {
    Ok(serde_json::to_value(outcome?).map_err(anyhow::Error::from)?)
}
