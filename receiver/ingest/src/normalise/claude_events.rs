//! Claude Code's own log events.

use std::borrow::Cow;

use jiff::Timestamp;
use tokenledger_proto::{Value, cloud_provider, prompt_fingerprint};
use tokenledger_rows::{
    Batch, Counts, ErrorRow, Pricing, RequestRow, Source, TelemetrySide, ToolRow,
};
use xxhash_rust::xxh3::xxh3_64;

use super::checks::{self, label, milliseconds, token_attribute};
use super::runs::Runs;
use super::{Context, Handled, Outcome, Rejection, calls, timeline};
use crate::otlp::{Attributes, Log};

pub(super) const PREFIX: &str = "claude_code.";

/// Other programs log an `api_error` too. Claude Code's service name can be changed, and a
/// Collector may drop bodies, so any one sign will do.
pub(super) fn is_own(resource: &Attributes<'_>, log: &Log<'_>) -> bool {
    let service = resource.text("service.name");
    service.is_empty()
        || service.starts_with("claude")
        || [&log.body, &log.event_name, log.attributes.text("event.name")]
            .iter()
            .any(|name| name.starts_with(PREFIX))
        || log.attributes.get("event.sequence").is_some()
}

pub(super) fn store(
    context: Context<'_>,
    name: &str,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    match name.strip_prefix(PREFIX).unwrap_or(name) {
        _ if !is_own(context.resource, log) => Ok(Handled::Ignored),
        "api_request" => api_request(context, log, batch, runs).map(|()| Handled::Stored),
        "api_error" => api_error(context, log, batch),
        "tool_result" => tool_call(context, log, true, batch),
        "tool_decision" => tool_call(context, log, false, batch),
        _ => Ok(Handled::Ignored),
    }
}

fn id<'a>(
    context: Context<'_>,
    log: &'a Log<'_>,
    key: &str,
    time: Timestamp,
) -> Result<Cow<'a, str>, Rejection> {
    context.id(key, log.attributes.text(key), time)
}

/// Tells apart events that have no id of their own, and stays the same when one is resent. The
/// sequence number alone will not do, since it restarts when a session is resumed.
fn event_hash(log: &Log<'_>) -> u64 {
    let sequence = log.attributes.get("event.sequence").and_then(Value::as_count);
    let stamp = log.attributes.text("event.timestamp");
    xxh3_64(format!("{}/{stamp}/{}", log.time, sequence.unwrap_or(0)).as_bytes())
}

fn counts(attributes: &Attributes<'_>) -> Result<Counts, Rejection> {
    let count = |key| token_attribute(attributes, key);
    let (input, output) = (count("input_tokens")?, count("output_tokens")?);
    if input.is_none() && output.is_none() {
        return Err("an api_request has no token counts".into());
    }
    let hour = count("cache_creation_1h_tokens")?.unwrap_or(0);
    let split = hour + count("cache_creation_5m_tokens")?.unwrap_or(0);
    // The total stands, and whatever the split leaves out is a five-minute write.
    let written = count("cache_creation_tokens")?.unwrap_or(split);
    Ok(Counts {
        input: input.unwrap_or(0),
        output: output.unwrap_or(0),
        cache_read: count("cache_read_tokens")?.unwrap_or(0),
        cache_write_5m: written.saturating_sub(hour),
        cache_write_1h: hour.min(written),
    })
}

fn api_request(
    context: Context<'_>,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Result<(), Rejection> {
    let attributes = &log.attributes;
    let time = context.log_time(log)?;
    let (session_id, counts) = (&*id(context, log, "session.id", time)?, counts(attributes)?);
    let given = id(context, log, "request_id", time)?;
    let fingerprint;
    let (request_id, call) = match &*given {
        "" => {
            let written = counts.cache_write_5m + counts.cache_write_1h;
            let model = attributes.text("model");
            fingerprint = prompt_fingerprint(
                session_id,
                model,
                counts.input.into(),
                counts.cache_read.into(),
                written.into(),
            );
            (fingerprint.as_str(), Some(event_hash(log)))
        }
        id => (id, None),
    };
    let number = |key| attributes.get(key).and_then(Value::as_number);
    let cost_usd = number("cost_usd").or_else(|| Some(number("cost_usd_micros")? / 1e6));
    let query_source = attributes.text("query_source");
    let agent_type = match attributes.text("agent.name") {
        "" => query_source
            .strip_prefix("agent:")
            .and_then(|rest| rest.rsplit(':').next())
            .unwrap_or_default(),
        name => name,
    };
    let mut attribution = runs.attributor.read(context, attributes)?;
    if let Some(provider) = cloud_provider(attributes.text("anthropic.provider")) {
        attribution.dimensions.insert("provider", provider.into());
        attribution.rank += 1;
    }
    runs.note_session(session_id, time, &attribution);
    runs.note_call(time, &attribution);
    let account = &runs.whose.note_event(context, (session_id, time), attributes);
    calls::supersede(context, log.ids, time, batch);

    let side = TelemetrySide {
        attribution,
        account,
        token_details: Vec::new(),
        call,
        session_id,
        model: checks::model(attributes.text("model")),
        counts,
        pricing: Pricing { fast: attributes.text("speed") == "fast", ..Pricing::default() },
        agent_id: label(attributes.text("agent_id")),
        agent_type: context.name(agent_type),
        skill: context.name(attributes.text("skill.name")),
        plugin: context.name(attributes.text("plugin.name")),
        mcp_server: context.name(attributes.text("mcp_server.name")),
        query_source: label(without_chosen_names(query_source)),
        status: label(attributes.text("request_status")),
        cache_miss_cause: label(attributes.text("cache_miss_cause")),
        duration_ms: milliseconds(attributes, "duration_ms"),
        ttft_ms: milliseconds(attributes, "ttft_ms"),
        cost_nanos: cost_usd.and_then(checks::nano_dollars),
    };
    let mut row = RequestRow::from_telemetry(context.owner, request_id, time, side);
    row.effort = label(attributes.text("effort"));
    row.client_version = label(context.resource.text("service.version"));
    batch.push(&row);
    Ok(())
}

