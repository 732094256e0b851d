//! `tokenledger viewer`

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_access::api::{AdminRequest, ListedViewer, Named, ViewerRemoval, ViewerRole};
use tokenledger_proto::wording::printable;

use super::machine::clock;
use crate::admin::{self, AdminClient};
use crate::terminal::listing::listing;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Let a person, or everyone of a domain, sign in. It replaces any entry that they had
    Add {
        /// An e-mail address, or a domain such as @example.com. An address's own entry comes first
        #[arg(value_name = "ADDRESS|@DOMAIN")]
        who: String,
        #[arg(long, ignore_case = true)]
        role: Role,
        /// [default: for an owner the whole ledger, and otherwise the only team workspace]
        #[arg(long, value_name = "NAME")]
        workspace: Option<String>,
        /// A team of the roster for --role team; repeat it for more [default: their own]
        #[arg(long = "team", value_name = "NAME")]
        teams: Vec<String>,
    },
    /// List who may sign in. Addresses are not kept, so it shows the roster's names
    List,
    /// Take an entry off the list, which applies to open sessions too
    Remove {
        #[arg(value_name = "ADDRESS|@DOMAIN|ID")]
        who: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    /// Sees everything, and changes nothing
    Owner,
    /// Sees their teams' usage, and their own
    Team,
    /// Sees their own usage
    #[value(name = "self")]
    Own,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, _| self.action.run(owner).await)
    }
}

impl Action {
    async fn run(self, owner: &AdminClient) -> Result<()> {
        match self {
            Self::Add { who, role, workspace, teams } => {
                let role = match role {
                    Role::Owner => ViewerRole::Owner,
                    Role::Team => ViewerRole::Team,
                    Role::Own => ViewerRole::Own,
                };
                let request = AdminRequest::AddViewer { who, role, workspace, teams };
                let added: Named<ListedViewer> = owner.request(request).await?;
                owner.show(&added, listing(HEADINGS, [row(&added)]))
            }
            Self::List => {
                let viewers: Vec<Named<ListedViewer>> =
                    owner.request(AdminRequest::ListViewers).await?;
                owner.show(&viewers, listing(HEADINGS, viewers.iter().map(row)))
            }
            Self::Remove { who } => {
                let removal: ViewerRemoval =
                    owner.request(AdminRequest::RemoveViewer { who }).await?;
                for domain in &removal.domains {
                    eprintln!("Every address of {} can still sign in.", printable(domain));
                }
                owner.show(&removal, format!("Removed the entry {}.", printable(&removal.id)))
            }
        }
    }
}

const HEADINGS: [&str; 6] = ["Id", "Who", "Role", "Workspace", "Teams", "Added"];

fn row(Named { item, owner }: &Named<ListedViewer>) -> [String; 6] {
    let ListedViewer { id, domain, role, workspace, teams, added, .. } = item;
    let who = [domain, owner].into_iter().find(|text| !text.is_empty());
    let (role, teams) = match role {
        ViewerRole::Owner => ("owner", String::new()),
        ViewerRole::Team if teams.is_empty() => ("team", "(their own)".into()),
        ViewerRole::Team => ("team", teams.join(", ")),
        ViewerRole::Own => ("self", String::new()),
    };
    let workspace = if workspace.is_empty() { "(all)" } else { workspace };
    let who = who.map_or("(an address)", String::as_str);
    [id.clone(), who.into(), role.into(), workspace.into(), teams, clock(*added)]
}
