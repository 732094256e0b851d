//! `tokenledger export --watch`, which `up` runs too.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokenledger_exporter::client::{Home, forecast};
use tokenledger_exporter::{AlreadyRunning, Control, Destination, Exporter, SendError, Watch};
use tokio_util::sync::CancellationToken;

use super::{Args, desktop, nudge};
use crate::{catch_up, history, runtime};

/// How often a watcher that waits for another exporter to end looks again.
const TURN_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    let (stop, mut hangups) = runtime::stop_and_reload_signals()?;
    let control = Control::new(&Home::locate()?.exporter());
    let reload = async {
        loop {
            hangups.next().await;
            tracing::info!("reloading the configuration");
            let _ = control.nudge();
        }
    };
    tokio::select! {
        outcome = watch(args, &stop) => outcome.map(|()| ExitCode::SUCCESS),
        never = reload => never,
    }
}

/// Sends each new line until `stop`. The settings and the destination are asked afresh throughout.
pub async fn watch(args: &Args, stop: &CancellationToken) -> Result<()> {
    let settings = || {
        let context = args.load()?;
        Ok((context.client().options()?, context.client().destination()?))
    };
    let (options, _): (_, Destination) = settings()?;
    let (control, mut has_waited) = (Control::new(&options.dir), false);
    let exporter = loop {
        match Exporter::open(options.clone()) {
            Err(error) if error.is::<AlreadyRunning>() => {}
            opened => break opened?,
        }
        if control.is_watched() && !args.unattended {
            return nudge(&control);
        }
        if !std::mem::replace(&mut has_waited, true) {
            tracing::info!("{AlreadyRunning}; this one takes over when it ends");
        }
        if tokio::time::timeout(TURN_INTERVAL, stop.cancelled()).await.is_ok() {
            return Ok(());
        }
    };

    catch_up::note_export(&args.load()?);
    let watch = Watch { settings: &settings, poll: args.poll, outlasts_login: args.unattended };
    let home = Home::locate()?;
    let outcome = tokio::select! {
        outcome = watch.run(exporter, stop) => outcome,
        never = forecast::keep_fresh(&home, || args.load()?.client().destination()) => match never {},
        never = desktop::keep_notifying(|| args.load()) => match never {},
        never = history::keep_bringing(|| args.load()) => match never {},
    };
    outcome.map_err(|error| match error.downcast_ref::<SendError>() {
        Some(refusal) => anyhow!("{error}\nThe queue is kept. {}.", refusal.remedy()),
        None => error,
    })
}
