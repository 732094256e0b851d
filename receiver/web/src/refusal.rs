//! Why a request is not answered: as JSON for scripts and commands, and as a page for people.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use tokenledger_access::Denied;

const ANOTHER_SITE: &str = "another site led here";
/// The page's own files need a session, so this one carries its style with it.
const STYLE: &str = "body{font:16px/1.6 system-ui,sans-serif;max-width:34rem;margin:18vh auto;\
    padding:0 1.5rem}h1{font-size:1.4rem}h1::first-letter{text-transform:uppercase}\
    code{background:#8883;padding:.15em .4em;border-radius:.3em}";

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

    pub(crate) fn into_page(self) -> Response {
        let advice = match self.status {
            // An empty address is the page's own, and the click makes the request a same-origin one.
            _ if self.message == ANOTHER_SITE => r#"<a href="">Continue to the dashboards</a>"#,
            StatusCode::NOT_FOUND => r#"<a href="overview">Go to the overview</a>"#,
            StatusCode::SERVICE_UNAVAILABLE => r#"<a href="">Try again</a>"#,
            _ => "Run <code>tokenledger dashboard</code> for a new link.",
        };
        let title = self.message.replace('&', "&amp;").replace('<', "&lt;");
        let page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><title>tokenledger</title>\
             <meta name=viewport content='width=device-width'><link rel=icon href='data:,'>\
             <meta name=color-scheme content='light dark'><style>{STYLE}</style>\
             <main><h1>{title}</h1><p>{advice}</p></main></html>"
        );
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; \
             form-action 'none'; frame-ancestors 'none'",
            BASE64_STANDARD.encode(Sha256::digest(STYLE))
        );
        (self.status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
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
