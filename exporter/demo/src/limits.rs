//! The plan's limits and their official meter. The ledger is left to discover what they are worth.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::Record;
use tokenledger_proto::records::{LimitHit, MeterReading};

use super::cast::MACHINES;
use super::month::{Call, Month, Session};
use super::post::Post;

const LIMIT_USD: f64 = 24.0;
const WEEKLY_LIMIT_USD: f64 = 220.0;
const STEP_SECONDS: i64 = 600;
const WINDOW: SignedDuration = SignedDuration::from_hours(5);
const WEEK: SignedDuration = SignedDuration::from_hours(168);
const LEFT_OF_THIS_WEEK: SignedDuration = SignedDuration::from_hours(57);

pub struct Window {
    pub reset: Timestamp,
    /// What went on chat before the first call, which the ledger cannot see.
    pub unseen_usd: f64,
    /// The first call that was refused: when, and in which session.
    pub hit: Option<(Timestamp, String)>,
}

fn in_order(sessions: &[Session]) -> Vec<(&Session, &Call)> {
    let calls =
        sessions.iter().flat_map(|session| session.calls.iter().map(move |call| (session, call)));
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|(_, call)| call.time);
    calls
}

/// Removes the calls that the five-hour limit would have refused.
pub fn impose(sessions: &mut [Session], now: Timestamp, rng: &mut Rng) -> Vec<Window> {
    let (mut windows, mut refused, mut used) = (Vec::<Window>::new(), HashSet::new(), 0.0);
    for (session, call) in in_order(sessions) {
        if windows.last().is_none_or(|window| call.time >= window.reset) {
            let start = Timestamp::constant(call.time.as_second() / STEP_SECONDS * STEP_SECONDS, 0);
            used = match now.duration_since(start).as_hours() {
                ..5 => 1.0,
                // Two days of long chats, which bring a hit early.
                36..84 => 14.0,
                _ => rng.f64() * 4.0,
            };
            windows.push(Window { reset: start + WINDOW, unseen_usd: used, hit: None });
        }
        match windows.last_mut() {
            Some(window) if used >= LIMIT_USD => {
                window.hit.get_or_insert_with(|| (call.time, session.id.clone()));
                refused.insert(call.id.clone());
            }
            _ => used += call.usd(),
        }
    }
    sessions
        .iter_mut()
        .for_each(|session| session.calls.retain(|call| !refused.contains(&call.id)));
    windows
}

pub fn tell(month: &Month, _: &mut Rng, post: &mut Post) {
    tell_hits(month, post);
    tell_meter(month, post);
}

fn tell_hits(month: &Month, post: &mut Post) {
    for Window { reset, hit, .. } in &month.windows {
        let Some((time, session_id)) = hit else { continue };
        let session = month.sessions.iter().find(|session| session.id == *session_id);
        let hit = LimitHit {
            session_id: session_id.clone(),
            kind: "five_hour".into(),
            resets_at: Some(*reset),
            ..LimitHit::at(*time)
        };
        let machine =
            session.map(|session| session.machine).filter(|machine| machine.exports_transcripts);
        post.record(machine.unwrap_or(&MACHINES[0].1), &hit);
    }
}

/// Each session's status line reports a whole percentage when it changes.
fn tell_meter(month: &Month, post: &mut Post) {
    let this_hour = Timestamp::constant(month.now.as_second() / 3600 * 3600, 0);
    let mut week_reset = this_hour + LEFT_OF_THIS_WEEK - WEEK * 6;
    let (mut windows, mut reset) = (month.windows.iter(), Timestamp::MIN);
    let (mut used, mut week_used, mut shown) = (0.0, 0.0, HashMap::new());
    for (session, call) in in_order(&month.sessions) {
        while call.time >= week_reset {
            (week_reset, week_used) = (week_reset + WEEK, 0.0);
        }
        while call.time >= reset {
            let window = windows.next().expect("every call is in a window");
            (reset, used) = (window.reset, window.unseen_usd);
            week_used += window.unseen_usd;
        }
        (used, week_used) = (used + call.usd(), week_used + call.usd());
        for (window, share, reset) in [
            ("five_hour", used / LIMIT_USD, reset),
            ("seven_day", week_used / WEEKLY_LIMIT_USD, week_reset),
        ] {
            let percentage = (100.0 * share).floor().min(100.0);
            if shown.insert((&session.id, window), percentage) != Some(percentage) {
                let reading = MeterReading {
                    session_id: session.id.clone(),
                    window: window.into(),
                    used_percentage: percentage,
                    resets_at: Some(reset),
                    ..MeterReading::at(call.time)
                };
                post.record(session.machine, &reading);
            }
        }
    }
}
