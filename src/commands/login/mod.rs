//! `tokenledger login`

mod trust;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use reqwest::{Method, StatusCode};
use tokenledger_access::api::{self, Admission, Application, IssuedCode, Membership};
use tokenledger_exporter::client::{Credentials, InvitationCode, Refused, Remote, service_token};
use tokenledger_exporter::{Destination, Fingerprint, Protocol, Sender, Trust};
use tokenledger_proto::wording::{counted, printable};
use tokenledger_setup::bundle::Bundle;

use super::setup::unsent_agents;
use crate::config::Context;
use crate::{history, runtime};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A wait for approval outlasts a receiver's restart.
const FAILURES_ALLOWED: u32 = 60;

#[derive(clap::Args)]
pub struct Args {
    /// The receiver, such as https://ledger.example:4318 [default: the exporter's endpoint]
    url: Option<String>,
    /// A code from an owner's `tokenledger machine invite`. Without one, this prints a code for an
    /// owner to approve, and waits
    #[arg(long)]
    code: Option<String>,
    /// Of the certificate that the receiver made for itself, which it prints as it starts. An
    /// invitation's code holds it already
    #[arg(long, value_name = "HEX")]
    fingerprint: Option<Fingerprint>,
    /// What to call this machine in the ledger [default: its name there so far, or its host name]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let invitation = self.code.as_deref().map(str::parse::<InvitationCode>).transpose()?;
        let fingerprint = self.fingerprint.or(invitation.as_ref().and_then(|it| it.fingerprint));
        let url = match self.url {
            Some(url) if fingerprint.is_some() && !url.contains("://") => format!("https://{url}"),
            Some(url) => url,
            None => context.client().destination()?.endpoint().to_owned(),
        };
        // A damaged file is what a new login repairs.
        let earlier = context.client().login().unwrap_or_default();
        runtime::block_on(async {
            let mut receiver =
                context.client().destination_at(Some(&url), Some(Protocol::HttpProtobuf))?;
            // The receiver may have another certificate by now.
            receiver.pin(None);
            receiver.pin(trust::certificate_of(&receiver, fingerprint, earlier.as_ref()).await?);
            let earlier = earlier.filter(|login| trust::is_same_receiver(login, &receiver));
            let remote = Remote::new(receiver)?;
            remote.warning().inspect(|warning| eprintln!("Warning: {warning}."));
            let keeps_name = self.machine.is_none();
            let name = self.machine.or_else(|| Some(earlier.as_ref()?.machine.clone()));
            let application = Application {
                code: invitation.map(|invitation| invitation.code),
                name: name.map_or_else(|| context.client().machine_name(), Ok)?,
                os: std::env::consts::OS.into(),
                previous_token: earlier.map(|login| login.token),
                keeps_name,
                machine_key: machine_key(&context, &remote).await,
            };
            introduce_as_before(&context, &remote).await;
            let mut login = log_in(&remote, &application).await?;
            login.is_own = context.client().is_from_own_ledger(&login.token);
            let mut destination = remote.destination().clone();
            context.client().authenticate(&login, &mut destination)?;
            if !login.is_own {
                history::bring_deletions(&context, &destination).await.context(
                    "not logged in, since the receiver would be sent what was deleted here; if it is \
                     an older version, upgrade it",
                )?;
            }
            login.save(&context.home)?;
            describe(&context, &remote, &login);
            if let Some(certificate) = &login.certificate
                && let Err(error) = Bundle::refresh_all(&context.home, certificate)
            {
                eprintln!("Warning: {error:#}");
            }
            if let Err(error) = bring_history(&context, destination).await {
                eprintln!("Warning: {error:#}");
            }
            Ok(ExitCode::SUCCESS)
        })
    }
}

/// By this the receiver knows a machine that has been there before. The login itself says what is
/// wrong with one that does not answer.
async fn machine_key(context: &Context, remote: &Remote) -> Option<String> {
    let identity = Sender::new(remote.destination().clone()).ok()?.identify().await.ok()??;
    Some(context.client().options().ok()?.machine_id.key_for(&identity.ledger))
}

/// Makes sure that the ledger knows what this machine has sent it so far, and under which name.
async fn introduce_as_before(context: &Context, remote: &Remote) {
    let introduce = async {
        let before = context.client().destination()?;
        let is_logged_in =
            context.client().login()?.is_some_and(|login| login.is_for(remote.endpoint()));
        if context.settings.endpoint.is_none() && (before.trust() == Trust::Own || is_logged_in) {
            introduce(context, before).await?;
        }
        anyhow::Ok(())
    };
    // The earlier token may be revoked. What the machine sends again is then moved session by session.
    let _ = introduce.await;
}

async fn introduce(context: &Context, destination: Destination) -> Result<()> {
    let sender = Sender::new(destination)?;
    match sender.identify().await? {
        Some(identity) => Ok(sender.introduce(&identity, &context.client().options()?).await?),
        None => Ok(()),
    }
}

async fn bring_history(context: &Context, destination: Destination) -> Result<()> {
    introduce(context, destination.clone())
        .await
        .context("this machine's history has not moved to the workspace yet")?;
    history::expect_more(&context.home, true)?;
    if let rows @ 1.. = history::bring_along(context, &destination).await? {
        eprintln!("Brought along {} from this machine's own ledger.", counted(rows, "row"));
    }
    Ok(())
}

async fn log_in(remote: &Remote, application: &Application) -> Result<Credentials> {
    let apply = remote.request(Method::POST, api::LOGIN).json(application);
    let Admission { token, approval } = remote.send(apply).await.context("cannot log in")?;
    if let Some(IssuedCode { code, expires }) = &approval {
        let minutes = (expires.duration_since(Timestamp::now()).as_secs() + 30) / 60;
        eprintln!("Ask an owner of {remote} to run this in the next {} minutes:\n", minutes.max(1));
        eprintln!("    tokenledger machine approve {}\n", printable(code));
        eprintln!("Waiting...");
    }
    let Membership { workspace, machine, salt } = wait_for_membership(remote, &token).await?;
    Ok(Credentials {
        endpoint: remote.endpoint().to_owned(),
        token,
        workspace,
        machine,
        salt,
        is_own: false,
        certificate: remote.destination().pinned().cloned(),
    })
}

async fn wait_for_membership(remote: &Remote, token: &str) -> Result<Membership> {
    let mut failures = 0;
    loop {
        match remote.send(remote.request(Method::GET, api::MEMBERSHIP).bearer_auth(token)).await {
            Ok(Some(membership)) => return Ok(membership),
            Ok(None) => failures = 0,
            Err(error) if Refused::status_of(&error) == Some(StatusCode::UNAUTHORIZED) => {
                bail!("this machine was turned away, or was not approved in time")
            }
            Err(error) if failures == FAILURES_ALLOWED => return Err(error),
            Err(_) => failures += 1,
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn describe(context: &Context, remote: &Remote, login: &Credentials) {
    let (machine, workspace) = (printable(&login.machine), printable(&login.workspace));
    eprintln!("Logged in to {remote} as {machine}, in the workspace {workspace}.");
    if context.settings.endpoint.as_ref().is_some_and(|endpoint| !login.is_for(endpoint)) {
        eprintln!("Warning: the `endpoint` setting names another receiver, so exports go there.");
    }
    if service_token().is_some() {
        eprintln!("Warning: TOKENLEDGER_TOKEN is set, and is used in place of this login.");
    }
    unsent_agents(context).inspect(|hint| eprintln!("{hint}."));
    eprintln!(
        "Next, `tokenledger setup` gives Claude Code the token, and `tokenledger export` sends history."
    );
}
