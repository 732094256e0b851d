//! Who has this home's ledger open. One process holds a lock, which the system frees if it dies;
//! a receiver also says where it listens.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_files::read_text;
use tokenledger_receiver::{Addresses, Local, Receiver};
use tokenledger_store::notice;

use super::liveness::{MOMENT, SILENCE};
use super::locks::{self, Holder, Locks};
use crate::home::Home;

const VERSION: u32 = 1;
/// Long enough for another command's longest query, or a receiver's start.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How often a claim looks whether its files are still there.
const RESTORE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Running {
    version: u32,
    pub pid: u32,
    pub addresses: Addresses,
    pub local: Local,
    pub sql_password: String,
}

#[allow(clippy::large_enum_variant, reason = "a command has one, and briefly")]
pub enum Occupant {
    Receiver(Running),
    Us(Claim),
}

/// The right to open the ledger, for as long as this lives.
pub struct Claim(Arc<Mutex<Locks>>);

/// Waits while a process that is not yet, or not at all, a receiver has the ledger. A receiver
/// that it gives has just answered.
pub async fn find_or_claim(home: &Home) -> Result<Occupant> {
    let (started, mut has_said) = (Instant::now(), false);
    let mut last_present = started;
    let data = home.data.display();
    loop {
        match Locks::take(home)? {
            Ok(locks) => return Ok(Occupant::Us(Claim::new(locks))),
            Err(Holder::Present) => {
                if let Some(receiver) = announced(home)
                    && receiver.answers().await?
                {
                    return Ok(Occupant::Receiver(receiver));
                }
                last_present = Instant::now();
            }
            Err(Holder::Displaced) => ensure!(
                last_present.elapsed() < MOMENT + SILENCE,
                "the ledger in {data} is held by a tokenledger process that is suspended, or has \
                 another state folder; resume it or end it"
            ),
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "another tokenledger process is holding the ledger in {data}; let it finish, resume \
             it if it is suspended, or end it"
        );
        if started.elapsed() >= MOMENT && !std::mem::replace(&mut has_said, true) {
            notice(&format!("waiting for another tokenledger process to let go of {data}"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The claim, for a command that cannot share the embedded ledger with a receiver.
pub async fn claim_alone(home: &Home) -> Result<Claim> {
    match find_or_claim(home).await? {
        Occupant::Us(claim) => Ok(claim),
        Occupant::Receiver(Running { pid, .. }) => {
            anyhow::bail!("first stop the receiver of this home, which is process {pid}")
        }
    }
}

/// This home's receiver, if it runs. One that was killed leaves its announcement, but no lock.
pub fn running(home: &Home) -> Option<Running> {
    if Holder::of(home)? == Holder::Present {
        return announced(home).inspect(Running::mention_if_silent);
    }
    // Its state folder has just been deleted, and it is about to announce itself again.
    let started = Instant::now();
    while started.elapsed() < MOMENT {
        std::thread::sleep(POLL_INTERVAL);
        if Holder::of(home)? == Holder::Present
            && let Some(receiver) = announced(home)
        {
            return Some(receiver);
        }
    }
    None
}

/// Whether this home has had a ledger open, even one that is gone.
pub fn was_ever_claimed(home: &Home) -> bool {
    locks::state_lock(home).exists()
}

fn announced(home: &Home) -> Option<Running> {
    serde_json::from_str(&read_text(&locks::announcement(home)).ok()??).ok()
}

impl Claim {
    fn new(locks: Locks) -> Self {
        let locks = Arc::new(Mutex::new(locks));
        let held = Arc::downgrade(&locks);
        std::thread::spawn(move || keep_restoring(&held));
        Self(locks)
    }

    fn locks(&self) -> MutexGuard<'_, Locks> {
        self.0.lock().expect("no panic while locked")
    }

    pub fn announce(&self, receiver: &Receiver, sql_password: String) -> Result<()> {
        let (addresses, local) = (receiver.addresses(), receiver.local().clone());
        let running =
            Running { version: VERSION, pid: std::process::id(), addresses, local, sql_password };
        self.locks().announce(serde_json::to_vec_pretty(&running)?)
    }

    /// Removes our announcement.
    pub fn withdraw(&self) {
        self.locks().withdraw();
    }
}

fn keep_restoring(held: &Weak<Mutex<Locks>>) {
    loop {
        std::thread::sleep(RESTORE_INTERVAL);
        let Some(locks) = held.upgrade() else { return };
        if let Err(error) = locks.lock().expect("no panic while locked").restore() {
            tracing::debug!("cannot put the claim back yet: {error:#}");
        }
    }
}
