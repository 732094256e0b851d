//! Who may send usage, into which workspace, and who may administer or look at the ledger.
//!
//! Nothing here is kept in the `ledger` database, all of which its readers can see.

mod accounts;
mod admin;
pub mod api;
mod approval;
mod bindings;
mod check_in;
mod corrections;
mod edits;
mod enrolment;
mod forgetting;
mod history;
mod invitations;
mod ledger_copy;
mod people;
mod plans;
mod recognition;
mod registry;
mod secrets;
mod shared_log;
mod sight;
mod sign_ins;
mod state;
mod throttle;
mod tokens;
mod transfer;
mod viewers;
mod workspaces;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};
use tokenledger_store::maintenance::Maintenance;
use tokenledger_store::{DEFAULT_WORKSPACE, Store, WAKE_TIMEOUT};
use tokio::time::timeout;

pub use self::accounts::{AccountCheck, Accounts, Cause, Mismatch};
use self::api::{Role, TokenInfo};
pub use self::check_in::{Authenticated, key_hash};
use self::enrolment::Throttles;
use self::ledger_copy::Noting;
use self::registry::Registry;
pub use self::sight::{Asker, Reader};
pub use self::sign_ins::{LINK_LIFETIME, Member, RENEWABLE, SESSION_LIFETIME, Viewer};
use self::state::State;
pub use self::transfer::AccessStorage;

/// How long a request waits for a receiver that was idle to read what it has missed. An upload
/// then goes ahead, since Claude Code would not send it again. Anything else with a token must retry.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(4);
const HOST_CATCH_UP_TIMEOUT: Duration = Duration::from_millis(500);

/// What a request is for, which decides whether it may go ahead while the server wakes.
#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Upload,
    Other,
}

/// Why something was not allowed, or could not be done.
#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    /// Like `Forbidden`, with advice that names the caller.
    #[error("{0}")]
    Withheld(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("too many attempts; try again in {} minutes", throttle::WINDOW.as_secs() / 60)]
    TooManyAttempts,
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

impl Denied {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) | Self::Withheld(_) => StatusCode::FORBIDDEN,
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooManyAttempts => StatusCode::TOO_MANY_REQUESTS,
            Self::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

const NO_TOKEN: Denied = Denied::Unauthenticated(
    "this receiver needs a bearer token; run `tokenledger login` on this machine",
);
const UNKNOWN_TOKEN: Denied = Denied::Unauthenticated(
    "this receiver does not know the token; run `tokenledger login` for a new one",
);
const NOT_A_MACHINE: Denied = Denied::Forbidden("this needs a token from `tokenledger login`");
const ONLY_METRICS: Denied = Denied::Forbidden("a scraper's token only reads /metrics");
const NOT_AN_OWNER: &str = "this needs an owner's token; make one on the receiver's machine with \
    `tokenledger token create --owner NAME`";
const REVOKED_TOKEN: Denied =
    Denied::Unauthenticated("the token was revoked; run `tokenledger login` for a new one");

/// One ledger's workspaces, tokens and codes.
pub struct Access {
    registry: Arc<Registry>,
    store: Store,
    pub maintenance: Arc<Maintenance>,
    /// The salt of what was stored without tokens, which the default workspace carries on with.
    default_salt: String,
    host_token: String,
    throttles: Throttles,
    noting: Noting,
}

/// Who has presented a token.
enum Caller {
    /// A command on the receiver's own machine, run by the receiver's own user.
    Host,
    Token(TokenInfo, Arc<State>),
}

impl Access {
    /// `folder` is for this process alone. See [`Store::sync_decisions`] for `decisions`.
    pub async fn open(
        store: Store,
        folder: &Path,
        decisions: PathBuf,
        default_salt: String,
    ) -> anyhow::Result<Self> {
        let registry = Arc::new(Registry::open(Some(&store), folder).await?);
        let tokens = Arc::clone(&registry);
        let enrolled = Box::new(move || tokens.state().enrolled_in_default());
        Ok(Self {
            registry,
            maintenance: Arc::new(Maintenance::new(store.clone(), decisions, enrolled)),
            store,
            default_salt,
            host_token: secrets::new_token(),
            throttles: Throttles::default(),
            noting: Noting::default(),
        })
    }

    /// Administers the ledger, and sends to the default workspace, for as long as this process lives.
    pub fn host_token(&self) -> &str {
        &self.host_token
    }

    /// Follows the changes that other receivers make, and keeps the ledger told of teams' machines.
    pub async fn keep_current(self: Arc<Self>) {
        let follow = async {
            if self.registry.is_shared {
                tokio::join!(
                    self.registry.follow(&self.store.traffic),
                    self.catch_up_after_pauses()
                );
            }
        };
        tokio::join!(follow, self.keep_enrolments_noted());
    }

