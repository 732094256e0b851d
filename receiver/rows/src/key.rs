//! The hash that names all the pieces of one row within a workspace, in Rust and in SQL.

use std::collections::HashMap;
use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

use super::Table;

/// Deletions are stored as these hashes, so they can never change.
impl Table {
    pub fn key_hash(self) -> &'static str {
        match self {
            Self::Sessions => "xxh3(concat('s', session_id))",
            Self::Requests => "xxh3(concat('r', request_id))",
            Self::Limits | Self::SessionEvents | Self::Timeline | Self::Machines => {
                "xxh3(concat('e', toString(kind), '/', key))"
            }
            Self::Errors => "xxh3(concat('eapi_error/', key))",
            Self::Notes => "xxh3(concat('enote/', key))",
            Self::Runs => "xxh3(concat('erun/', key))",
            Self::Alerts => "xxh3(concat('ealert/', key))",
            Self::Tools => "xxh3(concat('t', session_id, '/', toString(call_hash)))",
            Self::Metrics => {
                "xxh3(concat('m', toString(metric), '/', toString(series), '/', toString(start_ms), \
                 '/', toString(toUnixTimestamp64Milli(ts))))"
            }
        }
    }
}

/// A row's key, and the millisecond up to which it tells of anything.
pub struct Key {
    hash: u64,
    age_ms: i64,
}

impl Key {
    fn new(text: fmt::Arguments<'_>, age_ms: i64) -> Self {
        Self { hash: xxh3_64(text.to_string().as_bytes()), age_ms }
    }

    pub fn session(id: &str, last_ms: i64) -> Self {
        Self::new(format_args!("s{id}"), last_ms)
    }

    /// Of a person, or an account or a merge of theirs. No row has it: it keeps all of theirs out.
    pub fn person(id: &str) -> Self {
        Self::new(format_args!("p{id}"), 0)
    }

    /// Of what is noted about a deleted person's machine. Its name may later be another's.
    pub fn machine(name: &str, time_ms: i64) -> Self {
        Self::new(format_args!("pmachine/{name}"), time_ms)
    }

    pub fn request(id: &str) -> Self {
        Self::new(format_args!("r{id}"), 0)
    }

    pub fn event(kind: &str, key: &str, age_ms: i64) -> Self {
        Self::new(format_args!("e{kind}/{key}"), age_ms)
    }

    pub fn tool_call(session_id: &str, call_hash: u64) -> Self {
        Self::new(format_args!("t{session_id}/{call_hash}"), 0)
    }

    pub fn metric(metric: &str, series: u64, start_ms: u64, time_ms: i64) -> Self {
        Self::new(format_args!("m{metric}/{series}/{start_ms}/{time_ms}"), 0)
    }
}

/// The rows of one workspace that an owner has deleted.
#[derive(Debug, Default)]
pub struct DeletedKeys {
    /// Sorted.
    for_good: Vec<u64>,
    until_ms: HashMap<u64, i64>,
}

impl DeletedKeys {
    pub const FOR_GOOD: i64 = i64::MAX;

    pub fn covers(&self, key: &Key) -> bool {
        self.for_good.binary_search(&key.hash).is_ok()
            || self.until_ms.get(&key.hash).is_some_and(|until| key.age_ms <= *until)
    }
}

/// Each hash comes once.
impl FromIterator<(u64, i64)> for DeletedKeys {
    fn from_iter<I: IntoIterator<Item = (u64, i64)>>(keys: I) -> Self {
        let mut deleted = Self::default();
        for (hash, until_ms) in keys {
            match until_ms {
                Self::FOR_GOOD => deleted.for_good.push(hash),
                _ => drop(deleted.until_ms.insert(hash, until_ms)),
            }
        }
        deleted.for_good.sort_unstable();
        deleted
    }
}
