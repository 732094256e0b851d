//! Reads the evidence of a session's repository, account and payer.

use std::collections::HashMap;

use jiff::Timestamp;
use tokenledger_proto::account::stored_id;
use tokenledger_proto::records::Session;
use tokenledger_proto::repository::{MAX_REMOTES, remote_address, remote_id};
use tokenledger_proto::{Names, last_component};
use tokenledger_rows::{Batch, CheckoutClaim, RowOrigin, SessionRow, Whose};

use super::checks::{self, label};
use super::{Context, Rejection, accounts};
use crate::otlp::Attributes;

/// Of two reports of one moment the earlier received stands, and a copy counts as far later.
const COPY_DELAY_MICROS: u64 = 1 << 60;
/// In `o_account`.
pub(super) const SIGNED_OUT: &str = "-";
/// Stands for the remote's URL in what has waited on its sender's disk.
pub(super) const REMOTE_ID: &str = "tokenledger.remote_id";

/// Gathers one row per session from the many records that a batch holds of it.
#[derive(Default)]
pub(super) struct Evidence(HashMap<(String, String), (Timestamp, Whose)>);

impl Evidence {
    /// `machine` is empty for telemetry, which makes no claim on a session.
    fn of(&mut self, (session_id, machine): (&str, &str), time: Timestamp) -> &mut Whose {
        let (last, whose) = self.0.entry((session_id.into(), machine.into())).or_default();
        *last = time.max(*last);
        whose
    }

    pub(super) fn note_session(
        &mut self,
        context: Context<'_>,
        (record, sender): (&Session, &str),
    ) -> Result<(), Rejection> {
        let session_id = checks::id("session.id", &record.session_id)?;
        if session_id.is_empty() {
            return Err("session.id is missing".into());
        }
        let whose = self.of((session_id, context.owner.machine), record.time);
        if !record.project.is_empty() {
            let remotes = record.remotes.split(',').map(String::from).collect();
            whose.claim(context.checkout((
                2 + u8::from(record.is_repository),
                true,
                -record.time.as_millisecond(),
                record.project.clone(),
                record.checkout.clone(),
                remotes,
                record.is_named_as_remote,
            )));
        }
        let account = accounts::named_by(sender, &record.account);
        let payer = [billing(&record.billing), label(&record.provider), &account];
        let received =
            context.owner.received_micros + u64::from(record.is_copy) * COPY_DELAY_MICROS;
        whose.note_payer(record.time, received, payer);
        Ok(())
    }

    pub(super) fn note_sender(&mut self, session_id: &str, time: Timestamp, sender: &str) {
        if !session_id.is_empty() {
            sender.clone_into(&mut self.of((session_id, ""), time).sender);
        }
    }

    /// What has no session still tells which accounts there are.
    pub(super) fn note_account(
        &mut self,
        session: (&str, &str),
        time: Timestamp,
        account: &str,
        signs: u8,
    ) {
        if !account.is_empty() || (signs != 0 && !session.0.is_empty()) {
            let whose = self.of(session, time);
            whose.note_account(account, time);
            whose.signs |= signs;
        }
    }

    /// Notes who was signed in when a record was made, and to which account. An empty `person` is nobody.
    pub(super) fn note_person(
        &mut self,
        context: Context<'_>,
        (session_id, time, attributes): (&str, Timestamp, &Attributes<'_>),
        person: &str,
    ) {
        let ids = ["user.account_uuid", "account.id"].map(|key| attributes.text(key));
        let account = stored_id(ids.into_iter().max().unwrap_or_default());
        if !(session_id.is_empty() && account.is_empty()) {
            let received = context.owner.received_micros;
            self.of((session_id, ""), time).note_person(person, &account, received);
        }
    }

    /// Notes what one of Claude Code's events says, and gives its `o_account`.
    pub(super) fn note_event(
        &mut self,
        context: Context<'_>,
        (session_id, time): (&str, Timestamp),
        attributes: &Attributes<'_>,
    ) -> String {
        let account = stored_id(attributes.text("user.account_uuid"));
        if !account.is_empty() {
            self.note_account((session_id, ""), time, &account, Whose::SIGNED_IN_TELEMETRY);
        }
        if let Some(name) = context.repository(attributes).filter(|_| !session_id.is_empty()) {
            let address = remote_address(context.either(attributes, "vcs.repository.url.full"));
            let hashed = Some(context.either(attributes, REMOTE_ID)).filter(|id| !id.is_empty());
            let remote = address.as_deref().map(remote_id).or(hashed.map(String::from));
            let remotes = Vec::from_iter(remote);
            let claim =
                (1, true, -time.as_millisecond(), name.into(), String::new(), remotes, true);
            self.of((session_id, ""), time).claim(context.checkout(claim));
        }
        // A setting can leave out the account's id, but not all that a login adds.
        let has = |key| attributes.get(key).is_some();
        let is_signed_out = has("user.id")
            && !["user.email", "user.account_id", "organization.id"].into_iter().any(has);
        if account.is_empty() && is_signed_out { SIGNED_OUT.into() } else { account }
    }

    pub(super) fn write(self, owner: RowOrigin<'_>, batch: &mut Batch) {
        for ((session_id, machine), (time, whose)) in self.0 {
            let owner =
                RowOrigin { machine: if session_id.is_empty() { "" } else { &machine }, ..owner };
            batch.push(&SessionRow { whose, ..SessionRow::new(owner, &session_id, time, time) });
        }
    }
}

fn billing(text: &str) -> &str {
    if matches!(text, "subscription" | "metered") { text } else { "" }
}

/// Holds a stored entry of `payers` to the rules of the record that it came from.
pub(super) fn checked_payer(payer: &str) -> Option<String> {
    let [received, kind, provider, account] = Vec::from_iter(payer.split('/'))[..] else {
        return None;
    };
    let received: u64 = received.parse().ok()?;
    Some(format!(
        "{received:020}/{}/{}/{}",
        billing(kind),
        label(provider),
        accounts::checked(account)
    ))
}

impl<'a> Context<'a> {
    fn either<'t>(self, record: &'t Attributes<'_>, key: &str) -> &'t str
    where
        'a: 't,
    {
        Some(record.text(key))
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| self.resource.text(key))
    }

    /// The repository's name, as telemetry gives it. What names no machine may be a strict one's.
    pub(super) fn repository<'t>(self, record: &'t Attributes<'_>) -> Option<&'t str>
    where
        'a: 't,
    {
        let (policy, owner) = (self.policy, self.owner);
        let may_be_private = owner.machine.is_empty()
            && !policy.names.is_strict()
            && policy.rules.strict.iter().any(|(workspace, _)| workspace == owner.workspace);
        Some(last_component(self.either(record, "vcs.repository.name").trim()))
            .filter(|name| !name.is_empty() && !may_be_private)
    }

    /// Keeps only a name and hashes, since anything else could be a path or an address.
    pub(super) fn checkout(
        self,
        (rank, is_fresh, time, name, id, mut remotes, is_named): CheckoutClaim,
    ) -> CheckoutClaim {
        let is_hex = |text: &str| {
            text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        };
        remotes.retain(|id| Names::is_hash(id) || id.strip_prefix("r-").is_some_and(is_hex));
        remotes.truncate(MAX_REMOTES);
        self.names(&mut remotes);
        let (name, id) =
            (self.name(last_component(&name)).into_owned(), Some(id).filter(|id| is_hex(id)));
        (rank.min(3), is_fresh, time, name, id.unwrap_or_default(), remotes, is_named)
    }
}
