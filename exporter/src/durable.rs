//! Writes that survive a crash or a power cut.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

/// Creates a folder that only its owner can enter.
pub(crate) fn create_dir(dir: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Puts a whole file at `path`, or leaves what was there.
pub(crate) fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let file = partial(path, parts)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    path.parent().map_or(Ok(()), sync_dir)
}

/// As [`replace`] for a crash, but a power cut can leave the file empty.
pub(crate) fn replace_unsynced(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    partial(path, parts)?.persist(path)?;
    Ok(())
}

fn partial(path: &Path, parts: &[&[u8]]) -> io::Result<tempfile::NamedTempFile> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().suffix(".partial").tempfile_in(dir)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    Ok(file)
}

/// Writes a file under its own name, for one that is ignored until something else vouches for it.
pub(crate) fn create(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    parts.iter().try_for_each(|part| file.write_all(part))?;
    file.sync_data()?;
    path.parent().map_or(Ok(()), sync_dir)
}

/// Writes `bytes` at `offset` and drops whatever an interrupted write left beyond it.
pub(crate) fn write_from(path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(path)?;
    file.set_len(offset)?;
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    file.sync_data()?;
    if offset == 0 { path.parent().map_or(Ok(()), sync_dir) } else { Ok(()) }
}

/// Removes a file, unless it is gone already.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Windows cannot sync a folder; its file system journals names by itself.
pub(crate) fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
}
