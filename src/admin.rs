//! Takes an owner's requests to the ledger, wherever it is.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokenledger_access::Access;
use tokenledger_access::api::{self, AdminRequest};
use tokenledger_exporter::client::Remote;
use tokenledger_exporter::env_var;
use tokenledger_store::Store;

use crate::config::Context;
use crate::ledger::open;
use crate::ledger::store_lock::{self, LockState, Running, StoreLock};
use crate::runtime;

const TOKEN_VARIABLE: &str = "TOKENLEDGER_OWNER_TOKEN";
/// Deleting rewrites the ledger's files.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// The flags of every owner's command.
#[derive(Default, clap::Args)]
#[group(id = "owner-flags")]
#[command(next_help_heading = "Any owner's command")]
pub struct Flags {
    /// Another machine's receiver, with TOKENLEDGER_OWNER_TOKEN set [default: with that variable,
    /// the exporter's endpoint; without it, this machine's ledger]
    #[arg(long, global = true, value_name = "URL")]
    endpoint: Option<String>,
    /// Print the answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

pub struct AdminClient {
    ledger: Connection,
    json: bool,
}

enum Connection {
    /// With `own`, it is this home's.
    Receiver {
        remote: Box<Remote>,
        token: String,
        own: Option<Box<Running>>,
    },
    Opened {
        access: Box<Access>,
        _lock: StoreLock,
    },
}

impl Flags {
    pub fn run(
        self,
        work: impl AsyncFnOnce(&AdminClient, &Context) -> Result<()>,
    ) -> Result<ExitCode> {
        let context = Context::load()?;
        runtime::block_on(async {
            let owner =
                AdminClient { ledger: reach(&context, self.endpoint).await?, json: self.json };
            work(&owner, &context).await.map(|()| ExitCode::SUCCESS)
        })
    }
}

const NEEDS_TOKEN: &str = "another machine's receiver needs an owner's token in \
    TOKENLEDGER_OWNER_TOKEN; make one there with `tokenledger token create --owner NAME`";

/// The receiver and the owner's token, if the user means one that is not this home's.
pub fn other_receiver(
    context: &Context,
    endpoint: Option<String>,
) -> Result<Option<(Remote, String)>> {
    let token = env_var(TOKEN_VARIABLE).map(|token| token.trim().to_owned());
    let usual = context.client().chosen_endpoint()?.filter(|_| token.is_some());
    let Some(endpoint) = endpoint.or(usual) else { return Ok(None) };
    let remote = context.client().remote_at(&endpoint)?;
    let token = token.context(NEEDS_TOKEN)?;
    remote.warning().inspect(|warning| eprintln!("Warning: {warning}."));
    Ok(Some((remote, token)))
}

/// A machine that only sends must not be given an empty ledger of its own.
pub fn ensure_own_ledger(context: &Context) -> Result<()> {
    let has_ledger = context.home.data.exists() || open::is_on_server(&context.settings);
    ensure!(has_ledger || context.client().chosen_endpoint()?.is_none(), NEEDS_TOKEN);
    Ok(())
}

async fn reach(context: &Context, endpoint: Option<String>) -> Result<Connection> {
    if let Some((remote, token)) = other_receiver(context, endpoint)? {
        return Ok(Connection::Receiver { remote: Box::new(remote), token, own: None });
    }
    match store_lock::find_or_lock(&context.home).await? {
        LockState::Receiver(running) => {
            let (remote, token) = (running.remote()?.into(), running.local.token.clone());
            Ok(Connection::Receiver { remote, token, own: Some(running.into()) })
        }
        LockState::Acquired(lock) => {
            ensure_own_ledger(context)?;
            let access = open::access(context, store(context).await?).await?;
            Ok(Connection::Opened { access: access.into(), _lock: lock })
        }
    }
}

/// A server's views and prices are its receivers' to define, unless none has run yet.
async fn store(context: &Context) -> Result<Store> {
    match open::server_to_change(context).await? {
        Some(server) => Ok(server),
        None => open::embedded(context).await,
    }
}

impl AdminClient {
    pub async fn request<T: DeserializeOwned>(&self, admin_request: AdminRequest) -> Result<T> {
        match &self.ledger {
            Connection::Receiver { remote, token, own } => {
                let request = remote.request(Method::POST, api::OWNER).timeout(REQUEST_TIMEOUT);
                let answer = remote.send(request.bearer_auth(token).json(&admin_request));
                match own {
                    Some(running) => running.while_alive(answer).await,
                    None => answer.await,
                }
            }
            Connection::Opened { access, .. } => {
                Ok(serde_json::from_value(access.handle(admin_request).await?)?)
            }
        }
    }

    /// The receiver, unless the ledger is this home's.
    pub fn other_receiver(&self) -> Option<&Remote> {
        match &self.ledger {
            Connection::Receiver { remote, own: None, .. } => Some(remote),
            _ => None,
        }
    }

    /// Prints `answer` under `--json`, and otherwise `text`.
    pub fn show(&self, answer: &impl Serialize, text: impl std::fmt::Display) -> Result<()> {
        if self.json {
            println!("{}", serde_json::to_string_pretty(answer)?);
        } else {
            println!("{text}");
        }
        Ok(())
    }
}

/// Asks before something that cannot be undone, and fails unless the answer is yes.
pub fn confirm(question: &str, already_agreed: bool) -> Result<()> {
    if already_agreed {
        return Ok(());
    }
    ensure!(io::stdin().is_terminal(), "nothing was changed; add --yes to go ahead");
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was changed"),
    }
}
