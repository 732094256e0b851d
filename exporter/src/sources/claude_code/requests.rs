//! Turns the records that hold usage into calls.

use tokenledger_proto::prompt_fingerprint;

use super::line::{Counts, Line, Message, Usage};
use super::parser::{Origin, Parser};
use crate::call::{
    Attribution, BilledIteration, Call, IdCandidate, IdPriority, Reply, Route, Timing, Tokens,
};
use crate::sources::clean;
use crate::sources::json::Raw;

/// Gateways that reuse one message id use short ones, such as `msg_1`.
const MIN_DISTINCTIVE_ID: usize = 16;
/// The agent id of a side question, whose file replays messages of its session.
const SIDE_QUESTION: &str = "aside_question";

impl Parser<'_> {
    pub(super) fn assistant(&mut self, line: &Line<'_>, origin: Origin) {
        let model = line.message.model.text();
        self.announce(line, &origin);
        if model == "<synthetic>" {
            self.synthetic(line, &origin);
        } else if let Some(mut call) = self.call(line, &model, origin) {
            self.reply(line, &mut call);
            self.found.calls.add(call);
        }
    }

    /// A `progress` record can wrap a subagent's reply, which its own file may also hold.
    pub(super) fn progress(&mut self, outer: &Line<'_>, origin: Origin) {
        let Ok(inner) = Line::parse(outer.data.get("message").bytes()) else { return };
        let model = inner.message.model.text();
        if inner.kind.text() != "assistant" || model == "<synthetic>" {
            return;
        }
        let line = Line {
            agent_id: outer.data.get("agentId"),
            is_sidechain: Raw::TRUE,
            cwd: outer.cwd,
            branch: outer.branch,
            version: outer.version,
            entry_point: outer.entry_point,
            ..inner
        };
        let time = line.timestamp.time().unwrap_or(origin.time);
        if let Some(call) = self.call(&line, &model, Origin { time, is_copy: true, ..origin }) {
            self.found.calls.add(call);
        }
    }

    /// A compaction is two `model_call` records: one names the model, a later one has the usage.
    pub(super) fn model_call(&mut self, line: &Line<'_>, origin: Origin) {
        let (sent, came) = (line.attachment_sent, line.attachment_came);
        if sent.is_set() {
            self.state.clock.note_cause(Some(origin.time));
            self.state.called_model = clean::model(&sent.get("model").text());
            self.state.called_effort =
                clean::keyword(&sent.get("output_config").get("effort").text());
        }
        let Ok(message) = Message::parse(came.bytes()) else { return };
        let model = match message.model.text() {
            model if model.is_empty() => self.state.called_model.clone().into(),
            model => model,
        };
        // The client files these under a made-up agent, but they belong to the session itself.
        let line = Line {
            message,
            request_id: came.get("requestId"),
            is_sidechain: Raw::default(),
            agent_id: Raw::default(),
            ..*line
        };
        if let Some(mut call) = self.call(&line, &model, origin) {
            self.state.clock.time(&mut call);
            call.reply.effort.clone_from(&self.state.called_effort);
            self.found.calls.add(call);
        }
    }

    fn call(&self, line: &Line<'_>, model: &str, origin: Origin) -> Option<Call> {
        let usage = line.message.usage.as_ref()?;
        let tokens = tokens(&usage.counts);
        let request_id = clean::id(line.request_id.text().trim());
        let message_id = distinctive(&line.message.id.text());
        if request_id.is_empty() && message_id.is_empty() && tokens.total() == 0 {
            // A zeroed copy with no id cannot be matched with its original, and adds nothing.
            return None;
        }
        let fingerprint = request_id.is_empty().then(|| {
            let Tokens { input, cache_read, .. } = tokens;
            prompt_fingerprint(&origin.session_id, model, input, cache_read, tokens.cache_write())
        });
        let time = origin.time;
        let attribution = self.attribution(line, origin);
        let priority = match (attribution.is_subagent, request_id.is_empty()) {
            (false, false) => IdPriority::Main,
            (false, true) => IdPriority::MainWithoutId,
            (true, false) if attribution.agent_id.starts_with(SIDE_QUESTION) => {
                IdPriority::SideQuestion
            }
            (true, false) => IdPriority::Sidechain,
            (true, true) => IdPriority::SidechainWithoutId,
        };
        let reply = Reply {
            fingerprint,
            is_main: !attribution.is_subagent,
            model: clean::model(model),
            tokens,
            thinking_tokens: usage.thinking.count(),
            web_searches: usage.web_searches.count(),
            web_fetches: usage.web_fetches.count(),
            stop_reason: clean::keyword(&line.message.stop_reason.text()),
            speed: clean::keyword(&usage.speed.text()),
            region: clean::keyword(&usage.region.text().to_ascii_lowercase()),
            service_tier: clean::keyword(&usage.service_tier.text()),
            effort: clean::keyword(&line.effort.text()),
            iterations: billed_iterations(usage, model, &line.requested_model.text()),
        };
        let candidate = IdCandidate { priority, request_id };
        let time_ms = time.as_millisecond();
        let timing = Timing { ended_ms: time_ms, started_ms: None, prompted_ms: None };
        let route = Route::default();
        Some(Call { time_ms, timing, candidate, message_id, reply, attribution, route })
    }

    fn attribution(&self, line: &Line<'_>, origin: Origin) -> Attribution {
        let is_subagent = line.is_sidechain.is_true();
        let name = |raw: Raw<'_>| clean::name(&raw.text());
        let subagent_type = match name(line.subagent_type) {
            named if named.is_empty() && is_subagent => self.meta.agent_type.as_str().into(),
            named => named,
        };
        let mut attribution = Attribution {
            session_id: origin.session_id,
            is_copy: origin.is_copy || self.state.is_inheriting,
            entry_point: clean::keyword(&line.entry_point.text()),
            client_version: clean::keyword(&line.version.text()),
            is_subagent,
            agent_id: clean::id(&line.agent_id.text()),
            names_are_hashed: false,
            subagent_type,
            skill: name(line.skill),
            plugin: name(line.plugin),
            mcp_server: name(line.mcp_server),
            project: "".into(),
            branch: name(line.branch),
        };
        attribution.apply_privacy(&self.options.names);
        attribution.project = self.project(line);
        attribution
    }
}

