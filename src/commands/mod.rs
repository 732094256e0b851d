//! The subcommands. Each has an `Args` whose `run` does it.

mod engine;
mod export;
mod query;
mod serve;
mod up;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the ledger, import this machine's Claude Code history, and keep receiving
    Up(up::Args),
    /// Receive OTLP into the ledger, and serve SQL
    Serve(serve::Args),
    /// Send the usage in this machine's Claude Code transcripts to a receiver
    Export(export::Args),
    /// Run one read-only SQL statement on the ledger
    Query(query::Args),
    /// Fetch the embedded ClickHouse engine if need be, and print its path
    Engine(engine::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Up(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Query(args) => args.run(),
            Self::Engine(args) => args.run(),
        }
    }
}
