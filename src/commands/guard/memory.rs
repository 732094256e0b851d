//! What the guard has asked in a session, and what came of it.
//!
//! Parallel calls each run a guard, so a session's file is only ever added to, a line at a time.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::Home;
use tokenledger_files::durable;
use xxhash_rust::xxh3::xxh3_64;

use super::concern::Consent;

const VERSION: u32 = 1;
/// By then Claude Code has deleted the session, unless it was told to keep it longer.
const FORGET_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) struct Memory {
    path: PathBuf,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    entry: Entry,
}

/// Ids are kept as hashes.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Asked { call: u64, about: Vec<Consent> },
    Agreed(Vec<Consent>),
    Refused { prompt: u64 },
    Warned,
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}

impl Memory {
    /// A line that cannot be read is passed over, which at worst has the guard ask again.
    pub(super) fn of(home: &Home, session_id: &str) -> Self {
        let path = home.state.join("guard").join(format!("{:016x}", hash(session_id)));
        let bytes = fs::read(&path).unwrap_or_default();
        let lines = bytes.split(|byte| *byte == b'\n');
        let lines = lines.filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        let entries = lines.filter(|line| line.version <= VERSION).map(|line| line.entry).collect();
        Self { path, entries }
    }

    pub(super) fn consents(&self) -> Vec<Consent> {
        let agreed = self.entries.iter().filter_map(|entry| match entry {
            Entry::Agreed(consents) => Some(consents),
            _ => None,
        });
        agreed.flatten().cloned().collect()
    }

    pub(super) fn asked(&self, call_id: &str, about: Vec<Consent>) -> Result<()> {
        self.add(Entry::Asked { call: hash(call_id), about })
    }

    /// If the guard asked about this call, the answer was yes.
    pub(super) fn ran(&self, call_id: &str) -> Result<()> {
        let asked = self.entries.iter().rev().find_map(|entry| match entry {
            Entry::Asked { call, about } if *call == hash(call_id) => Some(about),
            _ => None,
        });
        let agreed = asked.filter(|_| !call_id.is_empty());
        agreed.map_or(Ok(()), |about| self.add(Entry::Agreed(about.clone())))
    }

    /// Notes a refusal, and returns how many this prompt had before.
    pub(super) fn refused(&self, prompt_id: &str) -> Result<usize> {
        let refusal = Entry::Refused { prompt: hash(prompt_id) };
        let earlier = self.entries.iter().filter(|entry| **entry == refusal).count();
        self.add(refusal).map(|()| earlier)
    }

    pub(super) fn is_first_warning(&self) -> Result<bool> {
        match self.entries.contains(&Entry::Warned) {
            true => Ok(false),
            false => self.add(Entry::Warned).map(|()| true),
        }
    }

    fn add(&self, entry: Entry) -> Result<()> {
        // The break comes first, so that a line that was cut short spoils no other.
        let line = format!("\n{}", serde_json::to_string(&Line { version: VERSION, entry })?);
        let append = || {
            if self.entries.is_empty() {
                durable::create_dir(durable::dir_of(&self.path))?;
                forget_old_sessions(durable::dir_of(&self.path));
            }
            fs::File::options()
                .create(true)
                .append(true)
                .open(&self.path)?
                .write_all(line.as_bytes())
        };
        append().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn forget_old_sessions(dir: &Path) {
    for file in fs::read_dir(dir).into_iter().flatten().flatten() {
        let age =
            file.metadata().and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_some_and(|age| age > FORGET_AFTER) {
            let _ = fs::remove_file(file.path());
        }
    }
}
