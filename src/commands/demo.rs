//! `tokenledger up --demo`

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::report;
use crate::config::Context;
use crate::ledger::presence::{self, Occupant};
use crate::ledger::{Ledger, open};
use crate::serving::Serving;
use crate::{demo, runtime};

/// `context` is the demo's own.
pub async fn run(context: &Context, once: bool) -> Result<ExitCode> {
    let stop = runtime::stop_signal()?;
    let Occupant::Us(claim) = presence::find_or_claim(&context.home).await? else {
        bail!("the demo's folder is in use")
    };
    let serving = Serving::start(context, claim, open::embedded(context).await?).await?;
    let shown = stop.run_until_cancelled(show(context, &serving)).await;
    if !once && matches!(shown, Some(Ok(()))) {
        eprintln!();
        serving.describe();
        eprintln!("Look around from another terminal, with `report` or `query`:");
        eprintln!("  TOKENLEDGER_HOME={} tokenledger report daily", context.home.config.display());
        eprintln!("Ctrl-C stops the demo and removes it.");
        stop.cancelled().await;
    }
    serving.stop().await;
    shown.transpose().map(|_| ExitCode::SUCCESS)
}

async fn show(context: &Context, serving: &Serving) -> Result<()> {
    eprintln!("Filling a throwaway ledger with a made-up month. Your own is not touched.");
    demo::fill(context, serving.receiver.local()).await?;
    report::print_summary(context, &Ledger::Opened { store: serving.store.clone(), _claim: None })
        .await
}
