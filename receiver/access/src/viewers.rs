//! Who may look at the built-in dashboards: links that sign a browser in once, and its sessions.

use std::sync::Arc;

use http::uri::Uri;
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::random_hex;

use super::api::IssuedCode;
use super::secrets::token_hash;
use super::state::{SignIn, SignInKind, State};
use super::{Access, Denied, Intent, Owner, undisclosed};

pub const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
pub const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(14 * 24);

const SPENT_LINK: Denied = Denied::Unauthenticated("this link has been used, or has expired");
const NO_SESSION: Denied = Denied::Unauthenticated("this browser is not signed in");

/// Whoever has a good link or session. Only owners can get one, and they see the whole ledger.
pub struct Viewer {
    /// The receiver's URL, as the owner reaches it. The link and its session are good only there.
    pub address: Uri,
}

impl Access {
    /// A code that signs one browser in at `address`.
    pub async fn issue_link(&self, owner: Owner, address: &str) -> Result<IssuedCode, Denied> {
        let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
        if !address.parse().is_ok_and(is_web) {
            return Err(Denied::Invalid(format!("{address:?} is not an http or https URL")));
        }
        let link = SignIn {
            kind: SignInKind::Link,
            address: address.to_owned(),
            owner_token_hash: owner.token_hash,
            expires: Timestamp::now() + LINK_LIFETIME,
        };
        let code = random_hex();
        self.registry
            .change(|state| Ok(state.sign_ins.insert(token_hash(&code), link.clone())))
            .await?;
        Ok(IssuedCode { code, expires: link.expires })
    }

    /// Whom a link is for. It stays good.
    pub async fn viewer_of_link(&self, code: &str) -> Result<Viewer, Denied> {
        let found = self.first_good(&[code.to_owned()], SignInKind::Link).await?;
        Ok(found.ok_or(SPENT_LINK)?.1)
    }

    /// The one of `secrets` that is a session's here, and whose it is.
    pub async fn viewer_of_session(&self, secrets: &[String]) -> Result<(String, Viewer), Denied> {
        self.first_good(secrets, SignInKind::Session).await?.ok_or(NO_SESSION)
    }

    /// Uses a link up, and gives the secret of the session that takes its place.
    pub async fn sign_in(&self, code: &str) -> Result<String, Denied> {
        let (hash, secret) = (token_hash(code), random_hex());
        let exchange = self.registry.change(|state| {
            let link = live(state, &hash, SignInKind::Link).ok_or(SPENT_LINK)?.clone();
            let expires = Timestamp::now() + SESSION_LIFETIME;
            let session = SignIn { kind: SignInKind::Session, expires, ..link };
            state.sign_ins.remove(&hash);
            state.sign_ins.insert(token_hash(&secret), session);
            Ok(())
        });
        exchange.await.map_err(undisclosed)?;
        Ok(secret)
    }

    pub async fn sign_out(&self, secret: &str) -> Result<(), Denied> {
        let hash = token_hash(secret);
        self.registry.change(|state| Ok(state.sign_ins.remove(&hash))).await.map(drop)
    }

    async fn first_good(
        &self,
        secrets: &[String],
        kind: SignInKind,
    ) -> Result<Option<(String, Viewer)>, Denied> {
        if secrets.is_empty() {
            return Ok(None);
        }
        let find = |state: Arc<State>| {
            secrets.iter().find_map(|secret| {
                let address = live(&state, &token_hash(secret), kind)?.address.parse().ok()?;
                Some((secret.clone(), Viewer { address }))
            })
        };
        self.look_up(Intent::Other, find).await
    }
}

/// A sign-in ends with the token that it was asked for with.
fn live<'a>(state: &'a State, hash: &str, kind: SignInKind) -> Option<&'a SignIn> {
    let is_good = |token| state.tokens.get(token).is_some_and(|holder| holder.revoked.is_none());
    state.sign_ins.get(hash).filter(|found| {
        found.kind == kind
            && found.expires > Timestamp::now()
            && found.owner_token_hash.as_ref().is_none_or(is_good)
    })
}
