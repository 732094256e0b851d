//! PEM files that make other programs trust a receiver's own certificate. Their variables name one
//! file each, so a bundle also holds a copy of the files that the user had named.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::ReceiverCertificate;
use tokenledger_exporter::client::Home;
use tokenledger_files::{read_text, write_private};
use xxhash_rust::xxh3::xxh3_64;

/// The first line, up to the list of files. Readers of PEM skip it.
const HEADING: &str = "# tokenledger bundle 1, with copies of: ";

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Bundle {
    copied: Vec<PathBuf>,
}

impl Bundle {
    /// A bundle among `files`, as inside Claude Code, stands for the files that it copies.
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut copied = Vec::new();
        for file in files {
            match Self::read(&file) {
                Some(bundle) => copied.extend(bundle.copied),
                None => copied.push(std::path::absolute(file)?),
            }
        }
        copied.sort();
        copied.dedup();
        Ok(Self { copied })
    }

    fn read(path: &Path) -> Option<Self> {
        let text = read_text(path).ok()??;
        serde_json::from_str(text.lines().next()?.strip_prefix(HEADING)?).ok()
    }

    fn heading(&self) -> Result<String> {
        Ok(format!("{HEADING}{}\n", serde_json::to_string(self)?))
    }

    pub fn path(&self, home: &Home) -> Result<PathBuf> {
        Ok(folder(home).join(format!("{:016x}.pem", xxh3_64(self.heading()?.as_bytes()))))
    }

    /// A file that cannot be read is left out, as the programs that were given it would.
    pub fn write(&self, home: &Home, certificate: &ReceiverCertificate) -> Result<PathBuf> {
        // Ours is first, since a reader stops at the first damaged one.
        let mut text = self.heading()? + &certificate.pem();
        for bytes in self.copied.iter().filter_map(|file| fs::read(file).ok()) {
            text += &(String::from_utf8_lossy(&bytes).replace('\u{feff}', "") + "\n");
        }
        let path = self.path(home)?;
        if read_text(&path).ok().flatten().as_ref() != Some(&text) {
            write_private(&path, text.as_bytes())?;
        }
        Ok(path)
    }

    /// Brings every bundle up to date with `certificate` and with the files that it copies.
    pub fn refresh_all(home: &Home, certificate: &ReceiverCertificate) -> Result<()> {
        let entries = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        let mut bundles = entries.filter_map(|entry| Self::read(&entry.path()));
        bundles.try_for_each(|bundle| bundle.write(home, certificate).map(drop))
    }
}

/// Whether the PEM file `bundle` has every certificate of the PEM text `wanted`.
pub fn holds(bundle: &Path, wanted: &str) -> bool {
    let certificates = |text: &[u8]| pem::parse_many(text).unwrap_or_default();
    let held = certificates(&fs::read(bundle).unwrap_or_default());
    certificates(wanted.as_bytes()).iter().all(|certificate| held.contains(certificate))
}

fn folder(home: &Home) -> PathBuf {
    home.state.join("trusted")
}
