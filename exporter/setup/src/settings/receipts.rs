//! What `setup` did to each `settings.json`, kept for `--remove`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::Home;
use tokenledger_files::versioned;

use super::Receipt;

const FILE: &str = "setup.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Receipts {
    pub files: BTreeMap<PathBuf, Receipt>,
}

impl Receipts {
    /// A damaged file is taken for an empty one, and `warn` is told.
    pub fn load(home: &Home, warn: fn(String)) -> Result<Self> {
        load(&home.state.join(FILE), VERSION, warn)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        versioned::write(&home.state.join(FILE), VERSION, self)
    }
}

pub(super) fn load<T: Default + DeserializeOwned>(
    path: &Path,
    version: u32,
    warn: fn(String),
) -> Result<T> {
    match versioned::read(path, version, "only the backups have the earlier settings") {
        Err(error) if error.is::<serde_json::Error>() => {
            warn(error.to_string());
            Ok(T::default())
        }
        read => Ok(read?.unwrap_or_default()),
    }
}
