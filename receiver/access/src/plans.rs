//! Owners' requests about which plan a workspace or an account had when.

use jiff::Timestamp;
use tokenledger_store::decisions::plans::{History, Plan};
use tokenledger_store::{DEFAULT_WORKSPACE, Workspace};

use super::api::{PlanChange, Plans};
use super::state::no_such_workspace;
use super::{Access, Denied};

impl Access {
    /// Of the workspaces in use.
    pub(super) async fn plans(&self) -> Result<Vec<Plans>, Denied> {
        self.store.catch_up().await?;
        let (mut plans, in_use) = (self.store.plans().await?, self.workspaces_in_use().await?);
        plans.retain(|it| in_use.contains(&it.workspace));
        Ok(plans)
    }

    pub(super) async fn change_plan(
        &self,
        workspace: &str,
        account: &str,
        change: Option<PlanChange>,
    ) -> Result<Plans, Denied> {
        let settings = self.plan(workspace).await?.ok_or_else(|| no_such_workspace(workspace))?;
        let account = self.known_account(workspace, account).await?;
        let known = self.plans_of(workspace, &account).await?;
        let plans = match change {
            Some(change) => {
                Some(changed(known.plans, known.account == account, change, &settings)?)
            }
            // The default workspace's settings are the configuration's.
            None if account.is_empty() && workspace != DEFAULT_WORKSPACE => {
                Some(History::of(known.plans.at(Timestamp::now().as_millisecond()).clone()))
            }
            None => None,
        };
        self.store.set_plans(workspace, &account, plans.as_ref()).await?;
        self.plans_of(workspace, &account).await
    }

    /// The account's own, or else the workspace's.
    async fn plans_of(&self, workspace: &str, account: &str) -> Result<Plans, Denied> {
        let is_its =
            |it: &Plans| it.workspace == workspace && ["", account].contains(&&*it.account);
        self.store
            .plans()
            .await?
            .into_iter()
            .rfind(is_its)
            .ok_or_else(|| no_such_workspace(workspace))
    }

    /// As the ledger spells it.
    async fn known_account(&self, workspace: &str, name: &str) -> Result<String, Denied> {
        if name.is_empty() {
            return Ok(String::new());
        }
        let accounts = self.store.accounts().await?.into_iter();
        let mut names = accounts.filter(|it| it.workspace == workspace).map(|it| it.account);
        names.find(|it| it.to_lowercase() == name.trim().to_lowercase()).ok_or_else(|| {
            Denied::NotFound(format!(
                "no account is named {name:?}; see `tokenledger account list`"
            ))
        })
    }
}

/// With no dates, a first price is for all time, and a later one from now on.
fn changed(
    mut plans: History,
    are_its_own: bool,
    change: PlanChange,
    settings: &Workspace,
) -> Result<History, Denied> {
    let has_price = are_its_own && plans.plans().iter().any(|plan| plan.price_usd.is_some());
    let (now, until) =
        (Timestamp::now().as_millisecond(), change.until.map(|it| it.as_millisecond()));
    let since_ms = match change.since {
        Some(since) => since.as_millisecond().max(0),
        None if has_price && until.is_none() => plans.change_time(now),
        None => 0,
    };
    if until.is_some_and(|until| until <= since_ms) {
        return Err(Denied::Invalid("a plan must begin before it ends".into()));
    }
    let (before, price_usd) =
        (plans.at(since_ms), Some(change.price_usd).filter(|usd| *usd != 0.0));
    let is_same = before.price_usd.is_none() || before.price_usd == price_usd;
    let name = change.name.or(is_same.then(|| before.name.clone())).unwrap_or_default();
    let renewal_day = change.renewal_day.unwrap_or(before.renewal_day);
    let checked = Workspace { plan_price_usd: price_usd, renewal_day, ..settings.clone() }.check();
    checked.map_err(|fault| Denied::Invalid(fault.to_string()))?;
    plans.set(Plan { since_ms, name, price_usd, renewal_day }, until);
    Ok(plans)
}
