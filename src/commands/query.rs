//! `tokenledger query`

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use tokenledger_proto::wording::is_unsafe;
use tokenledger_store::Query;

use crate::config::Context;
use crate::ledger::Ledger;
use crate::ledger::elsewhere::Elsewhere;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The statement, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// Any ClickHouse output format, such as CSVWithNames or JSONEachRow
    /// [default: a table in a terminal, else TabSeparated]
    #[arg(long, short)]
    format: Option<String>,
    /// A value for {NAME:Type} in the statement
    #[arg(long = "param", value_name = "NAME=VALUE")]
    parameters: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let to_terminal = io::stdout().is_terminal();
        let sql = if self.sql == "-" { io::read_to_string(io::stdin())? } else { self.sql };
        let format = self.format.unwrap_or_else(|| {
            if to_terminal { "PrettyCompactNoEscapes" } else { "TabSeparated" }.into()
        });
        let mut query = Query::new(sql.trim_start_matches('\u{feff}')).format(format);
        for parameter in &self.parameters {
            let (name, value) = parameter.split_once('=').context("write --param as NAME=VALUE")?;
            query = query.bind(name, value);
        }

        let mut output =
            runtime::block_on(async { Ledger::connect(&context).await?.query(query).await })?;
        if let Ok(Some(Elsewhere { remote, .. })) = Elsewhere::of(&context) {
            eprintln!(
                "This is from this machine's own ledger. `tokenledger report` reads the one at {remote}."
            );
        }
        if to_terminal {
            // A name in the ledger must not be able to drive the terminal.
            let is_command =
                |character: char| is_unsafe(character) && !matches!(character, '\n' | '\t');
            output = String::from_utf8_lossy(&output)
                .replace("\r\n", "\n")
                .replace(is_command, "\u{fffd}")
                .into();
        }
        io::stdout().write_all(&output)?;
        Ok(ExitCode::SUCCESS)
    }
}
