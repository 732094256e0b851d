//! The records of our own exporter.

use jiff::Timestamp;
use tokenledger_proto::account::CODEX;
use tokenledger_proto::ledger::UPGRADE_THE_RECEIVER;
use tokenledger_proto::records::{
    ApiError, Compaction, CostSummary, Heartbeat, LimitHit, MeterReading, Note, Request,
    Retraction, Session, SessionMark, SessionTicket, SessionTitle, SkippedLines, Subagent,
    ToolCall, Turn,
};
use tokenledger_proto::{Record, Value, is_public_provider, otlp};
use tokenledger_rows::{
    Batch, Counts, ErrorRow, LimitRow, MachineRow, Pricing, RequestRow, RowOrigin, SessionEventRow,
    Source, TranscriptSide, Whose,
};
use xxhash_rust::xxh3::xxh3_64;

use super::checks::{self, label, tokens};
use super::whose::Evidence;
use super::{Context, Handled, Outcome, Rejection, Sessions, accounts, runs, timeline};
use crate::otlp::Log;

/// Far above any count, duration or time in milliseconds.
const MAX_NUMBER: f64 = 1e15;

pub(super) fn store(
    context: Context<'_>,
    name: &str,
    log: &Log<'_>,
    batch: &mut Batch,
    (sessions, whose): (&mut Sessions, &mut Evidence),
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
    let stored = |()| Handled::Stored;
    let sender = label(log.attributes.text(otlp::SENDER));
    if !sender.is_empty() {
        let session_id = checks::id("session.id", log.attributes.text("session.id"))?;
        whose.note_sender(session_id, context.log_time(log)?, sender);
        if sender == CODEX && name == Request::EVENT {
            let thread = label(log.attributes.text("agent_id"));
            whose.note_sender(thread, context.log_time(log)?, sender);
        }
    }
    match name {
        Request::EVENT => {
            request(context, (&read(context, log)?, sender), batch, sessions).map(stored)
        }
        Session::EVENT => whose.note_session(context, (&read(context, log)?, sender)).map(stored),
        Retraction::EVENT => retraction(context, &read(context, log)?, batch).map(stored),
        ToolCall::EVENT => timeline::tool_call(context, read(context, log)?, batch, sessions),
        SessionTicket::EVENT => {
            runs::session_ticket(context, &read(context, log)?, batch).map(stored)
        }
        Subagent::EVENT => timeline::subagent(context, read(context, log)?, batch),
        SessionMark::EVENT => timeline::mark(context, read(context, log)?, batch, sessions),
        Note::EVENT => timeline::note(context, read(context, log)?, batch),
        ApiError::EVENT => api_error(context, read_event(context, log)?, batch),
        LimitHit::EVENT => limit_hit(context, (read_event(context, log)?, sender), batch, whose),
        MeterReading::EVENT => {
            meter_reading(context, (read_event(context, log)?, sender), batch, whose)
        }
        Turn::EVENT => turn(context, read_event(context, log)?, batch),
        Compaction::EVENT => compaction(context, read_event(context, log)?, batch),
        CostSummary::EVENT => cost_summary(context, read_event(context, log)?, batch),
        SessionTitle::EVENT => title(context, read_event(context, log)?, batch),
        SkippedLines::EVENT => skipped_lines(context, read_event(context, log)?, sender, batch),
        Heartbeat::EVENT => heartbeat(context, read_event(context, log)?, batch),
        _ => {
            let cause = "a tokenledger record of a kind that this receiver does not know";
            Err(format!("{cause}; {UPGRADE_THE_RECEIVER}").into())
        }
    }
}

pub(super) fn read<R: Record>(context: Context<'_>, log: &Log<'_>) -> Result<R, Rejection> {
    Ok(otlp::from_attributes(context.log_time(log)?, log.attributes.iter())?)
}

