//! What the exporter last did, for its owner to look up. Nothing else depends on it.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_files::durable;

use crate::{Delivery, Destination, Options, SendError};

const FILE: &str = "status.json";
const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    version: u32,
    pub pid: u32,
    pub profile: Profile,
    /// Whether a watcher looks at every file in turn, for want of file events.
    pub is_polling: bool,
    /// Why a watcher still runs on earlier settings.
    pub settings_problem: Option<String>,
    pub saving_problem: Option<String>,
    pub sending_problem: Option<String>,
    pub last_accepted: Option<Timestamp>,
    /// Why the receiver dropped records, the last time that it did.
    pub last_rejection: Option<(Timestamp, String)>,
    /// Why it last put records off until later.
    pub waiting_reason: String,
}

/// The settings that decide what is sent, and where.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub endpoint: String,
    pub machine: String,
    pub claude_dirs: Vec<PathBuf>,
    pub is_strict: bool,
    pub titles: bool,
}

impl Profile {
    pub fn of(options: &Options, destination: &Destination) -> Self {
        let absolute = |dir: &PathBuf| std::path::absolute(dir).ok();
        Self {
            endpoint: destination.endpoint().to_owned(),
            machine: options.machine.clone(),
            claude_dirs: options.claude_dirs.iter().filter_map(absolute).collect(),
            is_strict: options.names.is_strict(),
            titles: options.titles,
        }
    }
}

impl Status {
    /// Empty if there is none to be read.
    pub fn read(exporter_dir: &Path) -> Self {
        let text = fs::read(exporter_dir.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    /// For a process that has just taken the folder.
    pub(crate) fn resume(options: &Options, destination: &Destination) -> Self {
        let Self { last_accepted, last_rejection, waiting_reason, .. } = Self::read(&options.dir);
        Self {
            version: VERSION,
            pid: std::process::id(),
            profile: Profile::of(options, destination),
            last_accepted,
            last_rejection,
            waiting_reason,
            ..Self::default()
        }
    }

    pub(crate) fn note_sending(&mut self, delivery: &Delivery, error: Option<&SendError>) {
        let now = Timestamp::now();
        if delivery.records > 0 {
            self.last_accepted = Some(now);
        }
        if delivery.rejected > 0 {
            self.last_rejection = Some((now, delivery.notices.join("; ")));
        }
        if delivery.waiting > 0 {
            self.waiting_reason = delivery.notices.join("; ");
        }
        self.sending_problem = error.map(SendError::to_string);
    }

    /// A full disk must not stop the sending that frees it, so a failure is only logged.
    pub(crate) fn write(&self, exporter_dir: &Path) {
        let write = || -> std::io::Result<()> {
            durable::replace_unsynced(&exporter_dir.join(FILE), &[&serde_json::to_vec(self)?])
        };
        if let Err(error) = write() {
            tracing::debug!("cannot write {FILE}: {error}");
        }
    }
}
