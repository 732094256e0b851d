//! Finds the Claude accounts in a request's records, and notes those that a workspace refuses.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tokenledger_access::{AccountCheck, Accounts, Cause, Mismatch};
use tokenledger_ingest::normalise::is_claude_codes;
use tokenledger_ingest::otlp::{Attributes, Item};
use tokenledger_proto::account::is_stored_id;
use tokenledger_rows::{Batch, MachineRow, RowOrigin};

/// The accounts that one request's records name.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) accounts: Accounts,
    /// Why some of a relay's records were left out. Their accounts are not among the others.
    pub(crate) objections: BTreeSet<Cause>,
}

impl Seen {
    /// A relay's batch holds many people's records, so a stranger's costs only itself. Any other
    /// sender's is judged as a whole.
    pub(crate) fn admit(
        &mut self,
        check: &AccountCheck,
        resource: &Attributes<'_>,
        item: &Item<'_>,
    ) -> Result<(), &'static str> {
        if check.is_relay() {
            let mut its = Accounts::default();
            note_account(check, resource, item, &mut its);
            its.ids.retain(|id| !self.accounts.ids.contains(id));
            its.emails.retain(|email| !self.accounts.emails.contains(email));
            if let Some(cause) = check.objection(&its) {
                self.objections.insert(cause);
                return Err(cause.of_record());
            }
        }
        note_account(check, resource, item, &mut self.accounts);
        Ok(())
    }
}

/// Adds the account that one record names, if the workspace cares.
fn note_account(
    check: &AccountCheck,
    resource: &Attributes<'_>,
    item: &Item<'_>,
    seen: &mut Accounts,
) {
    let note = |key, seen: &mut BTreeSet<String>| {
        for text in [item.attributes().text(key), resource.text(key)] {
            // What has waited on its sender's disk has a stored id, and declares its account in a header.
            if !text.trim().is_empty() && !is_stored_id(text) && !seen.contains(text) {
                seen.insert(text.to_owned());
            }
        }
    };
    if check.needs_ids() {
        note("user.account_uuid", &mut seen.ids);
    }
    if check.needs_emails() && is_claude_codes(resource, item) {
        note("user.email", &mut seen.emails);
    }
}

/// One row an hour, however often the machine tries.
pub(crate) fn note_refusal(
    Mismatch { workspace, machine, reason, .. }: &Mismatch,
    batch: &mut Batch,
) {
    let now = Timestamp::now();
    let key = format!("{reason}/{}/{machine}", now.as_second() / 3600);
    let received_micros = now.as_microsecond().unsigned_abs();
    let owner = RowOrigin { workspace, machine, received_micros, is_copy: false };
    let row =
        MachineRow { reason: (*reason).into(), ..MachineRow::seen(owner, "refusal", key, now) };
    batch.push(&row);
}
