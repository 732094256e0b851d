//! The project that a session began in, in the form in which it may be saved and sent.

use serde::{Deserialize, Serialize};
use tokenledger_proto::Names;
use tokenledger_proto::records::Session;

use super::clean;
use crate::Checkout;
use crate::call::Word;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) name: Word,
    /// Under strict privacy the state holds no name either.
    pub(super) is_hashed: bool,
    id: String,
    is_repository: bool,
    /// Hashed, though not yet for strict privacy.
    remotes: Vec<String>,
    is_named_as_remote: bool,
}

impl Place {
    pub(super) fn of(checkout: Checkout, names: &Names) -> Self {
        Self {
            name: names.name(&clean::name(&checkout.name)).into(),
            is_hashed: names.is_strict(),
            is_repository: checkout.is_repository,
            remotes: checkout.remote_ids(),
            is_named_as_remote: checkout.is_named_as_remote(),
            id: checkout.id,
        }
    }

    /// For one that was saved before strict privacy was chosen.
    pub(super) fn apply_privacy(&mut self, names: &Names) {
        if names.is_strict() && !self.is_hashed {
            (self.name, self.is_hashed) = (names.name(&self.name).into(), true);
        }
    }

    pub(super) fn set_on(&self, record: &mut Session, names: &Names) {
        record.project = self.name.to_string();
        record.checkout.clone_from(&self.id);
        record.is_repository = self.is_repository;
        record.remotes = Vec::from_iter(self.remotes.iter().map(|id| names.name(id))).join(",");
        record.is_named_as_remote = self.is_named_as_remote;
    }
}
