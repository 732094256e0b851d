//! Follows one chat. Its telemetry lines tell of every request, its messages only of the main ones.

use std::borrow::Cow;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::NAME;
use crate::call::Tokens;
use crate::sources::clean;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Input, Recorder, Threads, Usage, made_up_id};
use crate::sources::result_size::ResultSize;

/// Input with the cache in it, output, cache reads, thoughts, and the total.
type Counts = [Option<u64>; 5];

const EVENT_COUNTS: [&str; 5] = [
    "input_token_count",
    "output_token_count",
    "cached_content_token_count",
    "thoughts_token_count",
    "total_token_count",
];
const MESSAGE_COUNTS: [&str; 5] = [
    "promptTokenCount",
    "candidatesTokenCount",
    "cachedContentTokenCount",
    "thoughtsTokenCount",
    "totalTokenCount",
];
/// The only status of a compaction that took effect.
const COMPRESSED: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Chat {
    latest_ms: Option<i64>,
    /// From the first such line on, messages only repeat the telemetry.
    has_telemetry: bool,
    /// Until then, the latest message's id, input and output. Its telemetry may yet follow.
    counted: Option<(String, [Option<u64>; 2])>,
    threads: Threads,
}

struct Line<'a> {
    id: Cow<'a, str>,
    time_ms: i64,
    dir: Cow<'a, str>,
    is_copy: bool,
}

impl Format for Chat {
    const SENDER: &'static str = NAME;
    /// That of a tool's response.
    const KEPT_DEPTH: usize = 6;

    fn open(&mut self, recorder: &mut Recorder<'_>) {
        // Archiving moves it.
        let name = recorder.transcript.path.file_name().unwrap_or_default();
        recorder.know_file_as(&name.to_string_lossy());
    }

    fn read(&mut self, text: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        let record = Raw::whole(text)?;
        let [id, session, time, kind, subtype, dir, branch, version, fork, payload] =
            record.pick([
                "uuid",
                "sessionId",
                "timestamp",
                "type",
                "subtype",
                "cwd",
                "gitBranch",
                "version",
                "forkedFrom",
                "systemPayload",
            ]);
        let time_ms = recorder.time_of(time, self.latest_ms);
        self.latest_ms = Some(time_ms);
        let id = match id.text() {
            id if id.is_empty() => made_up_id(NAME, format_args!("{text:?}")).into(),
            id => id,
        };
        let line = Line { id, time_ms, dir: dir.text(), is_copy: fork.is_set() };
        if recorder.session_id().is_empty() {
            let named = recorder.transcript.path.file_stem().unwrap_or_default().to_string_lossy();
            recorder.begin(&if session.is_set() { session.text() } else { named }, time_ms);
        }
        let event = payload.get("uiEvent");
        let (agent_id, agent_type, began_ms) =
            subagent(if line.is_copy { Raw::default() } else { event }, time_ms);
        self.threads.turn_to(&agent_id, ("", &agent_type), began_ms, recorder);
        if dir.is_set() {
            recorder.set_directory(&line.dir);
            recorder.set_branch(&branch.text());
            recorder.set_client(&version.text(), "");
        }
        match (&*kind.text(), &*subtype.text()) {
            ("system", "ui_telemetry") => self.event(event, !agent_id.is_empty(), &line, recorder),
            ("user" | "assistant" | "tool_result", _) | ("system", "chat_compression")
                if line.is_copy => {}
            ("user", "" | "mid_turn_user_message") => recorder.prompt(time_ms),
            ("user", _) => recorder.note_cause(time_ms),
            ("assistant", _) => self.reply(record, &line, recorder),
            ("tool_result", _) => tool_result(record, time_ms, recorder),
            ("system", "chat_compression") => compaction(payload.get("info"), time_ms, recorder),
            // There are dozens of these, and each release adds some.
            ("system", subtype) if has_usage(text) => recorder.unknown_type(subtype),
            ("system", _) => {}
            (kind, _) => recorder.unknown_type(kind),
        }
        Ok(())
    }
}

impl Chat {
    fn event(
        &mut self,
        event: Raw<'_>,
        is_sub: bool,
        line: &Line<'_>,
        recorder: &mut Recorder<'_>,
    ) {
        let name = event.get("event.name").text();
        match name.rsplit('.').next().unwrap_or_default() {
            "api_response" => self.response(event, is_sub, line, recorder),
            "api_error" | "tool_call" if line.is_copy => {}
            "api_error" => recorder.failure(line.time_ms, None, event.get("status_code").count()),
            "tool_call" if is_sub => subagents_tool_call(event, line, recorder),
            "tool_call" | "user_feedback" => {}
            name => recorder.unknown_type(name),
        }
    }

    fn response(
        &mut self,
        event: Raw<'_>,
        is_sub: bool,
        line: &Line<'_>,
        recorder: &mut Recorder<'_>,
    ) {
        let [model, duration, sign_in, prompt, text] =
            event.pick(["model", "duration_ms", "auth_type", "prompt_id", "response_text"]);
        let (counts, prompt) = (event.pick(EVENT_COUNTS).map(Raw::count), prompt.text());
        let counted = self.counted.take().filter(|(_, size)| *size == counts[..2]);
        self.has_telemetry = true;
        if !line.is_copy && !is_sub {
            recorder.set_on_plan(sign_in.text() == "qwen-oauth", line.time_ms);
        }
        let usage = Usage {
            id: counted.as_ref().map_or(&line.id, |(id, _)| id.as_str()),
            time_ms: line.time_ms,
            started_ms: duration.count().map(|it| line.time_ms.saturating_sub_unsigned(it)),
            model: &model.text(),
            // The other kinds of sign-in name a protocol, which anybody may serve.
            provider: if sign_in.text() == "vertex-ai" { "google-vertex" } else { "" },
            is_copy: line.is_copy,
            made_by: prompt.split_once('#').filter(|_| line.is_copy).map_or("", |it| it.0),
            ..Usage::default()
        };
        request(counts, usage, recorder);
        // No line says that a subagent has ended. If a tool call follows, it had not.
        if is_sub && text.is_set() {
            recorder.answered(line.time_ms, None);
        }
    }

