//! What can go wrong, in the codes and wording that ClickHouse's drivers parse.

use axum::http::StatusCode;
use tokenledger_store::{DATABASE, StoreError};

use super::READER;
use super::native::Unframeable;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the user or the password is wrong or missing; the user is `{READER}`")]
    Unauthenticated,
    #[error("requests from web pages are refused")]
    FromWebPage,
    #[error("there is no database `{0}`; the only one is `{DATABASE}`")]
    UnknownDatabase(String),
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("a request may hold at most {0} bytes")]
    TooLarge(usize),
    #[error("the request's body did not arrive in time")]
    TooSlow,
    #[error("{0} statements are already running or waiting; try again shortly")]
    Busy(usize),
    #[error(transparent)]
    Unframeable(#[from] Unframeable),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unavailable(String),
    /// The engine's own message, which has its code and name in it.
    #[error("{1}")]
    Engine(u32, String),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::ClickHouse { code, message } => Self::Engine(code, message),
            StoreError::Refused(reason) => Self::Refused(reason),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

pub(super) struct Exception {
    pub(super) status: StatusCode,
    pub(super) code: u32,
    pub(super) text: String,
}

impl From<Failure> for Exception {
    fn from(failure: Failure) -> Self {
        use Failure::*;
        let (status, code, name) = match &failure {
            Engine(code, message) => return Self::from_engine(*code, message),
            Unauthenticated => (StatusCode::UNAUTHORIZED, 516, "AUTHENTICATION_FAILED"),
            FromWebPage => (StatusCode::FORBIDDEN, 497, "ACCESS_DENIED"),
            UnknownDatabase(_) => (StatusCode::NOT_FOUND, 81, "UNKNOWN_DATABASE"),
            Malformed(_) => (StatusCode::BAD_REQUEST, 36, "BAD_ARGUMENTS"),
            Unsupported(_) | Unframeable(_) => (StatusCode::NOT_IMPLEMENTED, 48, "NOT_IMPLEMENTED"),
            TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, 229, "QUERY_IS_TOO_LARGE"),
            TooSlow => (StatusCode::REQUEST_TIMEOUT, 209, "SOCKET_TIMEOUT"),
            Busy(_) => (StatusCode::SERVICE_UNAVAILABLE, 202, "TOO_MANY_SIMULTANEOUS_QUERIES"),
            Refused(_) => (StatusCode::FORBIDDEN, 164, "READONLY"),
            Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, 1002, "UNKNOWN_EXCEPTION"),
        };
        Self { status, code, text: format!("Code: {code}. DB::Exception: {failure}. ({name})\n") }
    }
}

impl Exception {
    fn from_engine(code: u32, message: &str) -> Self {
        let status = match code {
            // An unknown function, name, table, format or database.
            46 | 47 | 60 | 73 | 81 => StatusCode::NOT_FOUND,
            // Out of time.
            159 | 160 => StatusCode::REQUEST_TIMEOUT,
            // Read-only, or no grant.
            164 | 497 => StatusCode::FORBIDDEN,
            // Out of memory, or the engine's own fault.
            49 | 241 | 1000.. => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, code, text: format!("{}\n", message.trim_end()) }
    }
}
