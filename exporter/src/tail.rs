//! Reads the lines that a file has gained. Knows offsets and identity, not what lines mean.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::abridge::{Abridged, LONG};
use crate::discover::Stamp;

/// Small enough to stay in the processor's cache between being read and being scanned.
const BLOCK: usize = 128 << 10;
/// A line is held in memory whole. A longer one than JavaScript can write is damage.
const MAX_LINE: usize = 1 << 30;
/// A buffer that an image or a long result grew this far still serves the next file.
const KEPT_BUFFER: usize = 2 << 20;
/// How much of the start and of the end of what was read must still match.
const CHECKED: usize = 2048;

/// How far a file was read, and enough to tell whether it is still that file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) offset: u64,
    pub(crate) stamp: Stamp,
    /// Whether everything there was at `stamp` has been looked at.
    pub(crate) is_at_end: bool,
    first_hash: u64,
    last_hash: u64,
}

impl Position {
    /// For a transcript that is not read by lines. `offset` is how much of it counts as read.
    pub(crate) fn within(stamp: Stamp, offset: u64) -> Self {
        Self { offset, stamp, is_at_end: offset >= stamp.len, ..Self::default() }
    }

    pub(crate) fn is_current(&self, stamp: Stamp) -> bool {
        self.is_at_end && self.stamp == stamp
    }

    /// Appending changes the length, so a change that does not is a rewrite.
    fn may_continue(&self, now: Stamp) -> bool {
        self.stamp == now || (self.stamp.inode == now.inode && self.stamp.len < now.len)
    }
}

/// Gives what [`Abridged::new`] takes, from the start of a line.
pub(crate) type KeptDepth = fn(&[u8]) -> usize;

pub(crate) enum Piece<'a> {
    Line(&'a [u8]),
    /// The file ends without a line break. These bytes are offered again unless they are taken.
    Unterminated(&'a [u8]),
    /// A line over the size limit, or the end of a compressed file that is damaged. It is dropped.
    Unreadable,
}

pub(crate) struct Tail<'a> {
    file: Box<dyn Read>,
    is_compressed: bool,
    /// With this, long lines are abridged.
    kept_depth: Option<KeptDepth>,
    stamp: Stamp,
    offset: u64,
    is_at_end: bool,
    /// The first and the last bytes before `offset`, as they were when we read them.
    first: Vec<u8>,
    last: Vec<u8>,
    buffer: &'a mut Vec<u8>,
    /// How much of `buffer` is the start of a line.
    held: usize,
}