    fn reply(&mut self, record: Raw<'_>, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let [model, usage, message] = record.pick(["model", "usageMetadata", "message"]);
        if !self.has_telemetry && usage.is_set() {
            let counts = usage.pick(MESSAGE_COUNTS).map(Raw::count);
            let known = Usage { time_ms: line.time_ms, ..Usage::default() };
            request(counts, Usage { id: &line.id, model: &model.text(), ..known }, recorder);
            self.counted = Some((clean::id(&line.id), [counts[0], counts[1]]));
        }
        for part in message.get("parts").items() {
            let [id, name, arguments] = part.get("functionCall").pick(["id", "name", "args"]);
            let name = name.text();
            recorder.tool_asked(&id.text(), &name, line.time_ms, input(&name, arguments, line));
        }
    }
}

/// The id and type of the subagent that an event is about, if any, and when what it tells began.
fn subagent(event: Raw<'_>, time_ms: i64) -> (String, Cow<'_, str>, i64) {
    let [prompt, id, name, duration] =
        event.pick(["prompt_id", "subagent_id", "subagent_type", "duration_ms"]);
    // A tool call names it only in `SESSION#SUBAGENT#ROUND`.
    let prompt = prompt.text();
    let in_prompt = prompt.split('#').nth(1).filter(|id| !id.is_empty());
    let id = in_prompt.map_or_else(|| id.text().into(), String::from);
    (id, name.text(), time_ms.saturating_sub_unsigned(duration.count().unwrap_or(0)))
}

fn has_usage(line: &[u8]) -> bool {
    ["\"usageMetadata\":", "\"usage\":", "_token_count\":", "\"inputTokens\":"]
        .iter()
        .any(|key| memmem::find(line, key.as_bytes()).is_some())
}

fn request(counts: Counts, known: Usage<'_>, recorder: &mut Recorder<'_>) {
    if counts[..2] == [None, None] {
        return recorder.unknown_type("usage");
    }
    let [input, output, cached, thoughts, total] = counts.map(|count| count.unwrap_or(0));
    // Gemini's API leaves thoughts out of the output, and the others do not. The total tells.
    let with_thoughts = output.saturating_add(thoughts);
    let output = if total >= input.saturating_add(with_thoughts) { with_thoughts } else { output };
    let tokens = Tokens::with_cache_inside(input, output, cached, 0);
    recorder.request(Usage { tokens, reasoning: counts[3], ..known });
}

fn input<'a>(tool: &str, arguments: Raw<'a>, line: &'a Line<'_>) -> Input<'a> {
    let [command, path, old_path] = arguments.pick(["command", "file_path", "absolute_path"]);
    match tool {
        "run_shell_command" => Input::Command(command),
        "read_file" => Input::Read(if path.is_set() { path } else { old_path }, &line.dir),
        _ => Input::Other,
    }
}

fn tool_result(record: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let [message, result] = record.pick(["message", "toolCallResult"]);
    let [status, shown] = result.pick(["status", "resultDisplay"]);
    let [exit_code, mode, agent_type, summary] =
        shown.pick(["exitCode", "executionMode", "subagentName", "executionSummary"]);
    for part in message.get("parts").items() {
        let [id, response] = part.get("functionResponse").pick(["id", "response"]);
        let (id, [output, error]) = (id.text(), response.pick(["output", "error"]));
        let has_failed = error.is_set()
            || matches!(&*status.text(), "error" | "cancelled")
            || (exit_code.is_set() && exit_code.count() != Some(0));
        let result = Some(ResultSize::of(if error.is_set() { error } else { output }));
        recorder.tool_ended(&id, time_ms, Some(!has_failed), Some(output.text().len()), result);
        if let Some(took) = summary.get("totalDurationMs").count()
            && mode.text() == "foreground"
            && !id.is_empty()
        {
            let agent_type = agent_type.text();
            let span = [time_ms.saturating_sub_unsigned(took), time_ms];
            recorder.delegated(&id, (&format!("{agent_type}-{id}"), &agent_type), span);
        }
    }
}

fn subagents_tool_call(event: Raw<'_>, line: &Line<'_>, recorder: &mut Recorder<'_>) {
    let [id, name, arguments, duration, success, length] = event.pick([
        "call_id",
        "function_name",
        "function_args",
        "duration_ms",
        "success",
        "content_length",
    ]);
    let (id, name) = (if id.is_set() { id.text() } else { line.id.clone() }, name.text());
    let asked_ms = line.time_ms.saturating_sub_unsigned(duration.count().unwrap_or(0));
    recorder.tool_asked(&id, &name, asked_ms, input(&name, arguments, line));
    let length = length.count().and_then(|length| length.try_into().ok());
    let result = Some(ResultSize::of_text(length.unwrap_or(0)));
    recorder.tool_ended(&id, line.time_ms, Some(success.is_true()), length, result);
}

fn compaction(info: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let [status, trigger, before, after] =
        info.pick(["compressionStatus", "triggerReason", "originalTokenCount", "newTokenCount"]);
    if status.count() == Some(COMPRESSED) {
        recorder.compaction(time_ms, &trigger.text(), [before.count(), after.count()]);
    }
}
