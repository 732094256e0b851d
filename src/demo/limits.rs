//! The plan's five-hour limit, which the ledger is left to discover.

use std::collections::HashSet;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use tokenledger_proto::Record;
use tokenledger_proto::records::LimitHit;

use super::month::{Month, Session};
use super::post::Post;

const LIMIT_USD: f64 = 24.0;
/// Up to this much of a window goes on chat, which the ledger cannot see.
const UNSEEN_USD: f64 = 4.0;
const STEP_SECONDS: i64 = 600;

pub struct Window {
    pub reset: Timestamp,
    /// The first call that was refused: when, and in which session.
    pub hit: Option<(Timestamp, String)>,
}

/// Removes the calls that the limit would have refused.
pub fn impose(sessions: &mut [Session], rng: &mut Rng) -> Vec<Window> {
    let mut calls: Vec<_> = sessions
        .iter()
        .flat_map(|session| session.calls.iter().map(move |call| (session, call)))
        .collect();
    calls.sort_by_key(|(_, call)| call.time);
    let (mut windows, mut refused, mut used) = (Vec::<Window>::new(), HashSet::new(), 0.0);
    for (session, call) in calls {
        if windows.last().is_none_or(|window| call.time >= window.reset) {
            let start = Timestamp::constant(call.time.as_second() / STEP_SECONDS * STEP_SECONDS, 0);
            windows.push(Window { reset: start + SignedDuration::from_hours(5), hit: None });
            used = rng.f64() * UNSEEN_USD;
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
    for Window { reset, hit } in &month.windows {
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
        post.record(machine.unwrap_or(&super::cast::MACHINES[0].1), &hit);
    }
}
