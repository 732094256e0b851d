//! The loop that empties the outbox, sends heartbeats, and waits out what goes wrong.

use std::time::Duration;

use jiff::Timestamp;
use tokenledger_proto::Record;
use tokenledger_proto::records::Heartbeat;
use tokio::time::{Instant, timeout};

use super::{TICK, Watcher, backoff};
use crate::{Batch, Delivery, Destination, SendError, Sender};

const HEARTBEAT: Duration = Duration::from_secs(5 * 60);
const LONGEST_WHEN_AWAY: Duration = Duration::from_secs(60);
const LONGEST_WHEN_REFUSED: Duration = Duration::from_secs(5 * 60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The outbox is listed this often even if no event says so.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

impl Watcher<'_> {
    /// Returns only if the token is refused, and another is not to be waited for.
    pub(super) async fn keep_sending(&self) -> SendError {
        let (mut sender, mut heartbeat_at) = (None, Instant::now());
        let (mut failures, mut refused_token) = (0, None);
        loop {
            let (options, destination) = self.reload();
            let mut delivery = Delivery::default();
            let sent = async {
                let sender = connect(&mut sender, &destination)?;
                sender.drain(&self.outbox, &mut delivery).await?;
                if Instant::now() >= heartbeat_at {
                    sender.send_once(&options.machine, &self.heartbeat()?).await?;
                    heartbeat_at = Instant::now() + HEARTBEAT;
                }
                Ok(())
            };
            let error = sent.await.err();
            self.report(&delivery, error.as_ref());
            let Some(error) = error else {
                (failures, refused_token) = (0, None);
                self.wait_for_work(heartbeat_at).await;
                continue;
            };
            // The next attempt reads the certificates again.
            sender = None;
            failures = if delivery.records > 0 { 1 } else { failures + 1 };
            let pause = match &error {
                SendError::Unavailable { retry_after, .. } => backoff(failures, LONGEST_WHEN_AWAY)
                    .max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)),
                // Once is no proof: a receiver of this home has a new token each time it starts.
                SendError::Unauthenticated(_) if refused_token.as_ref() != Some(&destination) => {
                    refused_token = Some(destination.clone());
                    TICK
                }
                SendError::Unauthenticated(_) if self.watch.outlasts_login => Duration::MAX,
                SendError::Unauthenticated(_) => return error,
                _ => backoff(failures, LONGEST_WHEN_REFUSED),
            };
            let _ = timeout(pause, self.wait_for_change(&destination)).await;
        }
    }

    /// It is never queued: an old heartbeat says nothing.
    fn heartbeat(&self) -> std::io::Result<Batch> {
        let mut batch = Batch::default();
        batch.add(&Heartbeat {
            interval_ms: HEARTBEAT.as_millis() as u64,
            files: self.files.get() as u64,
            queued_batches: self.outbox.queued()?.len() as u64,
            set_aside_batches: self.outbox.set_aside_batches()?.len() as u64,
            ..Heartbeat::at(Timestamp::now())
        });
        Ok(batch)
    }

    fn report(&self, delivery: &Delivery, error: Option<&SendError>) {
        if let Some(reason) = &delivery.last_set_aside_reason {
            let dir = self.outbox.set_aside_dir();
            tracing::warn!("a batch was set aside in {}: {reason}", dir.display());
        }
        if delivery.rejected > 0 {
            let (count, causes) = (delivery.rejected, delivery.notices.join("; "));
            tracing::warn!("the receiver did not keep {count} of the records: {causes}");
        }
        self.update(|status| status.note_sending(delivery, error));
    }

    async fn wait_for_work(&self, heartbeat_at: Instant) {
        while Instant::now() < heartbeat_at && self.outbox.queued().is_ok_and(|all| all.is_empty())
        {
            let _ = timeout(LOOK_AGAIN, self.outbox.added()).await;
        }
    }

    /// Until a nudge, a new login or a new endpoint.
    async fn wait_for_change(&self, failed: &Destination) {
        while timeout(TICK, self.nudged.notified()).await.is_err() && self.reload().1 == *failed {}
    }
}

/// The sender in `kept`, made anew if it is not for `destination`.
fn connect<'a>(
    kept: &'a mut Option<Sender>,
    destination: &Destination,
) -> Result<&'a Sender, SendError> {
    let sender = kept.take().filter(|sender| sender.destination() == destination);
    let sender = sender.map_or_else(|| Sender::new(destination.clone()), Ok);
    Ok(kept.insert(sender.map_err(|error| SendError::Refused(format!("{error:#}")))?))
}
