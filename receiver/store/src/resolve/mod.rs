//! Resolves what has changed in the facts, once, into the tables that the views read.
//!
//! A pass looks for rows that were `written` since the last one, and takes them through `context`,
//! `usage`, `owners` and then `limits`. Each step writes whole rows under a higher version, so a pass that is killed is
//! simply run again, and receivers that share a server need no lock. `insights` reads weeks of
//! calls, and so is run apart and less often. `schedule` says when each runs.

mod calls;
mod codex_accounts;
mod context;
mod insights;
mod invalidation;
mod limits;
mod link_table;
mod links;
mod owners;
mod progress;
mod schedule;
mod usage;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokenledger_analysis::Millis;

pub(crate) use self::progress::Resolver;
use self::progress::{Moment, Progress};
use crate::{JSON_ROWS, Query, Store};

/// Rebuilt from the facts, and so never backed up or missed.
pub(crate) const DERIVED_TABLES: [&str; 14] = [
    "resolved_owners",
    "workspace_contexts",
    "resolved_usage",
    "limit_days",
    "limit_forecasts",
    "insight_lists",
    "invalidations",
    "resolve_progress",
    "price_book",
    "price_rates",
    "price_discounts",
    "ledger_settings",
    "call_links",
    "session_links",
];
/// Raise this when the analysis comes to give other results, and every ledger is resolved again.
const ANALYSIS_VERSION: u32 = 3;
const QUARTER_SECONDS: i64 = 900;
/// No row is outside these seconds, and a shard cannot read a time that is far from them.
const ALL_TIME: (i64, i64) = (1_000_000_800, 4_102_444_800);

/// One run over the rows that were written in `(since, until]`. Those are Unix microseconds by the
/// store's clock.
struct Pass<'a> {
    store: &'a Store,
    since: i64,
    until: i64,
    now: Millis,
    version: u64,
    /// Calls of a higher version are in no rollup yet.
    rolled_version: u64,
    changes: Changes,
}

/// The row of `changes.sql`.
#[derive(Deserialize)]
struct Changes {
    requests: u64,
    sessions: u64,
    enrolments: u64,
    /// For each workspace, the earliest time of a changed notice or reading.
    limits: HashMap<String, Millis>,
    /// Likewise for what sessions have said of their repositories, accounts and payers.
    evidence: HashMap<String, Millis>,
    /// The hashes of the workspaces with invalidations, and the seconds that those span.
    invalidated: Vec<u64>,
    invalidated_span: (i64, i64),
    /// The workspaces whose forecasts have expired, and when the next one will.
    expired: Vec<String>,
    next_expiry: Option<Millis>,
    has_teams: bool,
    billing: String,
    /// What the rows depend on besides the facts.
    rules: String,
    prices: String,
}

/// The workspaces whose rows a pass replaces, so that what it did not write is deleted.
#[derive(PartialEq)]
enum Replaced {
    None,
    Invalidated,
    All,
}

impl Store {
    /// Resolves all that was durable when it began. On a server, it then goes once more over what is
    /// old enough for every node to have it.
    async fn run_pass(&self, progress: &mut Progress, oldest_write: Moment) -> Result<bool> {
        let now = self.clock().await?;
        let (since, mark) = progress.window(now, oldest_write);
        let mut did_work =
            self.resolve(progress, now, (since, ALL_TIME.1 * 1_000_000), progress.version).await?;
        progress.advance(mark, oldest_write);
        if let Some((since, until)) = progress.sweep_window().filter(|_| self.backend.is_shared()) {
            did_work |= self.resolve(progress, now, (since, until), since.unsigned_abs()).await?;
            progress.swept = until;
        }
        Ok(did_work)
    }

