//! `tokenledger up`

use std::process::ExitCode;

use anyhow::{Result, bail};
use tokenledger_exporter::Trust;
use tokio_util::sync::CancellationToken;

use super::{dashboard, demo, export, report, serve};
use crate::config::{Context, Role, Settings};
use crate::ledger::store_lock::{self, LockState, Running, StoreLock};
use crate::ledger::{Ledger, engine, open, stand_in};
use crate::serving::{CATCH_UP, Serving};
use crate::{admin, catch_up, runtime};

#[derive(Default, clap::Args)]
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
    /// Standard output is another command's, so there is no summary.
    #[arg(skip)]
    is_quiet: bool,
}

/// A running receiver, for a command that needs one.
pub struct Visit<'a> {
    pub context: &'a Context,
    pub running: Running,
    pub stop: &'a CancellationToken,
    /// It runs in this process, and so only for as long as the visit lasts.
    pub is_started_here: bool,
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
            let found = match self.once {
                true => store_lock::find_or_lock(&context.home).await?,
                false => stand_in::take_over(&context.home).await?,
            };
            let lock = match found {
                LockState::Acquired(lock) => lock,
                LockState::Receiver(_) if self.once => {
                    let code = export::import(&context).await?;
                    catch_up::wait_for_watcher(&context).await;
                    report::print_summary(&context, &Ledger::connect(&context).await?).await?;
                    return Ok(code);
                }
                LockState::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            if !self.once {
                let visitor = async |Visit { context, running, stop, .. }: Visit<'_>| {
                    stop.run_until_cancelled(dashboard::announce(context, &running)).await;
                    stop.cancelled().await;
                    Ok(())
                };
                return self.keep_up(&context, lock, visitor).await;
            }
            let store = open::store(&context).await?;
            let stop = runtime::stop_signal()?;
            let serving = Serving::start(&context, lock, store).await?;
            let outcome = stop.run_until_cancelled(self.import(&context, &serving)).await;
            serving.stop().await;
            outcome.unwrap_or(Ok(ExitCode::FAILURE))
        })
    }

    /// Imports, and then receives and watches until `visitor` returns or a signal comes.
    async fn keep_up(
        &self,
        context: &Context,
        lock: StoreLock,
        visitor: impl AsyncFnOnce(Visit<'_>) -> Result<()>,
    ) -> Result<ExitCode> {
        let mut context = context.clone();
        context.settings.role = Role::Up;
        let context = &context;
        let store = open::store(context).await?;
        let (stop, hangups) = runtime::stop_and_reload_signals()?;
        let mut serving = Serving::start(context, lock, store).await?;
        // Telemetry is worth receiving even if the history could not be read.
        if let Some(Err(error)) = stop.run_until_cancelled(self.import(context, &serving)).await {
            eprintln!("tokenledger: {error:#}");
        }
        if stop.is_cancelled() {
            serving.stop().await;
            return Ok(ExitCode::SUCCESS);
        }
        serving.describe();
        let running = serving.running.clone();
        let visit = async {
            let _ends_the_rest = stop.clone().drop_guard();
            visitor(Visit { context, running, stop: &stop, is_started_here: true }).await
        };
        let watch = async {
            if let Err(error) = export::watch(&self.export, &stop).await {
                eprintln!("tokenledger: cannot watch the transcripts: {error:#}");
            }
        };
        let serve = async {
            let _ends_the_rest = stop.clone().drop_guard();
            serving.keep_serving(&stop, hangups, |settings| self.apply(settings)).await
        };
        let (visited, (), served) = tokio::join!(visit, watch, serve);
        serving.stop().await;
        served.and(visited).map(|()| ExitCode::SUCCESS)
    }

    async fn import(&self, context: &Context, serving: &Serving) -> Result<ExitCode> {
        let code = export::import(context).await?;
        serving.receiver.catch_up(CATCH_UP).await;
        if !self.is_quiet {
            let ledger = Ledger::Opened { store: serving.store.clone(), _lock: None };
            report::print_summary(context, &ledger).await?;
        }
        Ok(code)
    }

    fn apply(&self, settings: &mut Settings) {
        self.serve.apply(settings);
        self.export.apply(settings);
    }
}

/// Gives `visitor` this home's receiver. If none runs, `up` does until `visitor` returns.
pub fn with_receiver(
    context: Context,
    visitor: impl AsyncFnOnce(Visit<'_>) -> Result<()>,
) -> Result<ExitCode> {
    let context = &context;
    runtime::block_on(async {
        match store_lock::find_or_lock(&context.home).await? {
            LockState::Receiver(running) => {
                mention_other_ledger(context);
                let stop = &runtime::stop_signal()?;
                visitor(Visit { context, running, stop, is_started_here: false }).await?;
                Ok(ExitCode::SUCCESS)
            }
            LockState::Acquired(lock) => {
                admin::ensure_own_ledger(context)?;
                engine::ensure_possible(context)?;
                context.client().destination()?;
                mention_other_ledger(context);
                runtime::start_logging(&context.settings);
                eprintln!("No receiver is running, so this command runs one, as `up` does.");
                let export = export::Args::implied(context)?;
                let (up, mut context) =
                    (Args { is_quiet: true, export, ..Args::default() }, context.clone());
                up.apply(&mut context.settings);
                up.keep_up(&context, lock, visitor).await
            }
        }
    })
}

/// A machine that has logged in elsewhere may still have its earlier ledger.
fn mention_other_ledger(context: &Context) {
    let destination = context.client().destination().ok();
    if let Some(elsewhere) = destination.filter(|it| it.trust() == Trust::Named)
        && !open::is_on_server(&context.settings)
    {
        eprintln!(
            "This shows this machine's own ledger, but its usage goes to {elsewhere}. With a login \
             there, `tokenledger report` and `tokenledger dashboard` read that one."
        );
    }
}
