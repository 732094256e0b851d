//! Tells a machine what its sessions and its day are worth.
//!
//! The ledger is read for all machines at once, and each is given the part that it may see. So the
//! number of queries does not grow with the number of machines.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_proto::forecast::{
    Day, MAX_DAYS, MAX_SESSIONS, Question, SessionValue, Value, Values,
};
use tokenledger_store::{Sight, Store, quoted};
use tokio::sync::Mutex;

use super::REUSE_FACTOR;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// What was done before yesterday takes longest to add up, and seldom changes.
const EARLIER_REUSE_FACTOR: u32 = 50;
/// With more, their ids would not fit in a statement.
const MAX_NEWCOMERS: usize = 500;
const END_OF_TIME: i64 = 4_102_444_800;

pub(crate) struct Valuer {
    store: Store,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// The second that parts `earlier` from `recent`: the start of yesterday, in UTC.
    parted_at: i64,
    recent: Option<Reused<BySession>>,
    /// It has an entry, which may be empty, for every session in `recent`.
    earlier: Option<Reused<BySession>>,
    days: BTreeMap<Day, Reused<Vec<Part>>>,
}

type BySession = HashMap<String, Vec<Part>>;

struct Reused<T> {
    rows: T,
    expires: Instant,
}

impl<T> Reused<T> {
    /// It lasts `factor` times as long as it took to find.
    async fn find(factor: u32, rows: impl Future<Output = Result<T>>) -> Result<Self> {
        let started = Instant::now();
        let rows = rows.await?;
        Ok(Self { rows, expires: Instant::now() + started.elapsed() * factor })
    }

    fn is_fresh(&self) -> bool {
        Instant::now() < self.expires
    }
}

/// Calls that are seen by the same readers.
#[derive(Deserialize)]
struct Part {
    session: String,
    workspace: String,
    /// Who made them, and those in whose name they were made.
    people: Vec<String>,
    /// Of a transcript that another workspace had first.
    is_copy: bool,
    usd: f64,
    is_partial: bool,
    last_second: i64,
    ends_metered: bool,
}

impl Part {
    /// As the store's `Window` has it for `resolved_usage`.
    fn is_in(&self, sight: &Sight) -> bool {
        match sight {
            Sight::Ledger => !self.is_copy,
            Sight::Workspace(workspace) => self.workspace == *workspace,
            Sight::Person { workspace, person } | Sight::Team { workspace, person, .. } => {
                self.people.contains(person) && self.workspace == *workspace
            }
        }
    }
}

