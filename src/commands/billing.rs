//! `tokenledger billing`

use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use tokenledger_access::api::{AdminRequest, Corrected, Correction};
use tokenledger_proto::EARLIEST_TIME;
use tokenledger_proto::wording::counted;

use super::machine::clock;
use crate::admin::{self, AdminClient};
use crate::config::Context;
use crate::dates;
use crate::terminal::listing::listing;
use crate::zone::Zone;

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
    /// Say who paid for past requests, whatever the evidence shows
    Set(Range),
    /// List those corrections
    List,
    /// Take one back
    Undo { id: u32 },
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("requests").required(true).multiple(true)))]
struct Range {
    #[arg(value_parser = ["subscription", "metered"], ignore_case = true)]
    billing: String,
    /// From this day, written as for reports, or this time, such as "2026-08-12 09:30"
    #[arg(long, group = "requests", value_name = "WHEN")]
    since: Option<String>,
    /// Through this day, or up to this time [default: now]
    #[arg(long, group = "requests", value_name = "WHEN")]
    until: Option<String>,
    /// Only this machine's
    #[arg(long, group = "requests", value_name = "NAME")]
    machine: Option<String>,
    /// Only this session's
    #[arg(long, group = "requests", value_name = "ID")]
    session: Option<String>,
    /// The zone of --since and --until [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let workspace = self.workspace;
        self.flags.run(async |owner, context| match self.action {
            Action::Set(range) => {
                let request = AdminRequest::CorrectBilling(range.correction(workspace, context)?);
                let corrected: Corrected = owner.request(request).await?;
                let Corrected { correction: Correction { id, billing, .. }, requests } = &corrected;
                let requests = counted(*requests, "request");
                owner.show(&corrected, format!("Set {requests} to {billing}. `tokenledger billing undo {id}` takes it back."))
            }
            Action::List => list(owner, workspace.as_deref()).await,
            Action::Undo { id } => {
                let undone: Correction = owner.request(AdminRequest::UndoCorrection { id, workspace }).await?;
                owner.show(&undone, format!("Took back correction {id}."))
            }
        })
    }
}

impl Range {
    fn correction(self, workspace: Option<String>, context: &Context) -> Result<Correction> {
        let zone = self.timezone.as_deref().or(context.settings.timezone.as_deref());
        let (zone, now) = (Zone::named_or_local(zone)?, Timestamp::now());
        let period = |text: Option<String>| {
            text.map(|text| dates::period(&text, now, zone.rules())).transpose()
        };
        let trimmed = |text: Option<String>| text.unwrap_or_default().trim().to_owned();
        Ok(Correction {
            workspace: trimmed(workspace),
            id: 0,
            since: period(self.since)?.map_or(EARLIEST_TIME, |(start, _)| start.max(EARLIEST_TIME)),
            until: period(self.until)?.map_or(now, |(_, end)| end),
            machine: trimmed(self.machine),
            session_id: trimmed(self.session),
            billing: self.billing.to_lowercase(),
        })
    }
}

async fn list(owner: &AdminClient, workspace: Option<&str>) -> Result<()> {
    let mut corrections: Vec<Correction> = owner.request(AdminRequest::ListCorrections).await?;
    corrections.retain(|correction| workspace.is_none_or(|name| correction.workspace == name));
    let rows = corrections.iter().cloned().map(|it| {
        [
            it.id.to_string(),
            it.workspace,
            it.billing,
            clock(it.since),
            clock(it.until),
            it.machine,
            it.session_id,
        ]
    });
    let headings = ["Id", "Workspace", "Billing", "Since", "Until", "Machine", "Session"];
    owner.show(&corrections, listing(headings, rows))
}
