//! What is running now: the pace, and the sessions and subagents with a recent request.

use std::collections::HashMap;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::limits::LimitStatus;
use crate::scope::time;
use crate::{Filter, Reader, Time, Views, midnight, sum_of_known};

/// A pace is the value of these minutes, as an hourly rate.
pub const PACE_MINUTES: i64 = 10;
/// Their ids go into a query, whose size is limited.
pub const MOST_SESSIONS: usize = 200;
/// A turn that has had no request for this long was cancelled, or waits for a person.
const STALLED: SignedDuration = SignedDuration::from_mins(10);
/// A machine's clock may be ahead by this much.
const AHEAD: SignedDuration = SignedDuration::from_hours(1);
/// A call that is part of a thread's conversation, unlike the one that writes a title.
const IS_OWN: &str = "u.requests = 1 AND u.prompt_tokens > 0 AND (u.in_transcript \
    OR match(u.query_source, '^(repl_main_thread|sdk|agent:|$)'))";
const ENDS_TURN: &str = "u.stop_reason IN ('end_turn', 'stop', 'stop_sequence', 'refusal')";

/// The JSON of `report active`.
#[derive(Default, Deserialize)]
pub struct Activity {
    pub now: Time,
    pub minutes: u16,
    pub pace: Pace,
    pub limits: Vec<NamedLimit>,
    pub rows: Vec<Thread>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NamedLimit {
    /// Whose it is, where that needs saying.
    pub label: String,
    #[serde(flatten)]
    pub status: LimitStatus,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pace {
    pub today_requests: u64,
    pub today_usd: Option<f64>,
    pub today_unpriced_calls: u64,
    pub last_hour_usd: Option<f64>,
    pub usd_per_hour: Option<f64>,
    /// Each of the last 60 minutes, the oldest first.
    pub usd_by_minute: Vec<f64>,
    /// It can be more than are listed.
    pub active_sessions: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Working,
    #[default]
    Idle,
    /// Only a subagent is known to have ended.
    Done,
}

/// A session, or one of its subagents. A session's sums include its subagents'.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Thread {
    pub workspace: String,
    pub session_id: String,
    pub is_subagent: bool,
    pub agent_id: String,
    /// The start of a session's id, or a subagent's type.
    pub name: String,
    pub title: String,
    pub project: String,
    pub branch: String,
    pub machine: String,
    pub account: String,
    pub sender: String,
    pub model: String,
    pub state: State,
    pub first_request: Time,
    pub last_request: Time,
    /// The prompt of its own last request.
    pub context_tokens: Option<u64>,
    pub requests: u64,
    pub value_usd: Option<f64>,
    pub unpriced_calls: u64,
    pub usd_per_hour: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
struct Recent {
    #[serde(flatten)]
    pace: Pace,
    session_ids: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Begun {
    workspace: String,
    session_id: String,
    first_request: Time,
    title: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Ended {
    workspace: String,
    session_id: String,
    agent_id: String,
    ended_at: Time,
}

/// The value of the calls that meet `condition`: 0 for none, and NULL if none has a price.
fn value_where(condition: &str) -> String {
    format!("if(countIf({condition}) = 0, 0, sumIf(u.value_usd, {condition}))")
}

fn hourly_pace(now: Timestamp) -> String {
    let since = time(now - SignedDuration::from_mins(PACE_MINUTES));
    format!("{} * 60 / {PACE_MINUTES}", value_where(&format!("u.time >= {since}")))
}

impl<V: Views> Reader<'_, V> {
    /// The pace, and each session with a request in the last `minutes`, followed by its subagents
    /// that had one. The range is not used.
    pub async fn active(&self, minutes: u16) -> Result<(Pace, Vec<Thread>)> {
        let now = self.scope.now;
        let since = now - SignedDuration::from_mins(minutes.into());
        let Recent { pace, session_ids } = self.recent(since).await?;
        if session_ids.is_empty() {
            return Ok((pace, Vec::new()));
        }
        let reader = self.only(Filter::Session, session_ids);
        let begun = reader.begun().await?;
        let first = begun.iter().map(|session| session.first_request.utc).min().unwrap_or(since);
        let mut threads = reader.between(first, now + AHEAD).threads().await?;
        reader.note_ends(&mut threads).await?;
        let titles = begun.into_iter().map(|it| ((it.workspace, it.session_id), it.title));
        Ok((pace, by_session(&threads, titles.collect(), since)))
    }

    async fn recent(&self, active_since: Timestamp) -> Result<Recent> {
        let (now, zone) = (self.scope.now, self.scope.zone());
        let today = midnight(self.scope.today(), &zone)?;
        let tomorrow = midnight(self.scope.today().tomorrow()?, &zone)?;
        let hour = now - SignedDuration::from_hours(1);
        let calls = self.between(today.min(hour).min(active_since), now + AHEAD);
        let is_today = format!("u.time >= {} AND u.time < {}", time(today), time(tomorrow));
        let in_hour = format!("u.time >= {}", time(hour));
        let is_active = format!("u.time >= {} AND u.session_id != ''", time(active_since));
        let minute = format!(
            "toUInt32(least(59, greatest(0, intDiv(toUnixTimestamp64Milli(u.time) - {}, 60000))))",
            hour.as_millisecond()
        );
        let from = format!(
            "(SELECT sumIf(u.requests, {is_today}) AS today_requests, {} AS today_usd,
                sumIf(u.unpriced_calls, {is_today}) AS today_unpriced_calls,
                {} AS last_hour_usd, {} AS usd_per_hour,
                sumResampleIf(0, 60, 1)(ifNull(u.value_usd, 0), {minute}, {in_hour}) AS usd_by_minute,
                uniqExactIf((u.workspace, u.session_id), {is_active}) AS active_sessions,
                maxMapIf([u.session_id], [toUnixTimestamp64Milli(u.time)], {is_active}) AS latest,
                arraySlice(arrayReverseSort((id, last) -> last, latest.1, latest.2), 1, {MOST_SESSIONS}) AS session_ids
              FROM {} AS u)",
            value_where(&is_today),
            value_where(&in_hour),
            hourly_pace(now),
            calls.calls_view(),
        );
        self.select(from).await?.pop().context("no pace came back")
    }

    /// How far back the calls must be read. Unlike `sessions`, this prices nothing.
    async fn begun(&self) -> Result<Vec<Begun>> {
        let wanted = self.scope.matching(&[Filter::Workspace, Filter::Session]);
        self.select(format!(
            "(SELECT workspace, session_id, first_request, ifNull(t.title, '') AS title
              FROM (SELECT workspace, session_id, min(time) AS first_request
                FROM usage_names WHERE {wanted} GROUP BY ALL) AS s
              LEFT ANY JOIN (SELECT * FROM session_titles WHERE {wanted}) AS t
              USING (workspace, session_id))"
        ))
        .await
    }

    /// The calls one by one, with none of the columns that `usage` works out.
    fn calls_view(&self) -> String {
        let filters = self.scope.filters.iter().map(|(filter, values)| (filter.name(), values));
        let grain = vec!["call".to_owned()];
        let filters = crate::scope::map(filters.chain([("grain", &grain)]));
        format!("rollups_between({}, filters = {filters})", self.scope.range())
    }

    /// Each main thread and subagent by itself. Telemetry alone tells subagents only by their type.
    async fn threads(&self) -> Result<Vec<Thread>> {
        let last = |value: &str| format!("argMax({value}, ({IS_OWN}, u.time, u.request_id))");
        let named = ["project", "branch", "machine", "account", "sender"];
        let named = named.map(|name| format!("{} AS {name}", last(&format!("u.{name}"))));
        let from = format!(
            "(SELECT u.workspace AS workspace, u.session_id AS session_id,
                u.is_subagent AS is_subagent, if(u.is_subagent, u.agent_id, '') AS agent_id,
                max(toString(u.subagent_type)) AS name, '' AS title, {}, {} AS model,
                min(u.time) AS first_request, max(u.time) AS last_request,
                multiIf({}, if(is_subagent, 'done', 'idle'), last_request < {}, 'idle', 'working') AS state,
                if(max({IS_OWN}), {}, NULL) AS context_tokens,
                sum(u.requests) AS requests, sum(u.value_usd) AS value_usd,
                sum(u.unpriced_calls) AS unpriced_calls, {} AS usd_per_hour
              FROM {} AS u
              GROUP BY workspace, session_id, is_subagent, agent_id,
                if(u.is_subagent AND u.agent_id = '', toString(u.subagent_type), ''))
             ORDER BY workspace, session_id, is_subagent, first_request, agent_id, name",
            named.join(", "),
            last("u.canonical_model"),
            last(ENDS_TURN),
            time(self.scope.now - STALLED),
            last("u.prompt_tokens"),
            hourly_pace(self.scope.now),
            self.calls_view(),
        );
        self.select(from).await
    }

