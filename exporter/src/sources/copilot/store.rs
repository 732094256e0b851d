//! Looks up requests in `session-store.db`, which has had a row for each since 1.0.69.

use std::path::Path;

use jiff::Timestamp;
use rusqlite::Row;

use super::counts::Counts;
use super::{SESSIONS, session_named};
use crate::sources::recorder::at;
use crate::sources::sqlite;

/// A compaction is in no total: its own event tells of it.
const SELECT: &str = "SELECT input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, \
    reasoning_tokens, model, created_at, duration_ms, agent_id, session_id \
    FROM assistant_usage_events WHERE initiator IS NOT 'compaction'";

pub(super) struct Stored {
    pub(super) counts: Counts,
    pub(super) model: String,
    pub(super) time_ms: i64,
    pub(super) duration_ms: Option<i64>,
    pub(super) agent_id: String,
    pub(super) session_id: String,
}

/// Those made over `span`, a session's together. There are none if the database cannot tell.
/// A fork does not say whose its copies are, so for them every session is searched.
pub(super) fn requests(events: &Path, span: [i64; 2], is_copy: bool) -> Vec<Stored> {
    let sessions = events.ancestors().find(|dir| dir.ends_with(SESSIONS));
    let database = sessions.map(|dir| dir.with_file_name("session-store.db"));
    let session = (!is_copy).then(|| session_named(events));
    database.and_then(|path| select(&path, span, session).ok()).unwrap_or_default()
}

fn select(database: &Path, span: [i64; 2], session: Option<&str>) -> rusqlite::Result<Vec<Stored>> {
    let connection = sqlite::open(database, &["assistant_usage_events"])?;
    let whose = if session.is_some() { "session_id = ?3" } else { "?3 IS NULL" };
    let select =
        format!("{SELECT} AND created_at BETWEEN ?1 AND ?2 AND {whose} ORDER BY session_id, id");
    let [from, to] = span.map(|time_ms| format!("{:.3}", at(time_ms)));
    connection.prepare(&select)?.query_map((from, to, session), |row| Ok(stored(row)))?.collect()
}

fn stored(row: &Row<'_>) -> Stored {
    let text = |column: usize| row.get::<_, String>(column).unwrap_or_default();
    let count = |column: usize| row.get::<_, u32>(column).ok();
    Stored {
        counts: Counts(std::array::from_fn(|column| count(column).map_or(0, u64::from))),
        model: text(5),
        time_ms: text(6).parse().map_or(0, Timestamp::as_millisecond),
        duration_ms: count(7).map(i64::from),
        agent_id: text(8),
        session_id: text(9),
    }
}
