//! `tokenledger up`

use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{demo, export, report, serve};
use crate::config::{Context, Settings};
use crate::ledger::store_lock::{self, LockState};
use crate::ledger::{Ledger, open};
use crate::runtime;
use crate::serving::{CATCH_UP, Serving};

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
            let (demo, folder) = demo::context(&context)?;
            (context, _demo_folder) = (demo, Some(folder));
        }
        if self.once {
            context.settings.serve_briefly();
        }
        self.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        if self.demo {
            return runtime::block_on(demo::run(&context, self.once));
        }
        if self.export.dry_run {
            return export::show(&context);
        }
        // A wrong setting is reported before anything starts.
        context.client().destination()?;
        self.export.unattended = true;
        runtime::block_on(async {
            let lock = match store_lock::find_or_lock(&context.home).await? {
                LockState::Acquired(lock) => lock,
                LockState::Receiver(_) if self.once => {
                    let code = export::import(&context).await?;
                    report::print_summary(&context, &Ledger::connect(&context).await?).await?;
                    return Ok(code);
                }
                LockState::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            let store = open::store(&context).await?;
            let mut serving;
            let outcome = if self.once {
                let stop = runtime::stop_signal()?;
                serving = Serving::start(&context, lock, store).await?;
                stop.run_until_cancelled(import(&context, &serving))
                    .await
                    .unwrap_or(Ok(ExitCode::FAILURE))
            } else {
                let (stop, hangups) = runtime::stop_and_reload_signals()?;
                serving = Serving::start(&context, lock, store).await?;
                // Telemetry is worth receiving even if the history could not be read.
                if let Some(Err(error)) = stop.run_until_cancelled(import(&context, &serving)).await
                {
                    eprintln!("tokenledger: {error:#}");
                }
                if !stop.is_cancelled() {
                    serving.describe();
                }
                let watch = async {
                    if !stop.is_cancelled()
                        && let Err(error) = export::watch(&self.export, &stop).await
                    {
                        eprintln!("tokenledger: cannot watch the transcripts: {error:#}");
                    }
                };
                let serve = async {
                    let _ends_the_watch = stop.clone().drop_guard();
                    serving.keep_serving(&stop, hangups, |settings| self.apply(settings)).await
                };
                tokio::join!(watch, serve).1.map(|()| ExitCode::SUCCESS)
            };
            serving.stop().await;
            outcome
        })
    }

    fn apply(&self, settings: &mut Settings) {
        self.serve.apply(settings);
        self.export.apply(settings);
    }
}

async fn import(context: &Context, serving: &Serving) -> Result<ExitCode> {
    let code = export::import(context).await?;
    serving.receiver.catch_up(CATCH_UP).await;
    let ledger = Ledger::Opened { store: serving.store.clone(), _lock: None };
    report::print_summary(context, &ledger).await?;
    Ok(code)
}
