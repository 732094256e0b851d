//! Deletes rows, and remembers their keys so that they stay deleted.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_rows::{DeletedKeys, Encode, Table};

use super::moves::LAST_SEEN;
use super::selection::Selection;
use super::{KEYS_PER_STATEMENT, having_keys, listed};
use crate::{DEFAULT_WORKSPACE, Query, Store, quote};

/// A deletion that has not been lifted. It does not say what was deleted, since that is gone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deletion {
    pub id: String,
    pub workspace: String,
    pub made: Timestamp,
    pub requests: u64,
}

pub const STANDING: &str = "SELECT id, workspace, formatDateTime(max(d.made), '%FT%TZ', 'UTC') AS made, \
    max(d.requests) AS requests FROM deletions AS d \
    WHERE d.id GLOBAL NOT IN (SELECT id FROM deletions WHERE is_lifted) GROUP BY id, workspace";

/// The `key` and `until` of each row that stays deleted in `workspace`.
pub(super) fn standing_keys(workspace: &str) -> String {
    let workspace = quote(workspace);
    format!(
        "SELECT key, max(until_ms) AS until FROM deleted_keys WHERE workspace = {workspace} \
         AND id GLOBAL IN (SELECT id FROM ({STANDING}) WHERE workspace = {workspace}) GROUP BY key"
    )
}

fn age_ms(table: Table) -> String {
    format!("toUnixTimestamp64Milli({})", table.age())
}

impl Store {
    pub async fn deletions(&self) -> Result<Vec<Deletion>> {
        self.rows(format!("{STANDING} ORDER BY made, id, workspace")).await
    }

    /// Schema 4 kept no keys, and only the engine's list of mutations tells of its deletions. A
    /// server may not show that list.
    pub(crate) async fn has_unrecorded_deletions(&self) -> Result<bool> {
        let was_used =
            "SELECT count() AS number FROM schema_history WHERE migration <= 4 AND views != ''";
        let deletions = "SELECT count() AS number FROM system.mutations WHERE database = currentDatabase() \
            AND position(command, 'DELETE WHERE sipHash64(') > 0";
        Ok(self.number(was_used).await? > 0 && !matches!(self.number(deletions).await, Ok(0)))
    }

    pub async fn deleted_keys(&self, workspace: &str) -> Result<DeletedKeys> {
        let rows =
            self.backend.query(Query::new(standing_keys(workspace)).format("RowBinary")).await?;
        let pairs = rows.as_chunks::<8>().0.as_chunks().0.iter();
        Ok(pairs
            .map(|[key, until]| (u64::from_le_bytes(*key), i64::from_le_bytes(*until)))
            .collect())
    }

    /// Stores the deletion of what `selection` covers now. [`Self::uphold_deletions`] carries it out.
    pub async fn record_deletion(&self, deletion: &Deletion, selection: &Selection) -> Result<()> {
        let (id, workspace, for_good) =
            (quote(&deletion.id), quote(&deletion.workspace), DeletedKeys::FOR_GOOD);
        let selection = self.with_linked(selection).await?;
        for table in selection.tables() {
            let until = match table {
                Table::Sessions | Table::Runs => age_ms(table),
                Table::Machines => {
                    format!("if({LAST_SEEN}, {}, toInt64({for_good}))", age_ms(table))
                }
                _ => format!("toInt64({for_good})"),
            };
            let rows = selection.rows_of(table);
            self.execute(format!(
                "INSERT INTO deleted_keys SELECT {workspace}, {id}, key_hash, {until} {rows}"
            ))
            .await?;
        }
        if let Some(subject) = &selection.subject {
            self.execute(subject.insert_markers(deletion)).await?;
        }
        self.activate(deletion).await
    }

    /// Keys count only once their deletion has its row.
    async fn activate(&self, Deletion { id, workspace, made, requests }: &Deletion) -> Result<()> {
        let mut row = Vec::new();
        (id.as_str(), workspace.as_str(), made, requests).encode(&mut row);
        Ok(self
            .insert("INSERT INTO deletions (id, workspace, made, requests)".into(), row.into())
            .await?)
    }

    pub(super) async fn workspaces_with_deletions(&self) -> Result<BTreeSet<String>> {
        Ok(self.deletions().await?.into_iter().map(|deletion| deletion.workspace).collect())
    }

    pub async fn uphold_deletions(&self) -> Result<()> {
        for workspace in self.workspaces_with_deletions().await? {
            for table in Table::ALL {
                let keys = self.present(table, &workspace, &standing_keys(&workspace)).await?;
                for condition in having_keys(table, &workspace, &keys) {
                    self.change_facts(table, "DELETE", &condition).await?;
                }
            }
        }
        Ok(())
    }

