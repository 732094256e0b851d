//! An assistant's message, which is the same JSON in the database and in the older files.

use super::NAME;
use crate::call::Tokens;
use crate::sources::json::Raw;
use crate::sources::recorder::{Input, Recorder, Thread, Usage, made_up_id};
use crate::sources::result_size::ResultSize;

/// Ends a walk up sessions whose parents go in a circle.
const MAX_DEPTH: usize = 100;
/// That of a tool's state in a message of version 2. In a part, it covers the state's members.
pub(super) const KEPT_DEPTH: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Session {
    pub(super) id: String,
    /// Set for a subagent, and not for a fork.
    pub(super) parent: String,
    pub(super) directory: String,
    pub(super) version: String,
    pub(super) created_ms: i64,
}

pub(super) struct Message<'a> {
    pub(super) role: Raw<'a>,
    /// The user's message that it answers.
    pub(super) prompt_id: Raw<'a>,
    pub(super) created_ms: Option<i64>,
    completed_ms: Option<i64>,
    model: Raw<'a>,
    provider: Raw<'a>,
    agent: Raw<'a>,
    effort: Raw<'a>,
    finish: Raw<'a>,
    tokens: Raw<'a>,
    error: Raw<'a>,
    cwd: Raw<'a>,
    is_compaction: bool,
    /// Version 2 keeps the parts here, and always has reasoning apart from the output.
    content: Raw<'a>,
    is_version_2: bool,
}

impl<'a> Message<'a> {
    pub(super) fn of(data: Raw<'a>) -> Self {
        let [
            role,
            prompt_id,
            time,
            model_id,
            provider,
            model,
            agent,
            mode,
            effort,
            finish,
            tokens,
            error,
            path,
            summary,
            content,
        ] = data.pick([
            "role",
            "parentID",
            "time",
            "modelID",
            "providerID",
            "model",
            "agent",
            "mode",
            "variant",
            "finish",
            "tokens",
            "error",
            "path",
            "summary",
            "content",
        ]);
        let [created_ms, completed_ms] = time.pick(["created", "completed"]).map(Raw::time_ms);
        let [inner_id, inner_provider] = model.pick(["id", "providerID"]);
        let either = |one: Raw<'a>, other| if one.is_set() { one } else { other };
        Self {
            role,
            prompt_id,
            created_ms,
            completed_ms,
            model: either(model_id, inner_id),
            provider: either(provider, inner_provider),
            agent: either(agent, mode),
            effort,
            finish,
            tokens,
            error,
            cwd: path.get("cwd"),
            is_compaction: summary.is_true(),
            content,
            is_version_2: false,
        }
    }

    /// A compaction has no time of completion: its usage says that it is over.
    pub(super) fn in_version_2(self, kind: &str) -> Self {
        let is_compaction = kind == "compaction";
        let over = self.created_ms.filter(|_| is_compaction && self.tokens.is_set());
        Self { is_compaction, completed_ms: self.completed_ms.or(over), is_version_2: true, ..self }
    }

    /// Until then its counts can change, and with them what tells it from other requests.
    pub(super) fn is_complete(&self) -> bool {
        self.completed_ms.is_some()
    }

    /// `find` gives a session by its id. `prompt_ms` is for the first answer to a prompt.
    pub(super) fn record(
        &self,
        (session, find): (&Session, impl Fn(&str) -> Option<Session>),
        (parts, prompt_ms): (&[Vec<u8>], Option<i64>),
        recorder: &mut Recorder<'_>,
    ) {
        let (Some(created_ms), Some(completed_ms)) = (self.created_ms, self.completed_ms) else {
            return;
        };
        self.enter(session, find, recorder);
        // A fork copies each message under a new id, but with its time.
        let is_copy = created_ms < session.created_ms;
        let parts = parts.iter().filter_map(|part| Raw::whole(part).ok());
        let (mut steps, mut tools) = (Vec::new(), Vec::new());
        for part in parts.chain(self.content.items()) {
            let [kind, tokens] = part.pick(["type", "tokens"]);
            match &*kind.text() {
                "step-finish" => steps.push(tokens),
                "tool" if !is_copy => tools.push(Tool::of(part)),
                _ => {}
            }
        }
        // Early versions made many requests for one message, which has only the last one's counts.
        if steps.len() < 2 {
            steps = vec![self.tokens];
        }
        prompt_ms.into_iter().filter(|_| !is_copy).for_each(|time| recorder.prompt(time));
        // The message is complete only once its tools are.
        let ended_ms =
            tools.iter().filter_map(|tool| tool.started_ms).min().unwrap_or(completed_ms);
        for tokens in steps {
            self.request(tokens, [created_ms, ended_ms], is_copy, recorder);
        }
        if is_copy {
            return;
        }
        let cwd = self.cwd.text();
        tools.iter().for_each(|tool| tool.record(&cwd, [ended_ms, completed_ms], recorder));
        let [error, details] = self.error.pick(["name", "data"]);
        match &*error.text() {
            "" if self.is_compaction => recorder.compaction(completed_ms, "", [None, None]),
            "" | "MessageAbortedError" => {}
            "ContextOverflowError" => recorder.failure(completed_ms, Some("prompt_too_long"), None),
            "ProviderAuthError" => {
                recorder.failure(completed_ms, Some("authentication_failed"), None)
            }
            _ => recorder.failure(completed_ms, None, details.get("statusCode").count()),
        }
        if self.finish.text() != "tool-calls" {
            recorder.answered(completed_ms, None);
        }
    }

