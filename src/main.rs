//! The `tokenledger` command: arguments, configuration, wiring and terminal output.

// Unlike std's, these carry on when a reader such as `head` has closed the pipe.
#[macro_use(println, eprint, eprintln)]
extern crate anstream;

mod admin;
mod catalogue;
mod catch_up;
mod client;
mod commands;
mod config;
mod dates;
mod help;
mod history;
mod input;
mod ledger;
#[cfg(test)]
mod manual_tests;
mod own_certificate;
mod phases;
mod ports;
mod runtime;
mod serving;
mod terminal;
mod zone;

use std::io;
use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Where your coding agents' usage goes, and how near the limit you are.
#[derive(Parser)]
#[command(version, max_term_width = 100, override_usage = "tokenledger [COMMAND]")]
#[command(
    after_help = "With no command it shows today's summary. `tokenledger COMMAND --help` says more.\n\
    Settings come from flags, then TOKENLEDGER_* environment variables, then `tokenledger config`."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let arguments = help::with_report_implied(std::env::args_os().collect());
    // The grouped help is put together only when there is something to say.
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            return refuse_arguments(
                &help::command().try_get_matches_from(arguments).err().unwrap_or(error),
            );
        }
    };
    // Commands choose their own colours, so the macros must not strip any.
    anstream::ColorChoice::Always.write_global();
    if let Err(error) = tokenledger_setup::program::upgrade_copy() {
        eprintln!("Warning: {error:#}");
    }
    match cli.command.run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tokenledger: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A harness takes the usual exit code 2 from a hook as an order to block its tool.
fn refuse_arguments(error: &clap::Error) -> ExitCode {
    let code = match std::env::args_os().nth(1) {
        Some(command) if command == "hook" || command == "guard" => ExitCode::SUCCESS,
        Some(command) if command == "note" && error.use_stderr() => ExitCode::FAILURE,
        _ => error.exit(),
    };
    let _ = error.print();
    code
}

/// As when the output goes to `head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
