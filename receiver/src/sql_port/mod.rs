//! ClickHouse's HTTP interface over the embedded engine: read-only, and behind a password.
//!
//! What a statement may do is the store's decision. This module only speaks the protocol.

mod credentials;
mod failure;
mod native;
mod reply;
mod request;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Query as UrlQuery, Request, State};
use axum::response::Response;
use axum::routing::get;
use tokenledger_store::{Answer, Store};
use tokio::sync::Semaphore;

use self::failure::Failure;
pub use self::reply::STALE_HEADER;

/// The SQL port's one user.
pub const READER: &str = "reader";

/// Statements that run or wait their turn: a dashboard sends all its panels' together.
const ADMITTED: usize = 128;

struct Port {
    store: Store,
    password: String,
    admitted: Semaphore,
}

/// A URL's query string.
struct Arguments(Vec<(String, String)>);

impl Arguments {
    /// Of repeated arguments the last one counts.
    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    fn is_on(&self, name: &str) -> bool {
        matches!(self.get(name), Some("1" | "true"))
    }
}

pub(crate) fn router(store: Store, password: &str) -> Router {
    let port = Port { store, password: password.to_owned(), admitted: Semaphore::new(ADMITTED) };
    Router::new()
        .route("/ping", get(reply::ALIVE))
        .route("/", get(handle).post(handle))
        .layer(DefaultBodyLimit::max(request::MAX_BODY_BYTES))
        .with_state(Arc::new(port))
}

async fn handle(
    State(port): State<Arc<Port>>,
    UrlQuery(arguments): UrlQuery<Vec<(String, String)>>,
    request: Request,
) -> Response {
    if request.method().is_safe() && arguments.is_empty() && !request::has_body(&request) {
        return reply::alive();
    }
    let arguments = Arguments(arguments);
    reply::respond(port.answer(&arguments, request).await, &arguments)
}

impl Port {
    async fn answer(&self, arguments: &Arguments, request: Request) -> Result<Answer, Failure> {
        credentials::check(request.headers(), arguments, &self.password)?;
        let _place = self.admitted.try_acquire().map_err(|_| Failure::Busy(ADMITTED))?;
        let revision = request::protocol_revision(arguments)?;
        let mut answer = self.store.read_in_turn(request::read(arguments, request).await?).await?;
        if revision > 0 && answer.format.eq_ignore_ascii_case("Native") {
            answer.body = native::reframe(&answer.body, revision)?;
        }
        Ok(answer)
    }
}
