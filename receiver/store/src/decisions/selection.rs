//! Chooses rows of every table by request, session, machine, time or person.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_rows::Table;

use super::subject::Subject;
use crate::{Store, quoted};

/// 2000-01-01. The shards of a cluster cannot compare with a time near 1970.
const BEFORE_ANY_ROW: Timestamp = Timestamp::constant(946_684_800, 0);

/// The rows that meet every condition given. A list is met by any of its values.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    pub workspace: Option<String>,
    pub requests: Vec<String>,
    pub sessions: Vec<String>,
    pub machines: Vec<String>,
    pub since: Option<Timestamp>,
    /// Not included.
    pub until: Option<Timestamp>,
    #[serde(skip)]
    pub subject: Option<Box<Subject>>,
}

/// What a selection covers.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// The id by which the deletion can be lifted, once it is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion: Option<String>,
    pub usage: Vec<FoundUsage>,
    /// Of every table: requests, errors, tool calls, metric points and the rest.
    pub rows: u64,
    /// Files and folders that were set aside. They cannot be searched, so a deletion takes them all.
    #[serde(default)]
    pub remains: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FoundUsage {
    pub workspace: String,
    pub machine: String,
    pub requests: u64,
    pub tokens: u64,
    pub value_usd: Option<f64>,
    pub first: Timestamp,
    pub last: Timestamp,
}

/// How one table or view spells what a selection asks about.
struct Columns {
    table: Option<Table>,
    workspace: &'static str,
    time: &'static str,
    request: &'static str,
    session: &'static str,
    machine: &'static str,
}

const USAGE: Columns = Columns {
    table: None,
    workspace: "workspace",
    time: "time",
    // Calls that had no id share one stored row, and the view numbers them.
    request: "replaceRegexpOne(request_id, '#[0-9]+$', '')",
    session: "session_id",
    machine: "machine",
};

/// A table's columns when it is `f` and its sessions are `s`.
fn columns(table: Table) -> Columns {
    let has_request = matches!(table, Table::Requests | Table::Errors);
    let (request, session) =
        (if has_request { "trimRight(f.request_id, '~')" } else { "''" }, table.session());
    let machine = "if(host.1 = 0 OR s.session_machine = '', host.3, s.session_machine)";
    Columns {
        table: Some(table),
        workspace: "f.workspace",
        time: "f.ts",
        request,
        session,
        machine,
    }
}

/// The `FROM` of `table`'s merged rows as `f`, each with its `key_hash`, and what names their machine.
pub fn with_machines(table: Table, condition: &str) -> (String, &'static str) {
    let Columns { session, machine, .. } = columns(table);
    let from = format!(
        "FROM (SELECT *, {} AS key_hash FROM {} FINAL WHERE {condition}) AS f LEFT ANY JOIN \
         (SELECT workspace AS session_workspace, session_id AS id, machine AS session_machine \
          FROM merged_sessions) AS s ON f.workspace = s.session_workspace AND {session} = s.id",
        table.key_hash(),
        table.name(),
    );
    (from, machine)
}

impl Selection {
    pub fn check(&self) -> Result<(), &'static str> {
        if self.workspace.is_none() && self.is_whole_workspace() {
            return Err("choose the rows by request, session, machine or time");
        }
        // An empty id would match every row that has none.
        if self
            .stored_requests()
            .iter()
            .chain(&self.sessions)
            .any(|id| id.is_empty() || id.starts_with('#'))
        {
            return Err("a request or session id is empty");
        }
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err("the range of time ends before it starts");
        }
        Ok(())
    }

    pub fn is_whole_workspace(&self) -> bool {
        self.subject.is_none()
            && self.sessions.is_empty()
            && self.machines.is_empty()
            && self.takes_whole_sessions()
    }

    /// Otherwise the session's row stays, for the rest of its requests take their project from it.
    fn takes_whole_sessions(&self) -> bool {
        self.requests.is_empty() && self.since.is_none() && self.until.is_none()
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = Table> {
        // Sessions go last, since the other rows take their machine from them.
        let others = Table::ALL.into_iter().filter(|table| *table != Table::Sessions);
        others.chain(self.takes_whole_sessions().then_some(Table::Sessions))
    }

    /// Without the number of a call among those of one id, or the tildes of a retraction.
    pub(super) fn stored_requests(&self) -> Vec<String> {
        let stored_id = |id: &String| match id.rsplit_once('#') {
            Some((shared, nth)) if nth.parse::<u32>().is_ok() => shared.to_owned(),
            _ => id.trim_end_matches('~').to_owned(),
        };
        self.requests.iter().map(stored_id).collect()
    }

    fn condition(&self, columns: &Columns) -> String {
        let requests = self.stored_requests();
        let mut conditions = Vec::new();
        for (column, values) in [
            (columns.workspace, self.workspace.as_slice()),
            (columns.request, &requests),
            (columns.session, &self.sessions),
            (columns.machine, &self.machines),
        ] {
            if !values.is_empty() {
                conditions.push(format!("{column} IN ({})", quoted(values)));
            }
        }
        for (comparison, bound) in [(">=", self.since), ("<", self.until)] {
            conditions.extend(bound.map(|bound| {
                let (time, milliseconds) =
                    (columns.time, bound.max(BEFORE_ANY_ROW).as_millisecond());
                format!("{time} {comparison} fromUnixTimestamp64Milli(toInt64({milliseconds}))")
            }));
        }
        let names = [columns.request, columns.session, columns.machine];
        conditions.extend(self.subject.iter().map(|it| it.condition(columns.table, names)));
        conditions.join(" AND ")
    }

    /// The `FROM` and `WHERE` of the selected rows of `table`, merged.
    ///
    /// A row may still lie in pieces, and only the whole shows its time, session and machine. So
    /// merged rows are chosen, and then every piece that has their keys is changed.
    pub(super) fn rows_of(&self, table: Table) -> String {
        format!("{} WHERE {}", with_machines(table, "1").0, self.condition(&columns(table)))
    }
}

impl Store {
    pub async fn find(&self, selection: &Selection) -> Result<Found> {
        let selection = &self.with_linked(selection).await?;
        let iso = "'%FT%TZ', 'UTC'";
        let usage = self.rows(format!(
            "SELECT workspace, machine, n AS requests, tokens, usd AS value_usd, first, last FROM (
               SELECT workspace, machine, sum(requests) AS n, sum(total_tokens) AS tokens,
                 sum(value_usd) AS usd, formatDateTime(min(time), {iso}) AS first,
                 formatDateTime(max(time), {iso}) AS last
               FROM usage WHERE {} GROUP BY workspace, machine) ORDER BY workspace, machine",
            selection.condition(&USAGE)
        ));
        let mut found = Found { usage: usage.await?, ..Found::default() };
        for table in selection.tables() {
            let count = format!("SELECT count() AS number {}", selection.rows_of(table));
            found.rows += self.number(count).await?;
        }
        Ok(found)
    }
}
