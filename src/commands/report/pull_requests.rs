//! `report pull-requests`

use anyhow::Result;
use serde_json::json;
use tokenledger_proto::wording::{self, counted};
use tokenledger_query::{Amounts, Order};

use super::listing::Args;
use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{count, name, shown_name, text, time};
use crate::terminal::table::Table;

/// The JSON and the CSV have all.
const LISTED: usize = 25;

pub async fn run(args: Args, reporter: &Reporter<'_>) -> Result<Report> {
    let rows = reporter.reader.pull_requests(args.order(Order::Desc)).await?;
    let totals: Amounts = rows.iter().map(|row| row.amounts).sum();
    let matched = rows.iter().filter(|row| row.amounts.requests > 0).count() as u64;
    let each = totals.value_usd.filter(|_| matched > 0).map(|usd| usd / matched as f64);
    let mut page = reporter.page("Merged pull requests");
    if rows.is_empty() {
        page.text("No merge matches. An owner imports them with `tokenledger merges import`.");
    } else {
        let cost = each
            .filter(|_| args.shows_value())
            .map(|usd| format!(", at {} each", wording::usd(usd)));
        page.text(format!(
            "{} of {} had usage on the branch{}.",
            wording::count(matched),
            counted(rows.len() as u64, "merge"),
            cost.unwrap_or_default()
        ));
        let table = Table::summing(rows.iter().take(LISTED), |row| &row.amounts)
            .column("Pull request", |row| {
                text(format!("{}#{}", shown_name(&row.repository), row.number))
            })
            .workspaces(&rows, |row| &row.workspace)
            .optional(1, "Branch", |row| name(&row.branch))
            .optional(2, "Owner", |row| name(&row.owner))
            .only_if(rows.iter().any(|row| !row.owner.is_empty()))
            .optional(3, "Merged", |row| time(row.merged_at))
            .optional(5, "Sessions", |row| count(row.sessions))
            .requests(4)
            .value();
        args.add_totalled(&mut page, table, &totals);
        if rows.len() > LISTED {
            page.note(format!("These are the first {LISTED}, and the total is of all. --json and --csv have every one."));
        }
    }
    let report = Report::new("pull-requests", page, &rows)?;
    Ok(args
        .finish(report.with(json!({"merges_with_usage": matched, "usd_per_merge": each})), &totals))
}
