//! `tokenledger up`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use indicatif::HumanCount;
use serde::Deserialize;
use tokenledger_exporter::{Destination, Protocol};
use tokenledger_receiver::store::Query;
use tokenledger_receiver::{Local, Receiver};

use super::export::{self, counted};
use super::serve::{self, Serving};
use crate::config::Context;
use crate::credentials;
use crate::ledger::presence::{self, Occupant};
use crate::ledger::{Ledger, open};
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
    #[command(flatten)]
    export: export::Args,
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
        let is_dry_run = self.export.dry_run;
        self.export.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        if is_dry_run {
            return export::show(&context);
        }
        let protocol = export::protocol(&context.settings)?.unwrap_or_default();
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
    let summary = export::import(context, destination).await?;
    print_totals(&Ledger::Opened { store: serving.store.clone(), _claim: None }).await?;
    Ok(summary.exit_code())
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

async fn print_totals(ledger: &Ledger) -> Result<()> {
    #[derive(Deserialize)]
    struct Totals {
        calls: u64,
        sessions: u64,
        tokens: u64,
        usd: f64,
        unpriced: u64,
    }
    let query = Query::new(
        "SELECT sum(requests) AS calls, uniqExact(session_id) AS sessions,
           sum(total_tokens) AS tokens, ifNull(sum(value_usd), 0) AS usd,
           sumIf(requests, value_usd IS NULL) AS unpriced
         FROM usage HAVING calls > 0",
    );
    let Some(totals) = ledger.rows::<Totals>(query).await?.pop() else { return Ok(()) };
    let mut out = io::stdout();
    writeln!(
        out,
        "The ledger holds {} in {}: {} tokens, worth ${:.2} at API prices.",
        counted(totals.calls, "request"),
        counted(totals.sessions, "session"),
        HumanCount(totals.tokens),
        totals.usd,
    )?;
    if totals.unpriced > 0 {
        writeln!(
            out,
            "That leaves out {} with no known price.",
            counted(totals.unpriced, "request")
        )?;
    }
    writeln!(out, "See it day by day with `tokenledger report daily`.")?;
    Ok(())
}
