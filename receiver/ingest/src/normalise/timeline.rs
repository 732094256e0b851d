//! The records behind a run's timeline: tool calls, subagents, a hook's marks, and notes.

use std::borrow::Cow;

use jiff::Timestamp;
use tokenledger_proto::records::{Note, Request, SessionMark, Subagent, ToolCall};
use tokenledger_rows::{Batch, EventRow, Source, Timing, ToolRow};
use xxhash_rust::xxh3::xxh3_64;

use super::attribution::kept;
use super::checks::{self, label};
use super::{Context, Rejection, Sessions};

/// Entries in one of a record's lists.
const MAX_LISTED: usize = 1000;

/// The milliseconds from one time to another, unless that makes no sense.
fn between(from: Option<Timestamp>, to: Option<Timestamp>) -> Option<i32> {
    i32::try_from(to?.as_millisecond() - from?.as_millisecond()).ok().filter(|span| *span >= 0)
}

pub(super) fn request_timing(request: &Request) -> Timing {
    let end = request.ended_at.or(Some(request.time));
    Timing {
        to_end: between(Some(request.time), end),
        from_start: between(request.started_at, end),
        from_prompt: between(request.prompted_at, end),
    }
}

fn required<'t>(name: &str, id: &'t str) -> Result<&'t str, Rejection> {
    if id.is_empty() { Err(format!("{name} is missing").into()) } else { checks::id(name, id) }
}

fn listed(list: &str) -> Result<impl Iterator<Item = &str>, Rejection> {
    let entries = list.split(',').filter(|entry| !entry.is_empty());
    match entries.clone().nth(MAX_LISTED) {
        Some(_) => Err(format!("a list has more than {MAX_LISTED} entries").into()),
        None => Ok(entries),
    }
}

/// The number inside a salted hash. Anything else could be a path, and is dropped.
fn file_hash(id: &str) -> Option<u64> {
    u64::from_str_radix(id.strip_prefix("h-")?, 16).ok()
}

impl Context<'_> {
    /// A time in an attribute, held to the limits of a record's own.
    fn millisecond(&self, time: Timestamp) -> Result<f64, Rejection> {
        let time = self.time(u64::try_from(time.as_nanosecond()).unwrap_or(0))?;
        Ok(time.as_millisecond() as f64)
    }
}

