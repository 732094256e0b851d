//! Claude Code's activity counters over the month: sessions, time, edits, commits.

use fastrand::Rng;
use serde_json::json;

use super::month::{Month, skewed};
use super::post::Post;

/// The counters are sent once for this many calls.
const CALLS_PER_EXPORT: usize = 40;

pub fn tell(month: &Month, rng: &mut Rng, post: &mut Post) {
    for session in &month.sessions {
        post.counter(
            session,
            "session.count",
            session.calls[0].time,
            1,
            json!({"start_type": "fresh"}),
        );
        let language = match session.project {
            "storefront" => "TypeScript",
            "billing-api" => "Go",
            "mobile-app" => "Kotlin",
            _ => "Shell",
        };
        for calls in session.calls.chunks(CALLS_PER_EXPORT) {
            let edits =
                calls.iter().filter(|call| matches!(call.tool, Some("Edit" | "Write"))).count()
                    as u64;
            let rejected = (0..edits).filter(|_| rng.u32(..14) == 0).count() as u64;
            let added: u64 = (rejected..edits).map(|_| skewed(rng, 2, 90)).sum();
            let decision =
                |decision| json!({"decision": decision, "tool_name": "Edit", "language": language});
            let busy_ms: u64 = calls.iter().map(|call| call.duration_ms).sum();
            for (name, value, attributes) in [
                ("active_time.total", busy_ms / 1000, json!({"type": "cli"})),
                ("active_time.total", rng.u64(1..8) * calls.len() as u64, json!({"type": "user"})),
                ("lines_of_code.count", added, json!({"type": "added"})),
                ("lines_of_code.count", added * rng.u64(15..60) / 100, json!({"type": "removed"})),
                ("code_edit_tool.decision", edits - rejected, decision("accept")),
                ("code_edit_tool.decision", rejected, decision("reject")),
                ("commit.count", u64::from(edits > 6), json!({})),
                ("pull_request.count", u64::from(edits > 6 && rng.u32(..4) == 0), json!({})),
            ] {
                post.counter(session, name, calls[calls.len() - 1].time, value, attributes);
            }
        }
    }
}
