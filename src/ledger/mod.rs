//! Reaches the ledger: on its server, through this home's running receiver, or by opening it.

pub mod elsewhere;
mod embedded;
pub mod engine;
mod liveness;
mod locks;
pub mod open;
pub mod source;
pub mod stand_in;
pub mod store_lock;

use std::sync::Once;

use anyhow::{Context as _, Result, bail};
use serde::de::DeserializeOwned;
use tokenledger_query::Views;
use tokenledger_receiver::{READER, STALE_HEADER};
use tokenledger_store::{Query, Store, Window, notice};

pub use self::embedded::repair;
use self::store_lock::{LockState, Running};
use crate::config::Context;

/// Reads the ledger with a reader's rights.
pub enum Ledger {
    Running {
        receiver: Running,
        client: reqwest::Client,
    },
    Opened {
        store: Store,
        _lock: Option<store_lock::StoreLock>,
    },
    /// What a receiver lets another machine see.
    Seen(Window),
}

impl Ledger {
    pub async fn connect(context: &Context) -> Result<Self> {
        // Only receivers define a server's views and prices.
        if let Some(server) = open::server(&context.settings)? {
            return Ok(Self::Opened { store: Store::new(server), _lock: None });
        }
        match store_lock::find_or_lock(&context.home).await? {
            LockState::Receiver(receiver) => {
                // The receiver tells only its log.
                if open::price_files(&context.home).own.exists() {
                    open::prices_if_sound(&context.home);
                }
                Self::through(receiver)
            }
            LockState::Acquired(lock) => {
                // A machine that only sends must not be given an empty ledger of its own.
                if !open::embedded_folder(&context.home).exists()
                    && let Some(login) = context.client().login()?
                {
                    bail!(
                        "this machine sends to {} and has no ledger of its own; run this on that \
                         machine, or set clickhouse.url if the ledger is on a server",
                        login.endpoint
                    );
                }
                Ok(Self::Opened { store: open::embedded(context).await?, _lock: Some(lock) })
            }
        }
    }

    /// It never opens the ledger in this process, whatever becomes of `receiver`.
    pub fn through(receiver: Running) -> Result<Self> {
        Ok(Self::Running { receiver, client: liveness::local_client()? })
    }

    pub async fn query(&self, query: Query) -> Result<Vec<u8>> {
        let (receiver, client) = match self {
            Self::Opened { store, .. } => return Ok(store.read(query).await?.body),
            Self::Seen(window) => return Ok(window.read(query).await?.body),
            Self::Running { receiver, client } => (receiver, client),
        };
        let parameters: Vec<_> =
            query.parameters.iter().map(|(name, value)| (format!("param_{name}"), value)).collect();
        let request = client
            .post(receiver.sql_url()?)
            .basic_auth(READER, Some(&receiver.sql_password))
            .query(&[("default_format", &query.format)])
            .query(&parameters)
            .body(query.sql);
        let answer = async {
            let response = request.send().await.context("the running receiver did not answer")?;
            if !response.status().is_success() {
                bail!("{}", response.text().await?.trim_end());
            }
            if response.headers().contains_key(STALE_HEADER) {
                static WARNING: Once = Once::new();
                WARNING.call_once(|| {
                    notice("the answer may lack the latest usage; the receiver's log says why");
                });
            }
            Ok(response.bytes().await?.into())
        };
        receiver.while_alive(answer).await
    }

    /// The query's rows, matched to `T` by column name.
    pub async fn rows<T: DeserializeOwned>(&self, query: Query) -> Result<Vec<T>> {
        Ok(tokenledger_store::json_rows(
            &self.query(query.format(tokenledger_store::JSON_ROWS)).await?,
        )?)
    }
}

impl Views for Ledger {
    async fn query(&self, query: Query) -> Result<Vec<u8>> {
        Ledger::query(self, query).await
    }
}
