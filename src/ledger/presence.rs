//! Who has this home's ledger open. One process holds a lock, which the system frees if it dies;
//! a receiver also says where it listens.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_receiver::{Addresses, Local, Receiver};

use crate::home::{Home, create_private_folder, read_text, write_private};

const LOCK: &str = "ledger.lock";
const ANNOUNCEMENT: &str = "receiver.json";
const VERSION: u32 = 1;
/// Long enough for another command's longest query, or a receiver's start.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Running {
    version: u32,
    pub pid: u32,
    pub addresses: Addresses,
    pub local: Local,
    pub sql_password: String,
}

pub enum Occupant {
    Receiver(Running),
    Us(Claim),
}

/// The right to open the ledger, for as long as this lives.
pub struct Claim {
    announcement: PathBuf,
    _lock: File,
}

/// Waits while a process that is not yet, or not at all, a receiver has the ledger.
pub async fn find_or_claim(home: &Home) -> Result<Occupant> {
    let started = Instant::now();
    loop {
        if let Some(occupant) = look(home)? {
            return Ok(occupant);
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "another tokenledger process is holding the ledger in {}",
            home.data.display()
        );
        tokio::time::sleep(Duration::from_millis(25)).await;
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
    let lock = File::open(home.state.join(LOCK)).ok()?;
    matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)).then_some(())?;
    serde_json::from_str(&read_text(&home.state.join(ANNOUNCEMENT)).ok()??).ok()
}

fn look(home: &Home) -> Result<Option<Occupant>> {
    create_private_folder(&home.state)?;
    let (path, announcement) = (home.state.join(LOCK), home.state.join(ANNOUNCEMENT));
    let lock = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    match lock.try_lock() {
        Ok(()) => {
            let claim = Claim { announcement, _lock: lock };
            claim.withdraw();
            Ok(Some(Occupant::Us(claim)))
        }
        Err(TryLockError::WouldBlock) => Ok(read_text(&announcement)?
            .and_then(|text| serde_json::from_str(&text).ok())
            .map(Occupant::Receiver)),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", path.display()))
        }
    }
}

impl Claim {
    pub fn announce(&self, receiver: &Receiver, sql_password: String) -> Result<()> {
        let (addresses, local) = (receiver.addresses(), receiver.local().clone());
        let running =
            Running { version: VERSION, pid: std::process::id(), addresses, local, sql_password };
        write_private(&self.announcement, &serde_json::to_vec_pretty(&running)?)
    }

    /// Removes our announcement, or the one that a killed receiver left.
    pub fn withdraw(&self) {
        let _ = fs::remove_file(&self.announcement);
    }
}