/// The largest number wins a merge for ever, so an absurd one costs the whole record.
fn read_event<R: Record>(context: Context<'_>, log: &Log<'_>) -> Result<R, Rejection> {
    let (record, mut absurd): (R, _) = (read(context, log)?, None);
    record.for_each_attribute(|name, value| {
        if matches!(value, Value::Int(_) | Value::Double(_))
            && !value.as_number().is_some_and(|number| (0.0..=MAX_NUMBER).contains(&number))
        {
            absurd.get_or_insert(name);
        }
    });
    absurd.map_or(Ok(record), |name| Err(format!("{name} is out of range").into()))
}

fn line_key(line_id: &str, session_id: &str, time: Timestamp) -> String {
    match line_id {
        "" => format!("{session_id}/{}", time.as_millisecond()),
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
    (request, sender): (&Request, &str),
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
    let owner = RowOrigin { is_copy: request.is_copy, ..context.owner };
    let is_subagent = request.is_subagent || !request.agent_id.is_empty();

    let provider = match label(&request.provider) {
        public if is_public_provider(public) => public.into(),
        chosen => context.name(chosen),
    };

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
            regional: false,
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
        sender,
        provider: &provider,
    };
    sessions.note(owner, side.session_id, request.time, &side.project, &side.branch);
    // Codex's telemetry calls a subagent's thread a session, which is thus this machine's too.
    if sender == CODEX && !side.agent_id.is_empty() {
        sessions.note(owner, side.agent_id, request.time, &side.project, &side.branch);
    }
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

fn api_error(context: Context<'_>, error: ApiError, batch: &mut Batch) -> Outcome {
    let owner = RowOrigin { is_copy: error.is_copy, ..context.owner };
    let key = match error.request_id.as_str() {
        "" => line_key(&error.line_id, &error.session_id, error.time),
        id => id.to_owned(),
    };
    let row = ErrorRow {
        origin: owner.claim_on(&error.session_id),
        sources: Source::Transcript as u8,
        request_id: label(&error.request_id).into(),
        model: error.model,
        t_category: error.category,
        status_code: error.status.and_then(|status| status.try_into().ok()),
        is_final: !error.retried,
        ..ErrorRow::new(owner, key, error.time)
    };
    context.keep(row, batch)
}

/// A limit that some models have to themselves is a window of its own, named as Claude's are.
fn limit_name(window: String, limit: &str) -> String {
    match label(limit) {
        "" => window,
        limit => format!("{window}_{limit}"),
    }
}

fn limit_hit(
    context: Context<'_>,
    (hit, sender): (LimitHit, &str),
    batch: &mut Batch,
    whose: &mut Evidence,
) -> Outcome {
    let reset_ms = hit.resets_at.unwrap_or_default().as_millisecond();
    let Some(account) = accounts::of_limit(sender, &hit.account) else {
        return Ok(Handled::Ignored);
    };
    let limit_name = limit_name(hit.kind, &hit.limit);
    let key = format!("{}/{}/{reset_ms}{sender}", hit.time.as_millisecond(), label(&limit_name));
    let row = LimitRow {
        kind: "limit_hit".into(),
        origin: context.owner.claim_on(&hit.session_id),
        limit_name,
        reset_ms,
        is_manual: hit.manual,
        account,
        ..LimitRow::new(context.owner, key, hit.time)
    };
    let session = (checks::id("session.id", &hit.session_id)?, context.owner.machine);
    whose.note_account(session, hit.time, &accounts::named_by(sender, &hit.account), 0);
    context.keep(row, batch)
}

fn meter_reading(
    context: Context<'_>,
    (reading, sender): (MeterReading, &str),
    batch: &mut Batch,
    whose: &mut Evidence,
) -> Outcome {
    if !reading.is_plausible() {
        return Err("a meter reading's window is unknown, or its percentage is over 200".into());
    }
    let Some(account) = accounts::of_limit(sender, &reading.account) else {
        return Ok(Handled::Ignored);
    };
    let limit_name = limit_name(reading.window, &reading.limit);
    let key = format!("{}/{limit_name}/{}", reading.time.as_millisecond(), reading.session_id);
    let row = LimitRow {
        kind: "meter_reading".into(),
        origin: context.owner.claim_on(&reading.session_id),
        limit_name,
        reset_ms: reading.resets_at.unwrap_or_default().as_millisecond(),
        used_percentage: reading.used_percentage,
        account,
        ..LimitRow::new(context.owner, key, reading.time)
    };
    let session = (checks::id("session.id", &reading.session_id)?, context.owner.machine);
    let named = accounts::named_by(sender, &reading.account);
    whose.note_account(session, reading.time, &named, Whose::READ_THE_METER);
    context.keep(row, batch)
}

fn of_session(
    owner: RowOrigin<'_>,
    kind: &str,
    key: String,
    id: &str,
    time: Timestamp,
) -> SessionEventRow {
    SessionEventRow {
        kind: kind.into(),
        origin: owner.claim_on(id),
        ..SessionEventRow::new(owner, key, time)
    }
}

fn turn(context: Context<'_>, turn: Turn, batch: &mut Batch) -> Outcome {
    let owner = RowOrigin { is_copy: turn.is_copy, ..context.owner };
    let key = line_key(&turn.line_id, &turn.session_id, turn.time);
    let row = of_session(owner, "turn", key, &turn.session_id, turn.time);
    context.keep(SessionEventRow { duration_ms: Some(turn.duration_ms), ..row }, batch)
}

fn compaction(context: Context<'_>, record: Compaction, batch: &mut Batch) -> Outcome {
    let Compaction { time, agent_id, trigger, tokens_before, tokens_after, duration_ms, .. } =
        record;
    let owner = RowOrigin { is_copy: record.is_copy, ..context.owner };
    let key = line_key(&record.line_id, &record.session_id, time);
    let row = of_session(owner, "compaction", key, &record.session_id, time);
    let row =
        SessionEventRow { agent_id, trigger, tokens_before, tokens_after, duration_ms, ..row };
    context.keep(row, batch)
}

fn cost_summary(context: Context<'_>, summary: CostSummary, batch: &mut Batch) -> Outcome {
    let id = &summary.session_id;
    let row = SessionEventRow {
        cost_usd: Some(summary.cost_usd),
        has_unknown_model: summary.has_unknown_model,
        input_tokens: summary.input_tokens,
        output_tokens: summary.output_tokens,
        cache_read_tokens: summary.cache_read_tokens,
        cache_write_tokens: summary.cache_write_tokens,
        api_duration_ms: summary.api_duration_ms,
        lines_added: summary.lines_added,
        lines_removed: summary.lines_removed,
        ..of_session(context.owner, "cost_summary", id.clone(), id, summary.time)
    };
    context.keep(row, batch)
}

fn title(context: Context<'_>, record: SessionTitle, batch: &mut Batch) -> Outcome {
    let SessionTitle { time, session_id, title, is_custom } = record;
    let key = format!("{session_id}/{:x}", xxh3_64(title.as_bytes()));
    let row = of_session(context.owner, "session_title", key, &session_id, time);
    context.keep(SessionEventRow { title, is_custom, last_seen: row.ts, ..row }, batch)
}

fn skipped_lines(
    context: Context<'_>,
    record: SkippedLines,
    sender: &str,
    batch: &mut Batch,
) -> Outcome {
    let SkippedLines { time, file_id, reason, record_type, lines } = record;
    let record_type = match (sender, record_type.as_str()) {
        ("", _) => record_type,
        (_, "") => sender.to_owned(),
        _ => format!("{sender}:{record_type}"),
    };
    let key = format!("{}/{}/{}", label(&file_id), label(&reason), label(&record_type));
    let (kind, row) = ("skipped_lines".into(), MachineRow::new(context.owner, key, time));
    context.keep(MachineRow { kind, file_id, reason, record_type, lines, ..row }, batch)
}

/// Only the latest times are kept: the other figures can fall, so they cannot merge by `max`.
fn heartbeat(context: Context<'_>, heartbeat: Heartbeat, batch: &mut Batch) -> Outcome {
    let (machine, time) =
        (checks::id("an id", context.owner.machine)?, heartbeat.time.min(context.now));
    let row = MachineRow::seen(context.owner, "heartbeat", machine.into(), time);
    batch.push(&MachineRow { due_at: row.ts + heartbeat.interval_ms as i64, ..row });
    Ok(Handled::Stored)
}
