//! Brings a store's tables and views up to date.
//!
//! Tables change through numbered migrations, `schema/NNNN_*.sql`. Each must be safe to run
//! twice, since a crash can fall between running it and recording it. Views hold no data, so all
//! of `schema/views/` is simply run again, in order of name, whenever any of it differs. In a
//! view, `{{NAME}}` stands for the text of `schema/fragments/NAME.sql`, and `({{name}}) AS` for the
//! query of an earlier view: ClickHouse plans a query twice if it names a view.

use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backon::{ExponentialBuilder, Retryable};
use include_dir::{Dir, include_dir};
use regex::{Captures, Regex};
use serde::Deserialize;
use tokenledger_proto::attribution::TICKET_IN_BRANCH;

use super::{Query, Store, StoreError, Workspace, quote};
use crate::prices::{MODEL_PATTERN, PriceBook};

static SCHEMA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../schema");

const CREATE_HISTORY: &str = "CREATE TABLE IF NOT EXISTS schema_history \
    (applied DateTime64(6, 'UTC') DEFAULT now64(6), migration UInt32, views String) \
    ENGINE = MergeTree ORDER BY applied SETTINGS fsync_after_insert = 1, fsync_part_directory = 1";

/// Receivers that start together can trip over each other's definitions, and then try again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_jitter()
    .with_max_times(3);

/// A timeline view's arguments, as it passes them on to another.
const SCOPE: &str = "since = {since:DateTime64(3, 'UTC')}, until = {until:DateTime64(3, 'UTC')}, \
    filters = {filters:Map(String, Array(String))}";
/// The same as a condition on a row.
const IN_SCOPE: &str = "time >= {since:DateTime64(3, 'UTC')} AND time < {until:DateTime64(3, 'UTC')} \
    AND (empty({{FILTERS}}['workspace']) OR has({{FILTERS}}['workspace'], workspace)) \
    AND ((session_id != '' AND has({{FILTERS}}['id'], session_id)) \
      OR (run_id != '' AND has({{FILTERS}}['id'], run_id)))";

/// What the settings define in the store.
#[derive(Debug, Clone)]
pub struct Definitions {
    pub prices: PriceBook,
    /// Claude Code's requests are paid for by the token, where nothing else says.
    pub metered: bool,
    pub default_workspace: Workspace,
    /// The budget and the phases, as the timeline views take them among their filters.
    pub run_settings: Vec<(&'static str, Vec<String>)>,
}

impl Definitions {
    fn statements(&self) -> Vec<String> {
        let folder = |name| SCHEMA.get_dir(name).into_iter().flat_map(files);
        let views = folder("views").flat_map(|(_, script)| statements(script)).map(|view| {
            folder("fragments").fold(view, |view, (file, text)| {
                let name = file.trim_end_matches(".sql");
                view.replace(&format!("{{{{{name}}}}}"), &statements(text).concat())
            })
        });
        let billing = if self.metered { "metered" } else { "subscription" };
        let entries = self.run_settings.iter().map(|(name, values)| {
            let values: Vec<_> = values.iter().map(|value| quote(value)).collect();
            format!("'{name}', CAST([{}] AS Array(String))", values.join(", "))
        });
        let run_settings =
            format!("mapUpdate(map({}), {{{{FILTERS}}}})", Vec::from_iter(entries).join(", "));
        let views = views.map(|view| {
            view.replace("{{MODEL_PATTERN}}", &quote(MODEL_PATTERN))
                .replace("{{TICKET_IN_BRANCH}}", &quote(TICKET_IN_BRANCH))
                .replace("{{BILLING}}", &quote(billing))
                .replace("{{SCOPE}}", SCOPE)
                .replace("{{IN_SCOPE}}", IN_SCOPE)
                .replace("{{RUN_SETTINGS}}", &run_settings)
                .replace("{{FILTERS}}", "{filters:Map(String, Array(String))}")
        });
        with_queries_inlined([self.prices.view()].into_iter().chain(views))
    }
}

fn with_queries_inlined(views: impl Iterator<Item = String>) -> Vec<String> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\(\{\{([a-z_]+)\}\}\) AS").expect("a valid pattern"));
    let mut defined: Vec<String> = Vec::new();
    for view in views {
        let inlined = NAME.replace_all(&view, |found: &Captures<'_>| {
            let head = format!("CREATE OR REPLACE VIEW {} AS", &found[1]);
            let query = defined.iter().find_map(|earlier| earlier.strip_prefix(&head));
            query.map_or_else(|| found[0].to_owned(), |query| format!("({query}) AS"))
        });
        defined.push(inlined.into_owned());
    }
    defined
}

#[derive(Deserialize)]
struct Applied {
    newest_migration: u32,
    newest_views: String,
}

impl Store {
    /// Runs the migrations that the store lacks, and replaces its views if they differ.
    pub async fn prepare(&self, definitions: &Definitions) -> Result<()> {
        *self.definitions.lock().expect("no panic while locked") = Some(definitions.clone().into());
        self.create_database().await?;
        let is_worth_retrying = |error: &anyhow::Error| {
            matches!(error.downcast_ref(), Some(StoreError::ClickHouse { .. }))
        };
        (|| self.migrate(definitions)).retry(BACKOFF).when(is_worth_retrying).await?;
        self.convert_old_events().await?;
        self.set_workspace(&definitions.default_workspace).await?;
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

    async fn migrate(&self, definitions: &Definitions) -> Result<()> {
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
            for statement in statements(script) {
                self.define(&statement)
                    .await
                    .with_context(|| format!("migration {number} failed"))?;
            }
            self.record(number, "").await?;
        }

        let views = definitions.statements();
        let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(views.concat().as_bytes()));
        let is_gone = |view: &String| {
            name_after("CREATE OR REPLACE VIEW ", view).is_some_and(|name| self.backend.lacks(name))
        };
        if digest != newest_views || newest_migration < latest || views.iter().any(is_gone) {
            for view in views {
                self.define(&view).await.context("cannot define a view")?;
            }
            self.record(latest, &digest).await?;
        }
        Ok(())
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
