//! `tokenledger serve`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::config::{Context, Settings};
use crate::ledger::store_lock::LockState;
use crate::ledger::{open, stand_in};
use crate::runtime;
use crate::serving::Serving;

#[derive(Default, clap::Args)]
#[group(id = "serve")]
#[command(next_help_heading = "Receiver")]
pub struct Args {
    /// Where to take OTLP over HTTP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Where to take OTLP over gRPC [default: 127.0.0.1:4317]
    #[arg(long, value_name = "ADDR")]
    grpc: Option<String>,
    /// Where to serve read-only SQL [default: 127.0.0.1:8123]
    #[arg(long, value_name = "ADDR")]
    sql: Option<String>,
    /// Take OTLP only with a token from `login` or `token create`, even from this machine
    #[arg(long)]
    require_token: bool,
    /// Serve every port over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of that certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// One more host name or address for the certificate that a receiver beyond loopback makes
    /// itself; may be repeated
    #[arg(long = "tls-name", value_name = "NAME", conflicts_with = "tls_cert")]
    tls_names: Vec<String>,
    /// Make no certificate, and speak plain HTTP beyond loopback, as behind a proxy that adds TLS
    #[arg(long, conflicts_with_all = ["tls_cert", "tls_names"])]
    plain_http: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        self.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        runtime::block_on(async {
            let lock = match stand_in::take_over(&context.home).await? {
                LockState::Acquired(lock) => lock,
                LockState::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            let (stop, hangups) = runtime::stop_and_reload_signals()?;
            let store = open::store(&context).await?;
            let mut serving = Serving::start(&context, lock, store).await?;
            serving.describe();
            let outcome =
                serving.keep_serving(&stop, hangups, |settings| self.apply(settings)).await;
            serving.stop().await;
            outcome.map(|()| ExitCode::SUCCESS)
        })
    }

    pub fn apply(&self, settings: &mut Settings) {
        settings.require_token |= self.require_token;
        settings.plain_http |= self.plain_http;
        settings.tls_names.splice(..0, self.tls_names.iter().cloned());
        settings.tls_cert = self.tls_cert.clone().or(settings.tls_cert.take());
        settings.tls_key = self.tls_key.clone().or(settings.tls_key.take());
        for (key, flag, setting) in [
            ("http", &self.http, &mut settings.http),
            ("grpc", &self.grpc, &mut settings.grpc),
            ("sql", &self.sql, &mut settings.sql),
        ] {
            if let Some(address) = flag {
                settings.chosen.insert(key.into());
                setting.clone_from(address);
            }
        }
    }
}
