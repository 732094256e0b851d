//! The month's tool calls and subagents, and the notes of an orchestrator in its longer sessions.

use fastrand::Rng;
use jiff::SignedDuration;
use tokenledger_proto::records::{Note, Subagent, ToolCall};
use tokenledger_proto::{Names, Record};

use super::month::{Call, Month, Session};
use super::post::Post;

const CALLS_PER_ISSUE: usize = 30;
const ISSUES_PER_WAVE: usize = 3;
/// Each with how many calls it takes.
const SIZES: [(&str, usize); 3] = [("s", 12), ("m", 26), ("l", 44)];

pub fn tell(month: &Month, rng: &mut Rng, post: &mut Post) {
    let names = Names::new(b"demo", false);
    for session in &month.sessions {
        for call in &session.calls {
            if let Some(tool) = call.tool {
                post.record(session.machine, &tool_call(session, call, tool, &names, rng));
            }
        }
        for calls in session.calls.chunk_by(|one, next| one.subagent == next.subagent) {
            if let Some(hop) = hop(session, calls) {
                post.record(session.machine, &hop);
            }
        }
        for note in notes(session, &names, rng) {
            post.record(session.machine, &Note { session_id: session.id.clone(), ..note });
        }
    }
}

fn tool_call(session: &Session, call: &Call, tool: &str, names: &Names, rng: &mut Rng) -> ToolCall {
    let mut record = ToolCall {
        session_id: session.id.clone(),
        call_id: call.id.replace("req_", "toolu_"),
        tool: tool.into(),
        agent_id: call.subagent.clone().unwrap_or_default().0,
        result_bytes: Some(4 * call.answer_tokens),
        ..ToolCall::at(call.time)
    };
    // Where there is telemetry, it tells how the call ended.
    if !session.machine.sends_telemetry {
        record.ended_at = Some(call.time + SignedDuration::from_millis(rng.i64(50..2000)));
        record.outcome = "success".into();
    }
    match (tool, rng.u32(..5)) {
        ("Bash", 0 | 1) => record.is_test = true,
        ("Bash", 2) => record.programs = "gh".into(),
        ("Read", _) => {
            record.file_id = names.hash(&format!("{}/{}", session.project, call.answer_tokens));
            record.file_bytes = record.result_bytes;
        }
        ("mcp__browser__take_screenshot", _) => {
            (record.result_bytes, record.result_images) = (None, Some(1));
        }
        _ => {}
    }
    record
}

fn hop(session: &Session, calls: &[Call]) -> Option<Subagent> {
    let ((id, kind), last) = (calls[0].subagent.clone()?, calls.last()?);
    Some(Subagent {
        session_id: session.id.clone(),
        seen_in: "transcript".into(),
        agent_id: id,
        agent_type: kind.into(),
        shape: "foreground".into(),
        last_seen_at: Some(last.time),
        lines: calls.len() as u64,
        is_finished: last.id != session.calls.last()?.id,
        ..Subagent::at(calls[0].began())
    })
}

/// Issues start one after another, and a large one runs on beside the next.
fn notes(session: &Session, names: &Names, rng: &mut Rng) -> Vec<Note> {
    let time = |call: usize| session.calls.get(call).map(|call| call.time);
    let first_id = rng.usize(100..900);
    let mut notes = Vec::new();
    for wave in 0..session.calls.len() / (CALLS_PER_ISSUE * ISSUES_PER_WAVE) {
        let mut issues = Vec::new();
        for nth in wave * ISSUES_PER_WAVE..(wave + 1) * ISSUES_PER_WAVE {
            let (start, (size, length)) =
                (nth * CALLS_PER_ISSUE, SIZES[(nth + wave) % SIZES.len()]);
            let note = |kind: &str, call: usize| {
                let issues = format!("TASK-{}", first_id + nth);
                Some(Note { kind: kind.into(), issues, ..Note::at(time(call)?) })
            };
            let (started_at, finished_at) = (time(start), time(start + length));
            let status = if finished_at.is_some() { "done" } else { "" }.into();
            let issue = |note| Note { size: size.into(), status, started_at, finished_at, ..note };
            issues.extend(note("issue", start).map(issue));
            for (phase, fifths) in [("plan", 0), ("build", 1), ("review", 4)] {
                let entered = note("phase", start + length * fifths / 5);
                notes.extend(entered.map(|note| Note { phase: phase.into(), ..note }));
            }
            if let Some(note) = note("fence", start).filter(|_| nth % ISSUES_PER_WAVE == 1) {
                let action = if wave % 2 == 0 { "deferred" } else { "proceeded" }.into();
                notes.push(Note { overlap: names.hash(&note.issues), action, ..note });
            }
        }
        let finishes: Option<Vec<_>> = issues.iter().map(|issue| issue.finished_at).collect();
        notes.push(Note {
            kind: "wave".into(),
            wave: Some(wave as u64 + 1),
            issues: Vec::from_iter(issues.iter().map(|issue| issue.issues.as_str())).join(","),
            started_at: issues[0].started_at,
            finished_at: finishes.and_then(|finishes| finishes.into_iter().max()),
            ..Note::at(issues[0].time)
        });
        notes.extend(issues);
    }
    notes
}
