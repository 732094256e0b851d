//! Files that survive a crash, for the exporter and the receiver alike.
//!
//! [`durable`] and [`frame`] return the system's errors, for callers that tell them apart. The
//! functions here are for small files, and their errors name the file for a person to read.

pub mod durable;
pub mod frame;
pub mod journal;
pub mod versioned;

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

/// A file's text less any byte order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Creates a directory that only its owner can enter.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    durable::create_dir(dir).with_context(|| format!("cannot create {}", dir.display()))
}

/// Replaces a file all at once, with one that only its owner can read. Creates its directory.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    create_private_dir(durable::dir_of(path))?;
    durable::replace(path, &[contents]).with_context(|| format!("cannot write {}", path.display()))
}

/// As [`write_private`], unless the file exists. Of two processes that race, the first wins.
pub fn create_once(path: &Path, contents: &[u8]) -> Result<()> {
    create_private_dir(durable::dir_of(path))?;
    durable::Draft::holding(path, &[contents])
        .and_then(durable::Draft::commit_if_absent)
        .with_context(|| format!("cannot write {}", path.display()))
}
