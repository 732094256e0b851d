//! This machine's copy of the limits' forecast. The status line and the guard only read it, and leave
//! a note that they did; the exporter sees the note and asks the receiver for a new copy. So they never
//! wait for the network, and nothing is asked while neither runs.

mod note;
mod values;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokenledger_files::versioned;
use tokenledger_proto::forecast::{ACCOUNT, Forecast, ROUTE};

use self::note::Note;
pub use self::values::cached_values;
use super::{Home, Remote};
use crate::Destination;

const VERSION: u32 = 2;
/// A burst can use up a limit in minutes.
const REFRESH_EVERY: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(30);
/// Several times what a watcher takes to see a note.
const UNANSWERED_AFTER: Duration = Duration::from_secs(120);
const SHOWN_FOR: SignedDuration = SignedDuration::from_mins(15);
/// An older copy still knows the limit, but says little about the present pace.
const PACE_SHOWN_FOR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    /// By id, which is empty for a folder that is signed in to none.
    accounts: BTreeMap<String, Fetched>,
}

#[derive(Serialize, Deserialize)]
struct Fetched {
    time: Timestamp,
    windows: Vec<Forecast>,
}

impl Saved {
    fn recent(home: &Home, now: Timestamp) -> Self {
        let mut saved: Self =
            versioned::read_if_sound(&copy_path(home), VERSION).unwrap_or_default();
        saved.accounts.retain(|_, fetched| is_recent(fetched.time, now));
        saved
    }
}

fn is_recent(fetched: Timestamp, now: Timestamp) -> bool {
    now.duration_since(fetched).abs() < SHOWN_FOR
}

fn copy_path(home: &Home) -> PathBuf {
    home.state.join("forecast.json")
}

/// It has a line for each account that is wanted.
fn note(home: &Home) -> Note {
    Note(home.state.join("forecast.wanted"))
}

/// Whether a copy was asked for some time ago, and no exporter has tried to fetch it.
pub fn is_unanswered(home: &Home) -> bool {
    note(home).age().is_some_and(|age| age > UNANSWERED_AFTER)
}

/// A recent forecast of the account with this id, and when it was fetched. It also asks for the next.
pub fn cached(home: &Home, account: &str, now: Timestamp) -> Option<(Vec<Forecast>, Timestamp)> {
    note(home).add(account);
    let Fetched { time, mut windows } = Saved::recent(home, now).accounts.remove(account)?;
    if now.duration_since(time) > PACE_SHOWN_FOR {
        let short = windows.iter_mut().filter(|forecast| forecast.window == "five_hour");
        short.for_each(|forecast| forecast.runs_out_second = None);
    }
    Some((windows, time))
}

/// The lines of the two notes.
#[derive(Default)]
struct Wanted {
    accounts: Vec<String>,
    values: Vec<String>,
}

impl Wanted {
    fn take(home: &Home) -> Self {
        Self { accounts: note(home).take(), values: values::note(home).take() }
    }

    fn is_empty(&self) -> bool {
        self.accounts.is_empty() && self.values.is_empty()
    }

    fn followed_by(mut self, newer: &Self) -> Self {
        for (lines, new) in
            [(&mut self.accounts, &newer.accounts), (&mut self.values, &newer.values)]
        {
            lines.retain(|line| !new.contains(line));
            lines.extend_from_slice(new);
        }
        self
    }

    /// The destination may be any OTLP back end, or a receiver that knows no values, so having
    /// none is no fault.
    async fn fetch(&self, home: &Home, destination: Result<Destination>) {
        let fetch = async {
            let remote = Remote::new(destination?)?;
            let limits = fetch(home, &remote, &self.accounts);
            let (limits, values) = tokio::join!(limits, values::fetch(home, &remote, &self.values));
            limits.and(values)
        };
        if let Err(error) = fetch.await {
            tracing::debug!("no forecast for the status line or the guard: {error:#}");
        }
    }
}

/// Fetches new copies if any was read since the last try, and says whether one was.
pub async fn refresh(home: &Home, destination: impl FnOnce() -> Result<Destination>) -> bool {
    let wanted = Wanted::take(home);
    if !wanted.is_empty() {
        wanted.fetch(home, destination()).await;
    }
    !wanted.is_empty()
}

/// One more copy follows the last that was asked for, since that one may have been made before
/// the receiver had the session's latest requests.
pub async fn keep_fresh(home: &Home, destination: impl Fn() -> Result<Destination>) -> Infallible {
    let mut last = Wanted::default();
    loop {
        let asked = Wanted::take(home);
        let wanted = last.followed_by(&asked);
        if !wanted.is_empty() {
            wanted.fetch(home, destination()).await;
        }
        tokio::time::sleep(if asked.is_empty() { LOOK_EVERY } else { REFRESH_EVERY }).await;
        last = asked;
    }
}

async fn fetch(home: &Home, remote: &Remote, accounts: &[String]) -> Result<()> {
    if accounts.is_empty() {
        return Ok(());
    }
    let mut saved = Saved::recent(home, Timestamp::now());
    for account in accounts {
        let request = remote.request(Method::POST, ROUTE).query(&[(ACCOUNT, account)]);
        let windows = remote.send(request.timeout(TIMEOUT)).await?;
        saved.accounts.insert(account.clone(), Fetched { time: Timestamp::now(), windows });
    }
    versioned::write(&copy_path(home), VERSION, &saved)
}
