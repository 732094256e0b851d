//! The built-in dashboards. The pages in `assets/` draw the same JSON that Grafana loads, and ask
//! for each panel's rows by its number: the SQL never leaves the receiver.

mod approve;
mod assets;
mod data;
mod definitions;
mod hand_over;
mod oidc;
mod origin;
mod plain_page;
mod refusal;
mod sign_in;
mod statement;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use tokenledger_access::Access;
use tokenledger_store::Store;

pub use self::definitions::DASHBOARDS;
pub use self::hand_over::HandOver;
pub use self::oidc::{Oidc, OidcSettings};
pub use self::sign_in::{LINKS, LinkRequest, link};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

struct Site {
    store: Store,
    access: Arc<Access>,
    timezone: Option<String>,
    oidc: Option<Oidc>,
}

/// Every address in a page or a redirect is relative, so a proxy may put a path before them all.
pub fn router(
    store: Store,
    access: Arc<Access>,
    timezone: Option<String>,
    oidc: Option<Oidc>,
) -> Router {
    let site = Arc::new(Site { store, access, timezone, oidc });
    Router::new()
        .route("/dashboards/", get(Redirect::to("overview")))
        .route("/dashboards/approve", get(approve::ask).post(approve::answer))
        .route("/dashboards/{name}", get(assets::page))
        .route("/dashboards/assets/{version}/{file}", get(assets::file))
        .route("/dashboards/api/ledger", get(data::ledger))
        .route("/dashboards/api/{name}/panels/{id}", post(data::panel))
        .route("/dashboards/api/{name}/options/{variable}", post(data::options))
        .route("/dashboards/api/sign-out", post(sign_in::sign_out))
        .route_layer(from_fn_with_state(Arc::clone(&site), sign_in::require_session))
        .route(sign_in::SIGN_IN, get(sign_in::follow_link))
        .route(oidc::START, get(oidc::start))
        .route(oidc::CALLBACK, get(oidc::callback))
        .route(LINKS, post(sign_in::issue_link))
        .route("/", get(Redirect::to("dashboards/overview")))
        .route("/dashboards", get(Redirect::to("dashboards/overview")))
        .route_layer(map_response(harden))
        .with_state(site)
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY.as_str(), POLICY),
        (header::CACHE_CONTROL.as_str(), "no-store"),
        // With `no-referrer`, a browser would not name the origin of our own requests either.
        (header::REFERRER_POLICY.as_str(), "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS.as_str(), "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
