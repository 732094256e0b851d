//! Tells whether a file or folder is still the one that we had, and when to make do with another.

use std::fs::{self, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use tokenledger_files::durable;
use xxhash_rust::xxh3::Xxh3;

/// A copy may still be arriving.
const AFTER_REPLACEMENT: Duration = Duration::from_secs(2);
/// `cp -r` and `mv` would put a backup inside a new folder, and not in its place.
const AFTER_DELETION: Duration = Duration::from_secs(10);
const AFTER_MOVE: Duration = Duration::from_secs(30);

/// What a rename keeps and a copy does not. Device numbers are left out: they change at a reboot.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileId {
    inode: u64,
    /// Inode numbers are soon used again.
    born: Option<SystemTime>,
}

#[cfg(unix)]
impl FileId {
    pub fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::new)
    }

    pub fn of(file: &File) -> Option<Self> {
        file.metadata().ok().as_ref().map(Self::new)
    }

    fn new(metadata: &Metadata) -> Self {
        Self { inode: inode_and_links(metadata).0, born: metadata.created().ok() }
    }
}

/// Windows gives a new file the birth time of the one whose name it takes, and does not reuse an index.
#[cfg(windows)]
impl FileId {
    pub fn at(path: &Path) -> Option<Self> {
        Self::of(winapi_util::Handle::from_path_any(path).ok()?.as_file())
    }

    pub fn of(file: &File) -> Option<Self> {
        Some(Self { inode: winapi_util::file::information(file).ok()?.file_index(), born: None })
    }
}

#[cfg(unix)]
fn inode_and_links(metadata: &Metadata) -> (u64, u64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ino(), metadata.nlink())
}

#[cfg(not(unix))]
fn inode_and_links(_: &Metadata) -> (u64, u64) {
    (0, 1)
}

/// Changes when anything below `folder` is added, removed, replaced or written.
pub(super) fn stamp(folder: &Path) -> u64 {
    let stamp_of = |entry: fs::DirEntry| {
        let (metadata, mut hasher) = (entry.metadata().ok()?, Xxh3::new());
        entry.file_name().hash(&mut hasher);
        if metadata.is_dir() {
            stamp(&entry.path()).hash(&mut hasher);
        } else {
            (metadata.len(), metadata.modified().ok(), inode_and_links(&metadata).0)
                .hash(&mut hasher);
        }
        Some(hasher.finish())
    };
    entries(folder).filter_map(stamp_of).fold(0, u64::wrapping_add)
}

/// Changes when the file is added, removed, replaced or written.
pub(super) fn file_stamp(path: &Path) -> Option<(FileId, u64, Option<SystemTime>)> {
    let metadata = fs::metadata(path).ok()?;
    Some((FileId::at(path)?, metadata.len(), metadata.modified().ok()))
}

/// Nothing, where there is no folder.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Watches the path from which a folder has gone.
#[derive(Default)]
pub(super) struct MissingFolder(Option<(Option<u64>, Instant)>);

impl MissingFolder {
    /// Whether whoever took the folder seems to have finished. `former` was opened in it.
    pub(super) fn has_settled(&mut self, folder: &Path, former: Option<&File>) -> bool {
        let contents = folder.exists().then(|| stamp(folder));
        self.0.take_if(|(seen, _)| *seen != contents);
        let (_, since) = self.0.get_or_insert((contents, Instant::now()));
        let former = former.and_then(|file| file.metadata().ok());
        let max_wait = match (contents, former.as_ref().map(inode_and_links)) {
            (Some(_), _) => AFTER_REPLACEMENT,
            (None, Some((_, 1..))) => AFTER_MOVE,
            (None, _) => AFTER_DELETION,
        };
        since.elapsed() >= max_wait
    }
}

/// Makes everything below `folder` durable.
pub(super) fn sync_tree(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => sync_tree(&entry.path())?,
            kind if kind.is_file() => File::open(entry.path())?.sync_all()?,
            _ => {}
        }
    }
    durable::sync_dir(folder)
}
