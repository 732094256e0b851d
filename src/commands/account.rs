//! `tokenledger account`

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_access::api::{Account, AdminRequest, NameKind};
use tokenledger_proto::wording::count;

use super::machine::clock;
use super::renaming;
use crate::admin::{self, AdminClient};
use crate::terminal::listing::listing;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Needed when several have an account of that name
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the accounts that have used a plan, with what tells them apart
    List,
    #[command(flatten)]
    Renaming(renaming::Action),
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, _| match self.action {
            Action::List => list(owner, self.workspace.as_deref()).await,
            Action::Renaming(action) => action.run(owner, NameKind::Account, self.workspace).await,
        })
    }
}

async fn list(owner: &AdminClient, workspace: Option<&str>) -> Result<()> {
    let mut accounts: Vec<Account> = owner.request(AdminRequest::ListAccounts).await?;
    accounts.retain(|account| workspace.is_none_or(|name| account.workspace == name));
    if accounts.is_empty() {
        let hint = "No account has used a plan yet. `tokenledger` imports this machine's history.";
        return owner.show(&accounts, hint.to_owned());
    }
    let rows = accounts.iter().map(|it| {
        let name = if it.account.is_empty() { "(not known)" } else { &it.account };
        [
            it.workspace.clone(),
            name.to_owned(),
            it.machines.join(", "),
            it.projects.join(", "),
            count(it.requests),
            clock(it.last_request),
            it.sender.clone(),
        ]
    });
    let headings =
        ["Workspace", "Account", "Machines", "Main projects", "Requests", "Last request", "Agent"];
    owner.show(&accounts, listing(headings, rows))
}
