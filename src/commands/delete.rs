//! `tokenledger delete`

use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanCount;
use jiff::Timestamp;
use tokenledger_access::api::{AdminRequest, Deletion, Found, PeopleRequest, Selection};
use tokenledger_proto::safe_id;
use tokenledger_proto::wording::{counted, printable};

use super::machine::clock;
use crate::admin::{self, AdminClient, confirm};
use crate::dates;
use crate::terminal::listing::listing;
use crate::zone::Zone;

const CHOICES: [&str; 7] =
    ["requests", "sessions", "machines", "since", "until", "owner", "dry_run"];

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("rows").required(true).multiple(true)))]
pub struct Args {
    /// A request id; may be repeated
    #[arg(long = "request", group = "rows", value_name = "ID")]
    requests: Vec<String>,
    /// A session id; may be repeated
    #[arg(long = "session", group = "rows", value_name = "ID")]
    sessions: Vec<String>,
    /// A machine's name; may be repeated
    #[arg(long = "machine", group = "rows", value_name = "NAME")]
    machines: Vec<String>,
    /// From this day, written as for reports, or this time, such as "2026-08-12 09:30"
    #[arg(long, group = "rows", value_name = "WHEN")]
    since: Option<String>,
    /// Through this day, or up to this time
    #[arg(long, group = "rows", value_name = "WHEN")]
    until: Option<String>,
    /// A person's address, or an owner's name: all of theirs, in every workspace, and all that
    /// they send later
    #[arg(long, group = "rows", value_name = "PERSON", conflicts_with_all = &CHOICES[..5])]
    owner: Option<String>,
    /// Show the deletions that keep rows from coming back
    #[arg(long, group = "rows", conflicts_with_all = CHOICES, conflicts_with = "lift")]
    list: bool,
    /// Let the rows of this deletion come back. Machines send again what they still have
    #[arg(long, group = "rows", value_name = "ID", conflicts_with_all = CHOICES)]
    lift: Option<String>,
    /// The zone of --since and --until [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Needed when there are several
    #[arg(long, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Deleting")]
pub struct Consent {
    /// Only show what would be deleted
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short, conflicts_with = "dry_run")]
    pub yes: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, context| {
            if self.list {
                return list(owner, self.workspace.as_deref()).await;
            }
            if let Some(id) = self.lift {
                let lifted: Vec<Deletion> =
                    owner.request(AdminRequest::LiftDeletion { id }).await?;
                return owner.show(
                    &lifted,
                    "Lifted. Each machine sends again what it still has, at its next export.",
                );
            }
            if let Some(person) = self.owner {
                let request = |dry_run| {
                    let (workspace, owner) = (self.workspace.clone(), person.clone());
                    AdminRequest::People(PeopleRequest::Delete { workspace, owner, dry_run })
                };
                let also = "the person, their machines' tokens, their sign-in and ";
                return delete(owner, self.consent, also, request).await;
            }
            let zone = self.timezone.as_deref().or(context.settings.timezone.as_deref());
            let zone = Zone::named_or_local(zone)?;
            let period = |text: Option<String>| {
                text.map(|text| dates::period(&text, Timestamp::now(), zone.rules())).transpose()
            };
            let selection = Selection {
                workspace: self.workspace,
                requests: as_stored(&self.requests),
                sessions: as_stored(&self.sessions),
                machines: self.machines,
                since: period(self.since)?.map(|(start, _)| start),
                until: period(self.until)?.map(|(_, end)| end),
                subject: None,
            };
            let request =
                |dry_run| AdminRequest::DeleteRows { selection: selection.clone(), dry_run };
            delete(owner, self.consent, "", request).await
        })
    }
}

/// What does not look like an id is stored as a hash, or by earlier versions as it was sent.
fn as_stored(ids: &[String]) -> Vec<String> {
    let both = ids.iter().flat_map(|id| [id.trim().to_owned(), safe_id(id.trim()).into_owned()]);
    let mut all = Vec::from_iter(both);
    all.dedup();
    all
}

async fn list(owner: &AdminClient, workspace: Option<&str>) -> Result<()> {
    let mut deletions: Vec<Deletion> = owner.request(AdminRequest::ListDeletions).await?;
    deletions.retain(|deletion| workspace.is_none_or(|name| deletion.workspace == name));
    let rows = deletions.iter().cloned().map(|Deletion { id, workspace, made, requests }| {
        [id, workspace, clock(made), HumanCount(requests).to_string()]
    });
    owner.show(&deletions, listing(["Id", "Workspace", "Deleted", "Requests"], rows))
}

/// Shows what `order` covers, asks, and gives it. `also` names what goes besides rows.
pub async fn delete(
    owner: &AdminClient,
    consent: Consent,
    also: &str,
    request: impl Fn(bool) -> AdminRequest,
) -> Result<()> {
    let found: Found = owner.request(request(true)).await?;
    if found.rows == 0 && found.remains == 0 && also.is_empty() {
        return owner.show(&found, "No rows match.");
    }
    let preview = format!("{}This would delete {also}{}.", usage(&found), extent(&found));
    if consent.dry_run {
        return owner.show(&found, preview);
    }
    eprintln!("{preview}");
    confirm("Only what machines or backups still hold can come back. Go ahead?", consent.yes)?;
    let deleted: Found = owner.request(request(false)).await?;
    owner.show(&deleted, format!("Deleted {also}{}.", extent(&deleted)))?;
    if let Some(id) = &deleted.deletion {
        eprintln!(
            "They stay out of the ledger until `tokenledger delete --lift {}`.",
            printable(id)
        );
    }
    Ok(())
}

pub fn usage(found: &Found) -> String {
    if found.usage.is_empty() {
        return String::new();
    }
    let rows = found.usage.iter().map(|usage| {
        [
            usage.workspace.clone(),
            usage.machine.clone(),
            HumanCount(usage.requests).to_string(),
            HumanCount(usage.tokens).to_string(),
            usage.value_usd.map_or("unknown".into(), |usd| format!("${usd:.2}")),
            usage.first.to_string(),
            usage.last.to_string(),
        ]
    });
    listing(["Workspace", "Machine", "Requests", "Tokens", "Value", "First", "Last"], rows) + "\n"
}

pub fn extent(found: &Found) -> String {
    let requests: u64 = found.usage.iter().map(|usage| usage.requests).sum();
    let (requests, rows) = (counted(requests, "request"), counted(found.rows, "row"));
    let remains = match found.remains {
        0 => "",
        _ => ", and all that was set aside as damaged or rejected, which cannot be searched",
    };
    format!("{requests} ({rows} of every kind){remains}")
}
