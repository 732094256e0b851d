//! The records of our own exporter.

use tokenledger_proto::ledger::UPGRADE_THE_RECEIVER;
use tokenledger_proto::records::{
    ApiError, Compaction, CostSummary, Heartbeat, LimitHit, MeterReading, Note, Request,
    Retraction, SessionMark, SessionTicket, SessionTitle, SkippedLines, Subagent, ToolCall, Turn,
};
use tokenledger_proto::{Record, Value, otlp};
use tokenledger_rows::{
    Batch, Counts, EventRow, Owner, Pricing, RequestRow, Source, TranscriptSide,
};
use xxhash_rust::xxh3::xxh3_64;

use super::checks::{self, label, tokens};
use super::{Context, Handled, Outcome, Rejection, Sessions, timeline};
use crate::otlp::Log;

/// Far above any count, duration or time in milliseconds, and still exact as a float.
const MAX_NUMBER: f64 = 1e15;

pub(super) fn store(
    context: Context<'_>,
    name: &str,
    log: &Log<'_>,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Outcome {
    if context
        .resource
        .get(otlp::FORMAT)
        .and_then(Value::as_count)
        .is_some_and(|version| version > otlp::FORMAT_VERSION as u64)
    {
        let cause = "the exporter's record format is newer than this receiver";
        return Err(format!("{cause}; {UPGRADE_THE_RECEIVER}").into());
    }
    match name {
        Request::EVENT => request(context, &read(context, log)?, batch, sessions)?,
        ToolCall::EVENT => timeline::tool_call(context, &read(context, log)?, batch, sessions)?,
        Subagent::EVENT => timeline::subagent(context, &read(context, log)?, batch)?,
        SessionMark::EVENT => timeline::mark(context, &read(context, log)?, batch, sessions)?,
        Note::EVENT => timeline::note(context, &read(context, log)?, batch)?,
        Retraction::EVENT => retraction(context, &read(context, log)?, batch)?,
        ApiError::EVENT => api_error(context, &read(context, log)?, batch)?,
        SessionTitle::EVENT => return title(context, &read(context, log)?, batch),
        SessionTicket::EVENT => super::runs::session_ticket(context, &read(context, log)?, batch)?,
        Heartbeat::EVENT => heartbeat(context, &read(context, log)?, batch)?,
        MeterReading::EVENT => meter_reading(context, &read(context, log)?, batch)?,
        LimitHit::EVENT => {
            let hit: LimitHit = read(context, log)?;
            let resets_at = hit.resets_at.unwrap_or_default().as_millisecond();
            batch.push(&event(
                context,
                &hit,
                format!("{}/{}/{resets_at}", hit.time.as_millisecond(), label(&hit.kind)),
            )?);
        }
        Compaction::EVENT => {
            let compaction: Compaction = read(context, log)?;
            batch.push(&event(
                context,
                &compaction,
                line_key(&compaction.line_id, &compaction.session_id, &compaction),
            )?);
        }
        Turn::EVENT => {
            let turn: Turn = read(context, log)?;
            batch.push(&event(context, &turn, line_key(&turn.line_id, &turn.session_id, &turn))?);
        }
        CostSummary::EVENT => {
            let summary: CostSummary = read(context, log)?;
            batch.push(&event(context, &summary, summary.session_id.clone())?);
        }
        SkippedLines::EVENT => {
            let skipped: SkippedLines = read(context, log)?;
            let key = format!(
                "{}/{}/{}",
                label(&skipped.file_id),
                label(&skipped.reason),
                label(&skipped.record_type)
            );
            batch.push(&event(context, &skipped, key)?);
        }
        _ => {
            let cause = "a tokenledger record of a kind that this receiver does not know";
            return Err(format!("{cause}; {UPGRADE_THE_RECEIVER}").into());
        }
    }
    Ok(Handled::Stored)
}

pub(super) fn read<R: Record>(context: Context<'_>, log: &Log<'_>) -> Result<R, Rejection> {
    Ok(otlp::from_attributes(context.log_time(log)?, log.attributes.iter())?)
}

/// A record as an event row: its numbers and flags as they are, its text as labels.
pub(super) fn event<'a, R: Record>(
    context: Context<'a>,
    record: &'a R,
    key: String,
) -> Result<EventRow<'a>, Rejection> {
    checks::id("an id", &key)?;
    let kind = R::EVENT.trim_start_matches("tokenledger.");
    let mut row = EventRow::new(context.owner, Source::Transcript, kind, key, record.time());
    record.for_each_attribute(|name, value| match (name, value) {
        ("message.uuid", _) => {}
        ("is_copy", _) => row.owner.is_copy = true,
        ("session.id", Value::Text(std::borrow::Cow::Borrowed(id))) => row.session_id = id,
        ("model", Value::Text(model)) => {
            row.labels.push((name, checks::model(&model).to_owned().into()))
        }
        (_, Value::Text(text)) => row.labels.push((name, label(&text).to_owned().into())),
        (_, Value::Bool(_)) => row.numbers.push((name, 1.0)),
        (_, number) => row.numbers.push((name, number.as_number().unwrap_or(f64::NAN))),
    });
    checks::id("session.id", row.session_id)?;
    match row.numbers.iter().find(|(_, number)| !(0.0..=MAX_NUMBER).contains(number)) {
        Some((name, _)) => Err(format!("{name} is out of range").into()),
        None => Ok(row),
    }
}

fn line_key(line_id: &str, session_id: &str, record: &impl Record) -> String {
    match line_id {
        "" => format!("{session_id}/{}", record.time().as_millisecond()),
        id => id.to_owned(),
    }
}

