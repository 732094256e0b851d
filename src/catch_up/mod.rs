//! Sends what is new on this machine before a report is made. A failure stops no report.

mod consent;
mod habits;
mod watcher;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tokenledger_exporter::{
    AlreadyRunning, Control, Delivery, Export, Exporter, Options, Progress, Sender, Trust,
    export_once, read_ahead,
};
use tokenledger_files::journal;
use tokenledger_proto::undelivered;
use tokenledger_proto::wording::counted;
use tokenledger_store::notice;

pub use self::consent::is_wanted;
use self::consent::last_export;
pub use self::habits::{continued, note_export};
pub use self::watcher::wait_for_watcher;
use crate::commands::show_progress;
use crate::config::Context;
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
    if !is_wanted(context, None)? {
        return Ledger::connect(context).await;
    }
    let mut context = continued(context, true);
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
    let (turn, store) = match turn {
        turn if open::is_on_server(&context.settings) => {
            (turn, open::server_to_change(&context).await?.expect("a server is named"))
        }
        // Later ones must first learn what the ledger lacks.
        Turn::Ours(exporter) if last_export(&context).endpoint.is_empty() => {
            let (exporter, store) = read_ahead(*exporter, open::embedded(&context)).await?;
            (Turn::Ours(exporter.into()), store?)
        }
        turn => (turn, open::embedded(&context).await?),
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
        // If it is away, the report says so.
        if !is_wanted(context, Some(receiver))?
            || Sender::new(context.client().destination()?)?.identify().await.is_err()
        {
            return Ok(());
        }
        let context = continued(context, false);
        send(&context, take_turn(&context).await?).await
    };
    catch_up.await.unwrap_or_else(|error| warn(&error));
}

fn warn(error: &anyhow::Error) {
    notice(&format!("this machine's latest usage may be missing: {error:#}"));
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
        // The watcher looks for what runs have left only now and then.
        let (client, mut delivery) = (context.client(), Delivery::default());
        let Options { dir, names, .. } = client.options()?;
        if !journal::files(&dir.join(undelivered::DIR))?.is_empty() {
            Sender::new(client.destination()?)?
                .send_undelivered(&dir, &names, &mut delivery)
                .await?;
        }
        return Ok(());
    };
    note_export(context);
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
