//! A deletion or a change in place leaves no `written`, so it is noted before it is made.

use std::time::Duration;

use anyhow::Result;
use tokenledger_rows::Table;

use super::{ALL_TIME, micros};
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

    /// Makes a `change` that bears on a workspace's limits, and on none of its calls.
    pub(crate) async fn change_limits(&self, name: &str, change: Query) -> Result<()> {
        let (earliest, latest) = ALL_TIME;
        let span =
            Query::new(format!("{latest}, {earliest} FROM (SELECT {{name:String}} AS workspace)"));
        self.invalidate(span.bind("name", name), async { Ok(self.execute(change).await?) }).await
    }

    /// Makes a `change` that bears on all of a workspace, which may have no calls.
    pub(crate) async fn change_everything(
        &self,
        name: &str,
        change: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (earliest, latest) = ALL_TIME;
        let span =
            Query::new(format!("{earliest}, {latest} FROM (SELECT {{name:String}} AS workspace)"));
        self.invalidate(span.bind("name", name), change).await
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

    /// Notes the rows of `spans`, if it has any, as written just after the pass that is running began
    /// to look. That pass finds them, or the one that takes its place after a kill.
    pub(super) async fn invalidate_in_pass(&self, spans: &str, since: i64) -> Result<bool> {
        let has_any = self.count(&format!("({spans})"), "1").await? > 0;
        if has_any {
            let insert = Query::new(format!(
                "INSERT INTO invalidations (written, workspace_hash, first_second, last_second) \
                 SELECT addMicroseconds({{since:DateTime64(6, 'UTC')}}, 1), * FROM ({spans})"
            ));
            self.execute(insert.bind("since", micros(since))).await?;
        }
        Ok(has_any)
    }

    /// A restore brings a workspace's calls before what its owners have said of them.
    pub(crate) async fn invalidate_settings(&self) -> Result<()> {
        let (_in_flight, (first, last)) = (self.resolver.begin_write(0), ALL_TIME);
        let teams = "FROM (SELECT workspace FROM workspace_settings WHERE kind = 'team' \
            UNION ALL SELECT workspace FROM chosen_names UNION ALL SELECT workspace FROM corrected_ranges \
            UNION ALL SELECT workspace FROM plan_histories) GROUP BY workspace";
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