    /// For a ledger that has just been made. A first pass would work out everything anew, and planning
    /// that takes over a second even with no rows.
    pub(crate) async fn skip_empty_pass(&self) -> Result<()> {
        let (began, mut progress) = (Moment::now(), self.load_progress().await?);
        let changes = self.changes(0, (0, ALL_TIME.1 * 1_000_000)).await?;
        // Damage can have taken only the schema's history.
        if changes.requests + changes.sessions + changes.enrolments == 0
            && changes.limits.is_empty()
            && changes.invalidated.is_empty()
        {
            (progress.rules, progress.prices) = (changes.rules, changes.prices);
            progress.must_save = true;
            *self.resolver.progress.lock().await = Some(progress);
            self.resolver.backlog().usage.note_run(began);
            self.resolver.is_new.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// True if it found anything.
    async fn resolve(
        &self,
        progress: &mut Progress,
        now: i64,
        window: (i64, i64),
        rolled_version: u64,
    ) -> Result<bool> {
        let (since, until) = window;
        let changes = self.changes(now, window).await?;
        let mut replaced = match () {
            () if changes.rules != progress.rules => Replaced::All,
            () if !changes.invalidated.is_empty() => Replaced::Invalidated,
            () => Replaced::None,
        };
        let is_repriced = changes.prices != progress.prices;
        let mut has_calls = changes.requests + changes.sessions + changes.enrolments > 0
            || is_repriced
            || replaced != Replaced::None;
        let has_work = has_calls || !changes.limits.is_empty() || !changes.expired.is_empty();
        let mut next_expiry = changes.next_expiry;

        let redoes_all_rollups = is_repriced || replaced == Replaced::All;
        if redoes_all_rollups {
            // A pass that is cut short leaves a mixture, also if the settings are then put back.
            progress.prices.clear();
            if replaced == Replaced::All {
                progress.rules.clear();
            }
            progress.must_save = true;
            self.save_progress(progress, false).await?;
        }
        if has_work {
            let version = progress.next_version(now);
            let mut pass = Pass {
                store: self,
                since,
                until,
                now: now / 1_000_000 * 1000,
                version,
                rolled_version,
                changes,
            };
            if replaced == Replaced::All {
                (pass.since, pass.until) = (ALL_TIME.0 * 1_000_000, ALL_TIME.1 * 1_000_000);
            }
            if redoes_all_rollups {
                pass.rolled_version = 0;
            }
            if pass.resolve_contexts(&replaced).await? {
                let Changes { invalidated, invalidated_span, .. } =
                    self.changes(now, window).await?;
                pass.changes = Changes { invalidated, invalidated_span, ..pass.changes };
                (replaced, has_calls) = (Replaced::Invalidated, true);
            }
            let touched =
                if has_calls { pass.resolve_usage(&replaced).await? } else { HashMap::new() };
            pass.resolve_owners(&replaced).await?;
            next_expiry =
                next_expiry.into_iter().chain(pass.analyse_limits(touched, &replaced).await?).min();
            if replaced != Replaced::None {
                self.resolver.purges.fetch_add(1, Ordering::Relaxed);
                // The embedded engine's next reader has those on the context found again. A server's
                // cannot tell that they are missing.
                let shares = match self.backend.is_shared() {
                    true => self.context_shares(pass.now).await?,
                    false => HashMap::new(),
                };
                self.find_insights(version, pass.now, shares, true).await?;
                let backlog = &mut *self.resolver.backlog();
                backlog.insights.written = Some((backlog.opened.0, Instant::now()));
            }
            let Changes { requests, rules, prices, .. } = pass.changes;
            progress.must_save |= is_repriced || replaced != Replaced::None || requests > 10_000;
            (progress.version, progress.rules, progress.prices) = (version, rules, prices);
        }
        let left = next_expiry
            .map(|time| Duration::from_millis((time - now / 1000).max(0).unsigned_abs()));
        self.resolver.expire_in(left);
        Ok(has_work)
    }

    async fn changes(&self, now: i64, (since, until): (i64, i64)) -> Result<Changes> {
        let changes = Query::new(include_str!("../../../schema/resolve/changes.sql"))
            .bind("since", micros(since))
            .bind("until", micros(until))
            .bind("now", now / 1000);
        let changes: Changes = self.rows(changes).await?.pop().context("no changes came back")?;
        let rules = format!(
            "{ANALYSIS_VERSION}{}{}{}{}",
            *calls::LINKED_CALLS,
            usage::ROLLUPS,
            owners::OWNERS,
            changes.rules
        );
        Ok(Changes { rules: digest(&rules), ..changes })
    }

    /// The store's own time in Unix microseconds, by which rows are stamped and views are read.
    async fn clock(&self) -> Result<i64> {
        Ok(self.number("SELECT toUnixTimestamp64Micro(now64(6)) AS number").await?.try_into()?)
    }

    /// The rows of a query that has a column `workspace`, by that column.
    async fn by_workspace<T: DeserializeOwned>(
        &self,
        query: Query,
    ) -> Result<HashMap<String, Vec<T>>> {
        #[derive(Deserialize, PartialEq, Eq, Hash)]
        struct Key {
            workspace: String,
        }
        let rows = self.grouped(query).await?.into_iter();
        Ok(rows.map(|(Key { workspace }, rows)| (workspace, rows)).collect())
    }

    /// The rows of a query, by those of its columns that `K` has.
    async fn grouped<K: DeserializeOwned + Eq + Hash, T: DeserializeOwned>(
        &self,
        query: Query,
    ) -> Result<HashMap<K, Vec<T>>> {
        let (body, mut rows) =
            (self.backend.query(query.format(JSON_ROWS)).await?, HashMap::<_, Vec<T>>::new());
        for line in body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let key = serde_json::from_slice(line)?;
            rows.entry(key).or_default().push(serde_json::from_slice(line)?);
        }
        Ok(rows)
    }

    /// Writes rows whose fields have the names of `table`'s columns.
    pub(crate) async fn insert_json(
        &self,
        table: &str,
        rows: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<()> {
        let mut body = Vec::new();
        for row in rows {
            serde_json::to_writer(&mut body, &row)?;
            body.push(b'\n');
        }
        if !body.is_empty() {
            // Or a field that has been renamed would be left out in silence.
            let statement =
                format!("INSERT INTO {table} SETTINGS input_format_skip_unknown_fields = 0");
            self.backend.insert(statement, JSON_ROWS, body.into()).await?;
        }
        Ok(())
    }
}

/// A row of a table whose rows are replaced for each workspace.
#[derive(Serialize)]
struct Versioned<T> {
    workspace: String,
    version: u64,
    #[serde(flatten)]
    row: T,
}

/// Without its comments, which may name a placeholder.
fn code(sql: &str) -> String {
    Vec::from_iter(sql.lines().filter(|line| !line.starts_with("--"))).join("\n")
}

fn micros(time: i64) -> String {
    let time =
        Timestamp::from_microsecond(time.max(ALL_TIME.0 * 1_000_000)).unwrap_or(Timestamp::MAX);
    time.strftime("%F %T%.6f").to_string()
}

/// The starts of the quarter-hours that `cuts` fall inside of. Their rollups cannot serve.
fn cut_quarters(cuts: &[Millis]) -> Vec<i64> {
    let inside = cuts.iter().filter(|cut| *cut % (QUARTER_SECONDS * 1000) != 0);
    let mut quarters =
        Vec::from_iter(inside.map(|cut| cut / 1000 / QUARTER_SECONDS * QUARTER_SECONDS));
    quarters.dedup();
    quarters
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()))
}
