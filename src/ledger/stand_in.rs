//! A receiver that runs only because no other does, and so gives way to a command that needs the
//! ledger to itself. It keeps an empty file with its process id in the name, and stops once that
//! is gone.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokenledger_exporter::client::Home;
use tokenledger_files::create_private_dir;
use tokio::time::sleep;

use super::store_lock::{LockState, find_or_lock};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A receiver that stops has its last usage to resolve.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Says that this process's receiver is a stand-in, until it is dropped.
pub struct StandIn(PathBuf);

fn mark(home: &Home, pid: u32) -> PathBuf {
    home.state.join(format!("stand-in.{pid}"))
}

impl StandIn {
    pub fn declare(home: &Home) -> Result<Self> {
        create_private_dir(&home.state)?;
        let mark = mark(home, std::process::id());
        fs::write(&mark, "").with_context(|| format!("cannot write {}", mark.display()))?;
        Ok(Self(mark))
    }

    /// Calls `leave`, on a thread of its own, once it has been dismissed.
    pub fn when_dismissed(&self, leave: impl FnOnce() + Send + 'static) {
        let mark = self.0.clone();
        std::thread::spawn(move || {
            while mark.exists() {
                std::thread::sleep(LOOK_EVERY);
            }
            leave();
        });
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub fn is_stand_in(home: &Home, pid: u32) -> bool {
    mark(home, pid).exists()
}

/// As [`find_or_lock`], but a stand-in is made to stop.
pub async fn take_over(home: &Home) -> Result<LockState> {
    let (started, mut dismissed) = (Instant::now(), None);
    loop {
        let found = find_or_lock(home).await?;
        let LockState::Receiver(receiver) = &found else { return Ok(found) };
        if fs::remove_file(mark(home, receiver.pid)).is_ok() {
            dismissed = Some(receiver.pid);
        }
        if dismissed != Some(receiver.pid) || started.elapsed() > LONGEST_WAIT {
            return Ok(found);
        }
        sleep(LOOK_EVERY / 5).await;
    }
}
