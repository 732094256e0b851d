//! What owners call projects and accounts. Two that get one name become one.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NEXT_REVISION;
use crate::{Query, Store, quote};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NameKind {
    Project,
    Account,
}

impl NameKind {
    pub fn word(self) -> &'static str {
        ["project", "account"][self as usize]
    }
}

/// A row of the view `accounts`.
#[derive(Serialize, Deserialize)]
pub struct Account {
    pub workspace: String,
    pub account: String,
    pub machines: Vec<String>,
    pub projects: Vec<String>,
    pub requests: u64,
    pub last_request: Timestamp,
    #[serde(default)]
    pub sender: String,
}

impl Store {
    pub async fn accounts(&self) -> Result<Vec<Account>> {
        self.catch_up().await?;
        self.rows(
            "SELECT workspace, account, machines, projects, requests, \
             formatDateTime(a.last_request, '%FT%TZ', 'UTC') AS last_request, sender \
             FROM accounts AS a ORDER BY workspace, first_request",
        )
        .await
    }

    /// Each workspace that has one called `name` in any letter case, with its spelling there.
    pub async fn find_name(&self, kind: NameKind, name: &str) -> Result<Vec<(String, String)>> {
        self.catch_up().await?;
        let (column, source) = match kind {
            NameKind::Project => ("project", "usage_names"),
            NameKind::Account => ("account", "account_names"),
        };
        let select = Query::new(format!(
            "SELECT DISTINCT (toString(workspace), toString({column})) AS found FROM {source} \
             WHERE lowerUTF8({column}) = lowerUTF8({{name:String}}) ORDER BY found"
        ));
        self.column(select.bind("name", name)).await
    }

    /// Whether the accounts that have these `names` are of more than one agent.
    pub async fn are_of_several_agents(&self, workspace: &str, names: &[String]) -> Result<bool> {
        let select = Query::new(
            "SELECT DISTINCT sender FROM (SELECT workspace, account, sender FROM account_names \
             UNION ALL SELECT workspace, account, sender FROM accounts) \
             WHERE workspace = {workspace:String} AND account IN {names:Array(String)}",
        );
        let select = select.bind("workspace", workspace).bind_names("names", names);
        Ok(self.column::<String>(select).await?.len() > 1)
    }

    /// Calls all that now have one of the `old` names `new`. With an empty one, each gets its own back.
    pub async fn choose_name(
        &self,
        workspace: &str,
        kind: NameKind,
        old: &[String],
        new: &str,
    ) -> Result<()> {
        let its = "workspace = {workspace:String} AND kind = {kind:String}";
        let keys = match kind {
            NameKind::Project => format!(
                "SELECT key FROM chosen_names FINAL WHERE {its} AND name IN {{old:Array(String)}} \
                 UNION DISTINCT SELECT arrayJoin({{old:Array(String)}}) AS key \
                 WHERE key NOT IN (SELECT key FROM chosen_names FINAL WHERE {its} AND name != '')"
            ),
            // A Codex account may have its name only by being the first, so a merge fixes it.
            NameKind::Account => {
                "SELECT id AS key FROM account_names WHERE workspace = {workspace:String} \
                AND (account IN {old:Array(String)} OR account = {new:String} AND sender = 'codex')"
                    .into()
            }
        };
        let insert = Query::new(format!(
            "INSERT INTO chosen_names (workspace, kind, key, revision, name) \
             SELECT {{workspace:String}}, {{kind:String}}, key, (SELECT {NEXT_REVISION} FROM chosen_names), {{new:String}} FROM ({keys})"
        ));
        let insert = insert.bind("workspace", workspace).bind("kind", kind.word()).bind("new", new);
        self.change_workspace(workspace, insert.bind_names("old", old)).await
    }

    /// Of a deleted workspace.
    pub async fn forget_choices(&self, workspace: &str) -> Result<()> {
        let its = format!("workspace = {}", quote(workspace));
        let of_people =
            ["roster_periods", "seat_histories", "machine_enrolments", "resolved_owners"];
        let others = [
            "chosen_names",
            "corrected_ranges",
            "plan_histories",
            "pull_request_merges",
            "workspace_contexts",
        ];
        for table in of_people.into_iter().chain(others) {
            self.delete_any(table, &its).await?;
        }
        Ok(())
    }
}
