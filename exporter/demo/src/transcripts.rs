//! What the exporter would find in the month's transcripts.

use fastrand::Rng;
use jiff::SignedDuration;
use tokenledger_proto::Record;
use tokenledger_proto::records::{
    ApiError, Compaction, CostSummary, Request, SessionTitle, SkippedLines, Turn,
};

use super::cast::{self, MACHINES};
use super::month::{Call, Month, Session};
use super::post::Post;

pub fn tell(month: &Month, rng: &mut Rng, post: &mut Post) {
    for session in &month.sessions {
        post.record(session.machine, &title(rng, session));
        let (mut turn_start, mut skill, mut mcp_server) = (None, "", "");
        for call in &session.calls {
            let began = call.began();
            let prompted_at = turn_start.is_none().then_some(began);
            if prompted_at.is_some() {
                skill = cast::pick::<&str>(rng, &cast::SKILLS);
            }
            let part = Request {
                skill: skill.into(),
                mcp_server: mcp_server.into(),
                ..request(session, call)
            };
            post.record(session.machine, &Request { prompted_at, ..part });
            mcp_server = call.tool.and_then(|tool| tool.split("__").nth(1)).unwrap_or_default();
            if let Some(tokens) = call.compacted_from {
                let compaction = Compaction {
                    line_id: format!("{}-compaction", call.id),
                    session_id: session.id.clone(),
                    trigger: "auto".into(),
                    tokens_before: Some(tokens),
                    tokens_after: Some(call.prompt()),
                    duration_ms: Some(rng.u64(20_000..60_000)),
                    ..Compaction::at(began)
                };
                post.record(session.machine, &compaction);
            }
            if rng.u32(..150) == 0 {
                post.record(
                    session.machine,
                    &ApiError { time: began, ..error(rng, session, call) },
                );
            }
            let start = *turn_start.get_or_insert(began);
            if call.tool.is_none() {
                let turn = Turn {
                    line_id: format!("{}-turn", call.id),
                    session_id: session.id.clone(),
                    duration_ms: call.time.duration_since(start).as_millis() as u64,
                    ..Turn::at(call.time)
                };
                post.record(session.machine, &turn);
                turn_start = None;
            }
        }
        post.record(session.machine, &cost_summary(session));
    }
    let skipped = SkippedLines {
        file_id: cast::hex(rng, 16),
        reason: "unknown_type".into(),
        record_type: "demo-record".into(),
        lines: 12,
        ..SkippedLines::at(month.now - SignedDuration::from_hours(30))
    };
    post.record(&MACHINES[0].1, &skipped);
}

fn title(rng: &mut Rng, session: &Session) -> SessionTitle {
    let subject = match session.branch {
        "main" | "develop" => session.project,
        branch => branch.trim_start_matches("fix/"),
    };
    SessionTitle {
        session_id: session.id.clone(),
        title: format!("{} {}", cast::pick(rng, &cast::TASKS), subject.replace('-', " ")),
        ..SessionTitle::at(session.calls[0].time)
    }
}

fn request(session: &Session, call: &Call) -> Request {
    let (agent_id, subagent_type) = call.subagent.clone().unwrap_or_default();
    let is_subagent = call.subagent.is_some();
    Request {
        request_id: call.id.clone(),
        session_id: session.id.clone(),
        model: call.model.id.into(),
        input_tokens: call.input,
        output_tokens: call.output,
        cache_read_tokens: call.cache_read,
        cache_write_5m_tokens: if is_subagent { call.cache_write } else { 0 },
        cache_write_1h_tokens: if is_subagent { 0 } else { call.cache_write },
        thinking_tokens: Some(call.output / 3),
        stop_reason: if call.tool.is_some() { "tool_use" } else { "end_turn" }.into(),
        effort: session.effort.into(),
        entry_point: "cli".into(),
        client_version: session.machine.client_version.into(),
        is_subagent,
        agent_id,
        subagent_type: subagent_type.into(),
        project: session.project.into(),
        branch: session.branch.into(),
        started_at: Some(call.began()),
        ..Request::at(call.time)
    }
}

fn error(rng: &mut Rng, session: &Session, call: &Call) -> ApiError {
    let kinds = [
        (6, ("overloaded", Some(529))),
        (2, ("connection", None)),
        (1, ("server_error", Some(500))),
        (1, ("prompt_too_long", Some(400))),
    ];
    let (category, status) = *cast::pick(rng, &kinds);
    ApiError {
        line_id: format!("{}-error", call.id),
        session_id: session.id.clone(),
        model: call.model.id.into(),
        category: category.into(),
        status,
        retried: status != Some(400),
        ..ApiError::default()
    }
}

fn cost_summary(session: &Session) -> CostSummary {
    let total = |count: fn(&Call) -> u64| Some(session.calls.iter().map(count).sum());
    CostSummary {
        session_id: session.id.clone(),
        cost_usd: session.calls.iter().map(Call::usd).sum(),
        input_tokens: total(|call| call.input),
        output_tokens: total(|call| call.output),
        cache_read_tokens: total(|call| call.cache_read),
        cache_write_tokens: total(|call| call.cache_write),
        api_duration_ms: total(|call| call.duration_ms),
        ..CostSummary::at(session.calls[session.calls.len() - 1].time)
    }
}
