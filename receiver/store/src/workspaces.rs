//! Each workspace's settings, which the plan views read.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Query, Store};

/// The workspace of data that names no other.
pub const DEFAULT_WORKSPACE: &str = "default";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkspaceKind {
    /// One plan, whose limits and price all of the workspace's machines share.
    Subscription,
    Team,
}

/// A row of the `workspaces` view.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    #[serde(rename = "workspace")]
    pub name: String,
    pub kind: WorkspaceKind,
    pub plan_name: String,
    /// For a month.
    pub plan_price_usd: Option<f64>,
    /// A month that is too short renews on its last day.
    pub renewal_day: u8,
    /// A name that ClickHouse knows.
    pub timezone: String,
}

impl Workspace {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.plan_price_usd.is_none_or(|price| price.is_finite() && price > 0.0),
            "plan_price must be a number of US dollars above zero"
        );
        ensure!((1..=31).contains(&self.renewal_day), "renewal_day must be from 1 to 31");
        Ok(())
    }
}

impl Store {
    pub async fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.rows("SELECT * FROM workspaces ORDER BY workspace").await
    }

    /// The default one as the configuration last had it, whatever plan an owner has set since.
    pub(crate) async fn configured_workspace(&self) -> Result<Option<Workspace>> {
        let select = Query::new(
            "SELECT workspace, kind, plan_name, plan_price AS plan_price_usd, renewal_day, timezone \
             FROM workspace_settings FINAL WHERE workspace = {name:String} AND NOT deleted",
        );
        Ok(self.rows(select.bind("name", DEFAULT_WORKSPACE)).await?.pop())
    }

    /// Adds a workspace or replaces its settings. Writes nothing if they are already these.
    pub async fn set_workspace(&self, workspace: &Workspace) -> Result<()> {
        workspace.check()?;
        let old = match &*workspace.name {
            DEFAULT_WORKSPACE => self.configured_workspace().await?,
            name => self.workspaces().await?.into_iter().find(|it| it.name == name),
        };
        if old.as_ref() == Some(workspace) {
            return Ok(());
        }
        // One unknown zone would make the plan views fail for every workspace.
        let try_zone = Query::new("SELECT toString(now(), {zone:String})");
        let local = self
            .column(try_zone.bind("zone", &workspace.timezone))
            .await
            .with_context(|| format!("cannot use the time zone {:?}", workspace.timezone))?;
        if let Some((old, local)) = old.zip(local.first().copied()) {
            self.follow_plan_settings(&old, workspace, local).await?;
        }
        self.write_workspace(workspace, false).await
    }

    /// Takes a workspace out of the `workspaces` view. Its usage stays.
    pub async fn remove_workspace(&self, workspace: &Workspace) -> Result<()> {
        self.write_workspace(workspace, true).await
    }

    async fn write_workspace(&self, workspace: &Workspace, deleted: bool) -> Result<()> {
        // The revision rises even if the clock has been set back.
        let insert = Query::new(
            "INSERT INTO workspace_settings \
             (workspace, revision, kind, plan_name, plan_price, renewal_day, timezone, deleted) \
             SELECT {name:String}, greatest(toUInt64(toUnixTimestamp64Micro(now64(6))), max(revision) + 1), \
             {kind:String}, {plan:String}, nullIf({price:Float64}, 0), {day:UInt8}, {zone:String}, \
             {deleted:Bool} FROM workspace_settings",
        );
        let kind = match workspace.kind {
            WorkspaceKind::Subscription => "subscription",
            WorkspaceKind::Team => "team",
        };
        let insert = insert
            .bind("name", &workspace.name)
            .bind("kind", kind)
            .bind("plan", &workspace.plan_name)
            .bind("price", workspace.plan_price_usd.unwrap_or(0.0))
            .bind("day", workspace.renewal_day)
            .bind("zone", &workspace.timezone)
            .bind("deleted", deleted);
        // A team's calls are metered, and its roster's days are in its time zone. A removed workspace
        // keeps its kind.
        let was_team = Query::new(
            "SELECT countIf(kind = 'team') AS number FROM workspace_settings FINAL WHERE workspace = {name:String}",
        );
        let was_team = self.number(was_team.bind("name", &workspace.name)).await? > 0;
        if !was_team && workspace.kind != WorkspaceKind::Team {
            Ok(self.execute(insert).await?)
        } else {
            self.change_workspace(&workspace.name, insert).await
        }
    }
}
