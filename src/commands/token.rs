//! `tokenledger token`

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_access::api::{AdminRequest, IssuedToken, Role, TokenInfo};
use tokenledger_proto::wording::printable;

use super::machine::{clock, revoke};
use crate::admin::{self, AdminClient};
use crate::terminal::listing::listing;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Needed when there are several
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a service token for CI or an agent. Its usage shows under the machine NAME
    Create {
        name: String,
        /// Make an owner's token instead, for giving these commands from another machine
        #[arg(long, group = "role")]
        owner: bool,
        /// Make a token for a Collector or gateway that passes on the usage of many people and
        /// machines. It reads nothing
        #[arg(long, group = "role")]
        relay: bool,
        /// Make a token that can only read /metrics
        #[arg(long, group = "role")]
        scraper: bool,
    },
    /// List the tokens that are not machines'
    List,
    /// Stop a token from working
    Revoke { name: String },
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, _| self.action.run(owner, self.workspace).await)
    }
}

impl Action {
    async fn run(self, owner: &AdminClient, workspace: Option<String>) -> Result<()> {
        match self {
            Self::Create { name, owner: is_owner, relay, scraper } => {
                let (role, place) = match (is_owner, relay, scraper) {
                    (true, ..) => (Role::Owner, "TOKENLEDGER_OWNER_TOKEN"),
                    (_, true, _) => (Role::Relay, "the relay's Authorization header"),
                    (.., true) => (Role::Scraper, "the scraper's Authorization header"),
                    _ => (Role::Service, "TOKENLEDGER_TOKEN"),
                };
                let request = AdminRequest::CreateToken { name, workspace, role };
                let issued: IssuedToken = owner.request(request).await?;
                eprintln!("Keep this token in {place}. It cannot be shown again.");
                owner.show(&issued, printable(&issued.token))
            }
            Self::List => {
                let mut tokens: Vec<TokenInfo> =
                    owner.request(AdminRequest::ListHolders { workspace }).await?;
                tokens.retain(|holder| holder.role != Role::Machine);
                let rows = tokens.iter().cloned().map(|token| {
                    let TokenInfo { workspace, name, role, created, revoked, .. } = token;
                    let revoked = revoked.map(clock).unwrap_or_default();
                    [workspace, name, role.word().into(), clock(created), revoked]
                });
                let headings = ["Workspace", "Name", "Role", "Created", "Revoked"];
                owner.show(&tokens, listing(headings, rows))
            }
            Self::Revoke { name } => revoke(owner, name, workspace).await,
        }
    }
}
