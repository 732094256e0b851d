//! This machine's copy of the limits' forecast. The status line only reads it, and leaves a note
//! that it did; the exporter sees the note and asks the receiver for a new copy. So the status line
//! never waits for the network, and nothing is asked while no status line is showing.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokenledger_files::versioned;
use tokenledger_proto::forecast::{ACCOUNT, Forecast, ROUTE};

use super::{Home, Remote};
use crate::Destination;

const VERSION: u32 = 2;
/// A burst can use up a limit in minutes.
const REFRESH_EVERY: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(30);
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
        saved.accounts.retain(|_, fetched| now.duration_since(fetched.time).abs() < SHOWN_FOR);
        saved
    }
}

fn copy_path(home: &Home) -> PathBuf {
    home.state.join("forecast.json")
}

/// It has a line for each account that is wanted.
fn note_path(home: &Home) -> PathBuf {
    home.state.join("forecast.wanted")
}

fn wanted(home: &Home) -> BTreeSet<String> {
    fs::read_to_string(note_path(home)).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// A recent forecast of the account with this id, and when it was fetched. It also asks for the next.
pub fn cached(home: &Home, account: &str, now: Timestamp) -> Option<(Vec<Forecast>, Timestamp)> {
    if !wanted(home).contains(account) {
        let note = fs::File::options().create(true).append(true).open(note_path(home));
        let _ = note.and_then(|mut note| note.write_all(format!("{account}\n").as_bytes()));
    }
    let Fetched { time, mut windows } = Saved::recent(home, now).accounts.remove(account)?;
    if now.duration_since(time) > PACE_SHOWN_FOR {
        let short = windows.iter_mut().filter(|forecast| forecast.window == "five_hour");
        short.for_each(|forecast| forecast.runs_out_second = None);
    }
    Some((windows, time))
}

/// Fetches a new copy if a status line has run since the last try, and says whether one had.
pub async fn refresh(home: &Home, destination: impl FnOnce() -> Result<Destination>) -> bool {
    let accounts = wanted(home);
    let is_wanted = !accounts.is_empty() && fs::remove_file(note_path(home)).is_ok();
    // The destination may be any OTLP back end, so having no forecast is no fault.
    if is_wanted && let Err(error) = fetch(home, accounts, destination()).await {
        tracing::debug!("no forecast for the status line: {error:#}");
    }
    is_wanted
}

/// One more copy follows the last that was asked for, since that one may have been made before
/// the receiver had the session's latest requests.
pub async fn keep_fresh(home: &Home, destination: impl Fn() -> Result<Destination>) -> Infallible {
    loop {
        let accounts = wanted(home);
        if !refresh(home, &destination).await {
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        }
        tokio::time::sleep(REFRESH_EVERY).await;
        if wanted(home).is_empty() {
            let _ = fetch(home, accounts, destination()).await;
        }
    }
}

async fn fetch(
    home: &Home,
    accounts: BTreeSet<String>,
    destination: Result<Destination>,
) -> Result<()> {
    let (remote, mut saved) = (Remote::new(destination?)?, Saved::recent(home, Timestamp::now()));
    for account in accounts {
        let request = remote.request(Method::POST, ROUTE).query(&[(ACCOUNT, &account)]);
        let windows = remote.send(request.timeout(TIMEOUT)).await?;
        saved.accounts.insert(account, Fetched { time: Timestamp::now(), windows });
    }
    versioned::write(&copy_path(home), VERSION, &saved)
}
