//! Writes that survive a crash or a power cut.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// The extension of a [`Draft`]. A killed process leaves its draft behind.
pub const PARTIAL: &str = "partial";

/// A file that takes its name only once it is whole, and is deleted if it is dropped before. Only
/// its owner can read it.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path) -> io::Result<Self> {
        let file = NamedTempFile::with_suffix_in(format!(".{PARTIAL}"), dir_of(path))?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn holding(path: &Path, parts: &[&[u8]]) -> io::Result<Self> {
        let draft = Self::new(path)?;
        parts.iter().try_for_each(|part| draft.file().write_all(part))?;
        Ok(draft)
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Takes the place of whatever has the name.
    pub fn commit(self) -> io::Result<()> {
        self.file().sync_all()?;
        persist(self.file, &self.path)?;
        sync_dir(dir_of(&self.path))
    }

    pub(crate) fn commit_if_absent(self) -> io::Result<()> {
        self.file().sync_all()?;
        match self.file.persist_noclobber(&self.path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failure.error)
            }
            _ => sync_dir(dir_of(&self.path)),
        }
    }
}

/// Puts a whole file at `path`, or leaves what was there.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    Draft::holding(path, parts)?.commit()
}

/// As [`replace`] for a crash, but a power cut can leave the file empty.
pub fn replace_unsynced(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    persist(Draft::holding(path, parts)?.file, path)
}

#[cfg(not(windows))]
fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.persist(path)?;
    Ok(())
}

/// tempfile's rename fails while any reader has the old file open. That of std fails only for one
/// that forbids it, as a virus scanner does for a moment.
#[cfg(windows)]
fn persist(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    let draft = draft.into_temp_path().keep()?;
    let mut pauses = (0..10).map(|attempt| std::time::Duration::from_millis(1 << attempt));
    loop {
        let Err(error) = fs::rename(&draft, path) else { return Ok(()) };
        let may_pass = is_in_use(&error) || error.kind() == io::ErrorKind::PermissionDenied;
        let Some(pause) = pauses.next().filter(|_| may_pass) else {
            let _ = fs::remove_file(&draft);
            return Err(error);
        };
        std::thread::sleep(pause);
    }
}

/// Whether another program has the file open, and does not share it.
#[cfg(windows)]
pub fn is_in_use(error: &io::Error) -> bool {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    error.raw_os_error() == Some(ERROR_SHARING_VIOLATION)
}

/// Writes a file under its own name, for one that is ignored until something else vouches for it.
pub fn create(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.sync_data()?;
    sync_dir(dir_of(path))
}

/// Writes `bytes` at `offset` and drops whatever an interrupted write left beyond it.
pub fn write_from(path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
    file.set_len(offset)?;
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    file.sync_data()?;
    if offset == 0 { sync_dir(dir_of(path)) } else { Ok(()) }
}

/// Removes a file, unless it is gone already.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Creates a directory, and any above it, that only its owner can enter.
pub fn create_dir(dir: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Makes new names durable. Windows cannot sync a directory and journals names by itself; some
/// network file systems refuse to.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    match if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) } {
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}

/// The directory that holds `path`.
pub fn dir_of(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
