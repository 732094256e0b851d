//! `report sessions`

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::listing::{self, Listing, Order, REQUESTS, TOKENS, VALUE};
use super::output::{Report, merged};
use super::rankings::name_workspaces;
use super::source::{AMOUNTS, Fields, Source, sum};
use crate::terminal::figures::count;
use crate::terminal::table::{Column, Format};

const SHOWN: usize = 25;
const SHORT_ID: usize = 8;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Sort {
    #[default]
    #[value(alias = "cost")]
    Value,
    /// The time of the last request
    Time,
    Tokens,
}

#[derive(clap::Args, Default)]
#[group(id = "sessions")]
pub struct Args {
    /// What to rank the sessions by
    #[arg(long, value_name = "BY", default_value = "value", ignore_case = true)]
    sort: Sort,
    /// How many to list, or 0 for all [default: 25 in a table, else all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    listing: listing::Args,
}

impl Args {
    pub async fn run(self, source: &Source<'_>) -> Result<Report> {
        let key = match self.sort {
            Sort::Value => "value_usd",
            Sort::Time => "last_request",
            Sort::Tokens => "total_tokens",
        };
        let (view, direction) =
            (source.scope.view("sessions")?, self.listing.direction(Order::Desc));
        let rows = source
            .rows(format!("SELECT * FROM {view} ORDER BY {key} {direction}, session_id, workspace"))
            .await?;

        let mut columns = vec![
            Column::new("Session", "session_id", Format::Name),
            Column::new("Last request", "last_request", Format::Time).optional(1),
            Column::new("Project", "project", Format::Name),
            Column::new("Machine", "machine", Format::Name).optional(5),
            Column::new("Models", "models", Format::Model).optional(6),
            REQUESTS.optional(3),
            TOKENS.optional(4),
            VALUE,
        ];
        if rows.list.iter().any(|row| !row.text("title").is_empty()) {
            columns.insert(3, Column::new("Title", "title", Format::Name).optional(2));
        }
        name_workspaces(&mut columns, &rows);

        let listed = Some(self.limit.unwrap_or(SHOWN)).filter(|limit| *limit > 0);
        let (top, rest) = rows.list.split_at(listed.unwrap_or(usize::MAX).min(rows.list.len()));
        let length = telling_length(&rows.list);
        let shortened =
            |row: &Value| merged(row.clone(), json!({"session_id": prefix(row, length)}));
        let mut shown: Vec<Value> = top.iter().map(shortened).collect();
        if !rest.is_empty() {
            let label = format!("{} more", count(rest.len() as f64));
            shown.push(merged(sum(rest, &AMOUNTS), json!({"session_id": label})));
        }
        let (listed, is_cut) = (top.len(), !rest.is_empty());
        let listing = Listing {
            name: "sessions",
            title: "Sessions",
            rows,
            columns,
            shown: Some(shown),
            label: "session_id",
        };
        let mut report = self.listing.report(source, listing);
        if self.limit.is_some() {
            report.rows.list.truncate(listed);
        }
        if listed > 0 {
            let more = if is_cut { " List them all with --limit 0." } else { "" };
            report.page.note(format!("Open one with `tokenledger report session ID`.{more}"));
        }
        Ok(report)
    }
}

fn prefix(row: &Value, length: usize) -> String {
    row.text("session_id").chars().take(length).collect()
}

/// How much of each id it takes to tell them all apart.
fn telling_length(rows: &[Value]) -> usize {
    let distinct =
        |length| rows.iter().map(|row| prefix(row, length)).collect::<HashSet<_>>().len();
    let all = distinct(usize::MAX);
    (SHORT_ID..).step_by(4).find(|length| distinct(*length) == all).unwrap_or(usize::MAX)
}
