//! Browsers at the built-in dashboards: links that sign one in once, and its sessions.

use std::sync::Arc;

use http::uri::Uri;
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::account::is_address;
use tokenledger_proto::random_hex;
use tokenledger_store::Sight;

use super::api::IssuedCode;
use super::secrets::token_hash;
use super::sight::sight_of_token;
use super::state::{Guest, Identity, SignIn, SignInKind, State};
use super::{Access, Denied, Intent, Reader, undisclosed};

pub const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
pub const SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(14 * 24);
/// How long someone whom the provider has disabled can go on looking. Anyone else's is renewed.
const PERSONS_SESSION_LIFETIME: SignedDuration = SignedDuration::from_hours(8);
/// Begins the secret of such a session, so that it is known for one after it has ended.
pub const RENEWABLE: &str = "p-";
/// Of links, and of sessions. Beyond either limit the oldest end.
const MAX_PER_GUEST: usize = 10;
const MAX_OF_ALL_GUESTS: usize = 10_000;
const MAX_URL_BYTES: usize = 500;

const SPENT_LINK: Denied = Denied::Unauthenticated("this link has been used, or has expired");
const NO_SESSION: Denied = Denied::Unauthenticated("this browser is not signed in");
const NOT_LISTED: Denied = Denied::Forbidden(
    "this address may not look at the ledger; an owner can add it with `tokenledger viewer add`",
);

/// Whoever has a good link or session, with the rights that they have at this moment.
#[derive(Clone)]
pub struct Viewer {
    /// The receiver's URL, as they reach it. The link and its session are good only there.
    pub address: Uri,
    pub sight: Sight,
    /// Present if they signed in as a person of one team, to which they may then add a machine.
    pub member: Option<Member>,
}

#[derive(Clone, PartialEq)]
pub struct Member {
    pub workspace: String,
    pub person: String,
}

impl Access {
    /// A code that signs one browser in at `address`, to see whatever `reader`'s token does.
    pub async fn issue_link(&self, reader: Reader, address: &str) -> Result<IssuedCode, Denied> {
        let link = SignIn {
            kind: SignInKind::Link,
            address: checked_url(address)?,
            owner_token_hash: reader.owner_token_hash,
            guest: reader.guest,
            expires: Timestamp::now() + LINK_LIFETIME,
        };
        let code = random_hex();
        let issue = self.registry.change(|state| {
            state.add_sign_in(&code, link.clone());
            Ok(())
        });
        issue
            .await
            .map_err(|error| if link.guest.is_some() { undisclosed(error) } else { error })?;
        Ok(IssuedCode { code, expires: link.expires })
    }

    /// Gives the secret of a session at `receiver_url`. The caller has established that `email` is
    /// the browser's user's.
    pub async fn sign_in_person(&self, receiver_url: &str, email: &str) -> Result<String, Denied> {
        let (address, secret) =
            (checked_url(receiver_url)?, format!("{RENEWABLE}{}", random_hex()));
        let email = Some(email.trim()).filter(|email| is_address(email)).ok_or(NOT_LISTED)?;
        let sign_in = self.registry.change(|state| {
            let identity = Identity::of(email, state);
            identity.rights(state).ok_or(NOT_LISTED)?;
            let session = SignIn {
                kind: SignInKind::Session,
                address: address.clone(),
                owner_token_hash: None,
                guest: Some(Guest::Person(identity)),
                expires: Timestamp::now() + PERSONS_SESSION_LIFETIME,
            };
            state.add_sign_in(&secret, session);
            Ok(())
        });
        sign_in.await.map_err(undisclosed)?;
        Ok(secret)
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
            let link = live(state, &hash, SignInKind::Link).ok_or(SPENT_LINK)?.0.clone();
            let expires = Timestamp::now() + SESSION_LIFETIME;
            let session = SignIn { kind: SignInKind::Session, expires, ..link };
            state.sign_ins.remove(&hash);
            state.add_sign_in(&secret, session);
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
                Some((secret.clone(), live(&state, &token_hash(secret), kind)?.1))
            })
        };
        self.look_up(Intent::Other, find).await
    }
}

impl State {
    fn add_sign_in(&mut self, secret: &str, new: SignIn) {
        if let Some(guest) = &new.guest {
            let is_same = |other: &Guest| match (guest, other) {
                (Guest::Person(one), Guest::Person(other)) => {
                    one.address_hash == other.address_hash
                }
                _ => guest == other,
            };
            self.make_room(new.kind, MAX_PER_GUEST, is_same);
            self.make_room(new.kind, MAX_OF_ALL_GUESTS, |_| true);
        }
        self.sign_ins.insert(token_hash(secret), new);
    }

    fn make_room(&mut self, kind: SignInKind, limit: usize, counts: impl Fn(&Guest) -> bool) {
        let counted = self
            .sign_ins
            .iter()
            .filter(|(_, it)| it.kind == kind && it.guest.as_ref().is_some_and(&counts));
        let begun = |it: &SignIn| match it.guest {
            Some(Guest::Person(_)) => it.expires - PERSONS_SESSION_LIFETIME,
            _ => it.expires - SESSION_LIFETIME,
        };
        let mut counted = Vec::from_iter(counted.map(|(hash, it)| (begun(it), hash.clone())));
        counted.sort();
        for (_, hash) in counted.iter().rev().skip(limit - 1) {
            self.sign_ins.remove(hash);
        }
    }

    /// Ends those that see nothing any more, so that a later right does not bring them back.
    pub(super) fn drop_blind_sign_ins(&mut self) {
        let mut sign_ins = std::mem::take(&mut self.sign_ins);
        sign_ins.retain(|_, sign_in| viewer(self, sign_in).is_some());
        self.sign_ins = sign_ins;
    }
}

fn live<'a>(state: &'a State, hash: &str, kind: SignInKind) -> Option<(&'a SignIn, Viewer)> {
    let found = state.sign_ins.get(hash);
    let found = found.filter(|found| found.kind == kind && found.expires > Timestamp::now())?;
    Some((found, viewer(state, found)?))
}

/// A sign-in has no rights of its own: they are those of its token, or of its person's entry.
fn viewer(state: &State, sign_in: &SignIn) -> Option<Viewer> {
    let (sight, member) = match (&sign_in.guest, &sign_in.owner_token_hash) {
        (Some(Guest::Person(identity)), _) => identity.rights(state)?,
        (Some(Guest::Machine(hash)), _) | (None, Some(hash)) => {
            let holder = state.tokens.get(hash).filter(|holder| holder.revoked.is_none())?;
            (sight_of_token(state, holder).ok()?, None)
        }
        (None, None) => (Sight::Ledger, None),
    };
    Some(Viewer { address: sign_in.address.parse().ok()?, sight, member })
}

fn checked_url(address: &str) -> Result<String, Denied> {
    let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
    if address.len() > MAX_URL_BYTES || !address.parse().is_ok_and(is_web) {
        return Err(Denied::Invalid(format!("{address:?} is not an http or https URL")));
    }
    Ok(address.to_owned())
}

#[cfg(test)]
#[path = "sign_ins_tests.rs"]
mod tests;
