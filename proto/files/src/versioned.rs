//! Small JSON files: an object with a `version` beside its own fields.

use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// `None` if there is no such file. The error for a damaged one is a [`serde_json::Error`], and
/// names the `remedy`.
pub fn read<T: DeserializeOwned>(path: &Path, version: u32, remedy: &str) -> Result<Option<T>> {
    let Some(text) = crate::read_text(path)? else { return Ok(None) };
    let damaged = || format!("{} is damaged; {remedy}", path.display());
    let file: Versioned<()> = serde_json::from_str(&text).with_context(damaged)?;
    ensure!(file.version <= version, "{} was written by a newer tokenledger", path.display());
    serde_json::from_str(&text).map(Some).with_context(damaged)
}

/// For a file that can be done without.
pub fn read_if_sound<T: DeserializeOwned>(path: &Path, version: u32) -> Option<T> {
    read(path, version, "").ok()?
}

pub fn encode(version: u32, contents: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec_pretty(&Versioned { version, contents })?)
}

/// As [`crate::write_private`].
pub fn write(path: &Path, version: u32, contents: &impl Serialize) -> Result<()> {
    crate::write_private(path, &encode(version, contents)?)
}
