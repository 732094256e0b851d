//! Owners' requests about what a machine may read, and whose it is.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;

use super::api::{Named, Role, TokenInfo};
use super::history::only_one;
use super::state::State;
use super::tokens::named;
use super::{Access, Denied};

impl Access {
    /// With no `names`, it is for all the machines of one workspace.
    pub(super) async fn set_reading(
        &self,
        names: Option<&[String]>,
        workspace: Option<&str>,
        may_read: bool,
    ) -> Result<Vec<TokenInfo>, Denied> {
        let set = self.registry.change(|state| {
            state.ensure_known(workspace)?;
            let chosen = match names {
                Some(names) => names.iter().map(|name| machine(state, name, workspace)).collect(),
                None => all_machines(state, workspace),
            };
            let chosen: BTreeSet<Key> = chosen?;
            Ok(change_machines(state, &chosen, |holder| holder.may_read = may_read))
        });
        set.await
    }

    pub(super) async fn bind(
        &self,
        name: &str,
        workspace: Option<&str>,
        address: Option<&str>,
        is_for_all_time: bool,
    ) -> Result<Option<Named<TokenInfo>>, Denied> {
        let bind = self.registry.change(|state| {
            let key = machine(state, name, workspace)?;
            let person = address.map(|address| state.person(&key.0, address)).transpose()?;
            let person = person.unwrap_or_default();
            Ok(change_machines(state, &[key].into(), |holder| {
                // Binding it to the same person again must not bring earlier bindings back.
                let stays = holder.is_for_all_time && holder.person == person;
                (holder.person, holder.is_for_all_time) =
                    (person.clone(), is_for_all_time || stays);
            }))
        });
        Ok(self.with_names(bind.await?, |it| &it.person).await.pop())
    }

    /// Adds what the roster calls each item's person, whose id no other workspace has.
    pub(super) async fn with_names<T>(
        &self,
        items: Vec<T>,
        person: fn(&T) -> &str,
    ) -> Vec<Named<T>> {
        #[derive(Deserialize)]
        struct Row {
            person: String,
            owner: String,
        }

        let mut roster: Vec<Row> = Vec::new();
        if items.iter().any(|item| !person(item).is_empty()) {
            // An owner must be able to see the rights even when the ledger cannot be read.
            match self.store.rows("SELECT DISTINCT person, owner FROM roster").await {
                Ok(rows) => roster = rows,
                Err(error) => tracing::warn!("cannot read the roster: {error:#}"),
            }
        }
        let names: HashMap<_, _> = roster.iter().map(|row| (&*row.person, &*row.owner)).collect();
        let named = items.into_iter().map(|item| {
            let id = person(&item);
            Named { owner: names.get(id).map_or(id, |name| name).to_owned(), item }
        });
        named.collect()
    }
}

/// A machine's workspace and name.
type Key = (String, String);

fn machine(state: &State, name: &str, workspace: Option<&str>) -> Result<Key, Denied> {
    match named(state, name, workspace)?.1 {
        TokenInfo { role: Role::Machine, workspace, name, .. } => Ok((workspace, name)),
        _ => Err(Denied::Invalid(format!("{name:?} is a token, not a machine that has logged in"))),
    }
}

fn all_machines(state: &State, workspace: Option<&str>) -> Result<BTreeSet<Key>, Denied> {
    let live = state.tokens.values().filter(|it| it.role == Role::Machine && it.revoked.is_none());
    let wanted = live.filter(|it| workspace.is_none_or(|wanted| wanted == it.workspace));
    let keys = BTreeSet::from_iter(wanted.map(|it| (it.workspace.clone(), it.name.clone())));
    only_one(keys.iter().map(|(workspace, _)| workspace.clone()).collect())?;
    Ok(keys)
}

/// By name and not by token, since receivers that decide at the same moment can give one out twice.
fn change_machines(
    state: &mut State,
    chosen: &BTreeSet<Key>,
    change: impl Fn(&mut TokenInfo),
) -> Vec<TokenInfo> {
    let mut changed = Vec::new();
    for holder in state.tokens.values_mut().filter(|holder| holder.role == Role::Machine) {
        if chosen.contains(&(holder.workspace.clone(), holder.name.clone())) {
            change(holder);
            changed.push(holder.clone());
        }
    }
    changed.sort_by(|a, b| a.name.cmp(&b.name));
    changed
}
