//! From the facts to calls, and from calls to rollups.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use tokenledger_analysis::Millis;
use tokenledger_proto::attribution::TICKET_IN_BRANCH;

use super::calls::{CALLS, LINKED_CALLS};
use super::{ALL_TIME, Pass, Replaced, micros};
use crate::{Query, notice};

pub(super) const ROLLUPS: &str = include_str!("../../../schema/resolve/rollups.sql");
const OUTDATED_SESSIONS: &str = include_str!("../../../schema/resolve/outdated_sessions.sql");
const REBOUND_SESSIONS: &str = include_str!("../../../schema/resolve/rebound_sessions.sql");
/// These bound a statement's memory, and the length of its parameters.
const ROWS_PER_STATEMENT: u64 = 250_000;
const VALUES_PER_STATEMENT: usize = 3000;

/// What a pass changed of one workspace's calls.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct Touched {
    pub(super) since: Millis,
    pub(super) calls: u64,
}

/// Resolved calls that are to be resolved again: those of some workspaces or sessions, by their
/// hashes, in a span of Unix seconds.
struct Redo<'a> {
    workspaces: &'a [u64],
    sessions: &'a [u64],
    span: (i64, i64),
    /// Also those whose links have a higher version.
    linked_after: u64,
}

/// A key of `request_facts`.
type Key = (u16, String);

