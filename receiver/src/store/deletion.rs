//! Deletes chosen rows, and renames a machine in the rows that it sent.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Store, quote};
use crate::rows::Table;

/// As many as fit in a statement of ClickHouse's default greatest size.
const KEYS_PER_STATEMENT: usize = 10_000;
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
}

/// What a selection covers.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    pub usage: Vec<FoundUsage>,
    /// Of every table: requests, errors, tool calls, metric points and the rest.
    pub rows: u64,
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
    workspace: &'static str,
    time: &'static str,
    request: &'static str,
    session: &'static str,
    machine: &'static str,
}

const USAGE: Columns = Columns {
    workspace: "workspace",
    time: "time",
    // Calls that had no id share one stored row, and the view numbers them.
    request: "replaceRegexpOne(request_id, '#[0-9]+$', '')",
    session: "session_id",
    machine: "machine",
};

/// A table's columns when it is `f` and its sessions are `s`, and what names all the rows of one thing.
fn columns(table: Table) -> (Columns, &'static str) {
    let (request, session, key) = match table {
        Table::Sessions => ("''", "f.session_id", "session_id"),
        Table::Requests => (
            "f.request_id",
            "if(o_session != '', CAST(o_session AS String), t_origin.3)",
            "request_id",
        ),
        Table::Events => ("labels['request_id']", "origin.3", "kind, key"),
        Table::Tools => ("''", "f.session_id", "session_id, call_hash"),
        Table::Metrics => {
            ("''", "CAST(f.session_id AS String)", "cumulative, metric, ts, series, start_ms")
        }
    };
    let machine = "if(host.1 = 0 OR s.session_machine = '', host.3, s.session_machine)";
    (Columns { workspace: "f.workspace", time: "f.ts", request, session, machine }, key)
}

impl Selection {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if self.workspace.is_none() && self.is_whole_workspace() {
            return Err("choose the rows by request, session, machine or time");
        }
        // An empty id would match every row that has none.
        if self.requests.iter().chain(&self.sessions).any(|id| id.is_empty() || id.starts_with('#'))
        {
            return Err("a request or session id is empty");
        }
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err("the range of time ends before it starts");
        }
        Ok(())
    }

    fn is_whole_workspace(&self) -> bool {
        self.sessions.is_empty() && self.machines.is_empty() && self.takes_whole_sessions()
    }

    /// Otherwise the session's row stays, for the rest of its requests take their project from it.
    fn takes_whole_sessions(&self) -> bool {
        self.requests.is_empty() && self.since.is_none() && self.until.is_none()
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        // Sessions go last, since the other rows take their machine from them.
        let others = Table::ALL.into_iter().filter(|table| *table != Table::Sessions);
        others.chain(self.takes_whole_sessions().then_some(Table::Sessions))
    }

    fn condition(&self, columns: &Columns) -> String {
        let stored_id = |id: &String| match id.rsplit_once('#') {
            Some((shared, nth)) if nth.parse::<u32>().is_ok() => shared.to_owned(),
            _ => id.clone(),
        };
        let requests: Vec<_> = self.requests.iter().map(stored_id).collect();
        let mut conditions = Vec::new();
        for (column, values) in [
            (columns.workspace, self.workspace.as_slice()),
            (columns.request, &requests),
            (columns.session, &self.sessions),
            (columns.machine, &self.machines),
        ] {
            if !values.is_empty() {
                let values: Vec<_> = values.iter().map(|value| quote(value)).collect();
                conditions.push(format!("{column} IN ({})", values.join(", ")));
            }
        }
        for (comparison, bound) in [(">=", self.since), ("<", self.until)] {
            conditions.extend(bound.map(|bound| {
                let (time, milliseconds) =
                    (columns.time, bound.max(BEFORE_ANY_ROW).as_millisecond());
                format!("{time} {comparison} fromUnixTimestamp64Milli(toInt64({milliseconds}))")
            }));
        }
        conditions.join(" AND ")
    }

    /// The `FROM` and `WHERE` of the selected rows of `table`, merged.
    fn rows_of(&self, table: Table) -> String {
        let (columns, key) = columns(table);
        format!(
            "FROM (SELECT *, {} AS key_hash FROM {} FINAL) AS f LEFT ANY JOIN \
             (SELECT workspace AS session_workspace, session_id AS id, machine AS session_machine \
              FROM merged_sessions) AS s ON f.workspace = s.session_workspace AND {} = s.id \
             WHERE {}",
            key_hash(key),
            table.name(),
            columns.session,
            self.condition(&columns)
        )
    }
}

