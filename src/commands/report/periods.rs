//! `report daily`, `weekly` and `monthly`

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::civil::Weekday;
use serde_json::{Value, json};

use super::listing::{self, Listing, Order, REQUESTS, TOKENS, VALUE, VALUE_BAR};
use super::output::{Report, merged};
use super::source::{AMOUNTS, Fields, Source, sum, summed_amounts};
use crate::dates::Unit;
use crate::terminal::table::{Column, Format};

#[derive(clap::Args)]
#[group(id = "periods")]
pub struct Args {
    /// Add a row for each model
    #[arg(long, short)]
    breakdown: bool,
    /// Add a row for each project
    #[arg(long, short = 'i', visible_alias = "instances")]
    by_project: bool,
    /// Only the last N days, weeks or months, counting the present one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    last: Option<u32>,
    #[command(flatten)]
    listing: listing::Args,
}

#[derive(clap::Args)]
pub struct WeeklyArgs {
    /// The day that a week starts on
    #[arg(long, short = 'w', value_name = "DAY", default_value = "monday", value_parser = weekday)]
    start_of_week: Weekday,
    #[command(flatten)]
    periods: Args,
}

fn weekday(text: &str) -> Result<Weekday, &'static str> {
    let names = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let text = text.trim().to_lowercase();
    let mut days = names.iter().zip(Weekday::Monday.cycle_forward());
    let found = days.find(|(name, _)| text.len() >= 2 && name.starts_with(&text));
    found.map(|(_, day)| day).ok_or("name a day of the week, such as sunday")
}

impl WeeklyArgs {
    pub async fn run(self, source: &mut Source<'_>) -> Result<Report> {
        self.periods.run(source, Unit::Week(self.start_of_week)).await
    }
}

impl Args {
    pub async fn run(self, source: &mut Source<'_>, unit: Unit) -> Result<Report> {
        if let Some(last) = self.last {
            let scope = &mut source.scope;
            anyhow::ensure!(scope.since.is_none(), "give either --last or --since");
            scope.since = Some(unit.start(scope.until.unwrap_or(scope.today), last - 1)?);
        }
        let (name, title, heading, key, period) = match unit {
            Unit::Day => ("daily", "Daily usage", "Day", "day", "t.day".into()),
            Unit::Week(first) => {
                let offset = first.to_monday_zero_offset();
                (
                    "weekly",
                    "Weekly usage",
                    "Week of",
                    "week",
                    format!("toMonday(t.day - {offset}) + {offset}"),
                )
            }
            Unit::Month | Unit::Year => (
                "monthly",
                "Monthly usage",
                "Month",
                "month",
                "formatDateTime(t.day, '%Y-%m')".into(),
            ),
        };
        let splits = [("project", self.by_project), ("model", self.breakdown)];
        let splits: Vec<&str> =
            splits.iter().filter(|(_, is_on)| *is_on).map(|(column, _)| *column).collect();
        let by: String = splits.iter().map(|column| format!(", {column}")).collect();
        let models =
            if self.breakdown { "" } else { ", arraySort(groupUniqArray(t.model)) AS models" };
        let sql = format!(
            "SELECT {period} AS {key}{by}, {}{models} FROM {} AS t
             GROUP BY {key}{by} ORDER BY {key} {}, value_usd DESC{by}",
            summed_amounts(),
            source.scope.days()?,
            self.listing.direction(Order::Asc),
        );
        let rows = source.rows(sql).await?;

        let mut columns = vec![
            Column::new(heading, key, if splits.is_empty() { Format::Text } else { Format::Name }),
            REQUESTS.optional(1),
            Column::new("Input", "input_tokens", Format::Tokens).optional(2),
            Column::new("Output", "output_tokens", Format::Tokens).optional(2),
            Column::new("Cache\nwrite", "cache_write_tokens", Format::Tokens).optional(3),
            Column::new("Cache\nread", "cache_read_tokens", Format::Tokens).optional(3),
            TOKENS,
            VALUE,
        ];
        if splits.is_empty() {
            columns.push(VALUE_BAR.optional(4));
        }
        if !self.breakdown {
            columns.push(Column::new("Models", "models", Format::Model).optional(5));
        }
        let shown = (!splits.is_empty()).then(|| outline(&rows.list, key, &splits));
        Ok(self.listing.report(source, Listing { name, title, rows, columns, shown, label: key }))
    }
}

/// Each period's total, with its parts indented beneath it.
fn outline(rows: &[Value], key: &str, splits: &[&str]) -> Vec<Value> {
    let mut outline = Vec::new();
    for parts in rows.chunk_by(|one, next| one[key] == next[key]) {
        let models = parts.iter().filter_map(|part| part["models"].as_array()).flatten();
        let models: BTreeSet<&str> = models.filter_map(Value::as_str).collect();
        outline.push(merged(sum(parts, &AMOUNTS), json!({key: parts[0][key], "models": models})));
        outline.extend(parts.iter().map(|part| {
            let name = |split: &&str| match (*split, part.text(split)) {
                (_, "") => "(none)",
                ("model", name) => name.strip_prefix("claude-").unwrap_or(name),
                (_, name) => name,
            };
            let label = splits.iter().map(name).collect::<Vec<_>>().join(" ");
            merged(part.clone(), json!({key: format!("  {label}")}))
        }));
    }
    outline
}
