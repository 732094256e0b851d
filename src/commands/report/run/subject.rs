//! Which session or run a report is about, and how the views are asked about it.

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokenledger_store::quote;

use crate::commands::report::source::{Fields, Rows, Source};
use crate::terminal::table::names;

/// A session's tool calls and subagents can outlast its requests.
const SESSION_MARGIN: SignedDuration = SignedDuration::from_hours(24);

pub struct Subject {
    /// Of the `timelines_between` view.
    pub row: Value,
    /// Of the other timeline views.
    arguments: String,
}

impl Subject {
    /// `settings` join the views' filters.
    pub async fn find(
        source: &Source<'_>,
        typed: &str,
        settings: Vec<(&'static str, Vec<String>)>,
    ) -> Result<Self> {
        let is_by_model = source.scope.filters.iter().any(|(column, _)| *column == "model");
        ensure!(!is_by_model, "--model does not apply: a run's time is shared by all its models");
        let typed = typed.trim().trim_end_matches(".jsonl");
        let row = if typed.eq_ignore_ascii_case("latest") {
            latest(source).await?
        } else {
            named(source, typed).await?
        };

        // The narrower the range, the less of the ledger's history is read.
        let margin = if row["kind"] == "run" { SignedDuration::ZERO } else { SESSION_MARGIN };
        let seen = |key| row.text(key).parse::<Timestamp>();
        let time = |ms| format!("fromUnixTimestamp64Milli(toInt64({ms}), 'UTC')");
        let since = time((seen("first_seen")? - margin).as_millisecond());
        let until = time((seen("last_seen")? + margin).as_millisecond() + 1);
        let (earliest, latest) = source.scope.bounds()?;

        let own = [("workspace", vec![row.text("workspace").into()]), ("id", texts(&row["ids"]))];
        let entry = |(name, values): (&str, Vec<String>)| {
            let values: Vec<_> = values.iter().map(|value| quote(value)).collect();
            format!("'{name}', [{}]", values.join(", "))
        };
        let filters = Vec::from_iter(own.into_iter().chain(settings).map(entry)).join(", ");
        let arguments = format!(
            "since = greatest({since}, {earliest}), until = least({until}, {latest}), filters = map({filters})"
        );
        Ok(Self { row, arguments })
    }

    /// The subject's rows of the view `NAME_between`.
    pub async fn rows(&self, source: &Source<'_>, name: &str, order: &str) -> Result<Rows> {
        let view = format!("{name}_between({})", self.arguments);
        source.rows(format!("SELECT * EXCEPT workspace FROM {view} ORDER BY {order}")).await
    }

    pub fn title(&self) -> String {
        let kind = if self.row["kind"] == "run" { "Run" } else { "Session" };
        format!("{kind} {}", self.row.text("id"))
    }
}

pub fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}

/// The one that was active last. A run comes before its own sessions and the runs below it.
async fn latest(source: &Source<'_>) -> Result<Value> {
    let view = source.scope.view("timelines")?;
    let sql = format!(
        "SELECT * FROM {view} ORDER BY last_seen DESC, length(ids) DESC, kind DESC, id LIMIT 1"
    );
    let Some(row) = source.rows(sql).await?.list.pop() else { bail!(source.nothing_found()) };
    Ok(row)
}

async fn named(source: &Source<'_>, typed: &str) -> Result<Value> {
    let (view, id) = (source.scope.view("timelines")?, quote(typed));
    let sql = format!(
        "SELECT * FROM {view} WHERE startsWith(lower(id), lower({id}))
         ORDER BY id != {id}, id, workspace, kind LIMIT 6"
    );
    let mut found = source.rows(sql).await?.list;
    if found.first().is_some_and(|row| row["id"] == typed) {
        found.retain(|row| row["id"] == typed);
    }
    let differ = |key: &str| found.iter().any(|row| row[key] != found[0][key]);
    if differ("id") {
        let ids: Value = found.iter().map(|row| row["id"].clone()).collect();
        bail!("several ids start with {typed:?}, such as {}", names(&ids, ""));
    }
    ensure!(!differ("workspace"), "that id is in several workspaces; choose one with --workspace");
    let Some(row) = found.into_iter().next() else {
        bail!(
            "no session's or run's id starts with {typed:?}. `tokenledger report sessions` lists \
             sessions, and `tokenledger up --once` imports what is new"
        )
    };
    Ok(row)
}