fn key_hash(key: &str) -> String {
    format!("sipHash64(workspace, {key})")
}

#[derive(Deserialize)]
struct Number {
    number: u64,
}

impl Store {
    pub(crate) async fn find(&self, selection: &Selection) -> Result<Found> {
        let iso = "'%FT%TZ', 'UTC'";
        let usage = self.rows(format!(
            "SELECT workspace, machine, n AS requests, tokens, usd AS value_usd, first, last FROM (
               SELECT workspace, machine, sum(requests) AS n, sum(total_tokens) AS tokens,
                 sum(value_usd) AS usd, formatDateTime(min(time), {iso}) AS first,
                 formatDateTime(max(time), {iso}) AS last
               FROM usage WHERE {} GROUP BY workspace, machine) ORDER BY workspace, machine",
            selection.condition(&USAGE)
        ));
        let mut found = Found { usage: usage.await?, rows: 0 };
        for table in selection.tables() {
            let count = format!("SELECT count() AS number {}", selection.rows_of(table));
            found.rows += self.rows::<Number>(count).await?.pop().map_or(0, |row| row.number);
        }
        Ok(found)
    }

    /// A row may still lie in pieces, and only the whole shows its time, session and machine. So
    /// merged rows are chosen, and then every piece that has their keys is deleted.
    pub(crate) async fn delete(&self, selection: &Selection) -> Result<()> {
        for table in selection.tables() {
            if selection.is_whole_workspace() {
                self.mutate(table, &format!("DELETE WHERE {}", selection.condition(&USAGE)))
                    .await?;
                continue;
            }
            // In order of time, so that each statement rewrites few parts.
            let keys =
                format!("SELECT key_hash AS number {} ORDER BY f.ts", selection.rows_of(table));
            for keys in self.rows::<Number>(keys).await?.chunks(KEYS_PER_STATEMENT) {
                let keys: Vec<_> = keys.iter().map(|key| key.number.to_string()).collect();
                let hash = key_hash(columns(table).1);
                self.mutate(table, &format!("DELETE WHERE {hash} IN ({})", keys.join(","))).await?;
            }
        }
        match &selection.workspace {
            Some(name) if selection.is_whole_workspace() => self.delete_ingest_log(name).await,
            _ => Ok(()),
        }
    }

    pub(crate) async fn delete_ingest_log(&self, workspace: &str) -> Result<()> {
        let its = format!("workspace = {}", quote(workspace));
        let delete =
            format!("ALTER TABLE ingest_facts DELETE WHERE {its} SETTINGS mutations_sync = 1");
        Ok(self.execute(delete).await?)
    }

    pub(crate) async fn rename_machine(&self, workspace: &str, old: &str, new: &str) -> Result<()> {
        let its = format!("workspace = {} AND host.3 = {}", quote(workspace), quote(old));
        // These have the name in their keys. The machine's next upload writes them afresh.
        let last_seen = format!("DELETE WHERE {its} AND kind IN ('upload', 'heartbeat')");
        self.mutate(Table::Events, &last_seen).await?;
        for table in Table::ALL {
            let update = format!("UPDATE host = (host.1, host.2, {}) WHERE {its}", quote(new));
            self.mutate(table, &update).await?;
        }
        Ok(())
    }

    async fn mutate(&self, table: Table, mutation: &str) -> Result<()> {
        let table = table.name();
        Ok(self
            .execute(format!("ALTER TABLE {table} {mutation} SETTINGS mutations_sync = 1"))
            .await?)
    }
}