/// The message id if it can identify a request, else nothing.
fn distinctive(id: &str) -> String {
    let is_placeholder = id.ends_with("000000000000") && !id.contains(|c| matches!(c, '1'..='9'));
    if id.len() < MIN_DISTINCTIVE_ID || is_placeholder { String::new() } else { clean::id(id) }
}

fn tokens(counts: &Counts<'_>) -> Tokens {
    let count = |raw: Raw<'_>| raw.count().unwrap_or(0);
    let (split_5m, split_1h) = (count(counts.cache_write_5m), count(counts.cache_write_1h));
    // The total stands: a fork's zeroed copy keeps its split, and some APIs send no split.
    let cache_write = counts.cache_write.count().unwrap_or(split_5m.saturating_add(split_1h));
    let cache_write_1h = split_1h.min(cache_write);
    Tokens {
        input: count(counts.input),
        output: count(counts.output),
        cache_read: count(counts.cache_read),
        cache_write_5m: cache_write - cache_write_1h,
        cache_write_1h,
    }
}

/// The entries of `usage.iterations` that are billed on top of the top-level counts.
fn billed_iterations(usage: &Usage<'_>, model: &str, requested: &str) -> Vec<BilledIteration> {
    let entries = &usage.iterations;
    let fallback = entries.iter().rposition(|entry| entry.kind.text() == "fallback_message");
    let mut billed = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        let own_model = entry.model.text();
        let was_declined = fallback.is_some_and(|served| {
            position < served && (own_model.is_empty() || own_model != entries[served].model.text())
        });
        let (kind, default_model) = match &*entry.kind.text() {
            "advisor_message" => ("advisor", model),
            "compaction" => ("compaction", model),
            "message" | "fallback_message" if was_declined => {
                ("declined", if requested.is_empty() { model } else { requested })
            }
            _ => continue,
        };
        let tokens = tokens(&entry.counts);
        let is_billed = if kind == "declined" { tokens.output > 0 } else { tokens.total() > 0 };
        if is_billed {
            let model = clean::model(if own_model.is_empty() { default_model } else { &own_model });
            billed.push(BilledIteration { kind: kind.into(), model, tokens });
        }
    }
    billed
}
