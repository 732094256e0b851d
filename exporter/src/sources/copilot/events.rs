//! Follows one session through its events. A fork begins with copies, which keep their ids.

use std::borrow::Cow;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::runs::{self, Runs};
use super::{GITHUB, NAME, session_named};
use crate::call::Word;
use crate::sources::clean;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Input, Recorder, Threads, Usage, made_up_id};
use crate::sources::result_size::ResultSize;

/// A subagent that was killed never completes.
const MAX_LAUNCHES: usize = 64;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Events {
    /// An event from before this is a copy from another session.
    started_ms: Option<i64>,
    latest_ms: Option<i64>,
    /// Those of the main thread, for a compaction that does not name its own.
    model: Word,
    own_provider: Option<Word>,
    /// One reply can be written as several messages in a row.
    is_in_reply: bool,
    is_compacting: bool,
    /// The subagents that are being waited for, each with its parent and its start.
    launches: Vec<(String, String, i64)>,
    threads: Threads,
    runs: Runs,
}

pub(super) struct Line<'a> {
    pub(super) id: Cow<'a, str>,
    pub(super) time_ms: i64,
    pub(super) is_copy: bool,
    pub(super) data: Raw<'a>,
    agent_id: Cow<'a, str>,
}

impl Format for Events {
    const SENDER: &'static str = NAME;
    /// That of a model's usage in the totals.
    const KEPT_DEPTH: usize = 5;

    fn open(&mut self, recorder: &mut Recorder<'_>) {
        recorder.know_file_as(session_named(&recorder.transcript.path));
        if self.started_ms.is_none() && runs::is_abandoned(recorder.transcript) {
            recorder.unknown_type(runs::WITHOUT_USAGE);
        }
    }

    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        let [kind, id, time, agent, data] =
            Raw::whole(line)?.pick(["type", "id", "timestamp", "agentId", "data"]);
        let (kind, time_ms) = (kind.text(), recorder.time_of(time, self.latest_ms));
        self.latest_ms = Some(time_ms);
        if self.started_ms.is_none() {
            self.begin(if kind == "session.start" { data } else { Raw::default() }, recorder);
        }
        let id = match id.text() {
            id if id.is_empty() => made_up_id(NAME, format_args!("{line:?}")).into(),
            id => id,
        };
        // Early versions know a subagent only by the call that started it.
        let call = if kind.starts_with("subagent.") { "toolCallId" } else { "parentToolCallId" };
        let agent_id = if agent.is_set() { agent } else { data.get(call) }.text();
        let line = Line { id, time_ms, is_copy: Some(time_ms) < self.started_ms, data, agent_id };
        let thread = if line.is_copy { "" } else { &line.agent_id };
        let [parent, agent_type] = match &*kind {
            "subagent.started" => data.pick(["parentId", "agentName"]).map(Raw::text),
            _ => Default::default(),
        };
        self.threads.turn_to(thread, (&parent, &agent_type), time_ms, recorder);
        self.count(&kind, &line, recorder);
        if !line.is_copy {
            self.follow(&kind, &line, recorder);
        }
        Ok(())
    }
}

impl Events {
    fn begin(&mut self, header: Raw<'_>, recorder: &mut Recorder<'_>) {
        let [id, start, version] = header.pick(["sessionId", "startTime", "copilotVersion"]);
        let (id, started_ms) = (id.text(), start.time_ms().unwrap_or(0));
        self.started_ms = Some(started_ms);
        let named = session_named(&recorder.transcript.path);
        recorder.begin(if id.is_empty() { named } else { &id }, started_ms);
        recorder.set_client(&version.text(), "");
        set_context(header.get("context"), recorder);
    }

