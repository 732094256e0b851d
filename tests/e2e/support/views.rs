//! Compares two ledgers view by view.

use std::cell::LazyCell;

use serde_json::Value;

use super::Server;

const ARGUMENTS: [(&str, &str); 5] = [
    ("since", "'1970-01-01 00:00:00'"),
    ("until", "'2100-01-01 00:00:00'"),
    ("timezone", "'Asia/Kolkata'"),
    ("dimension", "'agent'"),
    // Only timelines read this entry.
    ("filters", "map('id', (SELECT groupArraySorted(20)(session_id) FROM merged_sessions))"),
];

/// Each view that the manual names, with arguments that cover everything if it takes any.
pub fn view_calls(server: &Server) -> Vec<String> {
    let manual = include_str!("../../../docs/sql-views.md");
    let views = server.rows("SELECT name, as_select FROM system.tables WHERE database = currentDatabase() AND engine = 'View'");
    let call = |view: &Value| {
        let (name, sql) = (view["name"].as_str()?, view["as_select"].as_str()?);
        // NAME is NAME_between over all history.
        let has_twin =
            views.iter().any(|other| other["name"].as_str() == name.strip_suffix("_between"));
        let wanted = ARGUMENTS.iter().filter(|(name, _)| sql.contains(&format!("{{{name}:")));
        let wanted =
            Vec::from_iter(wanted.map(|(name, value)| format!("{name} = {value}"))).join(", ");
        let call = if wanted.is_empty() { name.into() } else { format!("{name}({wanted})") };
        (manual.contains(&format!("`{name}`")) && !has_twin && name != "resolve_lag")
            .then_some(call)
    };
    let calls = Vec::from_iter(views.iter().filter_map(call));
    assert!(calls.len() > 40, "{calls:?}");
    calls
}

#[track_caller]
pub fn assert_same_views(one: &Server, other: &Server, calls: &[String]) {
    for call in calls {
        let mut columns = one.rows(&format!("DESCRIBE (SELECT * FROM {call})"));
        columns.retain(|column| column["name"] != "version");
        let [ours, theirs] = [one, other].map(|server| digest(server, call, &columns));
        let later = LazyCell::new(|| digest(one, call, &columns));
        let names =
            ["count()"].into_iter().chain(columns.iter().flat_map(|it| it["name"].as_str()));
        for (place, name) in names.enumerate() {
            let (ours, theirs) = (&ours[place], &theirs[place]);
            // A column that goes by the clock may differ from one moment to the next.
            let has_moved = || {
                !is_alike(ours, &later[place])
                    || matches!(&**call, "limit_status" | "live_blocks")
                        && PACED.iter().any(|part| name.contains(part))
            };
            assert!(is_alike(ours, theirs) || has_moved(), "{name} of {call}: {ours}, {theirs}");
        }
    }
}

/// In the names of the columns that each ledger works out at its own moment.
const PACED: [&str; 4] = ["last_hour_usd", "_per_", "projected_", "runs_out_at"];

/// Fractions can be added up in another order.
fn is_alike(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            let (one, other) = (one.as_f64().unwrap(), other.as_f64().unwrap());
            (one - other).abs() <= 1e-9 * one.abs().max(1.0)
        }
        _ => one == other,
    }
}

/// A view's number of rows and, in any order of them, a sum or a hash of each column.
fn digest(server: &Server, call: &str, columns: &[Value]) -> Vec<Value> {
    let summary = |column: &Value| match (&column["name"], column["type"].as_str().unwrap()) {
        (name, kind) if kind.replace("Nullable(", "").starts_with("Float") => {
            format!("sum({name})")
        }
        // Of a list that holds fractions, only the rest is compared.
        (name, kind) if kind.contains("Float") => {
            format!("sum(cityHash64(replaceRegexpAll(toString({name}), '[0-9.e-]', '')))")
        }
        (name, _) => format!("sum(cityHash64(toString({name})))"),
    };
    let summaries: Vec<_> = columns.iter().map(summary).collect();
    let sql = format!("SELECT count(), {} FROM {call}", summaries.join(", "));
    serde_json::from_str(&server.query(&sql, "JSONCompactEachRow")).unwrap()
}
