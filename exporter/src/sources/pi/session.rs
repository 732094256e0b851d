//! Follows one session through its entries. A fork begins with copies, which keep their times.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::NAME;
use crate::call::{Tokens, Word};
use crate::sources::clean;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Input, Recorder, Usage, made_up_id};
use crate::sources::result_size::ResultSize;

/// Kinds of entry that hold no usage.
const ROUTINE: [&str; 6] =
    ["context_edit", "custom", "custom_message", "label", "session", "session_info"];
/// The providers that can only be signed in to with a plan.
const PLANS: [&str; 4] =
    ["github-copilot", "google-antigravity", "google-gemini-cli", "openai-codex"];
const LONGEST_HEADER: u64 = 64 << 10;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Session {
    /// An entry from before this is a copy from another session.
    started_ms: Option<i64>,
    latest_ms: Option<i64>,
    parent_id: String,
    /// The latest, for the usage that names none.
    model: Word,
    provider: Word,
    effort: Word,
    /// A path may not be saved, so each pass reads it again.
    #[serde(skip)]
    dir: String,
}

impl Format for Session {
    const SENDER: &'static str = NAME;
    /// That of a tool call's arguments.
    const KEPT_DEPTH: usize = 5;

    fn open(&mut self, recorder: &mut Recorder<'_>) {
        if self.started_ms.is_some() {
            self.dir = dir_in_header(&recorder.transcript.path).unwrap_or_default();
        }
    }

    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        let entry = Raw::whole(line)?;
        let [kind, time, message, usage] = entry.pick(["type", "timestamp", "message", "usage"]);
        let (kind, time) = (kind.text(), recorder.time_of(time, self.latest_ms));
        self.latest_ms = Some(time);
        if self.started_ms.is_none() {
            self.begin(if kind == "session" { entry } else { Raw::default() }, recorder);
        }
        match &*kind {
            "message" => self.message(message, time, recorder),
            "model_change" => self.set_model(entry.pick(["provider", "modelId"])),
            "thinking_level_change" => {
                self.effort = clean::keyword(&entry.get("thinkingLevel").text());
            }
            "usage" => self.request(entry, time, recorder),
            "compaction" | "branch_summary" => {
                if usage.is_set() {
                    self.request(entry, time, recorder);
                }
                if kind == "compaction" && !self.is_copy(time) {
                    recorder.compaction(time, "", [entry.get("tokensBefore").count(), None]);
                }
            }
            kind if ROUTINE.contains(&kind) && !usage.is_set() => {}
            kind => recorder.unknown_type(kind),
        }
        Ok(())
    }
}

impl Session {
    fn begin(&mut self, header: Raw<'_>, recorder: &mut Recorder<'_>) {
        let [id, time, dir, parent] = header.pick(["id", "timestamp", "cwd", "parentSession"]);
        let (id, started_ms) = (id.text(), time.time_ms().unwrap_or(0));
        let path = recorder.transcript.path.to_string_lossy();
        recorder.begin(if id.is_empty() { session_named(&path) } else { &id }, started_ms);
        self.started_ms = Some(started_ms);
        self.parent_id = clean::id(session_named(&parent.text()));
        self.dir = dir.text().into();
        recorder.set_directory(&self.dir);
    }

    fn is_copy(&self, time_ms: i64) -> bool {
        Some(time_ms) < self.started_ms
    }

