//! Follows one chat. A message is written again whenever it changes. One that is later removed or
//! rewound was paid for all the same.

use serde::{Deserialize, Serialize};

use super::{NAME, folder};
use crate::call::Tokens;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Input, Recorder, TURN_WITHOUT_USAGE, Usage, made_up_id};
use crate::sources::result_size::ResultSize;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chat {
    /// A message from before this is a copy from another session.
    started_ms: Option<i64>,
    latest_ms: Option<i64>,
    /// Once the latest prompt has had a reply, whether it has had no usage.
    lacks_usage: Option<bool>,
    #[serde(skip)]
    project_dir: String,
    #[serde(skip)]
    is_on_plan: bool,
}

impl Format for Chat {
    const SENDER: &'static str = NAME;
    /// That of a tool call in a message.
    const KEPT_DEPTH: usize = 3;

    fn kept_depth(start: &[u8]) -> usize {
        let first_key = start.split(|byte| *byte == b'"').nth(1);
        Self::KEPT_DEPTH + if first_key == Some(b"$set") { 3 } else { 0 }
    }

    fn open(&mut self, recorder: &mut Recorder<'_>) {
        let path = &recorder.transcript.path;
        self.project_dir = folder::project_dir(path).unwrap_or_default();
        self.is_on_plan = folder::is_on_plan(path);
        recorder.set_directory(&self.project_dir);
    }

    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        self.record(Raw::whole(line)?, recorder);
        Ok(())
    }
}

impl Chat {
    pub(super) fn record(&mut self, record: Raw<'_>, recorder: &mut Recorder<'_>) {
        let [session, start, kind, messages, set, patch, rewind] = record.pick([
            "sessionId",
            "startTime",
            "type",
            "messages",
            "$set",
            "$patch",
            "$rewindTo",
        ]);
        if self.started_ms.is_none() {
            self.begin(&session.text(), start.time_ms(), recorder);
        }
        if kind.is_set() {
            self.message(record, recorder);
        } else if [session, messages, set, patch, rewind].iter().any(|it| it.is_set()) {
            for message in [messages, set.get("messages")].into_iter().flat_map(Raw::items) {
                self.message(message, recorder);
            }
        } else {
            let key = record.fields().into_iter().next().unwrap_or_default().0;
            recorder.unknown_type(String::from_utf8_lossy(&key).trim_start_matches('$'));
        }
    }

    fn begin(&mut self, id: &str, started_ms: Option<i64>, recorder: &mut Recorder<'_>) {
        let path = &recorder.transcript.path;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let id = if id.is_empty() { &name } else { id };
        let (parent, started_ms) = (folder::parent_session(path), started_ms.unwrap_or(0));
        self.started_ms = Some(started_ms);
        recorder.begin(parent.unwrap_or(id), started_ms);
        if let Some(parent) = parent {
            recorder.begin_subagent(id, parent, "");
        }
    }

    fn message(&mut self, message: Raw<'_>, recorder: &mut Recorder<'_>) {
        let [id, time, kind, content, model, tokens, calls] =
            message.pick(["id", "timestamp", "type", "content", "model", "tokens", "toolCalls"]);
        let time = recorder.time_of(time, self.latest_ms);
        let is_copy = Some(time) < self.started_ms;
        let is_new = !is_copy && Some(time) >= self.latest_ms;
        self.latest_ms = self.latest_ms.max(Some(time));
        match &*kind.text() {
            "user" if is_new => {
                if content.items().iter().any(|part| part.get("functionResponse").is_set()) {
                    recorder.note_cause(time);
                } else {
                    if self.lacks_usage.take() == Some(true) {
                        recorder.unknown_type(TURN_WITHOUT_USAGE);
                    }
                    recorder.prompt(time);
                }
            }
            "gemini" => {
                if is_new {
                    recorder.set_on_plan(self.is_on_plan, time);
                    self.lacks_usage = Some(!tokens.is_set() && self.lacks_usage != Some(false));
                }
                if tokens.bytes().is_empty() && has_other_usage(message) {
                    self.lacks_usage = None;
                    recorder.unknown_type("tokens");
                }
                let known = Usage { time_ms: time, is_copy, ..Usage::default() };
                request(tokens, Usage { id: &id.text(), model: &model.text(), ..known }, recorder);
                for call in calls.items().into_iter().filter(|_| !is_copy) {
                    self.tool_call(call, time, recorder);
                }
            }
            "user" | "info" | "warning" | "error" => {}
            other => recorder.unknown_type(other),
        }
    }

