//! Who may send and administer the ledger. This is a stored format: add fields only with defaults.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_store::{DEFAULT_WORKSPACE, WorkspaceKind};

use super::Denied;
use super::api::TokenInfo;

const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) workspaces: BTreeMap<String, Workspace>,
    /// By the token's hash.
    pub(super) tokens: BTreeMap<String, TokenInfo>,
    /// By the code's hash.
    pub(super) codes: BTreeMap<String, Code>,
    /// By the hash of the link's code or the session's secret.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) sign_ins: BTreeMap<String, SignIn>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Workspace {
    pub(super) kind: WorkspaceKind,
    pub(super) salt: String,
    /// The hash of the account that a subscription is pinned to.
    pub(super) account: Option<String>,
    /// Hashes. With none, every address is admitted.
    pub(super) emails: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Code {
    pub(super) expires: Timestamp,
    pub(super) purpose: Purpose,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    Invitation { workspace: String, uses_left: u32 },
    Approval(Candidate),
}

/// A machine that is about to be given a place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) token_hash: String,
    pub(super) previous_token_hash: Option<String>,
    pub(super) name: String,
    pub(super) os: String,
    pub(super) address: String,
}

/// A browser's right to the built-in dashboards.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SignIn {
    pub(super) kind: SignInKind,
    pub(super) address: String,
    /// `None` if the receiver's own user asked for it.
    pub(super) owner_token_hash: Option<String>,
    pub(super) expires: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SignInKind {
    Link,
    Session,
}

impl Workspace {
    pub(super) fn new(kind: WorkspaceKind, salt: String) -> Self {
        Self { kind, salt, account: None, emails: BTreeSet::new() }
    }
}

impl Code {
    /// Empty while a machine waits for approval.
    pub(super) fn workspace(&self) -> &str {
        match &self.purpose {
            Purpose::Invitation { workspace, .. } => workspace,
            Purpose::Approval(_) => "",
        }
    }
}

impl State {
    pub(super) fn remove_workspace(&mut self, name: &str) {
        self.workspaces.remove(name);
        self.tokens.retain(|_, holder| holder.workspace != name);
        self.codes.retain(|_, code| code.workspace() != name);
    }

    pub(super) fn workspace_mut(&mut self, name: &str) -> Result<&mut Workspace, Denied> {
        self.workspaces.get_mut(name).ok_or_else(|| no_such_workspace(name))
    }

    pub(super) fn is_name_taken(&self, workspace: &str, name: &str) -> bool {
        self.tokens.values().any(|holder| {
            holder.revoked.is_none() && holder.workspace == workspace && holder.name == name
        })
    }

    pub(super) fn enrolled_in_default(&self) -> Vec<String> {
        let live = self.tokens.values().filter(|holder| holder.revoked.is_none());
        live.filter(|holder| holder.workspace == DEFAULT_WORKSPACE)
            .map(|holder| holder.name.clone())
            .collect()
    }

    /// A revoked holder gives way to a new one of its name, which carries on its history.
    pub(super) fn add_token(&mut self, token_hash: String, holder: TokenInfo) {
        self.tokens.retain(|_, old| old.workspace != holder.workspace || old.name != holder.name);
        self.tokens.insert(token_hash, holder);
    }

    pub(super) fn candidates(&self) -> impl Iterator<Item = (&Code, &Candidate)> {
        self.codes.values().filter_map(|code| match &code.purpose {
            Purpose::Approval(candidate) => Some((code, candidate)),
            Purpose::Invitation { .. } => None,
        })
    }
}

pub(super) fn no_such_workspace(name: &str) -> Denied {
    Denied::NotFound(format!("there is no workspace {name:?}; see `tokenledger workspace list`"))
}

/// A machine's or token's name, which is shown in terminals and on dashboards.
pub(super) fn checked_name(name: &str) -> Result<String, Denied> {
    let is_plain =
        |letter: char| letter.is_alphanumeric() || " -_.,:@/#+()'\u{2019}".contains(letter);
    let name = name.trim();
    if (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && name.chars().all(is_plain) {
        return Ok(name.to_owned());
    }
    Err(Denied::Invalid(format!(
        "a name is 1 to {MAX_NAME_CHARS} letters, digits, spaces and the marks -_.,:@/#+()'"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_plain_text() {
        assert_eq!(checked_name(" Zoë’s MacBook (2)\n").unwrap(), "Zoë’s MacBook (2)");
        for name in ["", "a\u{1b}[2J", "a\nb", "a\u{202e}b", "<b>", &"x".repeat(65)] {
            assert!(checked_name(name).is_err(), "{name:?}");
        }
    }
}
