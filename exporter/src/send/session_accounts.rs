//! Which account each session was on, so that the records of one can be kept from another's
//! workspace. The file has a line for each [`Session`] record, written before that is queued.

use std::collections::{BTreeSet, HashMap};
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::Path;

use tokenledger_files::read_text;
use tokenledger_proto::otlp::{LogRecord, SENDER};
use tokenledger_proto::records::Session;

use super::split;

/// Its name ends with the version of its format.
const FILE: &str = "session-accounts-1";

pub(crate) fn note(exporter_dir: &Path, sessions: &[Session]) -> io::Result<()> {
    // A line break comes first, so that a line which a crash cut short spoils no other.
    let line =
        |it: &Session| format!("\n{} {} {} .", it.session_id, it.time.as_millisecond(), it.account);
    let lines = String::from_iter(sessions.iter().filter(|it| !it.account.is_empty()).map(line));
    if lines.is_empty() {
        return Ok(());
    }
    let mut file = OpenOptions::new().create(true).append(true).open(exporter_dir.join(FILE))?;
    file.write_all(lines.as_bytes())?;
    file.sync_data()
}

#[derive(Default)]
pub(super) struct SessionAccounts {
    /// By session: (Unix milliseconds, account), in the order noted.
    sessions: HashMap<String, Vec<(u64, String)>>,
    pub(super) accounts: BTreeSet<String>,
}

impl SessionAccounts {
    pub(super) fn read(exporter_dir: &Path) -> io::Result<Self> {
        let mut known = Self::default();
        let text = read_text(&exporter_dir.join(FILE)).map_err(io::Error::other)?;
        for line in text.unwrap_or_default().lines() {
            if let [session, time, account, "."] = Vec::from_iter(line.split(' '))[..]
                && let Ok(time) = time.parse()
            {
                known.sessions.entry(session.into()).or_default().push((time, account.into()));
                known.accounts.insert(account.into());
            }
        }
        Ok(known)
    }

    /// The one that it names, or else its session's at its time. Empty if neither is known.
    pub(super) fn of<'a>(&'a self, record: &'a LogRecord) -> &'a str {
        let text = |key| split::text(record, key);
        // Another agent's account is no Claude account, which is all that a workspace can be kept to.
        if text(SENDER).is_some() {
            return "";
        }
        let of_session = || {
            let (noted, time) =
                (self.sessions.get(text("session.id")?)?, record.time_unix_nano / 1_000_000);
            let begun = noted.iter().rev().filter(|(since, _)| *since <= time);
            begun.max_by_key(|(since, _)| since).or(noted.first()).map(|(_, account)| &**account)
        };
        text("account.id").or_else(of_session).unwrap_or_default()
    }
}
