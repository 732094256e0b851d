//! What was sent for each request. A summary stays in memory; the rest is in an append-only log
//! and is read back only for the few requests that change.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, frame};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::blocks::Blocks;
use super::{Frame, append_frame};
use crate::call::{AttributionRank, Call, IdPriority, ReplyRank, RequestKey};

pub(super) const LOG_PREFIX: &str = "requests-";
/// How much of a rewritten log is held in memory at a time.
const REWRITE_BUFFER: usize = 1 << 20;

/// A request as the receiver has it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub(crate) call: Call,
    pub(crate) id: SentAs,
    /// The most iteration records ever sent under `id`.
    pub(crate) iterations: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SentAs {
    pub(crate) request_id: String,
    pub(crate) message_id: String,
}

/// A retraction as it was sent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Retracted {
    pub(crate) id: SentAs,
    pub(crate) time_ms: i64,
    pub(crate) iterations: usize,
}

/// Enough to see that a line adds nothing.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) priority: IdPriority,
    candidate_id: u32,
    session: u32,
    time_ms: i64,
    /// From its earliest line to its latest.
    length_ms: u32,
    reply: ReplyRank,
    attribution: AttributionRank,
}

impl Summary {
    fn of(call: &Call) -> Self {
        let RequestKey { candidate_id, session, .. } = call.key();
        Self {
            priority: call.candidate.priority,
            candidate_id,
            session,
            time_ms: call.time_ms,
            length_ms: (call.timing.ended_ms - call.time_ms) as u32,
            reply: call.reply.rank(),
            attribution: call.attribution.rank(),
        }
    }

    pub(crate) fn has_id(&self, request_id: &str) -> bool {
        self.candidate_id == xxh3_64(request_id.as_bytes()) as u32
    }

    pub(crate) fn may_gain_from(&self, call: &Call) -> bool {
        let other = Self::of(call);
        other.priority > self.priority
            || (other.priority == self.priority && other.candidate_id != self.candidate_id)
            || other.time_ms < self.time_ms
            || call.timing.ended_ms > self.time_ms + i64::from(self.length_ms)
            || other.reply > self.reply
            || other.attribution > self.attribution
    }
}

/// Which log is current, and how much of it is committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(super) generation: u64,
    pub(super) len: u64,
}

impl Mark {
    pub(super) fn path(&self, dir: &Path) -> PathBuf {
        dir.join(format!("{LOG_PREFIX}{}", self.generation))
    }
}

/// One frame of the log. `file` is the last transcript that held the request: once that is
/// deleted, the request is forgotten.
#[derive(Serialize, Deserialize)]
enum Entry {
    /// Followed, in the same frame, by a [`Sent`] and, from version 4 on, its call's route.
    Request {
        key: u64,
        file: u32,
        summary: Summary,
    },
    SeenIn {
        key: u64,
        file: u32,
    },
    /// Followed, in the same frame, by a [`Retracted`] if that is known.
    Retracted {
        id: u64,
        file: u32,
    },
    /// The destination lacks the request, so it is sent when it is next seen.
    Unsent {
        key: u64,
    },
}

struct Slot {
    summary: Summary,
    offset: u64,
    file: u32,
    is_unsent: bool,
}

pub(crate) struct RequestIndex {
    dir: PathBuf,
    mark: Mark,
    /// Frames that follow the mark and are not yet on disk.
    pending: Vec<u8>,
    frames: usize,
    /// Positions in `slots`. Keeping the slots out of the table halves the memory.
    keys: HashMap<u64, u32>,
    slots: Blocks<Slot>,
    /// The file and the frame's offset, by the id's hash.
    retracted: HashMap<u64, (u32, u64)>,
}

impl RequestIndex {
    pub(super) fn empty(dir: &Path, generation: u64) -> Self {
        Self {
            dir: dir.to_owned(),
            mark: Mark { generation, len: 0 },
            pending: Vec::new(),
            frames: 0,
            keys: HashMap::default(),
            slots: Blocks::new(),
            retracted: HashMap::default(),
        }
    }

    pub(super) fn open(dir: &Path, mark: Mark) -> io::Result<Self> {
        let mut index = Self::empty(dir, mark.generation);
        if mark.len == 0 {
            return Ok(index);
        }
        let mut log = BufReader::with_capacity(1 << 16, File::open(mark.path(dir))?.take(mark.len));
        let mut body = Vec::new();
        while index.mark.len < mark.len {
            Frame::read(&mut log, &mut body)?;
            index.apply(postcard::from_bytes(&body).map_err(frame::damage)?, index.mark.len);
            index.mark.len += (Frame::HEADER_BYTES + body.len()) as u64;
        }
        Ok(index)
    }

