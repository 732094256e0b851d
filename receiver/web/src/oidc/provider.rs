//! The OpenID Connect provider, which says whose browser this is. It is first asked when somebody
//! signs in, so a receiver starts and takes usage while the provider is down.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::http::Response;
use openidconnect::core::{
    CoreAuthPrompt, CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata,
    CoreUserInfoClaims,
};
use openidconnect::url::Url;
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse,
};
use serde::{Deserialize, Serialize};
use tokenledger_access::is_loopback;

use super::vouching::{is_domain_verified, is_one_entra_tenant};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Short, since a provider changes its keys.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(60);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub(super) struct Provider {
    issuer: IssuerUrl,
    is_on_loopback: bool,
    /// An address counts though no claim says that it was verified.
    trusts_email: bool,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    callback: RedirectUrl,
    discovered: Mutex<Option<Arc<Discovered>>>,
}

struct Discovered {
    at: Instant,
    client: Client,
    http: reqwest::Client,
}

/// What ties the provider's answer to the browser that asked.
#[derive(Serialize, Deserialize)]
pub(super) struct Proof {
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

pub(super) enum Email {
    Given(String),
    Unverified,
    /// The provider does not say whether it has verified it.
    Unvouched,
    Missing,
}

impl Provider {
    pub(super) fn new(
        issuer: &str,
        client_id: &str,
        client_secret: Option<&str>,
        callback: Url,
        trusts_email: bool,
    ) -> Result<Self> {
        let issuer = IssuerUrl::new(issuer.to_owned()).context("oidc.issuer is not a URL")?;
        let is_on_loopback = issuer.url().authority().parse().is_ok_and(|host| is_loopback(&host));
        let scheme = issuer.url().scheme();
        ensure!(
            scheme == "https" || (scheme == "http" && is_on_loopback),
            "oidc.issuer must start with https://"
        );
        Ok(Self {
            trusts_email: trusts_email || is_one_entra_tenant(issuer.url()),
            issuer,
            is_on_loopback,
            client_id: ClientId::new(client_id.to_owned()),
            client_secret: client_secret.map(|secret| ClientSecret::new(secret.to_owned())),
            callback: RedirectUrl::from_url(callback),
            discovered: Mutex::default(),
        })
    }

    /// Where to send the browser, and the `state` that it will come back with.
    pub(super) async fn begin(&self, asks_again: bool) -> Result<(Url, String, Proof)> {
        let Discovered { client, .. } = &*self.discover().await?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let mut request = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scope(Scope::new("email".into()))
            .set_pkce_challenge(challenge);
        if asks_again {
            request = request.add_prompt(CoreAuthPrompt::Login);
        }
        let (url, state, nonce) = request.url();
        Ok((url, state.into_secret(), Proof { nonce, verifier }))
    }

    pub(super) async fn redeem(&self, code: String, proof: Proof) -> Result<Email> {
        let Discovered { client, http, .. } = &*self.discover().await?;
        let http = |request| send(http.clone(), request);
        let exchange = client.exchange_code(AuthorizationCode::new(code))?;
        let tokens = exchange.set_pkce_verifier(proof.verifier).request_async(&http).await?;
        let id_token = tokens.id_token().context("it sent no ID token")?;
        let claims = id_token.claims(&client.id_token_verifier(), &proof.nonce)?;
        let (mut email, mut is_verified) = (claims.email().cloned(), claims.email_verified());
        // Many providers keep these out of the token.
        if (email.is_none() || is_verified.is_none())
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            let info: CoreUserInfoClaims = request.request_async(&http).await?;
            email = info.email().cloned().or(email);
            is_verified = is_verified.into_iter().chain(info.email_verified()).min();
        }
        let is_verified = is_verified.or_else(|| is_domain_verified(&id_token.to_string()));
        Ok(match email {
            None => Email::Missing,
            Some(_) if is_verified == Some(false) => Email::Unverified,
            Some(_) if is_verified.is_none() && !self.trusts_email => Email::Unvouched,
            Some(email) => Email::Given(email.to_string()),
        })
    }

    async fn discover(&self) -> Result<Arc<Discovered>> {
        let kept = || self.discovered.lock().expect("no panic while locked");
        if let Some(fresh) = kept().clone().filter(|it| it.at.elapsed() < DISCOVERY_LIFETIME) {
            return Ok(fresh);
        }
        // A redirect could take the client's secret elsewhere.
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if self.is_on_loopback { http.no_proxy() } else { http };
        let http = http.timeout(TIMEOUT).build()?;
        let ask = |request| send(http.clone(), request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &ask).await?;
        let takes_basic = metadata
            .token_endpoint_auth_methods_supported()
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let (id, secret) = (self.client_id.clone(), self.client_secret.clone());
        let client = CoreClient::from_provider_metadata(metadata, id, secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(self.callback.clone());
        let discovered = Arc::new(Discovered { at: Instant::now(), client, http });
        *kept() = Some(Arc::clone(&discovered));
        Ok(discovered)
    }
}

/// The crate's own adapter is for an older reqwest.
async fn send(http: reqwest::Client, request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let reply = http.execute(request.try_into()?).await?;
    let mut response = Response::new(Vec::new());
    (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
    *response.body_mut() = reply.bytes().await?.into();
    Ok(response)
}
