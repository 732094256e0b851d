//! ClickHouse's HTTP interface over the embedded engine: read-only, and behind a password.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query as UrlQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::Engine as _;
use subtle::ConstantTimeEq;

use crate::store::{Query, Store, StoreError};
use crate::transport::{header_text, refuse_foreign_origin};

/// The SQL port's one user.
pub const READER: &str = "reader";

struct Port {
    store: Store,
    credentials: String,
}

pub(crate) fn router(store: Store, password: &str) -> Router {
    let port = Port { store, credentials: format!("{READER}:{password}") };
    Router::new()
        .route("/ping", get("Ok.\n"))
        .route("/", get(query).post(query))
        .with_state(Arc::new(port))
}

async fn query(
    State(port): State<Arc<Port>>,
    UrlQuery(arguments): UrlQuery<Vec<(String, String)>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let given = header_text(&headers, "authorization").strip_prefix("Basic ").unwrap_or_default();
    let given = base64::engine::general_purpose::STANDARD.decode(given).unwrap_or_default();
    if refuse_foreign_origin(&headers).is_err()
        || !bool::from(given.ct_eq(port.credentials.as_bytes()))
    {
        return (StatusCode::UNAUTHORIZED, "Code: 516. Authentication failed\n").into_response();
    }
    let mut query = Query::new(body);
    for (name, value) in arguments {
        match name.as_str() {
            "query" => query.sql = format!("{value}\n{}", query.sql),
            "default_format" => query.format = value,
            _ => query
                .parameters
                .extend(name.strip_prefix("param_").map(|name| (name.to_owned(), value))),
        }
    }
    match port.store.read(query).await {
        Ok(answer) => ([("x-clickhouse-format", answer.format)], answer.body).into_response(),
        Err(error @ StoreError::Refused(_)) => {
            (StatusCode::FORBIDDEN, error.to_string()).into_response()
        }
        Err(error) => (StatusCode::BAD_REQUEST, error.to_string()).into_response(),
    }
}
