//! Pairs each tool call with its result. Only a command's class and a path's hash are kept.

use super::parser::Parser;
use crate::sources::{clean, escapes};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::records::{Subagent, ToolCall};

use super::line::{Input, Line, ToolBlock};
use crate::Options;
use crate::call::{Call, RequestKey};
use crate::sources::commands::Commands;
use crate::sources::json::Raw;
use crate::sources::result_size::ResultSize;

/// Beyond this many unanswered calls in one file, the oldest is taken to be abandoned.
const MAX_OPEN: usize = 256;

/// What is kept of a tool's input.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Purpose {
    pub(super) is_test: bool,
    pub(super) programs: String,
    pub(super) file_id: String,
}

impl Purpose {
    pub(super) fn of(
        tool: &str,
        input: &Input<'_>,
        commands: &Commands,
        options: &Options,
    ) -> Self {
        let Options { names, machine_id, .. } = options;
        match tool {
            "Bash" | "PowerShell" => {
                let class = commands.classify(input.command);
                let programs = Vec::from_iter(class.programs.iter().map(|name| names.name(name)));
                Self { is_test: class.is_test, programs: programs.join(","), ..Self::default() }
            }
            "Read" if input.path.is_set() => {
                Self { file_id: machine_id.hash_path(&input.path.text()), ..Self::default() }
            }
            _ => Self::default(),
        }
    }
}

/// A call whose result has not been read yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct OpenCall {
    key: RequestKey,
    session_id: String,
    call_id: String,
    tool: String,
    agent_id: String,
    asked_ms: i64,
    began_ms: Option<i64>,
    purpose: Purpose,
    /// The type of the subagent that it starts.
    agent_type: String,
    is_sent: bool,
}

impl OpenCall {
    fn into_record(self) -> ToolCall {
        let time = |ms| Timestamp::from_millisecond(ms).unwrap_or_default();
        ToolCall {
            time: time(self.asked_ms),
            began_at: self.began_ms.map(time),
            programs: self.purpose.programs,
            session_id: self.session_id,
            call_id: self.call_id,
            tool: self.tool,
            agent_id: self.agent_id,
            is_test: self.purpose.is_test,
            file_id: self.purpose.file_id,
            ..ToolCall::default()
        }
    }
}