impl Pass<'_> {
    pub(super) async fn resolve_usage(
        &self,
        replaced: &Replaced,
    ) -> Result<HashMap<String, Touched>> {
        let (changes, version) = (&self.changes, self.version);
        let (first, last) = changes.invalidated_span;
        let outdated = match replaced {
            Replaced::None => None,
            Replaced::All => Some("1".into()),
            Replaced::Invalidated => Some(format!(
                "{} AND toUInt32(toStartOfFifteenMinutes(time)) BETWEEN {first} AND {last}",
                self.is_invalidated()
            )),
        };
        if outdated.is_some() {
            self.store.wait_for_mutations().await;
        }
        if outdated.is_some() || changes.requests > 0 {
            self.link(replaced).await?;
            let (workspaces, linked_after) = (&changes.invalidated, self.rolled_version);
            let redo = Redo { workspaces, sessions: &[], span: (first, last), linked_after };
            self.resolve_changed(outdated.is_some(), &redo).await?;
            self.purge_links(replaced).await?;
        }
        for (changed, select) in
            [(changes.sessions, OUTDATED_SESSIONS), (changes.enrolments, REBOUND_SESSIONS)]
        {
            if changed > 0 && *replaced != Replaced::All {
                self.resolve_outdated_sessions(select).await?;
            }
        }

        // Rows that have been replaced would otherwise stay on disk until their parts merge.
        let purge = async |grain| match &outdated {
            Some(outdated) => {
                let old = format!(
                    "grain = '{grain}' AND {outdated} AND (version < {version} OR version = {version} AND NOT is_live)"
                );
                self.store.delete_any("resolved_usage", &old).await
            }
            None => Ok(0),
        };
        purge("call").await?;
        let touched = self.roll_up(outdated.as_deref().unwrap_or("0")).await?;
        purge("quarter").await?;
        Ok(touched)
    }

    /// A condition that the rows of the workspaces meet which are worked out anew, if any are.
    pub(super) fn replaced_workspaces(&self, replaced: &Replaced) -> Option<String> {
        match replaced {
            Replaced::None => None,
            Replaced::Invalidated => Some(self.is_invalidated()),
            Replaced::All => Some("1".into()),
        }
    }

    pub(super) fn is_invalidated(&self) -> String {
        format!("has({:?}, cityHash64(workspace))", self.changes.invalidated)
    }

    /// In ranges of the facts' key. With `redoes_any`, those must cover more than what was written.
    async fn resolve_changed(&self, redoes_any: bool, redo: &Redo<'_>) -> Result<()> {
        #[derive(Deserialize)]
        struct Boundary {
            key: Key,
        }
        let total = if redoes_any {
            self.store.count("request_facts", "1").await?
        } else {
            self.changes.requests
        };
        // As in a new ledger. Planning the statement is most of what a small pass takes.
        if total == 0 {
            return Ok(());
        }
        let (mut after, mut done, mut reported) = (Key::default(), 0, Instant::now());
        loop {
            let boundary = Query::new(format!(
                "SELECT (day, request_id) AS key FROM request_facts WHERE written > {{since:DateTime64(6, 'UTC')}} \
                 AND (day > {{day:UInt16}} OR day = {{day:UInt16}} AND request_id > {{id:String}}) \
                 ORDER BY day, request_id LIMIT 1 OFFSET {ROWS_PER_STATEMENT}"
            ));
            let since = micros(if redoes_any { 0 } else { self.since });
            let boundary = boundary.bind("since", since).bind("day", after.0).bind("id", &after.1);
            done += ROWS_PER_STATEMENT;
            let boundary: Option<Boundary> =
                if done < total { self.store.rows(boundary).await?.pop() } else { None };
            let last = boundary.map(|boundary| boundary.key);
            self.resolve_calls(self.until, redo, &after, last.as_ref()).await?;
            let Some(last) = last else { return Ok(()) };
            if redoes_any && reported.elapsed() >= Duration::from_secs(2) {
                notice(&format!(
                    "resolving the ledger's requests: {}% of {total}",
                    100 * done / total
                ));
                reported = Instant::now();
            }
            after = last;
        }
    }

    async fn resolve_outdated_sessions(&self, select: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Outdated {
            hash: u64,
            first: i64,
            last: i64,
        }
        let select = Query::new(select);
        let select = select.bind("since", micros(self.since)).bind("until", micros(self.until));
        for some in self.store.rows::<Outdated>(select).await?.chunks(VALUES_PER_STATEMENT) {
            let sessions = &Vec::from_iter(some.iter().map(|it| it.hash));
            let span = (some[0].first, some.iter().fold(0, |last, it| last.max(it.last)));
            self.resolve_calls(
                self.since,
                &Redo { workspaces: &[], sessions, span, linked_after: u64::MAX },
                &Key::default(),
                None,
            )
            .await?;
        }
        Ok(())
    }

    async fn resolve_calls(
        &self,
        until: i64,
        redo: &Redo<'_>,
        after: &Key,
        last: Option<&Key>,
    ) -> Result<()> {
        let (last_day, last_id) = last.map_or((u16::MAX, ""), |(day, id)| (*day, id));
        let has_links = self.store.count("call_links", "1").await? > 0;
        let insert = Query::new(if has_links { &*LINKED_CALLS } else { &*CALLS })
            .bind("linked_after", redo.linked_after)
            .bind("since", micros(self.since))
            .bind("until", micros(until))
            .bind_list("workspaces", redo.workspaces)
            .bind_list("sessions", redo.sessions)
            .bind("first", redo.span.0.max(ALL_TIME.0))
            .bind("last", redo.span.1.max(ALL_TIME.0))
            .bind("after_day", after.0)
            .bind("after_id", &after.1)
            .bind("last_day", last_day)
            .bind("last_id", last_id)
            .bind("version", self.version)
            .bind("billing", &self.changes.billing)
            .bind("ticket_pattern", TICKET_IN_BRANCH);
        self.store.execute(insert).await.context("cannot resolve calls")
    }

    /// The quarter-hours that have new calls, or a rollup that is `outdated`.
    async fn roll_up(&self, outdated: &str) -> Result<HashMap<String, Touched>> {
        #[derive(Deserialize)]
        struct Found {
            quarters: BTreeMap<i64, u64>,
            firsts: HashMap<String, Millis>,
            calls: HashMap<String, u64>,
        }
        let found = self.store.rows(format!(
            "WITH toUInt32(toStartOfFifteenMinutes(time)) AS quarter, toString(workspace) AS name \
             SELECT sumMap(map(quarter, 1)) AS quarters, minMap(map(name, quarter * 1000)) AS firsts, \
               sumMap(map(name, 1)) AS calls \
             FROM resolved_usage WHERE grain = 'call' AND version > {} OR grain = 'quarter' AND {outdated}",
            self.rolled_version
        ));
        let Found { quarters, firsts, calls } =
            found.await?.pop().context("no quarters came back")?;
        let named = Vec::from_iter(firsts.keys().filter(|_| firsts.len() <= VALUES_PER_STATEMENT));
        for batch in batches(quarters, VALUES_PER_STATEMENT) {
            let insert =
                Query::new(ROLLUPS).bind("version", self.version).bind_list("quarters", &batch);
            self.store
                .execute(insert.bind_names("workspaces", named.clone()))
                .await
                .context("cannot roll calls up")?;
        }
        let touched = |(name, since): (&String, &Millis)| {
            (name.clone(), Touched { since: *since, calls: calls[name] })
        };
        Ok(firsts.iter().map(touched).collect())
    }
}

/// Divides items, each with its number of rows, into runs that one statement can take.
pub(super) fn batches<T>(
    items: impl IntoIterator<Item = (T, u64)>,
    most_items: usize,
) -> Vec<Vec<T>> {
    let (mut batches, mut rows) = (Vec::<Vec<T>>::new(), 0);
    for (item, its_rows) in items {
        rows += its_rows;
        match batches
            .last_mut()
            .filter(|batch| rows <= ROWS_PER_STATEMENT && batch.len() < most_items)
        {
            Some(batch) => batch.push(item),
            None => {
                batches.push(vec![item]);
                rows = its_rows;
            }
        }
    }
    batches
}
