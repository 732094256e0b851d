//! pi. A session is a file of entries that form a tree, and every branch of it was paid for.

mod session;

use std::io;
use std::path::{Path, PathBuf};

use tokenledger_files::read_text;

use super::json::Raw;
use super::{Kind, Source, paths, recorder};
use crate::discover::Root;
use crate::env_var;
use crate::readers::Reading;

const NAME: &str = "pi";
const HOME: &str = "PI_CODING_AGENT_DIR";
const SESSION_DIR: &str = "PI_CODING_AGENT_SESSION_DIR";
const SESSIONS: &str = "sessions";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Pi,
    usual_dirs: |home| {
        let own = env_var(HOME).map_or_else(|| home.join(".pi/agent"), PathBuf::from);
        let own = paths::expand(own, home);
        let chosen = env_var(SESSION_DIR).map(PathBuf::from).or_else(|| dir_in_settings(&own));
        // Earlier sessions stay where they were.
        [own.join(SESSIONS)].into_iter().chain(chosen).collect()
    },
    variables: &[HOME, SESSION_DIR],
    tools: "bash edit find grep ls powershell read write",
};

/// A relative one is in each project, where it cannot be found.
fn dir_in_settings(own: &Path) -> Option<PathBuf> {
    let settings = read_text(&own.join("settings.json")).ok()??;
    let dir = PathBuf::from(&*Raw::whole(settings.as_bytes()).ok()?.get("sessionDir").text());
    (dir.is_absolute() || dir.starts_with("~")).then_some(dir)
}

struct Pi;

impl Source for Pi {
    /// pi's own folder has one for each project. One that the user chose has the files themselves.
    fn roots(&self, dir: &Path) -> Vec<Root> {
        match dir.ends_with(SESSIONS) {
            true => vec![Root::tree(&Self, dir.into())],
            false => vec![Root::flat(&Self, dir.into()), Root::tree(&Self, dir.join(SESSIONS))],
        }
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let name = file.file_name()?.to_string_lossy();
        (!paths::is_scratch(&name) && name.contains(".jsonl")).then_some(file)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        match reading.transcript.path.extension().is_some_and(|ending| ending == "jsonl") {
            true => recorder::read_lines::<session::Session>(reading, buffer),
            false => recorder::read_unknown(NAME, reading),
        }
    }
}
