//! What a session's row says of its repository, its accounts, its people and who paid.
//! `0009_attribution.sql`, `0013_people.sql` and `0014_agents.sql` explain the columns.

use std::collections::BTreeMap;

use jiff::Timestamp;

pub type CheckoutClaim = (u8, bool, i64, String, String, Vec<String>, bool);

/// The default loses every merge, and its methods merge as the store does.
#[derive(Debug, Default)]
pub struct Whose {
    pub checkout: CheckoutClaim,
    pub payers: BTreeMap<i64, String>,
    pub accounts: BTreeMap<String, i64>,
    pub signs: u8,
    pub people: BTreeMap<String, i64>,
    pub sender: String,
}

impl Whose {
    pub const SIGNED_IN_TELEMETRY: u8 = 1;
    pub const READ_THE_METER: u8 = 2;

    pub fn claim(&mut self, checkout: CheckoutClaim) {
        self.checkout = checkout.max(std::mem::take(&mut self.checkout));
    }

    pub fn note_account(&mut self, account: &str, time: Timestamp) {
        if !account.is_empty() {
            let first = self.accounts.entry(account.to_owned()).or_insert(i64::MAX);
            *first = time.as_millisecond().min(*first);
        }
    }

    pub fn note_person(&mut self, person: &str, account: &str, received_micros: u64) {
        // Of one request's records, the first comes first.
        let received = received_micros as i64 + self.people.len() as i64;
        self.people.entry(format!("{person}/{account}")).or_insert(received);
    }

    /// The first report stands, since a later reading of the transcript can only guess the account.
    pub fn note_payer(
        &mut self,
        time: Timestamp,
        received_micros: u64,
        [billing, provider, account]: [&str; 3],
    ) {
        let payer = format!("{received_micros:020}/{billing}/{provider}/{account}");
        let known = self.payers.entry(time.as_millisecond()).or_insert_with(|| payer.clone());
        *known = payer.min(std::mem::take(known));
        self.note_account(account, time);
    }
}
