//! Which machine this is. A host name can change with the network, so the first is kept.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_files::{create_once, versioned};
use tokenledger_proto::{MachineId, random_hex};

use super::Home;
use crate::Status;

const FILE: &str = "machine.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Machine {
    id: String,
    name: String,
}

impl Machine {
    /// Makes it on first use. In a home that cannot be written, as in a container, it does not last.
    pub(super) fn of(home: &Home) -> Result<Self> {
        if let Some(machine) = Self::read(home)? {
            return Ok(machine);
        }
        let new = Self::new(home);
        match create_once(&home.state.join(FILE), &versioned::encode(VERSION, &new)?) {
            // Another process may have been first.
            Ok(()) => Ok(Self::read(home)?.unwrap_or(new)),
            Err(_) => Ok(new),
        }
    }

    pub(super) fn without_saving(home: &Home) -> Result<Self> {
        Ok(Self::read(home)?.unwrap_or_else(|| Self::new(home)))
    }

    fn new(home: &Home) -> Self {
        let last_used = Status::read(&home.exporter()).profile.machine;
        let host_name = || gethostname::gethostname().to_string_lossy().into_owned();
        let name = if last_used.is_empty() { host_name() } else { last_used };
        Self { id: random_hex(), name }
    }

    fn read(home: &Home) -> Result<Option<Self>> {
        versioned::read(&home.state.join(FILE), VERSION, "delete it to start a new one")
    }

    pub fn rename(home: &Home, name: &str) -> Result<()> {
        let renamed = Self { name: name.to_owned(), ..Self::of(home)? };
        versioned::write(&home.state.join(FILE), VERSION, &renamed)
    }

    pub(super) fn id(&self) -> MachineId {
        MachineId::new(&self.id)
    }

    pub(super) fn name(&self, chosen: Option<&str>) -> String {
        let chosen = chosen.map(str::trim).filter(|name| !name.is_empty());
        chosen.unwrap_or(&self.name).to_owned()
    }
}
