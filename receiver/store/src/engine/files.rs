//! Reads the engine's files: their hashes, and the library inside an archive.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::VERSION;

pub(super) const LIBRARY: &str = "libchdb.so";

pub(super) fn folder_in(cache: &Path) -> PathBuf {
    cache.join(format!("engine-{VERSION}"))
}

pub(super) fn sha256(mut input: impl Read) -> io::Result<String> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = input.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(const_hex::encode(hasher.finalize()))
}

pub(super) fn sha256_of(path: &Path) -> Result<String> {
    File::open(path).and_then(sha256).with_context(|| format!("cannot read {}", path.display()))
}

/// Gives `work` the library in `archive`, and its size.
pub(super) fn with_library_in<T>(
    archive: &Path,
    work: impl FnOnce(&mut dyn Read, u64) -> io::Result<T>,
) -> Result<T> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()?.ends_with(LIBRARY) {
            let size = entry.size();
            return Ok(work(&mut entry, size)?);
        }
    }
    bail!("the archive holds no {LIBRARY}")
}
