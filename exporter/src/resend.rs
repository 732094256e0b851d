//! Queues again what a destination lacks.
//!
//! Requests come from the request log and not from the transcripts, so each keeps the id that it
//! was sent under, retractions included. What has no transcript comes from the kept batches, and
//! the rest from reading the transcripts again.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::discover::Root;
use crate::identity::{add_request, add_retraction};
use crate::outbox::{self, Outbox, Stored};
use crate::state::{self, FileState, Mark, State};
use crate::{Batch, Options};

const VERSION: u32 = 1;
const BOOKMARKS: &str = "bookmarks";
/// Holds a file for each resend that was asked for: a bookmark, or nothing to send everything.
const REQUESTS: &str = "resend";
const REQUEST: &str = "from";

/// What a destination had when the exporter turned to another. The default is nothing.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    requests: Mark,
    /// Fingerprints of each transcript as far as it was read, and of each kept batch.
    seen: HashSet<u64>,
}

impl Bookmark {
    /// Notes that `destination` has all that was read, if it has. Only the sender may call this:
    /// it is what keeps batches from leaving the outbox meanwhile.
    pub(crate) fn place(dir: &Path, destination: &str) -> anyhow::Result<()> {
        if is_requested(dir) {
            return Ok(());
        }
        let (state, outbox) = (State::open(dir)?, Outbox::new(dir));
        if !outbox.is_drained()? {
            return Ok(());
        }
        let mut seen = HashSet::from_iter(state.files().map(|(key, file)| fingerprint(key, file)));
        seen.extend(outbox.kept().queued()?.iter().map(|path| name_hash(path)));
        versioned::write(
            &bookmark_path(dir, destination),
            VERSION,
            &Self { requests: state.mark(), seen },
        )
    }
}

/// Has the next pass queue everything.
pub(crate) fn request_all(dir: &Path) -> io::Result<()> {
    durable::create(&new_request(dir)?, &[])
}

/// Has the next pass queue what came after the bookmark of `destination`, or with none everything.
pub(crate) fn request_missing(dir: &Path, destination: &str) -> io::Result<()> {
    match fs::rename(bookmark_path(dir, destination), new_request(dir)?) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => request_all(dir),
        moved => moved.and_then(|()| durable::sync_dir(&dir.join(REQUESTS))),
    }
}

pub(crate) fn is_requested(dir: &Path) -> bool {
    requests(dir).is_ok_and(|requests| !requests.is_empty())
}

/// Carries out the requests that wait, and says whether there were any. Each stays until its
/// batches and the rewound state are on disk.
pub(crate) fn carry_out(options: &Options, state: &mut State, outbox: &Outbox) -> io::Result<bool> {
    let requests = requests(&options.dir)?;
    let since = match &requests[..] {
        [] => return Ok(false),
        // One that cannot be read only means that more is sent.
        [only] => versioned::read_if_sound(only, VERSION).unwrap_or_default(),
        _ => Bookmark::default(),
    };
    replay(options, state, &since, &mut |records, request| {
        outbox.push_copy(records, request).map(drop)
    })?;
    state.commit(None)?;
    requests.iter().try_for_each(|request| durable::remove(request))?;
    Ok(true)
}

/// Hands `queue` each request that `since` lacks, with its number of records, and rewinds the
/// transcripts that have changed.
pub(crate) fn replay(
    options: &Options,
    state: &mut State,
    since: &Bookmark,
    queue: &mut dyn FnMut(usize, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let kept = Outbox::new(&options.dir).kept();
    let (mut paths, mut request, mut total) = (kept.queued()?, Vec::new(), 0);
    paths.retain(|path| !since.seen.contains(&name_hash(path)));
    let mut done = HashSet::default();
    // The sender may join small ones meanwhile, so the directory is listed until it has no news.
    while !paths.is_empty() {
        for path in paths {
            match kept.read(&path, &mut request)? {
                Stored::Request { records } => total += records as usize,
                Stored::Gone => {}
                _ => tracing::warn!("{} cannot be read, so it is not sent again", path.display()),
            }
            if request.len() >= Batch::FULL_BYTES / 2 {
                queue(std::mem::take(&mut total), &std::mem::take(&mut request))?;
            }
            done.insert(path);
        }
        paths = kept.queued()?;
        paths.retain(|path| !done.contains(path) && !since.seen.contains(&name_hash(path)));
    }
    if total > 0 {
        queue(total, &request)?;
    }

    state.requests()?;
    let (unchanged, changed): (Vec<_>, Vec<_>) = state
        .files()
        .map(|(key, file)| (key, since.seen.contains(&fingerprint(key, file))))
        .partition(|(_, is_seen)| *is_seen);
    // Another directory's history may not be meant for this destination.
    let roots = Vec::from_iter(Root::all(options).iter().map(Root::key));
    let allowed =
        state.files().filter(|(_, file)| roots.contains(&file.root)).map(|(key, _)| key).collect();
    let (index, mut batch) = (state.requests()?, Batch::default());
    let mut flush = |batch: &mut Batch| {
        let queued = queue(batch.len(), &batch.to_request(&options.machine));
        batch.clear();
        queued
    };
    index.retractions()?.into_iter().for_each(|retracted| add_retraction(&mut batch, retracted));
    index.replay(
        since.requests,
        [unchanged.into_iter().map(|(key, _)| key).collect(), allowed],
        |mut sent| {
            sent.call.apply_privacy(&options.names);
            add_request(&mut batch, sent);
            if batch.is_full() { flush(&mut batch) } else { Ok(()) }
        },
    )?;
    if !batch.is_empty() {
        flush(&mut batch)?;
    }
    changed.into_iter().for_each(|(key, _)| state.rewind_file(key));
    Ok(())
}

fn requests(dir: &Path) -> io::Result<Vec<PathBuf>> {
    outbox::list(&dir.join(REQUESTS), REQUEST)
}

fn new_request(dir: &Path) -> io::Result<PathBuf> {
    durable::create_dir(&dir.join(REQUESTS))?;
    Ok(dir.join(REQUESTS).join(outbox::new_name()).with_extension(REQUEST))
}

pub(crate) fn bookmark_path(dir: &Path, destination: &str) -> PathBuf {
    dir.join(BOOKMARKS).join(format!("{:016x}", xxh3_64(destination.as_bytes())))
}

/// A destination that had a file from an older reader lacks what this one finds there.
fn fingerprint(key: u64, file: &FileState) -> u64 {
    xxh3_64_with_seed(
        &postcard::to_stdvec(&(state::VERSION, &file.position)).unwrap_or_default(),
        key,
    )
}

fn name_hash(path: &Path) -> u64 {
    xxh3_64(path.file_name().unwrap_or_default().as_encoded_bytes())
}
