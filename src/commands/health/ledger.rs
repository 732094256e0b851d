//! Whether this home's embedded ledger is whole, and what it has lost before.

use anyhow::{Result, bail};
use tokenledger_proto::wording::counted;
use tokenledger_store::{Condition, Depth, Incident, Loss};

use super::finding::{Finding, ago};
use crate::config::Context;
use crate::ledger::store_lock::{self, LockState};
use crate::ledger::{open, stand_in};
use crate::runtime;

const CHECK: &str = "Ledger";

pub(super) fn examine(context: &Context, is_thorough: bool) -> Vec<Finding> {
    let depth = if is_thorough { Depth::Everything } else { Depth::Changes };
    let Condition { sound_parts, faults, has_blemishes, incidents } = match look(context, depth) {
        Ok(Some(condition)) => condition,
        Ok(None) => return Vec::new(),
        Err(error) => {
            let finding = Finding::new(CHECK, format!("{error:#}"));
            return vec![finding.fail("Put that right, and run `tokenledger doctor` again")];
        }
    };
    let present = if !faults.is_empty() {
        let remedy = match store_lock::running(&context.home) {
            Some(_) => "Stop the receiver, and run `tokenledger doctor --repair`",
            None => "Run `tokenledger doctor --repair`",
        };
        Finding::new(CHECK, format!("damaged: {}", faults.join("; "))).fail(remedy)
    } else if has_blemishes {
        Finding::new(CHECK, "its rows are whole, but a view or link has to be made again")
            .warn("The next command that opens it does that, as does `tokenledger doctor --repair`")
    } else {
        Finding::new(CHECK, format!("{}, all whole", counted(sound_parts as u64, "part")))
    };
    [present].into_iter().chain(incidents.iter().map(past)).collect()
}

fn past(Incident { time, losses, folder, .. }: &Incident) -> Finding {
    let detail = format!(
        "lost {} to damage, found {}; exporters send everything again",
        Loss::list(losses),
        ago(*time)
    );
    Finding::new(CHECK, detail).warn(format!(
        "Restore a backup for what only telemetry reported, then delete {}",
        folder.display()
    ))
}

fn look(context: &Context, depth: Depth) -> Result<Option<Condition>> {
    if open::is_on_server(&context.settings) {
        return Ok(None);
    }
    Condition::of(&open::embedded_folder(&context.home), depth)
}

pub(super) fn repair(context: &Context) -> Result<()> {
    runtime::block_on(async {
        if let Some(server) = open::server_to_change(context).await? {
            return server.rebuild().await;
        }
        if look(context, Depth::Changes)?.is_none() {
            eprintln!("This home has no ledger to repair.");
            return Ok(());
        }
        match stand_in::take_over(&context.home).await? {
            LockState::Acquired(_lock) => crate::ledger::repair(context).await,
            LockState::Receiver(receiver) => match look(context, Depth::Everything)? {
                Some(condition) if !condition.faults.is_empty() => bail!(
                    "the ledger is damaged and in use; stop the receiver of this home, which is \
                     process {}, and run `tokenledger doctor --repair` again",
                    receiver.pid
                ),
                _ => Ok(()),
            },
        }
    })
}
