//! `tokenledger retention`

use std::process::ExitCode;

use anyhow::{Result, bail};
use tokenledger_access::api::{AdminRequest, RetentionReport};
use tokenledger_proto::wording::counted;

use super::delete::{Consent, extent, usage};
use super::machine::clock;
use crate::admin::{self, AdminClient, confirm};
use crate::config::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Keep rows for this many days; 0 keeps them for ever [default: show how long they are kept]
    days: Option<u32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    flags: admin::Flags,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        self.flags.run(async |owner, context| {
            let request = |trusts_clock, dry_run| AdminRequest::Retention { days: self.days, trusts_clock, dry_run };
            // Only someone who is asked can tell that the cutoff shown is years off.
            let will_ask = !self.consent.yes;
            let report: RetentionReport = owner.request(request(will_ask, true)).await?;
            let Some(days) = self.days else { return owner.show(&report, describe(&report)) };
            if let Some(setting) = context.settings.retention_days.filter(|setting| *setting != days) {
                bail!("the setting retention_days = {setting} would undo this when the receiver starts; change or remove that");
            }
            if self.consent.dry_run || report.found.rows > 0 {
                let preview = preview(&report);
                if self.consent.dry_run {
                    return owner.show(&report, preview);
                }
                eprintln!("{preview}");
                confirm("Go ahead?", self.consent.yes)?;
            }
            let report = owner.request(request(will_ask && report.found.rows > 0, false)).await?;
            owner.show(&report, describe(&report))
        })
    }
}

/// For a change of the setting: asks first, if this home's ledger would lose rows by it.
pub fn confirm_loss(days: u32, yes: bool) -> Result<()> {
    let ask = async |owner: &AdminClient, _: &Context| {
        let request =
            AdminRequest::Retention { days: Some(days), trusts_clock: !yes, dry_run: true };
        let report: RetentionReport = owner.request(request).await?;
        if report.found.rows > 0 {
            eprintln!("{}", preview(&report));
            confirm("Go ahead?", yes)?;
        }
        Ok(())
    };
    admin::Flags::default().run(ask).map(drop)
}

fn preview(RetentionReport { cutoff, found, .. }: &RetentionReport) -> String {
    let before = cutoff.map(|cutoff| format!(" from before {}", clock(cutoff)));
    format!("{}This would delete {}{}.", usage(found), extent(found), before.unwrap_or_default())
}

fn describe(report: &RetentionReport) -> String {
    let kept = format!("Rows are kept for {}", counted(report.days.into(), "day"));
    match report.cutoff {
        _ if report.days == 0 => "Rows are kept for ever.".into(),
        Some(cutoff) => format!("{kept}. Those from before {} are deleted.", clock(cutoff)),
        None => format!("{kept}."),
    }
}
