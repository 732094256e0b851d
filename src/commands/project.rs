//! `tokenledger project`

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_access::api::NameKind;

use super::renaming;
use crate::admin;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: renaming::Action,
    /// Needed when several have a project of that name
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags
            .run(async |owner, _| self.action.run(owner, NameKind::Project, self.workspace).await)
    }
}
