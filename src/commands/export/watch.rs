//! `tokenledger export --watch`, which `up` runs too.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use tokenledger_exporter::{AlreadyRunning, Control, Destination, Exporter, SendError, Watch};
use tokio_util::sync::CancellationToken;

use super::destination::destination_near;
use super::{Args, lasting_options, nudge, own_receiver};
use crate::config::Context;
use crate::credentials::LOG_IN_AGAIN;
use crate::home::Home;
use crate::{forecast, runtime};

/// How often a watcher that waits for another exporter to end looks again.
const TURN_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(args: &Args) -> Result<ExitCode> {
    // While this home's receiver restarts, its usual port may belong to some other collector.
    let last_seen = RefCell::new(None);
    let destination = |context: &Context| {
        let mut own = last_seen.borrow_mut();
        *own = own_receiver(&context.home).map(|running| running.local).or(own.take());
        destination_near(context, own.as_ref())
    };
    watch(args, &destination, &runtime::stop_signal()?).await?;
    Ok(ExitCode::SUCCESS)
}

/// Sends each new line until `stop`. The settings and `destination` are asked afresh throughout.
pub async fn watch(
    args: &Args,
    destination: &dyn Fn(&Context) -> Result<Destination>,
    stop: &CancellationToken,
) -> Result<()> {
    let settings = || {
        let context = args.load()?;
        Ok((lasting_options(&context)?, destination(&context)?))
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

    let watch = Watch { settings: &settings, poll: args.poll, outlasts_login: args.unattended };
    let home = Home::locate()?;
    let outcome = tokio::select! {
        outcome = watch.run(exporter, stop) => outcome,
        never = forecast::keep_fresh(&home, || destination(&args.load()?)) => match never {},
    };
    match outcome {
        Err(error) if error.is::<SendError>() => {
            bail!("{error}\nThe queue is kept. {LOG_IN_AGAIN}.")
        }
        outcome => outcome,
    }
}
