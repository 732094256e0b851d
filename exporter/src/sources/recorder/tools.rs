//! Pairs each tool call with its result. Only a command's class and a path's hash are kept.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tokenledger_proto::Record;
use tokenledger_proto::records::{Subagent, ToolCall};

use super::{Recorder, at};
use crate::sources::json::Raw;
use crate::sources::result_size::ResultSize;
use crate::sources::{Agent, clean};

/// Beyond this many unanswered calls in one thread, the oldest is taken to be abandoned.
const MAX_OPEN: usize = 256;
/// Likewise for calls that have ended, and whose results have not been read.
const MAX_AWAITED: usize = 32;

/// What a tool was given.
#[derive(Clone, Copy)]
pub(in crate::sources) enum Input<'a> {
    /// A script, or a list of words.
    Command(Raw<'a>),
    /// The path of a file to read, and the directory that it may be relative to.
    Read(Raw<'a>, &'a str),
    Other,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenCall {
    call_id: String,
    tool: String,
    asked_ms: i64,
    is_test: bool,
    programs: String,
    file_id: String,
    is_sent: bool,
}

impl Recorder<'_> {
    pub(in crate::sources) fn tool_asked(
        &mut self,
        id: &str,
        tool: &str,
        time_ms: i64,
        input: Input<'_>,
    ) {
        let (call_id, names) = (clean::id(id), &self.options.names);
        if call_id.is_empty() || self.thread.open_calls.iter().any(|it| it.call_id == call_id) {
            return;
        }
        let tool = Agent::private_tool(names, &clean::tool(tool));
        let mut call = OpenCall { call_id, tool, asked_ms: time_ms, ..OpenCall::default() };
        match input {
            Input::Command(command) => {
                let class = self.commands.classify(command);
                let programs = Vec::from_iter(class.programs.iter().map(|name| names.name(name)));
                (call.is_test, call.programs) = (class.is_test, programs.join(","));
            }
            Input::Read(path, dir) if path.is_set() => {
                let path = Path::new(dir).join(&*path.text());
                call.file_id = self.options.machine_id.hash_path(&path.to_string_lossy());
            }
            _ => {}
        }
        if self.thread.open_calls.len() == MAX_OPEN {
            let abandoned = self.thread.open_calls.remove(0);
            self.add(&self.tool_call(abandoned));
        }
        self.thread.open_calls.push(call);
    }

    pub(in crate::sources) fn is_running(&self, id: &str) -> bool {
        let id = clean::id(id);
        self.thread.open_calls.iter().any(|open| open.call_id == id)
    }

    /// `bytes` is the size of the text that a read gave. A call that is not open is ignored.
    /// With no `result`, [`Self::tool_answered`] may give it later.
    pub(in crate::sources) fn tool_ended(
        &mut self,
        id: &str,
        time_ms: i64,
        succeeded: Option<bool>,
        bytes: Option<usize>,
        result: Option<ResultSize>,
    ) {
        self.note_cause(time_ms);
        let (call_id, open) = (clean::id(id), &mut self.thread.open_calls);
        let Some(position) = open.iter().position(|it| it.call_id == call_id) else { return };
        let call = open.remove(position);
        if result.is_none() {
            let waiting = &mut self.thread.awaiting_results;
            waiting.drain(..waiting.len().saturating_sub(MAX_AWAITED - 1));
            waiting.push(call.clone());
        }
        let mut call = self.tool_call(call);
        result.unwrap_or_default().note_in(&mut call);
        call.ended_at = Some(at(time_ms));
        call.outcome = succeeded.map_or("", |it| if it { "success" } else { "failure" }).to_owned();
        // The text of a long line has been left out.
        let has_read = succeeded != Some(false) && !call.file_id.is_empty();
        call.file_bytes = bytes.filter(|bytes| has_read && *bytes > 0).map(|bytes| bytes as u64);
        self.add(&call);
        self.extend_stretch(time_ms, false);
    }

    /// The result of a call that has ended already.
    pub(in crate::sources) fn tool_answered(&mut self, id: &str, result: ResultSize) {
        let (call_id, waiting) = (clean::id(id), &mut self.thread.awaiting_results);
        let Some(position) = waiting.iter().position(|it| it.call_id == call_id) else { return };
        let call = waiting.remove(position);
        let mut call = self.tool_call(call);
        result.note_in(&mut call);
        self.add(&call);
    }

    /// The tool call `call_id` ran a subagent over `span`, and waited for its answer.
    pub(in crate::sources) fn delegated(
        &mut self,
        call_id: &str,
        (agent_id, agent_type): (&str, &str),
        span: [i64; 2],
    ) {
        self.add(&Subagent {
            session_id: self.thread.session_id.clone(),
            seen_in: "launch".to_owned(),
            agent_id: clean::id(agent_id),
            agent_type: self.options.names.name(&clean::name(agent_type)),
            parent_agent_id: self.thread.agent_id.clone(),
            call_id: clean::id(call_id),
            shape: "foreground".to_owned(),
            last_seen_at: Some(at(span[1])),
            is_finished: true,
            ..Subagent::at(at(span[0]))
        });
    }

    pub(super) fn report_open_calls(&mut self) {
        for place in 0..self.thread.open_calls.len() {
            if !std::mem::replace(&mut self.thread.open_calls[place].is_sent, true) {
                self.add(&self.tool_call(self.thread.open_calls[place].clone()));
            }
        }
    }

    fn tool_call(&self, open: OpenCall) -> ToolCall {
        let OpenCall { call_id, tool, is_test, programs, file_id, .. } = open;
        let (session_id, agent_id) = (self.thread.session_id.clone(), self.thread.agent_id.clone());
        let known = ToolCall::at(at(open.asked_ms));
        ToolCall { session_id, agent_id, call_id, tool, is_test, programs, file_id, ..known }
    }
}
