//! Where Grafana reads the ledger, and as whom.

use anyhow::{Context as _, Result};
use reqwest::Url;
use tokenledger_exporter::env_var;
use tokenledger_receiver::READER;
use tokenledger_store::DATABASE;

use crate::config::{Context, Settings};
use crate::ledger::open;
use crate::ledger::store_lock::{self, Running};
use crate::serving::on_this_machine;

pub struct DataSource {
    pub host: String,
    pub port: u16,
    pub has_tls: bool,
    pub database: String,
    pub user: String,
    pub password: Option<String>,
}

impl DataSource {
    /// Whoever views a dashboard can send any SQL, so Grafana never gets the receiver's own user.
    pub fn on_server(settings: &Settings) -> Result<Option<Self>> {
        let Some(server) = open::server(settings)? else { return Ok(None) };
        Ok(Some(Self {
            database: tokenledger_store::Backend::database(&server).to_owned(),
            user: env_var("LEDGER_SQL_USER").unwrap_or_else(|| READER.into()),
            password: env_var("LEDGER_SQL_PASSWORD"),
            ..Self::at(server.address())?
        }))
    }

    pub fn of_receiver(running: &Running) -> Result<Self> {
        let password = Some(running.sql_password.clone());
        Ok(Self { password, ..Self::at(&running.sql_url()?)? })
    }

    /// By an address that outlasts the receiver's process.
    pub fn as_configured(context: &Context) -> Result<Self> {
        let settings = &context.settings;
        if let Some(source) = Self::on_server(settings)? {
            return Ok(source);
        }
        let running = store_lock::running(&context.home).and_then(|running| {
            let sql =
                if running.has_own_certificate { running.local.sql } else { running.addresses.sql };
            Some((sql?.to_string(), running.has_tls))
        });
        let (address, has_tls) = running.unwrap_or_else(|| {
            (on_this_machine(settings, &settings.sql), settings.tls_cert.is_some())
        });
        Self::at(&format!("{}://{address}", if has_tls { "https" } else { "http" }))
    }

    fn at(address: &str) -> Result<Self> {
        let url = Url::parse(address).with_context(|| format!("{address:?} is not an address"))?;
        let host = url.host_str().unwrap_or_default();
        Ok(Self {
            host: if matches!(host, "0.0.0.0" | "[::]") { "127.0.0.1" } else { host }.to_owned(),
            port: url.port_or_known_default().unwrap_or_default(),
            has_tls: url.scheme() == "https",
            database: DATABASE.into(),
            user: READER.into(),
            password: None,
        })
    }

    pub fn is_on_loopback(&self) -> bool {
        self.host.parse().is_ok_and(|host| tokenledger_access::is_loopback(&host))
    }
}
