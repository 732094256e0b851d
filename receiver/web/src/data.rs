//! The routes that read the ledger.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokenledger_query::Reader;

use crate::Site;
use crate::definitions::DEFINITIONS;
use crate::refusal::Refusal;
use crate::statement::{Choices, Statement};

/// A page asks for this first. It resolves what has arrived, so that the panels agree with a
/// report, and need not each wait for what arrives while they load.
pub(crate) async fn ledger(State(site): State<Arc<Site>>) -> Result<Json<Value>, Refusal> {
    let resolved = site.store.catch_up().await;
    let problem = resolved.err().map(|error| format!("{error:#}"));
    let has_usage = Reader::new(&site.store).has_usage().await.map_err(unreadable)?;
    Ok(Json(json!({"hasUsage": has_usage, "cannotResolve": problem})))
}

pub(crate) async fn panel(
    State(site): State<Arc<Site>>,
    Path(key): Path<(String, u64)>,
    Json(choices): Json<Choices>,
) -> Result<Response, Refusal> {
    run(&site, DEFINITIONS.panels.get(&key), &choices).await
}

pub(crate) async fn options(
    State(site): State<Arc<Site>>,
    Path(key): Path<(String, String)>,
    Json(choices): Json<Choices>,
) -> Result<Response, Refusal> {
    run(&site, DEFINITIONS.options.get(&key), &choices).await
}

async fn run(
    site: &Site,
    statement: Option<&Statement>,
    choices: &Choices,
) -> Result<Response, Refusal> {
    let mut query = statement.ok_or_else(Refusal::not_found)?.bind(choices).format("JSONCompact");
    query.settings.push(("date_time_output_format".into(), "iso".into()));
    query.is_for_dashboard = true;
    let answer = site.store.read_in_turn(query).await.map_err(unreadable)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer.body).into_response())
}

/// ClickHouse ends many of its errors with the whole statement, which tells a viewer nothing.
fn unreadable(error: impl std::fmt::Display) -> Refusal {
    let whole = format!("{error:#}");
    tracing::debug!("a dashboard's query failed: {whole}");
    let ends = [": In scope ", ". In scope ", ": while executing ", ": While processing "];
    let end = ends.iter().filter_map(|marker| whole.find(marker)).min();
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, &whole[..end.unwrap_or(whole.len())])
}
