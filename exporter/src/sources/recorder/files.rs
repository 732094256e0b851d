//! The ways to read a file into a [`Recorder`]: by lines, whole, or not at all.

use std::fs::File;
use std::io;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Recorder, Saved};
use crate::abridge;
use crate::readers::Reading;
use crate::sources::json::{Raw, Scan};
use crate::sources::lines::{self, LineParser};
use crate::sources::{Found, recover};
use crate::tail::{KeptDepth, Position};

/// A file that was cut short this recently may still be being written.
const BEING_WRITTEN: SignedDuration = SignedDuration::from_secs(10);

/// Understands an agent's lines. It is saved with the file's offset, so reading in many passes
/// gives what one pass would.
pub(in crate::sources) trait Format:
    Default + Serialize + DeserializeOwned
{
    const SENDER: &'static str;
    /// How deep the lists and objects go that it needs whole: see [`abridge::Abridged::new`].
    const KEPT_DEPTH: usize;

    /// For a format in which that depends on the kind of line.
    fn kept_depth(_start: &[u8]) -> usize {
        Self::KEPT_DEPTH
    }

    /// Comes first in each pass over a file.
    fn open(&mut self, _recorder: &mut Recorder<'_>) {}

    /// Comes before what was recorded is handed on: the last chance for anything held back.
    fn pause(&mut self, _recorder: &mut Recorder<'_>) {}

    /// Fails, and then has recorded nothing, unless `line` is one JSON object.
    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan;
}

struct Lines<'a, F>(F, Recorder<'a>);

impl<'a, F: Format> LineParser<'a> for Lines<'a, F> {
    type State = (F, Saved);
    const KEPT_DEPTH: Option<KeptDepth> = Some(F::kept_depth);

    fn new(reading: &Reading<'a>, (mut format, saved): Self::State) -> Self {
        let mut recorder = Recorder::new(F::SENDER, reading, saved);
        format.open(&mut recorder);
        Self(format, recorder)
    }

    fn read_line(&mut self, line: &[u8]) {
        if !self.read_if_whole(line) && !recover::trim(line).is_empty() {
            self.count_damaged_line();
            recover::intact_records(line, |record| _ = self.read_if_whole(record));
        }
    }

    fn read_if_whole(&mut self, line: &[u8]) -> bool {
        self.0.read(recover::trim(line), &mut self.1).is_ok()
    }

    /// What cannot be the start of a record would wait for ever, and nobody would know.
    fn read_unterminated(&mut self, line: &[u8]) -> bool {
        let is_cut = recover::is_cut_short(recover::trim(line));
        if !is_cut {
            self.read_line(line);
        }
        !is_cut
    }

    fn count_damaged_line(&mut self) {
        self.1.damaged();
    }

    fn found(&self) -> &Found {
        self.1.found()
    }

    fn take(&mut self) -> (Found, impl Serialize) {
        self.0.pause(&mut self.1);
        let (found, saved) = self.1.take();
        (found, (&self.0, saved))
    }
}

/// For a file that grows by a line for each record, and may have been compressed.
pub(in crate::sources) fn read_lines<F: Format>(
    reading: &Reading<'_>,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    lines::read::<Lines<'_, F>>(reading, buffer)
}

/// For a file that is one JSON object, and is written anew at each change.
pub(in crate::sources) fn read_document(
    (sender, kept_depth): (&'static str, usize),
    reading: &Reading<'_>,
    read: impl FnOnce(Raw<'_>, &mut Recorder<'_>),
) -> io::Result<()> {
    let text = abridge::read(File::open(&reading.transcript.path)?, kept_depth)?;
    let text = text.as_deref().map(recover::trim);
    let mut recorder = Recorder::new(sender, reading, Saved::default());
    let age = Timestamp::now().duration_since(reading.transcript.stamp.modified());
    match text.map(|text| (text, Raw::whole(text))) {
        Some((_, Ok(document))) => read(document, &mut recorder),
        Some(([] | [b'{', ..], _)) if age.abs() < BEING_WRITTEN => return Ok(()),
        Some(([], _)) => {}
        Some(([b'{', ..], _)) => recorder.damaged(),
        _ => recorder.unknown_format(),
    }
    finish(recorder, reading)
}

/// For a file that has a transcript's name and place, but a form that is not known.
pub(in crate::sources) fn read_unknown(
    sender: &'static str,
    reading: &Reading<'_>,
) -> io::Result<()> {
    let mut recorder = Recorder::new(sender, reading, Saved::default());
    recorder.unknown_format();
    finish(recorder, reading)
}

fn finish(mut recorder: Recorder<'_>, reading: &Reading<'_>) -> io::Result<()> {
    let stamp = reading.transcript.stamp;
    reading.progress.advance(stamp.len);
    reading.emit(recorder.take().0, Position::within(stamp, stamp.len), &())
}
