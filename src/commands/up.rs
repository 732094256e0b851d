//! `tokenledger up`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use tokenledger_exporter::{Destination, Protocol};
use tokenledger_receiver::{Local, Receiver};

use super::serve::{self, Serving};
use super::{demo, export, report};
use crate::config::Context;
use crate::credentials;
use crate::ledger::presence::{self, Occupant};
use crate::ledger::{Ledger, open};
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Import, print the summary and exit
    #[arg(long)]
    once: bool,
    /// Show a made-up month in a throwaway ledger, and leave your own alone
    #[arg(long, conflicts_with_all = ["route", "content", "dry_run"])]
    demo: bool,
    #[command(flatten)]
    serve: serve::Args,
    #[command(flatten)]
    export: export::Args,
}

impl Args {
    pub fn run(mut self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        let mut _demo_folder = None;
        if self.demo {
            let (demo, folder) = crate::demo::context(&context)?;
            (context, _demo_folder) = (demo, Some(folder));
        }
        if self.once {
            context.settings.serve_briefly();
        }
        self.serve.apply(&mut context.settings);
        self.export.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        if self.demo {
            return runtime::block_on(demo::run(&context, self.once));
        }
        if self.export.dry_run {
            return export::show(&context);
        }
        let protocol = export::protocol(&context.settings)?.unwrap_or_default();
        runtime::block_on(async {
            let claim = match presence::find_or_claim(&context.home).await? {
                Occupant::Us(claim) => claim,
                Occupant::Receiver(other) if self.once => {
                    return import_beside(&context, &other.local, protocol).await;
                }
                Occupant::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            let store = open::store(&context).await?;
            let stop = runtime::stop_signal()?;
            let serving = Serving::start(&context, claim, store).await?;
            let imported = stop.run_until_cancelled(import(&context, &serving, protocol)).await;
            let outcome = if self.once {
                imported.unwrap_or(Ok(ExitCode::FAILURE))
            } else {
                // Telemetry is worth receiving even if the history could not be read.
                if let Some(Err(error)) = imported {
                    eprintln!("tokenledger: {error:#}");
                }
                if !stop.is_cancelled() {
                    serving.describe(&context);
                    self.export.unattended = true;
                    let own = |now: &Context| destination(now, &serving.receiver, protocol);
                    if let Err(error) = export::watch(&self.export, &own, &stop).await {
                        eprintln!("tokenledger: cannot watch the transcripts: {error:#}");
                    }
                }
                stop.cancelled().await;
                Ok(ExitCode::SUCCESS)
            };
            serving.stop().await;
            outcome
        })
    }
}

async fn import(context: &Context, serving: &Serving, protocol: Protocol) -> Result<ExitCode> {
    let destination = destination(context, &serving.receiver, protocol)?;
    let code = export::import(context, destination).await?;
    serving.receiver.catch_up(Duration::from_secs(30)).await;
    let ledger = Ledger::Opened { store: serving.store.clone(), _claim: None };
    report::print_summary(context, &ledger).await?;
    Ok(code)
}

/// Imports through the receiver that another process runs for this home.
async fn import_beside(
    context: &Context,
    receiver: &Local,
    protocol: Protocol,
) -> Result<ExitCode> {
    let destination =
        if context.settings.endpoint.is_some() || credentials::load(&context.home)?.is_some() {
            export::destination(context)?
        } else {
            let mut own = Destination::new(&receiver.http.to_string(), protocol)?;
            own.set_header("authorization", format!("Bearer {}", receiver.token).as_bytes())?;
            own
        };
    let code = export::import(context, destination).await?;
    report::print_summary(context, &Ledger::connect(context).await?).await?;
    Ok(code)
}

fn destination(context: &Context, receiver: &Receiver, protocol: Protocol) -> Result<Destination> {
    let login = credentials::load(&context.home)?;
    let is_elsewhere = login.as_ref().is_some_and(|login| !receiver.access().issued(&login.token));
    // A record is sent once, so a receiver that the user chose must not lose any to this one.
    if context.settings.endpoint.is_some() || is_elsewhere {
        return export::destination(context);
    }
    let Local { http, token, .. } = receiver.local();
    let mut own = Destination::new(&http.to_string(), protocol)?;
    match login {
        Some(login) => login.present(&mut own, &context.settings)?,
        None => own.set_header("authorization", format!("Bearer {token}").as_bytes())?,
    }
    Ok(own)
}
