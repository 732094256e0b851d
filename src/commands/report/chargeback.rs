//! `report chargeback`

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use tokenledger_proto::wording::counted;
use tokenledger_query::people::Costs;
use tokenledger_query::{Dimension, Filter, midnight};

use super::dimensions;
use super::output::Report;
use super::reporter::Reporter;
use crate::dates;
use crate::terminal::cell::{Cell, count, name};
use crate::terminal::page::Page;
use crate::terminal::table::{ALWAYS, Table};

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "chargeback")]
pub struct Args {
    /// 2026-08, "August 2026" or "last month" [default: this month, with its seats to its end]
    #[arg(long, short, value_name = "MONTH", conflicts_with_all = ["since", "until"])]
    month: Option<String>,
    /// team, owner, project, model, ticket, attr:KEY, or any other dimension of `report usage` but
    /// a period
    #[arg(long, value_name = "DIMENSION", default_value = "team", value_parser = dimensions::one)]
    by: Dimension,
}

/// Every cent shows, or the column would not be seen to add up.
fn cents(usd: f64) -> Cell {
    let cents = (usd * 100.0).round() as u64;
    Cell::Figure(format!("${}.{:02}", tokenledger_proto::wording::count(cents / 100), cents % 100))
}

impl Args {
    pub async fn run(self, reporter: &mut Reporter<'_>) -> Result<Report> {
        reporter.require_whole_people()?;
        let mut zones = reporter.reader.team_zones().await?;
        if zones.is_empty() || reporter.reader.scope.filters.contains_key(&Filter::Workspace) {
            zones = reporter.reader.time_zones().await?;
        }
        reporter.follow_zone(&zones)?;
        let scope = &mut reporter.reader.scope;
        let (first, last) = match (&self.month, scope.first_day(), scope.last_day()) {
            (Some(typed), None, None) => {
                let days = dates::days(typed, scope.today())
                    .with_context(|| format!("--month {typed:?}"))?;
                let (first, last) = days.into_inner();
                ensure!(
                    first.day() == 1 && last == first.last_of_month(),
                    "--month {typed:?} is not one month; for other days, use --since and --until"
                );
                (first, last)
            }
            (Some(_), ..) => anyhow::bail!("give --month, or --since and --until"),
            (None, first, last) => {
                let last =
                    last.unwrap_or(scope.today().max(first.unwrap_or_default()).last_of_month());
                (first.unwrap_or(last.first_of_month()), last)
            }
        };
        scope.since = Some(midnight(first, &scope.zone())?);
        scope.until = Some(midnight(last.tomorrow()?, &scope.zone())?);
        let is_open = last >= scope.today();

        let reader = reporter.reader.only(Filter::Workspace, zones.iter().map(|(name, _)| name));
        let dimension = reader.resolve_dimension(self.by).await?;
        let by = dimension.name();
        let rows = if zones.is_empty() { Vec::new() } else { reader.chargeback(by).await? };
        let totals = Costs::total(&rows);
        let mut page = reporter.page(&format!("Chargeback by {}", by.trim_start_matches("attr:")));
        if rows.is_empty() {
            page.text("There are no seats and no usage in this range.");
        } else {
            let table = Table::summing(&rows, |row| &row.costs)
                .column("Name", |row| name(&row.name))
                .workspaces(&rows, |row| &row.workspace)
                .summed(2, "Requests", |sum| count(sum.requests))
                .summed(ALWAYS, "Seats", |sum| cents(sum.seat_usd))
                .summed(ALWAYS, "Metered", |sum| cents(sum.metered_usd))
                .summed(ALWAYS, "Beyond\nthe plan", |sum| cents(sum.beyond_plan_usd))
                .only_if(totals.beyond_plan_usd > 0.0)
                .summed(ALWAYS, "Total", |sum| cents(sum.total_usd));
            page.table(table.total("Total", &totals));
            page.note("Metered spend is from the price book, after discounts. Seats are charged by the day.");
            if is_open {
                page.note(
                    "The range has not ended: seats count to its end, and metered spend up to now.",
                );
            }
            explain_gaps(&mut page, &totals);
        }
        Ok(Report::new("chargeback", page, &rows)?.with(json!({"by": by, "totals": totals})))
    }
}

pub fn explain_gaps(page: &mut Page, totals: &Costs) {
    if totals.unpriced_calls > 0 {
        let calls = counted(totals.unpriced_calls, "call");
        page.text(format!(
            "This leaves out {calls} with no known price; see `tokenledger report quality`."
        ));
    }
    if totals.unpriced_seats > 0 {
        let seats = counted(totals.unpriced_seats, "seat");
        page.text(format!(
            "This leaves out {seats} with no price; an owner gives one with `tokenledger roster seat` or `tokenledger plan set`."
        ));
    }
}
