//! Changes to the access state, as edits that can be applied to a state that their author never saw.
//!
//! Receivers can decide at the same moment, each from what it has read. So an edit says only what
//! was changed, and only an addition makes a record: an edit to one that is gone does nothing.
//! Whatever is applied in between, a right that was taken away stays away. This is a stored format.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_store::WorkspaceKind;

use super::api::TokenInfo;
use super::secrets::token_hash;
use super::state::{Code, NOBODY, Purpose, SignIn, State, ViewerEntry, Workspace};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Edit {
    /// The workspace that it is within, if any.
    workspace: String,
    action: Action,
}

/// Tokens, codes, accounts and addresses are named by their hashes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    AddWorkspace(Workspace),
    /// With its tokens, invitations and viewers. It outlasts the workspace's other edits, so it holds only
    /// a hash of the name.
    RemoveWorkspace(String),
    SetKind(WorkspaceKind),
    SetSalt(String),
    Unpin,
    Pin(String),
    Allow(String),
    Disallow(String),
    AllowAll,
    AddToken(String, TokenInfo),
    RenameToken(String, String),
    RevokeToken(String, Timestamp),
    SetReading(String, bool),
    /// Only if it is still bound as it `was`, unless this unbinds it.
    BindToken {
        hash: String,
        was: String,
        person: String,
        is_for_all_time: bool,
    },
    RemoveToken(String),
    AddCode(String, Code),
    UseCode(String),
    BarFromCode(String, BTreeSet<String>),
    RemoveCode(String),
    AddSignIn(String, SignIn),
    /// An action of its own, since a receiver that knows no guests would take it for an owner's.
    AddGuestSignIn(String, SignIn),
    RemoveSignIn(String),
    SetViewerSalt(String),
    AddViewer(String, ViewerEntry),
    ChangeViewer(String, ViewerEntry),
    RemoveViewer(String),
}

/// The edits that turn `old` into `new`.
pub(super) fn between(old: &State, new: &State) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut add =
        |workspace: &str, action| edits.push(Edit { workspace: workspace.into(), action });
    for (name, before, after) in differences(&old.workspaces, &new.workspaces) {
        match (before, after) {
            (_, None) => add("", Action::RemoveWorkspace(token_hash(&name))),
            (None, Some(after)) => add(&name, Action::AddWorkspace(after.clone())),
            (Some(before), Some(after)) => {
                workspace_actions(before, after).for_each(|action| add(&name, action));
            }
        }
    }
    for (hash, before, after) in differences(&old.tokens, &new.tokens) {
        match (before, after) {
            (_, None) => add("", Action::RemoveToken(hash)),
            (None, Some(after)) => add(&after.workspace, Action::AddToken(hash, after.clone())),
            (Some(before), Some(after)) => {
                token_actions(&hash, before, after)
                    .for_each(|action| add(&after.workspace, action));
            }
        }
    }
    for (hash, before, after) in differences(&old.codes, &new.codes) {
        match (before, after) {
            (_, None) => add("", Action::RemoveCode(hash)),
            (None, Some(after)) => add(after.workspace(), Action::AddCode(hash, after.clone())),
            (Some(before), Some(after)) => {
                code_actions(&hash, before, after)
                    .for_each(|action| add(after.workspace(), action));
            }
        }
    }
    for (hash, _, after) in differences(&old.sign_ins, &new.sign_ins) {
        match after {
            None => add("", Action::RemoveSignIn(hash)),
            Some(after) if after.guest.is_some() => {
                add("", Action::AddGuestSignIn(hash, after.clone()));
            }
            Some(after) => add("", Action::AddSignIn(hash, after.clone())),
        }
    }
    if old.viewer_salt != new.viewer_salt {
        add("", Action::SetViewerSalt(new.viewer_salt.clone()));
    }
    for (hash, before, after) in differences(&old.viewers, &new.viewers) {
        match (before, after) {
            (_, None) => add("", Action::RemoveViewer(hash)),
            (Some(before), Some(after)) if before.workspace == after.workspace => {
                add(&after.workspace, Action::ChangeViewer(hash, after.clone()));
            }
            // An edit is erased with its workspace, so none may rest on one within another.
            (before, Some(after)) => {
                before.inspect(|_| add("", Action::RemoveViewer(hash.clone())));
                add(&after.workspace, Action::AddViewer(hash, after.clone()));
            }
        }
    }
    edits
}

