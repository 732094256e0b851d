//! Changes to the access state, as edits that can be applied to a state that their author never saw.
//!
//! Receivers can decide at the same moment, each from what it has read. So an edit says only what
//! was changed, and only an addition makes a record: an edit to one that is gone does nothing.
//! Whatever is applied in between, a right that was taken away stays away. This is a stored format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_store::WorkspaceKind;

use super::api::TokenInfo;
use super::secrets::token_hash;
use super::state::{Code, Purpose, SignIn, State, Workspace};

/// Stands in an allowlist whose last addresses were removed at once. An empty one admits everyone.
const NOBODY: &str = "";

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
    /// With its tokens and invitations. It outlasts the workspace's other edits, so it holds only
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
    RemoveToken(String),
    AddCode(String, Code),
    UseCode(String),
    RemoveCode(String),
    AddSignIn(String, SignIn),
    RemoveSignIn(String),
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
                if before.name != after.name {
                    add(&after.workspace, Action::RenameToken(hash.clone(), after.name.clone()));
                }
                if let (None, Some(time)) = (before.revoked, after.revoked) {
                    add(&after.workspace, Action::RevokeToken(hash, time));
                }
            }
        }
    }
    for (hash, before, after) in differences(&old.codes, &new.codes) {
        match (before, after) {
            (_, None) => add("", Action::RemoveCode(hash)),
            (None, Some(after)) => add(after.workspace(), Action::AddCode(hash, after.clone())),
            (Some(_), Some(after)) => add(after.workspace(), Action::UseCode(hash)),
        }
    }
    for (hash, _, after) in differences(&old.sign_ins, &new.sign_ins) {
        match after {
            None => add("", Action::RemoveSignIn(hash)),
            Some(after) => add("", Action::AddSignIn(hash, after.clone())),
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

impl Edit {
    pub(super) fn apply(&self, state: &mut State) {
        let State { workspaces, tokens, codes, sign_ins } = state;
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
            (Action::RemoveToken(hash), _) => _ = tokens.remove(&hash),
            (Action::AddCode(hash, code), _) => _ = codes.entry(hash).or_insert(code),
            (Action::UseCode(hash), _) => {
                if let Some(Code { purpose: Purpose::Invitation { uses_left, .. }, .. }) =
                    codes.get_mut(&hash)
                {
                    *uses_left = uses_left.saturating_sub(1);
                }
            }
            (Action::RemoveCode(hash), _) => _ = codes.remove(&hash),
            (Action::AddSignIn(hash, sign_in), _) => _ = sign_ins.insert(hash, sign_in),
            (Action::RemoveSignIn(hash), _) => _ = sign_ins.remove(&hash),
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
mod tests {
    use super::*;
    use crate::api::Role;

    /// Makes one change of the kinds that owners and machines make.
    fn change(state: &mut State, random: &mut fastrand::Rng) {
        let (name, fresh) = (random.u8(..2).to_string(), random.u64(..).to_string());
        let Some(workspace) = state.workspaces.get_mut(&name) else {
            state.workspaces.insert(name, Workspace::new(WorkspaceKind::Team, fresh));
            return;
        };
        let (token, code) = (random.choice(state.tokens.keys()), random.choice(state.codes.keys()));
        let email = random.u8(..3).to_string();
        match (random.u8(..12), token.cloned(), code.cloned()) {
            (0, ..) => state.remove_workspace(&name),
            (1, Some(hash), _) => _ = state.tokens.remove(&hash),
            (2, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().name = fresh,
            (3, Some(hash), _) => {
                state.tokens.get_mut(&hash).unwrap().revoked = Some(Timestamp::MAX)
            }
            (4, _, Some(hash)) => _ = state.codes.remove(&hash),
            (5, ..) => {
                let purpose = Purpose::Invitation { workspace: name, uses_left: 1 };
                state.codes.insert(fresh, Code { expires: Timestamp::MAX, purpose });
            }
            (6, ..) => workspace.account = random.bool().then_some(fresh),
            (7 | 8, ..) => _ = workspace.emails.insert(email),
            (9, ..) if workspace.emails.len() > 1 => _ = workspace.emails.remove(&email),
            _ => {
                let (os, address, created) = Default::default();
                let (role, workspace, name) = (Role::Service, name, fresh.clone());
                let holder =
                    TokenInfo { name, role, workspace, os, address, created, revoked: None };
                state.tokens.insert(fresh, holder);
            }
        }
    }

    fn applied(state: &State, edits: &[&[Edit]]) -> State {
        let (mut state, stored) = (state.clone(), serde_json::to_string(&edits.concat()).unwrap());
        let edits: Vec<Edit> = serde_json::from_str(&stored).unwrap();
        edits.iter().for_each(|edit| edit.apply(&mut state));
        state
    }

    #[test]
    fn what_one_receiver_takes_away_no_other_gives_back() {
        let (mut random, mut base) = (fastrand::Rng::with_seed(5), State::default());
        for _ in 0..3000 {
            let (mut ours, mut theirs) = (base.clone(), base.clone());
            change(&mut ours, &mut random);
            change(&mut theirs, &mut random);
            let (one, other) = (between(&base, &ours), between(&base, &theirs));
            assert!(applied(&base, &[&one]) == ours);
            for merged in [applied(&base, &[&one, &other]), applied(&base, &[&other, &one])] {
                for (hash, token) in &merged.tokens {
                    let was_live = ours.tokens.get(hash).is_some_and(|it| it.revoked.is_none());
                    assert!(token.revoked.is_some() || was_live || !base.tokens.contains_key(hash));
                    assert!(merged.workspaces.contains_key(&token.workspace));
                }
                for (hash, code) in &merged.codes {
                    assert!(ours.codes.contains_key(hash) || !base.codes.contains_key(hash));
                    assert!(merged.workspaces.contains_key(code.workspace()));
                }
                for (name, before) in &base.workspaces {
                    let Some(after) = merged.workspaces.get(name) else { continue };
                    let kept = &ours.workspaces[name].emails;
                    assert!(before.emails.difference(kept).all(|it| !after.emails.contains(it)));
                    assert!(kept.is_empty() || !after.emails.is_empty());
                }
            }
            base = ours;
        }
    }
}
