//! Sends what is new on this machine before a report is made.
//!
//! Nobody has asked for this export in so many words. So it goes only to the ledger that is about to
//! be read, it keeps to what the last export left out or hid, and its failure stops no report.

mod watcher;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokenledger_exporter::{
    AlreadyRunning, Control, Destination, Export, Exporter, Profile, Progress, Sender, Status,
    Trust, claude_dirs, export_once,
};
use tokenledger_proto::wording::counted;
use tokenledger_store::notice;

pub use self::watcher::wait_for_watcher;
use crate::commands::show_progress;
use crate::config::{Context, Privacy};
use crate::history;
use crate::ledger::elsewhere::Elsewhere;
use crate::ledger::store_lock::{self, LockState};
use crate::ledger::{Ledger, open};
use crate::serving::{CATCH_UP, Serving};
use crate::terminal::progress;

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How long a wait goes without a spinner.
const PATIENCE: Duration = Duration::from_secs(2);
/// Long enough for another command's first import.
const TURN_TIMEOUT: Duration = Duration::from_secs(120);

/// Who does the sending.
enum Turn {
    Ours(Box<Exporter>),
    Watchers,
}

/// This home's ledger, with this machine's latest usage in it.
pub async fn here(context: &Context) -> Result<Ledger> {
    let last = last_export(context);
    if !context.settings.catch_up || !feeds_own_ledger(context, &last)? {
        return Ledger::connect(context).await;
    }
    let mut context = continued(context, &last, true);
    // The exporter's folder is taken before the ledger, as `export` does, or each could wait for the other.
    let turn = match take_turn(&context).await {
        Ok(turn) => turn,
        Err(error) => {
            warn(&error);
            return Ledger::connect(&context).await;
        }
    };
    let LockState::Acquired(lock) = store_lock::find_or_lock(&context.home).await? else {
        send(&context, turn).await.unwrap_or_else(|error| warn(&error));
        return Ledger::connect(&context).await;
    };
    let store = match open::is_on_server(&context.settings) {
        true => open::server_to_change(&context).await?.expect("a server is named"),
        false => open::embedded(&context).await?,
    };
    context.settings.serve_briefly();
    // Reading deletes nothing.
    context.settings.retention_days = None;
    match Serving::start(&context, lock, store).await {
        Ok(serving) => {
            send(&context, turn).await.unwrap_or_else(|error| warn(&error));
            serving.receiver.catch_up(CATCH_UP).await;
            Ok(serving.into_ledger().await)
        }
        Err(error) => {
            warn(&error);
            Ledger::connect(&context).await
        }
    }
}

/// Sends to `receiver`, if that is where this machine's usage goes.
pub async fn elsewhere(context: &Context, receiver: &Elsewhere) {
    let catch_up = async {
        let (last, client) = (last_export(context), context.client());
        let (to, endpoint) = (client.destination()?, receiver.remote.endpoint());
        // An owner's token is for reading. It does not make this machine a sender.
        let is_sender =
            client.login()?.is_some_and(|it| it.is_for(endpoint)) || to.is_at(&last.endpoint);
        // If it is away, the report says so.
        if !(is_sender && to.is_at(endpoint)) || Sender::new(to)?.identify().await.is_err() {
            return Ok(());
        }
        let context = continued(context, &last, false);
        send(&context, take_turn(&context).await?).await
    };
    if context.settings.catch_up {
        catch_up.await.unwrap_or_else(|error| warn(&error));
    }
}

fn warn(error: &anyhow::Error) {
    notice(&format!("this machine's latest usage may be missing: {error:#}"));
}

fn last_export(context: &Context) -> Profile {
    Status::read(&context.home.exporter()).profile
}

