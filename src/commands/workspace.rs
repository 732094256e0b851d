//! `tokenledger workspace`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tokenledger_access::api::{AdminRequest, Terms, WorkspaceListing};
use tokenledger_store::WorkspaceKind;

use super::delete::{Consent, delete};
use crate::admin::{self, AdminClient};
use crate::config::Context;
use crate::terminal::listing::listing;
use crate::zone::Zone;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a workspace
    Create {
        name: String,
        #[command(flatten)]
        plan: Plan,
    },
    /// List the workspaces
    List,
    /// Change a workspace's kind, plan, renewal day or time zone
    Set {
        name: String,
        #[command(flatten)]
        plan: Plan,
    },
    /// Admit only listed e-mail addresses, and add these to the list
    Allow {
        name: String,
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
    },
    /// Take addresses off the list
    Disallow {
        name: String,
        #[arg(required_unless_present = "all", value_name = "ADDRESS")]
        addresses: Vec<String>,
        /// Drop the list, and so admit every address
        #[arg(long, conflicts_with = "addresses")]
        all: bool,
    },
    /// Let the next upload pin a subscription workspace to its Claude account
    Unpin { name: String },
    /// Delete a workspace with its tokens and all its data
    Delete {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Plan {
    /// [default when created: subscription]
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    /// What to call the plan in reports
    #[arg(long, value_name = "NAME")]
    plan_name: Option<String>,
    /// US dollars a month; 0 for none
    #[arg(long, value_name = "USD")]
    plan_price: Option<f64>,
    /// The day of the month on which the plan renews [default when created: 1]
    #[arg(long, value_name = "DAY", value_parser = clap::value_parser!(u8).range(1..=31))]
    renewal_day: Option<u8>,
    /// Such as Europe/Berlin [default when created: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// One Claude account, which the first upload pins
    Subscription,
    /// Any number of accounts and API keys
    Team,
}

impl Plan {
    fn terms(self) -> Result<Terms> {
        Ok(Terms {
            kind: self.kind.map(|kind| match kind {
                Kind::Subscription => WorkspaceKind::Subscription,
                Kind::Team => WorkspaceKind::Team,
            }),
            plan_name: self.plan_name,
            plan_price_usd: self.plan_price,
            renewal_day: self.renewal_day,
            timezone: self.timezone.map(|zone| zone.parse()).transpose()?.as_ref().map(Zone::name),
        })
    }
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, context| self.action.run(owner, context).await)
    }
}

impl Action {
    async fn run(self, owner: &AdminClient, context: &Context) -> Result<()> {
        match self {
            Self::Create { name, plan } => {
                let mut terms = plan.terms()?;
                let usual = Zone::named_or_local(context.settings.timezone.as_deref())?;
                terms.timezone.get_or_insert(usual.name());
                owner
                    .request::<()>(AdminRequest::CreateWorkspace { workspace: name.clone(), terms })
                    .await?;
                list(owner, Some(&name)).await?;
                eprintln!("Add machines with `tokenledger machine invite --workspace {name}`.");
                Ok(())
            }
            Self::List => list(owner, None).await,
            Self::Set { name, plan } => {
                let terms = plan.terms()?;
                if terms.kind == Some(WorkspaceKind::Subscription) && is_team(owner, &name).await? {
                    eprintln!(
                        "Its machines would now read everyone's usage, so they lose the right to \
                         read. `tokenledger machine grant` gives it back."
                    );
                }
                owner
                    .request::<()>(AdminRequest::ChangeWorkspace { workspace: name.clone(), terms })
                    .await?;
                list(owner, Some(&name)).await
            }
            Self::Allow { name, addresses } => {
                change_allowlist(owner, name, separate(&addresses), Vec::new(), false).await
            }
            Self::Disallow { name, addresses, all } => {
                change_allowlist(owner, name, Vec::new(), separate(&addresses), all).await
            }
            Self::Unpin { name } => {
                owner.request::<()>(AdminRequest::Unpin { workspace: name }).await?;
                owner.show(&json!({"pinned": false}), "The next upload pins the workspace again.")
            }
            Self::Delete { name, consent } => {
                let what = format!("the workspace {name:?}, its tokens and ");
                let request =
                    |dry_run| AdminRequest::DeleteWorkspace { workspace: name.clone(), dry_run };
                delete(owner, consent, &what, request).await
            }
        }
    }
}

async fn is_team(owner: &AdminClient, name: &str) -> Result<bool> {
    let workspaces: Vec<WorkspaceListing> = owner.request(AdminRequest::ListWorkspaces).await?;
    Ok(workspaces.iter().any(|it| it.plan.name == name && it.plan.kind == WorkspaceKind::Team))
}

async fn list(owner: &AdminClient, only: Option<&str>) -> Result<()> {
    let mut workspaces: Vec<WorkspaceListing> = owner.request(AdminRequest::ListWorkspaces).await?;
    workspaces.retain(|workspace| only.is_none_or(|name| workspace.plan.name == name));
    let row = |WorkspaceListing { plan, tokens, pinned, allowed_emails }: &WorkspaceListing| {
        let kind = match (plan.kind, pinned) {
            (WorkspaceKind::Team, _) => "team",
            (WorkspaceKind::Subscription, true) => "subscription, pinned",
            (WorkspaceKind::Subscription, false) => "subscription",
        };
        [
            plan.name.clone(),
            kind.into(),
            plan.plan_name.clone(),
            plan.plan_price_usd.map(|price| format!("${price:.2}")).unwrap_or_default(),
            plan.renewal_day.to_string(),
            plan.timezone.clone(),
            tokens.to_string(),
            if *allowed_emails == 0 { "any".into() } else { allowed_emails.to_string() },
        ]
    };
    let headings =
        ["Workspace", "Kind", "Plan", "Price", "Renews", "Time zone", "Tokens", "E-mails"];
    owner.show(&workspaces, listing(headings, workspaces.iter().map(row)))
}

/// Addresses are often pasted as one list.
fn separate(arguments: &[String]) -> Vec<String> {
    let is_separator = |next: char| next.is_whitespace() || ",;\u{feff}".contains(next);
    let words = arguments.iter().flat_map(|argument| argument.split(is_separator));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

async fn change_allowlist(
    owner: &AdminClient,
    workspace: String,
    add: Vec<String>,
    remove: Vec<String>,
    clear: bool,
) -> Result<()> {
    let listed: usize =
        owner.request(AdminRequest::ChangeAllowlist { workspace, add, remove, clear }).await?;
    let text = match listed {
        0 => "The workspace admits every e-mail address.".into(),
        _ => format!("The workspace admits only the e-mail addresses on its list: {listed}."),
    };
    owner.show(&json!({"allowed_emails": listed}), text)
}
