//! Tells a fork's own lines from those that it copied, which are stamped with the time of the fork.
//!
//! The surest sign is a turn whose id is older than the thread's, since both are UUIDs that begin
//! with their time. Before turns had ids, a request is looked for in the ancestors' files. With
//! those gone, the copy is the burst of lines with which the file opens.

use serde::{Deserialize, Serialize};

use super::ancestors::Rollouts;
use crate::sources::recorder::Recorder;

/// The longest pause within that burst, and between the header and its start. No model is as quick.
const BURST_GAP_MS: i64 = 100;
const FIRST_GAP_MS: i64 = 1000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Copies {
    /// The thread that this one goes on from, until it has made a request of its own.
    base: String,
    has_ended: bool,
    forked_ms: i64,
    /// While the burst lasts, the time by which its next line must come.
    burst_until_ms: Option<i64>,
    turn_is_older: Option<bool>,
}

impl Copies {
    pub(super) fn new(base: String, forked_ms: i64) -> Self {
        let burst_until_ms = Some(forked_ms + FIRST_GAP_MS);
        Self { base, forked_ms, burst_until_ms, ..Self::default() }
    }

    /// An early fork names its parent only by copying that one's header.
    pub(super) fn note_header(&mut self, id: String, thread_id: &str) {
        if self.base.is_empty() && !self.has_ended && id != thread_id {
            self.base = id;
        }
    }

    pub(super) fn note_line(&mut self, time_ms: i64) {
        self.burst_until_ms =
            self.burst_until_ms.filter(|until| time_ms <= *until).map(|_| time_ms + BURST_GAP_MS);
    }

    pub(super) fn note_turn(&mut self, turn_id: &str, thread_id: &str) {
        if !self.base.is_empty() && !turn_id.is_empty() {
            let times = time_in(turn_id).zip(time_in(thread_id));
            self.turn_is_older = times.map(|(turn, thread)| turn < thread);
        }
    }

    /// Copies come first, so there are none after a request of the thread's own.
    pub(super) fn end(&mut self) {
        (self.base, self.has_ended) = (String::new(), true);
    }

    /// Of the latest line.
    pub(super) fn is_copy(&self) -> bool {
        !self.base.is_empty() && self.turn_is_older.unwrap_or(self.burst_until_ms.is_some())
    }

    /// Whether a `token_count` tells of an ancestor's request. If it `may_repeat` one, it is in
    /// doubt even within a turn of the thread's own.
    pub(super) fn is_inherited(
        &self,
        signature: u64,
        may_repeat: bool,
        recorder: &Recorder<'_>,
    ) -> bool {
        match self.turn_is_older {
            _ if self.base.is_empty() => false,
            Some(is_older) if is_older || !may_repeat => is_older,
            _ => Rollouts::of(recorder)
                .had_before(&self.base, signature, self.forked_ms, &recorder.transcript.path)
                .unwrap_or(self.is_copy() || (may_repeat && self.turn_is_older.is_some())),
        }
    }
}

/// The milliseconds of a version 7 UUID.
fn time_in(id: &str) -> Option<u64> {
    let is_version_7 = id.len() == 36 && id.as_bytes()[14] == b'7';
    u64::from_str_radix(&id.get(..13).filter(|_| is_version_7)?.replace('-', ""), 16).ok()
}
