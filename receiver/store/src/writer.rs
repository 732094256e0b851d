//! The one writer. It gathers whatever arrived during the last commit into the next, so that the
//! cost of an insert and its syncs is shared by every waiting sender.

use std::sync::Arc;
use std::time::Duration;

use tokenledger_rows::Batch;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::archive::Insert;
use super::compactor::Compactor;
use super::spool::Spool;
use super::{Store, StoreError};

const QUEUE_LENGTH: usize = 4096;
/// The memory for rows that are waiting or being written.
const QUEUE_BYTES: usize = 256 << 20;
/// A commit takes no more senders once it is this large.
const COMMIT_BYTES: usize = 32 << 20;
/// While many senders share small commits, they start this far apart. Each costs milliseconds of
/// CPU whatever its size, and leaves a part to merge.
const SHARED_COMMIT_INTERVAL: Duration = Duration::from_millis(50);
const SMALL_COMMIT_BYTES: usize = 256 << 10;
/// How long a receiver that is stopping goes on draining its spool.
const LAST_DRAIN: Duration = Duration::from_secs(3);

/// Rows, when they arrived, and who waits for them.
type Submission = (Batch, Instant, Waiter);

struct Waiter {
    done: oneshot::Sender<Result<(), StoreError>>,
    _memory: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub struct Writer {
    queue: mpsc::Sender<Submission>,
    memory: Arc<Semaphore>,
}

impl Writer {
    /// The writer, and its work, which ends once every clone of the writer is gone.
    pub fn new(store: Store, spool: Option<Arc<Spool>>) -> (Self, impl Future<Output = ()>) {
        let (sender, queue) = mpsc::channel(QUEUE_LENGTH);
        let work = async move {
            let stop = CancellationToken::new();
            let writing = async {
                let _stops = stop.drop_guard_ref();
                let Some(spool) = &spool else { return run(&store, None, queue).await };
                let writing = async {
                    run(&store, Some(spool), queue).await;
                    spool.drained(LAST_DRAIN).await;
                };
                tokio::select! {
                    () = writing => {}
                    () = spool.drain() => {}
                }
                if let files @ 1.. = spool.backlog().waiting_files {
                    tracing::warn!("{files} batches stay in the spool until the next start");
                }
            };
            let tending = async {
                if spool.is_none() {
                    store.keep_up(&stop).await;
                }
            };
            tokio::join!(
                writing,
                tending,
                store.keep_resolving(&stop),
                store.keep_repricing(&stop)
            );
        };
        (Self { queue: sender, memory: Arc::new(Semaphore::new(QUEUE_BYTES)) }, work)
    }

    /// Returns once `batch` is durable. After an error some of it may be; a resend is harmless.
    pub async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        if batch.bytes() == 0 {
            return Ok(());
        }
        let busy = || StoreError::Unavailable("too many writes are waiting".into());
        let bytes = batch.bytes().min(QUEUE_BYTES) as u32;
        let _memory = Arc::clone(&self.memory).try_acquire_many_owned(bytes).map_err(|_| busy())?;
        let (done, outcome) = oneshot::channel();
        self.queue
            .try_send((batch, Instant::now(), Waiter { done, _memory }))
            .map_err(|_| busy())?;
        outcome
            .await
            .unwrap_or_else(|_| Err(StoreError::Unavailable("the receiver is stopping".into())))
    }
}

async fn run(store: &Store, spool: Option<&Spool>, mut queue: mpsc::Receiver<Submission>) {
    // A server has its own ways of merging.
    let compactor = spool.is_none().then(|| Compactor::start(store.clone()));
    while let Some((mut batch, arrived, done)) = queue.recv().await {
        let started = Instant::now();
        let mut waiting = vec![done];
        while batch.bytes() < COMMIT_BYTES
            && let Ok((more, _, done)) = queue.try_recv()
        {
            batch.append(&more);
            waiting.push(done);
        }
        let is_small_and_shared = waiting.len() > 4 && batch.bytes() < SMALL_COMMIT_BYTES;
        let bytes = batch.bytes();

        let inserts = batch
            .into_inserts()
            .map(|(table, rows)| Insert { statement: table.insert_statement(), rows: rows.into() })
            .collect();
        let outcome = match spool {
            Some(spool) => spool.commit(inserts, arrived).await,
            None => store.insert_all(inserts).await,
        };
        if let Err(error) = &outcome {
            tracing::error!("cannot write to the ledger: {error}");
        }
        if let Some(compactor) = &compactor {
            compactor.note_commit(bytes);
        }
        for waiter in waiting {
            // A sender that has hung up will resend.
            let _ = waiter.done.send(outcome.clone());
        }
        if is_small_and_shared {
            tokio::time::sleep_until(started + SHARED_COMMIT_INTERVAL).await;
        }
    }
    if let Some(compactor) = compactor {
        compactor.stop().await;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use tokenledger_rows::{RowOrigin, SessionRow};

    fn batch_of(bytes: usize) -> Batch {
        let owner = RowOrigin { workspace: "w", machine: "", received_micros: 0, is_copy: false };
        let (id, time, mut batch) = ("s".repeat(bytes), Timestamp::UNIX_EPOCH, Batch::default());
        batch.push(&SessionRow::new(owner, &id, time, time));
        batch
    }

    #[tokio::test]
    async fn rows_past_the_queues_memory_are_refused_until_it_empties() {
        let (queue, mut waiting) = mpsc::channel(QUEUE_LENGTH);
        let writer = Writer { queue, memory: Arc::new(Semaphore::new(1000)) };
        let write = || {
            let writer = writer.clone();
            tokio::spawn(async move { writer.write(batch_of(600)).await })
        };
        let _first = write();
        let held = waiting.recv().await;
        let refusal = write().await.unwrap().unwrap_err();
        assert!(refusal.to_string().contains("too many writes"), "{refusal}");

        drop(held);
        let accepted = write();
        let (_, _, waiter) = waiting.recv().await.unwrap();
        waiter.done.send(Ok(())).unwrap();
        accepted.await.unwrap().unwrap();
    }
}
