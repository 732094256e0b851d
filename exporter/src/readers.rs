//! Reads transcripts on several threads and hands over what they hold in the order given.

use std::io;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::discover::Transcript;
use crate::sources::{Found, Surroundings};
use crate::state::FileState;
use crate::tail::Position;
use crate::{Options, Progress};

/// Beyond this the single thread that matches and saves is the limit.
const MAX_THREADS: usize = 6;
// Together these bound how far reading runs ahead, and so its memory.
const FILES_AHEAD: usize = 16;
const CHUNKS_AHEAD: usize = 3;
pub(crate) const RECORDS_IN_CHUNK: usize = 256;

/// A transcript that changed, and where reading it stopped last time.
pub(crate) struct Job {
    pub(crate) transcript: Transcript,
    pub(crate) state: FileState,
}

impl Job {
    pub(crate) fn unread_bytes(&self) -> u64 {
        let len = self.transcript.stamp.len;
        len.checked_sub(self.state.position.offset).unwrap_or(len)
    }
}

/// What a stretch of a file held, and the file's state once that is safely queued.
pub(crate) struct Chunk {
    pub(crate) found: Found,
    pub(crate) state: FileState,
}

/// What a source is given to read one transcript with.
pub(crate) struct Reading<'a> {
    pub(crate) options: &'a Options,
    pub(crate) transcript: &'a Transcript,
    pub(crate) progress: &'a Progress,
    pub(crate) surroundings: &'a Surroundings,
    state: &'a FileState,
    chunks: SyncSender<io::Result<Chunk>>,
}

impl Reading<'_> {
    /// What was last emitted and saved. With none that can be read, start at the beginning.
    pub(crate) fn resume<S: DeserializeOwned>(&self) -> Option<(Position, S)> {
        Some((self.state.position.clone(), postcard::from_bytes(&self.state.parser).ok()?))
    }

    /// Waits while the reader is too far ahead, and fails if the pass has.
    pub(crate) fn emit(
        &self,
        found: Found,
        position: Position,
        state: &impl Serialize,
    ) -> io::Result<()> {
        let parser = postcard::to_stdvec(state).map_err(io::Error::other)?;
        let state = FileState { root: self.transcript.root, position, parser };
        self.chunks.send(Ok(Chunk { found, state })).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Calls `take` with every chunk of every job, in order, until it fails or a stop is asked for.
pub(crate) fn read_all(
    jobs: &[Job],
    options: &Options,
    progress: &Progress,
    surroundings: &Surroundings,
    mut take: impl FnMut(&Transcript, io::Result<Chunk>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let waiting = &Mutex::new(jobs.iter());
    thread::scope(|scope| {
        let (announce, started) = sync_channel(FILES_AHEAD);
        for _ in 0..threads.min(MAX_THREADS).min(jobs.len()) {
            let announce = announce.clone();
            // Announcing under the lock keeps the files in order.
            let next = move || {
                let mut waiting = waiting.lock().ok()?;
                let job = waiting.next().filter(|_| !progress.is_stopping())?;
                let (chunks, received) = sync_channel(CHUNKS_AHEAD);
                announce.send((job, received)).ok()?;
                Some((job, chunks))
            };
            scope.spawn(move || {
                let mut buffer = Vec::new();
                while let Some((job, chunks)) = next() {
                    let Job { transcript, state } = job;
                    let reading =
                        Reading { options, transcript, progress, surroundings, state, chunks };
                    if let Err(error) = transcript.source.read(&reading, &mut buffer) {
                        // Nobody is listening only if the pass has already failed.
                        let _ = reading.chunks.send(Err(error));
                    }
                }
            });
        }
        drop(announce);
        for (job, chunks) in started {
            chunks.into_iter().try_for_each(|chunk| take(&job.transcript, chunk))?;
        }
        Ok(())
    })
}
