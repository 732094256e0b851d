//! `tokenledger machine`

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokenledger_access::api::{AdminRequest, Applicant, Found, Invitation, Role, TokenInfo};
use tokenledger_proto::wording::{counted, printable};

use super::delete::extent;
use crate::admin::{self, AdminClient, confirm};
use crate::dates;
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
    /// Make a code for `tokenledger login --code`
    Invite {
        /// How many machines may use it
        #[arg(long, default_value_t = 1)]
        uses: u32,
        /// How long it lasts, such as 30m, 12h or 7d
        #[arg(long, default_value = "1h", value_name = "TIME", value_parser = seconds)]
        expires: u32,
    },
    /// Let in the machine on which `tokenledger login` printed this code
    Approve {
        code: String,
        /// What to call it [default: what it calls itself]
        #[arg(long)]
        name: Option<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Turn away the machine that printed this code, or withdraw an invitation
    Deny { code: String },
    /// List the machines that have logged in
    List,
    /// Rename a machine, in its history too
    Rename { name: String, new_name: String },
    /// Make one machine of several names, in its history and from now on
    Merge {
        /// The names that go
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// The name that stays
        into: String,
    },
    /// Stop a machine's token from working. Its history stays
    Revoke { name: String },
}

fn seconds(text: &str) -> Result<u32> {
    let duration = dates::duration(text).context("write it as 30m, 12h or 7d")?;
    let seconds = duration.as_secs().try_into().ok();
    seconds.context("a code lasts from a second to 30 days")
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, _| self.action.run(owner, self.workspace).await)
    }
}

impl Action {
    async fn run(self, owner: &AdminClient, workspace: Option<String>) -> Result<()> {
        match self {
            Self::Invite { uses, expires } => {
                let request = AdminRequest::Invite { workspace, uses, valid_seconds: expires };
                let invitation: Invitation = owner.request(request).await?;
                eprintln!(
                    "This code admits {} to the workspace {} until {}. Use it with \
                     `tokenledger login URL --code CODE`.",
                    counted(uses.into(), "machine"),
                    printable(&invitation.workspace),
                    clock(invitation.code.expires),
                );
                owner.show(&invitation, printable(&invitation.code.code))
            }
            Self::Approve { code, name, yes } => {
                let inspect = AdminRequest::Inspect { code: code.clone(), workspace };
                let Applicant { name: own_name, os, address, workspace } =
                    owner.request(inspect).await?;
                let row = [own_name, os, address, workspace.clone()];
                eprintln!("{}", listing(["Machine", "OS", "Address", "Workspace"], [row]));
                confirm("Let this machine in?", yes)?;
                let request = AdminRequest::Approve { code, workspace: Some(workspace), name };
                let holder: TokenInfo = owner.request(request).await?;
                owner.show(&holder, format!("Approved {}.", printable(&holder.name)))
            }
            Self::Deny { code } => {
                owner.request::<()>(AdminRequest::CancelCode { code }).await?;
                owner.show(&json!({"denied": true}), "The code no longer works.")
            }
            Self::List => {
                let mut machines: Vec<TokenInfo> =
                    owner.request(AdminRequest::ListHolders { workspace }).await?;
                machines.retain(|holder| holder.role == Role::Machine);
                let rows = machines.iter().cloned().map(|machine| {
                    let TokenInfo { workspace, name, os, address, created, revoked, .. } = machine;
                    let revoked = revoked.map(clock).unwrap_or_default();
                    [workspace, name, os, address, clock(created), revoked]
                });
                let headings = ["Workspace", "Machine", "OS", "Address", "Logged in", "Revoked"];
                owner.show(&machines, listing(headings, rows))
            }
            Self::Rename { name, new_name } => {
                let holder: TokenInfo =
                    owner.request(AdminRequest::Rename { name, workspace, new_name }).await?;
                owner.show(&holder, format!("Renamed to {}.", printable(&holder.name)))
            }
            Self::Merge { names, into } => {
                let request = AdminRequest::MergeMachines { names, into: into.clone(), workspace };
                let found: Found = owner.request(request).await?;
                owner.show(&found, format!("Merged {} into {}.", extent(&found), printable(&into)))
            }
            Self::Revoke { name } => revoke(owner, name, workspace).await,
        }
    }
}

pub async fn revoke(owner: &AdminClient, name: String, workspace: Option<String>) -> Result<()> {
    let holder: TokenInfo = owner.request(AdminRequest::Revoke { name, workspace }).await?;
    owner.show(&holder, format!("Revoked {}.", printable(&holder.name)))
}

pub fn clock(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%F %R %Z").to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lifetime_is_read_as_people_write_it() {
        let read = |text| super::seconds(text).ok();
        assert_eq!([read("90s"), read(" 2 Hours"), read("1w")], [90, 7200, 604_800].map(Some));
        assert_eq!([read("10"), read("-1h"), read("soon")], [None; 3]);
    }
}
