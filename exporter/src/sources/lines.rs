//! Reads a transcript that grows by a line for each record.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Found;
use crate::readers::{RECORDS_IN_CHUNK, Reading};
use crate::tail::{KeptDepth, Piece, Tail};

/// Is given the lines of one transcript, in order.
pub(super) trait LineParser<'a> {
    /// What earlier lines mean for later ones. It is saved with the file's offset, so reading in
    /// many passes gives what one pass would.
    type State: Default + DeserializeOwned;

    /// With this, long lines are abridged: see [`crate::abridge`].
    const KEPT_DEPTH: Option<KeptDepth> = None;

    fn new(reading: &Reading<'a>, state: Self::State) -> Self;
    fn read_line(&mut self, line: &[u8]);
    /// Reads `line` only if it is exactly one record, and says whether it was.
    fn read_if_whole(&mut self, line: &[u8]) -> bool;
    /// The same for a last line with no line break, which otherwise waits for its rest.
    fn read_unterminated(&mut self, line: &[u8]) -> bool {
        self.read_if_whole(line)
    }
    fn count_damaged_line(&mut self);
    fn found(&self) -> &Found;
    /// What was found since the last call, and the state to resume from.
    fn take(&mut self) -> (Found, impl Serialize);
}

pub(super) fn read<'a, P: LineParser<'a>>(
    reading: &Reading<'a>,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let Reading { transcript, progress, .. } = *reading;
    let (position, state) = reading.resume().unwrap_or_default();
    let mut tail = Tail::open(&transcript.path, &position, buffer)?.abridging(P::KEPT_DEPTH);
    let state = if tail.offset() > 0 { state } else { P::State::default() };
    let mut parser = P::new(reading, state);
    loop {
        let before = tail.offset();
        tail.advance(|piece| {
            match piece {
                Piece::Line(line) => parser.read_line(line),
                Piece::Unreadable => parser.count_damaged_line(),
                Piece::Unterminated(line) => return parser.read_unterminated(line),
            }
            true
        })?;
        // The length of a compressed file is not that of its lines.
        let len = transcript.stamp.len;
        progress.advance(tail.offset().min(len).saturating_sub(before));
        let is_last = tail.is_at_end() || progress.is_stopping();
        if is_last || parser.found().len() >= RECORDS_IN_CHUNK {
            let (found, state) = parser.take();
            reading.emit(found, tail.position(), &state)?;
            if is_last {
                return Ok(());
            }
        }
    }
}
