//! `tokenledger status` and `tokenledger doctor`. Only `doctor --repair` changes anything.

mod agents;
mod claude;
mod finding;
mod ledger;
mod machine;
mod meter;
mod receiver;

use std::process::ExitCode;

use anyhow::Result;
use tokenledger_exporter::{Control, Status};
use tokenledger_proto::wording::printable;

use self::finding::{Finding, Level};
use super::flags::Route;
use crate::config::Context;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    route: Route,
    /// Do not contact the receiver
    #[arg(long)]
    offline: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    common: Args,
    /// Mend this home's ledger first: set damaged files aside, and rebuild what the views read
    #[arg(long)]
    repair: bool,
}

impl DoctorArgs {
    pub fn run(self) -> Result<ExitCode> {
        if self.repair {
            ledger::repair(&Context::load()?)?;
        }
        self.common.doctor()
    }
}

impl Args {
    pub fn status(self) -> Result<ExitCode> {
        self.print(&self.examine(false)?)?;
        Ok(ExitCode::SUCCESS)
    }

    fn doctor(self) -> Result<ExitCode> {
        let findings = self.examine(true)?;
        self.print(&findings)?;
        let is_healthy = findings.iter().all(|finding| finding.level != Level::Fail);
        Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn examine(&self, is_thorough: bool) -> Result<Vec<Finding>> {
        let loaded = self.route.load().and_then(follow_watcher).and_then(|context| {
            Ok((context.client().dry_run_options()?, context.client().destination()?, context))
        });
        let (options, destination, context) = match loaded {
            Ok(loaded) => loaded,
            Err(error) => {
                let finding = Finding::new("Settings", format!("{error:#}"));
                return Ok(vec![finding.fail("Correct that setting, variable or file")]);
            }
        };
        let mut findings = machine::examine(&context, &options.clone().sending_to(&destination));
        if is_thorough {
            findings.push(machine::try_writing(&options));
        }
        findings.extend(ledger::examine(&context, is_thorough));
        let contact = async { Ok(receiver::examine(&destination, &options.machine).await) };
        let mut contact =
            if self.offline { Default::default() } else { runtime::block_on(contact)? };
        findings.append(&mut contact.findings);
        let others = agents::examine(&context);
        if others.is_empty() || claude::is_installed(&context) {
            findings.extend(claude::examine(&context, &destination, &contact, is_thorough));
        }
        findings.extend(others);
        Ok(findings)
    }

    fn print(&self, findings: &[Finding]) -> Result<()> {
        if self.json {
            println!("{}", serde_json::to_string_pretty(findings)?);
            return Ok(());
        }
        let width = findings.iter().map(|finding| finding.check.len()).max().unwrap_or_default();
        for Finding { check, level, detail, remedy } in findings {
            let mark = match level {
                Level::Ok => "ok",
                Level::Warn => "warn",
                Level::Fail => "FAIL",
            };
            println!("{mark:4}  {check:width$}  {}", printable(detail));
            if let Some(remedy) = remedy {
                println!("{:4}  {:width$}  -> {}.", "", "", printable(remedy));
            }
        }
        Ok(())
    }
}

/// A running exporter may have flags of its own. Where nothing else is chosen, they are examined.
fn follow_watcher(mut context: Context) -> Result<Context> {
    let dir = context.home.exporter();
    let used = Status::read(&dir).profile;
    if Control::new(&dir).is_watched() && !used.endpoint.is_empty() {
        if context.client().destination()?.endpoint() != used.endpoint {
            context.settings.endpoint.get_or_insert(used.endpoint);
        }
        context.settings.machine.get_or_insert(used.machine);
        if context.settings.claude_dirs.is_empty()
            && context.client().dry_run_options()?.claude_dirs != used.claude_dirs
        {
            context.settings.claude_dirs = used.claude_dirs;
        }
    }
    Ok(context)
}
