//! Finds transcripts.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::sources::Source;
use crate::sources::claude_code::ClaudeCode;
use crate::{Agent, Options};

/// What changes whenever a file does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) len: u64,
    /// Zero where the platform has none.
    pub(crate) inode: u64,
    pub(crate) modified_ns: i64,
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
    pub(crate) source: &'static dyn Source,
    pub(crate) path: PathBuf,
    /// Stands for the path in saved state, since a path names a project.
    pub(crate) key: u64,
    /// The key of the root that it is in.
    pub(crate) root: u64,
    pub(crate) stamp: Stamp,
    born: Option<SystemTime>,
}

impl Transcript {
    /// Originals are read before their copies: sessions before subagents, old before new.
    pub(crate) fn reading_order(&self) -> impl Ord + use<> {
        (self.source.is_read_last(&self.path), self.born, self.key)
    }

    /// Where the file system keeps it.
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.path.metadata().ok()?.created().ok().and(self.born)?.try_into().ok()
    }
}

/// A directory that holds one source's transcripts.
pub(crate) struct Root {
    pub(crate) source: &'static dyn Source,
    pub(crate) path: PathBuf,
    /// Its subdirectories are neither searched nor watched.
    pub(crate) is_flat: bool,
}

impl Root {
    pub(crate) fn tree(source: &'static dyn Source, dir: PathBuf) -> Self {
        let path = dunce::canonicalize(&dir).or_else(|_| std::path::absolute(&dir)).unwrap_or(dir);
        Self { source, path, is_flat: false }
    }

    pub(crate) fn flat(source: &'static dyn Source, dir: PathBuf) -> Self {
        Self { is_flat: true, ..Self::tree(source, dir) }
    }

    /// Claude Code's, and those of the other agents that exist. Links are resolved.
    pub(crate) fn all(options: &Options) -> Vec<Self> {
        let claudes = options.claude_dirs.iter().flat_map(|dir| ClaudeCode.roots(dir));
        claudes.chain(options.agents.iter().flat_map(Agent::roots)).collect()
    }

    pub(crate) fn holds(&self, path: &Path) -> bool {
        match self.is_flat {
            true => path == self.path || (path.parent() == Some(&self.path) && !path.is_dir()),
            false => path.starts_with(&self.path),
        }
    }

    pub(crate) fn key(&self) -> u64 {
        path_key(&self.path)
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
    pub(crate) fn walk(&mut self, root: &Root, path: &Path) {
        let depth = if root.is_flat { 1 } else { usize::MAX };
        for entry in WalkDir::new(path).follow_links(true).max_depth(depth) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    let Some(path) = root.source.transcript_of(entry.into_path()) else { continue };
                    match path.metadata() {
                        Ok(metadata) => self.add(root, path, &metadata),
                        Err(error) => self.problem(&path, &error),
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

    fn add(&mut self, root: &Root, path: PathBuf, metadata: &Metadata) {
        let key = path_key(&path);
        if self.seen.insert(device_and_inode(metadata).unwrap_or((0, key))) {
            // A restored backup keeps its time of change but not its time of creation.
            let born = [metadata.created(), metadata.modified()].into_iter().flatten().min();
            let (source, stamp) = (root.source, root.source.stamp(&path, metadata));
            self.transcripts.push(Transcript { source, path, key, root: root.key(), stamp, born });
        }
    }
}
