//! Keeps a session in one workspace. What comes without a token goes to the default workspace, as
//! the telemetry of a Claude Code that was started before its machine logged in does. It belongs
//! with the machine that sends the session's transcript.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;

use crate::decisions::transfer::Claimant;
use crate::{DEFAULT_WORKSPACE, Store};

/// An upload waits no longer for either. Claude Code waits 2 s for its last one when it exits.
const LOOKUP_TIMEOUT: Duration = Duration::from_millis(300);
const MOVE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 10_000;

/// Gives the names that have tokens of the default workspace.
pub(crate) type Enrolled = Box<dyn Fn() -> Vec<String> + Send + Sync>;

pub struct SessionRouter {
    store: Store,
    enrolled: Enrolled,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    claimed: HashMap<String, Claimant>,
    /// The default workspace's sessions that nobody had claimed when they were last looked up.
    unclaimed: HashSet<String>,
    /// Those that are to be looked up again.
    pending: HashSet<String>,
    /// The default workspace has notes, runs or hits, and such are to be looked at again.
    has_events: bool,
    are_events_pending: bool,
}

impl SessionRouter {
    pub fn new(store: Store, enrolled: Enrolled) -> Self {
        Self { store, enrolled, known: Mutex::default() }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("no panic while locked")
    }

    /// For when machines may have moved.
    pub fn forget(&self) {
        self.known().claimed.clear();
    }

    /// The one machine that has claimed all of an upload's `sessions`, if the store tells at once.
    pub async fn claimant(&self, sessions: &HashSet<String>) -> Option<Claimant> {
        let unknown = Vec::from_iter(
            sessions.iter().filter(|id| !self.known().claimed.contains_key(*id)).cloned(),
        );
        let claims =
            timeout(LOOKUP_TIMEOUT, self.store.claimed_sessions(&unknown, &(self.enrolled)()))
                .await;
        let claimed = &mut self.known().claimed;
        if claimed.len() > MAX_REMEMBERED {
            claimed.clear();
        }
        for (claimant, sessions) in claims.ok()?.ok()? {
            claimed.extend(sessions.into_iter().map(|session| (session, claimant.clone())));
        }
        let mut claimants = sessions.iter().map(|id| claimed.get(id));
        let first = claimants.next()??;
        claimants.all(|other| other == Some(first)).then(|| first.clone())
    }

    /// Sees to it that none of the `sessions` of a stored upload is left in two workspaces, nor any
    /// of its notes, runs and hits, if it `has_events`.
    pub async fn after_upload(
        self: &Arc<Self>,
        workspace: &str,
        (mut sessions, has_events): (HashSet<String>, bool),
        is_store_healthy: bool,
    ) {
        {
            let mut known = self.known();
            match workspace {
                DEFAULT_WORKSPACE => known.unclaimed.extend(sessions.iter().cloned()),
                _ => sessions.retain(|id| known.unclaimed.contains(id)),
            }
            known.has_events |= has_events && workspace == DEFAULT_WORKSPACE;
            known.are_events_pending |= has_events && known.has_events;
            if sessions.is_empty() && !known.are_events_pending {
                return;
            }
            known.pending.extend(sessions);
        }
        if is_store_healthy {
            let claims = Arc::clone(self);
            let _ =
                timeout(MOVE_TIMEOUT, tokio::spawn(async move { claims.reconcile().await })).await;
        }
    }

    /// Looks at every session of the default workspace.
    pub(crate) async fn reconcile_all(&self) -> Result<()> {
        let sessions = self.store.default_sessions().await?;
        self.known().pending.extend(sessions);
        self.known().are_events_pending = true;
        self.reconcile().await
    }

    /// Too slow for each upload, since it goes by request ids.
    pub(crate) async fn reconcile_resumed(&self) -> Result<()> {
        self.store.move_resumed_sessions(&(self.enrolled)()).await
    }

    pub async fn reconcile(&self) -> Result<()> {
        self.reconcile_sessions().await?;
        if std::mem::take(&mut self.known().are_events_pending) {
            let has_events = self.store.move_duplicated_events(&(self.enrolled)()).await;
            let has_events = has_events.inspect_err(|_| self.known().are_events_pending = true)?;
            self.known().has_events |= has_events;
        }
        Ok(())
    }

    async fn reconcile_sessions(&self) -> Result<()> {
        let pending = {
            let Known { unclaimed, pending, .. } = &mut *self.known();
            // A claim that arrives meanwhile then has them looked up again.
            unclaimed.extend(pending.iter().cloned());
            std::mem::take(pending)
        };
        let outcome = self
            .store
            .move_claimed_sessions(Vec::from_iter(pending.clone()), &(self.enrolled)())
            .await;
        let mut known = self.known();
        match outcome {
            Ok(left) => {
                let left = HashSet::from_iter(left);
                pending.difference(&left).for_each(|moved| _ = known.unclaimed.remove(moved));
                Ok(())
            }
            Err(error) => {
                known.pending.extend(pending);
                Err(error)
            }
        }
    }
}
