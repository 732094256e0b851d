//! Turns a statement written for one server into the statements for a cluster.
//!
//! Each table `t` becomes a replicated `t_local` on every node, under a `Distributed` table that
//! keeps the name `t`. So views, queries and inserts stay as they are.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::StoreError;
use super::ddl::CreateTable;

#[derive(Debug, Clone)]
pub(super) struct Cluster(String);

impl Cluster {
    pub(super) fn new(name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty()
                && name.chars().all(|next| next.is_ascii_alphanumeric() || "_-.{}".contains(next)),
            "clickhouse.cluster must be a name from system.clusters, or a macro such as {{cluster}}"
        );
        Ok(Self(name.to_owned()))
    }

    pub(super) fn statements(&self, sql: &str, database: &str) -> Result<Vec<String>, StoreError> {
        static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"(?s)^(CREATE DATABASE IF NOT EXISTS|CREATE OR REPLACE VIEW|DROP VIEW IF EXISTS|",
                r"DROP TABLE IF EXISTS|ALTER TABLE|DELETE FROM|OPTIMIZE TABLE|TRUNCATE TABLE) ",
                r"([\w`]+)(\s.*)?$",
            ))
            .expect("a valid pattern")
        });
        let sql = sql.trim();
        if let Some(table) = CreateTable::parse(sql) {
            return Ok(self.create(&table, database));
        }
        let Some(parts) = CHANGE.captures(sql) else {
            return match sql.split_whitespace().next() {
                Some("CREATE" | "ALTER" | "DROP" | "RENAME" | "EXCHANGE") => {
                    Err(StoreError::Refused(format!("a cluster has no form of: {sql}")))
                }
                _ => Ok(vec![sql.to_owned()]),
            };
        };
        let (verb, name) = (&parts[1], &parts[2]);
        let rest = parts.get(3).map_or("", |rest| rest.as_str());
        let on = |suffix| format!("{verb} {name}{suffix} ON CLUSTER '{}'{rest}", self.0);
        let changes_columns = rest.split_whitespace().nth(1) == Some("COLUMN");
        Ok(match verb {
            "DROP TABLE IF EXISTS" => vec![on(""), on("_local")],
            "ALTER TABLE" if changes_columns => vec![on("_local"), on("")],
            "ALTER TABLE" | "DELETE FROM" | "OPTIMIZE TABLE" | "TRUNCATE TABLE" => {
                vec![on("_local")]
            }
            "CREATE OR REPLACE VIEW" => vec![with_bounded_times(&on(""))],
            _ => vec![on("")],
        })
    }

    fn create(&self, table: &CreateTable, database: &str) -> Vec<String> {
        let CreateTable { name, columns, engine, engine_arguments, clauses, sorting_key } = table;
        let cluster = &self.0;
        let separator = if engine_arguments.is_empty() { "" } else { ", " };
        // `FINAL` merges within a shard only, so every report of one thing must reach the same one.
        let identity = match sorting_key.contains(&"request_id") {
            true => "request_id".to_owned(),
            false => sorting_key.join(", "),
        };
        vec![
            format!(
                "CREATE TABLE IF NOT EXISTS {name}_local ON CLUSTER '{cluster}' {columns} \
                 ENGINE = Replicated{engine}('/clickhouse/tables/{{shard}}/{database}/{name}', \
                 '{{replica}}'{separator}{engine_arguments}){clauses}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS {name} ON CLUSTER '{cluster}' AS {name}_local \
                 ENGINE = Distributed('{cluster}', '{database}', '{name}_local', cityHash64({identity}))"
            ),
        ]
    }
}

/// ClickHouse hands a time in a filter to other shards as its number of seconds, and they cannot
/// read one of under nine digits or over ten. No row is that early or that late, so a view's
/// arguments can be moved in.
fn with_bounded_times(view: &str) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\w+:DateTime64\(3, 'UTC'\)\}").expect("a valid pattern"));
    let (first, last) =
        ("toDateTime64('2000-01-01', 3, 'UTC')", "toDateTime64('2200-01-01', 3, 'UTC')");
    TIME.replace_all(view, format!("least(greatest($0, {first}), {last})")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_cluster(sql: &str) -> Vec<String> {
        Cluster::new("main").unwrap().statements(sql, "ledger").unwrap()
    }

    #[test]
    fn a_table_is_replicated_and_sharded_by_its_identity() {
        assert_eq!(
            on_cluster(
                "CREATE TABLE IF NOT EXISTS t (a Tuple(UInt8), v UInt8)\nENGINE = ReplacingMergeTree(v)\n\
                 ORDER BY (a, intDiv(v, 2))\nSETTINGS x = 1"
            ),
            [
                "CREATE TABLE IF NOT EXISTS t_local ON CLUSTER 'main' (a Tuple(UInt8), v UInt8) ENGINE = \
                 ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/ledger/t', '{replica}', v)\n\
                 ORDER BY (a, intDiv(v, 2))\nSETTINGS x = 1",
                "CREATE TABLE IF NOT EXISTS t ON CLUSTER 'main' AS t_local ENGINE = \
                 Distributed('main', 'ledger', 't_local', cityHash64(a, intDiv(v, 2)))",
            ]
        );
    }

    #[test]
    fn rows_change_in_the_local_table_and_columns_in_both() {
        assert_eq!(
            on_cluster("ALTER TABLE t DELETE WHERE a"),
            ["ALTER TABLE t_local ON CLUSTER 'main' DELETE WHERE a"]
        );
        assert_eq!(
            on_cluster("ALTER TABLE t\n  ADD COLUMN b UInt8"),
            [
                "ALTER TABLE t_local ON CLUSTER 'main'\n  ADD COLUMN b UInt8",
                "ALTER TABLE t ON CLUSTER 'main'\n  ADD COLUMN b UInt8"
            ]
        );
        assert_eq!(on_cluster("SELECT 'ALTER TABLE t'"), ["SELECT 'ALTER TABLE t'"]);
        assert!(Cluster::new("main").unwrap().statements("RENAME TABLE a TO b", "d").is_err());
        assert!(Cluster::new("it's").is_err());
    }

    #[test]
    fn every_migration_has_a_cluster_form() {
        let all: Vec<_> =
            crate::schema::table_statements().flat_map(|sql| on_cluster(&sql)).collect();
        assert!(
            all.iter().any(|sql| sql.ends_with("'request_facts_local', cityHash64(request_id))"))
        );
    }
}
