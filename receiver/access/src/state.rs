//! Who may send and administer the ledger. This is a stored format: add fields only with defaults.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::account::{email_hash, is_address, person_id};
use tokenledger_store::{DEFAULT_WORKSPACE, WorkspaceKind};

use super::Denied;
use super::api::{TokenInfo, ViewerRole};
use super::secrets::token_hash;

const MAX_NAME_CHARS: usize = 64;
/// Stands in an allowlist whose last address is gone. An empty one admits everyone.
pub(super) const NOBODY: &str = "";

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
    /// Who may sign in, by the hash of an address or of `@` and a domain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) viewers: BTreeMap<String, ViewerEntry>,
    /// For those hashes. Empty until the first entry.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) viewer_salt: String,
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
    Invitation(Offer),
    Approval(Candidate),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub(super) workspace: String,
    pub(super) uses_left: u32,
    /// Whom its machines are bound to, if anyone.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) person: String,
    /// The marks of the machines that were revoked while it was open: see [`super::recognition`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) barred: BTreeSet<String>,
}

/// A machine that is about to be given a place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) token_hash: String,
    pub(super) previous_token_hash: Option<String>,
    pub(super) name: String,
    pub(super) os: String,
    pub(super) address: String,
    #[serde(default)]
    pub(super) key_hash: String,
}

/// A browser's right to the built-in dashboards.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SignIn {
    pub(super) kind: SignInKind,
    pub(super) address: String,
    /// `None` if the receiver's own user asked for it, and for a guest.
    pub(super) owner_token_hash: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) guest: Option<Guest>,
    pub(super) expires: Timestamp,
}

/// Whose a sign-in is, if no owner asked for it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Guest {
    /// By its token's hash.
    Machine(String),
    Person(Identity),
}

/// All that is needed of an address, so that the address need not be kept.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) address_hash: String,
    pub(super) domain_hash: String,
    pub(super) people: People,
}

/// Which person one address is in each workspace. These go by a hash of their salt: a new workspace
/// of an old name has other people, and a deleted one's name must not stay behind.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct People(BTreeMap<String, String>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ViewerEntry {
    /// With its `@`. Empty in an entry for an address.
    pub(super) domain: String,
    pub(super) people: People,
    pub(super) role: ViewerRole,
    /// Empty for the whole ledger.
    pub(super) workspace: String,
    pub(super) teams: Vec<String>,
    pub(super) added: Timestamp,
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

    pub(super) fn is_team(&self) -> bool {
        self.kind == WorkspaceKind::Team
    }

    fn person(&self, address: &str) -> String {
        person_id(&email_hash(&self.salt, address))
    }
}

impl People {
    pub(super) fn of(address: &str, state: &State) -> Self {
        let workspaces = state.workspaces.values();
        Self(workspaces.map(|it| (token_hash(&it.salt), it.person(address))).collect())
    }

    pub(super) fn within(&self, workspace: &Workspace) -> Option<&str> {
        self.0.get(&token_hash(&workspace.salt)).map(String::as_str)
    }
}

impl Code {
    pub(super) fn offer(&self) -> Option<&Offer> {
        match &self.purpose {
            Purpose::Invitation(offer) => Some(offer),
            Purpose::Approval(_) => None,
        }
    }

    pub(super) fn offer_mut(&mut self) -> Option<&mut Offer> {
        match &mut self.purpose {
            Purpose::Invitation(offer) => Some(offer),
            Purpose::Approval(_) => None,
        }
    }

    /// Empty while a machine waits for approval.
    pub(super) fn workspace(&self) -> &str {
        self.offer().map_or("", |offer| &offer.workspace)
    }
}

impl State {
    pub(super) fn remove_workspace(&mut self, name: &str) {
        self.workspaces.remove(name);
        self.tokens.retain(|_, holder| holder.workspace != name);
        self.codes.retain(|_, code| code.workspace() != name);
        self.viewers.retain(|_, entry| entry.workspace != name);
    }

    pub(super) fn ensure_known(&self, workspace: Option<&str>) -> Result<(), Denied> {
        let is_unknown =
            |name: &&str| *name != DEFAULT_WORKSPACE && !self.workspaces.contains_key(*name);
        workspace.filter(is_unknown).map_or(Ok(()), |unknown| Err(no_such_workspace(unknown)))
    }

    /// Only a team has people.
    pub(super) fn team(&self, name: &str) -> Result<&Workspace, Denied> {
        self.workspaces.get(name).filter(|workspace| workspace.is_team()).ok_or_else(|| {
            Denied::Invalid(format!(
                "the workspace {name:?} is a subscription's, which has no view by person; that \
                 needs one of `--kind team`"
            ))
        })
    }

    /// The person whom `address` stands for in the team `workspace`.
    pub(super) fn person(&self, workspace: &str, address: &str) -> Result<String, Denied> {
        Ok(self.team(workspace)?.person(checked_address(address)?))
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
            Purpose::Invitation(_) => None,
        })
    }
}

pub(super) fn no_such_workspace(name: &str) -> Denied {
    Denied::NotFound(format!("there is no workspace {name:?}; see `tokenledger workspace list`"))
}

pub(super) fn checked_address(text: &str) -> Result<&str, Denied> {
    let address = Some(text.trim()).filter(|text| is_address(text));
    address.ok_or_else(|| Denied::Invalid(format!("{text:?} is not one e-mail address")))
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
