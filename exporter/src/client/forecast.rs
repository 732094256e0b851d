//! This machine's copy of the limits' forecast. The status line only reads it, and leaves a note
//! that it did; the exporter sees the note and asks the receiver for a new copy. So the status line
//! never waits for the network, and nothing is asked while no status line is showing.

use std::convert::Infallible;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokenledger_files::versioned;
use tokenledger_proto::forecast::{Forecast, ROUTE};

use super::{Home, Remote};
use crate::Destination;

const VERSION: u32 = 1;
const REFRESH_EVERY: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
/// An older copy says little about the present pace.
const SHOWN_FOR: SignedDuration = SignedDuration::from_mins(15);

#[derive(Serialize, Deserialize)]
struct Saved {
    fetched: Timestamp,
    windows: Vec<Forecast>,
}

fn copy_path(home: &Home) -> PathBuf {
    home.state.join("forecast.json")
}

fn note_path(home: &Home) -> PathBuf {
    home.state.join("forecast.wanted")
}

/// The forecast, if there is a recent one. It also asks for the next.
pub fn cached(home: &Home, now: Timestamp) -> Vec<Forecast> {
    let _ = fs::File::create_new(note_path(home));
    let is_recent = |saved: &Saved| now.duration_since(saved.fetched).abs() < SHOWN_FOR;
    let saved = versioned::read_if_sound(&copy_path(home), VERSION).filter(is_recent);
    saved.map(|saved| saved.windows).unwrap_or_default()
}

/// Fetches a new copy if a status line has run since the last try, and says whether one had.
pub async fn refresh(home: &Home, destination: impl FnOnce() -> Result<Destination>) -> bool {
    let is_wanted = fs::remove_file(note_path(home)).is_ok();
    // The destination may be any OTLP back end, so having no forecast is no fault.
    if is_wanted && let Err(error) = fetch(home, destination()).await {
        tracing::debug!("no forecast for the status line: {error:#}");
    }
    is_wanted
}

pub async fn keep_fresh(home: &Home, destination: impl Fn() -> Result<Destination>) -> Infallible {
    loop {
        let pause = if refresh(home, &destination).await { REFRESH_EVERY } else { LOOK_EVERY };
        tokio::time::sleep(pause).await;
    }
}

async fn fetch(home: &Home, destination: Result<Destination>) -> Result<()> {
    let remote = Remote::new(destination?)?;
    let request = remote.request(Method::POST, ROUTE);
    let windows = remote.send(request.timeout(TIMEOUT)).await?;
    versioned::write(&copy_path(home), VERSION, &Saved { fetched: Timestamp::now(), windows })
}
