//! Brings a store's tables and views up to date.
//!
//! Tables change through numbered migrations, `schema/NNNN_*.sql`. Each must be safe to run
//! twice, since a crash can fall between running it and recording it. Views hold no data, so all
//! of `schema/views/` is simply run again, in order of name, whenever any of it differs.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backon::{ExponentialBuilder, Retryable};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use tokenledger_proto::records::SkippedLines;
use tokio::time::timeout;

use super::{DATABASE, Definitions, Query, Store, StoreError, notice, quote};
use crate::resolve::digest;

static SCHEMA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../schema");

const CREATE_HISTORY: &str = "CREATE TABLE IF NOT EXISTS schema_history \
    (applied DateTime64(6, 'UTC') DEFAULT now64(6), migration UInt32, views String) \
    ENGINE = MergeTree ORDER BY applied SETTINGS fsync_after_insert = 1, fsync_part_directory = 1";

/// A statement of a migration that takes longer than this says so.
const SLOW: Duration = Duration::from_secs(1);
/// Receivers that start together can trip over each other's definitions, and then try again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_jitter()
    .with_max_times(3);

#[derive(Deserialize)]
struct Applied {
    newest_migration: u32,
    newest_views: String,
}

impl Store {
    /// As a receiver does: brings the tables and views up to date, and the settings to `definitions`.
    pub async fn prepare(&self, definitions: &Definitions) -> Result<()> {
        self.prepare_with(definitions, true).await
    }

    /// As any other command does: `definitions` are only for a ledger that has no settings yet. A
    /// server's views are left to its receivers, unless it lacks tables.
    pub async fn prepare_if_behind(&self, definitions: &Definitions) -> Result<()> {
        let history = "SELECT maxIf(migration, views != '') AS number FROM schema_history";
        if self.backend.is_shared() && self.number(history).await.ok() == Some(version().into()) {
            return Ok(());
        }
        self.prepare_with(definitions, false).await?;
        // No receiver may be running, and a server's readers resolve nothing.
        if self.backend.is_shared() { self.finish_resolving().await } else { Ok(()) }
    }

