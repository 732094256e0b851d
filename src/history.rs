//! Brings what only this home's ledger holds to the ledger that the machine has logged in to:
//! telemetry, the history of transcripts that are gone, and what was deleted.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use reqwest::header::CONTENT_ENCODING;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use tokenledger_access::AccessStorage;
use tokenledger_exporter::client::{Home, Refused, Remote, service_token};
use tokenledger_exporter::{Agent, Destination, Options, Sender};
use tokenledger_files::versioned;
use tokenledger_proto::ledger::is_temporary_rejection;
use tokenledger_proto::wording::printable;
use tokenledger_receiver::history::{self, Intake, OwnRows};
use tokenledger_store::DEFAULT_WORKSPACE;

use crate::config::Context;
use crate::ledger::{Ledger, open, store_lock};
use crate::terminal::progress;

const VERSION: u32 = 1;
const INTERVAL: Duration = Duration::from_secs(60);
/// Rows arrive somewhat out of order.
const OVERLAP_MS: i64 = 3_600_000;

/// How far the history has been brought.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The other ledger's id and epoch, and the workspace there.
    to: (String, String, String),
    through_ms: i64,
    /// This home's receiver has not run since.
    is_final: bool,
}

impl Progress {
    fn path(home: &Home) -> PathBuf {
        home.state.join("history.json")
    }

    /// Without a sound file, everything is brought again.
    fn read(home: &Home) -> Option<Self> {
        versioned::read_if_sound(&Self::path(home), VERSION)
    }

    fn save(&self, home: &Home) -> Result<()> {
        versioned::write(&Self::path(home), VERSION, self)
    }
}

/// For when this home's receiver starts, or with `from_the_start` when its ledger gains old rows.
pub fn expect_more(home: &Home, from_the_start: bool) -> Result<()> {
    match Progress::read(home) {
        Some(_) if from_the_start => Progress::default().save(home),
        Some(progress) if progress.is_final => Progress { is_final: false, ..progress }.save(home),
        _ => Ok(()),
    }
}

fn has_embedded_ledger(context: &Context) -> bool {
    !open::is_on_server(&context.settings) && open::embedded_folder(&context.home).exists()
}

/// Does nothing unless `destination` is that of a login elsewhere. Returns how many rows it sent.
pub async fn bring_along(context: &Context, destination: &Destination) -> Result<u64> {
    let home = &context.home;
    let login = context
        .client()
        .login()?
        .filter(|login| !login.is_own && login.is_for(destination.endpoint()));
    let Some(login) = login.filter(|_| has_embedded_ledger(context) && service_token().is_none())
    else {
        return Ok(0);
    };
    // If it is away, the export says so. If it is too old to ask, it gets them once it is upgraded.
    let Ok(Some(identity)) = Sender::new(destination.clone())?.identify().await else {
        return Ok(0);
    };
    let to = (identity.ledger, identity.epoch, login.workspace);
    let earlier = Progress::read(home).filter(|progress| progress.to == to);
    if earlier.as_ref().is_some_and(|earlier| earlier.is_final) {
        return Ok(0);
    }
    let bring = async {
        let is_final = store_lock::running(home).is_none();
        let (ledger, options) = (Ledger::connect(context).await?, context.client().options()?);
        let read = async |query| ledger.query(query).await;
        let (own, through_ms) = own_rows(context, &options, &ledger).await?;
        let is_withheld = |name: &&str| destination.agents().iter().all(|it| it.name() != *name);
        let withheld_agents = Agent::names().filter(is_withheld).map(String::from).collect();
        let mut total = Intake::default();
        if earlier.as_ref().is_none_or(|earlier| through_ms > earlier.through_ms) {
            let (remote, accounts) = admitted(destination, history::accounts(read).await?).await?;
            let since_ms = earlier.as_ref().map_or(0, |earlier| earlier.through_ms - OVERLAP_MS);
            let own = OwnRows { since_ms, accounts, withheld_agents, ..own };
            let _bar = earlier
                .is_none()
                .then(|| progress::bar("Bringing this machine's ledger along", None));
            own.send_deletions(read, async |name, body| post(&remote, name, body).await.map(drop))
                .await?;
            own.send_rows(read, async |name, body| {
                let Intake { stored, rejected, reasons } = post(&remote, name, body).await?;
                total.stored += stored;
                if rejected > 0 && !is_temporary_rejection(&total.reasons) {
                    total.reasons = printable(&reasons);
                }
                Ok(())
            })
            .await?;
        }
        ensure!(!is_temporary_rejection(&total.reasons), "{}", total.reasons);
        if !total.reasons.is_empty() {
            tracing::warn!("some rows stay only in this machine's ledger: {}", total.reasons);
        }
        Progress { to, through_ms, is_final }.save(home)?;
        Ok(total.stored)
    };
    bring
        .await
        .context("cannot bring this machine's own ledger along yet; the next export tries again")
}

