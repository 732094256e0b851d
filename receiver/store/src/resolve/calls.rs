//! `calls.sql` in its two forms: with the facts read through their links, and for a ledger that has
//! none, without the joins.

use std::sync::LazyLock;

use tokenledger_rows::Table;

use super::code;
use crate::prices::with_spelling;

const PLAIN: &str = "SELECT *, quarters FROM request_facts FINAL WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending)";
const PLAIN_SESSIONS: &str = "SELECT arrayJoin([CAST(o_session AS String), t_origin.3]) FROM request_facts \
    WHERE (day, request_id) GLOBAL IN (SELECT * FROM pending)";
const LINKED: &str = include_str!("../../../schema/resolve/links/linked_facts.sql");
const LINKED_SESSIONS: &str = include_str!("../../../schema/resolve/links/linked_sessions.sql");
const PENDING: &str = include_str!("../../../schema/resolve/pending.sql");

pub(super) static CALLS: LazyLock<String> = LazyLock::new(|| statement(PLAIN, PLAIN_SESSIONS));
pub(super) static LINKED_CALLS: LazyLock<String> = LazyLock::new(|| {
    let columns = Vec::from_iter(Table::Requests.columns());
    let linked = Vec::from_iter(columns.iter().copied().map(linked_column));
    let facts = code(LINKED).replace("$COLUMNS", &columns.join(", "));
    statement(&facts.replace("$LINKED", &linked.join(", ")), &code(LINKED_SESSIONS))
});

fn statement(facts: &str, sessions: &str) -> String {
    with_spelling(include_str!("../../../schema/resolve/calls.sql"))
        .replace("$PENDING", &code(PENDING))
        .replace("$FACTS", facts)
        .replace("$SESSIONS", sessions)
}

/// A link is about a request's own row. Those of its iterations go only where it is a copy.
fn linked_column(name: &str) -> String {
    let (own, partners) = (format!("f.{name}"), format!("p.{name}"));
    let taken = |source: u8, value: &str| {
        format!("if(f.iteration = 0 AND l.takes = {source}, {value}, {own})")
    };
    let merged = |function| format!("if(l.takes > 0, {function}({own}, {partners}), {own})");
    match name {
        "day" | "request_id" | "workspace" | "iteration" | "ts" | "call_ends" => own.clone(),
        "sources" => "multiIf(f.iteration = 0, l.sources, l.is_copy, 4, f.sources)".into(),
        "t_calls" | "o_calls" => format!("if(f.iteration = 0, l.{name}, {own})"),
        "host" => merged("least"),
        "o_session" => format!(
            "if(f.iteration = 0 AND l.resumed_as != '', l.resumed_as, {})",
            taken(2, &partners)
        ),
        "o_counts" => taken(
            2,
            "(l.event.1, p.o_counts.2, p.o_counts.3, p.o_counts.4, p.o_counts.5, p.o_counts.6)",
        ),
        "o_duration_ms" => taken(2, "l.event.3"),
        "o_cost_nanos" => taken(2, "l.event.4"),
        _ if name.starts_with("t_") => taken(1, &partners),
        _ if name.starts_with("o_") => taken(2, &partners),
        _ => merged("greatest"),
    }
}
