//! Takes waiting alerts to one channel. Each channel has a task, so none holds up another.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::channels::Channel;
use super::log::{Log, Progress, Waiting};

/// How often to look for alerts that another receiver left behind.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
const STORE_RETRY: Duration = Duration::from_secs(5);
/// An attempt with no outcome after this long died with its receiver.
const LEASE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
/// A message that is on its way when the receiver stops gets this long, or may be sent twice.
const LAST_CHANCE: Duration = Duration::from_secs(5);
/// A desktop may be a moment behind the service at login. After that, there is none.
const DESKTOP_PAUSES: [Duration; 2] = [Duration::from_secs(60), LONGEST_PAUSE];
/// A notification that is older than this would only mislead.
const DESKTOP_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

pub(super) async fn run(channel: Channel, log: Arc<Log>, stop: CancellationToken) {
    let mut raised = log.raised.subscribe();
    let dispatcher = Dispatcher { channel, log, stop: stop.clone() };
    let deliver = async {
        while !stop.is_cancelled() {
            raised.mark_unchanged();
            let pause = dispatcher.round().await.unwrap_or_else(|error| {
                // The rules read the same store, and report its failures.
                tracing::debug!("cannot deliver alerts: {error:#}");
                STORE_RETRY
            });
            stop.run_until_cancelled(timeout(pause, raised.changed())).await;
        }
    };
    tokio::select! {
        () = deliver => {}
        () = async { stop.cancelled().await; sleep(LAST_CHANCE).await } => {}
    }
}

struct Dispatcher {
    channel: Channel,
    log: Arc<Log>,
    stop: CancellationToken,
}

impl Dispatcher {
    /// Tries all that is due, and returns how long until the next round.
    async fn round(&self) -> Result<Duration> {
        let mut pause = IDLE_INTERVAL;
        for waiting in self.log.waiting(&self.channel.name).await? {
            let age = Timestamp::now().duration_since(waiting.message.time);
            let is_spent = waiting.attempts as usize > DESKTOP_PAUSES.len();
            if self.channel.is_desktop() && (is_spent || age > DESKTOP_LIFETIME) {
                continue;
            }
            let until_due = waiting.due_ms - Timestamp::now().as_millisecond();
            if until_due <= 0 && !self.stop.is_cancelled() {
                self.attempt(&waiting).await?;
            }
            pause = pause.min(Duration::from_millis(until_due.max(0).unsigned_abs()));
        }
        Ok(pause)
    }

    async fn attempt(&self, waiting: &Waiting) -> Result<()> {
        let (message, channel) = (&waiting.message, self.channel.name.as_str());
        let attempt = waiting.attempts + 1;
        let is_ours =
            self.log.leases.acquire(&format!("{}/{channel}/{attempt}", message.id)).await?;
        // The losers note it too, in case the winner dies before it can.
        let started = Progress::Started(Timestamp::now() + LEASE);
        self.log.note(message, channel, attempt, &started).await?;
        if !is_ours {
            return Ok(());
        }
        let outcome = self.channel.send(message).await;
        let progress = match &outcome {
            Ok(()) => Progress::Delivered,
            Err(failure) => {
                tracing::warn!(channel, attempt, "cannot deliver an alert: {failure}");
                let of_desktop =
                    DESKTOP_PAUSES.get(attempt as usize - 1).filter(|_| self.channel.is_desktop());
                let pause = of_desktop.copied().unwrap_or_else(|| backoff(attempt));
                Progress::Failed(&failure.cause, Timestamp::now() + pause)
            }
        };
        // Giving up on this note would send the message again.
        while self.log.note(message, channel, attempt, &progress).await.is_err() {
            sleep(STORE_RETRY).await;
        }
        if let Some(asked) = outcome.err().and_then(|failure| failure.retry_after) {
            self.stop.run_until_cancelled(sleep(asked.min(LONGEST_PAUSE))).await;
        }
        Ok(())
    }
}

/// The pause after an attempt, which the log counts across restarts and receivers.
fn backoff(attempt: u32) -> Duration {
    let pauses = ExponentialBuilder::new().with_max_delay(LONGEST_PAUSE).without_max_times();
    pauses.build().take(attempt as usize).last().unwrap_or_default()
}
