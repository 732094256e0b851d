//! Holds the ids in telemetry to the exporter's rule, except those that a ledger has from before
//! it did. A resend of one of those must meet its row, or its deletion.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use tokenledger_proto::safe_id;
use tokenledger_rows::Key;
use xxhash_rust::xxh3::xxh3_64;

use super::{Context, Rejection, checks};

/// The XXH3 hashes of the stored ids that do not look like ids.
pub type EarlierIds = Arc<HashSet<u64>>;

#[derive(Default)]
pub(super) struct Ids {
    pub(super) earlier: Option<EarlierIds>,
    pub(super) has_hashed: Cell<bool>,
}

impl Context<'_> {
    /// A request's or a session's id, as it is stored for a record of that `time`.
    pub(super) fn id<'t>(
        &self,
        name: &str,
        text: &'t str,
        time: Timestamp,
    ) -> Result<Cow<'t, str>, Rejection> {
        let id = safe_id(checks::id(name, text)?);
        if id == text || self.is_earlier(text, time) {
            return Ok(text.into());
        }
        self.ids.has_hashed.set(true);
        Ok(id)
    }

    fn is_earlier(&self, text: &str, time: Timestamp) -> bool {
        let is_deleted =
            self.policy.rules.deleted.get(self.owner.workspace).is_some_and(|deleted| {
                let session = Key::session(text, time.as_millisecond());
                let keys = [Key::request(text), Key::event("api_error", text, 0), session];
                keys.iter().any(|key| deleted.covers(key))
            });
        let hash = xxh3_64(text.as_bytes());
        is_deleted || self.ids.earlier.as_ref().is_some_and(|earlier| earlier.contains(&hash))
    }
}
