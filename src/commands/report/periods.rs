//! `report daily`, `weekly` and `monthly`

use anyhow::Result;
use jiff::civil::Weekday;
use tokenledger_query::totals::{Grouping, Interval, PeriodUsage};
use tokenledger_query::{Order, midnight};

use super::listing;
use super::output::Report;
use super::reporter::Reporter;
use crate::dates::Unit;
use crate::terminal::cell::{Cell, models, shown_model, shown_name, text, tokens};
use crate::terminal::table::{ALWAYS, Table};

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
#[group(id = "periods")]
pub struct Args {
    /// Add a row for each model
    #[arg(long, short)]
    breakdown: bool,
    /// Add a row for each project
    #[arg(long, short = 'i', visible_alias = "instances")]
    by_project: bool,
    /// Add a row for each coding agent
    #[arg(long, alias = "by-sender")]
    #[serde(default)]
    by_agent: bool,
    /// Only the last N days, weeks or months, counting the present one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    last: Option<u32>,
    #[command(flatten)]
    listing: listing::Args,
}

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
pub struct WeeklyArgs {
    #[command(flatten)]
    #[serde(flatten)]
    week: Week,
    #[command(flatten)]
    periods: Args,
}

#[derive(clap::Args, serde::Serialize, serde::Deserialize)]
pub struct Week {
    /// The day that a week starts on
    #[arg(long, short = 'w', value_name = "DAY", default_value = "monday", value_parser = weekday)]
    start_of_week: i8,
}

impl Week {
    pub fn first_day(&self) -> Weekday {
        Weekday::Monday.wrapping_add(self.start_of_week)
    }
}

/// Its days after Monday.
fn weekday(text: &str) -> Result<i8, &'static str> {
    let names = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let text = text.trim().to_lowercase();
    let mut days = names.iter().zip(0..);
    let found = days.find(|(name, _)| text.len() >= 2 && name.starts_with(&text));
    found.map(|(_, day)| day).ok_or("name a day of the week, such as sunday")
}

impl WeeklyArgs {
    pub async fn run(self, reporter: &mut Reporter<'_>) -> Result<Report> {
        self.periods.run(reporter, Interval::Week(self.week.first_day())).await
    }
}

impl Args {
    pub async fn run(self, reporter: &mut Reporter<'_>, interval: Interval) -> Result<Report> {
        let (name, title, heading, unit) = match interval {
            Interval::Day => ("daily", "Daily usage", "Day", Unit::Day),
            Interval::Week(first) => ("weekly", "Weekly usage", "Week of", Unit::Week(first)),
            Interval::Month => ("monthly", "Monthly usage", "Month", Unit::Month),
        };
        if let Some(last) = self.last {
            let scope = &mut reporter.reader.scope;
            anyhow::ensure!(scope.since.is_none(), "give either --last or --since");
            let first = unit.start(scope.last_day().unwrap_or(scope.today()), last - 1)?;
            scope.since = Some(midnight(first, &scope.zone())?);
        }
        let grouping = Grouping {
            interval,
            by_sender: self.by_agent,
            by_project: self.by_project,
            by_model: self.breakdown,
        };
        let rows = reporter.reader.periods(grouping, self.listing.order(Order::Asc)).await?;

        let is_split = self.by_agent || self.by_project || self.breakdown;
        let shown = if is_split { &PeriodUsage::with_subtotals(&rows) } else { &rows };
        let table = Table::summing(shown, |row| &row.amounts)
            .column(heading, |row| if is_split { label(row) } else { text(&row.period) })
            .requests(1)
            .summed(2, "Input", |sum| tokens(sum.input_tokens))
            .summed(2, "Output", |sum| tokens(sum.output_tokens))
            .summed(3, "Cache\nwrite", |sum| tokens(sum.cache_write_tokens))
            .summed(3, "Cache\nread", |sum| tokens(sum.cache_read_tokens))
            .tokens(ALWAYS)
            .value()
            .optional(4, "", |row| self.listing.bar(&row.amounts))
            .only_if(!is_split)
            .optional(5, "Models", |row| models(row.models.as_deref().unwrap_or_default()))
            .only_if(!self.breakdown);
        let totals = rows.iter().map(|row| row.amounts).sum();
        let page = self.listing.page(reporter, title, table, &totals);
        let report = Report::with_columns(name, page, grouping.columns()?, &rows);
        Ok(self.listing.finish(report, &totals))
    }
}

/// A period's parts are indented beneath its total.
fn label(row: &PeriodUsage) -> Cell {
    let names = [
        row.sender.as_deref().map(shown_name),
        row.project.as_deref().map(shown_name),
        row.model.as_deref().map(shown_model),
    ];
    Cell::Name(match Vec::from_iter(names.into_iter().flatten()).join(" ").as_str() {
        "" => row.period.to_string(),
        part => format!("  {part}"),
    })
}
