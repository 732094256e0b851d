//! When each request began and was prompted, and each subagent's stretches of work.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::records::Subagent;

use super::line::Line;
use super::parser::Parser;
use crate::call::{Call, Timing};
use crate::sources::json::Scanner;
use crate::sources::{clean, recover};

/// The ids of agents that the client runs for itself, whose files replay their session.
const REPLAYING_AGENTS: [&str; 3] = ["aside_question", "acompact", "aprompt_suggestion"];
/// How the client's own messages start, in versions that do not mark them otherwise.
const NOT_TYPED: [&str; 3] = ["<task-notification>", "<local-command-", "[Request interrupted"];

/// What a file's earlier lines say about the time of its later ones.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Clock {
    /// The latest line that a request can follow from.
    cause_ms: Option<i64>,
    /// That line was an attempt at a request, whose retries are part of the request's time.
    is_attempting: bool,
    /// A prompt that no request has answered yet.
    prompt_ms: Option<i64>,
    /// The latest request, whose further lines say nothing new about its start.
    request: u64,
    hop: Option<Hop>,
}

impl Clock {
    pub(super) fn note_cause(&mut self, time: Option<Timestamp>) {
        self.cause_ms = self.cause_ms.max(time.map(Timestamp::as_millisecond));
        self.is_attempting = false;
    }

    pub(super) fn note_attempt(&mut self, time: Option<Timestamp>) {
        if !self.is_attempting {
            self.note_cause(time);
            self.is_attempting = true;
        }
    }

    /// Gives a request the start and the prompt that came before its first line.
    pub(super) fn time(&mut self, call: &mut Call) {
        let (key, end) = (call.key().request, call.time_ms);
        if std::mem::replace(&mut self.request, key) != key {
            let before = |time: Option<i64>| time.filter(|time| *time <= end);
            let (started_ms, prompted_ms) = (before(self.cause_ms), before(self.prompt_ms.take()));
            // A copy lacks the line that tells when the request was sent.
            if !call.attribution.is_copy {
                call.timing = Timing { started_ms, prompted_ms, ..call.timing };
            }
        }
        self.note_cause(Some(call.time()));
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Hop {
    session_id: String,
    agent_id: String,
    resumed: u64,
    first_ms: i64,
    last_ms: i64,
    lines: u64,
    is_finished: bool,
    is_sent: bool,
}

/// The `.meta.json` beside a subagent's file.
#[derive(Default)]
pub(super) struct Meta {
    pub(super) agent_type: String,
    parent_agent_id: String,
    call_id: String,
    shape: String,
}

impl Meta {
    pub(super) fn beside(transcript: &Path) -> Option<Self> {
        let meta = std::fs::read(transcript.with_extension("meta.json")).ok()?;
        let mut found = Self::default();
        let read = Scanner::new(recover::trim(&meta), 0).object(|scanner, key| {
            let value = scanner.value()?.text();
            match key {
                b"agentType" => found.agent_type = clean::name(&value).into(),
                b"parentAgentId" => found.parent_agent_id = clean::id(&value),
                b"toolUseId" => found.call_id = clean::id(&value),
                b"requestShape" => found.shape = clean::keyword(&value).into(),
                _ => {}
            }
            Ok(())
        });
        read.ok().map(|()| found)
    }
}

impl Parser<'_> {
    pub(super) fn user(&mut self, line: &Line<'_>, time: Option<Timestamp>) {
        self.state.is_inheriting = false;
        self.state.clock.note_cause(time);
        let is_answer = self.close_calls(line, time);
        let Some(time) = time.filter(|_| !line.is_meta.is_true()) else { return };
        let is_prompt = is_prompt(line);
        if is_prompt && !line.is_sidechain.is_true() {
            self.state.clock.prompt_ms = Some(time.as_millisecond());
        }
        self.extend_hop(line, time, is_prompt, is_answer);
    }

    pub(super) fn reply(&mut self, line: &Line<'_>, call: &mut Call) {
        self.state.clock.time(call);
        if !self.state.is_inheriting && !is_replaying(&call.attribution.agent_id) {
            self.open_calls(line, call);
            let goes_on = matches!(&*call.reply.stop_reason, "tool_use" | "pause_turn");
            let is_answer = !goes_on && line.message.tools.is_empty() && line.message.text.is_set();
            self.extend_hop(
                line,
                call.time(),
                false,
                is_answer || call.reply.stop_reason == "end_turn",
            );
        }
    }

    fn extend_hop(&mut self, line: &Line<'_>, time: Timestamp, is_prompt: bool, is_answer: bool) {
        if !line.agent_id.is_set() || !self.is_side_file {
            return;
        }
        let now = time.as_millisecond();
        let resumed = match &self.state.clock.hop {
            None => Some(0),
            Some(hop) if hop.is_finished && is_prompt && now >= hop.last_ms => {
                Some(hop.resumed + 1)
            }
            Some(_) => None,
        };
        if let Some(resumed) = resumed {
            self.report_hop();
            self.state.clock.hop = Some(Hop {
                session_id: self.origin(line, Some(time)).session_id,
                agent_id: clean::id(&line.agent_id.text()),
                resumed,
                first_ms: now,
                last_ms: now,
                lines: 0,
                is_finished: false,
                is_sent: false,
            });
        }
        if let Some(hop) = &mut self.state.clock.hop {
            hop.last_ms = hop.last_ms.max(now);
            hop.lines += 1;
            (hop.is_finished, hop.is_sent) = (is_answer, false);
        }
    }

    pub(super) fn report_hop(&mut self) {
        let Some(hop) = self.state.clock.hop.as_mut() else { return };
        if std::mem::replace(&mut hop.is_sent, true) || is_replaying(&hop.agent_id) {
            return;
        }
        self.found.records.add(&Subagent {
            time: Timestamp::from_millisecond(hop.first_ms).unwrap_or_default(),
            session_id: hop.session_id.clone(),
            seen_in: "transcript".to_owned(),
            agent_id: hop.agent_id.clone(),
            resumed: hop.resumed,
            agent_type: self.options.names.name(&self.meta.agent_type),
            parent_agent_id: self.meta.parent_agent_id.clone(),
            call_id: self.meta.call_id.clone(),
            shape: self.meta.shape.clone(),
            last_seen_at: Timestamp::from_millisecond(hop.last_ms).ok(),
            lines: hop.lines,
            is_finished: hop.is_finished,
        });
    }
}

fn is_replaying(agent_id: &str) -> bool {
    REPLAYING_AGENTS.iter().any(|prefix| agent_id.starts_with(prefix))
}

/// Whether a `user` record is someone's own words, and not a result or a notice.
fn is_prompt(line: &Line<'_>) -> bool {
    let message = &line.message;
    let text = if message.text.is_set() { message.text } else { message.content };
    let text = text.bytes().strip_prefix(b"\"").unwrap_or_default();
    message.tools.is_empty()
        && !line.is_summary.is_true()
        && line.prompt_source.text() != "system"
        && !NOT_TYPED.iter().any(|start| text.starts_with(start.as_bytes()))
}