/// Fails for a machine that only sends, which must not be given an empty ledger of its own.
fn feeds_own_ledger(context: &Context, last: &Profile) -> Result<bool> {
    let client = context.client();
    let to = match client.destination() {
        Ok(to) => to,
        Err(error) => {
            warn(&error);
            return Ok(false);
        }
    };
    let is_continued = to.is_at(&last.endpoint);
    if open::is_on_server(&context.settings) {
        // A machine may have `clickhouse.url` only to read reports.
        return Ok(
            matches!(to.trust(), Trust::Own | Trust::OwnStopped) && !last.endpoint.is_empty()
        );
    }
    let only_sends = client.endpoint.is_some() || (is_continued && is_there(&to, context));
    if only_sends && !client.has_ledger() && client.login()?.is_none() {
        bail!(
            "this machine sends its usage to {to}, and has no ledger of its own. Run `tokenledger \
             login {to}` to read that one, or `tokenledger up` to keep one here"
        );
    }
    Ok(match to.trust() {
        // The `endpoint` setting may name a Collector that passes it on to this home's receiver.
        Trust::Named if client.chosen_endpoint()?.is_some() => {
            is_continued && client.login()?.is_none() && client.own_receiver().is_some()
        }
        _ => true,
    })
}

/// Whether anything has ever been taken at `to`, or somebody named it.
fn is_there(to: &Destination, context: &Context) -> bool {
    to.trust() == Trust::Named || Status::read(&context.home.exporter()).last_accepted.is_some()
}

/// Flags and variables that the last export had stand in for settings that are not given now.
fn continued(context: &Context, last: &Profile, is_own_ledger: bool) -> Context {
    let mut context = context.clone();
    let settings = &mut context.settings;
    if last.is_strict && !settings.chosen.contains("privacy") {
        (settings.privacy, settings.privacy_is_fixed) = (Privacy::Strict, true);
    }
    if settings.machine.is_none() && !last.machine.is_empty() {
        settings.machine = Some(last.machine.clone());
    }
    if settings.claude_dirs.is_empty() && !last.claude_dirs.is_empty() {
        // A folder that this shell happens to name may be one that another's ledger must not get.
        let usual = if is_own_ledger { claude_dirs(&[]) } else { Vec::new() };
        let usual = usual.iter().filter_map(|dir| std::path::absolute(dir).ok());
        settings.claude_dirs = usual.collect();
        settings.claude_dirs.retain(|dir| !last.claude_dirs.contains(dir));
        settings.claude_dirs.extend(last.claude_dirs.iter().cloned());
    }
    context
}

/// Waits for another command's export to end.
async fn take_turn(context: &Context) -> Result<Turn> {
    let (options, started, mut spinner) = (context.client().options()?, Instant::now(), None);
    loop {
        match Exporter::open(options.clone()) {
            Err(error) if error.is::<AlreadyRunning>() && started.elapsed() < TURN_TIMEOUT => {}
            opened => return Ok(Turn::Ours(opened?.into())),
        }
        if Control::new(&options.dir).is_watched() {
            return Ok(Turn::Watchers);
        }
        if started.elapsed() > PATIENCE {
            spinner.get_or_insert_with(|| progress::bar("Waiting for another import", None));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn send(context: &Context, turn: Turn) -> Result<()> {
    let Turn::Ours(exporter) = turn else {
        wait_for_watcher(context).await;
        return Ok(());
    };
    let is_first = last_export(context).endpoint.is_empty();
    let (to, progress) = (context.client().destination()?, Arc::new(Progress::default()));
    history::bring_along(context, &to).await.map(drop).unwrap_or_else(|error| warn(&error));
    let sender = Sender::new(to.clone())?;
    let export = async {
        tokio::select! {
            export = export_once(*exporter, &sender, Arc::clone(&progress)) => export,
            never = show_progress(&progress) => match never {},
        }
    };
    let Export { pass, delivery, undelivered, .. } =
        match store_lock::running(&context.home).filter(|_| to.trust() == Trust::Own) {
            Some(running) => running.while_alive(export).await?,
            None => export.await?,
        };
    if is_first && pass.new_requests > 0 {
        let requests = counted(pass.new_requests, "request");
        eprintln!("Imported {requests} from {}.", counted(pass.files_read as u64, "transcript"));
    }
    pass.problems.iter().for_each(|problem| notice(problem));
    if let Some(error) = undelivered {
        bail!("cannot send to {to}: {error}");
    }
    if delivery.set_aside_batches + delivery.waiting > 0 {
        bail!("{to} did not take all of it; `tokenledger doctor` says why");
    }
    Ok(())
}
