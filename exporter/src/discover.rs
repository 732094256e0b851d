//! Finds transcripts.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

/// Claude Code's folders: those `chosen`, else those in `CLAUDE_CONFIG_DIR`, else both defaults.
pub fn claude_dirs(chosen: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let home = std::env::home_dir().unwrap_or_default();
    let dirs = if !chosen.is_empty() {
        chosen.to_vec()
    } else if let Some(list) = variable("CLAUDE_CONFIG_DIR") {
        split_list(list)
    } else {
        let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
        vec![home.join(".claude"), config.join("claude")]
    };
    let expand = |dir: PathBuf| dir.strip_prefix("~").map(|rest| home.join(rest)).unwrap_or(dir);
    dirs.into_iter().map(expand).collect()
}

/// One path, or several with commas or the platform's separator between them.
fn split_list(list: OsString) -> Vec<PathBuf> {
    match list.to_str() {
        Some(text) if !Path::new(text).is_dir() => text
            .split(',')
            .flat_map(|part| std::env::split_paths(part.trim()))
            .filter(|path| !path.as_os_str().is_empty())
            .collect(),
        _ => vec![list.into()],
    }
}

/// Where the transcripts of a Claude folder are. Naming `projects` itself is a common slip.
pub fn projects_dir(claude_dir: &Path) -> PathBuf {
    let projects = claude_dir.join("projects");
    let is_named_itself = claude_dir.ends_with("projects") && !projects.exists();
    if is_named_itself { claude_dir.to_owned() } else { projects }
}

/// What changes whenever a file does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    /// Zero where the platform has none.
    pub(crate) inode: u64,
    modified_ns: i64,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| Timestamp::try_from(time).ok());
        Self {
            len: metadata.len(),
            inode: device_and_inode(metadata).map_or(0, |(_, inode)| inode),
            modified_ns: modified.map_or(0, |time| time.as_nanosecond() as i64),
        }
    }

    pub(crate) fn modified(&self) -> Timestamp {
        Timestamp::from_nanosecond(self.modified_ns.into()).unwrap_or_default()
    }
}

#[cfg(unix)]
fn device_and_inode(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino())).filter(|(_, inode)| *inode != 0)
}

#[cfg(not(unix))]
fn device_and_inode(_: &Metadata) -> Option<(u64, u64)> {
    None
}

pub(crate) struct Transcript {
    pub(crate) path: PathBuf,
    /// Stands for the path in saved state, since a path names a project.
    pub(crate) key: u64,
    /// The key of the `projects` folder that it is in.
    pub(crate) root: u64,
    pub(crate) stamp: Stamp,
    born: Option<SystemTime>,
}

impl Transcript {
    /// A subagent's file, or the log of a session's own model calls.
    pub(crate) fn is_side_file(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"agent-") || name.ends_with(b".record")
    }

    /// The session that the path names, for records that name none.
    pub(crate) fn session_id(&self) -> Cow<'_, str> {
        let subagents = self.path.ancestors().find(|dir| dir.ends_with("subagents"));
        let session = subagents.and_then(Path::parent).unwrap_or(&self.path);
        let name = session.file_stem().unwrap_or_default().to_string_lossy();
        let is_uuid = name.len() == 36 && name.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        if is_uuid { name } else { format!("x-{:016x}", path_key(session)).into() }
    }

    /// Originals are read before their copies: sessions before subagents, old before new.
    pub(crate) fn reading_order(&self) -> impl Ord + use<> {
        (self.is_side_file(), self.born, self.key)
    }
}

pub(crate) fn path_key(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_encoded_bytes())
}

/// Collects transcripts, each once however many links lead to it.
#[derive(Default)]
pub(crate) struct Search {
    pub(crate) transcripts: Vec<Transcript>,
    pub(crate) problems: Vec<String>,
    seen: HashSet<(u64, u64)>,
}

impl Search {
    /// Looks at `path`, which is `root` or a file or folder below it.
    pub(crate) fn walk(&mut self, root: &Path, path: &Path) {
        let root = path_key(root);
        for entry in WalkDir::new(path).follow_links(true) {
            match entry {
                Ok(entry) if entry.file_type().is_file() && is_transcript(entry.path()) => {
                    match entry.path().metadata() {
                        Ok(metadata) => self.add(root, entry.into_path(), &metadata),
                        Err(error) => self.problem(entry.path(), &error),
                    }
                }
                Ok(_) => {}
                // A link loop has no I/O error, and hides nothing.
                Err(error) => {
                    if let Some(cause) = error.io_error() {
                        self.problem(error.path().unwrap_or(path), cause);
                    }
                }
            }
        }
    }

    fn problem(&mut self, path: &Path, error: &io::Error) {
        // A dangling link, or a file that was deleted meanwhile.
        if error.kind() != io::ErrorKind::NotFound {
            self.problems.push(format!("cannot read {}: {error}", path.display()));
        }
    }

    fn add(&mut self, root: u64, path: PathBuf, metadata: &Metadata) {
        let key = path_key(&path);
        if self.seen.insert(device_and_inode(metadata).unwrap_or((0, key))) {
            // A restored backup keeps its time of change but not its time of creation.
            let born = [metadata.created(), metadata.modified()].into_iter().flatten().min();
            self.transcripts.push(Transcript { path, key, root, stamp: Stamp::of(metadata), born });
        }
    }
}

fn is_transcript(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    name.ends_with(b".jsonl") || name.ends_with(b".jsonl.record")
}
