//! What the exporter remembers: how far each file was read, and what was sent for each request.
//!
//! A step is saved in this order: its batch is staged in the outbox, the request log is
//! extended, one frame is appended to the journal, and the batch is published. The journal's
//! frame is the commit. After a crash before it, the batch and the log's tail are dropped and the
//! lines are read again; after a crash past it, the batch is published at the next start. So the
//! receiver never gets a request that the log does not know of, and could not retract.

mod blocks;
mod requests;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokenledger_files::durable;
use tokenledger_files::frame::{self, Small as Frame};

use crate::sources::claude_code;
use crate::tail::Position;
use requests::LOG_PREFIX;
pub(crate) use requests::{Mark, RequestIndex, Retracted, Sent, SentAs};

const JOURNAL: &str = "journal";
const MAGIC: &[u8] = b"tokenledger state\n";
/// Covers the journal and the request log. When a source learns more from a transcript, raise it
/// and rewind the older versions' files. The log keeps their requests from being sent again.
pub(crate) const VERSION: u8 = 5;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileState<P = Vec<u8>> {
    pub(crate) root: u64,
    pub(crate) position: Position,
    /// The source's own, as it encoded it.
    pub(crate) parser: P,
}

impl<P> FileState<P> {
    fn rewound(self) -> FileState {
        FileState { root: self.root, ..FileState::default() }
    }
}

#[derive(Serialize, Deserialize)]
struct Commit<P = Vec<u8>> {
    /// `None` for a file that is gone.
    files: Vec<(u64, Option<FileState<P>>)>,
    requests: Mark,
    staged_batch: Option<String>,
}

#[derive(Default)]
pub(crate) struct State {
    dir: PathBuf,
    files: HashMap<u64, FileState>,
    changed: Vec<u64>,
    /// Zero when the journal must be written anew.
    journal_len: u64,
    journal_entries: usize,
    /// The journal is of an older version, so nothing can be appended to it.
    is_outdated: bool,
    mark: Mark,
    staged_batch: Option<String>,
    requests: Option<RequestIndex>,
    /// Whether files were forgotten since the request log was last considered for compaction.
    has_forgotten: bool,
}

impl State {
    /// Reads the journal, and changes nothing on disk.
    pub(crate) fn open(dir: &Path) -> anyhow::Result<Self> {
        let mut state = Self { dir: dir.to_owned(), ..Self::default() };
        let path = dir.join(JOURNAL);
        let journal = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(state),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        match journal.strip_prefix(MAGIC) {
            Some([VERSION, frames @ ..]) => state.replay(frames, |file| file),
            Some([2..VERSION, frames @ ..]) => state.replay(frames, FileState::<Vec<u8>>::rewound),
            // It knew one source, and held that parser's state inline.
            Some([1, frames @ ..]) => {
                state.replay(frames, FileState::<claude_code::ParserState>::rewound);
            }
            Some([version, ..]) if *version > VERSION => {
                bail!("{} was written by a newer tokenledger; upgrade this one", path.display())
            }
            _ => {}
        }
        state.is_outdated = journal.get(MAGIC.len()) != Some(&VERSION);
        if state.journal_len == 0 {
            state.start_again();
        }
        Ok(state)
    }

    /// Stops at a frame that is cut or altered. Each commit is consistent, so that only means
    /// that some lines are read again.
    fn replay<P: DeserializeOwned>(
        &mut self,
        mut frames: &[u8],
        take: fn(FileState<P>) -> FileState,
    ) {
        let total = MAGIC.len() + 1 + frames.len();
        let mut body = Vec::new();
        while Frame::read(&mut frames, &mut body).is_ok()
            && let Ok(commit) = postcard::from_bytes::<Commit<P>>(&body)
        {
            self.journal_len = (total - frames.len()) as u64;
            self.journal_entries += commit.files.len() + 1;
            (self.mark, self.staged_batch) = (commit.requests, commit.staged_batch);
            for (key, file) in commit.files {
                match file {
                    Some(file) => self.files.insert(key, take(file)),
                    None => self.files.remove(&key),
                };
            }
        }
    }

    fn start_again(&mut self) {
        tracing::warn!(
            "the exporter's state in {} is damaged or from an older version; every transcript \
             will be read again, and the ledger will count nothing twice",
            self.dir.display()
        );
        self.forget_all();
    }

    /// Forgets every file and request, on disk too, so that all are read and sent again.
    pub(crate) fn erase(&mut self) -> io::Result<()> {
        self.forget_all();
        durable::remove(&self.dir.join(JOURNAL))?;
        durable::sync_dir(&self.dir)
    }

