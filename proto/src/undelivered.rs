//! Telemetry that waits on disk for its receiver: one [`Line`] of JSON for each upload. The recipes
//! in `otel-config/` write the same form.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Value;
use crate::account::{account_hash, email_hash, stored_id};
use crate::attribution::{Dimension, MAX_VALUE_BYTES, without_path};
use crate::resource::is_users_own;

pub const VERSION: u32 = 1;
/// Within the exporter's directory.
pub const DIR: &str = "undelivered";
/// The base URL of the relay through which a `tokenledger run` passes telemetry.
pub const RELAY_VARIABLE: &str = "TOKENLEDGER_RELAY";
/// The receiver behind that relay.
pub const RELAYED_VARIABLE: &str = "TOKENLEDGER_RELAYED_ENDPOINT";
/// The endpoint of the run above, if that is this home's own ledger.
pub const OWN_VARIABLE: &str = "TOKENLEDGER_OWN_ENDPOINT";

/// What the receiver reads of a resource, besides attribution.
const OF_RESOURCES: [&str; 9] = [
    "deployment.environment",
    "deployment.environment.name",
    "enduser.id",
    "gen_ai.agent.name",
    "host.name",
    "service.name",
    "service.version",
    "telemetry.sdk.language",
    "vcs.repository.name",
];

pub type Fields = BTreeMap<String, Scalar>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(String),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub version: u32,
    pub to: Address,
    /// The upload's [`crate::attribution::CONTEXT_HEADER`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub context: String,
    #[serde(default, skip_serializing_if = "Logins::is_empty")]
    pub logins: Logins,
    pub resource: Fields,
    pub records: Vec<Entry>,
}

/// Who was signed in to Claude Code, as the hashes that an exporter declares in its headers.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Logins {
    pub accounts: BTreeSet<String>,
    pub emails: BTreeSet<String>,
}

impl Logins {
    fn is_empty(&self) -> bool {
        self.accounts.is_empty() && self.emails.is_empty()
    }

    fn take_from(&mut self, fields: &mut Fields, salt: Option<&str>) {
        let text = |fields: &Fields, key| match fields.get(key) {
            Some(Scalar::Text(text)) if !text.is_empty() => Some(text.clone()),
            _ => None,
        };
        let (account, email) = (text(fields, "user.account_uuid"), text(fields, "user.email"));
        self.accounts.extend(salt.zip(account).map(|(salt, id)| account_hash(salt, &id)));
        self.emails.extend(salt.zip(email).map(|(salt, address)| email_hash(salt, &address)));
        for key in ["user.account_uuid", "user.account_id"] {
            let hashed = text(fields, key).map(|id| (key.into(), Scalar::Text(stored_id(&id))));
            fields.extend(hashed);
        }
        // Of these the receiver asks only whether they are there.
        if fields.remove("user.email").is_some() || fields.contains_key("organization.id") {
            fields.insert("organization.id".into(), Scalar::Bool(true));
        }
        fields.entry("user.id".into()).and_modify(|id| *id = Scalar::Bool(true));
    }
}

/// Where an upload was meant to go. All the lines of a file have the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Address {
    /// With no login and no query.
    pub endpoint: String,
    /// This home's ledger, on whichever port it listens later.
    pub is_own: bool,
    /// A token chooses the workspace. This is its [`token_id`], or empty.
    pub token_id: String,
}

/// A log record, a span or a point of a sum.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub kind: Kind,
    pub name: String,
    /// Unix nanoseconds, as text since JavaScript has no such numbers. A log record's start is the
    /// time at which it was observed.
    pub start: String,
    pub end: String,
    /// In hexadecimal.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub trace_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub span_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub parent_id: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cumulative: bool,
    pub attributes: Fields,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Log,
    Span,
    Point,
}

impl Line {
    pub fn new(to: Address, resource: Fields, records: Vec<Entry>) -> Self {
        Self { version: VERSION, to, resource, records, ..Self::default() }
    }

    /// No address or account id may wait on disk. `salt` is the workspace's, if the machine has it.
    pub fn without_logins(mut self, salt: Option<&str>) -> Self {
        // Another program's `user.email` may be a customer's.
        let is_claudes = self.records.iter().any(|entry| entry.name.starts_with("claude_code."));
        let all = self.records.iter_mut().map(|entry| &mut entry.attributes);
        for fields in all.chain([&mut self.resource]) {
            self.logins.take_from(fields, salt.filter(|_| is_claudes));
        }
        self
    }
}

impl Address {
    /// `endpoint` less what can hold a secret.
    pub fn plain(endpoint: &str) -> String {
        let endpoint = endpoint.trim().split(['?', '#']).next().unwrap_or_default();
        let (scheme, rest) = endpoint.split_once("://").unwrap_or(("http", endpoint));
        let host_end = rest.find('/').unwrap_or(rest.len());
        format!("{scheme}://{}", &rest[rest[..host_end].rfind('@').map_or(0, |at| at + 1)..])
    }
}

impl Scalar {
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Int(number) => Value::Int(*number),
            Self::Double(number) => Value::Double(*number),
            Self::Text(text) => text.as_str().into(),
        }
    }
}

/// Tells tokens apart, and cannot stand in for one. `authorization` is the header's value.
pub fn token_id(authorization: &str) -> String {
    let token = authorization.split_whitespace().last();
    token.map(|token| const_hex::encode(&Sha256::digest(token)[..8])).unwrap_or_default()
}

/// An attribute as it may wait on disk: short, and with no path.
pub fn field(key: &str, value: &Value<'_>) -> Option<(String, Scalar)> {
    let value = match value {
        _ if key.contains(['/', '\\']) => return None,
        Value::Text(text) => {
            let text = without_path(text.trim());
            // An id may be one byte longer than a name.
            Scalar::Text(text[..text.floor_char_boundary(MAX_VALUE_BYTES + 1)].to_owned())
        }
        Value::Int(number) => Scalar::Int(*number),
        Value::Double(number) if number.is_finite() => Scalar::Double(*number),
        Value::Bool(flag) => Scalar::Bool(*flag),
        _ => return None,
    };
    Some((key.to_owned(), value))
}

/// The same for an attribute of a resource, if the receiver would read it.
pub fn resource_field(key: &str, value: &Value<'_>) -> Option<(String, Scalar)> {
    let is_ours = key.starts_with("tokenledger.") || Dimension::named(key).is_some();
    field(key, value).filter(|_| is_ours || OF_RESOURCES.contains(&key) || is_users_own(key))
}

/// A variable of the environment, with the receiver in place of a run's relay. The relay ends with
/// its run, and is only for programs that cannot keep their telemetry themselves.
pub fn variable_past_relay(name: &str) -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let value = variable(name)?;
    let past = || {
        let rest = value.strip_prefix(&variable(RELAY_VARIABLE)?)?;
        Some(variable(RELAYED_VARIABLE)? + rest)
    };
    Some(past().unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_holds_no_secret() {
        assert_eq!(Address::plain("https://a:CANARY@b.test/x@y?key=CANARY"), "https://b.test/x@y");
        assert_eq!(Address::plain(" localhost:4318"), "http://localhost:4318");
        assert_eq!(token_id("Bearer  abc"), "ba7816bf8f01cfea");
        assert_eq!(token_id(""), "");
    }
}
