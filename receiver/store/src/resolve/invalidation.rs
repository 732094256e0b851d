//! A deletion or a change in place leaves no `written`, so it is noted before it is made.

use std::time::Duration;

use anyhow::Result;
use tokenledger_rows::Table;

use super::ALL_TIME;
use crate::{Query, Store};

const INSERT: &str = "INSERT INTO invalidations (workspace_hash, first_second, last_second)";
const CALLS_SPAN: &str = "min(arrayMin(quarters)) * 900, max(arrayMax(quarters)) * 900";

impl Store {
    /// Applies `change`, such as `DELETE`, to the facts that meet `condition`, and has whatever was
    /// derived from them resolved again.
    pub(crate) async fn change_facts(
        &self,
        table: Table,
        change: &str,
        condition: &str,
    ) -> Result<()> {
        let (name, (earliest, latest)) = (table.name(), ALL_TIME);
        let rows = format!("FROM {name} WHERE {condition}");
        let span = match table {
            Table::Requests => format!("{CALLS_SPAN} {rows}"),
            // Wherever their calls are.
            Table::Sessions => format!(
                "toUInt32(toStartOfFifteenMinutes(min(time))), toUInt32(max(time)) FROM resolved_usage \
                 WHERE (workspace, session_id) GLOBAL IN (SELECT workspace, session_id {rows})"
            ),
            // No call comes of them.
            _ => format!("{latest}, {earliest} {rows}"),
        };
        let change = format!("{change} WHERE {condition}");
        self.invalidate(Query::new(span), self.mutate(name, &change)).await
    }

    /// Makes a `change` that bears on all of a workspace's calls.
    pub(crate) async fn change_workspace(&self, name: &str, change: Query) -> Result<()> {
        let span = Query::new(format!(
            "{CALLS_SPAN} FROM request_facts WHERE workspace = {{name:String}}"
        ));
        self.invalidate(span.bind("name", name), async { Ok(self.execute(change).await?) }).await
    }

    /// `span` is two columns, the first and the last second, and the rows that they come from.
    async fn invalidate(
        &self,
        mut span: Query,
        change: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let _no_pass = self.resolver.progress.lock().await;
        let _in_flight = self.resolver.begin_write(0);
        span.sql =
            format!("{INSERT} SELECT cityHash64(workspace), {} GROUP BY workspace", span.sql);
        self.execute(span).await?;
        self.resolver.backlog().has_invalidations = true;
        change.await
    }

    /// A restore brings a team's calls before it says that they are a team's.
    pub(crate) async fn invalidate_teams(&self) -> Result<()> {
        let (_in_flight, (first, last)) = (self.resolver.begin_write(0), ALL_TIME);
        let teams = "FROM workspace_settings WHERE kind = 'team' GROUP BY workspace";
        Ok(self
            .execute(format!("{INSERT} SELECT cityHash64(workspace), {first}, {last} {teams}"))
            .await?)
    }

    /// One whose process was killed goes on by itself. A server may not show them.
    pub(super) async fn wait_for_mutations(&self) {
        let running = "database = currentDatabase() AND NOT is_done AND latest_fail_reason = ''";
        while matches!(self.count("system.mutations", running).await, Ok(1..)) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
