//! `tokenledger completions`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        // The generator panics if its output is closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "tokenledger", &mut script);
        io::stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