impl Parser<'_> {
    pub(super) fn open_calls(&mut self, line: &Line<'_>, call: &Call) {
        let names = &self.options.names;
        for block in line.message.tools.iter().filter(|block| block.name.is_set()) {
            let (call_id, tool) = (clean::id(&block.id.text()), clean::tool(&block.name.text()));
            let open = &mut self.state.open_calls;
            if call_id.is_empty() || open.iter().any(|open| open.call_id == call_id) {
                continue;
            }
            if open.len() == MAX_OPEN {
                let abandoned = open.remove(0);
                self.found.dependents.add(abandoned.key, &abandoned.into_record());
            }
            open.push(OpenCall {
                key: call.key(),
                session_id: call.attribution.session_id.clone(),
                call_id,
                agent_id: call.attribution.agent_id.clone(),
                asked_ms: call.time_ms,
                began_ms: None,
                purpose: Purpose::of(&tool, &block.input, &self.commands, self.options),
                agent_type: names.name(&clean::name(&block.input.agent_type.text())),
                tool: if names.is_strict() { names.tool(&tool) } else { tool },
                is_sent: false,
            });
        }
    }

    /// The client notes when a call that changes things is allowed to run.
    pub(super) fn begin_call(&mut self, line: &Line<'_>, time: Option<Timestamp>) {
        let call_id = line.call_id.text();
        if let Some(open) = self.state.open_calls.iter_mut().find(|open| open.call_id == call_id) {
            open.began_ms = time.map(Timestamp::as_millisecond);
        }
    }

    /// Returns whether one of the results was a subagent's way of handing in its answer.
    pub(super) fn close_calls(&mut self, line: &Line<'_>, time: Option<Timestamp>) -> bool {
        let mut is_answer = false;
        for block in &line.message.tools {
            let call_id = clean::id(&block.id.text());
            let open = &mut self.state.open_calls;
            if let Some(position) = open.iter().position(|open| open.call_id == call_id) {
                let call = open.remove(position);
                is_answer |= call.tool == "StructuredOutput" && !block.is_error.is_true();
                self.close_call(call, line, block, time);
            }
        }
        is_answer
    }

    fn close_call(
        &mut self,
        mut open: OpenCall,
        line: &Line<'_>,
        result: &ToolBlock<'_>,
        time: Option<Timestamp>,
    ) {
        let (key, agent_type) = (open.key, std::mem::take(&mut open.agent_type));
        let succeeded = !result.is_error.is_true();
        let mut call = open.into_record();
        call.ended_at = time;
        call.outcome = if succeeded { "success" } else { "failure" }.to_owned();
        call.decision = clean::keyword(&line.decision.text()).into();
        call.decided_by = clean::keyword(&line.decided_by.text()).into();
        ResultSize::of(result.content).note_in(&mut call);
        if succeeded && !call.file_id.is_empty() {
            call.file_bytes = bytes_read(result.content);
        }
        self.found.dependents.add(key, &call);
        if succeeded && matches!(&*call.tool, "Agent" | "Task") {
            self.found.dependents.add(key, &launch(call, agent_type, line.tool_result));
        }
    }

    /// Reports the calls that are still running, each once.
    pub(super) fn report_open_calls(&mut self) {
        for open in self.state.open_calls.iter_mut().filter(|open| !open.is_sent) {
            open.is_sent = true;
            self.found.dependents.add(open.key, &open.clone().into_record());
        }
    }
}

/// What a call that started a subagent says about it.
pub(super) fn launch(call: ToolCall, agent_type: String, result: Raw<'_>) -> Subagent {
    let is_background = result.get("status").text() == "async_launched";
    Subagent {
        time: call.time,
        session_id: call.session_id,
        seen_in: "launch".to_owned(),
        agent_id: clean::id(&result.get("agentId").text()),
        agent_type,
        parent_agent_id: call.agent_id,
        call_id: call.call_id,
        shape: if is_background { "background" } else { "foreground" }.to_owned(),
        last_seen_at: call.ended_at,
        is_finished: !is_background,
        ..Subagent::default()
    }
}

/// The size of the text that a read returned, less the line numbers that the client adds.
pub(super) fn bytes_read(result: Raw<'_>) -> Option<u64> {
    let [b'"', escaped @ .., b'"'] = result.bytes() else { return None };
    let mut numbers = line_number_len(escaped);
    escapes::for_each_later_line(escaped, |line| numbers += line_number_len(line));
    Some(escapes::unescaped_len(escaped).saturating_sub(numbers) as u64)
}

/// With the spaces before it and the mark after it.
fn line_number_len(line: &[u8]) -> usize {
    let number = line.trim_ascii_start();
    let (digits, after) = number.split_at(number.iter().take_while(|b| b.is_ascii_digit()).count());
    let mark = match after {
        _ if digits.is_empty() => return 0,
        [b'\\', b't', ..] => 1,
        _ if after.starts_with("→".as_bytes()) => "→".len(),
        _ => return 0,
    };
    line.len() - after.len() + mark
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::json::Scanner;

    #[test]
    fn a_read_is_as_large_as_the_text_of_the_file() {
        let size = |json: &str| bytes_read(Scanner::new(json.as_bytes(), 0).value().unwrap());
        let text = "say \"é\"\n\t7\\n\u{1b}\n";
        for result in
            [r#""1\tsay \"é\"\n2\t\t7\\n\u001b\n3\t""#, r#""   9→say \"é\"\n  10→\t7\\n\u001b\n""#]
        {
            assert_eq!(size(result), Some(text.len() as u64), "{result}");
        }
        assert_eq!(size(r#"[{"type":"image"}]"#), None);
    }
}
