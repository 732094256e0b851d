//! Takes away all that the access state gives one person.

use std::collections::BTreeSet;

use tokenledger_proto::account::person_id;
use tokenledger_rows::Key;

use super::api::{Role, TokenInfo};
use super::recognition::revoke_for_good;
use super::state::{Guest, NOBODY, State};
use super::{Access, Denied};

impl Access {
    /// Bars and drops their machines, whose names often hold theirs, their invitations, their
    /// entries as a viewer, their place on the workspace's allowlist and their sessions.
    pub async fn forget_person(&self, workspace: &str, person: &str) -> Result<(), Denied> {
        // It would match all that is nobody's.
        if person.is_empty() {
            return Ok(());
        }
        let forget = self.registry.change(|state| {
            forget(state, workspace, person)?;
            state.drop_blind_sign_ins();
            Ok(())
        });
        forget.await?;
        self.registry.erase_tokens().await?;
        self.note_enrolments().await;
        Ok(())
    }

    /// Drops the revoked machines that only a deleted person had used, though not bound to them.
    pub(super) async fn forget_deleted_machines(&self) -> Result<(), Denied> {
        let is_revoked = |it: &TokenInfo| it.role == Role::Machine && it.revoked.is_some();
        if !self.registry.state().tokens.values().any(is_revoked) {
            return Ok(());
        }
        self.maintenance.refresh().await?;
        let rules = self.maintenance.rules();
        let is_deleted = |it: &TokenInfo| {
            let name = rules.current_name(&it.workspace, &it.name, it.created);
            let key = Key::machine(name, it.created.as_millisecond());
            is_revoked(it) && rules.deleted(&it.workspace).is_some_and(|keys| keys.covers(&key))
        };
        if self.registry.state().tokens.values().any(is_deleted) {
            let forget = self.registry.change(|state| {
                state.tokens.retain(|_, holder| !is_deleted(holder));
                Ok(())
            });
            forget.await?;
            self.registry.erase_tokens().await?;
        }
        Ok(())
    }

    /// Whether [`Self::forget_person`] has anything to take away.
    pub(super) fn knows_person(&self, workspace: &str, person: &str) -> bool {
        let state = self.registry.state();
        let mut without = State::clone(&state);
        forget(&mut without, workspace, person).is_ok() && without != *state
    }
}

fn forget(state: &mut State, workspace: &str, person: &str) -> Result<(), Denied> {
    forget_viewer(state, workspace, person)?;
    let emails = &mut state.workspace_mut(workspace)?.emails;
    if !emails.is_empty() {
        emails.retain(|hash| person_id(hash) != person);
        if emails.is_empty() {
            emails.insert(NOBODY.to_owned());
        }
    }
    state.codes.retain(|_, code| {
        code.offer().is_none_or(|it| it.workspace != workspace || it.person != person)
    });
    let is_theirs = |it: &TokenInfo| it.workspace == workspace && it.person == person;
    revoke_for_good(state, is_theirs);
    state.tokens.retain(|_, holder| !is_theirs(holder));
    Ok(())
}

/// An entry that is for another workspace stays.
fn forget_viewer(state: &mut State, name: &str, person: &str) -> Result<(), Denied> {
    let workspace = state.workspace_mut(name)?.clone();
    // An entry that is older than the workspace has no person there, but their sessions may.
    let mut hashes = BTreeSet::new();
    state.sign_ins.retain(|_, sign_in| match &sign_in.guest {
        Some(Guest::Person(identity)) if identity.people.within(&workspace) == Some(person) => {
            hashes.insert(identity.address_hash.clone());
            false
        }
        _ => true,
    });
    state.viewers.retain(|hash, entry| {
        let is_theirs = hashes.contains(hash) || entry.people.within(&workspace) == Some(person);
        !(is_theirs && (entry.workspace.is_empty() || entry.workspace == name))
    });
    Ok(())
}