impl<'a> Tail<'a> {
    /// Opens at `from`, or at the start if the file was replaced or cut short. One whose name ends
    /// with `.zst` is unpacked, and always read from its start.
    pub(crate) fn open(path: &Path, from: &Position, buffer: &'a mut Vec<u8>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        let is_compressed = path.extension().is_some_and(|it| it == "zst");
        let (mut offset, mut first, mut last) = (0, Vec::new(), Vec::new());
        if from.offset > 0 && from.may_continue(stamp) && !is_compressed {
            let checked = from.offset.min(CHECKED as u64);
            (&file).take(checked).read_to_end(&mut first)?;
            file.seek(SeekFrom::Start(from.offset - checked))?;
            (&file).take(checked).read_to_end(&mut last)?;
            if (xxh3_64(&first), xxh3_64(&last)) == (from.first_hash, from.last_hash) {
                offset = from.offset;
            } else {
                (first, last) = (Vec::new(), Vec::new());
                file.rewind()?;
            }
        }
        if buffer.len() > KEPT_BUFFER {
            *buffer = Vec::new();
        }
        Ok(Self {
            file: if is_compressed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) },
            is_compressed,
            kept_depth: None,
            stamp,
            offset,
            is_at_end: false,
            first,
            last,
            buffer,
            held: 0,
        })
    }

    pub(crate) fn abridging(self, kept_depth: Option<KeptDepth>) -> Self {
        Self { kept_depth, ..self }
    }

    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub(crate) fn position(&self) -> Position {
        Position {
            offset: self.offset,
            stamp: self.stamp,
            is_at_end: self.is_at_end,
            first_hash: xxh3_64(&self.first),
            last_hash: xxh3_64(&self.last),
        }
    }

    /// Reads one block and visits the lines that it completes. `visit` says whether it took the
    /// piece, which matters only for an unterminated one.
    pub(crate) fn advance(&mut self, mut visit: impl FnMut(Piece<'_>) -> bool) -> io::Result<()> {
        let fresh = match self.kept_depth {
            Some(depth) if self.held >= LONG => {
                return self.abridge_line(depth(self.buffer), visit);
            }
            _ if self.held >= MAX_LINE => {
                visit(Piece::Unreadable);
                self.consume(self.held);
                0
            }
            _ => self.held,
        };
        if self.fill(&mut visit)? {
            self.visit_lines(fresh, visit);
        } else if fresh > 0 && visit(Piece::Unterminated(&self.buffer[..fresh])) {
            self.consume(fresh);
        }
        Ok(())
    }

    /// Adds a block to the buffer. False at the end of the file.
    fn fill(&mut self, visit: &mut impl FnMut(Piece<'_>) -> bool) -> io::Result<bool> {
        // Bytes appended since the file was opened belong to the next stamp, and the next pass.
        let len = if self.is_compressed { u64::MAX } else { self.stamp.len };
        let unread = len.saturating_sub(self.offset + self.held as u64);
        let end = self.held + unread.min(BLOCK as u64) as usize;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        let read = match (unread > 0).then(|| self.file.read(&mut self.buffer[self.held..end])) {
            Some(Err(error)) if self.is_compressed && error.raw_os_error().is_none() => {
                visit(Piece::Unreadable);
                0
            }
            read => read.transpose()?.unwrap_or(0),
        };
        self.held += read;
        self.is_at_end = read == 0;
        Ok(read > 0)
    }

    /// No line ends before `fresh`.
    fn visit_lines(&mut self, fresh: usize, mut visit: impl FnMut(Piece<'_>) -> bool) {
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', &self.buffer[fresh..self.held]) {
            visit(Piece::Line(&self.buffer[start..fresh + newline]));
            start = fresh + newline + 1;
        }
        if start > 0 {
            self.consume(start);
        }
    }

    /// Reads on to the end of the line that the buffer has the start of, without holding all of it.
    fn abridge_line(
        &mut self,
        kept_depth: usize,
        mut visit: impl FnMut(Piece<'_>) -> bool,
    ) -> io::Result<()> {
        let start = (self.offset, self.first.clone(), self.last.clone());
        let mut line = Abridged::new(kept_depth);
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer[..self.held]) {
                line.extend(&self.buffer[..end]);
                visit(line.bytes().map_or(Piece::Unreadable, Piece::Line));
                self.consume(end + 1);
                self.visit_lines(0, visit);
                self.buffer.truncate(self.held.max(BLOCK));
                self.buffer.shrink_to_fit();
                return Ok(());
            }
            line.extend(&self.buffer[..self.held]);
            self.consume(self.held);
            if !self.fill(&mut visit)? {
                if !line.bytes().is_some_and(|line| visit(Piece::Unterminated(line))) {
                    (self.offset, self.first, self.last) = start;
                }
                return Ok(());
            }
        }
    }

    fn consume(&mut self, len: usize) {
        let read = &self.buffer[..len];
        self.first.extend_from_slice(&read[..len.min(CHECKED - self.first.len())]);
        self.last.extend_from_slice(&read[len.saturating_sub(CHECKED)..]);
        self.last.drain(..self.last.len().saturating_sub(CHECKED));
        self.buffer.copy_within(len..self.held, 0);
        self.held -= len;
        self.offset += len as u64;
    }
}
