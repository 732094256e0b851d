//! Defines tables and views and changes rows, on one server or on every node of a cluster.
//!
//! On a cluster each table `t` is a replicated `t_local` on every node, under a `Distributed` table
//! that keeps the name `t`. So views, queries and inserts are the same everywhere, and go through
//! [`Store::execute`]. Every other statement goes through a method here.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{Query, Store};

/// `FINAL` merges within a shard only, so every report of one thing must reach the same one. Any
/// table that is not named here is sharded by its whole sorting key.
const SHARDING_KEYS: [(&str, &str); 1] = [("request_facts", "request_id")];

#[derive(Clone, Copy)]
enum Kind {
    CreateTable,
    AlterTable,
    DropTable,
    /// It concerns only the rows, which are in `t_local`.
    Local,
    View,
}

/// The words before the name, in each statement that [`Store::define`] takes.
const OPENINGS: [(&str, Kind); 8] = [
    ("CREATE TABLE IF NOT EXISTS ", Kind::CreateTable),
    ("ALTER TABLE ", Kind::AlterTable),
    ("DROP TABLE IF EXISTS ", Kind::DropTable),
    ("TRUNCATE TABLE IF EXISTS ", Kind::Local),
    ("TRUNCATE TABLE ", Kind::Local),
    ("OPTIMIZE TABLE ", Kind::Local),
    ("CREATE OR REPLACE VIEW ", Kind::View),
    ("DROP VIEW IF EXISTS ", Kind::View),
];

#[derive(Debug, Clone)]
pub struct Cluster {
    name: String,
    pub(super) database: String,
}

impl Cluster {
    pub(super) fn new(name: &str, database: &str) -> Result<Self> {
        ensure!(
            !name.is_empty()
                && name.chars().all(|next| next.is_ascii_alphanumeric() || "_-.{}".contains(next)),
            "clickhouse.cluster must be a name from system.clusters, or a macro such as {{cluster}}"
        );
        Ok(Self { name: name.to_owned(), database: database.to_owned() })
    }

    /// Names a database, view or table on every node.
    pub(super) fn everywhere(&self, name: &str) -> String {
        format!("{name} ON CLUSTER '{}'", self.name)
    }

    fn local(&self, table: &str) -> String {
        self.everywhere(&format!("{table}_local"))
    }

    /// A table's columns, engine and keys, with the engine's replicated twin in its place.
    fn replicated(&self, table: &str, definition: &str) -> Option<String> {
        let (columns, engine) = definition.split_once("ENGINE = ")?;
        let (family, rest) = engine.split_once("MergeTree")?;
        let rest = rest.strip_prefix('(').map_or(format!("){rest}"), |rest| format!(", {rest}"));
        let path = format!("/clickhouse/tables/{{shard}}/{}/{table}", self.database);
        Some(format!("{columns}ENGINE = Replicated{family}MergeTree('{path}', '{{replica}}'{rest}"))
    }
}

impl Store {
    /// Returns once `mutation`, such as `DELETE WHERE ...`, has been applied to the table's rows.
    /// Facts are changed through [`Self::change_facts`] instead.
    pub async fn mutate(&self, table: &str, mutation: &str) -> Result<()> {
        let table = self.rows_of(table);
        Ok(self
            .execute(format!("ALTER TABLE {table} {mutation} SETTINGS mutations_sync = 1"))
            .await?)
    }

    /// Merges a table's parts. `how` is the rest of the statement, such as `FINAL`.
    pub async fn optimize(&self, table: &str, how: &str) -> Result<()> {
        Ok(self.execute(format!("OPTIMIZE TABLE {} {how}", self.rows_of(table))).await?)
    }

    fn rows_of(&self, table: &str) -> String {
        self.backend.cluster().map_or(table.to_owned(), |cluster| cluster.local(table))
    }

