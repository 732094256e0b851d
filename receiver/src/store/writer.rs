//! The one writer. It gathers whatever arrived during the last commit into the next, so that the
//! cost of an insert and its syncs is shared by every waiting sender.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::{Store, StoreError};
use crate::rows::Batch;

const QUEUE_LENGTH: usize = 4096;
/// A commit takes no more senders once it is this large.
const COMMIT_BYTES: usize = 32 << 20;
/// While many senders share small commits, they start this far apart. Each costs milliseconds of
/// CPU whatever its size, and leaves a part to merge.
const SHARED_COMMIT_INTERVAL: Duration = Duration::from_millis(80);
const SMALL_COMMIT_BYTES: usize = 256 << 10;

type Submission = (Batch, oneshot::Sender<Result<(), StoreError>>);

#[derive(Clone)]
pub(crate) struct Writer(mpsc::Sender<Submission>);

impl Writer {
    /// The writer, and its work, which ends once every clone of the writer is gone.
    pub(crate) fn new(store: Store) -> (Self, impl Future<Output = ()>) {
        let (sender, queue) = mpsc::channel(QUEUE_LENGTH);
        (Self(sender), run(store, queue))
    }

    /// Returns once `batch` is durable. After an error some of it may be; a resend is harmless.
    pub(crate) async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        if batch.bytes() == 0 {
            return Ok(());
        }
        let (done, outcome) = oneshot::channel();
        self.0
            .try_send((batch, done))
            .map_err(|_| StoreError::Unavailable("too many writes are waiting".into()))?;
        outcome
            .await
            .unwrap_or_else(|_| Err(StoreError::Unavailable("the receiver is stopping".into())))
    }
}

async fn run(store: Store, mut queue: mpsc::Receiver<Submission>) {
    while let Some((mut batch, done)) = queue.recv().await {
        let started = Instant::now();
        let mut waiting = vec![done];
        while batch.bytes() < COMMIT_BYTES
            && let Ok((more, done)) = queue.try_recv()
        {
            batch.append(&more);
            waiting.push(done);
        }
        let is_small_and_shared = waiting.len() > 4 && batch.bytes() < SMALL_COMMIT_BYTES;

        let outcome = commit(&store, batch).await;
        if let Err(error) = &outcome {
            tracing::error!("cannot write to the ledger: {error}");
        }
        for done in waiting {
            // A sender that has hung up will resend.
            let _ = done.send(outcome.clone());
        }
        if is_small_and_shared {
            tokio::time::sleep_until(started + SHARED_COMMIT_INTERVAL).await;
        }
    }
}

async fn commit(store: &Store, batch: Batch) -> Result<(), StoreError> {
    for (table, rows) in batch.into_tables() {
        store.insert(table.insert_statement(), rows.into()).await?;
    }
    Ok(())
}
