//! Windows does not hand a run its orphans, so the relay ends with the run, as it does on macOS.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::run::relay::Door;

pub(crate) fn adopt_orphans() -> bool {
    false
}

pub(crate) fn hand_over(_: &Door) -> Result<()> {
    Ok(())
}

pub(crate) fn take_over() -> Result<Door> {
    bail!("a relay does not outlive its run on Windows")
}

pub(crate) fn wait_for(_: BTreeSet<u32>) {}
