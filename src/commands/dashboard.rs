//! `tokenledger dashboard`

use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use tokenledger_access::LINK_LIFETIME;
use tokenledger_access::api::IssuedCode;
use tokenledger_exporter::client::Remote;
use tokenledger_web::{HandOver, LINKS, LinkRequest};

use super::up::{self, Visit};
use crate::config::{Context, LogFormat};
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::store_lock::Running;
use crate::runtime;

const BROWSER_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Print the link, which signs one browser in, and open nothing
    #[arg(long)]
    print_url: bool,
    /// Another machine's receiver, with TOKENLEDGER_OWNER_TOKEN set [default: with that variable,
    /// the exporter's endpoint; else the one that this machine has logged in to, or its own]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Show this machine's own ledger, though it has logged in to another
    #[arg(long, conflicts_with = "endpoint")]
    local: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        if !self.local
            && let Some(receiver) = Elsewhere::at(&context, self.endpoint.clone())?
        {
            return runtime::block_on(async {
                self.show(link_elsewhere(&receiver).await?).await?;
                Ok(ExitCode::SUCCESS)
            });
        }
        up::with_receiver(context, async |Visit { running, stop, is_started_here, .. }| {
            let show = async {
                self.show(own_link(&running).await?).await?;
                if is_started_here {
                    eprintln!("Ctrl-C stops it. `tokenledger service install` keeps one running.");
                    std::future::pending::<()>().await;
                }
                Ok(())
            };
            stop.run_until_cancelled(show).await.unwrap_or(Ok(()))
        })
    }

    async fn show(&self, link: String) -> Result<()> {
        println!("{link}");
        if self.print_url {
            return Ok(());
        }
        let hand_over = match is_command_line_public() {
            true => HandOver::offer(link.clone()).await.map(Some),
            false => Ok(None),
        };
        let Ok(hand_over) = hand_over else {
            eprintln!("Open that link {}.", validity());
            return Ok(());
        };
        let url = hand_over.as_ref().map_or(link, |it| it.url.clone());
        // It blocks for as long as a browser runs in the terminal.
        if tokio::task::spawn_blocking(move || webbrowser::open(&url)).await?.is_err() {
            eprintln!("No browser was found. Open that link {}.", validity());
            return Ok(());
        }
        eprintln!("Opening that link in your browser.");
        if let Some(hand_over) = hand_over
            && !hand_over.is_taken(BROWSER_PATIENCE).await
        {
            eprintln!("No browser has come for it. Open it yourself; it works once.");
        }
        Ok(())
    }
}

/// macOS gives a browser its address in a message, and Windows shows a command line only to its
/// user. Under WSL the browser is that of the one Windows user.
fn is_command_line_public() -> bool {
    cfg!(target_os = "linux") && std::env::var_os("WSL_DISTRO_NAME").is_none()
}

/// Says where the dashboards of a receiver that has just started are.
pub async fn announce(context: &Context, running: &Running) {
    // JSON logs go to a collector, which is no place for a link that signs in.
    if matches!(context.settings.log_format, LogFormat::Json) {
        return;
    }
    let link = async {
        match Elsewhere::of(context)? {
            Some(receiver) => link_elsewhere(&receiver).await,
            None => own_link(running).await,
        }
    };
    match link.await {
        Ok(link) => {
            eprintln!("\nDashboards: {link}");
            eprintln!("Open it {}. `tokenledger dashboard` makes another.", validity());
        }
        Err(error) => eprintln!("tokenledger: cannot make a link to the dashboards: {error:#}"),
    }
}

fn validity() -> String {
    format!("within {} minutes; it works once", LINK_LIFETIME.as_mins())
}

async fn link_elsewhere(receiver: &Elsewhere) -> Result<String> {
    let address = receiver.remote.endpoint();
    let IssuedCode { code, .. } =
        receiver.ask(LINKS, &LinkRequest { address: address.into() }).await?;
    Ok(tokenledger_web::link(address, &code))
}

async fn own_link(running: &Running) -> Result<String> {
    let public = running.addresses.http;
    // A container publishes the port that it listens on everywhere, but not the private one.
    let address = match public.ip().is_unspecified() && !running.has_tls {
        true => (Ipv4Addr::LOCALHOST, public.port()).into(),
        false => running.local.http,
    };
    let (remote, address) = (running.remote()?, format!("http://{address}"));
    running.while_alive(link(&remote, &running.local.token, &address)).await
}

async fn link(receiver: &Remote, token: &str, address: &str) -> Result<String> {
    let request = receiver.request(Method::POST, LINKS).bearer_auth(token);
    let request = request.json(&LinkRequest { address: address.to_owned() });
    let IssuedCode { code, .. } = receiver.send(request).await?;
    Ok(tokenledger_web::link(address, &code))
}
