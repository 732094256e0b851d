//! `tokenledger up`

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::serve::{self, Serving};
use crate::config::Context;
use crate::ledger::open;
use crate::ledger::presence::{self, Occupant};
use crate::runtime;

/// Any free port: a receiver that lasts for one import need not be found by anything else.
const ANY_PORT: &str = "127.0.0.1:0";

#[derive(clap::Args)]
pub struct Args {
    /// Import, print the summary and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    serve: serve::Args,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        if self.once {
            let settings = &mut context.settings;
            (settings.http, settings.grpc, settings.sql) =
                (ANY_PORT.into(), ANY_PORT.into(), ANY_PORT.into());
        }
        self.serve.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        runtime::block_on(async {
            let claim = match presence::find_or_claim(&context.home).await? {
                Occupant::Us(claim) => claim,
                Occupant::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            let store = open::store(&context).await?;
            let stop = runtime::stop_signal()?;
            let serving = Serving::start(&context, claim, store).await?;
            if !self.once {
                serving.describe(&context);
                stop.cancelled().await;
            }
            serving.stop().await;
            Ok(ExitCode::SUCCESS)
        })
    }
}
