//! Follows one thread through the lines of its rollout.

use serde::{Deserialize, Serialize};

use super::ancestors::Rollouts;
use super::copies::Copies;
use super::limits::Limits;
use super::line::{Family, Line};
use super::usage::Totals;
use super::{NAME, stem, thread_named, tools};
use crate::call::Word;
use crate::sources::clean;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Recorder, TURN_WITHOUT_USAGE};

/// Kinds of line that hold no usage.
const ROUTINE: [&str; 6] = [
    "dynamic_tools_updated",
    "inter_agent_communication",
    "inter_agent_communication_metadata",
    "realtime_item",
    "security_risk_score",
    "world_state",
];

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Rollout {
    /// Empty until the first line.
    pub(super) thread_id: String,
    pub(super) latest_ms: i64,
    pub(super) model: Word,
    pub(super) provider: Word,
    pub(super) effort: Word,
    pub(super) service_tier: Word,
    /// When the request began whose output has been seen, but not yet its usage.
    pub(super) answering_since_ms: Option<i64>,
    /// Once the turn has had output, whether it has had no usage.
    pub(super) lacks_usage: Option<bool>,
    pub(super) copies: Copies,
    pub(super) totals: Totals,
    pub(super) limits: Limits,
}

impl Format for Rollout {
    const SENDER: &'static str = NAME;
    const KEPT_DEPTH: usize = 2;

    fn open(&mut self, recorder: &mut Recorder<'_>) {
        recorder.know_file_as(stem(&recorder.transcript.path));
    }

    fn pause(&mut self, recorder: &mut Recorder<'_>) {
        self.limits.flush(recorder);
    }

    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        let line = Line::parse(line)?;
        let (kind, subtype) = (line.kind.text(), line.subtype.text());
        let known = Some(self.latest_ms).filter(|time| *time > 0);
        let time = recorder.time_of(line.timestamp, known);
        self.latest_ms = time;
        if self.thread_id.is_empty() {
            // Any later header is a copy of an ancestor's.
            self.begin(
                if kind == "session_meta" { line.payload } else { Raw::default() },
                recorder,
            );
        } else {
            self.copies.note_line(time);
        }
        if kind == "turn_context" || subtype == "task_started" {
            self.copies.note_turn(&line.turn_id.text(), &self.thread_id);
        }
        match (&*kind, &*subtype) {
            ("session_meta", _) => {
                self.copies.note_header(clean::id(&line.payload.get("id").text()), &self.thread_id);
            }
            ("turn_context", _) => self.turn_context(&line, recorder),
            ("token_usage_record", _) => self.record(&line, recorder),
            ("event_msg", "token_count") => self.token_count(&line, recorder),
            ("event_msg", "thread_settings_applied") => self.settings(line.payload),
            // There are scores of events, and each release adds some.
            ("event_msg", event) if line.usage.is_some() || event.starts_with("token_") => {
                recorder.unknown_type(event);
            }
            ("event_msg" | "response_item" | "compacted", _) if self.copies.is_copy() => {}
            ("event_msg", event) => self.event(event, &line, recorder),
            ("response_item", item) => self.item(item, &line, recorder),
            ("compacted", _) => recorder.compaction(time, "", [self.totals.last_prompt, None]),
            (kind, _) if ROUTINE.contains(&kind) => {}
            (kind, _) => recorder.unknown_type(kind),
        }
        Ok(())
    }
}

impl Rollout {
    fn begin(&mut self, header: Raw<'_>, recorder: &mut Recorder<'_>) {
        let [cwd, git, version, originator, provider, account] = header.pick([
            "cwd",
            "git",
            "cli_version",
            "originator",
            "model_provider",
            "creator_account_id",
        ]);
        let Family { mut id, base, parent, mut root, role } = Family::of(header);
        if id.is_empty() {
            id = thread_named(&recorder.transcript.path).into();
        }
        if root.is_empty() {
            root = match parent.as_str() {
                "" => id.clone(),
                parent => Rollouts::of(recorder).root_of(parent),
            };
        }
        recorder.begin(&root, self.latest_ms);
        if root != id {
            recorder.begin_subagent(&id, &parent, &role);
        }
        recorder.set_directory(&cwd.text());
        recorder.set_branch(&git.get("branch").text());
        recorder.set_client(&version.text(), &originator.text());
        recorder.set_account(&account.text());
        recorder.set_on_plan(!account.text().is_empty(), self.latest_ms);
        self.provider = clean::provider(&provider.text());
        self.thread_id = Some(clean::id(&id)).filter(|id| !id.is_empty()).unwrap_or("-".into());
        self.copies = Copies::new(clean::id(&base), self.latest_ms);
    }

