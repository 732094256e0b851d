//! `report agents`

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;
use tokenledger_query::agents::{Breakdown, Run};
use tokenledger_query::{Amounts, Dimension, Order};

use super::output::{Report, merged};
use super::reporter::Reporter;
use super::sessions::short_id;
use super::{dimensions, listing};
use crate::terminal::cell::{count, name, text, time, usd, value};
use crate::terminal::page::Page;
use crate::terminal::table::Table;

/// Rows in each table below the first.
const TOP: usize = 10;
/// Lines of the run tree. The JSON has every run.
const TREE_LINES: usize = 60;

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
pub struct Args {
    /// task-type, ticket, pr, outcome, attr:KEY, or any other dimension of `report usage` but a
    /// period [default: agent, with tickets, pull requests and runs]
    #[arg(long, value_name = "DIMENSION", value_parser = dimensions::one)]
    by: Option<Dimension>,
    #[command(flatten)]
    listing: listing::Args,
}

impl Args {
    pub async fn run(self, reporter: &Reporter<'_>) -> Result<Report> {
        let reader = &reporter.reader;
        let chosen = match self.by.clone() {
            Some(typed) => Some(reader.resolve_dimension(typed).await?),
            None => None,
        };
        let by = chosen.as_ref().map_or("agent", Dimension::name);
        let rows = reader.breakdown(by, self.listing.order(Order::Desc)).await?;
        let has_no_names = rows.iter().all(|row| row.name.is_empty());
        let table = self.table(if by == "agent" { "Agent" } else { "Name" }, &rows, &rows);
        let title = &format!("Usage by {}", by.trim_start_matches("attr:"));
        let totals = rows.iter().map(|row| row.amounts).sum();
        let mut page = self.listing.page(reporter, title, table, &totals);
        if by.starts_with("attr:") && !rows.is_empty() && has_no_names {
            page.text(dimensions::no_such_attribute(reporter, "that attribute").await?);
        }
        let mut extra = json!({"totals": totals, "by": by});
        if self.by.is_none() {
            let named = async |dimension| {
                let mut rows = reader.breakdown(dimension, Order::Desc).await?;
                rows.retain(|row| !row.name.is_empty());
                Ok(rows)
            };
            let (tickets, pulls, runs) =
                tokio::try_join!(named("ticket"), named("pr"), reader.runs())?;
            self.describe_work(&mut page, &tickets, &pulls, &runs);
            if runs.is_empty() && has_no_names {
                page.text(
                    "To name an agent, start it with `tokenledger run --agent NAME -- COMMAND`.",
                );
            } else if !has_no_names && rows.iter().any(|row| row.name.is_empty()) {
                page.note(dimensions::UNNAMED_AGENT);
            }
            extra =
                merged(extra, json!({"tickets": tickets, "pull_requests": pulls, "runs": runs}));
        }
        Ok(self.listing.finish(Report::new("agents", page, &rows)?.with(extra), &totals))
    }

    /// It names workspaces if `compared` has several.
    fn table<'a>(
        &self,
        heading: &'static str,
        rows: &'a [Breakdown],
        compared: &'a [Breakdown],
    ) -> Table<'a, Breakdown, Amounts> {
        Table::summing(rows, |row| &row.amounts)
            .column(heading, |row| name(&row.name))
            .workspaces(compared, |row| &row.workspace)
            .requests(2)
            .tokens(4)
            .optional(3, "Runs", |row| count(row.runs))
            .optional(5, "Succeeded", |row| count(row.successes))
            .optional(1, "Per\nsuccess", |row| usd(row.usd_per_success))
            .optional(1, "Metered", |row| usd(row.metered_usd))
            .optional(2, "Beyond\nthe plan", |row| usd(row.beyond_plan_usd))
            .only_if(rows.iter().any(|row| row.beyond_plan_usd > Some(0.0)))
            .value()
            .optional(6, "", |row| self.listing.bar(&row.amounts))
    }

    fn describe_work(
        &self,
        page: &mut Page,
        tickets: &[Breakdown],
        pulls: &[Breakdown],
        runs: &[Run],
    ) {
        for (heading, rows) in [("Ticket", tickets), ("Pull request", pulls)] {
            if !rows.is_empty() {
                self.listing.add(page, self.table(heading, &rows[..rows.len().min(TOP)], &[]));
            }
        }
        let tree = tree(runs);
        let table = Table::new(&tree)
            .column("Run", |(label, _)| name(label))
            .optional(3, "Id", |(_, run)| text(short_id(&run.run_id)))
            .optional(4, "Started", |(_, run)| time(run.started))
            .column("Outcome", |(_, run)| {
                text(if run.outcome.is_empty() { "-" } else { &run.outcome })
            })
            .optional(2, "Requests", |(_, run)| count(run.requests))
            .optional(1, "Own", |(_, run)| usd(run.own_value_usd))
            .column("Value", |(_, run)| value(run.value_usd, run.unpriced_calls));
        if !tree.is_empty() {
            self.listing.add(page, table);
        }
        if tickets.len().max(pulls.len()) > TOP || tree.len() < runs.len() {
            page.note("These are the largest tickets and the latest runs; --json has all.");
        }
    }
}

/// The latest roots, each followed by the runs below it, with labels that draw the branches.
fn tree(runs: &[Run]) -> Vec<(String, &Run)> {
    let mut children = HashMap::<_, Vec<&Run>>::new();
    for run in runs.iter().filter(|run| run.depth != 0) {
        children.entry((&run.workspace, &run.parent_run_id)).or_default().push(run);
    }
    let roots = runs.iter().filter(|run| run.depth == 0);
    // Each has its own branch, and the stem for the runs below it.
    let mut waiting: Vec<_> = roots.map(|run| (run, String::new(), String::new())).collect();
    let mut lines = Vec::new();
    while lines.len() < TREE_LINES
        && let Some((run, branch, stem)) = waiting.pop()
    {
        let below = children.remove(&(&run.workspace, &run.run_id)).unwrap_or_default();
        for (from_last, child) in below.into_iter().rev().enumerate() {
            let (own, onward) = if from_last == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            waiting.push((child, format!("{stem}{own}"), format!("{stem}{onward}")));
        }
        let names = [&run.agent, &run.task_type, &run.ticket].map(String::as_str);
        let name = names.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" ");
        lines.push((branch + if name.is_empty() { "(unnamed)" } else { &name }, run));
    }
    lines
}
