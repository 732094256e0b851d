//! `report models`, `projects` and `machines`

use anyhow::Result;
use tokenledger_query::Order;

use super::listing::Args;
use super::output::Report;
use super::reporter::Reporter;
use crate::terminal::cell::{self, count, duration, model, name, percent, time, tokens, usd};
use crate::terminal::table::{ALWAYS, Table};

pub async fn models(args: Args, reporter: &Reporter<'_>) -> Result<Report> {
    let rows = reporter.reader.models(args.order(Order::Desc)).await?;
    let totals = rows.iter().map(|row| row.amounts).sum();
    let table = Table::summing(&rows, |row| &row.amounts)
        .column("Model", |row| model(&row.model))
        .workspaces(&rows, |row| &row.workspace)
        .requests(1)
        .tokens(ALWAYS)
        .summed(6, "Output", |sum| tokens(sum.output_tokens))
        .optional(2, "Cache\nhits", |row| percent(row.cache_hit_rate))
        .optional(5, "Cache\nsaved", |row| usd(row.cache_savings_usd))
        .optional(4, "Per 1M\ntokens", |row| usd(row.usd_per_million_tokens))
        .optional(7, "Median\ntime", |row| duration(row.median_duration_ms))
        .value()
        .optional(1, "Share", |row| percent(row.amounts.share_of(&totals)))
        .value_bar(3);
    let page = args.page(reporter, "Usage by model", table, &totals);
    Ok(args.finish(Report::new("models", page, &rows)?, &totals))
}

pub async fn projects(args: Args, reporter: &Reporter<'_>) -> Result<Report> {
    let rows = reporter.reader.projects(args.order(Order::Desc)).await?;
    let totals = rows.iter().map(|row| row.amounts).sum();
    let table = Table::summing(&rows, |row| &row.amounts)
        .column("Project", |row| name(&row.project))
        .workspaces(&rows, |row| &row.workspace)
        .optional(2, "Sessions", |row| count(row.sessions))
        .requests(1)
        .tokens(ALWAYS)
        .optional(4, "Cache\nhits", |row| percent(row.cache_hit_rate))
        .optional(5, "Last request", |row| time(row.last_request))
        .value()
        .optional(1, "Share", |row| percent(row.amounts.share_of(&totals)))
        .value_bar(3);
    let page = args.page(reporter, "Usage by project", table, &totals);
    Ok(args.finish(Report::new("projects", page, &rows)?, &totals))
}

pub async fn machines(args: Args, reporter: &Reporter<'_>) -> Result<Report> {
    let rows = reporter.reader.machines(args.order(Order::Desc)).await?;
    let totals = rows.iter().map(|row| row.amounts).sum();
    let table = Table::summing(&rows, |row| &row.amounts)
        .column("Machine", |row| name(&row.machine))
        .workspaces(&rows, |row| &row.workspace)
        .optional(5, "Sessions", |row| count(row.sessions))
        .requests(3)
        .tokens(4)
        .value()
        .optional(1, "Share", |row| percent(row.share))
        .optional(1, "Last request", |row| time(row.last_request))
        .optional(2, "State", |row| name(&row.state))
        .optional(2, "Last upload", |row| time(row.last_upload))
        .optional(6, "Models", |row| cell::models(&row.models));
    let page = args.page(reporter, "Usage by machine", table, &totals);
    Ok(args.finish(Report::new("machines", page, &rows)?, &totals))
}
