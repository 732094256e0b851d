//! Who has this home's ledger open. One process holds a lock, which the system frees if it dies;
//! a receiver also says where it listens.

use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_exporter::client::{Home, Remote};
use tokenledger_exporter::{Destination, Protocol};
use tokenledger_files::read_text;
use tokenledger_receiver::{Addresses, Local, Receiver};
use tokenledger_store::notice;

use super::liveness::{NOTICE_AFTER, SILENCE_TIMEOUT};
use super::locks::{self, LockHolder, Locks};

const VERSION: u32 = 1;
/// Long enough for another command's longest query, or a receiver's start.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How often a lock looks whether its files are still there.
const RESTORE_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Running {
    version: u32,
    pub pid: u32,
    pub addresses: Addresses,
    pub local: Local,
    pub sql_password: String,
    /// What it asks of this machine's other programs.
    #[serde(default)]
    pub has_tls: bool,
    #[serde(default)]
    pub requires_token: bool,
    #[serde(default)]
    pub has_own_certificate: bool,
    /// It stops when its own command has sent, so others must not count on it.
    #[serde(default)]
    pub is_brief: bool,
}

impl Running {
    pub fn of(receiver: &Receiver, sql_password: String, has_own_certificate: bool) -> Self {
        Self {
            version: VERSION,
            pid: std::process::id(),
            addresses: receiver.addresses(),
            local: receiver.local().clone(),
            sql_password,
            has_tls: receiver.has_tls(),
            requires_token: receiver.requires_token(),
            has_own_certificate,
            is_brief: false,
        }
    }

    /// Whether it will be there for as long as this process needs it.
    pub fn is_lasting(&self) -> bool {
        !self.is_brief || self.pid == std::process::id()
    }

    /// Its SQL port for this machine, which has no TLS.
    pub fn sql_url(&self) -> Result<String> {
        let address = self.local.sql.context(
            "this home's receiver keeps the ledger on a server; set clickhouse.url here too",
        )?;
        Ok(format!("http://{address}/"))
    }

    /// Its access routes, which take `local.token`.
    pub fn remote(&self) -> Result<Remote> {
        Remote::new(Destination::new(&self.local.http.to_string(), Protocol::default())?)
    }
}

#[allow(clippy::large_enum_variant, reason = "a command has one, and briefly")]
pub enum LockState {
    Receiver(Running),
    Acquired(StoreLock),
}

/// The right to open the ledger, for as long as this lives.
pub struct StoreLock(Arc<Mutex<Locks>>);

/// Waits while a process that is not yet, or not for long, a receiver has the ledger. A receiver
/// that it gives has just answered.
pub async fn find_or_lock(home: &Home) -> Result<LockState> {
    let (started, mut has_said) = (Instant::now(), false);
    let mut last_present = started;
    let data = home.data.display();
    loop {
        match Locks::take(home)? {
            Ok(locks) => return Ok(LockState::Acquired(StoreLock::new(locks))),
            Err(LockHolder::Present) => {
                if let Some(receiver) = announced(home).filter(Running::is_lasting)
                    && receiver.answers().await?
                {
                    return Ok(LockState::Receiver(receiver));
                }
                last_present = Instant::now();
            }
            Err(LockHolder::Displaced) => ensure!(
                last_present.elapsed() < NOTICE_AFTER + SILENCE_TIMEOUT,
                "the ledger in {data} is held by a tokenledger process that is suspended, or has \
                 another state folder; resume it or end it"
            ),
        }
        ensure!(
            started.elapsed() < LOCK_TIMEOUT,
            "another tokenledger process is holding the ledger in {data}; let it finish, resume \
             it if it is suspended, or end it"
        );
        if started.elapsed() >= NOTICE_AFTER && !std::mem::replace(&mut has_said, true) {
            notice(&format!("waiting for another tokenledger process to finish with {data}"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// The lock, for a command that cannot share the embedded ledger with a receiver.
pub async fn lock_exclusively(home: &Home) -> Result<StoreLock> {
    match super::stand_in::take_over(home).await? {
        LockState::Acquired(lock) => Ok(lock),
        LockState::Receiver(Running { pid, .. }) => {
            anyhow::bail!("first stop the receiver of this home, which is process {pid}")
        }
    }
}

/// This home's receiver, if it runs and will for as long as this process needs it.
pub fn lasting(home: &Home) -> Option<Running> {
    running(home).filter(Running::is_lasting)
}

/// This home's receiver, if it runs. One that was killed leaves its announcement, but no lock.
pub fn running(home: &Home) -> Option<Running> {
    if LockHolder::of(home)? == LockHolder::Present {
        return announced(home).inspect(Running::mention_if_silent);
    }
    // Its state folder has just been deleted, and it is about to announce itself again.
    let started = Instant::now();
    while started.elapsed() < NOTICE_AFTER {
        std::thread::sleep(POLL_INTERVAL);
        if LockHolder::of(home)? == LockHolder::Present
            && let Some(receiver) = announced(home)
        {
            return Some(receiver);
        }
    }
    None
}

pub fn is_held(home: &Home) -> bool {
    LockHolder::of(home).is_some()
}

/// Whether this home has had a ledger open, even one that is gone.
pub fn was_ever_locked(home: &Home) -> bool {
    // On Windows, the lock is left by a command that went on to find no engine.
    !cfg!(windows) && locks::state_lock(home).exists()
}

fn announced(home: &Home) -> Option<Running> {
    serde_json::from_str(&read_text(&locks::announcement(home)).ok()??).ok()
}

impl StoreLock {
    fn new(locks: Locks) -> Self {
        let locks = Arc::new(Mutex::new(locks));
        let held = Arc::downgrade(&locks);
        std::thread::spawn(move || keep_restoring(&held));
        Self(locks)
    }

    fn locks(&self) -> MutexGuard<'_, Locks> {
        self.0.lock().expect("no panic while locked")
    }

    pub fn announce(&self, running: &Running) -> Result<()> {
        self.locks().announce(serde_json::to_vec_pretty(running)?)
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
            tracing::debug!("cannot put the lock back yet: {error:#}");
        }
    }
}
