//! What `setup` did to each `settings.json`, kept for `--remove`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::Home;
use tokenledger_files::{read_text, write_private};

use super::Receipt;

const FILE: &str = "setup.json";
const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Receipts {
    version: u64,
    pub files: BTreeMap<PathBuf, Receipt>,
}

impl Receipts {
    /// A damaged file is taken for an empty one, and `warn` is told.
    pub fn load(home: &Home, warn: fn(String)) -> Result<Self> {
        let path = home.state.join(FILE);
        let Some(text) = read_text(&path)? else { return Ok(Self::default()) };
        let file: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        let is_newer = file["version"].as_u64() > Some(VERSION);
        ensure!(!is_newer, "{} was written by a newer tokenledger", path.display());
        Ok(serde_json::from_value(file).unwrap_or_else(|_| {
            let name = path.display();
            warn(format!("{name} is damaged, so only the backups have the earlier settings"));
            Self::default()
        }))
    }

    pub fn save(&mut self, home: &Home) -> Result<()> {
        self.version = VERSION;
        write_private(&home.state.join(FILE), &serde_json::to_vec_pretty(self)?)
    }
}