    fn forget_all(&mut self) {
        let mark = Mark { generation: self.mark.generation + 1, len: 0 };
        *self = Self { dir: std::mem::take(&mut self.dir), mark, ..Self::default() };
    }

    /// Whether anything was ever read with the state in `dir`.
    pub(crate) fn exists(dir: &Path) -> bool {
        dir.join(JOURNAL).exists()
    }

    /// How far the request log is committed.
    pub(crate) fn mark(&self) -> Mark {
        self.mark
    }

    /// Has a file read from its start again. Its requests stay known.
    pub(crate) fn rewind_file(&mut self, key: u64) {
        if let Some(file) = self.files.remove(&key) {
            self.set_file(key, file.rewound());
        }
    }

    /// The batch of the last commit, which a crash may have left unpublished.
    pub(crate) fn staged_batch(&self) -> Option<&str> {
        self.staged_batch.as_deref()
    }

    pub(crate) fn file(&self, key: u64) -> Option<&FileState> {
        self.files.get(&key)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (u64, &FileState)> {
        self.files.iter().map(|(key, file)| (*key, file))
    }

    pub(crate) fn set_file(&mut self, key: u64, file: FileState) {
        self.files.insert(key, file);
        if self.changed.last() != Some(&key) {
            self.changed.push(key);
        }
    }

    pub(crate) fn forget_file(&mut self, key: u64) {
        self.files.remove(&key);
        self.changed.push(key);
        self.has_forgotten = true;
    }

    /// The request index, loaded on first use. If it proves damaged every file is forgotten, so
    /// call this before relying on [`Self::file`].
    pub(crate) fn requests(&mut self) -> io::Result<&mut RequestIndex> {
        let index =
            match self.requests.take().map_or_else(|| RequestIndex::open(&self.dir, self.mark), Ok)
            {
                Err(error) if frame::is_damage(&error) => {
                    self.start_again();
                    RequestIndex::empty(&self.dir, self.mark.generation)
                }
                index => index?,
            };
        Ok(self.requests.insert(index))
    }

    /// Saves every change so far, together with the name of the batch that they produced.
    pub(crate) fn commit(&mut self, staged_batch: Option<String>) -> io::Result<()> {
        let mark = self.requests.as_mut().map_or(Ok(self.mark), RequestIndex::flush)?;
        if self.changed.is_empty() && staged_batch.is_none() && mark == self.mark {
            return Ok(());
        }
        let is_rewrite = self.journal_len == 0
            || std::mem::take(&mut self.is_outdated)
            || mark.generation != self.mark.generation
            || self.journal_entries > 2 * self.files.len() + 1000;
        let mut keys = std::mem::take(&mut self.changed);
        if is_rewrite {
            keys = self.files.keys().copied().collect();
            (self.journal_len, self.journal_entries) = (0, 0);
        }
        let files = keys.iter().map(|key| (*key, self.files.get(key).cloned())).collect();
        let commit = Commit { files, requests: mark, staged_batch };
        let mut bytes = if is_rewrite { [MAGIC, &[VERSION]].concat() } else { Vec::new() };
        append_frame(&commit, &mut bytes)?;

        let path = self.dir.join(JOURNAL);
        (self.mark, self.staged_batch) = (mark, commit.staged_batch);
        if is_rewrite {
            durable::replace(&path, &[&bytes])?;
            self.remove_leftovers()?;
        } else {
            durable::write_from(&path, self.journal_len, &bytes)?;
        }
        self.journal_len += bytes.len() as u64;
        self.journal_entries += keys.len() + 1;
        Ok(())
    }

    /// Drops the requests of deleted transcripts, so that state does not grow for ever.
    pub(crate) fn compact(&mut self) -> io::Result<()> {
        let has_forgotten = std::mem::take(&mut self.has_forgotten);
        if let Some(index) = self.requests.as_ref().filter(|i| has_forgotten || i.is_wasteful())
            && let Some(next) = index.compacted(self.files.keys().copied())?
        {
            self.requests = Some(next);
            self.commit(None)?;
        }
        Ok(())
    }

    fn remove_leftovers(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.dir)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_old_log = name.starts_with(LOG_PREFIX) && path != self.mark.path(&self.dir);
            if is_old_log || name.ends_with(durable::PARTIAL) {
                // A partial file may be the status, about to take its name.
                durable::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn append_frame(value: &impl Serialize, out: &mut Vec<u8>) -> io::Result<()> {
    Frame::append(out, |out| postcard::to_io(value, out).map(drop).map_err(io::Error::other))
}
