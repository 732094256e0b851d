//! What was decided about the ledger's rows: deletions, machines' moves and retention.
//!
//! Rows merge by set union, so a resend or a restore would undo any change to them. Each decision
//! is therefore stored, and is applied again to whatever comes back.

pub mod billing;
pub mod check_ins;
mod copy;
pub mod deletions;
pub(super) mod import;
mod linked;
pub mod merges;
pub mod moves;
pub mod names;
pub mod plans;
pub mod selection;
pub mod subject;
pub mod transfer;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokenledger_rows::Table;

use super::remains::LAST_DELETION;
use super::{Query, Store, json_rows, quote};

/// As many as fit in a statement of ClickHouse's default greatest size.
const KEYS_PER_STATEMENT: usize = 10_000;

/// A `number` for each decision. None is taken back but by another, such as lifting a deletion.
pub(crate) const DECISION_HASHES: &str = "SELECT DISTINCT number FROM ( \
    SELECT xxh3(id, workspace) AS number FROM deletions \
    UNION ALL SELECT xxh3(id) AS number FROM deletions WHERE is_lifted \
    UNION ALL SELECT xxh3(made_micros, machine) AS number FROM machine_moves \
    UNION ALL SELECT xxh3(revision, days) AS number FROM retention_settings)";

/// A revision that rises even if the clock has been set back.
pub(super) const NEXT_REVISION: &str =
    "greatest(toUInt64(toUnixTimestamp64Micro(now64(6))), max(revision) + 1)";

impl Store {
    /// Applies every decision to rows that may have come back.
    pub async fn uphold_decisions(&self) -> Result<()> {
        self.uphold_deletions().await?;
        if self.uphold_moves().await? {
            self.uphold_deletions().await?;
        }
        for workspace in self.workspaces_with_deletions().await? {
            self.forget_deleted_people(&workspace).await?;
        }
        self.discard_remains_of_deletion(self.number(LAST_DELETION).await?).await
    }

    /// Adds `rows` to a workspace in one insert, each in the place of any with its key.
    pub(crate) async fn write_revision(
        &self,
        table: &str,
        workspace: &str,
        rows: &[impl Serialize],
    ) -> Result<()> {
        let revision = self.number(format!("SELECT {NEXT_REVISION} FROM {table}")).await?;
        let revised = rows.iter().map(|row| {
            let mut row = json!(row);
            (row["workspace"], row["revision"]) = (workspace.into(), revision.into());
            row
        });
        self.insert_json(table, Vec::from_iter(revised)).await
    }

    /// The value of a query with one row and column.
    pub(super) async fn number(&self, query: impl Into<Query>) -> Result<u64> {
        Ok(self.column(query).await?.pop().unwrap_or(0))
    }

    /// Of every table of usage.
    async fn count_pieces(&self, condition: &str) -> Result<u64> {
        let each = Table::ALL
            .map(|table| format!("SELECT count() AS n FROM {} WHERE {condition}", table.name()));
        self.number(format!("SELECT sum(n) AS number FROM ({})", each.join(" UNION ALL "))).await
    }

    /// The values of a query with one column.
    pub(super) async fn column<T: DeserializeOwned>(
        &self,
        query: impl Into<Query>,
    ) -> Result<Vec<T>> {
        let rows = self.backend.query(query.into().format("JSONCompactEachRow")).await?;
        Ok(json_rows(&rows)?.into_iter().map(|(value,)| value).collect())
    }

    pub(super) async fn count(&self, table: &str, condition: &str) -> Result<u64> {
        self.number(format!("SELECT count() FROM {table} WHERE {condition}")).await
    }

    /// Gives how many rows it deleted. A mutation costs far more than the count that can spare it.
    pub(super) async fn delete_any(&self, table: &str, condition: &str) -> Result<u64> {
        let rows = self.count(table, condition).await?;
        match Table::ALL.into_iter().find(|facts| facts.name() == table) {
            _ if rows == 0 => {}
            Some(facts) => self.change_facts(facts, "DELETE", condition).await?,
            None => self.mutate(table, &format!("DELETE WHERE {condition}")).await?,
        }
        Ok(rows)
    }
}

/// Conditions that together cover the pieces of `table` that have one of `keys`.
fn having_keys(table: Table, workspace: &str, keys: &[u64]) -> impl Iterator<Item = String> {
    keys.chunks(KEYS_PER_STATEMENT).map(move |keys| {
        format!("workspace = {} AND {} IN ({})", quote(workspace), table.key_hash(), listed(keys))
    })
}

fn listed(numbers: &[u64]) -> String {
    Vec::from_iter(numbers.iter().map(u64::to_string)).join(",")
}