    /// Those of the `key`s that `deleted` selects whose rows are in `table`. They come in order of
    /// time, so that each statement rewrites few parts.
    async fn present(&self, table: Table, workspace: &str, deleted: &str) -> Result<Vec<u64>> {
        let (name, hash, age, workspace) =
            (table.name(), table.key_hash(), age_ms(table), quote(workspace));
        self.column(format!(
            "SELECT number FROM ( \
               SELECT {hash} AS number, max({age}) AS age FROM {name} WHERE workspace = {workspace} \
               AND number GLOBAL IN (SELECT key FROM ({deleted})) GROUP BY number) AS f \
             INNER JOIN ({deleted}) AS d ON f.number = d.key WHERE age <= until ORDER BY age"
        ))
        .await
    }

    /// Deletes all that a workspace holds, far quicker than key by key.
    pub async fn empty_workspace(&self, workspace: &str) -> Result<()> {
        for table in Table::ALL {
            self.delete_any(table.name(), &format!("workspace = {}", quote(workspace))).await?;
        }
        self.delete_ingest_log(workspace).await
    }

    pub async fn delete_ingest_log(&self, workspace: &str) -> Result<()> {
        self.delete_any("ingest_facts", &format!("workspace = {}", quote(workspace)))
            .await
            .map(drop)
    }

    pub async fn lift_deletion(&self, id: &str) -> Result<()> {
        let its = format!("id = {}", quote(id));
        self.execute(format!(
            "INSERT INTO deletions (id, workspace, is_lifted) SELECT DISTINCT id, workspace, 1 FROM deletions WHERE {its}"
        ))
        .await?;
        self.delete_any("deleted_keys", &its).await.map(drop)
    }

    /// Has what was deleted in the workspace `from` stay out of `to`. True if that is news.
    pub async fn inherit_deletions(&self, from: &str, to: &str) -> Result<bool> {
        let all = self.deletions().await?;
        let is_known = |id: &str| all.iter().any(|other| other.id == id && other.workspace == to);
        let news = Vec::from_iter(all.iter().filter(|d| d.workspace == from && !is_known(&d.id)));
        for deletion in &news {
            let (id, source, target) = (quote(&deletion.id), quote(from), quote(to));
            self.execute(format!(
                "INSERT INTO deleted_keys SELECT {target}, id, key, until_ms FROM \
                 (SELECT * FROM deleted_keys WHERE workspace = {source} AND id = {id})"
            ))
            .await?;
            self.activate_inherited(&Deletion { workspace: to.to_owned(), ..(*deletion).clone() })
                .await?;
        }
        Ok(!news.is_empty())
    }

    /// A machine that loses its login sends its history to the default workspace, so what was
    /// deleted anywhere is kept out of there too, once any exporter has sent without a token.
    pub async fn extend_deletions_to_default(&self) -> Result<bool> {
        let mut workspaces = self.workspaces_with_deletions().await?;
        workspaces.remove(DEFAULT_WORKSPACE);
        let mut has_changed = false;
        if !workspaces.is_empty() && self.count("machine_check_ins", "token = 'none'").await? > 0 {
            for workspace in workspaces {
                has_changed |= self.inherit_deletions(&workspace, DEFAULT_WORKSPACE).await?;
            }
        }
        Ok(has_changed)
    }

    /// Adds keys to a deletion that was made in another ledger, and is not yet active here.
    pub async fn add_inherited_keys(&self, deletion: &Deletion, keys: &[(u64, i64)]) -> Result<()> {
        let mut rows = Vec::new();
        for (key, until_ms) in keys {
            (deletion.workspace.as_str(), deletion.id.as_str(), key, until_ms).encode(&mut rows);
        }
        let insert = "INSERT INTO deleted_keys (workspace, id, key, until_ms)";
        Ok(self.insert(insert.into(), rows.into()).await?)
    }

    /// Whether `workspace` has the deletion `id`, or any workspace had it until it was lifted.
    pub async fn knows_deletion(&self, id: &str, workspace: &str) -> Result<bool> {
        let (id, workspace) = (quote(id), quote(workspace));
        let known = format!("id = {id} AND (workspace = {workspace} OR is_lifted)");
        Ok(self.count("deletions", &known).await? > 0)
    }

    /// Nobody asked for anything to be deleted in this workspace, so the rows that it has stay.
    pub async fn activate_inherited(&self, deletion: &Deletion) -> Result<()> {
        let its =
            format!("workspace = {} AND id = {}", quote(&deletion.workspace), quote(&deletion.id));
        let keys = format!(
            "SELECT key, max(until_ms) AS until FROM deleted_keys WHERE {its} GROUP BY key"
        );
        for table in Table::ALL {
            for kept in
                self.present(table, &deletion.workspace, &keys).await?.chunks(KEYS_PER_STATEMENT)
            {
                self.mutate(
                    "deleted_keys",
                    &format!("DELETE WHERE {its} AND key IN ({})", listed(kept)),
                )
                .await?;
            }
        }
        self.activate(deletion).await
    }
}
