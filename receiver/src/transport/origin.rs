//! Tells the requests that only seem to come from this machine: those of web pages, proxies and tunnels.

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, Version, header};
use tokenledger_access::is_loopback;

use super::header_text;
use crate::ingest::Refusal;

/// What proxies and tunnels add, beside `X-Forwarded-*`.
const FORWARDING_HEADERS: [&str; 9] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "cdn-loop",
    "x-envoy-external-address",
    "tailscale-user-login",
];

/// Marks a request that came from a loopback peer and without TLS, where that needs no token.
#[derive(Clone)]
pub(crate) struct FromThisMachine;

/// Any web page can make a browser send to loopback, but the browser then names the page's
/// origin.
pub(crate) fn refuse_foreign_origin(headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
    let is_own = Uri::try_from(origin.as_bytes())
        .ok()
        .and_then(|origin| origin.into_parts().authority)
        .is_some_and(|origin| {
            is_loopback(&origin) && origin.as_str() == header_text(headers, "host")
        });
    if is_own { Ok(()) } else { Err(Refusal::Forbidden("requests from web pages are refused")) }
}

/// Whether a request was forwarded, or was meant for a host other than this one.
pub(super) fn is_from_elsewhere(head: &Parts) -> bool {
    let is_forwarding =
        |name: &str| name.starts_with("x-forwarded-") || FORWARDING_HEADERS.contains(&name);
    let hosts = head
        .headers
        .get_all(header::HOST)
        .iter()
        .map(|host| Authority::try_from(host.as_bytes()).ok());
    let mut hosts = hosts.chain(head.uri.authority().cloned().map(Some));
    // A bare `proxy_pass` of nginx adds no header and rewrites the host, but speaks HTTP/1.0.
    head.version == Version::HTTP_10
        || head.headers.keys().any(|name| is_forwarding(name.as_str()))
        || hosts
            .any(|host| !host.is_some_and(|host| is_loopback(&host) || host.host() == "0.0.0.0"))
}
