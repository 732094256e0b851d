//! `report agents`

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};
use tokenledger_proto::attribution::Dimension;
use tokenledger_store::quote;

use super::listing::{self, Listing, Order, REQUESTS, TOKENS, VALUE, VALUE_BAR};
use super::output::{Report, merged};
use super::rankings::name_workspaces;
use super::source::{Fields, Rows, Source};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table};

/// Rows in each table below the first.
const TOP: usize = 10;
/// Lines of the run tree. The JSON has every run.
const TREE_LINES: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// agent, task-type, run-type, ticket, pr, owner, outcome, run-id, parent-run-id, query-source,
    /// billing, sender, provider, or attr:KEY [default: agent, with tickets, pull requests and runs]
    #[arg(long, value_name = "DIMENSION", value_parser = dimension)]
    by: Option<String>,
    #[command(flatten)]
    listing: listing::Args,
}

fn dimension(typed: &str) -> Result<String, String> {
    if let Some((prefix, key)) = typed.split_once(':')
        && prefix.trim().eq_ignore_ascii_case("attr")
        && !key.trim().is_empty()
    {
        return Ok(format!("attr:{}", key.trim()));
    }
    let name = typed.trim().to_lowercase().replace(['-', ' '], "_");
    match name.as_str() {
        "pull_request" => Ok("pr".into()),
        "task" => Ok("task_type".into()),
        "run" => Ok("run_id".into()),
        "sender" | "provider" => Ok(name),
        _ if Dimension::named(&name).is_some() => Ok(name),
        _ => Err(format!("it is not a dimension; for a custom attribute, write attr:{typed}")),
    }
}

fn columns(heading: &'static str) -> Vec<Column> {
    vec![
        Column::new(heading, "name", Format::Name),
        REQUESTS.optional(2),
        TOKENS.optional(4),
        Column::new("Runs", "runs", Format::Count).optional(3),
        Column::new("Succeeded", "successes", Format::Count).optional(5),
        Column::new("Per\nsuccess", "usd_per_success", Format::Usd).optional(1),
        Column::new("Metered", "metered_usd", Format::Usd).optional(1),
        VALUE,
        VALUE_BAR.optional(6),
    ]
}

impl Args {
    pub async fn run(self, source: &Source<'_>) -> Result<Report> {
        let by = self.by.as_deref().unwrap_or("agent");
        let rows = breakdown(source, by, "true", self.listing.direction(Order::Desc)).await?;
        let is_unknown_attribute = by.starts_with("attr:")
            && !rows.list.is_empty()
            && rows.list.iter().all(|row| row.text("name").is_empty());
        let mut columns = columns(if by == "agent" { "Agent" } else { "Name" });
        name_workspaces(&mut columns, &rows);
        let title = &format!("Usage by {}", by.trim_start_matches("attr:"));
        let listing = Listing { name: "agents", title, rows, columns, shown: None, label: "name" };
        let mut report = self.listing.report(source, listing);
        report.extra["by"] = by.into();
        if is_unknown_attribute {
            report.page.text(known_attributes(source).await?);
        }
        if self.by.is_none() {
            self.add_work(source, &mut report).await?;
        }
        Ok(report)
    }

    async fn add_work(&self, source: &Source<'_>, report: &mut Report) -> Result<()> {
        let runs = format!("SELECT * FROM {} ORDER BY started, run_id", source.scope.view("runs")?);
        let (tickets, pull_requests, runs) = tokio::try_join!(
            breakdown(source, "ticket", "name != ''", "DESC"),
            breakdown(source, "pr", "name != ''", "DESC"),
            source.rows(runs),
        )?;
        let [tickets, pull_requests, runs] =
            [tickets, pull_requests, runs].map(|rows| self.without_hidden_figures(rows));
        for (heading, rows) in [("Ticket", &tickets), ("Pull request", &pull_requests)] {
            self.table(&mut report.page, columns(heading), &rows[..rows.len().min(TOP)]);
        }
        let tree = tree(&runs);
        let columns = vec![
            Column::new("Run", "label", Format::Name),
            Column::new("Id", "short_id", Format::Text).optional(3),
            Column::new("Started", "started", Format::Time).optional(4),
            Column::new("Outcome", "outcome", Format::Text),
            REQUESTS.optional(2),
            Column::new("Own", "own_value_usd", Format::Usd).optional(1),
            VALUE,
        ];
        self.table(&mut report.page, columns, &tree);
        if tickets.len().max(pull_requests.len()) > TOP || tree.len() < runs.len() {
            report.page.note("These are the largest tickets and the latest runs; --json has all.");
        }
        if runs.is_empty() && report.rows.list.iter().all(|row| row.text("name").is_empty()) {
            report
                .page
                .text("To name an agent, start it with `tokenledger run --agent NAME -- COMMAND`.");
        }
        let work = json!({"tickets": tickets, "pull_requests": pull_requests, "runs": runs});
        report.extra = merged(report.extra.take(), work);
        Ok(())
    }