    fn turn_context(&mut self, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let [cwd, effort] = line.payload.pick(["cwd", "effort"]);
        recorder.set_directory(&cwd.text());
        self.effort = clean::keyword(&effort.text());
        if line.model.is_set() {
            self.model = clean::model(&line.model.text());
        }
    }

    /// It is written when any setting changes, with all of them.
    fn settings(&mut self, event: Raw<'_>) {
        let [model, provider, tier] =
            event.get("thread_settings").pick(["model", "model_provider_id", "service_tier"]);
        if model.is_set() {
            self.model = clean::model(&model.text());
        }
        if provider.is_set() {
            self.provider = clean::provider(&provider.text());
        }
        self.service_tier = match &*tier.text() {
            "fast" => "priority".into(),
            tier => clean::keyword(tier),
        };
    }

    fn event(&mut self, event: &str, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        let time = self.latest_ms;
        match event {
            "task_started" | "user_message" => {
                self.end_turn(recorder);
                recorder.prompt(time);
            }
            "item_completed" => tools::completed(line.item, time, recorder),
            "exec_command_end" => {
                let [status, exit_code] = line.payload.pick(["status", "exit_code"]);
                tools::completed([line.call_id, status, exit_code], time, recorder);
            }
            "task_complete" => {
                let [duration, error] = line.payload.pick(["duration_ms", "error"]);
                if error.is_set() {
                    self.failed(error.get("codex_error_info"), recorder);
                    self.lacks_usage = None;
                }
                self.end_turn(recorder);
                recorder.answered(time, duration.count());
            }
            "turn_aborted" => {
                self.lacks_usage = None;
                recorder.answered(time, None);
            }
            _ => {}
        }
    }

    fn end_turn(&mut self, recorder: &mut Recorder<'_>) {
        self.answering_since_ms = None;
        if self.lacks_usage.take() == Some(true) {
            recorder.unknown_type(TURN_WITHOUT_USAGE);
        }
    }

    fn item(&mut self, item: &str, line: &Line<'_>, recorder: &mut Recorder<'_>) {
        if item.ends_with("_output") {
            return tools::answered(line, self.latest_ms, recorder);
        }
        if item.ends_with("_call") || item == "reasoning" || line.role.text() == "assistant" {
            self.answering_since_ms = self.answering_since_ms.or(recorder.cause_ms());
            self.lacks_usage.get_or_insert(true);
            if line.call_id.is_set() {
                tools::asked(item, line, self.latest_ms, recorder);
            }
        }
    }

    /// `cause` is a word, or an object with that word as its key.
    fn failed(&mut self, cause: Raw<'_>, recorder: &mut Recorder<'_>) {
        let (key, details) = cause.fields().pop().unwrap_or_default();
        let word = cause.text() + String::from_utf8_lossy(&key);
        let status = details.get("http_status_code").count();
        let category = match &*word {
            "usage_limit_exceeded" => {
                self.limits.hit(self.latest_ms, recorder);
                Some("rate_limit")
            }
            "context_window_exceeded" => Some("prompt_too_long"),
            "server_overloaded" => Some("overloaded"),
            "internal_server_error" => Some("server_error"),
            "unauthorized" => Some("authentication_failed"),
            "bad_request" => Some("invalid_request"),
            word if word.contains("connect") && status.is_none() => Some("connection"),
            _ => None,
        };
        recorder.failure(self.latest_ms, category, status);
    }
}
