//! Signing in with OpenID Connect: to the provider, back with a code, and on to the page that was
//! asked for. The browser holds all that is in between, so any receiver of a ledger can finish.

mod provider;
mod vouching;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use openidconnect::url::Url;
use serde::{Deserialize, Serialize};
use tokenledger_access::SESSION_LIFETIME;

use self::provider::{Email, Proof, Provider};
use crate::plain_page::{anchor, plain_page};
use crate::refusal::Refusal;
use crate::sign_in::{cookies, set_cookie};
use crate::{DASHBOARDS, Site, approve};

pub(crate) const START: &str = "/dashboards/oidc/start";
pub(crate) const CALLBACK: &str = "/dashboards/oidc/callback";
const ATTEMPT_LIFETIME: Duration = Duration::minutes(15);
/// With more, the attempt would not fit in a cookie.
const MAX_QUERY_BYTES: usize = 2000;

/// The `[oidc]` table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcSettings {
    pub issuer: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The receiver's, as browsers reach it.
    pub public_url: Option<String>,
    /// For a provider that sends no `email_verified`, and at which nobody chooses their own address.
    pub trust_email: bool,
}

pub struct Oidc {
    provider: Provider,
    public_url: Url,
    /// The same, as sessions have it.
    pub(crate) address: Uri,
}

/// A sign-in that has begun.
#[derive(Serialize, Deserialize)]
struct Attempt {
    proof: Proof,
    to: String,
}

#[derive(Deserialize)]
pub(crate) struct Start {
    #[serde(default)]
    to: String,
    /// The provider is to ask who this is, even if it knows.
    #[serde(default)]
    again: bool,
}

#[derive(Deserialize)]
pub(crate) struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    #[serde(default)]
    error: String,
}

impl Oidc {
    /// Checks the settings, and asks the provider nothing.
    pub fn new(settings: &OidcSettings) -> Result<Option<Self>> {
        if *settings == OidcSettings::default() {
            return Ok(None);
        }
        let OidcSettings { issuer, client_id, client_secret, public_url, trust_email } = settings;
        let [Some(issuer), Some(client_id), Some(public_url)] = [issuer, client_id, public_url]
            .map(|text| text.as_deref().map(str::trim).filter(|text| !text.is_empty()))
        else {
            bail!("[oidc] needs issuer, client_id and public_url");
        };
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.query(), url.fragment()) == (None, None)
                && !url.authority().contains('@')
        };
        let public_url = Url::parse(public_url).ok().filter(is_plain).context(
            "oidc.public_url must be the receiver's URL, such as https://ledger.example:4318",
        )?;
        let callback = below(&public_url, CALLBACK);
        Ok(Some(Self {
            provider: Provider::new(
                issuer,
                client_id,
                client_secret.as_deref(),
                callback,
                *trust_email,
            )?,
            address: public_url.as_str().parse().context("oidc.public_url is not a URL")?,
            public_url,
        }))
    }

    /// A refusal, with a way to sign in and go on `to` a page. It waits for a click, or the
    /// provider would undo signing out.
    pub(crate) fn refuse(&self, refusal: Refusal, to: &str) -> Response {
        let is_wrong_account = refusal.status() == StatusCode::FORBIDDEN;
        let mut start = self.start_url(to);
        if is_wrong_account {
            start.query_pairs_mut().append_pair("again", "true");
        }
        let text = if is_wrong_account { "Sign in with another account" } else { "Sign in" };
        refusal.into_page_with(&anchor(start.as_str(), text))
    }

    /// Goes by the provider and on `to` a page, with no click if the provider still knows them.
    pub(crate) fn renew(&self, to: &str) -> Response {
        onward(StatusCode::UNAUTHORIZED, "Signing in again", self.start_url(to).as_str())
    }

    fn start_url(&self, to: &str) -> Url {
        let mut start = below(&self.public_url, START);
        start.query_pairs_mut().append_pair("to", &known_page(to));
        start
    }

    /// Each attempt has its own, so that two tabs can sign in at once.
    fn cookie_name(&self, state: &str) -> String {
        // The prefix keeps a neighbouring host from planting its own attempt.
        format!("{}tokenledger_{state}", if self.is_secure() { "__Host-" } else { "" })
    }

    fn set_attempt(&self, state: &str, value: &str, age: Duration) -> [(HeaderName, String); 1] {
        let cookie = Cookie::build((self.cookie_name(state), value))
            .path("/")
            .max_age(age)
            .http_only(true)
            // It must come along when the provider sends the browser back.
            .same_site(SameSite::Lax)
            .secure(self.is_secure());
        [(header::SET_COOKIE, cookie.to_string())]
    }

    fn attempt(&self, head: &Parts, state: &str) -> Option<Attempt> {
        let name = self.cookie_name(state);
        let cookie = cookies(head).find(|cookie| cookie.name() == name)?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(cookie.value()).ok()?).ok()
    }

    fn is_secure(&self) -> bool {
        self.public_url.scheme() == "https"
    }
}

