//! `tokenledger serve`

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};
use tokenledger_proto::Names;
use tokenledger_receiver::store::Store;
use tokenledger_receiver::{Addresses, Options, READER, Receiver, TlsFiles};

use crate::config::{Context, LogFormat, Privacy, Settings};
use crate::ledger::open;
use crate::ledger::presence::{self, Claim, Occupant};
use crate::runtime;

const SQL_PASSWORD_FILE: &str = "sql-password";

#[derive(clap::Args)]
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
    /// Take OTLP only with a token from `login` or `token create`, as is always so beyond loopback
    #[arg(long)]
    require_token: bool,
    /// Serve every port over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of that certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        self.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        runtime::block_on(async {
            let claim = match presence::find_or_claim(&context.home).await? {
                Occupant::Us(claim) => claim,
                Occupant::Receiver(other) => {
                    bail!("a receiver for this home is already running, as process {}", other.pid)
                }
            };
            let store = open::store(&context).await?;
            let stop = runtime::stop_signal()?;
            let serving = Serving::start(&context, claim, store).await?;
            serving.describe(&context);
            stop.cancelled().await;
            serving.stop().await;
            Ok(ExitCode::SUCCESS)
        })
    }

    pub fn apply(self, settings: &mut Settings) {
        settings.require_token |= self.require_token;
        settings.tls_cert = self.tls_cert.or(settings.tls_cert.take());
        settings.tls_key = self.tls_key.or(settings.tls_key.take());
        for (flag, setting) in [
            (self.http, &mut settings.http),
            (self.grpc, &mut settings.grpc),
            (self.sql, &mut settings.sql),
        ] {
            if let Some(address) = flag {
                *setting = address;
            }
        }
    }
}

/// This home's receiver, running in this process.
pub struct Serving {
    pub receiver: Receiver,
    pub store: Store,
    claim: Claim,
}

impl Serving {
    pub async fn start(context: &Context, claim: Claim, store: Store) -> Result<Self> {
        let Context { home, settings } = context;
        let sql_password =
            settings.sql_password.clone().map_or_else(|| home.secret(SQL_PASSWORD_FILE), Ok)?;
        let options = Options {
            listen: Addresses {
                http: address(&settings.http)?,
                grpc: address(&settings.grpc)?,
                sql: (!open::is_on_server(settings)).then(|| address(&settings.sql)).transpose()?,
            },
            require_token: settings.require_token,
            tls: tls_files(settings)?,
            sql_password: sql_password.clone(),
            retention_days: settings.retention_days,
            max_request_bytes: usize::from(settings.max_request_mib) << 20,
            names: Names::new(home.salt()?.as_bytes(), settings.privacy == Privacy::Strict),
            use_host_name: settings.use_host_name,
            spool: open::spool(context)?,
            metrics_endpoint: settings.metrics_endpoint.clone(),
            alerts: settings.checked_alerts()?,
        };
        let access = open::access(context, store.clone()).await?;
        let receiver = Receiver::start(options, store.clone(), access).await?;
        claim.announce(&receiver, sql_password)?;
        Ok(Self { receiver, store, claim })
    }

    pub fn describe(&self, context: &Context) {
        let Addresses { http, grpc, sql } = self.receiver.addresses();
        let password = match context.settings.sql_password {
            Some(_) => "as configured".into(),
            None => format!("in {}", context.home.state.join(SQL_PASSWORD_FILE).display()),
        };
        let has_tls = context.settings.tls_cert.is_some();
        let scheme = if has_tls { "https" } else { "http" };
        // Whatever reads JSON logs must be able to read every line.
        let say = |line: &str| match context.settings.log_format {
            LogFormat::Text => eprintln!("{line}"),
            LogFormat::Json => tracing::info!("{line}"),
        };
        say(&format!("Receiving OTLP on {scheme}://{http} and, for gRPC, {grpc}."));
        if self.receiver.requires_token() {
            say("Senders need a token; `tokenledger machine invite` lets a machine log in.");
        }
        if !has_tls && [http, grpc].iter().chain(&sql).any(|port| !port.ip().is_loopback()) {
            say(
                "Warning: without --tls-cert or a TLS proxy, the network can see tokens and passwords.",
            );
        }
        if let Some(sql) = sql {
            say(&format!("SQL on {scheme}://{sql} as `{READER}`; the password is {password}."));
        }
        if let Ok(Some(server)) = open::server(&context.settings) {
            say(&format!("The ledger is in ClickHouse at {}.", server.address()));
        }
    }

    pub async fn stop(self) {
        self.claim.withdraw();
        self.receiver.stop().await;
        // The engine must be closed before the next process may open it.
        drop(self.store);
        drop(self.claim);
    }
}

fn tls_files(settings: &Settings) -> Result<Option<TlsFiles>> {
    match (settings.tls_cert.clone(), settings.tls_key.clone()) {
        (Some(certificate), Some(key)) => Ok(Some(TlsFiles { certificate, key })),
        (None, None) => Ok(None),
        _ => bail!("TLS needs both --tls-cert and --tls-key"),
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let addresses =
        text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    addresses.with_context(|| {
        format!("{text:?} is not an address to listen on; write it as 127.0.0.1:4318")
    })
}
