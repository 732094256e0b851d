//! Refuses a ledger whose rows were placed under another `clickhouse.cluster`, or over another
//! number of shards. A resend would reach another shard than its first report, and count twice.

use anyhow::{Result, ensure};

use crate::Store;

/// It is made only on a cluster, and is in no backup. Every shard gets some of its rows, so that
/// the number outlasts the loss of any.
const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS first_shards (copy UInt16, shards UInt32) \
    ENGINE = ReplacingMergeTree ORDER BY (copy, shards)";
const COPIES: u16 = 1000;
const REMEDY: &str = "put that back; to change it, back up, and restore into a new database";

impl Store {
    /// Before the tables are defined, which the setting would otherwise do in a second form.
    pub(crate) async fn check_cluster_setting(&self) -> Result<()> {
        if !self.backend.is_shared() {
            return Ok(());
        }
        let engine = "SELECT engine FROM system.tables \
            WHERE database = currentDatabase() AND name = 'schema_history'";
        if let Some(engine) = self.column::<String>(engine).await?.pop() {
            let was_set = engine == "Distributed";
            ensure!(
                was_set == self.backend.cluster().is_some(),
                "this ledger was made {} clickhouse.cluster; {REMEDY}",
                if was_set { "with" } else { "without" }
            );
        }
        Ok(())
    }

    /// Checks the number of shards, or notes it if this is the first time.
    pub(crate) async fn settle_shards(&self) -> Result<()> {
        if self.backend.cluster().is_none() || self.check_shards().await? {
            return Ok(());
        }
        self.define(CREATE_TABLE).await?;
        let shards = self.number("SELECT max(shardCount()) FROM schema_history").await?;
        let rows = (0..COPIES).map(|copy| serde_json::json!({"copy": copy, "shards": shards}));
        self.insert_json("first_shards", Vec::from_iter(rows)).await
    }

    /// Whether a number was noted, which is then the present one.
    pub(crate) async fn check_shards(&self) -> Result<bool> {
        let table = "database = currentDatabase() AND name = 'first_shards'";
        if self.backend.cluster().is_none() || self.count("system.tables", table).await? == 0 {
            return Ok(false);
        }
        let noted = "SELECT DISTINCT (shards, shardCount()) FROM first_shards";
        let noted: Vec<(u32, u32)> = self.column(noted).await?;
        for (first, present) in &noted {
            ensure!(
                first == present,
                "this ledger's rows were placed over {first} shards, and the cluster now has \
                 {present}; {REMEDY}"
            );
        }
        Ok(!noted.is_empty())
    }
}