    pub(crate) fn summary(&self, key: u64) -> Option<Summary> {
        self.slot(key).map(|slot| slot.summary)
    }

    /// Whether the request is known to be another session's. Older clients do not mark the
    /// history that they copy into a resumed session.
    pub(crate) fn is_copy(&self, key: RequestKey) -> bool {
        self.summary(key.request).is_some_and(|known| {
            known.candidate_id == key.candidate_id && known.session != key.session
        })
    }

    pub(crate) fn load(&self, key: u64) -> io::Result<Sent> {
        let offset = self.slot(key).ok_or_else(|| frame::damage("no such request"))?.offset;
        sent_in(&self.frame_at(offset)?)
    }

    fn frame_at(&self, offset: u64) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        if let Some(start) = offset.checked_sub(self.mark.len) {
            Frame::read(&mut &self.pending[start as usize..], &mut body)?;
        } else {
            let mut log = File::open(self.mark.path(&self.dir))?;
            log.seek(SeekFrom::Start(offset))?;
            Frame::read(&mut log, &mut body)?;
        }
        Ok(body)
    }

    pub(crate) fn is_unsent(&self, key: u64) -> bool {
        self.slot(key).is_some_and(|slot| slot.is_unsent)
    }

    /// Visits each committed request, but for those that are as they were at `since` and whose
    /// file is among `unchanged`. One whose file is not among `allowed` is marked as unsent instead.
    pub(crate) fn replay(
        &mut self,
        since: Mark,
        [unchanged, allowed]: [Vec<u64>; 2],
        mut visit: impl FnMut(Sent) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.mark.len == 0 {
            return Ok(());
        }
        let [unchanged, allowed] = [unchanged, allowed]
            .map(|files| HashSet::from_iter(files.into_iter().map(|file| file as u32)));
        let known = if since.generation == self.mark.generation { since.len } else { 0 };
        let (mut offsets, mut withheld) = (Vec::new(), Vec::new());
        for (key, at) in &self.keys {
            match &self.slots[*at as usize] {
                slot if slot.offset < known && unchanged.contains(&slot.file) => {}
                slot if allowed.contains(&slot.file) => offsets.push(slot.offset),
                slot => withheld.extend((!slot.is_unsent).then_some(*key)),
            }
        }
        withheld.into_iter().try_for_each(|key| self.append(Entry::Unsent { key }, &()))?;
        offsets.sort_unstable();
        let mut log = BufReader::with_capacity(1 << 16, File::open(self.mark.path(&self.dir))?);
        let (mut at, mut body) = (0, Vec::new());
        for offset in offsets {
            log.seek_relative((offset - at) as i64)?;
            Frame::read(&mut log, &mut body)?;
            at = offset + (Frame::HEADER_BYTES + body.len()) as u64;
            visit(sent_in(&body)?)?;
        }
        Ok(())
    }

    pub(crate) fn retractions(&self) -> io::Result<Vec<Retracted>> {
        let found = self.retracted.values().map(|(_, offset)| self.retraction_at(*offset));
        found.filter_map(Result::transpose).collect()
    }

    fn retraction_at(&self, offset: u64) -> io::Result<Option<Retracted>> {
        let whole = postcard::from_bytes::<(Entry, Retracted)>(&self.frame_at(offset)?);
        Ok(whole.ok().map(|(_, retracted)| retracted))
    }

    /// The requests that may have `request_id`. It looks at every one, so it is for rare use.
    pub(crate) fn with_id(&self, request_id: &str) -> io::Result<Vec<(u64, Sent)>> {
        if request_id.is_empty() {
            return Ok(Vec::new());
        }
        let id = xxh3_64(request_id.as_bytes()) as u32;
        let keys =
            self.keys.iter().filter(|(_, at)| self.slots[**at as usize].summary.candidate_id == id);
        keys.map(|(key, _)| Ok((*key, self.load(*key)?))).collect()
    }

    pub(crate) fn store(&mut self, key: u64, file: u64, sent: &Sent) -> io::Result<()> {
        self.append(
            Entry::Request { key, file: file as u32, summary: Summary::of(&sent.call) },
            &(sent, &sent.call.route),
        )
    }

    pub(crate) fn seen_in(&mut self, key: u64, file: u64) -> io::Result<()> {
        let file = file as u32;
        if self.slot(key).is_some_and(|slot| slot.file == file) {
            return Ok(());
        }
        self.append(Entry::SeenIn { key, file }, &())
    }

    pub(crate) fn retract(&mut self, retracted: &Retracted, file: u64) -> io::Result<()> {
        self.append(Entry::Retracted { id: id_hash(&retracted.id), file: file as u32 }, retracted)
    }

    pub(crate) fn is_retracted(&self, id: &SentAs) -> bool {
        !self.retracted.is_empty() && self.retracted.contains_key(&id_hash(id))
    }

    /// Writes what is pending. It counts only once the returned mark is committed.
    pub(super) fn flush(&mut self) -> io::Result<Mark> {
        if !self.pending.is_empty() {
            durable::write_from(&self.mark.path(&self.dir), self.mark.len, &self.pending)?;
            self.mark.len += self.pending.len() as u64;
            self.pending.clear();
        }
        Ok(self.mark)
    }

    /// Whether superseded frames make up most of the log.
    pub(super) fn is_wasteful(&self) -> bool {
        self.frames > 3 * (self.slots.len() + self.retracted.len()) + 1000
    }

    /// The next generation of the index, with only the requests of `files`, unless that would
    /// free too little to be worth the writing.
    pub(super) fn compacted(&self, files: impl Iterator<Item = u64>) -> io::Result<Option<Self>> {
        let files: HashSet<u32> = files.map(|file| file as u32).collect();
        let kept = self.slots.iter().filter(|slot| files.contains(&slot.file)).count();
        if kept * 4 >= self.slots.len() * 3 && !self.is_wasteful() {
            return Ok(None);
        }
        let mut next = Self::empty(&self.dir, self.mark.generation + 1);
        for (key, at) in &self.keys {
            let file = self.slots[*at as usize].file;
            if files.contains(&file) {
                next.store(*key, file.into(), &self.load(*key)?)?;
                if self.is_unsent(*key) {
                    next.append(Entry::Unsent { key: *key }, &())?;
                }
            }
            if next.pending.len() >= REWRITE_BUFFER {
                next.flush()?;
            }
        }
        for (&id, &(file, offset)) in &self.retracted {
            match self.retraction_at(offset)? {
                _ if !files.contains(&file) => {}
                Some(retracted) => next.retract(&retracted, file.into())?,
                None => next.append(Entry::Retracted { id, file }, &())?,
            }
        }
        Ok(Some(next))
    }

    fn slot(&self, key: u64) -> Option<&Slot> {
        self.keys.get(&key).map(|at| &self.slots[*at as usize])
    }

    fn append(&mut self, entry: Entry, rest: &impl Serialize) -> io::Result<()> {
        let offset = self.mark.len + self.pending.len() as u64;
        append_frame(&(&entry, rest), &mut self.pending)?;
        self.apply(entry, offset);
        Ok(())
    }

    fn apply(&mut self, entry: Entry, offset: u64) {
        self.frames += 1;
        match entry {
            Entry::Request { key, file, summary } => {
                let slot = Slot { summary, offset, file, is_unsent: false };
                let at = *self.keys.entry(key).or_insert(self.slots.len() as u32);
                match (at as usize) < self.slots.len() {
                    true => self.slots[at as usize] = slot,
                    false => self.slots.push(slot),
                }
            }
            Entry::SeenIn { key, file } => {
                if let Some(at) = self.keys.get(&key) {
                    self.slots[*at as usize].file = file;
                }
            }
            Entry::Unsent { key } => {
                if let Some(at) = self.keys.get(&key) {
                    self.slots[*at as usize].is_unsent = true;
                }
            }
            Entry::Retracted { id, file } => {
                self.retracted.insert(id, (file, offset));
            }
        }
    }
}

fn sent_in(body: &[u8]) -> io::Result<Sent> {
    let ((_, mut sent), route): ((Entry, Sent), _) =
        postcard::take_from_bytes(body).map_err(frame::damage)?;
    if !route.is_empty() {
        sent.call.route = postcard::from_bytes(route).map_err(frame::damage)?;
    }
    Ok(sent)
}

fn id_hash(id: &SentAs) -> u64 {
    xxh3_64_with_seed(id.request_id.as_bytes(), xxh3_64(id.message_id.as_bytes()))
}
