//! A page of a few lines and no script: a refusal, a question or a step of signing in.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

/// The dashboards' files need a session, so this page carries its style with it.
const STYLE: &str = "body{font:16px/1.6 system-ui,sans-serif;max-width:34rem;margin:18vh auto;\
    padding:0 1.5rem;overflow-wrap:anywhere}h1{font-size:1.4rem}\
    h1::first-letter{text-transform:uppercase}dt{font-weight:600}dd{margin:0 0 .5rem}\
    input,button{font:inherit;padding:.3em .8em}\
    code{background:#8883;padding:.15em .4em;border-radius:.3em}";

/// `title` is text, and `body` is HTML.
pub(crate) fn plain_page(status: StatusCode, title: &str, body: &str) -> Response {
    let page = format!(
        "<!doctype html><html lang=en><meta charset=utf-8><title>tokenledger</title>\
         <meta name=viewport content='width=device-width'><link rel=icon href='data:,'>\
         <meta name=color-scheme content='light dark'><style>{STYLE}</style>\
         <main><h1>{}</h1>{body}</main></html>",
        escape(title)
    );
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'",
        BASE64_STANDARD.encode(Sha256::digest(STYLE))
    );
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
}

/// For an element's content, or an attribute in double quotes.
pub(crate) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

pub(crate) fn anchor(url: &str, text: &str) -> String {
    format!(r#"<a href="{}">{}</a>"#, escape(url), escape(text))
}
