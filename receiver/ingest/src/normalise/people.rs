//! In a team, turns the address that a sender gives into a person. The address goes no further.

use std::collections::HashMap;
use std::sync::Arc;

use tokenledger_proto::account::{email_hash, person_id, stored_id};
use tokenledger_proto::attribution::Dimension;
use tokenledger_rows::{DeletedKeys, Key};

use super::is_claude_codes;
use crate::otlp::{Attributes, Item};

const ADDRESS: &str = "user.email";
/// A request can name any number of addresses.
const MAX_REMEMBERED: usize = 10_000;

/// What a team's upload needs for that.
#[derive(Clone)]
pub struct Team {
    pub salt: String,
    /// The person whose address an exporter declared, if it declared just one.
    pub declared: Option<String>,
}

pub(super) struct People<'a> {
    team: &'a Team,
    deleted: Option<Arc<DeletedKeys>>,
    by_address: HashMap<String, String>,
}

impl<'a> People<'a> {
    pub(super) fn new(team: &'a Team, deleted: Option<Arc<DeletedKeys>>) -> Self {
        Self { team, deleted, by_address: HashMap::new() }
    }

    /// Who was signed in where `item` was made. Another program's `user.email` may be a customer's.
    pub(super) fn of(&mut self, resource: &Attributes<'_>, item: &Item<'_>) -> Option<String> {
        let addresses = [item.attributes().text(ADDRESS), resource.text(ADDRESS)];
        match addresses.into_iter().find(|text| text.contains('@')) {
            Some(address) if is_claude_codes(resource, item) => Some(self.hashed(address)),
            _ => self.team.declared.clone(),
        }
    }

    /// Whether `item` has the `person`, the account or the owner of someone whom an owner has deleted.
    pub(super) fn is_deleted(
        &mut self,
        person: Option<&str>,
        resource: &Attributes<'_>,
        item: &Item<'_>,
    ) -> bool {
        let Some(deleted) = self.deleted.clone() else { return false };
        let keys = [Dimension::Owner.attribute(), Dimension::Owner.name(), "enduser.id"];
        let named =
            keys.into_iter().flat_map(|key| [item.attributes().text(key), resource.text(key)]);
        let owners = named.filter(|text| text.contains('@')).map(|address| self.hashed(address));
        // Someone else may share the account.
        let account = || stored_id(item.attributes().text("user.account_uuid"));
        owners
            .chain([person.map_or_else(account, str::to_owned)])
            .any(|id| deleted.covers(&Key::person(&id)))
    }

    fn hashed(&mut self, address: &str) -> String {
        if let Some(known) = self.by_address.get(address) {
            return known.clone();
        }
        let person = person_id(&email_hash(&self.team.salt, address));
        if self.by_address.len() < MAX_REMEMBERED {
            self.by_address.insert(address.to_owned(), person.clone());
        }
        person
    }
}
