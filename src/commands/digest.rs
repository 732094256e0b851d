//! `tokenledger digest`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;
use tokenledger_alerts::{Alerts, Audience, Digest, Pass, Week};

use super::alerts::{NO_CHANNEL, send};
use crate::config::Context;
use crate::ledger::Ledger;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Show the message and the payload for Claude's summary, and send neither
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, print them as JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Only this workspace; may be repeated [default: digest.workspaces, or all]
    #[arg(long, value_name = "NAME")]
    workspace: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let alerts = context.settings.checked_alerts()?;
        ensure!(self.dry_run || !alerts.channels.is_empty(), "{NO_CHANNEL}, or add --dry-run");
        let mut audience = alerts.digest.audience.clone();
        if !self.workspace.is_empty() {
            audience.workspaces = self.workspace;
        }
        runtime::block_on(async {
            let weeks = weeks(&context, &alerts.digest, &audience).await?;
            if weeks.is_empty() {
                eprintln!("There is no digest: nothing was used in the 14 days before today.");
            }
            if self.dry_run {
                return show(&alerts.digest, &weeks, self.json).map(|()| ExitCode::SUCCESS);
            }
            let mut all_is_well = true;
            for week in &weeks {
                all_is_well &= deliver(&alerts, week).await?;
            }
            Ok(if all_is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        })
    }
}

async fn weeks(context: &Context, digest: &Digest, audience: &Audience) -> Result<Vec<Week>> {
    let ledger = Ledger::connect(context).await?;
    let pass = Pass::begin(&ledger).await?;
    audience.check_workspaces(&pass)?;
    let mut weeks = Vec::new();
    for workspace in pass.workspaces().filter(|workspace| audience.covers(workspace)) {
        weeks.push(digest.week(&pass, workspace, pass.now).await?);
    }
    weeks.retain(|week| !week.is_idle());
    Ok(weeks)
}

fn show(digest: &Digest, weeks: &[Week], as_json: bool) -> Result<()> {
    if as_json {
        let both =
            |week: &Week| json!({"message": week.message(None), "payload": digest.payload(week)});
        let all: Vec<_> = weeks.iter().map(both).collect();
        return Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&all)?)?);
    }
    let heading = match digest.has_api_key() {
        true => "For the summary, the Messages API would be sent:",
        false => "With digest.api_key set, the Messages API would be sent:",
    };
    for week in weeks {
        let (message, payload) = (week.message(None), digest.payload(week));
        writeln!(
            io::stdout(),
            "{}\n\n{}\n\n{heading}\n{payload:#}\n",
            message.title,
            message.text
        )?;
    }
    Ok(())
}

async fn deliver(alerts: &Alerts, week: &Week) -> Result<bool> {
    let channels = alerts.route(&alerts.digest.audience, &week.workspace);
    if channels.is_empty() {
        eprintln!("No channel takes the digest of {}.", week.workspace);
        return Ok(true);
    }
    let summary = alerts.digest.summary(week).await;
    let mut all_is_well = summary.is_ok();
    let message = week.message(summary.unwrap_or_else(|error| {
        eprintln!("tokenledger: the digest goes without its summary: {error:#}");
        None
    }));
    for channel in channels {
        all_is_well &= send(channel, &message).await;
    }
    Ok(all_is_well)
}