fn differences<'a, T: PartialEq>(
    old: &'a BTreeMap<String, T>,
    new: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = (String, Option<&'a T>, Option<&'a T>)> {
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(*key)));
    keys.filter(|key| old.get(*key) != new.get(*key))
        .map(|key| (key.clone(), old.get(key), new.get(key)))
}

fn workspace_actions<'a>(old: &'a Workspace, new: &'a Workspace) -> impl Iterator<Item = Action> {
    let is_repinned = old.account != new.account;
    let fields = [
        (old.kind != new.kind).then_some(Action::SetKind(new.kind)),
        (old.salt != new.salt).then(|| Action::SetSalt(new.salt.clone())),
        (is_repinned && old.account.is_some()).then_some(Action::Unpin),
        new.account.clone().filter(|_| is_repinned).map(Action::Pin),
        (new.emails.is_empty() && !old.emails.is_empty()).then_some(Action::AllowAll),
    ];
    let allowed = new.emails.difference(&old.emails).cloned().map(Action::Allow);
    let disallowed = old.emails.difference(&new.emails).cloned().map(Action::Disallow);
    fields.into_iter().flatten().chain(allowed).chain(disallowed)
}

fn token_actions(hash: &str, old: &TokenInfo, new: &TokenInfo) -> impl Iterator<Item = Action> {
    let is_rebound = (&old.person, old.is_for_all_time) != (&new.person, new.is_for_all_time);
    let actions = [
        (old.name != new.name).then(|| Action::RenameToken(hash.into(), new.name.clone())),
        (old.may_read != new.may_read).then(|| Action::SetReading(hash.into(), new.may_read)),
        is_rebound.then(|| Action::BindToken {
            hash: hash.into(),
            was: old.person.clone(),
            person: new.person.clone(),
            is_for_all_time: new.is_for_all_time,
        }),
        new.revoked
            .filter(|_| old.revoked.is_none())
            .map(|at| Action::RevokeToken(hash.into(), at)),
    ];
    actions.into_iter().flatten()
}

fn code_actions(hash: &str, old: &Code, new: &Code) -> impl Iterator<Item = Action> {
    let mut actions = [None, None];
    if let (Purpose::Invitation(old), Purpose::Invitation(new)) = (&old.purpose, &new.purpose) {
        let marks = &new.barred - &old.barred;
        actions = [
            (old.uses_left != new.uses_left).then(|| Action::UseCode(hash.into())),
            (!marks.is_empty()).then(|| Action::BarFromCode(hash.into(), marks)),
        ];
    }
    actions.into_iter().flatten()
}

