//! The HTTP routes of [`api`].

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenledger_access::api::{self, Admission, Membership};
use tokenledger_access::{Access, Denied, required_token, undisclosed};

use super::{refuse_foreign_origin, refuse_in_json};
use crate::ingest::Refusal;

const MAX_APPLICATION_BYTES: usize = 4 << 10;
/// Room for the largest roster.
const MAX_REQUEST_BYTES: usize = 64 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

type Shared = State<Arc<Access>>;
type Reply<T> = Result<Json<T>, Refused>;

struct Refused(Refusal);

impl<E: Into<Refusal>> From<E> for Refused {
    fn from(refusal: E) -> Self {
        Self(refusal.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        refuse_in_json(&self.0)
    }
}

pub(super) fn router(access: Arc<Access>) -> Router {
    Router::new()
        .route(api::LOGIN, post(log_in))
        .route(api::MEMBERSHIP, get(membership).delete(log_out))
        .route(api::OWNER, post(request))
        .with_state(access)
}

async fn log_in(
    State(access): Shared,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Body,
) -> Reply<Admission> {
    refuse_foreign_origin(&headers)?;
    let application = read_json(body, MAX_APPLICATION_BYTES).await?;
    let log_in = async move { access.log_in(application, peer.ip()).await };
    Ok(Json(to_the_end(log_in).await.map_err(undisclosed)?))
}

async fn membership(State(access): Shared, headers: HeaderMap) -> Reply<Option<Membership>> {
    Ok(Json(access.membership(required_token(&headers)?).await?))
}

async fn log_out(State(access): Shared, headers: HeaderMap) -> Reply<()> {
    Ok(Json(access.log_out(required_token(&headers)?).await.map_err(undisclosed)?))
}

async fn request(State(access): Shared, headers: HeaderMap, body: Body) -> Reply<Value> {
    access.require_owner(&headers).await?;
    let request = read_json(body, MAX_REQUEST_BYTES).await?;
    Ok(Json(to_the_end(async move { access.handle(request).await }).await?))
}

/// A caller that hangs up must not leave a deletion half done, or a wrong guess uncounted.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Denied>> + Send + 'static,
) -> Result<T, Denied> {
    tokio::spawn(work).await.context("the receiver is stopping")?
}

pub(crate) async fn read_json<T: DeserializeOwned>(body: Body, limit: usize) -> Result<T, Refusal> {
    let bytes = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, limit)).await;
    let bytes = bytes.map_err(|_| Refusal::TooSlow)?.map_err(|_| Refusal::TooLarge(limit))?;
    serde_json::from_slice(&bytes).map_err(|error| Refusal::Malformed(error.to_string()))
}