    async fn prepare_with(&self, definitions: &Definitions, replaces_settings: bool) -> Result<()> {
        let _alone = self.settings_lock.lock().await;
        *self.definitions.lock().expect("no panic while locked") = Some(definitions.clone().into());
        self.create_database().await?;
        self.check_cluster_setting().await?;
        let is_worth_retrying = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(StoreError::ClickHouse { .. }))
        };
        let is_new = (|| self.migrate()).retry(BACKOFF).when(is_worth_retrying).await?;
        self.settle_shards().await?;
        self.convert_old_events().await?;
        self.store_settings(definitions, replaces_settings).await?;
        if is_new && !self.backend.is_shared() {
            self.skip_empty_pass().await?;
        }
        // On a full disk the ledger can still be read, and the renewal stays owed.
        if let Err(error) = self.renew_epoch_if_owed().await {
            tracing::warn!("cannot ask the exporters to send everything again yet: {error:#}");
        }
        self.is_prepared.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// A receiver may start before it can reach its server.
    pub fn is_prepared(&self) -> bool {
        self.is_prepared.load(Ordering::Relaxed)
    }

    /// True if there was no schema yet.
    async fn migrate(&self) -> Result<bool> {
        self.define(CREATE_HISTORY).await?;
        let applied = self
            .rows::<Applied>("SELECT max(migration) AS newest_migration, argMax(views, applied) AS newest_views FROM schema_history")
            .await?;
        let Applied { newest_migration, newest_views } =
            applied.into_iter().next().context("no schema history")?;

        let latest = version();
        ensure!(
            newest_migration <= latest,
            "this ledger has schema version {newest_migration}, written by a newer tokenledger; \
             this one reads up to {latest}. Upgrade tokenledger"
        );
        for (number, script) in
            migrations().into_iter().filter(|(number, _)| *number > newest_migration)
        {
            let statements = statements(script);
            for (step, statement) in (1..).zip(&statements) {
                let mut running = pin!(self.define(statement));
                let outcome = match timeout(SLOW, &mut running).await {
                    Err(_) if newest_migration > 0 => {
                        let steps = statements.len();
                        notice(&format!(
                            "upgrading the ledger to schema {number} of {latest}: step {step} of {steps}"
                        ));
                        running.await
                    }
                    Err(_) => running.await,
                    Ok(outcome) => outcome,
                };
                outcome.with_context(|| format!("migration {number} failed"))?;
            }
            self.record(number, "").await?;
        }

        let routine = Vec::from_iter(SkippedLines::ROUTINE_TYPES.iter().map(|it| quote(it)));
        let in_ours = |view: String| {
            view.replace(&format!(" {DATABASE}."), &format!(" {}.", self.backend.database()))
                .replace("ROUTINE_TYPES", &routine.join(", "))
        };
        let scripts = SCHEMA.get_dir("views").into_iter().flat_map(files);
        let views = Vec::from_iter(scripts.flat_map(|(_, script)| statements(script)).map(in_ours));
        let digest = digest(&views.concat());
        let is_gone = |view: &String| {
            name_after("CREATE OR REPLACE VIEW ", view).is_some_and(|name| self.backend.lacks(name))
        };
        if digest != newest_views || newest_migration < latest || views.iter().any(is_gone) {
            for view in views {
                self.define(&view).await.context("cannot define a view")?;
            }
            self.record(latest, &digest).await?;
        }
        Ok(newest_migration == 0)
    }

    async fn record(&self, migration: u32, views: &str) -> Result<()> {
        let insert = "INSERT INTO schema_history (migration, views) SELECT {migration:UInt32}, {views:String}";
        Ok(self
            .execute(Query::new(insert).bind("migration", migration).bind("views", views))
            .await?)
    }
}

/// The number of the newest migration.
pub(super) fn version() -> u32 {
    migrations().last().map_or(0, |(number, _)| *number)
}

/// What makes every table, empty and with its latest columns.
pub(super) fn creation_statements() -> impl Iterator<Item = String> {
    let migrations = migrations().into_iter().flat_map(|(_, script)| statements(script));
    [CREATE_HISTORY.to_owned()].into_iter().chain(migrations)
}

/// The name of every table.
pub(super) fn tables() -> impl Iterator<Item = String> {
    creation_statements()
        .filter_map(|sql| name_after("CREATE TABLE IF NOT EXISTS ", &sql).map(str::to_owned))
}

fn name_after<'a>(head: &str, statement: &'a str) -> Option<&'a str> {
    statement.strip_prefix(head)?.split([' ', '\n', '(']).next()
}

fn migrations() -> Vec<(u32, &'static str)> {
    let number =
        |name: &str| name[..4].parse().expect("a migration's name starts with four digits");
    files(&SCHEMA).into_iter().map(|(name, script)| (number(name), script)).collect()
}

/// The names and texts of a folder's files, in order of name.
fn files(folder: &'static Dir<'static>) -> Vec<(&'static str, &'static str)> {
    let mut files: Vec<_> = folder
        .files()
        .filter_map(|file| Some((file.path().file_name()?.to_str()?, file.contents_utf8()?)))
        .collect();
    files.retain(|(name, _)| name.ends_with(".sql"));
    files.sort_unstable();
    files
}

/// A statement ends with a line of code that ends with a semicolon.
fn statements(script: &str) -> Vec<String> {
    let code: Vec<&str> =
        script.lines().filter(|line| !line.trim_start().starts_with("--")).collect();
    (code.join("\n") + "\n")
        .split(";\n")
        .map(str::trim)
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn migrations_are_numbered_from_one_without_gaps() {
        let numbers: Vec<u32> = super::migrations().iter().map(|(number, _)| *number).collect();
        assert_eq!(numbers, (1..=numbers.len() as u32).collect::<Vec<_>>());
    }
}
