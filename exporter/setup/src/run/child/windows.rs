//! Runs a program as if nothing stood between it and its caller.
//!
//! It shares our console, so it gets Ctrl-C itself, and decides whether that ends it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::{Command, ExitCode};

use tokenledger_exporter::client::block_on;
use tokenledger_proto::context::Entries;
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

/// The exit code of a program that did not handle Ctrl-C.
const STATUS_CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();
/// What a POSIX shell, and many a program that does handle it, gives for the same.
const INTERRUPTED: u8 = 130;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Ending(i32);

impl Ending {
    /// The ledger keeps one byte of it, in which no failure may look like a success.
    pub(crate) fn code(self) -> u8 {
        match self.0 {
            STATUS_CONTROL_C_EXIT => INTERRUPTED,
            code => code.try_into().unwrap_or(u8::MAX),
        }
    }

    pub(crate) fn outcome(self) -> &'static str {
        match self.code() {
            0 => "success",
            INTERRUPTED => "cancelled",
            _ => "failure",
        }
    }

    /// Ends this process with all 32 bits of it.
    pub(crate) fn pass_on(self) -> ExitCode {
        std::process::exit(self.0)
    }
}

pub(crate) fn run(command: &[OsString], variables: &Entries) -> Ending {
    // While these exist we outlast the program. Unlike ignoring Ctrl-C, they are not inherited.
    std::mem::forget(block_on(async { Ok((ctrl_c()?, ctrl_break()?, ctrl_close()?)) }));
    // Windows itself looks only for an .exe, and npm installs a program as a .cmd.
    let program = which::which(&command[0]).map_or_else(|_| command[0].clone(), Into::into);
    match Command::new(program).args(&command[1..]).envs(variables).status() {
        Ok(status) => Ending(status.code().unwrap_or(1)),
        Err(error) => {
            let advice = match error.kind() {
                ErrorKind::InvalidInput => "; a .cmd file takes no line break in an argument",
                _ => "",
            };
            crate::run::say(&format!("cannot run {}: {error}{advice}", command[0].display()));
            Ending(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
        }
    }
}

pub(crate) fn start_thread(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}
