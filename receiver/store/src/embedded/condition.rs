//! How a ledger stands, for `status` and `doctor`. Looking changes nothing, and is safe beside a
//! running receiver.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::incident::{Incident, Loss};
use super::layout::Layout;
use super::manifest::{Found, Manifest};
use super::survey::{Depth, Survey};

/// A running engine moves its files while they are read, so damage counts only if it stays.
pub(super) const SECOND_LOOK: Duration = Duration::from_millis(300);

pub struct Condition {
    pub sound_parts: usize,
    /// What is damaged and not yet mended.
    pub faults: Vec<String>,
    /// Views or links will be made again at the next open.
    pub has_blemishes: bool,
    /// Earlier losses.
    pub incidents: Vec<Incident>,
}

impl Condition {
    /// `None` where there is no ledger.
    pub fn of(folder: &Path, depth: Depth) -> Result<Option<Self>> {
        let layout = Layout::new(folder);
        if !layout.data.exists() && !layout.manifest().exists() {
            return Ok(None);
        }
        let mut condition = Self::look(&layout, depth)?;
        if !condition.faults.is_empty() || condition.has_blemishes {
            std::thread::sleep(SECOND_LOOK);
            condition = Self::look(&layout, depth)?;
        }
        Ok(Some(condition))
    }

    fn look(layout: &Layout, depth: Depth) -> Result<Self> {
        let expected = match Manifest::load(layout)? {
            Found::Original(manifest) | Found::Copy(manifest) => Some(manifest),
            Found::Nothing => None,
        };
        let survey = Survey::take(layout, expected.as_ref(), depth)?;
        let mut faults = Vec::new();
        if !survey.losses.is_empty() {
            faults.push(format!("{} cannot be read", Loss::list(&survey.losses)));
        } else if let Some(path) = survey.damaged.first() {
            faults.push(format!("{} cannot be read", path.display()));
        }
        if !survey.undefined.is_empty() {
            faults.push(format!("the definition of {} is unusable", survey.undefined.join(", ")));
        }
        if layout.failed_start().exists() {
            faults.push("the engine could not start on it".into());
        }
        Ok(Self {
            sound_parts: survey.manifest.tables.values().map(|table| table.parts.len()).sum(),
            faults,
            // Without a manifest every view is in doubt.
            has_blemishes: expected.is_some() && survey.has_blemishes(),
            incidents: Incident::all(layout),
        })
    }
}
