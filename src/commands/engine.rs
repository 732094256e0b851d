//! `tokenledger engine`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::config::Context;
use crate::ledger::engine;

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        writeln!(std::io::stdout(), "{}", engine::locate(&Context::load()?)?.display())?;
        Ok(ExitCode::SUCCESS)
    }
}
