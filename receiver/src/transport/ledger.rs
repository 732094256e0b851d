//! The routes by which a machine finds out what the ledger has, and brings what it lacks.

use std::sync::Arc;

use anyhow::Context;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Serialize;
use tokenledger_access::{Accounts, Denied, Intent};
use tokenledger_proto::ledger::{self, Holdings};
use tokenledger_rows::Table;

use super::admin::read_json;
use super::{Shared, Transport, refuse_foreign_origin, refuse_in_json};
use crate::history::{self, DELETIONS, Intake};
use crate::ingest::Refusal;

const MAX_CHECK_IN_BYTES: usize = 4 << 10;

pub(super) fn routes() -> Router<Arc<Transport>> {
    Router::new()
        .route(ledger::ROUTE, get(identity).post(check_in))
        .route(&format!("{}/{{piece}}", history::ROUTE), post(take_history))
}

fn reply(answer: Result<impl Serialize, Refusal>) -> Response {
    match answer {
        Ok(answer) => ([(header::CACHE_CONTROL, "no-store")], Json(answer)).into_response(),
        Err(refusal) => refuse_in_json(&refusal),
    }
}

/// Only owners are told what is wrong inside the receiver.
fn unreadable(error: impl Into<Denied>) -> Refusal {
    match error.into() {
        Denied::Failed(error) => {
            tracing::warn!("cannot answer a machine about the ledger: {error:#}");
            Refusal::Unavailable("the ledger cannot be read".into())
        }
        denied => denied.into(),
    }
}

/// It needs no token, since it is only random numbers.
async fn identity(State(transport): Shared) -> Response {
    let away = |_| Refusal::Unavailable("the store is not answering".into());
    reply(transport.ingest.maintenance.identity().await.map_err(away))
}

async fn check_in(State(transport): Shared, head: Parts, body: Body) -> Response {
    let answer = async move {
        refuse_foreign_origin(&head.headers)?;
        let Transport { access, ingest, .. } = &*transport;
        let authenticated =
            access.authenticate(&head.headers, transport.needs_token(&head), Intent::Other).await?;
        let check_in = read_json(body, MAX_CHECK_IN_BYTES).await?;
        let may_move = ingest.check_accounts(authenticated.accounts.as_ref(), Accounts::default());
        let is_spooling =
            ingest.spool.as_ref().is_some_and(|spool| spool.backlog().waiting_files > 0);
        let lacks_uploads = access
            .check_in(&authenticated, &check_in, may_move, is_spooling)
            .await
            .map_err(unreadable)?;
        Ok(Holdings { lacks_uploads })
    };
    // A caller that hangs up must not leave a move half done.
    reply(
        tokio::spawn(answer)
            .await
            .context("the receiver is stopping")
            .unwrap_or_else(|e| Err(unreadable(e))),
    )
}

async fn take_history(
    State(transport): Shared,
    Path(piece): Path<String>,
    head: Parts,
    body: Body,
) -> Response {
    let answer = async {
        refuse_foreign_origin(&head.headers)?;
        let Transport { access, ingest, bodies, .. } = &*transport;
        let machine =
            access.authenticate(&head.headers, true, Intent::Other).await?.into_machine()?;
        let (body, _memory) = bodies.read(body, 0).await?;
        if piece == DELETIONS {
            ingest.check_accounts(Some(&machine.1), Accounts::default()).await?;
            let piece = serde_json::from_slice(&ingest.inflate(&body)?);
            let piece = piece.map_err(|_| Refusal::Malformed("it is not a deletion".into()))?;
            access.inherit_deletion(&machine.0.workspace, piece).await.map_err(unreadable)?;
            return Ok(Intake::default());
        }
        // A table whose rows change their form gets a new name.
        let unknown =
            "this receiver has no such table; run the same version of tokenledger on both";
        let table = Table::ALL.into_iter().find(|table| table.name() == piece);
        let table = table.ok_or_else(|| Refusal::Malformed(unknown.into()))?;
        let tally = ingest.take_rows(machine, table, body).await?;
        Ok(Intake { stored: tally.stored, rejected: tally.rejected, reasons: tally.message() })
    };
    reply(answer.await)
}
