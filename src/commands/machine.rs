//! `tokenledger machine`

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokenledger_access::api::{AdminRequest, Applicant, Found, Invitation, Role, TokenInfo};
use tokenledger_exporter::Fingerprint;
use tokenledger_exporter::client::InvitationCode;
use tokenledger_proto::wording::{counted, printable};

use super::delete::extent;
use crate::admin::{self, AdminClient, confirm};
use crate::config::Context;
use crate::dates;
use crate::own_certificate::OwnCertificate;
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
        self.flags.run(async |owner, context| self.action.run(owner, context, self.workspace).await)
    }
}

impl Action {
    async fn run(
        self,
        owner: &AdminClient,
        context: &Context,
        workspace: Option<String>,
    ) -> Result<()> {
        match self {
            Self::Invite { uses, expires } => {
                let request = AdminRequest::Invite { workspace, uses, valid_seconds: expires };
                invite(owner, context, request).await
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
                let InvitationCode { code, .. } = code.parse()?;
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

async fn invite(owner: &AdminClient, context: &Context, request: AdminRequest) -> Result<()> {
    let (urls, fingerprint) = way_in(owner, context).await?;
    let mut invitation: Invitation = owner.request(request).await?;
    let code = InvitationCode { code: printable(&invitation.code.code), fingerprint }.to_string();
    eprintln!(
        "This code admits {} to the workspace {} until {}. There, run:\n",
        counted(invitation.uses.into(), "machine"),
        printable(&invitation.workspace),
        clock(invitation.code.expires),
    );
    let url = urls.first().map_or("URL", String::as_str);
    // A shell takes the brackets of an IPv6 address for a pattern.
    let quote = if url.contains('[') { "'" } else { "" };
    eprintln!("    tokenledger login {quote}{url}{quote} --code {code}\n    tokenledger setup\n");
    if let [_, others @ ..] = &urls[..]
        && !others.is_empty()
    {
        eprintln!(
            "If it cannot reach that URL, or the address may change, use {}.",
            others.join(" or ")
        );
    }
    invitation.code.code.clone_from(&code);
    owner.show(&invitation, code)
}

/// The receiver's URLs, as far as they are known, and the fingerprint of its own certificate.
async fn way_in(
    owner: &AdminClient,
    context: &Context,
) -> Result<(Vec<String>, Option<Fingerprint>)> {
    if let Some(remote) = owner.other_receiver() {
        let receiver = remote.destination();
        let shown = match receiver.has_tls() {
            true => Some(receiver.verified_certificate().await?),
            false => None,
        };
        let own = shown.filter(|shown| shown.is_self_made());
        let mut url = reqwest::Url::parse(receiver.endpoint())?;
        // A login in the URL is the owner's own.
        let _ = (url.set_username(""), url.set_password(None));
        let url = url.as_str().trim_end_matches('/').to_owned();
        return Ok((vec![url], own.map(|own| own.fingerprint())));
    }
    let Some(own) = OwnCertificate::for_invitation(context)? else { return Ok(Default::default()) };
    own.warning().inspect(|warning| eprintln!("Warning: {warning}."));
    Ok((own.urls(), Some(own.certificate.fingerprint())))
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
