//! What `setup` did to other agents' files. It has a file of its own, so that an older
//! tokenledger neither drops these receipts nor stops at them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::Home;
use tokenledger_files::versioned;

use crate::settings::Receipt;
use crate::settings::receipts::load;

const FILE: &str = "setup-agents.json";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct AgentReceipts {
    pub files: BTreeMap<PathBuf, AgentReceipt>,
}

#[derive(Serialize, Deserialize)]
pub struct AgentReceipt {
    pub agent: String,
    pub has_made_folder: bool,
    pub texts: Receipt,
}

impl AgentReceipts {
    /// A damaged file is taken for an empty one, and `warn` is told.
    pub fn load(home: &Home, warn: fn(String)) -> Result<Self> {
        load(&home.state.join(FILE), VERSION, warn)
    }

    pub fn save(&self, home: &Home) -> Result<()> {
        versioned::write(&home.state.join(FILE), VERSION, self)
    }
}
