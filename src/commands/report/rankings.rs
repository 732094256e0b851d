//! `report models`, `projects` and `machines`

use anyhow::Result;
use serde_json::{Value, json};

use super::listing::{self, Listing, Order, REQUESTS, TOKENS, VALUE, VALUE_BAR};
use super::output::Report;
use super::source::{Fields, Rows, Source, sum};
use crate::terminal::table::{Column, Format};

const SESSIONS: Column = Column::new("Sessions", "sessions", Format::Count);
const SHARE: Column = Column::new("Share", "share", Format::Percent);
const CACHE_HITS: Column = Column::new("Cache\nhits", "cache_hit_rate", Format::Percent);

pub async fn models(args: listing::Args, source: &Source<'_>) -> Result<Report> {
    let columns = vec![
        Column::new("Model", "model", Format::Model),
        REQUESTS.optional(1),
        TOKENS,
        Column::new("Output", "output_tokens", Format::Tokens).optional(6),
        CACHE_HITS.optional(2),
        Column::new("Cache\nsaved", "cache_savings_usd", Format::Usd).optional(5),
        Column::new("Per 1M\ntokens", "usd_per_million_tokens", Format::Usd).optional(4),
        Column::new("Median\ntime", "median_duration_ms", Format::Milliseconds).optional(7),
        VALUE,
        SHARE.optional(1),
        VALUE_BAR.optional(3),
    ];
    rank(args, source, ("models", "Usage by model", "model"), columns).await
}

pub async fn projects(args: listing::Args, source: &Source<'_>) -> Result<Report> {
    let columns = vec![
        Column::new("Project", "project", Format::Name),
        SESSIONS.optional(2),
        REQUESTS.optional(1),
        TOKENS,
        CACHE_HITS.optional(4),
        Column::new("Last request", "last_request", Format::Time).optional(5),
        VALUE,
        SHARE.optional(1),
        VALUE_BAR.optional(3),
    ];
    rank(args, source, ("projects", "Usage by project", "project"), columns).await
}

pub async fn machines(args: listing::Args, source: &Source<'_>) -> Result<Report> {
    let columns = vec![
        Column::new("Machine", "machine", Format::Name),
        SESSIONS.optional(5),
        REQUESTS.optional(3),
        TOKENS.optional(4),
        VALUE,
        SHARE.optional(1),
        Column::new("Last request", "last_request", Format::Time).optional(1),
        Column::new("State", "state", Format::Name).optional(2),
        Column::new("Last upload", "last_upload", Format::Time).optional(2),
        Column::new("Models", "models", Format::Model).optional(6),
    ];
    rank(args, source, ("machines", "Usage by machine", "machine"), columns).await
}

/// The report's name is also its view's.
async fn rank(
    args: listing::Args,
    source: &Source<'_>,
    (name, title, label): (&'static str, &'static str, &'static str),
    mut columns: Vec<Column>,
) -> Result<Report> {
    let (view, direction) = (source.scope.view(name)?, args.direction(Order::Desc));
    let rows = source
        .rows(format!("SELECT * FROM {view} ORDER BY value_usd {direction}, {label}, workspace"))
        .await?;
    name_workspaces(&mut columns, &rows);
    let total = sum(&rows.list, &["value_usd"]).number("value_usd");
    let with_share = |row: &Value| {
        let mut row = row.clone();
        row["share"] = json!(row["value_usd"].as_f64().map(|value| value / total));
        row
    };
    let shown = Some(rows.list.iter().map(with_share).collect());
    Ok(args.report(source, Listing { name, title, rows, columns, shown, label }))
}

/// Adds a column of workspaces, if there is more than one.
pub fn name_workspaces(columns: &mut Vec<Column>, rows: &Rows) {
    if spans_workspaces(rows) {
        columns.insert(1, Column::new("Workspace", "workspace", Format::Name));
    }
}

pub fn spans_workspaces(rows: &Rows) -> bool {
    rows.list.windows(2).any(|pair| pair[0]["workspace"] != pair[1]["workspace"])
}
