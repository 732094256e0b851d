//! The loop that empties the outbox, sends heartbeats, and waits out what goes wrong.

use std::time::Duration;

use jiff::Timestamp;
use tokenledger_proto::Record;
use tokenledger_proto::ledger::Identity;
use tokenledger_proto::records::Heartbeat;
use tokio::time::{Instant, timeout};

use super::{TICK, Watcher, backoff};
use crate::{Batch, Delivery, Destination, Options, Profile, SendError, Sender};

const HEARTBEAT: Duration = Duration::from_secs(5 * 60);
const LONGEST_WHEN_AWAY: Duration = Duration::from_secs(60);
const LONGEST_WHEN_REFUSED: Duration = Duration::from_secs(5 * 60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// How soon an idle watcher notices that the ledger was restored or replaced.
const IDENTIFY_EVERY: Duration = Duration::from_secs(15);

/// Whom the last check-in reached.
struct CheckedIn {
    identity: Option<Identity>,
}

impl Watcher<'_> {
    /// Returns only if the token is refused, and another is not to be waited for.
    pub(super) async fn keep_sending(&self) -> SendError {
        let (mut sender, mut heartbeat_at) = (None, Instant::now());
        let (mut failures, mut refused_token) = (0, None);
        let (mut checked_in, mut identify_at) = (None, Instant::now());
        loop {
            let (options, destination) = self.reload();
            let mut delivery = Delivery::default();
            let sent = async {
                let sender = connect(&mut sender, &destination)?;
                let is_due = Instant::now() >= heartbeat_at;
                if is_due || failures > 0 {
                    checked_in = None;
                }
                if is_due || failures > 0 || Instant::now() >= identify_at {
                    identify_at = Instant::now() + IDENTIFY_EVERY;
                    self.check_in(sender, &options, &mut checked_in, &mut delivery).await?;
                }
                sender.drain(&self.outgoing, &options.names, &mut delivery).await?;
                if is_due {
                    sender.send_once(&options.machine, &self.heartbeat()?).await?;
                    heartbeat_at = Instant::now() + HEARTBEAT;
                }
                Ok(())
            };
            let error = sent.await.err();
            self.report(&delivery, error.as_ref());
            let Some(error) = error else {
                (failures, refused_token) = (0, None);
                if self.wait_for_work(heartbeat_at.min(identify_at), &options, &destination).await {
                    (checked_in, identify_at) = (None, Instant::now());
                }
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

    /// Asks who the destination is, and checks in if anything has changed since `last`.
    async fn check_in(
        &self,
        sender: &Sender,
        options: &Options,
        last: &mut Option<CheckedIn>,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        let identity = match last {
            // Another vendor's back end is not asked again and again.
            Some(CheckedIn { identity: None, .. }) => return Ok(()),
            _ => sender.identify().await,
        };
        let checked = async {
            let now = identity?;
            if last.as_ref().is_none_or(|last| last.identity != now) {
                sender.check_in(now.as_ref(), &self.outgoing, options).await?;
                *last = Some(CheckedIn { identity: now });
                sender.retry_waiting(&self.outgoing, &options.names, delivery).await?;
            }
            Ok(())
        };
        match checked.await {
            // A receiver whose store is away still takes uploads. It is asked again later.
            Err(SendError::Unavailable { .. } | SendError::Refused(_)) => Ok(()),
            checked => checked,
        }
    }

    /// It is never queued: an old heartbeat says nothing.
    fn heartbeat(&self) -> std::io::Result<Batch> {
        let mut batch = Batch::default();
        batch.add(&Heartbeat {
            interval_ms: HEARTBEAT.as_millis() as u64,
            files: self.files.get() as u64,
            queued_batches: self.outgoing.outbox.queued()?.len() as u64,
            set_aside_batches: self.outgoing.outbox.set_aside_batches()?.len() as u64,
            ..Heartbeat::at(Timestamp::now())
        });
        Ok(batch)
    }

    fn report(&self, delivery: &Delivery, error: Option<&SendError>) {
        if let Some(reason) = &delivery.last_set_aside_reason {
            let dir = self.outgoing.outbox.set_aside_dir();
            tracing::warn!("a batch was set aside in {}: {reason}", dir.display());
        }
        if delivery.rejected > 0 {
            let (count, causes) = (delivery.rejected, delivery.notices.join("; "));
            tracing::warn!("the receiver did not keep {count} of the records: {causes}");
        }
        if delivery.waiting > 0
            && self.status.borrow().waiting_reason != delivery.notices.join("; ")
        {
            let (count, causes) = (delivery.waiting, delivery.notices.join("; "));
            tracing::warn!("{count} of the records wait, and will be sent again: {causes}");
        }
        self.update(|status| status.note_sending(delivery, error));
    }

    /// Until a batch is queued or `deadline`. True after a nudge, or a change of settings that
    /// the ledger should hear of.
    async fn wait_for_work(&self, deadline: Instant, options: &Options, to: &Destination) -> bool {
        let outbox = &self.outgoing.outbox;
        loop {
            let (now, destination) = self.reload();
            if destination != *to || Profile::of(&now, to) != Profile::of(options, to) {
                return true;
            }
            if Instant::now() >= deadline || !outbox.queued().is_ok_and(|all| all.is_empty()) {
                return false;
            }
            tokio::select! {
                () = self.nudged.notified() => return true,
                _ = timeout(TICK, outbox.added()) => {}
            }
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