    /// What bears on the usage, in copies too.
    fn count(&mut self, kind: &str, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let was_in_reply = self.is_in_reply;
        self.is_in_reply =
            kind == "assistant.message" || (was_in_reply && kind == "assistant.reasoning");
        match kind {
            "session.usage_record" => {
                self.runs.note_record();
                let usage = line.data.get("usage");
                // The event that ends a compaction has its usage.
                if usage.get("interactionType").text() != "conversation-compaction" {
                    self.request(kind, usage, line, recorder);
                }
            }
            "session.compaction_start" => self.is_compacting = true,
            "session.compaction_complete" => {
                self.is_compacting = false;
                let usage = line.data.get("compactionTokensUsed");
                if usage.is_set() {
                    self.request(kind, usage, line, recorder);
                }
            }
            "assistant.message" if !was_in_reply => self.runs.note_reply(line.time_ms),
            "session.resume" => self.runs.begin(line, recorder),
            "session.shutdown" => self.runs.end(line, &mut self.threads, recorder),
            "session.model_change" if line.agent_id.is_empty() => {
                self.model = clean::model(&line.data.get("newModel").text());
            }
            // Whether a usage record repeats it is not known.
            "tool.execution_complete" if line.data.get("toolUsage").is_set() => {
                recorder.unknown_type("tool_usage");
            }
            // The trace of a request made on the side. Only a compaction's is known to be counted.
            "model.model_call_success" if !self.is_compacting => recorder.unknown_type(kind),
            _ if kind.starts_with("model.") => {}
            // These repeat requests that are counted singly.
            "assistant.message" | "session.usage_checkpoint" => {}
            _ if kind.contains(".fusion_") && self.runs.has_records() => {}
            // These quote what tools were given and gave.
            _ if ["tool.", "hook.", "permission.", "external_tool."]
                .iter()
                .any(|family| kind.starts_with(family)) => {}
            // There are scores of events, and each release adds some.
            _ if kind.is_empty() || kind.contains("usage") || has_usage(line.data) => {
                recorder.unknown_type(kind);
            }
            _ => {}
        }
    }

    fn request(
        &mut self,
        kind: &str,
        usage: Raw<'_>,
        line: &Line<'_>,
        recorder: &mut Recorder<'_>,
    ) {
        let Some(counts) = Counts::of(usage) else { return recorder.unknown_type(kind) };
        let [model, duration, is_own, provider, stop, effort, lifetime, accounting] = usage.pick([
            "model",
            "duration",
            "isByok",
            "modelProvider",
            "finishReason",
            "reasoningEffort",
            "cacheTtlSeconds",
            "accounting",
        ]);
        let (is_record, is_main) = (kind == "session.usage_record", line.agent_id.is_empty());
        let model = if model.is_set() { clean::model(&model.text()) } else { self.model.clone() };
        let own_provider = match &*provider.text() {
            _ if !is_record => self.own_provider.clone(),
            _ if !is_own.is_true() => None,
            "azure_openai" => Some("azure".into()),
            "other" => Some(Word::default()),
            provider => Some(clean::keyword(provider)),
        };
        let mut tokens = counts.tokens();
        if lifetime.count() == Some(3600) {
            tokens.cache_write_1h = std::mem::take(&mut tokens.cache_write_5m);
        }
        // A subagent's accounts are kept under an id that is no session's.
        let made_by = accounting.get("sourceSessionId").text();
        recorder.request(Usage {
            id: &line.id,
            time_ms: line.time_ms,
            started_ms: duration.count().map(|it| line.time_ms.saturating_sub_unsigned(it)),
            model: &model,
            provider: own_provider.as_deref().unwrap_or(GITHUB),
            tokens,
            reasoning: usage.get("reasoningTokens").count(),
            stop_reason: &stop.text(),
            effort: &effort.text(),
            is_copy: line.is_copy,
            made_by: if line.is_copy && is_main { &made_by } else { "" },
            ..Usage::default()
        });
        if is_record && is_main {
            (self.model, self.own_provider) = (model, own_provider);
        }
    }