    async fn catch_up_after_pauses(&self) {
        loop {
            self.store.traffic.until_resumed().await;
            let read = || async {
                self.registry.latest().await?;
                self.maintenance.refresh().await
            };
            let read = read.retry(ConstantBuilder::new().without_max_times());
            // After that the server is down, not asleep, and the last copy serves as in any outage.
            let _ = timeout(WAKE_TIMEOUT, read).await;
            self.store.traffic.note_caught_up();
            // Uploads were not made to wait for all that, and may hold rows that had been deleted.
            self.registry.await_propagation().await;
            if let Ok(Err(error)) = timeout(WAKE_TIMEOUT, self.store.uphold_decisions()).await {
                tracing::warn!("cannot apply the owners' decisions to new rows: {error:#}");
            }
        }
    }

    async fn caller(
        &self,
        headers: &HeaderMap,
        require_token: bool,
        intent: Intent,
    ) -> Result<Caller, Denied> {
        match bearer(headers) {
            // Without the requirement, a header that was meant for another collector is ignored.
            Some(token) if require_token || secrets::has_our_shape(token) => {
                self.identify(token, intent).await
            }
            None if require_token => Err(NO_TOKEN),
            _ => Ok(self.host().await),
        }
    }

    async fn host(&self) -> Caller {
        self.store.traffic.admit(HOST_CATCH_UP_TIMEOUT).await;
        Caller::Host
    }

    /// What the ledger has from the caller's machine. Telemetry that comes without a token names
    /// no machine, so it counts as that of the name `claimed`.
    pub async fn last_seen(
        &self,
        headers: &HeaderMap,
        require_token: bool,
        claimed: &str,
    ) -> Result<api::LastSeen, Denied> {
        let last_seen = match self.caller(headers, require_token, Intent::Other).await? {
            Caller::Host => self.store.last_seen(DEFAULT_WORKSPACE, claimed, "").await,
            Caller::Token(TokenInfo { role: Role::Machine, workspace, name, .. }, _) => {
                self.store.last_seen(&workspace, &name, &name).await
            }
            Caller::Token(..) => return Err(NOT_A_MACHINE),
        };
        last_seen
            .inspect_err(|error| tracing::warn!("cannot look up a machine's arrivals: {error:#}"))
            .map_err(|_| anyhow::anyhow!("the ledger cannot be read; try again").into())
    }

    /// Passes any good token but a relay's, for what says nothing about any one workspace.
    pub async fn recognise(&self, headers: &HeaderMap) -> Result<(), Denied> {
        match self.identify(required_token(headers)?, Intent::Other).await? {
            Caller::Token(TokenInfo { role: Role::Relay, .. }, _) => Err(Denied::Forbidden(
                "a relay's token only sends; make one with `tokenledger token create NAME --scraper`",
            )),
            _ => Ok(()),
        }
    }

    pub async fn require_owner(&self, headers: &HeaderMap) -> Result<(), Denied> {
        let token = bearer(headers).ok_or(Denied::Unauthenticated(NOT_AN_OWNER))?;
        match self.identify(token, Intent::Other).await {
            Ok(Caller::Host | Caller::Token(TokenInfo { role: Role::Owner, .. }, _)) => Ok(()),
            Ok(Caller::Token(..)) => Err(Denied::Forbidden(NOT_AN_OWNER)),
            Err(Denied::Unauthenticated(_)) => Err(Denied::Unauthenticated(NOT_AN_OWNER)),
            Err(denied) => Err(denied),
        }
    }

    async fn identify(&self, token: &str, intent: Intent) -> Result<Caller, Denied> {
        if !secrets::has_our_shape(token) {
            return Err(UNKNOWN_TOKEN);
        }
        let hash = secrets::token_hash(token);
        if hash == secrets::token_hash(&self.host_token) {
            return Ok(self.host().await);
        }
        let find = |state: Arc<State>| Some((state.tokens.get(&hash)?.clone(), state));
        match self.look_up(intent, find).await? {
            None => Err(UNKNOWN_TOKEN),
            Some((TokenInfo { revoked: Some(_), .. }, _)) => Err(REVOKED_TOKEN),
            Some((holder, state)) => Ok(Caller::Token(holder, state)),
        }
    }

    /// Finds a secret that this receiver or another has issued.
    async fn look_up<T>(
        &self,
        intent: Intent,
        find: impl Fn(Arc<State>) -> Option<T>,
    ) -> Result<Option<T>, Denied> {
        if !self.store.traffic.admit(CATCH_UP_TIMEOUT).await && intent != Intent::Upload {
            return Err(anyhow::anyhow!("the receiver is waiting for ClickHouse to wake").into());
        }
        if let Some(found) = find(self.registry.state()) {
            return Ok(Some(found));
        }
        // Another receiver may have just issued it.
        Ok(find(self.registry.latest().await.map_err(undisclosed)?))
    }
}

/// A header's value, or nothing.
pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().trim()
}

/// By its spelling: a name that merely resolves to loopback is foreign.
pub fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

pub fn required_token(headers: &HeaderMap) -> Result<&str, Denied> {
    bearer(headers).ok_or(NO_TOKEN)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header_text(headers, "authorization").split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Only owners are told what is wrong inside the receiver.
pub fn undisclosed(error: impl Into<Denied>) -> Denied {
    match error.into() {
        Denied::Failed(error) => {
            tracing::debug!("cannot reach the record of tokens: {error:#}");
            anyhow::anyhow!("the receiver cannot reach its record of tokens; try again").into()
        }
        denied => denied,
    }
}