    fn tool_call(&self, call: Raw<'_>, asked_ms: i64, recorder: &mut Recorder<'_>) {
        let [id, name, arguments, status, time, result, agent] =
            call.pick(["id", "name", "args", "status", "timestamp", "result", "agentId"]);
        let [command, path, old_path, agent_type] =
            arguments.pick(["command", "file_path", "absolute_path", "agent_name"]);
        let (id, name) = (id.text(), name.text());
        let input = match &*name {
            "run_shell_command" => Input::Command(command),
            "read_file" => {
                Input::Read(if path.is_set() { path } else { old_path }, &self.project_dir)
            }
            _ => Input::Other,
        };
        let tool =
            name.strip_prefix("mcp_").map(|it| format!("mcp__{}", it.trim_start_matches('_')));
        recorder.tool_asked(&id, tool.as_deref().unwrap_or(&name), asked_ms, input);
        let succeeded = match &*status.text() {
            "success" => true,
            "error" | "cancelled" => false,
            _ => return,
        };
        let ended_ms = time.time_ms().unwrap_or(asked_ms);
        let output = result.items().pop().unwrap_or_default();
        let output = output.get("functionResponse").get("response").get("output");
        let bytes = matches!(input, Input::Read(..)).then(|| output.text().len());
        let result = Some(ResultSize::of(output));
        recorder.tool_ended(&id, ended_ms, outcome(succeeded, input, output), bytes, result);
        if agent.is_set() {
            recorder.delegated(&id, (&agent.text(), &agent_type.text()), [asked_ms, ended_ms]);
        } else if name == "complete_task" && succeeded {
            recorder.answered(ended_ms, None);
        }
    }
}

fn request(tokens: Raw<'_>, known: Usage<'_>, recorder: &mut Recorder<'_>) {
    let counts = tokens.pick(["input", "output", "cached", "thoughts", "tool"]).map(Raw::count);
    if counts[..2] == [None, None] {
        // They are null until the stream has ended.
        if tokens.is_set() {
            recorder.unknown_type("tokens");
        }
        return;
    }
    // Thoughts are billed as output and tool results as input, but the counts leave both out.
    let [input, output, cached, thoughts, tool] = counts.map(|count| count.unwrap_or(0));
    let (input, output) = (input.saturating_add(tool), output.saturating_add(thoughts));
    let made_up;
    let id = match known.id {
        "" => {
            made_up = made_up_id(NAME, format_args!("{}/{input}/{output}", known.time_ms));
            &made_up
        }
        id => id,
    };
    let tokens = Tokens::with_cache_inside(input, output, cached, 0);
    recorder.request(Usage { id, tokens, reasoning: Some(thoughts), ..known });
}

fn has_other_usage(message: Raw<'_>) -> bool {
    message.fields().iter().any(|(key, _)| {
        let key = String::from_utf8_lossy(key).to_lowercase();
        key.contains("usage") || key.contains("token")
    })
}

/// A command that ran counts as a success. Its exit code is in its output, unless that was abridged.
fn outcome(succeeded: bool, input: Input<'_>, output: Raw<'_>) -> Option<bool> {
    const BEFORE_CODE: &[u8] = br"\nExit Code: ";
    if !(succeeded && matches!(input, Input::Command(_))) {
        return Some(succeeded);
    }
    let output = output.bytes();
    let code = memchr::memmem::rfind(output, BEFORE_CODE)
        .and_then(|at| output.get(at + BEFORE_CODE.len()));
    (output != b"\"\"").then_some(!matches!(code, Some(b'1'..=b'9')))
}
