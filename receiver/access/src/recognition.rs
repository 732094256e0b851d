//! Knows a machine that has been here before, by its earlier token, its key or its name.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_store::Query;
use tokenledger_store::decisions::check_ins::Token;

use super::api::{Role, TokenInfo};
use super::secrets::token_hash;
use super::state::{Candidate, Code, Offer, State};
use super::{Access, Denied};

/// A machine that is about to join a workspace, and what the ledger knows of it there.
pub(super) struct Past {
    pub(super) candidate: Candidate,
    pub(super) workspace: String,
    /// Those that it has checked in under. They tell a machine whose token was issued with no key.
    names: BTreeSet<String>,
}

impl Access {
    pub(super) async fn past(
        &self,
        candidate: &Candidate,
        workspace: &str,
    ) -> Result<Past, Denied> {
        let mut names = BTreeSet::new();
        if !candidate.key_hash.is_empty() {
            let rules = self.maintenance.rules();
            for place in self.store.places(&candidate.key_hash).await? {
                if place.workspace == workspace && place.token == Token::Machine {
                    let now = rules.current_name(workspace, &place.machine, Timestamp::UNIX_EPOCH);
                    names.extend([now.to_owned(), place.machine.clone()]);
                }
            }
        }
        Ok(Past { candidate: candidate.clone(), workspace: workspace.to_owned(), names })
    }

    /// The names that a team's machine may not choose. A first binding, to `person` now or to anyone
    /// later, covers the past. So they would show it another machine's usage that is nobody's yet,
    /// or what a relay reports of a colleague's machine from now on.
    pub(super) async fn reserved_names(
        &self,
        past: &Past,
        person: &str,
    ) -> Result<BTreeSet<String>, Denied> {
        #[derive(Deserialize)]
        struct Row {
            machine: String,
        }

        let state = self.registry.state();
        let live = past.live_token(&state);
        if state.team(&past.workspace).is_err() {
            return Ok(BTreeSet::new());
        }
        self.store.catch_up().await?;
        let select = Query::new(
            "SELECT machine FROM resolved_usage FINAL WHERE workspace = {workspace:String} \
             AND grain = 'quarter' AND is_live AND startsWith(machine, {name:String}) GROUP BY machine \
             HAVING max(person = '') OR 2 * sumIf(calls, person = {person:String}) < sum(calls)",
        );
        let select = select.bind("workspace", &past.workspace).bind("name", &past.candidate.name);
        let person = live.filter(|_| person.is_empty()).map_or(person, |live| &live.person);
        let used: Vec<Row> = self.store.rows(select.bind("person", person)).await?;
        let is_its_own =
            |name: &String| past.names.contains(name) || live.is_some_and(|it| it.name == *name);
        Ok(used.into_iter().map(|row| row.machine).filter(|name| !is_its_own(name)).collect())
    }
}

impl Past {
    fn previous_token<'a>(&self, state: &'a State) -> Option<&'a TokenInfo> {
        let holder = state.tokens.get(self.candidate.previous_token_hash.as_ref()?)?;
        Some(holder).filter(|holder| self.is_machine_here(holder))
    }

    fn is_machine_here(&self, holder: &TokenInfo) -> bool {
        holder.role == Role::Machine && holder.workspace == self.workspace
    }

    /// The good token that it has shown, which is the only proof of which machine it is.
    pub(super) fn live_token<'a>(&self, state: &'a State) -> Option<&'a TokenInfo> {
        self.previous_token(state).filter(|holder| holder.revoked.is_none())
    }

    /// The newest token that seems to have been this machine's.
    pub(super) fn last_token<'a>(&self, state: &'a State) -> Option<&'a TokenInfo> {
        let Candidate { key_hash, name, .. } = &self.candidate;
        let seems_its = |holder: &&TokenInfo| {
            if !key_hash.is_empty() && !holder.key_hash.is_empty() {
                return holder.key_hash == *key_hash;
            }
            self.names.contains(&holder.name) || (holder.revoked.is_some() && holder.name == *name)
        };
        let machines = state.tokens.values().filter(|holder| self.is_machine_here(holder));
        let all = machines.filter(seems_its).chain(self.previous_token(state));
        self.live_token(state).or_else(|| all.max_by_key(|holder| holder.created))
    }

    pub(super) fn is_barred(&self, offer: &Offer) -> bool {
        let Candidate { previous_token_hash, key_hash, name, .. } = &self.candidate;
        let names = self.names.iter().chain([name]).map(|name| name_mark(name));
        let mut marks = names.chain(previous_token_hash.clone()).chain([key_hash.clone()]);
        marks.any(|mark| offer.barred.contains(&mark))
    }
}

/// Revokes the tokens that are `chosen`, and bars their machines from their workspace's open
/// invitations. A machine's marks are the hashes of its token, its key and its name.
pub(super) fn revoke_for_good(state: &mut State, chosen: impl Fn(&TokenInfo) -> bool) {
    for (hash, holder) in state.tokens.iter_mut().filter(|(_, holder)| chosen(holder)) {
        holder.revoked.get_or_insert_with(Timestamp::now);
        let marks = [hash.clone(), holder.key_hash.clone(), name_mark(&holder.name)];
        for offer in state.codes.values_mut().filter_map(Code::offer_mut) {
            if holder.role == Role::Machine && offer.workspace == holder.workspace {
                offer.barred.extend(marks.iter().filter(|mark| !mark.is_empty()).cloned());
            }
        }
    }
}

fn name_mark(name: &str) -> String {
    token_hash(&format!("name {}", name.to_lowercase()))
}