/// A query source can end with the name of a custom agent or output style.
fn without_chosen_names(query_source: &str) -> &str {
    match query_source.split_once(':') {
        Some(("agent", rest)) if rest.starts_with("builtin") => query_source,
        Some(("agent", _)) => "agent:custom",
        Some((source, _)) => source,
        None => query_source,
    }
}

fn api_error(context: Context<'_>, log: &Log<'_>, batch: &mut Batch) -> Outcome {
    let attributes = &log.attributes;
    let time = context.log_time(log)?;
    let session_id = &*id(context, log, "session.id", time)?;
    let request_id = &*id(context, log, "request_id", time)?;
    let status = attributes.get("status_code").and_then(Value::as_count);
    let key = if request_id.is_empty() {
        format!("{session_id}/{:x}", event_hash(log))
    } else {
        request_id.to_owned()
    };
    let row = ErrorRow::new(context.owner, key, time);
    let row =
        ErrorRow { request_id: request_id.into(), model: attributes.text("model").into(), ..row };
    store_failure(context, row, session_id, (status, attributes.text("error")), batch)
}

/// Completes telemetry's report of an error. A client reports only one that it did not retry.
pub(super) fn store_failure(
    context: Context<'_>,
    row: ErrorRow,
    session_id: &str,
    (status, text): (Option<u64>, &str),
    batch: &mut Batch,
) -> Outcome {
    let status = status.filter(|status| *status < 1000);
    let row = ErrorRow {
        origin: context.owner.claim_on(session_id),
        sources: Source::Telemetry as u8,
        o_category: error_category(status, text).into(),
        status_code: status.map(|status| status as u16),
        is_final: true,
        ..row
    };
    context.keep(row, batch)
}

/// The error's text is read here, and goes no further.
fn error_category(status: Option<u64>, text: &str) -> &'static str {
    let text = checks::short(text).to_lowercase();
    match status {
        _ if text.contains("prompt is too long") => "prompt_too_long",
        _ if text.contains("credit balance") => "billing",
        Some(429) => "rate_limit",
        Some(529) => "overloaded",
        Some(401 | 403) => "authentication_failed",
        Some(402) => "billing",
        Some(400..500) => "invalid_request",
        _ if text.contains("overloaded") => "overloaded",
        Some(500..) => "server_error",
        _ if text.contains("connect") || text.contains("timed out") => "connection",
        _ => "other",
    }
}

fn tool_call(context: Context<'_>, log: &Log<'_>, is_result: bool, batch: &mut Batch) -> Outcome {
    let attributes = &log.attributes;
    let duration_ms = milliseconds(attributes, "duration_ms");
    let decision = attributes.get("decision").or_else(|| attributes.get("decision_type"));
    let decision = decision.and_then(Value::as_text).unwrap_or_default();
    let own_id;
    let call_id = match checks::id("tool_use_id", attributes.text("tool_use_id"))? {
        // Older clients send no id, so an accepted call is known by its result alone.
        "" if !is_result && decision == "accept" => return Ok(Handled::Stored),
        "" => {
            own_id = format!("~{:x}", event_hash(log));
            &own_id
        }
        id => id,
    };
    // A result is stamped at the call's end.
    let time = context.log_time(log)?;
    let reported = time.as_millisecond();
    let began = reported - i64::from(duration_ms.unwrap_or(0));
    // The greatest name wins a merge, and this stand-in must lose to the transcript's `mcp__...`.
    let tool = Some(attributes.text("tool_name")).filter(|name| *name != "mcp_tool");
    let row = ToolRow {
        sources: Source::Telemetry as u8,
        tool: tool.unwrap_or("mcp").into(),
        agent_id: attributes.text("agent_id").into(),
        decision: decision.into(),
        decided_by: attributes.text(if is_result { "decision_source" } else { "source" }).into(),
        outcome: ToolRow::outcome(attributes.get("success").and_then(Value::as_bool)),
        o_ended: if is_result || decision == "reject" { reported } else { 0 },
        o_duration_ms: duration_ms.unwrap_or(ToolRow::UNKNOWN),
        o_result_bytes: timeline::size(
            attributes.get("tool_result_size_bytes").and_then(Value::as_count),
        ),
        ..ToolRow::new(context.owner, &id(context, log, "session.id", time)?, call_id, began)
    };
    context.keep(row, batch)
}
