//! Keeps other web pages, and other names for this machine, away from a viewer's session.

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{StatusCode, Uri, header};
use tokenledger_access::{Viewer, header_text, is_loopback};

use crate::refusal::Refusal;

/// A browser says who made it ask. Another port of this host counts as the same site, and gets
/// the cookie sent, so only the same origin and the user's own typing will do.
pub(crate) fn refuse_other_sites(head: &Parts) -> Result<(), Refusal> {
    match header_text(&head.headers, "sec-fetch-site") {
        "" | "none" | "same-origin" => Ok(()),
        _ => Err(Refusal::from_another_site()),
    }
}

/// The request must be for the address that the viewer's link was made for, and from a page there.
/// Loopback will do too, as through an SSH tunnel or from a proxy.
pub(crate) fn require_own(head: &Parts, Viewer { address, .. }: &Viewer) -> Result<(), Refusal> {
    let named = header_text(&head.headers, "host").parse::<Authority>().ok();
    let host = head.uri.authority().or(named.as_ref());
    let is_same_host = |host: &str| address.host().is_some_and(|it| it.eq_ignore_ascii_case(host));
    if !host.is_some_and(|host| is_loopback(host) || is_same_host(host.host())) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the link was made for another host name; a proxy must pass the Host header on",
        ));
    }
    let Some(origin) = head.headers.get(header::ORIGIN) else { return Ok(()) };
    let is_own = |origin: Uri| {
        let is_this_loopback = origin.authority() == host && host.is_some_and(is_loopback);
        is_this_loopback || site(&origin) == site(address)
    };
    match Uri::try_from(origin.as_bytes()).is_ok_and(is_own) {
        true => Ok(()),
        false => Err(Refusal::from_another_site()),
    }
}

fn site(url: &Uri) -> (Option<&str>, Option<String>, u16) {
    let usual = if url.scheme_str() == Some("https") { 443 } else { 80 };
    (url.scheme_str(), url.host().map(str::to_lowercase), url.port_u16().unwrap_or(usual))
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    fn admits(address: &str, host: &str, origin: Option<&str>) -> bool {
        let request = Request::builder().header("host", host);
        let request = origin.into_iter().fold(request, |it, origin| it.header("origin", origin));
        let head = request.body(()).unwrap().into_parts().0;
        let (address, sight) = (address.parse().unwrap(), tokenledger_store::Sight::Ledger);
        require_own(&head, &Viewer { address, sight, member: None }).is_ok()
    }

    #[test]
    fn a_session_is_good_only_at_its_own_address() {
        let (local, public) = ("http://127.0.0.1:4318", "https://ledger.example:443/usage");
        assert!(admits(local, "127.0.0.1:4318", None));
        assert!(admits(local, "localhost:9000", Some("http://localhost:9000")));
        assert!(admits(public, "ledger.example", Some("https://ledger.example")));
        assert!(admits(public, "127.0.0.1:4318", Some("https://ledger.example")));

        assert!(!admits(local, "rebound.example:4318", None));
        assert!(!admits(local, "", None));
        assert!(!admits(local, "127.0.0.1:4318", Some("http://127.0.0.1:3000")));
        assert!(!admits(local, "127.0.0.1:4318", Some("null")));
        assert!(!admits(public, "other.example", None));
        assert!(!admits(public, "ledger.example", Some("http://ledger.example")));
        assert!(!admits(public, "ledger.example", Some("https://ledger.example:8443")));
    }
}
