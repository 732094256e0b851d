//! `tokenledger mcp`: reports as tools for an agent, on standard input and output.
//!
//! The server never opens the ledger. It hands each call to a process of its own, which asks for
//! the report and ends. So the engine's lock and memory are given back between calls, changed
//! settings apply at once, and nothing that the engine prints or suffers reaches the client.

mod answers;
mod compact;
mod questions;
mod server;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;

use crate::config::Context;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Answer the one question on standard input, for the server.
    #[arg(long, hide = true)]
    answer: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.answer {
            let (question, context) = (serde_json::from_reader(io::stdin())?, Context::load()?);
            println!("{}", runtime::block_on(answers::answer(&context, question))?);
        } else {
            if io::stdin().is_terminal() {
                eprintln!(
                    "This waits for an MCP client on standard input; Ctrl-D ends it. \
                     `tokenledger setup --mcp` has Claude Code start it."
                );
            }
            // A read of standard input cannot be called off, and this does not wait for it.
            tokenledger_exporter::client::block_on(server::serve())?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