/// Where to send, and the accounts that the workspace takes unless it takes all that are `known`.
async fn admitted(
    destination: &Destination,
    mut known: BTreeSet<String>,
) -> Result<(Remote, Option<Vec<String>>)> {
    let signed_in = destination.signed_in();
    known.extend(signed_in.iter().cloned());
    let takes = async |account: &str| {
        let (remote, (name, body)) =
            (Remote::new(destination.for_account(account))?, history::empty_piece()?);
        match post(&remote, name, body).await {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|it: &Refused| it.status == StatusCode::CONFLICT) =>
            {
                Ok(false)
            }
            answer => answer.map(|_| true),
        }
    };
    if known.len() < 2 || takes("anyone").await? {
        return Ok((Remote::new(destination.clone())?, None));
    }
    let mut taken = Vec::new();
    for account in signed_in {
        if takes(&account).await? {
            taken.push(account);
        }
    }
    let first =
        taken.first().context("the workspace takes no Claude account that is signed in here")?;
    Ok((Remote::new(destination.for_account(first))?, Some(taken)))
}

/// For a login that is not saved yet, since a running exporter sends as soon as it is.
pub async fn bring_deletions(context: &Context, destination: &Destination) -> Result<()> {
    // The copy of the decisions outlasts the ledger.
    let is_own_ledger = has_embedded_ledger(context) || context.client().login()?.is_none();
    if open::is_on_server(&context.settings)
        || !is_own_ledger
        || !open::decisions(context)?.exists()
    {
        return Ok(());
    }
    let (ledger, options) = (Ledger::connect(context).await?, context.client().options()?);
    let (own, remote) =
        (own_rows(context, &options, &ledger).await?.0, Remote::new(destination.clone())?);
    let read = async |query| ledger.query(query).await;
    own.send_deletions(read, async |name, body| post(&remote, name, body).await.map(drop)).await
}

/// Until Claude Code is set up anew, its telemetry goes on arriving at this home's receiver.
pub async fn keep_bringing(load: impl Fn() -> Result<Context>) -> Infallible {
    let mut last_failure = String::new();
    loop {
        let bring = async {
            let context = load()?;
            bring_along(&context, &context.client().destination()?).await
        };
        let failure = bring.await.err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !failure.is_empty() && failure != last_failure {
            tracing::warn!("{failure}");
        }
        last_failure = failure;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// With the time of the ledger's newest row.
async fn own_rows<'a>(
    context: &Context,
    options: &'a Options,
    ledger: &Ledger,
) -> Result<(OwnRows<'a>, i64)> {
    let (id, newest_ms) = history::extent(async |query| ledger.query(query).await).await?;
    let (_, mut tokens) = AccessStorage::tokens(&context.home.data, "")?;
    tokens.retain(|holder| holder.workspace == DEFAULT_WORKSPACE);
    let own = OwnRows {
        machine_key: options.machine_id.key_for(&id),
        others: tokens.into_iter().map(|holder| holder.name).collect(),
        since_ms: 0,
        accounts: None,
        withheld_agents: Vec::new(),
        names: &options.names,
        titles: options.titles,
    };
    Ok((own, newest_ms))
}

async fn post(remote: &Remote, name: &str, body: Vec<u8>) -> Result<Intake> {
    let request = remote.request(Method::POST, &format!("{}/{name}", history::ROUTE));
    remote
        .send(
            remote.destination().with_account(request).header(CONTENT_ENCODING, "gzip").body(body),
        )
        .await
}