/// Checks a request id, and under a fingerprint tells which of its calls is meant.
fn identity<'a>(
    request_id: &'a str,
    message_id: &str,
) -> Result<(&'a str, Option<u64>), Rejection> {
    if request_id.is_empty() {
        return Err("request_id is missing".into());
    }
    Ok((
        checks::id("request_id", request_id)?,
        request_id.starts_with('~').then(|| xxh3_64(message_id.as_bytes())),
    ))
}

fn request(
    context: Context<'_>,
    request: &Request,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Result<(), Rejection> {
    let (request_id, call) = identity(&request.request_id, &request.message_id)?;
    let iteration =
        u8::try_from(request.iteration.unwrap_or(0)).map_err(|_| "iteration is over 255")?;
    let line_output =
        tokens("output_tokens", request.request_output_tokens.unwrap_or(request.output_tokens))?;
    let calls = |count: Option<u64>| {
        u16::try_from(count.unwrap_or(0)).map_err(|_| "a count of web requests is over 65535")
    };
    let owner = Owner { is_copy: request.is_copy, ..context.owner };
    let is_subagent = request.is_subagent || !request.agent_id.is_empty();

    let side = TranscriptSide {
        line_rank: line_output << 2
            | u32::from(!request.stop_reason.is_empty()) << 1
            | u32::from(!request.is_copy),
        call: call.filter(|_| iteration == 0),
        session_id: checks::id("session.id", &request.session_id)?,
        project: context.name(checks::last_component(&request.project)),
        branch: context.name(&request.branch),
        model: checks::model(&request.model),
        counts: Counts {
            input: tokens("input_tokens", request.input_tokens)?,
            output: tokens("output_tokens", request.output_tokens)?,
            cache_read: tokens("cache_read_tokens", request.cache_read_tokens)?,
            cache_write_5m: tokens("cache_creation_5m_tokens", request.cache_write_5m_tokens)?,
            cache_write_1h: tokens("cache_creation_1h_tokens", request.cache_write_1h_tokens)?,
        },
        pricing: Pricing {
            fast: request.speed.eq_ignore_ascii_case("fast"),
            us_only: request.region.eq_ignore_ascii_case("us"),
            batch: request.service_tier.eq_ignore_ascii_case("batch"),
        },
        timing: timeline::request_timing(request),
        thinking_tokens: tokens("thinking_tokens", request.thinking_tokens.unwrap_or(0))?,
        web_searches: calls(request.web_searches)?,
        web_fetches: calls(request.web_fetches)?,
        stop_reason: label(&request.stop_reason),
        region: label(&request.region),
        service_tier: label(&request.service_tier),
        iteration_kind: label(&request.iteration_kind),
        agent_rank: if request.is_copy { 0 } else { 2 - u8::from(is_subagent) },
        agent_id: label(&request.agent_id),
        agent_type: context.name(&request.subagent_type),
        entry_point: label(&request.entry_point),
        skill: context.name(&request.skill),
        plugin: context.name(&request.plugin),
        mcp_server: context.name(&request.mcp_server),
    };
    sessions.note(owner, side.session_id, request.time, &side.project, &side.branch);
    let mut row = RequestRow::from_transcript(owner, request_id, request.time, side);
    row.iteration = iteration;
    row.effort = label(&request.effort);
    row.client_version = label(&request.client_version);
    batch.push(&row);
    Ok(())
}

fn retraction(
    context: Context<'_>,
    retraction: &Retraction,
    batch: &mut Batch,
) -> Result<(), Rejection> {
    let (request_id, call) = identity(&retraction.request_id, &retraction.message_id)?;
    for iteration in
        0..=u8::try_from(retraction.iterations).map_err(|_| "iterations is over 255")?
    {
        let mut row = RequestRow::withdrawal(
            context.owner,
            request_id,
            retraction.time,
            call.filter(|_| iteration == 0),
        );
        row.iteration = iteration;
        batch.push(&row);
    }
    Ok(())
}

fn api_error(context: Context<'_>, error: &ApiError, batch: &mut Batch) -> Result<(), Rejection> {
    let key = match error.request_id.as_str() {
        "" => line_key(&error.line_id, &error.session_id, error),
        id => id.to_owned(),
    };
    let mut row = event(context, error, key)?;
    if !error.retried {
        row.numbers.push(("final", 1.0));
    }
    batch.push(&row);
    Ok(())
}

fn meter_reading(
    context: Context<'_>,
    reading: &MeterReading,
    batch: &mut Batch,
) -> Result<(), Rejection> {
    if !reading.is_plausible() {
        return Err("a meter reading's window is unknown, or its percentage is over 200".into());
    }
    let key =
        format!("{}/{}/{}", reading.time.as_millisecond(), reading.window, reading.session_id);
    batch.push(&event(context, reading, key)?);
    Ok(())
}

fn title(context: Context<'_>, title: &SessionTitle, batch: &mut Batch) -> Outcome {
    if context.policy.names.is_strict() {
        return Ok(Handled::Ignored);
    }
    let mut row = event(
        context,
        title,
        format!("{}/{:x}", title.session_id, xxh3_64(title.title.as_bytes())),
    )?;
    row.labels = vec![("title", checks::short(&title.title).into())];
    row.numbers.push(("at_ms", title.time.as_millisecond() as f64));
    batch.push(&row);
    Ok(Handled::Stored)
}

/// Only the latest times are kept: the other figures can fall, so they cannot merge by `max`.
fn heartbeat(
    context: Context<'_>,
    heartbeat: &Heartbeat,
    batch: &mut Batch,
) -> Result<(), Rejection> {
    let mut row = event(context, heartbeat, context.owner.machine.to_owned())?;
    let at = heartbeat.time.min(context.now).as_millisecond() as f64;
    row.numbers = vec![("at_ms", at), ("due_ms", at + heartbeat.interval_ms as f64)];
    batch.push(&row);
    Ok(())
}
