//! A reader asks for a link, the link becomes a cookie, and the cookie opens every other route.

use std::sync::Arc;

use axum::extract::{FromRequest, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Json};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use serde::{Deserialize, Serialize};
use tokenledger_access::api::IssuedCode;
use tokenledger_access::{RENEWABLE, SESSION_LIFETIME, Viewer, header_text};

use crate::refusal::Refusal;
use crate::{Site, origin};

/// POST a [`LinkRequest`] with a token that may read, and get an [`IssuedCode`] for [`link`].
pub const LINKS: &str = "/access/v1/dashboard-link";
pub(crate) const SIGN_IN: &str = "/dashboards/sign-in";
/// Cookies know no ports, so each receiver's has its own in its name.
const COOKIE_PREFIX: &str = "tokenledger-";
/// A header that tells an open page that loading it again will renew its session.
const RELOAD: &str = "tokenledger-reload";

#[derive(Serialize, Deserialize)]
pub struct LinkRequest {
    /// The receiver's URL, as the browser will reach it.
    pub address: String,
}

#[derive(Deserialize)]
pub(crate) struct Link {
    #[serde(default)]
    code: String,
}

/// A request's good cookie.
#[derive(Clone)]
pub(crate) struct Session {
    secret: String,
    viewer: Arc<Viewer>,
}

pub fn link(address: &str, code: &str) -> String {
    format!("{address}{SIGN_IN}?code={code}")
}

pub(crate) async fn issue_link(
    State(site): State<Arc<Site>>,
    request: Request,
) -> Result<Json<IssuedCode>, Refusal> {
    if request.headers().contains_key(header::ORIGIN) {
        return Err(Refusal::from_another_site());
    }
    // A stranger's body is never waited for.
    let reader = site.access.require_reader(request.headers()).await?;
    let Json(LinkRequest { address }) = Json::from_request(request, &())
        .await
        .map_err(|error| Refusal::new(error.status(), &error.body_text()))?;
    Ok(Json(site.access.issue_link(reader, &address).await?))
}

pub(crate) async fn follow_link(
    State(site): State<Arc<Site>>,
    Query(Link { code }): Query<Link>,
    head: Parts,
) -> Response {
    let home = Redirect::to("overview");
    let sign_in = async {
        origin::refuse_other_sites(&head)?;
        let viewer = site.access.viewer_of_link(&code).await?;
        origin::require_own(&head, &viewer)?;
        let secret = site.access.sign_in(&code).await?;
        Ok::<_, Refusal>(set_cookie(&viewer.address, &secret, SESSION_LIFETIME.as_secs()))
    };
    match sign_in.await {
        Ok(cookie) => (cookie, home).into_response(),
        // A browser may load a link ahead of time, or get it again from its history.
        Err(_) if session(&site, &head).await.is_ok() => home.into_response(),
        Err(refusal) => refusal.into_page(),
    }
}

pub(crate) async fn sign_out(
    State(site): State<Arc<Site>>,
    Extension(Session { secret, viewer }): Extension<Session>,
) -> Result<Response, Refusal> {
    site.access.sign_out(&secret).await?;
    Ok((StatusCode::NO_CONTENT, set_cookie(&viewer.address, "", 0)).into_response())
}

pub(crate) async fn require_session(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    match session(&site, &head).await {
        Ok(session) => {
            head.extensions.insert(Viewer::clone(&session.viewer));
            head.extensions.insert(session);
            next.run(Request::from_parts(head, body)).await
        }
        Err(refusal) => refuse(&site, &head, refusal),
    }
}

fn refuse(site: &Site, head: &Parts, refusal: Refusal) -> Response {
    let is_for_page = header_text(&head.headers, "accept").contains("text/html");
    let Some(oidc) = site.oidc.as_ref().filter(|_| refusal.status() == StatusCode::UNAUTHORIZED)
    else {
        return if is_for_page { refusal.into_page() } else { refusal.into_response() };
    };
    let name = cookie_name(&oidc.address);
    let has_run_out =
        cookies(head).any(|it| it.name() == name && it.value().starts_with(RENEWABLE));
    let page = head.uri.path_and_query().map_or("", |page| page.as_str());
    let page = page.trim_start_matches("/dashboards/");
    match (is_for_page, has_run_out) {
        // Without the cookie, someone whom the provider turns away is not sent there again.
        (true, true) => (set_cookie(&oidc.address, "", 0), oidc.renew(page)).into_response(),
        (true, false) => oidc.refuse(refusal, page),
        (false, true) => ([(RELOAD, "true")], refusal).into_response(),
        (false, false) => refusal.into_response(),
    }
}

/// Other receivers on this host send their cookies along, so each is tried.
async fn session(site: &Site, head: &Parts) -> Result<Session, Refusal> {
    origin::refuse_other_sites(head)?;
    let ours = cookies(head).filter(|cookie| cookie.name().starts_with(COOKIE_PREFIX));
    let secrets = Vec::from_iter(ours.map(|cookie| cookie.value().to_owned()));
    let (secret, viewer) = site.access.viewer_of_session(&secrets).await?;
    origin::require_own(head, &viewer)?;
    Ok(Session { secret, viewer: Arc::new(viewer) })
}

pub(crate) fn cookies(head: &Parts) -> impl Iterator<Item = Cookie<'_>> {
    let lines = head.headers.get_all(header::COOKIE).iter();
    // Another program's cookie need not be ASCII.
    lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_ref()))).flatten()
}

fn cookie_name(address: &Uri) -> String {
    format!("{COOKIE_PREFIX}{}", address.port_u16().unwrap_or_default())
}

pub(crate) fn set_cookie(
    address: &Uri,
    secret: &str,
    seconds: i64,
) -> [(header::HeaderName, String); 1] {
    let cookie = Cookie::build((cookie_name(address), secret))
        .path(format!("{}/dashboards", address.path().trim_end_matches('/')))
        .max_age(Duration::seconds(seconds))
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(address.scheme_str() == Some("https"));
    [(header::SET_COOKIE, cookie.to_string())]
}
