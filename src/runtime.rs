//! The async runtime, logging and stop signals, for the commands that need them.

use std::io::IsTerminal;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::{LogFormat, Settings};

/// As much as the main thread has. Unoptimised, a report needs more than the 2 MiB of any other.
pub const STACK_BYTES: usize = 8 << 20;

/// Runs `work`, and waits for the threads it started: the engine must be closed before exit.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.enable_all().thread_stack_size(STACK_BYTES).build()?.block_on(work)
}

pub fn start_logging(settings: &Settings) {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(&settings.log)
        .with_writer(std::io::stderr)
        // Telling stderr that stderr is on a full disk would panic.
        .log_internal_errors(false);
    // It fails only if logging has started already.
    let _ = match settings.log_format {
        LogFormat::Text => {
            logs.with_target(false).with_ansi(std::io::stderr().is_terminal()).try_init()
        }
        LogFormat::Json => logs.json().try_init(),
    };
}

/// A token that Ctrl-C, a service manager's stop or the terminal's closing cancels. From this call
/// on, none of them kills the process outright.
pub fn stop_signal() -> Result<CancellationToken> {
    let (stop, mut hangups) = stop_and_reload_signals()?;
    let on_hangup = stop.clone();
    tokio::spawn(async move {
        hangups.next().await;
        on_hangup.cancel();
    });
    Ok(stop)
}

/// The same for a command that keeps running, and takes SIGHUP as the order to reload.
pub fn stop_and_reload_signals() -> Result<(CancellationToken, Hangups)> {
    #[cfg(unix)]
    let (signals, hangups) = {
        use tokio::signal::unix::{SignalKind, signal};
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        (signals, Hangups(signal(SignalKind::hangup())?))
    };
    #[cfg(windows)]
    let (signals, hangups) = ([tokio::signal::windows::ctrl_c()?], Hangups());

    let stop = CancellationToken::new();
    for mut signal in signals {
        let stop = stop.clone();
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok((stop, hangups))
}

pub struct Hangups(#[cfg(unix)] tokio::signal::unix::Signal);

impl Hangups {
    pub async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }
}
