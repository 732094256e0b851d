//! Keeps the access state in memory and on disk.
//!
//! With the embedded store the file is the original. With a ClickHouse server the original is the
//! shared log, and the file is a copy that lets a receiver start while the server is down.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_files::durable;
use tokenledger_store::{Store, Traffic};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Denied;
use super::edits;
use super::shared_log::SharedLog;
use super::state::State;

pub(super) const FILE: &str = "access.json";
pub(super) const COPY_FILE: &str = "access-copy.json";
const VERSION: u32 = 1;
/// How soon another receiver's revocation takes effect here.
const FOLLOW_INTERVAL: Duration = Duration::from_secs(2);
/// However many unknown tokens arrive, the log is read no more often than this.
const READ_SPACING: Duration = Duration::from_millis(100);
const USUAL_WRITE: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_secs(4);
const CHANGE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct File<S> {
    version: u32,
    state: S,
}

pub(super) struct Registry {
    path: PathBuf,
    pub(super) is_shared: bool,
    state: RwLock<Arc<State>>,
    /// Held to read the log or to change anything.
    turn: Mutex<Turn>,
}

struct Turn {
    log: Option<SharedLog>,
    /// Whether the state is that of all that the log has read. A caller can give up in between.
    is_published: bool,
    last_read: Option<Instant>,
}

impl Registry {
    pub(super) async fn open(store: Option<&Store>, folder: &Path) -> Result<Self> {
        let log = store.and_then(SharedLog::of);
        let is_shared = log.is_some();
        let path = folder.join(if is_shared { COPY_FILE } else { FILE });
        let state = RwLock::new(read(&path)?.into());
        let turn = Mutex::new(Turn { log, is_published: false, last_read: None });
        let registry = Self { path, is_shared, state, turn };
        // If this fails the copy serves, and `follow` says why.
        let _ = registry.latest().await;
        Ok(registry)
    }

    pub(super) fn state(&self) -> Arc<State> {
        Arc::clone(&self.state.read().expect("no panic while locked"))
    }

    /// The state with every change that any receiver made before this call.
    pub(super) async fn latest(&self) -> Result<Arc<State>> {
        let asked = Instant::now();
        let read = async {
            let mut turn = self.turn.lock().await;
            match turn.last_read {
                Some(last_read) if last_read > asked => return Ok(()),
                Some(last_read) => sleep_until(last_read + READ_SPACING).await,
                None => {}
            }
            self.catch_up(&mut turn).await
        };
        if self.is_shared {
            timeout(READ_TIMEOUT, read).await.context("ClickHouse did not answer in time")??;
        }
        Ok(self.state())
    }

    pub(super) async fn follow(&self, traffic: &Traffic) {
        let mut was_current = true;
        loop {
            let outcome = self.latest().await;
            if let (true, Err(error)) = (was_current, &outcome) {
                tracing::warn!("cannot read the shared tokens, so using the last copy: {error:#}");
            }
            was_current = outcome.is_ok();
            sleep(FOLLOW_INTERVAL).await;
            traffic.until_active().await;
        }
    }

    /// Waits until every receiver knows of the last change, and has stored what it took before.
    pub(super) async fn await_propagation(&self) {
        let others = if self.is_shared { FOLLOW_INTERVAL } else { Duration::ZERO };
        sleep(others + USUAL_WRITE).await;
    }

    /// Makes one change durable. If the server says that another receiver got in first, `edit`
    /// runs again.
    pub(super) async fn change<T>(
        &self,
        mut edit: impl FnMut(&mut State) -> Result<T, Denied>,
    ) -> Result<T, Denied> {
        let change = async {
            let mut turn = self.turn.lock().await;
            loop {
                self.catch_up(&mut turn).await?;
                let (old, now) = (self.state(), Timestamp::now());
                let mut new = State::clone(&old);
                new.codes.retain(|_, code| code.expires > now);
                new.sign_ins.retain(|_, sign_in| sign_in.expires > now);
                let answer = edit(&mut new)?;
                if new == *old {
                    return Ok(answer);
                }
                let Turn { log: Some(log), is_published, .. } = &mut *turn else {
                    self.save(&new)?;
                    self.publish(new);
                    return Ok(answer);
                };
                *is_published = false;
                if log.append(&edits::between(&old, &new)).await? {
                    self.publish_copy(log.state());
                    *is_published = true;
                    return Ok(answer);
                }
                sleep(Duration::from_millis(fastrand::u64(5..50))).await;
            }
        };
        let outcome = timeout(CHANGE_TIMEOUT, change).await;
        outcome.unwrap_or_else(|_| Err(anyhow!("ClickHouse did not answer in time").into()))
    }

    /// Has a shared log forget all that it knew of a workspace that was removed.
    pub(super) async fn erase(&self, workspace: &str) -> Result<()> {
        let Some(log) = self.current_log().await? else { return Ok(()) };
        log.erase(workspace).await
    }

    /// The same for the tokens that were removed.
    pub(super) async fn erase_tokens(&self) -> Result<()> {
        let Some(log) = self.current_log().await? else { return Ok(()) };
        log.erase_tokens().await
    }

    /// A clone, so that a slow deletion does not hold up the reading of revocations.
    async fn current_log(&self) -> Result<Option<SharedLog>> {
        self.latest().await?;
        Ok(self.turn.lock().await.log.clone())
    }

    async fn catch_up(&self, turn: &mut Turn) -> Result<()> {
        let Some(log) = &mut turn.log else { return Ok(()) };
        let started = Instant::now();
        if log.read().await? || !turn.is_published {
            self.publish_copy(log.state());
        }
        (turn.last_read, turn.is_published) = (Some(started), true);
        Ok(())
    }

    /// A revocation must take effect even when the disk is full.
    fn publish_copy(&self, state: State) {
        if state != *self.state()
            && let Err(error) = self.save(&state)
        {
            tracing::warn!("{error:#}");
        }
        self.publish(state);
    }

    fn publish(&self, state: State) {
        *self.state.write().expect("no panic while locked") = state.into();
    }

    /// It blocks on purpose: changes are rare, and none can be cancelled between disk and memory.
    fn save(&self, state: &State) -> Result<()> {
        durable::replace(&self.path, &[&encode(state)])
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub(super) fn read(path: &Path) -> Result<State> {
    let state = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(State::default()),
        read => read.map_err(Into::into).and_then(|bytes| decode(&bytes)),
    };
    state.with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn encode(state: &State) -> Vec<u8> {
    serde_json::to_vec(&File { version: VERSION, state }).expect("every key is text")
}

pub(super) fn decode(bytes: &[u8]) -> Result<State> {
    let file: File<serde_json::Value> = serde_json::from_slice(bytes)?;
    ensure!(file.version <= VERSION, "it was written by a newer tokenledger");
    Ok(serde_json::from_value(file.state)?)
}