impl Edit {
    pub(super) fn apply(&self, state: &mut State) {
        let State { workspaces, tokens, codes, sign_ins, viewers, viewer_salt } = state;
        let workspace = workspaces.get_mut(&self.workspace);
        match (self.action.clone(), workspace) {
            (Action::AddWorkspace(new), None) => _ = workspaces.insert(self.workspace.clone(), new),
            // The default workspace is added by the first change that needs it, which may be this.
            (Action::AddWorkspace(new), Some(workspace)) => workspace.emails.extend(new.emails),
            (_, None) if !self.workspace.is_empty() => {}
            (Action::RemoveWorkspace(hash), _) => {
                if let Some(name) = workspaces.keys().find(|name| token_hash(name) == hash).cloned()
                {
                    state.remove_workspace(&name);
                }
            }
            (Action::AddToken(hash, holder), _) => _ = tokens.entry(hash).or_insert(holder),
            (Action::RenameToken(hash, name), _) => {
                tokens.entry(hash).and_modify(|token| token.name = name);
            }
            (Action::RevokeToken(hash, time), _) => {
                tokens.entry(hash).and_modify(|token| _ = token.revoked.get_or_insert(time));
            }
            (Action::SetReading(hash, may_read), _) => {
                tokens.entry(hash).and_modify(|token| token.may_read = may_read);
            }
            (Action::BindToken { hash, was, person, is_for_all_time }, _) => {
                let token = tokens.get_mut(&hash);
                if let Some(token) = token.filter(|token| token.person == was || person.is_empty())
                {
                    (token.person, token.is_for_all_time) = (person, is_for_all_time);
                }
            }
            (Action::RemoveToken(hash), _) => _ = tokens.remove(&hash),
            (Action::AddCode(hash, code), _) => _ = codes.entry(hash).or_insert(code),
            (Action::UseCode(hash), _) => {
                if let Some(offer) = codes.get_mut(&hash).and_then(Code::offer_mut) {
                    offer.uses_left = offer.uses_left.saturating_sub(1);
                }
            }
            (Action::BarFromCode(hash, marks), _) => {
                if let Some(offer) = codes.get_mut(&hash).and_then(Code::offer_mut) {
                    offer.barred.extend(marks);
                }
            }
            (Action::RemoveCode(hash), _) => _ = codes.remove(&hash),
            (Action::AddSignIn(hash, sign_in) | Action::AddGuestSignIn(hash, sign_in), _) => {
                sign_ins.insert(hash, sign_in);
            }
            (Action::RemoveSignIn(hash), _) => _ = sign_ins.remove(&hash),
            (Action::SetViewerSalt(salt), _) if viewer_salt.is_empty() => *viewer_salt = salt,
            (Action::SetViewerSalt(_), _) => {}
            (Action::AddViewer(hash, entry), _) => _ = viewers.insert(hash, entry),
            (Action::ChangeViewer(hash, entry), _) => {
                if let Some(old) =
                    viewers.get_mut(&hash).filter(|it| it.workspace == entry.workspace)
                {
                    *old = entry;
                }
            }
            (Action::RemoveViewer(hash), _) => _ = viewers.remove(&hash),
            (_, None) => {}
            (Action::SetKind(kind), Some(workspace)) => workspace.kind = kind,
            (Action::SetSalt(salt), Some(workspace)) => workspace.salt = salt,
            (Action::Unpin, Some(workspace)) => workspace.account = None,
            (Action::Pin(account), Some(workspace)) => _ = workspace.account.get_or_insert(account),
            (Action::AllowAll, Some(workspace)) => workspace.emails.clear(),
            (Action::Allow(email), Some(Workspace { emails, .. })) => {
                emails.remove(NOBODY);
                emails.insert(email);
            }
            (Action::Disallow(email), Some(Workspace { emails, .. })) => {
                if emails.remove(&email) && emails.is_empty() {
                    emails.insert(NOBODY.to_owned());
                }
            }
        }
    }

    pub(super) fn removes(&self, workspace: &str) -> bool {
        matches!(&self.action, Action::RemoveWorkspace(hash) if *hash == token_hash(workspace))
    }

    /// The hash of the token or code that it removes.
    pub(super) fn removed(&self) -> Option<&str> {
        match &self.action {
            Action::RemoveToken(hash) | Action::RemoveCode(hash) => Some(hash),
            _ => None,
        }
    }

    /// The hash of the token or code whose machine or person it names.
    pub(super) fn described(&self) -> Option<&str> {
        match &self.action {
            Action::AddToken(hash, _)
            | Action::RenameToken(hash, _)
            | Action::BindToken { hash, .. }
            | Action::AddCode(hash, _) => Some(hash),
            _ => None,
        }
    }

    /// Whether it may say something of `workspace` or its machines, and `state` can do without it.
    pub(super) fn tells_of(&self, workspace: &str, state: &State) -> bool {
        match &self.action {
            // A machine that asked to be approved gave its name before it had a workspace.
            Action::AddCode(hash, _) if self.workspace.is_empty() => {
                !state.codes.contains_key(hash)
            }
            _ => self.workspace == workspace,
        }
    }
}

#[cfg(test)]
#[path = "edits_tests.rs"]
mod tests;
