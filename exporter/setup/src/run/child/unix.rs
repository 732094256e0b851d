//! Runs a program as if nothing stood between it and its caller.
//!
//! It shares our process group, and so the terminal and the signals that keys send. Signals sent
//! to us alone are passed on. They are blocked and waited for, never handled, so that the program
//! inherits what the caller chose to ignore, as under `nohup`.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

use nix::errno::Errno;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGSTOP, SIGTERM, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use nix::sys::signal::{SigSet, SigmaskHow, kill, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokenledger_proto::context::Entries;

const PASSED_ON: [Signal; 8] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
/// A terminal sends these to the whole group. Passing them on would make one Ctrl-C two.
const FROM_TERMINAL: [Signal; 3] = [SIGINT, SIGQUIT, SIGWINCH];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Ending {
    Exited(u8),
    Killed(Signal),
}

impl Ending {
    /// As a shell gives it.
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Exited(code) => code,
            Self::Killed(signal) => 128 + signal as u8,
        }
    }

    pub(crate) fn outcome(self) -> &'static str {
        let is_stop = |signal: &Signal| Self::Killed(*signal).code() == self.code();
        match self.code() {
            0 => "success",
            _ if [SIGHUP, SIGINT, SIGTERM].iter().any(is_stop) => "cancelled",
            _ => "failure",
        }
    }

    /// Ends this process the same way: a shell stops a loop only if its child died of Ctrl-C.
    pub(crate) fn pass_on(self) -> ExitCode {
        if let Self::Killed(signal) = self {
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            let _ = SigSet::from(signal).thread_unblock();
            let _ = raise(signal);
        }
        self.code().into()
    }
}

pub(crate) fn run(command: &[OsString], variables: &Entries) -> Ending {
    match spawn(command, variables) {
        Ok(child) => {
            // Without the thread, the program still gets the terminal's signals.
            let _ = std::thread::Builder::new().spawn(move || pass_signals(child));
            wait(child)
        }
        Err(error) => {
            crate::run::say(&format!(
                "cannot run {}: {}",
                command[0].to_string_lossy(),
                error.desc()
            ));
            Ending::Exited(if error == Errno::ENOENT { 127 } else { 126 })
        }
    }
}

/// Starts a thread on which no signal lands, since those are for the program.
pub(crate) fn start_thread(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // The thread inherits the mask.
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = std::thread::Builder::new().spawn(work);
    before.thread_set_mask()?;
    started.map(drop)
}

fn spawn(command: &[OsString], variables: &Entries) -> nix::Result<Pid> {
    let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
    environment.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
    let environment: Vec<_> = environment
        .into_iter()
        .filter_map(|(name, value)| {
            CString::new([name.into_vec(), value.into_vec()].join(&b'=')).ok()
        })
        .collect();
    let arguments = command.iter().map(|argument| CString::new(argument.clone().into_vec()));
    let mut arguments = arguments.collect::<Result<Vec<_>, _>>().map_err(|_| Errno::EINVAL)?;

    let mut attributes = PosixSpawnAttr::init()?;
    attributes
        .set_sigmask(&SigSet::from_iter(PASSED_ON).thread_swap_mask(SigmaskHow::SIG_BLOCK)?)?;
    // Rust ignores it before `main`.
    attributes.set_sigdefault(&SIGPIPE.into())?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    let files = PosixSpawnFileActions::init()?;
    let start =
        |words: &[CString]| posix_spawnp(&words[0], &files, &attributes, words, &environment);
    match start(&arguments) {
        // A script with no #! line, which a shell would run itself.
        Err(Errno::ENOEXEC) => {
            arguments.splice(..0, [c"/bin/sh", c"-c", c"exec \"$0\" \"$@\""].map(CString::from));
            start(&arguments)
        }
        started => started,
    }
}

fn wait(child: Pid) -> Ending {
    loop {
        match waitpid(None, Some(WaitPidFlag::WUNTRACED)) {
            // An orphan that we adopted.
            Ok(status) if status.pid() != Some(child) => {}
            Ok(WaitStatus::Exited(_, code)) => return Ending::Exited(code as u8),
            Ok(WaitStatus::Signaled(_, signal, _)) => return Ending::Killed(signal),
            // A full-screen program suspends only itself on Ctrl-Z, and the shell is watching us.
            Ok(WaitStatus::Stopped(..)) if std::io::stdin().is_terminal() => {
                let _ = raise(SIGSTOP);
                let _ = kill(child, SIGCONT);
            }
            Ok(_) | Err(Errno::EINTR) => {}
            Err(_) => return Ending::Exited(1),
        }
    }
}

#[cfg(target_os = "linux")]
fn pass_signals(child: Pid) -> nix::Result<()> {
    let signals = nix::sys::signalfd::SignalFd::new(&SigSet::from_iter(PASSED_ON))?;
    while let Some(arrived) = signals.read_signal()? {
        let signal = Signal::try_from(arrived.ssi_signo as i32)?;
        if arrived.ssi_code != nix::libc::SI_KERNEL || !FROM_TERMINAL.contains(&signal) {
            kill(child, signal)?;
        }
    }
    Ok(())
}

/// Here a signal does not say who sent it, so at a terminal these are taken to be the terminal's.
#[cfg(not(target_os = "linux"))]
fn pass_signals(child: Pid) -> nix::Result<()> {
    let at_terminal = std::io::stdin().is_terminal() || std::io::stderr().is_terminal();
    loop {
        let signal = SigSet::from_iter(PASSED_ON).wait()?;
        if !at_terminal || !FROM_TERMINAL.contains(&signal) {
            kill(child, signal)?;
        }
    }
}
