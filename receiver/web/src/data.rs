//! The routes that read the ledger, each through the viewer's own window on it.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Value, json};
use tokenledger_access::Viewer;
use tokenledger_query::Reader;
use tokenledger_store::Window;

use crate::Site;
use crate::definitions::DEFINITIONS;
use crate::refusal::Refusal;
use crate::statement::{Choices, Statement};

const WITHHELD: &str = "the ledger cannot be read; the receiver's log says why";

/// A page asks for this first. It resolves what has arrived, so that the panels agree with a
/// report, and need not each wait for what arrives while they load.
pub(crate) async fn ledger(
    State(site): State<Arc<Site>>,
    Extension(viewer): Extension<Viewer>,
) -> Result<Json<Value>, Refusal> {
    let resolved = site.store.catch_up().await;
    let window = window(&site, &viewer).await?;
    let problem = resolved.err().map(|error| disclosed(&window, &error));
    let reader = Reader::new(&window);
    let has_usage = reader.has_usage().await.map_err(|error| unreadable(&window, error))?;
    let teams = reader.team_zones().await.map_err(|error| unreadable(&window, error))?;
    Ok(Json(
        json!({"hasUsage": has_usage, "hasTeams": !teams.is_empty(), "cannotResolve": problem}),
    ))
}

pub(crate) async fn panel(
    State(site): State<Arc<Site>>,
    Extension(viewer): Extension<Viewer>,
    Path(key): Path<(String, u64)>,
    Json(choices): Json<Choices>,
) -> Result<Response, Refusal> {
    run(&window(&site, &viewer).await?, DEFINITIONS.panels.get(&key), &choices).await
}

pub(crate) async fn options(
    State(site): State<Arc<Site>>,
    Extension(viewer): Extension<Viewer>,
    Path(key): Path<(String, String)>,
    Json(choices): Json<Choices>,
) -> Result<Response, Refusal> {
    run(&window(&site, &viewer).await?, DEFINITIONS.options.get(&key), &choices).await
}

async fn window(site: &Site, viewer: &Viewer) -> Result<Window, Refusal> {
    site.store.window(&viewer.sight).await.map_err(|error| {
        tracing::warn!("cannot look up a viewer's team: {error:#}");
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, WITHHELD)
    })
}

async fn run(
    window: &Window,
    statement: Option<&Statement>,
    choices: &Choices,
) -> Result<Response, Refusal> {
    let mut query = statement.ok_or_else(Refusal::not_found)?.bind(choices).format("JSONCompact");
    query.settings.push(("date_time_output_format".into(), "iso".into()));
    query.is_for_dashboard = true;
    let answer = window.read(query).await.map_err(|error| unreadable(window, error))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer.body).into_response())
}

/// The store's own messages can quote other people's rows.
fn disclosed(window: &Window, error: &impl std::fmt::Display) -> String {
    if window.is_whole() {
        return format!("{error:#}");
    }
    tracing::warn!("cannot answer a viewer: {error:#}");
    WITHHELD.into()
}

/// ClickHouse ends many of its errors with the whole statement, which tells a viewer nothing.
fn unreadable(window: &Window, error: impl std::fmt::Display) -> Refusal {
    let whole = disclosed(window, &error);
    tracing::debug!("a dashboard's query failed: {whole}");
    let ends = [": In scope ", ". In scope ", ": while executing ", ": While processing "];
    let end = ends.iter().filter_map(|marker| whole.find(marker)).min();
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, &whole[..end.unwrap_or(whole.len())])
}
