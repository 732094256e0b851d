//! A process that does for `top` what nothing else on this machine is doing. Being apart, it keeps
//! its log off the screen, and frees the engine's memory when it gives way.

use std::io::{self, Read};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use crate::commands::export;
use crate::commands::up::{Visit, with_receiver};
use crate::config::Context;
use crate::ledger::stand_in::StandIn;
use crate::runtime;

/// What a helper writes to its log once the history is imported.
const READY: &str = "Ready.";
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Job {
    /// What `up` does, until another receiver starts.
    Receive,
    /// What `export --watch` does.
    Watch,
}

impl Job {
    /// In the helper's process.
    pub fn run(self, context: Context) -> Result<ExitCode> {
        // Its input closes however `top` ends.
        std::thread::spawn(|| {
            let _ = io::stdin().read(&mut [0]);
            leave();
        });
        if self == Self::Watch {
            let args = export::Args::implied(&context)?;
            eprintln!("{READY}");
            return runtime::block_on(async {
                let stop = runtime::stop_signal()?;
                export::watch(&args, &stop).await.map(|()| ExitCode::SUCCESS)
            });
        }
        let stand_in = StandIn::declare(&context.home)?;
        stand_in.when_dismissed(leave);
        with_receiver(context, async |Visit { stop, is_started_here, .. }: Visit<'_>| {
            eprintln!("{READY}");
            if is_started_here {
                stop.cancelled().await;
            }
            Ok(())
        })
    }
}

/// Stops this process as a service manager would, even in the middle of an import.
fn leave() {
    #[cfg(unix)]
    let _ = nix::sys::signal::kill(nix::unistd::Pid::this(), nix::sys::signal::SIGTERM);
    #[cfg(not(unix))]
    std::process::exit(0);
}

/// It ends soon after this is dropped.
pub struct Helper {
    pub job: Job,
    child: Child,
    said: Arc<Mutex<Said>>,
    listening: JoinHandle<()>,
}

#[derive(Clone, Default)]
pub struct Said {
    pub is_ready: bool,
    /// Its last line, or all from the start of its last error.
    pub last: String,
}

impl Helper {
    pub fn start(job: Job) -> Result<Self> {
        let name = job.to_possible_value().expect("none is skipped");
        // It names this very program even after an upgrade has replaced the file.
        let own = std::path::Path::new("/proc/self/exe");
        let path = std::env::current_exe()?;
        let mut command = Command::new(if path.exists() { &path } else { own });
        command.args(["top", "--helper", name.get_name()]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        // The terminal's signals are for `top` alone.
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
        let mut child = command.spawn().context("cannot start tokenledger in the background")?;
        let (log, said) = (child.stderr.take().expect("it is piped"), Arc::default());
        let listening = tokio::spawn(listen(log, Arc::clone(&said)));
        Ok(Self { job, child, said, listening })
    }

    pub fn said(&self) -> Said {
        self.said.lock().expect("no panic while locked").clone()
    }

    /// How it ended, if it has. An error is its own last words.
    pub async fn outcome(&mut self) -> Option<Result<(), String>> {
        let status = self.child.try_wait().ok()??;
        let _ = (&mut self.listening).await;
        Some(match status.code() {
            Some(code) if code != 0 => {
                Err(self.said().last.trim_start_matches("tokenledger: ").to_owned())
            }
            Some(_) => Ok(()),
            None if has_left(status) => Ok(()),
            None => Err(format!("its process ended with {status}")),
        })
    }
}

/// One that is told to leave while it starts has no handler yet.
fn has_left(status: ExitStatus) -> bool {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status) == Some(nix::libc::SIGTERM);
    #[cfg(not(unix))]
    status.success()
}

async fn listen(log: impl AsyncRead + Unpin, said: Arc<Mutex<Said>>) {
    const LONGEST: usize = 1000;
    let mut lines = BufReader::new(log).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        let said = &mut *said.lock().expect("no panic while locked");
        let is_error = |text: &str| text.starts_with("tokenledger: ");
        if line == READY {
            *said = Said { is_ready: true, last: String::new() };
        } else if is_error(&said.last) && !is_error(&line) && said.last.len() < LONGEST {
            said.last.extend([" ", line.trim()]);
        } else {
            said.last = line.into_owned();
        }
    }
}
