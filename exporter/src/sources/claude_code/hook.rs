//! Turns a Claude-shaped hook payload into records, by the rules that a transcript is read with.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::Record;
use tokenledger_proto::attribution::{Dimension, private_form};
use tokenledger_proto::records::{SessionMark, Subagent, ToolCall};

use super::line::Input;
use super::tools::{Purpose, bytes_read, launch};
use crate::sources::clean;
use crate::sources::json::{Raw, Scanner};
use crate::sources::recover;
use crate::{Batch, Checkout, Options, Outbox};

/// The harness whose `PostToolUse` also follows a call that failed.
const CODEX: &str = "codex";

/// What a hook's command knows besides its payload.
pub struct Hook<'a> {
    pub options: &'a Options,
    pub harness: &'a str,
    pub run_id: &'a str,
    pub now: Timestamp,
}

/// The fields that we read. Everything else is skipped.
#[derive(Default)]
struct Payload<'a> {
    event: Raw<'a>,
    session_id: Raw<'a>,
    timestamp: Raw<'a>,
    cwd: Raw<'a>,
    source: Raw<'a>,
    prompt: Raw<'a>,
    agent_id: Raw<'a>,
    agent_type: Raw<'a>,
    parent_agent_id: Raw<'a>,
    tool: Raw<'a>,
    call_id: Raw<'a>,
    input: Input<'a>,
    response: Raw<'a>,
    duration_ms: Raw<'a>,
}

impl<'a> Payload<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut payload = Self::default();
        let read = Scanner::new(recover::trim(bytes), 0).object(|scanner, key| {
            scanner.keep(match key {
                b"hook_event_name" => &mut payload.event,
                b"session_id" => &mut payload.session_id,
                b"timestamp" => &mut payload.timestamp,
                b"cwd" => &mut payload.cwd,
                b"source" => &mut payload.source,
                b"prompt" => &mut payload.prompt,
                b"agent_id" => &mut payload.agent_id,
                b"agent_type" => &mut payload.agent_type,
                b"parent_agent_id" => &mut payload.parent_agent_id,
                b"tool_name" => &mut payload.tool,
                b"tool_use_id" => &mut payload.call_id,
                b"tool_input" => return payload.input.read(scanner),
                b"tool_response" => &mut payload.response,
                b"duration_ms" => &mut payload.duration_ms,
                _ => return scanner.skip(),
            })
        });
        read.ok().map(|()| payload)
    }

    /// A subagent is prompted by its parent, and its end is announced as a prompt.
    fn is_from_user(&self) -> bool {
        !self.agent_id.is_set() && !self.prompt.bytes().starts_with(b"\"<task-notification>")
    }
}

impl Hook<'_> {
    /// Queues what `payload` says. It waits for neither the network nor the disk.
    pub fn record(&self, payload: &[u8]) -> Result<()> {
        let Options { dir, machine, .. } = self.options;
        Outbox::new(dir)
            .push_unsynced(machine, &self.records(payload)?)
            .with_context(|| format!("cannot queue the event in {}", dir.display()))
    }

    fn records(&self, payload: &[u8]) -> Result<Batch> {
        let Some(payload) = Payload::parse(payload) else { bail!("the input is not JSON") };
        let (event, session_id) = (payload.event.text(), clean::id(&payload.session_id.text()));
        ensure!(!event.is_empty(), "the input has no hook_event_name");
        ensure!(!session_id.is_empty(), "the input has no session_id");
        let time = payload.timestamp.time().unwrap_or(self.now);
        let mut batch = Batch::default();
        let mark = match &*event {
            "SessionStart" if payload.source.text() != "compact" => "start",
            "UserPromptSubmit" if payload.is_from_user() => "prompt",
            "Stop" | "StopFailure" | "Interrupt" if !payload.agent_id.is_set() => "stop",
            "SessionEnd" => "end",
            "PreToolUse" | "PostToolUse" | "PostToolUseFailure" => {
                self.tool_call(&payload, session_id, time, &mut batch);
                return Ok(batch);
            }
            // A compaction ends with the stop of an agent that has no type.
            "SubagentStart" | "SubagentStop"
                if payload.agent_id.is_set() && payload.agent_type.bytes() != b"\"\"" =>
            {
                batch.add(&Subagent {
                    session_id,
                    seen_in: "hook".to_owned(),
                    agent_id: clean::id(&payload.agent_id.text()),
                    agent_type: self.name(&payload.agent_type.text()),
                    parent_agent_id: clean::id(&payload.parent_agent_id.text()),
                    is_finished: event == "SubagentStop",
                    ..Subagent::at(time)
                });
                return Ok(batch);
            }
            _ => return Ok(batch),
        };
        let Options { names, machine_id, .. } = self.options;
        batch.add(&SessionMark {
            time,
            session_id,
            mark: mark.to_owned(),
            harness: clean::keyword(self.harness).into(),
            project: self.name(&Checkout::of(Path::new(&*payload.cwd.text()), machine_id).name),
            run_id: private_form(names, self.run_id, Dimension::RunId.is_chosen(self.run_id)),
        });
        Ok(batch)
    }

    fn tool_call(&self, payload: &Payload, session_id: String, time: Timestamp, batch: &mut Batch) {
        let Options { names, commands, .. } = self.options;
        let (event, tool) = (payload.event.text(), clean::tool(&payload.tool.text()));
        let has_ended = event != "PreToolUse";
        let call_id = match clean::id(&payload.call_id.text()) {
            // With no id the two ends cannot be paired, so the call is known by its result alone.
            id if id.is_empty() && !has_ended => return,
            id if id.is_empty() => format!("~{:016x}", fastrand::u64(..)),
            id => id,
        };
        let duration_ms = payload.duration_ms.count().filter(|ms| has_ended && *ms < 1 << 31);
        let ran = SignedDuration::from_millis(duration_ms.unwrap_or(0) as i64);
        let Purpose { is_test, programs, file_id } =
            Purpose::of(&tool, &payload.input, commands, self.options);
        let call = ToolCall {
            session_id,
            call_id,
            tool: names.tool(&tool),
            agent_id: clean::id(&payload.agent_id.text()),
            from_hook: true,
            ended_at: has_ended.then_some(time),
            duration_ms,
            outcome: self.outcome(payload).to_owned(),
            is_test,
            programs,
            file_bytes: (!file_id.is_empty()).then(|| size_read(payload.response)).flatten(),
            file_id,
            ..ToolCall::at(time.checked_sub(ran).unwrap_or(time))
        };
        batch.add(&call);
        if matches!(&*tool, "Agent" | "Task") && payload.response.get("agentId").is_set() {
            let agent_type = self.name(&payload.input.agent_type.text());
            batch.add(&launch(call, agent_type, payload.response));
        }
    }

    fn outcome(&self, payload: &Payload) -> &'static str {
        match &*payload.event.text() {
            "PostToolUseFailure" => "failure",
            "PostToolUse" if self.harness != CODEX => "success",
            _ => "",
        }
    }

    fn name(&self, chosen: &str) -> String {
        self.options.names.name(&clean::name(chosen))
    }
}

fn size_read(response: Raw<'_>) -> Option<u64> {
    match response.get("file").get("content") {
        content if content.is_set() => Some(content.text().len() as u64),
        _ => bytes_read(response),
    }
}