    fn without_hidden_figures(&self, mut rows: Rows) -> Vec<Value> {
        for fields in rows.list.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|key, _| self.listing.shows_value() || !key.contains("usd"));
        }
        rows.list
    }

    fn table(&self, page: &mut Page, mut columns: Vec<Column>, rows: &[Value]) {
        columns.retain(|column| self.listing.shows_value() || !column.is_money());
        if !rows.is_empty() {
            page.table(&Table::new(&columns, rows));
        }
    }
}

async fn breakdown(
    source: &Source<'_>,
    by: &str,
    condition: &str,
    direction: &str,
) -> Result<Rows> {
    let view = source.scope.view("breakdown")?;
    let view = view.replacen('(', &format!("(dimension = {}, ", quote(by)), 1);
    let order = format!("value_usd {direction}, name, workspace");
    source.rows(format!("SELECT * FROM {view} WHERE {condition} ORDER BY {order}")).await
}

async fn known_attributes(source: &Source<'_>) -> Result<String> {
    let view = source.scope.view("usage")?;
    let sql = format!(
        "SELECT DISTINCT arrayJoin(mapKeys(attributes)) AS key FROM {view} ORDER BY key LIMIT 20"
    );
    let rows = source.rows(sql).await?.list;
    let keys: Vec<_> = rows.iter().map(|row| row.text("key")).collect();
    Ok(match keys.join(", ").as_str() {
        "" => "No call has a custom attribute. Set one with `tokenledger run --attr KEY=VALUE`."
            .into(),
        keys => format!("No call has that attribute. Some have: {keys}."),
    })
}

/// The latest roots, each followed by the runs below it, with branches drawn in a `label`.
fn tree(runs: &[Value]) -> Vec<Value> {
    let mut children: HashMap<(&str, &str), Vec<&Value>> = HashMap::new();
    for run in runs.iter().filter(|run| run["depth"] != 0) {
        children.entry((run.text("workspace"), run.text("parent_run_id"))).or_default().push(run);
    }
    let roots = runs.iter().filter(|run| run["depth"] == 0);
    // Each has its own branch, and the stem for the runs below it.
    let mut waiting: Vec<_> = roots.map(|run| (run, String::new(), String::new())).collect();
    let mut lines = Vec::new();
    while lines.len() < TREE_LINES
        && let Some((run, branch, stem)) = waiting.pop()
    {
        let below =
            children.remove(&(run.text("workspace"), run.text("run_id"))).unwrap_or_default();
        for (from_last, child) in below.into_iter().rev().enumerate() {
            let (own, onward) = if from_last == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            waiting.push((child, format!("{stem}{own}"), format!("{stem}{onward}")));
        }
        let names = ["agent", "task_type", "ticket"].map(|key| run.text(key));
        let name = names.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" ");
        let shown = json!({
            "label": format!("{branch}{}", if name.is_empty() { "(unnamed)" } else { &name }),
            "short_id": run.text("run_id").chars().take(8).collect::<String>(),
            "outcome": Some(run.text("outcome")).filter(|outcome| !outcome.is_empty()),
        });
        lines.push(merged(run.clone(), shown));
    }
    lines
}

/// For `report quality`: the calls that came without token counts, and what to do about them.
pub async fn calls_without_usage(source: &Source<'_>, page: &mut Page) -> Result<Vec<Value>> {
    let scope = &source.scope;
    let sql = format!(
        "SELECT workspace, agent, provider, model, remedy, count() AS calls FROM calls_without_usage
         WHERE {} AND {} GROUP BY ALL ORDER BY calls DESC, 1, 2, 3, 4",
        scope.in_range()?,
        scope.matching(&["workspace", "machine"]),
    );
    let rows = source.rows(sql).await?.list;
    if !rows.is_empty() {
        let mut remedies: Vec<_> = rows.iter().map(|row| row.text("remedy")).collect();
        remedies.sort_unstable();
        remedies.dedup();
        page.text(format!(
            "These calls came with no usage, so no total has them. {}",
            remedies.join(" ")
        ));
        let columns = [
            Column::new("Agent", "agent", Format::Name),
            Column::new("Provider", "provider", Format::Name),
            Column::new("Model", "model", Format::Name),
            Column::new("Calls", "calls", Format::Count),
        ];
        page.table(&Table::new(&columns, &rows));
    }
    Ok(rows)
}