pub(crate) async fn start(
    State(site): State<Arc<Site>>,
    Query(Start { to, again }): Query<Start>,
) -> Response {
    let Some(oidc) = &site.oidc else { return Refusal::not_found().into_response() };
    let begin = async {
        let (url, state, proof) = oidc.provider.begin(again).await?;
        let attempt = serde_json::to_vec(&Attempt { proof, to: known_page(&to) })?;
        let attempt = BASE64_URL_SAFE_NO_PAD.encode(attempt);
        let cookie = oidc.set_attempt(&state, &attempt, ATTEMPT_LIFETIME);
        Ok((cookie, Redirect::to(url.as_str())).into_response())
    };
    begin.await.unwrap_or_else(|error| {
        oidc.refuse(failure(error, "the sign-in provider cannot be reached"), &to)
    })
}

pub(crate) async fn callback(
    State(site): State<Arc<Site>>,
    Query(Callback { state, code, error }): Query<Callback>,
    head: Parts,
) -> Response {
    let Some(oidc) = &site.oidc else { return Refusal::not_found().into_response() };
    let Some(Attempt { proof, to }) = oidc.attempt(&head, &state) else {
        let message = "this sign-in has been used, has expired, or began in another browser";
        return oidc.refuse(Refusal::new(StatusCode::UNAUTHORIZED, message), "");
    };
    let sign_in = async {
        let forbidden = |message: &str| Refusal::new(StatusCode::FORBIDDEN, message);
        let code =
            code.ok_or_else(|| forbidden(&format!("the provider did not sign you in ({error})")))?;
        let email = oidc.provider.redeem(code, proof).await;
        match email.map_err(|error| failure(error, "the provider did not confirm this sign-in"))? {
            Email::Given(email) => {
                let address = oidc.public_url.as_str().trim_end_matches('/');
                Ok(site.access.sign_in_person(address, &email).await?)
            }
            Email::Unverified => {
                Err(forbidden("the provider has not verified your e-mail address"))
            }
            Email::Unvouched => Err(forbidden(
                "the provider does not say that it has verified your e-mail address; if nobody \
                 there can choose their own, an owner can set oidc.trust_email",
            )),
            Email::Missing => Err(forbidden("the provider did not give your e-mail address")),
        }
    };
    let response = match sign_in.await {
        Ok(secret) => {
            // It outlasts the session, and is then the sign that they did not sign out.
            let session = set_cookie(&oidc.address, &secret, SESSION_LIFETIME.as_secs());
            (session, onward(StatusCode::OK, "Signed in", &format!("../{}", known_page(&to))))
                .into_response()
        }
        Err(refusal) => oidc.refuse(refusal, &to),
    };
    (AppendHeaders(oidc.set_attempt(&state, "", Duration::ZERO)), response).into_response()
}

/// A redirect would still count as the provider's doing, and get no `SameSite=Strict` cookie.
fn onward(status: StatusCode, title: &str, url: &str) -> Response {
    let link = format!("<p>{}</p>", anchor(url, "Continue"));
    let refresh = [(header::REFRESH, format!("0; url={url}"))];
    (refresh, plain_page(status, title, &link)).into_response()
}

/// `to` if it is one of our pages with any query, and otherwise the overview.
fn known_page(to: &str) -> String {
    let (name, query) = to.split_once('?').unwrap_or((to, ""));
    let is_ours = name == approve::PAGE || DASHBOARDS.iter().any(|(shipped, _)| *shipped == name);
    let is_fit = query.len() <= MAX_QUERY_BYTES && query.bytes().all(|it| it.is_ascii_graphic());
    match (is_ours, is_fit) {
        (true, true) => to,
        (true, false) => name,
        (false, _) => "overview",
    }
    .to_owned()
}

fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{path}", base.path().trim_end_matches('/')));
    url
}

/// The cause is for the log, less any address that the provider put in it.
fn failure(error: anyhow::Error, message: &str) -> Refusal {
    let cause = format!("{error:#}");
    let words = cause.split_whitespace().map(|word| if word.contains('@') { "..." } else { word });
    tracing::warn!("{message}: {}", Vec::from_iter(words).join(" "));
    Refusal::new(StatusCode::BAD_GATEWAY, &format!("{message}; the receiver's log says why"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_our_own_pages() {
        for kept in ["approve", "overview?from=now-7d&var-project=a%20b"] {
            assert_eq!(known_page(kept), kept);
        }
        let long = format!("overview?{}", "a".repeat(4000));
        for other in ["", "//a.example", "https://a.example", "../x", "overview?a\r\nb", &long] {
            assert_eq!(known_page(other), "overview");
        }
    }

    #[test]
    fn wrong_settings_are_named() {
        let read = |issuer: &str, public_url: &str| {
            let [issuer, client_id, public_url] =
                [issuer, "id", public_url].map(|it| Some(it.into()));
            Oidc::new(&OidcSettings { issuer, client_id, public_url, ..OidcSettings::default() })
        };
        let error = |issuer, url| read(issuer, url).err().unwrap().to_string();
        assert!(error("", "https://b.example").contains("needs issuer"));
        assert!(error("http://a.example", "https://b.example").contains("oidc.issuer"));
        assert!(error("https://a.example", "b.example:4318").contains("oidc.public_url"));
        let oidc = read("https://a.example", "https://b.example/usage/").unwrap().unwrap();
        assert_eq!(below(&oidc.public_url, START).path(), "/usage/dashboards/oidc/start");
        let [(_, cookie)] = oidc.set_attempt("s", "v", ATTEMPT_LIFETIME);
        assert!(cookie.starts_with("__Host-") && cookie.contains("; Secure; Path=/;"), "{cookie}");
    }
}
