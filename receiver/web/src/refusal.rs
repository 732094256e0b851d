//! Why a request is not answered: as JSON for scripts and commands, and as a page for people.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokenledger_access::Denied;

use crate::plain_page::plain_page;

const ANOTHER_SITE: &str = "another site led here";

pub(crate) struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: &str) -> Self {
        Self { status, message: message.to_owned() }
    }

    pub(crate) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "there is no such dashboard")
    }

    pub(crate) fn from_another_site() -> Self {
        Self::new(StatusCode::FORBIDDEN, ANOTHER_SITE)
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn into_page(self) -> Response {
        let advice = match self.status {
            // An empty address is the page's own, and the click makes the request a same-origin one.
            _ if self.message == ANOTHER_SITE => r#"<a href="">Continue to the dashboards</a>"#,
            StatusCode::NOT_FOUND => r#"<a href="overview">Go to the overview</a>"#,
            StatusCode::SERVICE_UNAVAILABLE => r#"<a href="">Try again</a>"#,
            _ => "Run <code>tokenledger dashboard</code> for a new link.",
        };
        self.into_page_with(advice)
    }

    /// `advice` is HTML.
    pub(crate) fn into_page_with(self, advice: &str) -> Response {
        plain_page(self.status, &self.message, &format!("<p>{advice}</p>"))
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self { status: denied.status(), message: denied.to_string() }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(serde_json::json!({"message": self.message}))).into_response()
    }
}