impl Valuer {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, kept: Mutex::default() }
    }

    pub(crate) async fn answer(&self, sight: &Sight, question: Question) -> Result<Values> {
        let kept = &mut *self.kept.lock().await;
        let (now, mut values) = (Timestamp::now().as_second(), Values::default());
        if !question.sessions.is_empty() {
            let [recent, earlier] = self.sessions(kept, now).await?;
            for id in question.sessions.into_iter().take(MAX_SESSIONS) {
                let seen = |parts| seen_in(parts, &id, sight);
                if let Some(latest) = seen(recent).max_by_key(|part| part.last_second) {
                    let value = total(seen(recent).chain(seen(earlier)));
                    values
                        .sessions
                        .push((id, SessionValue { value, is_metered: latest.ends_metered }));
                }
            }
        }
        kept.days.retain(|_, parts| parts.is_fresh());
        for day in question.days.into_iter().take(MAX_DAYS).filter(|day| is_today(*day, now)) {
            if !kept.days.contains_key(&day) {
                // The zones share the time that one would get.
                let factor = REUSE_FACTOR * (kept.days.len() as u32 + 1);
                let parts = self.parts("''", day.start..day.end, "true");
                kept.days.insert(day, Reused::find(factor, parts).await?);
            }
            let parts = kept.days[&day].rows.iter();
            values.days.push((day, total(parts.filter(|part| part.is_in(sight)))));
        }
        Ok(values)
    }

    /// The recent parts, and the earlier ones.
    async fn sessions<'a>(&self, kept: &'a mut Kept, now: i64) -> Result<[&'a BySession; 2]> {
        let parted_at = now - now % DAY - DAY;
        if std::mem::replace(&mut kept.parted_at, parted_at) != parted_at {
            (kept.recent, kept.earlier) = (None, None);
        }
        let find = async |seconds, condition: String| {
            let mut sessions = BySession::new();
            for part in self.parts("session_id", seconds, &condition).await? {
                sessions.entry(part.session.clone()).or_default().push(part);
            }
            Ok(sessions)
        };
        let mut recent = match kept.recent.take().filter(Reused::is_fresh) {
            // Spares going through every session for each machine that asks.
            Some(recent) if kept.earlier.as_ref().is_some_and(Reused::is_fresh) => {
                let earlier = kept.earlier.as_ref().expect("it is fresh");
                return Ok([&kept.recent.insert(recent).rows, &earlier.rows]);
            }
            Some(recent) => recent,
            None => {
                let sessions = find(parted_at..END_OF_TIME, "session_id != ''".into());
                Reused::find(REUSE_FACTOR, sessions).await?
            }
        };
        // A session that is resumed has a past which was of no interest when `earlier` was read.
        let newcomers = |earlier: &BySession| {
            Vec::from_iter(recent.rows.keys().filter(|id| !earlier.contains_key(*id)).cloned())
        };
        let known = kept.earlier.take().filter(Reused::is_fresh);
        let known = known.map(|earlier| (newcomers(&earlier.rows), earlier));
        let (ids, mut earlier) = match known.filter(|(ids, _)| ids.len() <= MAX_NEWCOMERS) {
            Some((ids, earlier)) if ids.is_empty() => (ids, earlier),
            Some((ids, mut earlier)) => {
                let (started, are_new) =
                    (Instant::now(), format!("session_id IN ({})", quoted(&ids)));
                earlier.rows.extend(find(0..parted_at, are_new).await?);
                // Only another reading of `recent` brings more of them.
                recent.expires += started.elapsed() * REUSE_FACTOR;
                (ids, earlier)
            }
            None => {
                let is_recent = format!(
                    "session_id GLOBAL IN (SELECT session_id FROM usage_names WHERE time >= {} AND session_id != '')",
                    time(parted_at)
                );
                let earlier =
                    Reused::find(EARLIER_REUSE_FACTOR, find(0..parted_at, is_recent)).await?;
                (newcomers(&earlier.rows), earlier)
            }
        };
        for id in ids {
            earlier.rows.entry(id).or_default();
        }
        Ok([&kept.recent.insert(recent).rows, &kept.earlier.insert(earlier).rows])
    }

    async fn parts(
        &self,
        session: &str,
        seconds: std::ops::Range<i64>,
        condition: &str,
    ) -> Result<Vec<Part>> {
        self.store.catch_up().await?;
        let [since, until] = [seconds.start, seconds.end].map(time);
        let select = format!(
            "SELECT session, workspace, arrayFilter(it -> it != '', arrayPushBack(named, toString(person))) AS people,
               is_copy, usd, is_partial, last_second, ends_metered
             FROM (
               SELECT {session} AS session, workspace, person, owner,
                 toBool(hasAny(earlier_workspaces, (SELECT groupArray(cityHash64(workspace)) FROM workspace_settings))) AS is_copy,
                 ifNull(sum(value_usd), 0) AS usd, toBool(sum(unpriced_calls) > 0) AS is_partial,
                 toUnixTimestamp(max(last_time)) AS last_second, toBool(argMax(billing = 'metered', last_time)) AS ends_metered
               FROM rollups_between(since = {since}, until = {until}, filters = map('copies', ['all']))
               WHERE {condition}
               GROUP BY session, workspace, person, owner, is_copy) AS parts
             LEFT ANY JOIN (
               SELECT workspace AS listed_in, name, groupArray(toString(person)) AS named
               FROM roster_spans WHERE name != '' GROUP BY workspace, name) AS names
             ON workspace = listed_in AND owner = name
             SETTINGS join_use_nulls = 0"
        );
        self.store.rows(select).await
    }
}

fn time(second: i64) -> String {
    format!("toDateTime64({second}, 3, 'UTC')")
}

fn seen_in<'a>(
    sessions: &'a BySession,
    id: &str,
    sight: &'a Sight,
) -> impl Iterator<Item = &'a Part> + use<'a> {
    sessions.get(id).into_iter().flatten().filter(move |part| part.is_in(sight))
}

fn total<'a>(parts: impl Iterator<Item = &'a Part>) -> Value {
    parts.fold(Value::default(), |sum, part| Value {
        usd: sum.usd + part.usd,
        is_partial: sum.is_partial || part.is_partial,
    })
}

/// In some zone, by a clock that may be an hour wrong. That leaves few ranges to ask for.
fn is_today(Day { start, end }: Day, now: i64) -> bool {
    (now - 27 * HOUR..now + HOUR).contains(&start)
        && (now - HOUR..now + 27 * HOUR).contains(&end)
        && (22 * HOUR..=26 * HOUR).contains(&(end - start))
        && [start, end].iter().all(|second| second % 900 == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_day_of_some_zone_is_looked_up() {
        let midnight = 20_000 * DAY;
        let asks = |start: i64, length: i64| {
            let start = midnight + start;
            is_today(Day { start, end: start + length }, midnight + 12 * HOUR)
        };
        assert!(
            asks(0, DAY) && asks(-23 * 900, DAY) && asks(HOUR, 23 * HOUR) && asks(0, 25 * HOUR)
        );
        assert!(!asks(-DAY, DAY) && !asks(DAY, DAY) && !asks(1, DAY) && !asks(11 * HOUR, 2 * HOUR));
        assert!(!is_today(Day { start: i64::MIN, end: i64::MAX }, midnight));
    }
}
