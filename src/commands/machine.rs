//! `tokenledger machine`

use std::process::ExitCode;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;
use tokenledger_access::api::{
    AdminRequest, Applicant, Found, Invitation, Named, OpenInvitation, Role, TokenInfo,
};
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
        /// In a team, bind its machines to the person with this e-mail address
        #[arg(long, value_name = "ADDRESS")]
        person: Option<String>,
    },
    /// List the invitations that can still be used
    Invitations,
    /// Let in the machine on which `tokenledger login` printed this code
    Approve {
        code: String,
        /// What to call it [default: what it calls itself]
        #[arg(long)]
        name: Option<String>,
        /// In a team, bind it to the person with this e-mail address
        #[arg(long, value_name = "ADDRESS")]
        person: Option<String>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Turn away the machine that printed this code, or withdraw an invitation by its code or id
    Deny { code: String },
    /// List the machines that have logged in
    List,
    /// Let machines read the ledger: a subscription's workspace, or in a team their person's usage
    Grant(Chosen),
    /// Take the right to read away from machines. They go on sending
    Withhold(Chosen),
    /// Say whose a team's machine is
    ///
    /// A first binding covers its past too, and a later one applies from now.
    Bind {
        name: String,
        /// The person's e-mail address
        address: String,
        /// It has always been theirs: replace its earlier bindings
        #[arg(long)]
        always: bool,
    },
    /// Make a team's machine nobody's from now on
    Unbind { name: String },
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

#[derive(clap::Args)]
struct Chosen {
    #[arg(required_unless_present = "all", value_name = "NAME")]
    names: Vec<String>,
    /// Every machine that is logged in to the workspace
    #[arg(long, conflicts_with = "names")]
    all: bool,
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
            Self::Invite { uses, expires, person } => {
                let request =
                    AdminRequest::Invite { workspace, uses, valid_seconds: expires, person };
                invite(owner, context, request).await
            }
            Self::Invitations => list_invitations(owner, workspace).await,
            Self::Approve { code, name, person, yes } => {
                let inspect = AdminRequest::Inspect { code: code.clone(), workspace };
                let Applicant { name: own_name, os, address, workspace } =
                    owner.request(inspect).await?;
                let row = [own_name, os, address, workspace.clone()];
                eprintln!("{}", listing(["Machine", "OS", "Address", "Workspace"], [row]));
                confirm("Let this machine in?", yes)?;
                let request =
                    AdminRequest::Approve { code, workspace: Some(workspace), name, person };
                let holder: TokenInfo = owner.request(request).await?;
                owner.show(&holder, format!("Approved {}.", printable(&holder.name)))
            }
            Self::Deny { code } => {
                let InvitationCode { code, .. } = code.parse()?;
                owner.request::<()>(AdminRequest::CancelCode { code }).await?;
                owner.show(&json!({"denied": true}), "The code no longer works.")
            }
            Self::List => list(owner, workspace).await,
            Self::Grant(chosen) => set_reading(owner, chosen, workspace, true).await,
            Self::Withhold(chosen) => set_reading(owner, chosen, workspace, false).await,
            Self::Bind { name, address, always: is_for_all_time } => {
                let person = Some(address);
                bind(owner, AdminRequest::Bind { name, workspace, person, is_for_all_time }).await
            }
            Self::Unbind { name } => {
                let (person, is_for_all_time) = (None, false);
                bind(owner, AdminRequest::Bind { name, workspace, person, is_for_all_time }).await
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

async fn list_invitations(owner: &AdminClient, workspace: Option<String>) -> Result<()> {
    let open: Vec<Named<OpenInvitation>> =
        owner.request(AdminRequest::ListInvitations { workspace }).await?;
    let rows = open.iter().map(|Named { item, owner }| {
        let OpenInvitation { id, workspace, uses_left, expires, .. } = item;
        [id.clone(), workspace.clone(), uses_left.to_string(), clock(*expires), owner.clone()]
    });
    owner.show(&open, listing(["Id", "Workspace", "Uses left", "Expires", "For"], rows))
}

async fn list(owner: &AdminClient, workspace: Option<String>) -> Result<()> {
    let mut machines: Vec<Named<TokenInfo>> =
        owner.request(AdminRequest::ListHolders { workspace }).await?;
    machines.retain(|holder| holder.item.role == Role::Machine);
    let rows = machines.iter().map(|Named { item, owner }| {
        let TokenInfo { workspace, name, os, address, created, revoked, may_read, .. } =
            item.clone();
        let reads = if may_read && revoked.is_none() { "yes" } else { "no" };
        let revoked = revoked.map(clock).unwrap_or_default();
        [workspace, name, owner.clone(), reads.into(), os, address, clock(created), revoked]
    });
    let headings =
        ["Workspace", "Machine", "Person", "May read", "OS", "Address", "Logged in", "Revoked"];
    owner.show(&machines, listing(headings, rows))
}

async fn set_reading(
    owner: &AdminClient,
    Chosen { names, all }: Chosen,
    workspace: Option<String>,
    may_read: bool,
) -> Result<()> {
    let request = AdminRequest::SetReading { names: (!all).then_some(names), workspace, may_read };
    let machines: Vec<TokenInfo> = owner.request(request).await?;
    let count = counted(machines.len() as u64, "machine");
    owner.show(
        &machines,
        format!("{count} may {} read.", if may_read { "now" } else { "no longer" }),
    )
}

async fn bind(owner: &AdminClient, request: AdminRequest) -> Result<()> {
    let bound: Named<TokenInfo> = owner.request(request).await?;
    let (name, person) = (printable(&bound.item.name), printable(&bound.owner));
    if person.is_empty() {
        return owner.show(&bound, format!("{name} is nobody's from now on."));
    }
    if bound.owner == bound.item.person {
        eprintln!("The roster does not name that address, so it shows by its id.");
    }
    if !bound.item.may_read {
        eprintln!("The machine may not read until you run `tokenledger machine grant` for it.");
    }
    owner.show(&bound, format!("Bound {name} to {person}."))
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
