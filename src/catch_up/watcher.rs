//! Waits until a running watcher has sent what was on disk when the wait began.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use tokenledger_exporter::{Control, Options, Outbox, Status, survey};

use super::{PATIENCE, POLL_INTERVAL, warn};
use crate::config::Context;
use crate::terminal::progress;

/// A watcher that moves no batch for this long is stuck, or suspended.
const STALL: Duration = Duration::from_secs(10);

struct Wait {
    dir: PathBuf,
    control: Control,
    outbox: Outbox,
    started: Instant,
    spinner: Option<ProgressBar>,
}

pub async fn wait_for_watcher(context: &Context) {
    wait(context).await.unwrap_or_else(|error| warn(&error));
}

async fn wait(context: &Context) -> Result<()> {
    let (client, dir) = (context.client(), context.home.exporter());
    let (control, outbox, status) = (Control::new(&dir), Outbox::new(&dir), Status::read(&dir));
    if !control.is_watched() {
        return Ok(());
    }
    let options = Options { claude_dirs: status.profile.claude_dirs, ..client.options()? };
    let found = survey(&options.sending_to(&client.destination()?))?;
    let mut wait = Wait { dir, control, outbox, started: Instant::now(), spinner: None };
    // It takes a nudge between passes, so once it has taken a second, the first one's pass is over.
    let nudges = match found.unread > found.problems.len() {
        true => 2,
        // A nudge also ends its pause after a failure.
        false => usize::from(status.sending_problem.is_some()),
    };
    for _ in 0..nudges {
        wait.control.nudge()?;
        wait.until(|wait| Ok(!wait.control.is_nudged())).await?;
    }
    // Names go by time. Later batches are of later work, which may never pause.
    let stem = |path: &PathBuf| path.file_stem().map(ToOwned::to_owned);
    let last = wait.outbox.pending()?.iter().map(stem).max();
    wait.until(|wait| Ok(wait.outbox.pending()?.iter().all(|path| Some(stem(path)) > last))).await
}

impl Wait {
    async fn until(&mut self, is_done: impl Fn(&Self) -> Result<bool>) -> Result<()> {
        let (mut seen, mut since) = (self.last_change(), Instant::now());
        while !is_done(self)? {
            let change = self.last_change();
            if change != seen {
                (seen, since) = (change, Instant::now());
            }
            if since.elapsed() > STALL || !self.control.is_watched() {
                let Status { pid, sending_problem, saving_problem, .. } = Status::read(&self.dir);
                let cause =
                    sending_problem.or(saving_problem).unwrap_or("it does not answer".into());
                bail!("the running exporter, process {pid}, has not sent it: {cause}");
            }
            if self.started.elapsed() > PATIENCE {
                self.spinner.get_or_insert_with(|| progress::bar("Waiting for the import", None));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    fn last_change(&self) -> Option<SystemTime> {
        self.outbox.dir().metadata().and_then(|dir| dir.modified()).ok()
    }
}
