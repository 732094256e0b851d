//! This machine's copy of what its sessions and its day are worth.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};
use tokenledger_proto::forecast::{
    Day, MAX_DAYS, MAX_SESSIONS, Question, SessionValue, VALUES_ROUTE, Value, Values,
};

use super::note::Note;
use super::{TIMEOUT, is_recent};
use crate::client::{Home, Refused, Remote};

const VERSION: u32 = 1;

/// Each entry has the time at which it was fetched, since only those in use are fetched again.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    sessions: Vec<(String, SessionValue, Timestamp)>,
    days: Vec<(Day, Value, Timestamp)>,
}

impl Saved {
    fn recent(home: &Home, now: Timestamp) -> Self {
        let mut saved: Self =
            versioned::read_if_sound(&copy_path(home), VERSION).unwrap_or_default();
        saved.sessions.retain(|(.., time)| is_recent(*time, now));
        saved.days.retain(|(.., time)| is_recent(*time, now));
        saved
    }
}

fn copy_path(home: &Home) -> PathBuf {
    home.state.join("values.json")
}

pub(super) fn note(home: &Home) -> Note {
    Note(home.state.join("values.wanted"))
}

/// The recent values of a session and of a day. It also asks for the next.
pub fn cached_values(
    home: &Home,
    (session, day): (Option<&str>, Option<Day>),
    now: Timestamp,
) -> (Option<SessionValue>, Option<Value>) {
    let session = session.filter(|id| !id.is_empty());
    let lines = session.map(|id| format!("session {id}")).into_iter();
    for line in lines.chain(day.map(|day| format!("day {} {}", day.start, day.end))) {
        note(home).add(&line);
    }
    let Saved { sessions, days } = Saved::recent(home, now);
    (
        sessions.iter().find(|(id, ..)| Some(id.as_str()) == session).map(|found| found.1),
        days.iter().find(|(its, ..)| Some(*its) == day).map(|found| found.1),
    )
}

fn question(lines: &[String]) -> Question {
    let newest = |kind| lines.iter().rev().filter_map(move |line: &String| line.strip_prefix(kind));
    let day = |bounds: &str| {
        let (start, end) = bounds.split_once(' ')?;
        Some(Day { start: start.parse().ok()?, end: end.parse().ok()? })
    };
    Question {
        sessions: newest("session ").take(MAX_SESSIONS).map(str::to_owned).collect(),
        days: newest("day ").filter_map(day).take(MAX_DAYS).collect(),
    }
}

/// `lines` are those of the note.
pub(super) async fn fetch(home: &Home, remote: &Remote, lines: &[String]) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    let question = question(lines);
    let request = remote.request(Method::POST, VALUES_ROUTE).json(&question);
    let answer: Result<Values> = remote.send(request.timeout(TIMEOUT)).await;
    // A machine that may no longer read keeps nothing.
    let status = answer.as_ref().err().and_then(Refused::status_of);
    if status.is_some_and(|status| matches!(status.as_u16(), 401 | 403)) {
        durable::remove(&copy_path(home))?;
    }
    let (Values { sessions, days }, now) = (answer?, Timestamp::now());
    let mut saved = Saved::recent(home, now);
    saved.sessions.retain(|(id, ..)| !question.sessions.contains(id));
    saved.sessions.extend(sessions.into_iter().map(|(id, value)| (id, value, now)));
    saved.days.retain(|(day, ..)| !question.days.contains(day));
    saved.days.extend(days.into_iter().map(|(day, value)| (day, value, now)));
    versioned::write(&copy_path(home), VERSION, &saved)
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn neither_yesterdays_value_nor_an_old_one_is_given_and_a_new_one_is_asked_for() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::in_folder(dir.path(), PathBuf::new());
        let [yesterday, today] = [0, 86_400].map(|start| Day { start, end: start + 86_400 });
        let fetched = Timestamp::from_second(today.start - 60).unwrap();
        let value = Value { usd: 7.0, is_partial: false };
        let session = SessionValue { value, is_metered: false };
        let saved = Saved {
            sessions: vec![("s".into(), session, fetched)],
            days: vec![(yesterday, value, fetched)],
        };
        versioned::write(&copy_path(&home), VERSION, &saved).unwrap();
        let read = |id, day, minutes| {
            cached_values(
                &home,
                (Some(id), Some(day)),
                fetched + SignedDuration::from_mins(minutes),
            )
        };
        assert_eq!(read("s", yesterday, 0), (Some(session), Some(value)));
        assert_eq!(read("s", today, 2), (Some(session), None));
        assert_eq!([read("s", today, 16), read("other", today, 2)], [(None, None); 2]);
        let sessions = vec!["other".into(), "s".into()];
        assert_eq!(
            question(&note(&home).take()),
            Question { sessions, days: vec![today, yesterday] }
        );
    }
}
