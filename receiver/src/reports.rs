//! Answers a logged-in machine's `report` from the part of the ledger that it may see.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;
use tokenledger_access::{Access, Denied};
use tokenledger_store::{RUNNING_READS, Store, StoreError, Window};
use tokio::sync::Semaphore;

use crate::ingest::Refusal;
use crate::transport::{read_json, refuse_foreign_origin, refuse_in_json};

/// POST with a token that may read. What it takes and gives is between versions of `report`.
pub const REPORTS: &str = "/reports/v1";
const MAX_ORDER_BYTES: usize = 256 << 10;

/// Draws a report. It may block.
pub type Reporting = fn(Window, Value) -> anyhow::Result<Value>;

struct Desk {
    store: Store,
    access: Arc<Access>,
    answer: Reporting,
    /// Each report has a thread while it runs.
    turns: Arc<Semaphore>,
}

pub(crate) fn router(store: Store, access: Arc<Access>, answer: Reporting) -> Router {
    let desk = Desk { store, access, answer, turns: Semaphore::new(RUNNING_READS).into() };
    Router::new().route(REPORTS, post(report)).with_state(Arc::new(desk))
}

async fn report(State(desk): State<Arc<Desk>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let report = async {
        refuse_foreign_origin(&head.headers)?;
        let sight = desk.access.sight(&head.headers, true).await?;
        let order = read_json(body, MAX_ORDER_BYTES).await?;
        let turn = Arc::clone(&desk.turns).acquire_owned().await.expect("it is never closed");
        let (window, answer) = (desk.store.window(&sight).await.map_err(refusal)?, desk.answer);
        let drawn = tokio::task::spawn_blocking(move || (answer(window, order), turn).0);
        drawn.await.map_err(|error| Refusal::Unavailable(error.to_string()))?.map_err(refusal)
    };
    report.await.map_or_else(|refusal| refuse_in_json(&refusal), |it| Json(it).into_response())
}

/// The store's own messages can quote other people's rows.
fn refusal(error: anyhow::Error) -> Refusal {
    if error.chain().any(|cause| cause.is::<StoreError>()) {
        tracing::warn!("cannot draw a machine's report: {error:#}");
        return Refusal::Unavailable(
            "the ledger cannot be read; the receiver's log says why".into(),
        );
    }
    Denied::Invalid(format!("{error:#}")).into()
}
