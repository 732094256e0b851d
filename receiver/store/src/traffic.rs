//! Lets a receiver that nobody sends to leave its server alone, so that one that is billed while it
//! is awake can sleep.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// Longer than the gap between an exporter's heartbeats.
const IDLE_AFTER: Duration = Duration::from_secs(7 * 60);

#[derive(Clone, Default)]
pub struct Traffic(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// `None` for a store that is never left alone.
    last: Option<Instant>,
    /// Traffic has resumed, and what was decided elsewhere in the meantime has not been read yet.
    is_behind: bool,
}

impl State {
    fn is_idle(&self) -> bool {
        self.last.is_some_and(|last| last.elapsed() >= IDLE_AFTER)
    }
}

impl Traffic {
    /// Notes a request, and says whether the receiver has caught up within `limit`.
    pub async fn admit(&self, limit: Duration) -> bool {
        self.0.send_if_modified(|state| {
            let was_idle = state.is_idle();
            state.is_behind |= was_idle;
            state.last = state.last.map(|_| Instant::now());
            was_idle
        });
        timeout(limit, self.until(|state| !state.is_behind)).await.is_ok()
    }

    /// What a task that polls the store awaits before each round.
    pub async fn until_active(&self) {
        self.until(|state| !state.is_idle()).await;
    }

    /// Lets the receiver fall idle, and returns when traffic has resumed. Requests then wait for
    /// [`Self::note_caught_up`].
    pub async fn until_resumed(&self) {
        self.0.send_modify(|state| _ = state.last.get_or_insert_with(Instant::now));
        self.until(|state| state.is_behind).await;
    }

    pub fn note_caught_up(&self) {
        self.0.send_modify(|state| state.is_behind = false);
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn polling_pauses_when_idle_and_requests_then_wait_for_it() {
        let (traffic, second) = (Traffic::default(), Duration::from_secs(1));
        sleep(2 * IDLE_AFTER).await;
        assert!(traffic.admit(second).await, "an embedded store is never behind");

        assert!(timeout(IDLE_AFTER - second, traffic.until_resumed()).await.is_err());
        assert!(traffic.admit(second).await);
        sleep(IDLE_AFTER).await;
        assert!(timeout(IDLE_AFTER, traffic.until_active()).await.is_err());

        let (first, (), ()) =
            tokio::join!(traffic.admit(second), traffic.until_active(), traffic.until_resumed());
        assert!(!first && !traffic.admit(second).await);
        let (next, ()) = tokio::join!(traffic.admit(second), async { traffic.note_caught_up() });
        assert!(next);
    }
}
