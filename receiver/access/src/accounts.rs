//! Keeps a workspace to the Claude accounts that it is for.
//!
//! A sender says which account it is, so this stops mistakes. The token is the lock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokenledger_proto::account::{
    ACCOUNT_HEADER, EMAIL_HEADER, account_hash, email_hash, person_id,
};
use tokenledger_store::WorkspaceKind;

use super::api::{Role, TokenInfo};
use super::state::{State, Workspace};
use super::{Access, Denied, UNKNOWN_TOKEN, header_text};

/// Claude Code gives up on a batch soon, so a slow store leaves the pin to a later upload.
const PIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The ids and addresses in one request's records. They go no further than the check.
#[derive(Default)]
pub struct Accounts {
    pub ids: BTreeSet<String>,
    pub emails: BTreeSet<String>,
}

/// What one request must pass before any of it is stored.
pub struct AccountCheck {
    access: Arc<Access>,
    holder: TokenInfo,
    state: Arc<State>,
    /// The hashes that the exporter put in headers.
    declared: Accounts,
}

/// Why a workspace does not take an account's usage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    OtherAccount,
    EmailNotListed,
}

impl Cause {
    /// What a relay is told of one record.
    pub fn of_record(self) -> &'static str {
        match self {
            Self::OtherAccount => "the workspace is for another Claude account",
            Self::EmailNotListed => "the workspace does not list the record's e-mail address",
        }
    }
}

/// A refusal, and what the ledger should record of it.
pub struct Mismatch {
    pub denied: Denied,
    pub workspace: String,
    pub machine: String,
    pub reason: &'static str,
}

impl AccountCheck {
    pub(super) fn new(
        access: Arc<Access>,
        state: &Arc<State>,
        holder: TokenInfo,
        headers: &HeaderMap,
    ) -> Result<Self, Denied> {
        if !state.workspaces.contains_key(&holder.workspace) {
            return Err(UNKNOWN_TOKEN);
        }
        let hashes = |header| {
            let listed = header_text(headers, header).split(',').map(str::trim);
            // Anything else could be an id itself, which must not be kept.
            listed
                .filter(|hash| const_hex::decode_to_array::<_, 32>(hash).is_ok())
                .map(str::to_ascii_lowercase)
                .collect()
        };
        let declared = Accounts { ids: hashes(ACCOUNT_HEADER), emails: hashes(EMAIL_HEADER) };
        Ok(Self { access, holder, state: Arc::clone(state), declared })
    }

    fn workspace(&self) -> &Workspace {
        &self.state.workspaces[&self.holder.workspace]
    }

    pub fn salt(&self) -> &str {
        &self.workspace().salt
    }

    pub fn is_team(&self) -> bool {
        self.workspace().kind == WorkspaceKind::Team
    }

    pub fn is_relay(&self) -> bool {
        self.holder.role == Role::Relay
    }

    /// Who the exporter says is signed in, if it names just one.
    pub fn declared_person(&self) -> Option<String> {
        let emails = &self.declared.emails;
        emails.first().filter(|_| emails.len() == 1 && !self.is_relay()).map(|hash| person_id(hash))
    }

    /// Whether the workspace cares about the ids in a request's records.
    pub fn needs_ids(&self) -> bool {
        self.workspace().kind == WorkspaceKind::Subscription
    }

    pub fn needs_emails(&self) -> bool {
        !self.workspace().emails.is_empty()
    }

    /// Judges one record's accounts by themselves, and pins nothing.
    pub fn objection(&self, seen: &Accounts) -> Option<Cause> {
        let Workspace { salt, account, emails: listed, .. } = self.workspace();
        if seen.emails.iter().any(|email| !listed.contains(&email_hash(salt, email))) {
            return Some(Cause::EmailNotListed);
        }
        let is_other =
            |id: &String| account.as_ref().is_some_and(|it| *it != account_hash(salt, id));
        seen.ids.iter().any(is_other).then_some(Cause::OtherAccount)
    }

    /// Pins the workspace if this is its first upload with an account.
    pub async fn pass(&self, seen: Accounts) -> Result<(), Mismatch> {
        let Workspace { kind, salt, account, emails: listed } = self.workspace();
        let emails = seen.emails.iter().map(|email| email_hash(salt, email));
        let mut emails = emails.chain(self.declared.emails.iter().cloned());
        if !listed.is_empty() && emails.any(|email| !listed.contains(&email)) {
            return Err(self.refuse(Cause::EmailNotListed));
        }
        if *kind == WorkspaceKind::Team {
            return Ok(());
        }
        let ids = seen.ids.iter().map(|id| account_hash(salt, id));
        let mut ids: BTreeSet<_> = ids.chain(self.declared.ids.iter().cloned()).collect();
        let Some(id) = ids.pop_first() else { return Ok(()) };
        let is_its_own = match account {
            _ if !ids.is_empty() => false,
            Some(pinned) => *pinned == id,
            None => self.pin(&id).await,
        };
        if is_its_own { Ok(()) } else { Err(self.refuse(Cause::OtherAccount)) }
    }

    /// False if another account got there first.
    async fn pin(&self, id: &str) -> bool {
        let pin = self.access.registry.change(|state| {
            let workspace = state.workspace_mut(&self.holder.workspace)?;
            Ok(workspace.account.get_or_insert_with(|| id.to_owned()) == id)
        });
        !matches!(tokio::time::timeout(PIN_TIMEOUT, pin).await, Ok(Ok(false)))
    }

    pub fn refuse(&self, cause: Cause) -> Mismatch {
        let TokenInfo { workspace, name: machine, .. } = &self.holder;
        let (reason, message) = match cause {
            Cause::OtherAccount => (
                "other_account",
                format!(
                    "the workspace {workspace:?} is for one Claude account, and this machine is \
                     signed in to another (if the subscription has moved, an owner can run \
                     `tokenledger workspace unpin {workspace}`)"
                ),
            ),
            Cause::EmailNotListed => (
                "email_not_listed",
                format!(
                    "the workspace {workspace:?} does not list the e-mail address of this \
                     machine's Claude account (an owner can add it with `tokenledger workspace \
                     allow {workspace} ADDRESS`)"
                ),
            ),
        };
        Mismatch {
            denied: Denied::Conflict(message),
            workspace: workspace.clone(),
            machine: machine.clone(),
            reason,
        }
    }
}