    /// What the session itself did.
    fn follow(&mut self, kind: &str, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let Line { time_ms, data, .. } = *line;
        match kind {
            "session.resume" => set_context(data.get("context"), recorder),
            "session.context_changed" => set_context(data, recorder),
            "user.message" if !line.agent_id.is_empty() => recorder.prompt(time_ms),
            "user.message" if matches!(&*data.get("source").text(), "" | "user") => {
                self.runs.note_prompt(time_ms);
                recorder.prompt(time_ms);
            }
            "tool.execution_start" => tool_asked(data, time_ms, recorder),
            "tool.execution_complete" => tool_ended(data, time_ms, recorder),
            "subagent.started" if data.get("executionMode").text() == "sync" => {
                self.launches.drain(..self.launches.len().saturating_sub(MAX_LAUNCHES));
                let parent = clean::id(&data.get("parentId").text());
                self.launches.push((clean::id(&line.agent_id), parent, time_ms));
            }
            "subagent.completed" | "subagent.failed" => self.subagent_ended(line, recorder),
            "session.compaction_complete" if data.get("success").is_true() => {
                let [trigger, before, after] =
                    data.pick(["trigger", "preCompactionTokens", "postCompactionTokens"]);
                recorder.compaction(time_ms, &trigger.text(), [before.count(), after.count()]);
            }
            "session.error" => failed(data, time_ms, recorder),
            _ => {}
        }
    }

    fn subagent_ended(&mut self, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        recorder.answered(line.time_ms, None);
        let id = clean::id(&line.agent_id);
        let Some(place) = self.launches.iter().position(|it| it.0 == id) else { return };
        let (_, parent, started_ms) = self.launches.remove(place);
        let [call, agent_type] = line.data.pick(["toolCallId", "agentName"]).map(Raw::text);
        self.threads.turn_to(&parent, ("", ""), started_ms, recorder);
        recorder.delegated(&call, (&id, &agent_type), [started_ms, line.time_ms]);
    }
}

fn has_usage(data: Raw<'_>) -> bool {
    ["\"usage\":", "\"inputTokens\":", "\"outputTokens\":", "put_tokens\":"]
        .iter()
        .any(|key| memmem::find(data.bytes(), key.as_bytes()).is_some())
}

fn set_context(context: Raw<'_>, recorder: &mut Recorder<'_>) {
    let [dir, branch, is_pending] = context.pick(["cwd", "branch", "pendingGitContext"]);
    if dir.is_set() && !is_pending.is_true() {
        recorder.set_directory(&dir.text());
        recorder.set_branch(&branch.text());
    }
}

fn tool_asked(call: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let [id, name, arguments, server, server_tool] =
        call.pick(["toolCallId", "toolName", "arguments", "mcpServerName", "mcpToolName"]);
    let name = match server.is_set() {
        true => format!("mcp__{}__{}", server.text(), server_tool.text()).into(),
        false => name.text(),
    };
    let input = match &*name {
        "bash" | "powershell" | "local_shell" => Input::Command(arguments.get("command")),
        // The tool asks for an absolute path.
        "view" => Input::Read(arguments.get("path"), ""),
        _ => Input::Other,
    };
    recorder.tool_asked(&id.text(), &name, time_ms, input);
}

/// A command that ran counts as a success. Older versions give its exit code only in its output.
fn tool_ended(call: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let [id, success, shell, result] =
        call.pick(["toolCallId", "success", "shellExecution", "result"]);
    let output = result.get("content").text();
    let ending = output.strip_suffix('>').and_then(|it| it.rsplit_once(" with exit code "));
    let has_failed = match shell.get("exitCode") {
        code if code.is_set() => code.count() != Some(0),
        _ => ending.is_some_and(|(_, code)| code.parse().is_ok_and(|code: i64| code != 0)),
    };
    let succeeded = success.is_true() && !has_failed;
    let result = Some(ResultSize::of_text(output.len()));
    recorder.tool_ended(&id.text(), time_ms, Some(succeeded), Some(output.len()), result);
}

fn failed(error: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
    let [kind, status] = error.pick(["errorType", "statusCode"]);
    let category = match &*kind.text() {
        "authentication" | "authorization" => Some("authentication_failed"),
        "rate_limit" => Some("rate_limit"),
        "quota" => Some("billing"),
        "context_limit" => Some("prompt_too_long"),
        // The others are not about a request.
        kind if kind != "query" && !status.is_set() => return,
        _ => None,
    };
    recorder.failure(time_ms, category, status.count());
}