    fn enter(
        &self,
        session: &Session,
        find: impl Fn(&str) -> Option<Session>,
        recorder: &mut Recorder<'_>,
    ) {
        let above = |id: &String| Some(find(id)?.parent).filter(|parent| !parent.is_empty());
        let parent = Some(session.parent.clone()).filter(|parent| !parent.is_empty());
        let root = std::iter::successors(parent, above).take(MAX_DEPTH).last();
        recorder.switch(Thread::default());
        recorder.begin(root.as_ref().unwrap_or(&session.id), session.created_ms);
        if root.is_some() {
            recorder.begin_subagent(&session.id, &session.parent, &self.agent.text());
        }
        recorder.set_directory(&session.directory);
        recorder.set_directory(&self.cwd.text());
        recorder.set_client(&session.version, "");
    }

    fn request(&self, tokens: Raw<'_>, span: [i64; 2], is_copy: bool, recorder: &mut Recorder<'_>) {
        let [total, input, output, reasoning, cache] =
            tokens.pick(["total", "input", "output", "reasoning", "cache"]);
        if input.count().is_none() && output.count().is_none() {
            if tokens.is_set() || !self.error.is_set() {
                recorder.unknown_type("tokens");
            }
            return;
        }
        let [read, written] = cache.pick(["read", "write"]);
        let counts = [input, output, reasoning, read, written].map(|it| it.count().unwrap_or(0));
        let [input, output, reasoning, read, written] = counts;
        // Before 1.3.16 the output had the reasoning in it, which only the total shows.
        let is_apart = self.is_version_2
            || total.count() == Some(counts.into_iter().fold(0, u64::saturating_add))
            || reasoning > output;
        let output = if is_apart { output.saturating_add(reasoning) } else { output };
        let (model, provider) = (&self.model.text(), &self.provider.text());
        recorder.request(Usage {
            id: &made_up_id(NAME, format_args!("{}/{provider}/{model}/{counts:?}", span[0])),
            time_ms: span[0],
            started_ms: Some(span[0]),
            ended_ms: Some(span[1]),
            model,
            provider,
            tokens: Tokens::with_cache_apart(input, output, read, written),
            reasoning: Some(reasoning),
            stop_reason: &self.finish.text(),
            effort: &self.effort.text(),
            is_copy,
            ..Usage::default()
        });
    }
}

struct Tool<'a> {
    id: Raw<'a>,
    name: Raw<'a>,
    state: Raw<'a>,
    started_ms: Option<i64>,
    ended_ms: Option<i64>,
}

impl<'a> Tool<'a> {
    fn of(part: Raw<'a>) -> Self {
        let [id, name, state, new_id, new_name, new_time] =
            part.pick(["callID", "tool", "state", "id", "name", "time"]);
        let ([id, name], times) = match id.is_set() {
            true => ([id, name], state.get("time").pick(["start", "end"])),
            false => ([new_id, new_name], new_time.pick(["ran", "completed"])),
        };
        let [started_ms, ended_ms] = times.map(Raw::time_ms);
        Self { id, name, state, started_ms, ended_ms }
    }

    /// `span` stands in for the times that it lacks.
    fn record(&self, cwd: &str, span: [i64; 2], recorder: &mut Recorder<'_>) {
        let [status, input, details, output, content] =
            self.state.pick(["status", "input", "metadata", "output", "content"]);
        let [command, path] = input.pick(["command", "filePath"]);
        let [exit_code, shown] = details.pick(["exit", "display"]);
        let (id, name) = (self.id.text(), self.name.text());
        let input = match &*name {
            "bash" | "shell" => Input::Command(command),
            "read" => Input::Read(path, cwd),
            _ => Input::Other,
        };
        recorder.tool_asked(&id, &name, self.started_ms.unwrap_or(span[0]), input);
        let succeeded = status.text() == "completed" && exit_code.count().unwrap_or(0) == 0;
        let bytes = Some(shown.get("text").text().len());
        let result = Some(ResultSize::of(if output.is_set() { output } else { content }));
        recorder.tool_ended(&id, self.ended_ms.unwrap_or(span[1]), Some(succeeded), bytes, result);
    }
}
