//! Codex's tool calls, and how they ended.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::line::Line;
use crate::sources::json::Raw;
use crate::sources::recorder::{Input, Recorder};
use crate::sources::result_size::ResultSize;

/// Before there was an event for it, a command's exit code was only at one end of its output.
static EXIT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)(?:^"Exit code: |\\nProcess exited with code |\\"metadata\\":\{\\"exit_code\\":)-?\d+"#)
        .expect("the pattern is valid")
});
const END_OF_OUTPUT: usize = 128;

pub(super) fn asked(item: &str, line: &Line<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let (name, server) = (line.name.text(), line.namespace.text());
    let tool = match (&*name, &*server) {
        ("", _) => item.trim_end_matches("_call").into(),
        (_, server) if server.starts_with("mcp__") => {
            format!("{}__{name}", server.trim_end_matches('_')).into()
        }
        _ => name,
    };
    // A function's arguments are JSON inside a string.
    let text;
    let arguments = match &*tool {
        "local_shell" => line.arguments,
        "exec_command" | "shell" | "shell_command" | "container.exec" => {
            text = line.arguments.text();
            Raw::whole(text.as_bytes()).unwrap_or_default()
        }
        _ => Raw::default(),
    };
    let command = arguments.pick(["cmd", "command"]).into_iter().find(|it| it.is_set());
    recorder.tool_asked(
        &line.call_id.text(),
        &tool,
        time_ms,
        command.map_or(Input::Other, Input::Command),
    );
}

pub(super) fn completed(
    [id, status, exit_code]: [Raw<'_>; 3],
    time_ms: i64,
    recorder: &mut Recorder<'_>,
) {
    if status.is_set() || exit_code.is_set() {
        let is_clean = !exit_code.is_set() || exit_code.count() == Some(0);
        let succeeded = is_clean && !matches!(&*status.text(), "failed" | "declined");
        recorder.tool_ended(&id.text(), time_ms, Some(succeeded), None, None);
    }
}

/// The result as the model is given it, which ends the call unless an event has.
pub(super) fn answered(line: &Line<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let (id, output) = (line.call_id.text(), line.output.bytes());
    let result = ResultSize::of(line.output);
    if !recorder.is_running(&id) {
        recorder.tool_answered(&id, result);
        return recorder.note_cause(time_ms);
    }
    let len = output.len().min(END_OF_OUTPUT);
    let exit_code = [&output[..len], &output[output.len() - len..]]
        .into_iter()
        .find_map(|end| EXIT_CODE.find(end));
    let succeeded = exit_code.map(|found| matches!(found.as_bytes(), [.., b' ' | b':', b'0']));
    recorder.tool_ended(&id, time_ms, succeeded, None, Some(result));
}