    fn set_model(&mut self, [provider, model]: [Raw<'_>; 2]) {
        self.provider = clean::keyword(&provider.text().to_ascii_lowercase());
        self.model = clean::model(&model.text());
    }

    fn message(&mut self, message: Raw<'_>, time: i64, recorder: &mut Recorder<'_>) {
        let [role, content, usage] = message.pick(["role", "content", "usage"]);
        let role = role.text();
        if role == "assistant" {
            self.set_model(message.pick(["provider", "model"]));
        }
        // A tool that asks a model tells its usage too.
        if role == "assistant" || usage.is_set() {
            self.request(message, time, recorder);
        }
        match &*role {
            _ if self.is_copy(time) => {}
            "user" => recorder.prompt(time),
            "assistant" => match &*message.get("stopReason").text() {
                "error" => {
                    recorder.failure(time, None, status(&message.get("errorMessage").text()))
                }
                // Its tool calls were never run.
                "aborted" => {}
                _ => content.items().into_iter().for_each(|it| self.tool_asked(it, time, recorder)),
            },
            "toolResult" => {
                let [id, is_error] = message.pick(["toolCallId", "isError"]);
                let bytes = content.items().iter().map(|it| it.get("text").text().len()).sum();
                let (succeeded, result) = (!is_error.is_true(), ResultSize::of(content));
                recorder.tool_ended(&id.text(), time, Some(succeeded), Some(bytes), Some(result));
            }
            _ => {}
        }
    }

    fn tool_asked(&self, part: Raw<'_>, time: i64, recorder: &mut Recorder<'_>) {
        let [kind, id, name, arguments] = part.pick(["type", "id", "name", "arguments"]);
        let input = match &*name.text() {
            _ if kind.text() != "toolCall" => return,
            "bash" | "powershell" => Input::Command(arguments.get("command")),
            "read" => Input::Read(arguments.get("path"), &self.dir),
            _ => Input::Other,
        };
        recorder.tool_asked(&id.text(), &name.text(), time, input);
    }

    /// `holder` is the message or the entry that has the usage.
    fn request(&self, holder: Raw<'_>, time_ms: i64, recorder: &mut Recorder<'_>) {
        let [usage, provider, model, answered_by, response, role, began, stop] = holder.pick([
            "usage",
            "provider",
            "model",
            "responseModel",
            "responseId",
            "role",
            "timestamp",
            "stopReason",
        ]);
        let names = ["input", "output", "cacheRead", "cacheWrite", "cacheWrite1h", "reasoning"];
        let counts = usage.pick(names).map(Raw::count);
        if counts[..2] == [None, None] {
            return recorder.unknown_type("usage");
        }
        let [input, output, read, written, for_an_hour, _] = counts.map(|it| it.unwrap_or(0));
        let cache_write_1h = for_an_hour.min(written);
        let tokens = Tokens::with_cache_apart(input, output, read, written - cache_write_1h);
        let model = [answered_by, model].into_iter().find(|it| it.is_set()).map(Raw::text);
        let provider =
            if provider.is_set() { provider.text() } else { self.provider.as_str().into() };
        let (is_copy, is_reply) = (self.is_copy(time_ms), role.text() == "assistant");
        if !is_copy {
            recorder.set_on_plan(PLANS.contains(&&*provider), time_ms);
        }
        // Migrating a file gives its entries new ids, and local servers repeat their response ids.
        let facts = format_args!("{time_ms}/{}/{input}/{output}/{read}/{written}", response.text());
        recorder.request(Usage {
            id: &made_up_id(NAME, facts),
            time_ms,
            // Only a reply says when it began. One that is after its end stands for unknown.
            started_ms: if is_reply { began.time_ms() } else { Some(i64::MAX) },
            model: model.as_deref().unwrap_or(&self.model),
            provider: &provider,
            tokens: Tokens { cache_write_1h, ..tokens },
            reasoning: counts[5],
            stop_reason: &stop.text(),
            effort: if is_reply { &self.effort } else { "" },
            is_copy,
            made_by: if is_copy { &self.parent_id } else { "" },
            ..Usage::default()
        });
    }
}

/// The id in a path that ends in `TIME_ID.jsonl`.
fn session_named(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".jsonl");
    name.split_once('_').map_or(name, |(_, id)| id)
}

fn dir_in_header(file: &Path) -> Option<String> {
    let mut header = Vec::new();
    BufReader::new(File::open(file).ok()?.take(LONGEST_HEADER))
        .read_until(b'\n', &mut header)
        .ok()?;
    Some(Raw::whole(&header).ok()?.get("cwd").text().into())
}

/// Providers' SDKs put the HTTP status among the first words of their errors.
fn status(error: &str) -> Option<u64> {
    let words = error.split_whitespace().take(5);
    let mut numbers = words.filter_map(|it| it.trim_matches(['(', ')', ':']).parse().ok());
    numbers.find(|number| (400..600).contains(number))
}
