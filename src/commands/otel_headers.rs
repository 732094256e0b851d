//! `tokenledger otel-headers`, which `setup` makes Claude Code's `otelHeadersHelper`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tokenledger_exporter::client::Home;
use tokenledger_proto::ledger::{PRIVACY_HEADER, STRICT};
use tokenledger_setup::bundle::Bundle;

use crate::config::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The receiver that the headers are for. No other's token is printed
    endpoint: String,
}

impl Args {
    /// It runs inside Claude Code, so whatever goes wrong it prints an object and succeeds.
    pub fn run(self) -> Result<ExitCode> {
        // The token does not depend on the settings, which may be unreadable.
        let context = Context::load()
            .or_else(|_| Home::locate().map(|home| Context { home, settings: Default::default() }));
        let is_strict = context.as_ref().is_ok_and(|context| context.client().is_strict);
        // A company's authority may have been renewed since `setup` copied it.
        if let Ok(context) = &context
            && let Some(certificate) = context.client().certificate_for(&self.endpoint)
        {
            let _ = Bundle::refresh_all(&context.home, &certificate);
        }
        let token = context.and_then(|context| context.client().token_for(&self.endpoint));
        let mut headers = match token.inspect_err(|error| eprintln!("tokenledger: {error:#}")) {
            Ok(Some(token)) => json!({"Authorization": format!("Bearer {token}")}),
            _ => json!({}),
        };
        if is_strict {
            headers[PRIVACY_HEADER] = STRICT.into();
        }
        writeln!(io::stdout(), "{headers}")?;
        Ok(ExitCode::SUCCESS)
    }
}