    /// Runs a view's definition or a statement of a migration, written for one server.
    pub async fn define(&self, statement: &str) -> Result<()> {
        let Some(cluster) = self.backend.cluster().filter(|_| !statement.starts_with("INSERT"))
        else {
            return Ok(self.execute(statement).await?);
        };
        let Some((opening, kind, name, rest)) = split(statement) else {
            bail!("a cluster has no form of: {statement}");
        };
        let (everywhere, local) = (cluster.everywhere(name), cluster.local(name));
        match kind {
            Kind::View => self.execute(format!("{opening}{everywhere}{rest}")).await?,
            Kind::Local => self.execute(format!("{opening}{local}{rest}")).await?,
            Kind::DropTable => {
                for table in [everywhere, local] {
                    // Or Keeper would hold the table's path for minutes.
                    self.execute(format!("{opening}{table} SYNC")).await?;
                }
            }
            Kind::CreateTable => {
                let definition = cluster.replicated(name, rest).context("not a MergeTree table")?;
                self.execute(format!("{opening}{local}{definition}")).await?;
                let key = match SHARDING_KEYS.iter().find(|(table, _)| *table == name) {
                    Some((_, key)) => (*key).to_owned(),
                    None => self.describe(&format!("{name}_local")).await?.sorting_key,
                };
                let Cluster { name: cluster, database } = cluster;
                self.execute(format!(
                    "{opening}{everywhere} AS {name}_local ENGINE = \
                     Distributed('{cluster}', '{database}', '{name}_local', cityHash64({key}))"
                ))
                .await?;
            }
            Kind::AlterTable => {
                self.execute(format!("{opening}{local}{rest}")).await?;
                // It holds no rows, so it is made again with the new columns and its own engine.
                let Description { engine, engine_full, .. } = self.describe(name).await?;
                ensure!(engine == "Distributed", "the table {name} was not made for a cluster");
                self.execute(format!(
                    "CREATE OR REPLACE TABLE {everywhere} AS {name}_local ENGINE = {engine_full}"
                ))
                .await?;
            }
        }
        Ok(())
    }

    async fn describe(&self, table: &str) -> Result<Description> {
        let query = "SELECT engine, engine_full, sorting_key FROM system.tables \
            WHERE database = currentDatabase() AND name = {table:String}";
        let found = self.rows(Query::new(query).bind("table", table)).await?.pop();
        found.with_context(|| format!("the table {table} is missing on a node of the cluster"))
    }
}

#[derive(Deserialize)]
struct Description {
    engine: String,
    engine_full: String,
    sorting_key: String,
}

/// A statement's opening words, its kind, the name that follows them, and the rest.
fn split(statement: &str) -> Option<(&str, Kind, &str, &str)> {
    let (opening, kind) = OPENINGS.into_iter().find(|(words, _)| statement.starts_with(words))?;
    let named = &statement[opening.len()..];
    let (name, rest) = named.split_at(named.find([' ', '\n', '(']).unwrap_or(named.len()));
    Some((opening, kind, name, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replicated_engine_keeps_its_arguments() {
        let replicated = |engine: &str| {
            let definition = format!(" (v UInt8) ENGINE = {engine} ORDER BY v");
            Cluster::new("main", "ledger").unwrap().replicated("t", &definition)
        };
        let place = "'/clickhouse/tables/{shard}/ledger/t', '{replica}'";
        assert_eq!(
            replicated("ReplacingMergeTree(v)").unwrap(),
            format!(" (v UInt8) ENGINE = ReplicatedReplacingMergeTree({place}, v) ORDER BY v")
        );
        assert!(replicated("MergeTree").unwrap().contains(&format!("Tree({place}) ORDER")));
        assert!(replicated("Memory").is_none() && Cluster::new("it's", "ledger").is_err());
    }

    #[test]
    fn every_migration_has_a_cluster_form() {
        for statement in crate::schema::creation_statements() {
            assert!(statement.starts_with("INSERT") || split(&statement).is_some(), "{statement}");
        }
        assert!(split("RENAME TABLE a TO b").is_none());
    }
}
