//! Understands transcript lines. Knows nothing of files' offsets or of what was sent before.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::records::SkippedLines;
use xxhash_rust::xxh3::xxh3_128;

use super::announce::Whose;
use super::discovery::{is_side_file, session_id};
use super::line::Line;
use super::sign_ins::SignIns;
use super::timeline::{Clock, Meta};
use super::tools::OpenCall;
use crate::Options;
use crate::call::Word;
use crate::discover::Transcript;
use crate::readers::Reading;
use crate::sources::lines::LineParser;
use crate::sources::skipped::Skipped;
use crate::sources::{Commands, Found, Surroundings, clean, recover};

/// Version 1 of the exporter's journal holds it as it is, so its fields cannot change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ParserState {
    pub(super) latest_time_ms: Option<i64>,
    /// A fork subagent's file opens with its parent's reply, up to the first user record.
    pub(super) is_inheriting: bool,
    pub(super) has_had_prompt: bool,
    pub(super) called_model: Word,
    pub(super) called_effort: Word,
    /// Hashes of the last generated and the last custom title.
    pub(super) titles: [u64; 2],
    pub(super) clock: Clock,
    pub(super) open_calls: Vec<OpenCall>,
    skipped: Skipped,
}

/// When a record was made, and by which session.
pub(super) struct Origin {
    pub(super) time: Timestamp,
    pub(super) session_id: String,
    pub(super) is_copy: bool,
}

impl Origin {
    pub(super) fn line_id(&self, line: &Line<'_>) -> String {
        match line.uuid.text() {
            uuid if uuid.is_empty() => format!("x-{:032x}", xxh3_128(line.bytes)),
            uuid => clean::id(&uuid),
        }
    }
}

/// Reads the lines of one transcript, in order.
pub(super) struct Parser<'a> {
    pub(super) options: &'a Options,
    pub(super) transcript: &'a Transcript,
    pub(super) surroundings: &'a Surroundings,
    pub(super) sign_ins: Arc<SignIns>,
    pub(super) created_ms: i64,
    /// No line that is yet to be read was written before this.
    pub(super) written_after_ms: i64,
    /// A copy, since threads that share one take turns at it.
    pub(super) commands: Commands,
    pub(super) is_side_file: bool,
    pub(super) meta: Meta,
    pub(super) state: ParserState,
    pub(super) whose: Whose,
    pub(super) found: Found,
}

impl<'a> LineParser<'a> for Parser<'a> {
    type State = (ParserState, Whose);

    fn new(reading: &Reading<'a>, (state, mut whose): Self::State) -> Self {
        let Reading { options, transcript, surroundings, .. } = *reading;
        let sign_ins = surroundings.sign_ins.of(transcript, options);
        let created_ms = transcript.created().map_or(0, Timestamp::as_millisecond);
        let read_at = std::mem::replace(&mut whose.read_at_ms, Timestamp::now().as_millisecond());
        let written_after_ms =
            if sign_ins.has_switched() { created_ms.max(read_at) } else { read_at };
        let (commands, is_side_file) = (options.commands.clone(), is_side_file(&transcript.path));
        let meta = is_side_file.then(|| Meta::beside(&transcript.path));
        let meta = meta.flatten().unwrap_or_default();
        Self {
            options,
            transcript,
            surroundings,
            sign_ins,
            created_ms,
            written_after_ms,
            commands,
            is_side_file,
            meta,
            state,
            whose,
            found: Found::default(),
        }
    }

    fn read_line(&mut self, line: &[u8]) {
        if !self.read_if_whole(line) && !recover::trim(line).is_empty() {
            self.count_damaged_line();
            recover::intact_records(line, |record| {
                if let Ok(record) = Line::parse(record)
                    && record.kind.is_set()
                    && (record.session_id.is_set() || record.timestamp.is_set())
                {
                    self.record(&record);
                }
            });
        }
    }

    fn read_if_whole(&mut self, line: &[u8]) -> bool {
        let line = recover::trim(line);
        // Filled in place, since it is large enough for each move to show.
        let mut record = Line::default();
        let is_whole =
            line.starts_with(b"{") && record.read(line).is_ok() && record.bytes.len() == line.len();
        if is_whole {
            self.record(&record);
        }
        is_whole
    }

    fn count_damaged_line(&mut self) {
        self.state.skipped.damaged_line(&mut self.found);
    }

    fn found(&self) -> &Found {
        &self.found
    }

    fn take(&mut self) -> (Found, impl Serialize) {
        self.report_open_calls();
        self.report_hop();
        let (file, time) = (self.transcript.key, self.latest_time());
        self.state.skipped.report("", (file, time), self.options, &mut self.found);
        (std::mem::take(&mut self.found), (&self.state, &self.whose))
    }
}

impl Parser<'_> {
    fn record(&mut self, line: &Line<'_>) {
        let time = line.timestamp.time();
        self.state.latest_time_ms =
            self.state.latest_time_ms.max(time.map(Timestamp::as_millisecond));
        self.note_place(line);
        let origin = |reader: &Self| reader.origin(line, time);
        if !self.state.has_had_prompt && line.kind.text() == "user" {
            self.first_prompt(line, origin(self));
        }
        match (&*line.kind.text(), &*line.subtype.text()) {
            ("user", _) => self.user(line, time),
            ("api-request", _) => self.state.clock.note_attempt(time),
            ("api-request-route", _) => self.route(line),
            ("session-owner", _) => self.note_owner(line, "accountUuid"),
            ("bridge-session", _) => self.note_owner(line, "ownerAccountUuid"),
            ("call-started", _) => self.begin_call(line, time),
            ("assistant", _) => self.assistant(line, origin(self)),
            ("progress", _) => self.progress(line, origin(self)),
            ("attachment", _) if line.attachment_kind.text() == "model_call" => {
                self.model_call(line, origin(self));
            }
            ("system", "api_error") => self.retried_error(line, &origin(self)),
            ("system", "compact_boundary") => self.compaction(line, origin(self)),
            ("system", "turn_duration") => self.turn(line, origin(self)),
            ("cost-state", _) => self.cost_summary(line, origin(self)),
            ("ai-title", _) => self.title(line, origin(self), false),
            ("custom-title", _) => self.title(line, origin(self), true),
            ("fork-context-ref", _) => self.state.is_inheriting = true,
            ("attachment" | "system", _) => {}
            (kind, _) if SkippedLines::ROUTINE_TYPES.contains(&kind) => {}
            (kind, _) => {
                self.state.skipped.unknown_type(kind, &self.options.names, &mut self.found)
            }
        }
    }

    pub(super) fn origin(&self, line: &Line<'_>, time: Option<Timestamp>) -> Origin {
        let holder = match line.session_id.text() {
            id if id.is_empty() => session_id(&self.transcript.path),
            id => id,
        };
        let author = match line.request_session_id.text() {
            id if id.is_empty() && line.forked_from.is_set() => {
                line.forked_from.get("sessionId").text()
            }
            id => id,
        };
        Origin {
            time: time.unwrap_or_else(|| self.latest_time()),
            is_copy: line.forked_from.is_set() || (!author.is_empty() && author != holder),
            session_id: clean::id(if author.is_empty() { &holder } else { &author }),
        }
    }

    pub(super) fn latest_time(&self) -> Timestamp {
        let latest = self.state.latest_time_ms.map(Timestamp::from_millisecond);
        latest.and_then(Result::ok).unwrap_or_else(|| self.transcript.stamp.modified())
    }
}
