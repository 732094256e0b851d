//! Which account a Claude folder was signed in to, and when. Most transcripts do not say, and
//! `.claude.json` has only the present one, so each look at it is remembered.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};
use tokenledger_proto::account::stored_id;

use super::account::signed_in_account;
use super::discovery::{COWORK, claude_dir_of, claude_dirs_of, is_coworks, is_uuid, session_id};
use super::line::Line;
use super::meter;
use crate::Options;
use crate::discover::{Stamp, Transcript, path_key};

const VERSION: u32 = 1;

/// Times are Unix milliseconds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SignIns {
    /// Each account with the time of the switch to it. The first also stands for all that is older.
    accounts: Vec<(i64, String)>,
    last_seen: i64,
}

impl SignIns {
    /// Looks at `claude_dir` now. With `saves`, what it sees is kept in `exporter_dir`.
    pub(super) fn observe(claude_dir: &Path, exporter_dir: &Path, saves: bool) -> Self {
        let path = exporter_dir.join("sign-ins").join(format!("{:016x}", dir_key(claude_dir)));
        let mut known: Self = versioned::read_if_sound(&path, VERSION).unwrap_or_default();
        let (now, account) = (Timestamp::now().as_millisecond(), signed_in_account(claude_dir));
        if account.is_empty() {
            return known;
        }
        let is_new = known.accounts.last().is_none_or(|(_, last)| *last != account);
        if is_new {
            let since = match known.accounts.is_empty() {
                true => 0,
                false => login_time(claude_dir, known.last_seen, now).unwrap_or(known.last_seen),
            };
            known.accounts.push((since, account));
        }
        known.last_seen = now;
        // The next look tries again.
        let _ = saves.then(|| known.save(&path, is_new));
        known
    }

    fn save(&self, path: &Path, must_last: bool) -> io::Result<()> {
        durable::create_dir(durable::dir_of(path))?;
        let replace = if must_last { durable::replace } else { durable::replace_unsynced };
        replace(path, &[&versioned::encode(VERSION, self)?])
    }

    pub(super) fn at(&self, time_ms: i64) -> &str {
        let began = self.accounts.iter().rfind(|(since, _)| *since <= time_ms);
        began.or(self.accounts.first()).map_or("", |(_, account)| account)
    }

    pub(super) fn has_switched(&self) -> bool {
        self.accounts.len() > 1
    }

    pub(super) fn has_switched_within(&self, after_ms: i64, until_ms: i64) -> bool {
        self.accounts.iter().skip(1).any(|(since, _)| after_ms < *since && *since <= until_ms)
    }
}

/// When the user signed in between two looks: at the last `/login` in the client's list of typed
/// lines, or else when it last wrote its credentials. That file is never opened.
fn login_time(claude_dir: &Path, after: i64, until: i64) -> Option<i64> {
    let is_between = |time: &i64| (after..=until).contains(time);
    let history = File::open(claude_dir.join("history.jsonl")).into_iter();
    let lines = history.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
    let login = |bytes: Vec<u8>| {
        let line = Line::parse(&bytes).ok()?;
        let time = line.timestamp.time().filter(|_| line.get("display").text().trim() == "/login");
        time.map(Timestamp::as_millisecond)
    };
    lines.filter_map(login).filter(is_between).max().or_else(|| {
        let credentials = fs::metadata(claude_dir.join(".credentials.json")).ok()?;
        Some(Stamp::of(&credentials).modified().as_millisecond()).filter(is_between)
    })
}

/// Looks at each Claude folder once in a pass.
#[derive(Default)]
pub(crate) struct SignInCache {
    saves: bool,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    dirs_by_root: HashMap<u64, Vec<PathBuf>>,
    by_dir: HashMap<PathBuf, Arc<SignIns>>,
}

impl SignInCache {
    pub(crate) fn new(saves: bool) -> Self {
        Self { saves, ..Self::default() }
    }

    pub(super) fn of(&self, transcript: &Transcript, options: &Options) -> Arc<SignIns> {
        let (path, dirs) = (&transcript.path, &options.claude_dirs);
        if is_coworks(path) {
            let accounts = vec![(0, tasks_account(path, dirs))];
            return SignIns { accounts, last_seen: 0 }.into();
        }
        let mut seen = self.seen.lock().expect("no panic while locked");
        let Seen { dirs_by_root, by_dir } = &mut *seen;
        let holders = dirs_by_root.entry(transcript.root).or_insert_with(|| {
            claude_dirs_of(path, dirs).into_iter().map(Path::to_owned).collect()
        });
        let Some(dir) = writer(path, holders, &options.dir) else { return Arc::default() };
        let observe = || SignIns::observe(dir, &options.dir, self.saves).into();
        Arc::clone(by_dir.entry(dir.clone()).or_insert_with(observe))
    }
}

/// Accounts' folders can share their transcripts through a link. A session's own is the one whose
/// status line it ran, or else the one in which the client keeps its other files.
fn writer<'a>(
    transcript: &Path,
    holders: &'a [PathBuf],
    exporter_dir: &Path,
) -> Option<&'a PathBuf> {
    if holders.len() < 2 {
        return holders.first();
    }
    let session = session_id(transcript);
    let noted = meter::noted_dir(exporter_dir, &session);
    let has_files = |dir: &&PathBuf| {
        ["session-env", "file-history"].iter().any(|kind| dir.join(kind).join(&*session).exists())
    };
    let by_status_line = holders.iter().find(|dir| Some(dir_key(dir)) == noted);
    by_status_line.or_else(|| holders.iter().find(has_files)).or(holders.first())
}

pub(super) fn dir_key(claude_dir: &Path) -> u64 {
    path_key(&claude_dir.canonicalize().unwrap_or_else(|_| claude_dir.to_owned()))
}

/// That of a Cowork task's own folder, or else the one whose id is among the folders above it. Those
/// begin with the account's.
fn tasks_account(transcript: &Path, dirs: &[PathBuf]) -> String {
    let own = claude_dir_of(transcript, &[]).map(signed_in_account).filter(|id| !id.is_empty());
    let is_above =
        |id: &String| transcript.iter().any(|name| stored_id(&name.to_string_lossy()) == *id);
    own.or_else(|| dirs.iter().map(|dir| signed_in_account(dir)).find(is_above)).unwrap_or_else(
        || {
            let first =
                transcript.iter().skip_while(|name| *name != COWORK).nth(1).unwrap_or_default();
            Some(first.to_string_lossy())
                .filter(|name| is_uuid(name))
                .map(|id| stored_id(&id))
                .unwrap_or_default()
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_is_dated_by_the_login_or_else_by_the_last_look() {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        let look = |id: &str| {
            fs::write(
                dir.join(".claude.json"),
                format!(r#"{{"oauthAccount":{{"accountUuid":"{id}"}}}}"#),
            )
            .unwrap();
            std::thread::sleep(std::time::Duration::from_millis(5));
            SignIns::observe(dir, dir, true)
        };
        let first = look("own").last_seen;
        let second = look("work").last_seen;
        let history = format!("{{\"display\":\"/login \",\"timestamp\":{}}}\r\n", second + 3);
        fs::write(dir.join("history.jsonl"), history).unwrap();
        let known = look("own");
        let found = [1, first - 1, first, second + 2, second + 3].map(|time| known.at(time));
        assert_eq!(found, ["own", "own", "work", "work", "own"].map(stored_id));
    }
}
