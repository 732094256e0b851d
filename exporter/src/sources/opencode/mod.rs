//! opencode. Its sessions are in a SQLite database, or before version 1.2 in a file for each object.

mod database;
mod files;
mod message;

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::sqlite::{LOG, log_of};
use super::{Kind, Source, recorder};
use crate::discover::{Root, Stamp};
use crate::env_var;
use crate::readers::Reading;

const NAME: &str = "opencode";
const DATA_HOME: &str = "XDG_DATA_HOME";
/// Names another database, in the data directory or elsewhere.
const DATABASE: &str = "OPENCODE_DB";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Opencode,
    usual_dirs: |home| {
        let data = env_var(DATA_HOME).map_or_else(|| home.join(".local/share"), PathBuf::from);
        let dir = data.join(NAME);
        let named = env_var(DATABASE).and_then(|file| Some(dir.join(file).parent()?.to_owned()));
        [dir.clone()].into_iter().chain(named.filter(|other| *other != dir)).collect()
    },
    variables: &[DATA_HOME, DATABASE],
    tools: "apply_patch bash batch codesearch edit glob grep invalid list lsp multiedit patch \
        plan_enter plan_exit question read shell skill subagent task todoread todowrite webfetch \
        websearch write",
};

struct Opencode;

impl Source for Opencode {
    fn roots(&self, dir: &Path) -> Vec<Root> {
        // Beside the database are whole copies of the user's repositories.
        vec![Root::flat(&Self, dir.to_owned()), Root::tree(&Self, dir.join("storage/message"))]
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let name = file.file_name()?.to_str()?;
        let database = name.strip_suffix(LOG).unwrap_or(name);
        let is_named =
            || env_var(DATABASE).is_some_and(|named| Path::new(&named).ends_with(database));
        match (database.starts_with(NAME) && database.ends_with(".db")) || is_named() {
            true => Some(file.with_file_name(database)),
            false => (is_message(&file) && !name.starts_with('.')).then_some(file),
        }
    }

    fn stamp(&self, transcript: &Path, metadata: &Metadata) -> Stamp {
        let own = Stamp::of(metadata);
        let log = (!is_message(transcript)).then(|| log_of(transcript).metadata().ok()).flatten();
        log.as_ref().map(Stamp::of).map_or(own, |log| Stamp {
            len: own.len + log.len,
            modified_ns: own.modified_ns.max(log.modified_ns),
            ..own
        })
    }

    fn read(&self, reading: &Reading<'_>, _: &mut Vec<u8>) -> io::Result<()> {
        let path = &reading.transcript.path;
        match path.extension() {
            _ if !is_message(path) => database::read(reading),
            Some(ending) if ending == "json" => files::read(reading),
            _ => recorder::read_unknown(NAME, reading),
        }
    }
}

/// Whether it is in `message/SESSION/`.
fn is_message(file: &Path) -> bool {
    file.ancestors().nth(2).is_some_and(|dir| dir.ends_with("storage/message"))
}