pub(super) fn tool_call(
    context: Context<'_>,
    call: &ToolCall,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Result<(), Rejection> {
    let session_id = checks::id("session.id", &call.session_id)?;
    let call_id = required("tool_use_id", &call.call_id)?;
    let span_ms = between(Some(call.time), call.ended_at);
    let mut row = ToolRow {
        tool: context.tool(&call.tool),
        agent_id: label(&call.agent_id),
        decision: label(&call.decision),
        decided_by: label(&call.decided_by),
        success: match &*call.outcome {
            "success" => Some(true),
            "failure" => Some(false),
            _ => None,
        },
        duration_ms: call.duration_ms.and_then(|duration| duration.try_into().ok()),
        is_test: call.is_test,
        programs: listed(&call.programs)?.map(|program| context.name(label(program))).collect(),
        file_hash: file_hash(&call.file_id).unwrap_or(0),
        file_bytes: call.file_bytes.and_then(|bytes| bytes.try_into().ok()),
        ..ToolRow::new(context.owner, Source::Transcript, session_id, call_id, call.time)
    };
    if call.from_hook {
        row.sources = ToolRow::HOOK;
        row.ended = span_ms.and(call.ended_at);
        sessions.note(context.owner, session_id, call.time, "", "");
    } else {
        (row.span_ms, row.held_ms) = (span_ms, between(Some(call.time), call.began_at));
    }
    batch.push(&row);
    Ok(())
}

// The keys below start with the session, so that one session's rows are one range of the table.

pub(super) fn subagent(
    context: Context<'_>,
    agent: &Subagent,
    batch: &mut Batch,
) -> Result<(), Rejection> {
    let session_id = required("session.id", &agent.session_id)?;
    let (agent_id, call_id) = (label(&agent.agent_id), label(&agent.call_id));
    let seen_in = label(&agent.seen_in);
    let id = if seen_in == "launch" { call_id } else { agent_id };
    let key = format!("{session_id}/{seen_in}/{id}/{}", agent.resumed);
    let mut row = EventRow::new(context.owner, Source::Transcript, "subagent", key, agent.time);
    row.session_id = session_id;
    let progress = 2 * u64::from(agent.lines as u32) + u64::from(agent.is_finished);
    row.numbers = vec![
        ("at_ms", context.millisecond(agent.last_seen_at.unwrap_or(agent.time))?),
        ("progress", progress as f64),
    ];
    row.labels = vec![
        ("seen_in", seen_in.into()),
        ("agent_id", agent_id.into()),
        ("agent_type", context.name(&agent.agent_type)),
        ("parent", label(&agent.parent_agent_id).into()),
        ("call_id", call_id.into()),
        ("shape", label(&agent.shape).into()),
    ];
    batch.push(&row);
    Ok(())
}

pub(super) fn mark(
    context: Context<'_>,
    mark: &SessionMark,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Result<(), Rejection> {
    let session_id = required("session.id", &mark.session_id)?;
    let key = format!("{session_id}/{}/{}", mark.time.as_millisecond(), label(&mark.mark));
    let mut row = EventRow::new(context.owner, Source::Transcript, "session_mark", key, mark.time);
    row.session_id = session_id;
    row.labels = vec![
        ("mark", label(&mark.mark).into()),
        ("harness", label(&mark.harness).into()),
        ("run_id", run_id(context, &mark.run_id)),
    ];
    batch.push(&row);
    let project = context.name(checks::last_component(&mark.project));
    sessions.note(context.owner, session_id, mark.time, &project, "");
    Ok(())
}

/// As the calls of the run have it.
fn run_id(context: Context<'_>, id: &str) -> Cow<'static, str> {
    kept(context, id, tokenledger_proto::attribution::Dimension::RunId.is_chosen(id)).into()
}

pub(super) fn note(context: Context<'_>, note: &Note, batch: &mut Batch) -> Result<(), Rejection> {
    let session_id = checks::id("session.id", &note.session_id)?;
    let issues: Vec<_> = listed(&note.issues)?.map(|issue| kept(context, issue, true)).collect();
    let overlap: Vec<_> = listed(&note.overlap)?.filter(|id| file_hash(id).is_some()).collect();
    let mut numbers = Vec::from_iter(note.wave.map(|wave| ("wave", f64::from(wave as u32))));
    for (name, time) in [("started_ms", note.started_at), ("finished_ms", note.finished_at)] {
        numbers
            .extend(time.map(|time| context.millisecond(time)).transpose()?.map(|ms| (name, ms)));
    }
    let word = |word| match label(word) {
        word if Note::is_common_word(word) => word.into(),
        word => context.name(word),
    };
    let labels = vec![
        ("type", label(&note.kind).into()),
        ("run_id", run_id(context, &note.run_id)),
        ("issues", issues.join(",").into()),
        ("size", word(&note.size)),
        ("status", word(&note.status)),
        ("phase", word(&note.phase)),
        ("overlap", overlap.join(",").into()),
        ("action", label(&note.action).into()),
    ];
    let content = match note.id.as_str() {
        "" => xxh3_64(&content(&labels, &numbers)),
        id => xxh3_64(id.as_bytes()),
    };
    let key = format!("{session_id}/{}/{content:x}", note.time.as_millisecond());
    let row = EventRow::new(context.owner, Source::Transcript, "note", key, note.time);
    batch.push(&EventRow { session_id, numbers, labels, ..row });
    Ok(())
}

/// Tells apart notes that were made in the same millisecond.
fn content(labels: &[(&str, Cow<'_, str>)], numbers: &[(&str, f64)]) -> Vec<u8> {
    let labels = labels.iter().map(|(_, text)| format!("{text}\n"));
    let numbers = numbers.iter().map(|(name, number)| format!("{name}{number}\n"));
    labels.chain(numbers).collect::<String>().into_bytes()
}
