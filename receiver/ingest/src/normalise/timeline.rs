//! The records behind a run's timeline: tool calls, subagents, a hook's marks, and notes.

use jiff::Timestamp;
use tokenledger_proto::records::{Note, Request, SessionMark, Subagent, ToolCall};
use tokenledger_rows::{Batch, NoteRow, Source, TimelineRow, Timing, ToolRow};
use xxhash_rust::xxh3::xxh3_64;

use super::checks::{self, Checked, MAX_ENTRIES, label};
use super::{Context, Handled, Outcome, Rejection, Sessions};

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

fn listed(list: &str) -> Result<Vec<String>, Rejection> {
    let entries = list.split(',').filter(|entry| !entry.is_empty());
    match entries.clone().nth(MAX_ENTRIES) {
        Some(_) => Err(format!("a list has more than {MAX_ENTRIES} entries").into()),
        None => Ok(entries.map(String::from).collect()),
    }
}

/// The number inside a salted hash. Anything else could be a path, and is dropped.
fn file_hash(id: &str) -> Option<u64> {
    u64::from_str_radix(id.strip_prefix("h-")?, 16).ok()
}

/// 0 for one that is unknown, or too large to be true.
pub(super) fn size<T: TryFrom<u64> + Default>(number: Option<u64>) -> T {
    number.and_then(|number| number.try_into().ok()).unwrap_or_default()
}

impl Context<'_> {
    /// A time in an attribute, held to the limits of a record's own.
    fn millisecond(&self, time: Timestamp) -> Result<i64, Rejection> {
        Ok(self.time(u64::try_from(time.as_nanosecond()).unwrap_or(0))?.as_millisecond())
    }
}

pub(super) fn tool_call(
    context: Context<'_>,
    call: ToolCall,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Outcome {
    let session_id = checks::id("session.id", &call.session_id)?;
    let call_id = required("tool_use_id", &call.call_id)?;
    let span_ms = between(Some(call.time), call.ended_at);
    let known =
        |number: Option<u64>| number.and_then(|it| it.try_into().ok()).unwrap_or(ToolRow::UNKNOWN);
    let mut row = ToolRow {
        sources: if call.from_hook { ToolRow::HOOK } else { Source::Transcript as u8 },
        tool: call.tool,
        agent_id: call.agent_id,
        decision: call.decision,
        decided_by: call.decided_by,
        outcome: ToolRow::outcome(match &*call.outcome {
            "success" => Some(true),
            "failure" => Some(false),
            _ => None,
        }),
        o_duration_ms: known(call.duration_ms),
        is_test: call.is_test.into(),
        programs: listed(&call.programs)?,
        file_hash: file_hash(&call.file_id).unwrap_or(0),
        file_bytes: known(call.file_bytes),
        t_result_bytes: size(call.result_bytes),
        t_result_images: size(call.result_images),
        ..ToolRow::new(context.owner, session_id, call_id, call.time.as_millisecond())
    };
    if call.from_hook {
        row.o_ended = span_ms.and(call.ended_at).unwrap_or_default().as_millisecond();
        sessions.note(context.owner, session_id, call.time, "", "");
    } else {
        row.t_span_ms = span_ms.unwrap_or(ToolRow::UNKNOWN);
        row.t_held_ms = between(Some(call.time), call.began_at).unwrap_or(ToolRow::UNKNOWN);
    }
    context.keep(row, batch)
}

pub(super) fn subagent(context: Context<'_>, agent: Subagent, batch: &mut Batch) -> Outcome {
    let session_id = required("session.id", &agent.session_id)?;
    let seen_in = label(&agent.seen_in);
    let id = label(if seen_in == "launch" { &agent.call_id } else { &agent.agent_id });
    let key = format!("{session_id}/{seen_in}/{id}/{}", agent.resumed);
    let row = TimelineRow {
        kind: "subagent".into(),
        session_id: agent.session_id,
        seen_in: agent.seen_in,
        agent_id: agent.agent_id,
        stretch: agent.resumed as u32,
        agent_type: agent.agent_type,
        parent: agent.parent_agent_id,
        call_id: agent.call_id,
        shape: agent.shape,
        progress: (agent.lines as u32, agent.is_finished),
        last_seen: context.millisecond(agent.last_seen_at.unwrap_or(agent.time))?,
        ..TimelineRow::new(context.owner, key, agent.time)
    };
    context.keep(row, batch)
}

pub(super) fn mark(
    context: Context<'_>,
    record: SessionMark,
    batch: &mut Batch,
    sessions: &mut Sessions,
) -> Outcome {
    let SessionMark { time, session_id, mark, harness, project, run_id } = record;
    let project = context.name(checks::last_component(&project));
    sessions.note(context.owner, required("session.id", &session_id)?, time, &project, "");
    let key = format!("{session_id}/{}/{}", time.as_millisecond(), label(&mark));
    let (kind, row) = ("session_mark".into(), TimelineRow::new(context.owner, key, time));
    context.keep(TimelineRow { kind, session_id, mark, harness, run_id, ..row }, batch)
}

pub(super) fn note(context: Context<'_>, note: Note, batch: &mut Batch) -> Outcome {
    let time = |time: Option<_>| time.map(|time| context.millisecond(time)).transpose();
    let mut row = NoteRow {
        session_id: note.session_id,
        run_id: note.run_id,
        note_type: note.kind,
        issues: listed(&note.issues)?,
        size: note.size,
        status: note.status,
        phase: note.phase,
        wave: note.wave.map(|wave| wave as u32),
        started_at: time(note.started_at)?,
        finished_at: time(note.finished_at)?,
        overlap: listed(&note.overlap)?,
        action: note.action,
        ..NoteRow::new(context.owner, String::new(), note.time)
    };
    row.check(context)?;
    let identity = if note.id.is_empty() { content(&row) } else { note.id };
    row.key = format!("{}/{}/{:x}", row.session_id, row.ts, xxh3_64(identity.as_bytes()));
    batch.push(&row);
    Ok(Handled::Stored)
}

/// Tells apart notes that have no id and were made in the same millisecond. Stored keys hold its
/// hash, so it never changes.
fn content(note: &NoteRow) -> String {
    let NoteRow { note_type, run_id, size, status, phase, action, .. } = note;
    let (issues, overlap) = (note.issues.join(","), note.overlap.join(","));
    let numbers = [
        ("wave", note.wave.map(i64::from)),
        ("started_ms", note.started_at),
        ("finished_ms", note.finished_at),
    ];
    let numbers =
        numbers.iter().filter_map(|(name, number)| Some(format!("{name}{}\n", (*number)?)));
    format!("{note_type}\n{run_id}\n{issues}\n{size}\n{status}\n{phase}\n{overlap}\n{action}\n")
        + &String::from_iter(numbers)
}
