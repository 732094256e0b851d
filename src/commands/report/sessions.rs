//! `report sessions`

use std::collections::HashSet;

use anyhow::Result;
use tokenledger_proto::wording;
use tokenledger_query::Order;
use tokenledger_query::sessions::{Session, SortKey};

use super::listing;
use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{models, name, time};
use crate::terminal::table::Table;

const SHOWN: usize = 25;
const SHORT_ID: usize = 8;

#[derive(Clone, Copy, Default, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
enum Sort {
    #[default]
    #[value(alias = "cost")]
    Value,
    /// The time of the last request
    Time,
    Tokens,
}

#[derive(clap::Args, Default, serde::Serialize, serde::Deserialize)]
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
    pub async fn run(self, reporter: &Reporter<'_>) -> Result<Report> {
        let key = match self.sort {
            Sort::Value => SortKey::Value,
            Sort::Time => SortKey::LastRequest,
            Sort::Tokens => SortKey::Tokens,
        };
        let (reader, order) = (&reporter.reader, self.listing.order(Order::Desc));
        let (rows, outside) =
            tokio::try_join!(reader.sessions(key, order), reader.outside_sessions())?;
        let listed = Some(self.limit.unwrap_or(SHOWN)).filter(|limit| *limit > 0);
        let (top, rest) = rows.split_at(listed.unwrap_or(usize::MAX).min(rows.len()));
        let sum = |rows: &[Session]| rows.iter().map(|row| row.amounts).sum();
        let length = unique_prefix_length(&rows);
        let mut table = Table::summing(top, |row| &row.amounts)
            .column("Session", |row| name(&prefix(&row.session_id, length)))
            .workspaces(&rows, |row| &row.workspace)
            .optional(1, "Last request", |row| time(row.last_request))
            .column("Project", |row| name(&row.project))
            .optional(2, "Agent", |row| name(&row.sender))
            .only_if(rows.iter().any(|row| row.sender != rows[0].sender))
            .optional(2, "Title", |row| name(&row.title))
            .only_if(rows.iter().any(|row| !row.title.is_empty()))
            .optional(5, "Machine", |row| name(&row.machine))
            .optional(6, "Models", |row| models(&row.models))
            .requests(3)
            .tokens(4)
            .value();
        if !rest.is_empty() {
            table =
                table.subtotal(&format!("{} more", wording::count(rest.len() as u64)), &sum(rest));
        }
        let totals = rows.iter().map(|row| row.amounts).chain(outside).sum();
        let mut page = match outside {
            Some(outside) if rows.is_empty() => {
                let mut page = reporter.page("Sessions");
                let requests = wording::counted(outside.requests, "request");
                page.text(format!("There are none: {requests} named no session."));
                page
            }
            Some(outside) => {
                let table = table.subtotal("No session", &outside);
                self.listing.page(reporter, "Sessions", table, &totals)
            }
            None => self.listing.page(reporter, "Sessions", table, &totals),
        };
        if !top.is_empty() {
            let more = if rest.is_empty() { "" } else { " List them all with --limit 0." };
            page.note(format!("Open one with `tokenledger report session ID`.{more}"));
        }
        let report = Report::new("sessions", page, if self.limit.is_some() { top } else { &rows })?;
        Ok(self.listing.finish(report, &totals))
    }
}

pub fn short_id(id: &str) -> String {
    // opencode's ids and UUIDs of version 7 begin with their time, and need all of it to differ.
    match id.get(13..15) {
        _ if id.starts_with("ses_") => prefix(id, 16),
        Some("-7") => prefix(id, 13),
        _ => prefix(id, SHORT_ID),
    }
}

fn prefix(id: &str, length: usize) -> String {
    id.chars().take(length).collect()
}

/// How much of each id it takes to tell them all apart.
fn unique_prefix_length(rows: &[Session]) -> usize {
    let distinct = |length| {
        rows.iter().map(|row| prefix(&row.session_id, length)).collect::<HashSet<_>>().len()
    };
    let all = distinct(usize::MAX);
    (SHORT_ID..).step_by(4).find(|length| distinct(*length) == all).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::short_id;

    #[test]
    fn a_short_id_keeps_all_of_a_leading_time() {
        for (id, short) in [
            ("5c94875f-a32b-4e10-9c1d-0b6f2a7d3e58", "5c94875f"),
            ("0199f3a2-a32b-7e10-9c1d-0b6f2a7d3e58", "0199f3a2-a32b"),
            ("ses_d3537816bffe5NcXrzT4vxmoqy", "ses_d3537816bffe"),
            ("nächtlicher-lauf-für-berichte", "nächtlic"),
            ("run", "run"),
        ] {
            assert_eq!(short_id(id), short);
        }
    }
}