    /// A subagent's last reply often has no stop reason, but its parent or a hook saw it end.
    async fn note_ends(&self, threads: &mut [Thread]) -> Result<()> {
        let is_open = |thread: &Thread| !thread.agent_id.is_empty() && thread.state != State::Done;
        if !threads.iter().any(is_open) {
            return Ok(());
        }
        let from = format!(
            "(SELECT workspace, session_id, agent_id, max(last_seen) AS ended_at
              FROM merged_subagents WHERE is_finished AND {} GROUP BY ALL)",
            self.scope.matching(&[Filter::Workspace, Filter::Session])
        );
        let ends: Vec<Ended> = self.select(from).await?;
        let ends =
            ends.iter().map(|it| ((&it.workspace, &it.session_id, &it.agent_id), it.ended_at));
        let ends: HashMap<_, _> = ends.collect();
        for thread in threads {
            let end = ends.get(&(&thread.workspace, &thread.session_id, &thread.agent_id));
            if end.is_some_and(|end| end.utc >= thread.last_request.utc) && is_open(thread) {
                thread.state = State::Done;
            }
        }
        Ok(())
    }
}

/// `threads` has each session's together, its main thread first. The latest session comes first.
fn by_session(
    threads: &[Thread],
    mut titles: HashMap<(String, String), String>,
    since: Timestamp,
) -> Vec<Thread> {
    let is_same = |one: &Thread, other: &Thread| {
        (&one.workspace, &one.session_id) == (&other.workspace, &other.session_id)
    };
    let mut sessions = Vec::new();
    for threads in threads.chunk_by(is_same) {
        let mut session = whole_session(threads);
        let key = (session.workspace.clone(), session.session_id.clone());
        session.title = titles.remove(&key).unwrap_or_default();
        let mut rows = vec![session];
        rows.extend(threads.iter().filter(|thread| thread.is_subagent).cloned());
        rows.retain(|thread| thread.last_request.utc >= since);
        sessions.extend((!rows.is_empty()).then_some(rows));
    }
    sessions.sort_by_key(|rows| std::cmp::Reverse(rows[0].last_request.utc));
    sessions.concat()
}

fn whole_session(threads: &[Thread]) -> Thread {
    let main = &threads[0];
    let mut session = Thread {
        is_subagent: false,
        agent_id: String::new(),
        context_tokens: main.context_tokens.filter(|_| !main.is_subagent),
        state: match threads.iter().any(|thread| thread.state == State::Working) {
            true => State::Working,
            false => State::Idle,
        },
        requests: threads.iter().map(|thread| thread.requests).sum(),
        unpriced_calls: threads.iter().map(|thread| thread.unpriced_calls).sum(),
        value_usd: sum_of_known(threads.iter().map(|thread| thread.value_usd)),
        usd_per_hour: sum_of_known(threads.iter().map(|thread| thread.usd_per_hour)),
        ..main.clone()
    };
    for Thread { first_request, last_request, .. } in threads {
        if first_request.utc < session.first_request.utc {
            session.first_request = *first_request;
        }
        if last_request.utc > session.last_request.utc {
            session.last_request = *last_request;
        }
    }
    session
}
