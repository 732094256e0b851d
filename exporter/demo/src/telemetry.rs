//! The events that Claude Code itself would send over the month.

use fastrand::Rng;
use jiff::SignedDuration;
use serde_json::json;

use super::cast::{self, HAIKU, SONNET};
use super::month::{Call, Month, Session, skewed};
use super::post::Post;

/// The client that still holds an earlier, higher price for Sonnet.
const STALE_CLIENT: &str = "2.1.340";
const STALE_MARKUP: f64 = 1.5;

pub fn tell(month: &Month, rng: &mut Rng, post: &mut Post) {
    for session in &month.sessions {
        request(session, &naming_call(rng, session), "generate_session_title", rng, post);
        for call in &session.calls {
            let source = call
                .subagent
                .as_ref()
                .map_or("repl_main_thread".into(), |(_, kind)| format!("agent:builtin:{kind}"));
            request(session, call, &source, rng, post);
            if let Some(tool) = call.tool {
                tool_result(session, call, tool, rng, post);
            }
        }
    }
}

/// One of the small requests that never reach a transcript.
fn naming_call(rng: &mut Rng, session: &Session) -> Call {
    Call {
        id: format!("req_demo{}", cast::hex(rng, 20)),
        time: session.calls[0].time,
        model: &HAIKU,
        input: rng.u64(300..900),
        output: rng.u64(10..25),
        cache_read: 0,
        cache_write: 0,
        duration_ms: rng.u64(500..1100),
        subagent: None,
        compacted_from: None,
        tool: None,
        answer_tokens: 0,
    }
}

fn request(session: &Session, call: &Call, source: &str, rng: &mut Rng, post: &mut Post) {
    let is_stale = session.machine.client_version == STALE_CLIENT && call.model.id == SONNET.id;
    let attributes = json!({
        "request_id": call.id,
        "model": call.model.id,
        "input_tokens": call.input,
        "output_tokens": call.output,
        "cache_read_tokens": call.cache_read,
        "cache_creation_tokens": call.cache_write,
        "cache_creation_1h_tokens": if call.subagent.is_some() { 0 } else { call.cache_write },
        "cost_usd": call.usd() * if is_stale { STALE_MARKUP } else { 1.0 },
        "duration_ms": call.duration_ms,
        "ttft_ms": rng.u64(350..900).min(call.duration_ms),
        "query_source": source,
        "effort": session.effort,
        "agent_id": call.subagent.as_ref().map(|(id, _)| id),
    });
    post.event(session, "api_request", call.time, &attributes);
}

fn tool_result(session: &Session, call: &Call, tool: &str, rng: &mut Rng, post: &mut Post) {
    let (longest_ms, one_fails_in) = match tool {
        "Bash" => (40_000, 9),
        "Agent" => (55_000, 100),
        "Read" | "Edit" | "Write" | "Grep" | "Glob" => (150, 40),
        _ => (4000, 15),
    };
    let duration_ms = skewed(rng, longest_ms / 50, longest_ms);
    let attributes = json!({
        "tool_use_id": call.id.replace("req_", "toolu_"),
        "tool_name": tool,
        "success": rng.u32(..one_fails_in) > 0,
        "duration_ms": duration_ms,
        "decision_type": "accept",
        "decision_source": "config",
        "agent_id": call.subagent.as_ref().map(|(id, _)| id),
    });
    post.event(
        session,
        "tool_result",
        call.time + SignedDuration::from_millis(duration_ms as i64),
        &attributes,
    );
}
