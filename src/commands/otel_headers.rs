//! `tokenledger otel-headers`, which `setup` makes Claude Code's `otelHeadersHelper`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tokenledger_proto::ledger::{PRIVACY_HEADER, STRICT};

use crate::config::{Context, Privacy};
use crate::credentials;
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    /// The receiver that the headers are for. No other's token is printed
    endpoint: String,
}

impl Args {
    /// It runs inside Claude Code, so whatever goes wrong it prints an object and succeeds.
    pub fn run(self) -> Result<ExitCode> {
        let token = Home::locate().and_then(|home| credentials::token_for(&home, &self.endpoint));
        let mut headers = match token.inspect_err(|error| eprintln!("tokenledger: {error:#}")) {
            Ok(Some(token)) => json!({"Authorization": format!("Bearer {token}")}),
            _ => json!({}),
        };
        if Context::load().is_ok_and(|context| context.settings.privacy == Privacy::Strict) {
            headers[PRIVACY_HEADER] = STRICT.into();
        }
        writeln!(io::stdout(), "{headers}")?;
        Ok(ExitCode::SUCCESS)
    }
}
