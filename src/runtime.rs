//! The async runtime, logging and stop signals, for the commands that need them.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::{LogFormat, Settings};
use crate::terminal::screen::takes_colour;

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
            logs.with_target(false).with_ansi(takes_colour(&std::io::stderr())).try_init()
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
#[cfg(unix)]
pub fn stop_and_reload_signals() -> Result<(CancellationToken, Hangups)> {
    use tokio::signal::unix::{SignalKind, signal};
    let stop = CancellationToken::new();
    for mut signal in [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?] {
        let stop = stop.clone();
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok((stop, Hangups(signal(SignalKind::hangup())?)))
}

/// Windows has no signal to reload, and none by which a scheduled task is stopped.
#[cfg(windows)]
pub fn stop_and_reload_signals() -> Result<(CancellationToken, Hangups)> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    let (mut interrupts, mut breaks, mut closes) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    let wanted = std::env::var_os(tokenledger_setup::service::RUNS_WHILE);
    let service_ends = async {
        let Some(wanted) = wanted else { return std::future::pending().await };
        while std::fs::exists(&wanted).unwrap_or(true) {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    };
    let stop = CancellationToken::new();
    let stops = stop.clone().drop_guard();
    tokio::spawn(async move {
        let _stops = stops;
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = breaks.recv() => {}
            _ = closes.recv() => {}
            () = service_ends => {}
        }
    });
    Ok((stop, Hangups()))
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
