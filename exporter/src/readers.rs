//! Reads transcripts on several threads and hands over what they hold in the order given.

use std::io;
use std::num::NonZero;
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use crate::discover::Transcript;
use crate::state::FileState;
use crate::tail::{Piece, Tail};
use crate::transcript::{Found, Reader};
use crate::{Options, Progress};

/// Beyond this the single thread that matches and saves is the limit.
const MAX_THREADS: usize = 6;
// Together these bound how far reading runs ahead, and so its memory.
const FILES_AHEAD: usize = 16;
const CHUNKS_AHEAD: usize = 3;
const RECORDS_IN_CHUNK: usize = 256;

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

/// Calls `take` with every chunk of every job, in order, until it fails or a stop is asked for.
pub(crate) fn read_all(
    jobs: &[Job],
    options: &Options,
    progress: &Progress,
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
                    if let Err(error) = read(job, options, progress, &mut buffer, &chunks) {
                        // Nobody is listening only if the pass has already failed.
                        let _ = chunks.send(Err(error));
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

fn read(
    job: &Job,
    options: &Options,
    progress: &Progress,
    buffer: &mut Vec<u8>,
    chunks: &SyncSender<io::Result<Chunk>>,
) -> io::Result<()> {
    let mut tail = Tail::open(&job.transcript.path, &job.state.position, buffer)?;
    let context = if tail.offset() > 0 { job.state.context.clone() } else { Default::default() };
    let mut reader = Reader::new(options, &job.transcript, context);
    loop {
        let before = tail.offset();
        tail.advance(|piece| {
            match piece {
                Piece::Line(line) => reader.read_line(line),
                Piece::Oversized => reader.count_damaged_line(),
                Piece::Unterminated(line) => return reader.read_if_whole(line),
            }
            true
        })?;
        progress.advance(tail.offset() - before);
        let is_last = tail.is_at_end() || progress.is_stopping();
        if is_last || reader.waiting() >= RECORDS_IN_CHUNK {
            let (found, context) = reader.take();
            let state = FileState { root: job.transcript.root, position: tail.position(), context };
            if chunks.send(Ok(Chunk { found, state })).is_err() || is_last {
                return Ok(());
            }
        }
    }
}
