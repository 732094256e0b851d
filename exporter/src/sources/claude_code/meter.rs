//! Reads the official usage meter from a status line's input, and queues the readings that are new.
//!
//! Claude Code runs the status line several times a second, and an idle session repeats the
//! figures of its last reply. So each session's last input is remembered, in a small file.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokenledger_files::{durable, versioned};
use tokenledger_proto::records::MeterReading;
use xxhash_rust::xxh3::xxh3_64;

use super::claude_dirs;
use super::discovery::claude_dir_of;
use super::sign_ins::{SignIns, dir_key};
use crate::sources::json::{Raw, Scanner};
use crate::sources::recover;
use crate::{Batch, Outbox};

const VERSION: u32 = 1;
/// A figure that stands still while the session works is worth knowing, but not often.
const REPEAT_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// By then every window that a session saw has been reset, so its figures are dropped anyway.
const FORGET_AFTER: Duration = Duration::from_secs(8 * 24 * 3600);
const MAX_SESSIONS: usize = 500;

/// What we use of a status line's input.
#[derive(Debug, Default)]
pub struct StatusInput {
    pub session_id: String,
    /// The model's display name.
    pub model: String,
    pub context_percentage: Option<f64>,
    /// The windows that have not been reset since the session saw them.
    pub readings: Vec<MeterReading>,
    /// Changes with each reply that the session gets.
    work: String,
    transcript: PathBuf,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Seen {
    work: String,
    queued: Vec<Queued>,
    /// The [`dir_key`] of its Claude folder.
    dir: Option<u64>,
}

/// The last reading of one window that was queued.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Queued {
    window: String,
    figures: String,
    time: Timestamp,
}

impl StatusInput {
    pub fn parse(input: &[u8], now: Timestamp) -> anyhow::Result<Self> {
        let input = Scanner::new(recover::trim(input), 0).value().ok();
        let input = input
            .filter(|input| input.bytes().starts_with(b"{"))
            .context("it is not a JSON object")?;
        let (session_id, limits, cost) =
            (session_id(input.get("session_id")), input.get("rate_limits"), input.get("cost"));
        let reading = |window: &str| {
            let figures = limits.get(window);
            let reading = MeterReading {
                limit: String::new(),
                time: now,
                session_id: session_id.clone(),
                account: String::new(),
                window: window.to_owned(),
                // The client multiplies a fraction by 100, which gives 28.999999999999996.
                used_percentage: (figures.get("used_percentage").number()? * 1e4).round() / 1e4,
                resets_at: figures
                    .get("resets_at")
                    .time()
                    .filter(|time| *time > Timestamp::UNIX_EPOCH),
            };
            let is_current = reading.resets_at.is_none_or(|reset| reset > now);
            (is_current && reading.is_plausible()).then_some(reading)
        };
        let work =
            ["total_api_duration_ms", "total_cost_usd"].map(|total| cost.get(total).number());
        Ok(Self {
            model: input.get("model").get("display_name").text().into_owned(),
            context_percentage: input.get("context_window").get("used_percentage").number(),
            readings: MeterReading::WINDOWS.into_iter().filter_map(reading).collect(),
            work: format!("{work:?}"),
            transcript: input.get("transcript_path").text().into_owned().into(),
            session_id,
        })
    }

    pub fn claude_dir(&self) -> PathBuf {
        session_dir(&self.transcript)
    }

    /// Queues the readings that say something new. It waits for neither the network nor the disk.
    pub fn record(&self, exporter_dir: &Path, machine: &str) -> io::Result<()> {
        let Some(first) = self.readings.first() else { return Ok(()) };
        let path = seen_path(exporter_dir, &first.session_id);
        let before = versioned::read_if_sound::<Seen>(&path, VERSION);
        let mut seen = before.clone().unwrap_or_default();
        let readings = self.new_readings(&mut seen);
        if before.as_ref() == Some(&seen) {
            return Ok(());
        }
        let (claude_dir, mut batch) = (self.claude_dir(), Batch::default());
        let sign_ins = SignIns::observe(&claude_dir, exporter_dir, true);
        seen.dir = Some(dir_key(&claude_dir));
        for reading in readings {
            batch.add(&MeterReading {
                account: sign_ins.at(i64::MAX).to_owned(),
                ..reading.clone()
            });
        }
        Outbox::new(exporter_dir).push_unsynced(machine, &batch)?;
        if before.is_none() {
            durable::create_dir(durable::dir_of(&path))?;
            forget_old_sessions(durable::dir_of(&path))?;
        }
        fs::write(path, versioned::encode(VERSION, &seen)?)
    }

    /// When the session last had a reply or a new figure, once that is recorded.
    pub fn read_at(&self, exporter_dir: &Path) -> Option<Timestamp> {
        let path = seen_path(exporter_dir, &self.readings.first()?.session_id);
        path.metadata().ok()?.modified().ok()?.try_into().ok()
    }

    /// When a status line on this machine last had something new to note.
    pub fn last_recorded(exporter_dir: &Path) -> Option<Timestamp> {
        let sessions = fs::read_dir(exporter_dir.join("meter")).ok()?;
        let times = sessions.filter_map(|entry| entry.ok()?.metadata().ok()?.modified().ok());
        times.max()?.try_into().ok()
    }

    fn new_readings(&self, seen: &mut Seen) -> Vec<&MeterReading> {
        let has_worked = std::mem::replace(&mut seen.work, self.work.clone()) != self.work;
        let mut new = Vec::new();
        for reading in &self.readings {
            let MeterReading { time, window, used_percentage, resets_at, .. } = reading;
            let figures = format!("{used_percentage} {resets_at:?}");
            let is_repeat = seen.queued.iter().any(|last| {
                let is_due = has_worked && time.duration_since(last.time).abs() >= REPEAT_AFTER;
                last.window == *window && last.figures == figures && !is_due
            });
            if !is_repeat {
                new.push(reading);
                seen.queued.retain(|last| last.window != *window);
                seen.queued.push(Queued { window: window.clone(), figures, time: *time });
            }
        }
        new
    }
}

/// Empty if it is not an id.
pub(super) fn session_id(field: Raw) -> String {
    let id = field.text();
    let is_id =
        id.len() <= 64 && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    if is_id { id.into_owned() } else { String::new() }
}

/// The Claude folder of a session. A status line or a hook runs in the client's own environment.
pub(super) fn session_dir(transcript: &Path) -> PathBuf {
    let dirs = claude_dirs(&[]);
    let found = claude_dir_of(transcript, &dirs).filter(|dir| dir.is_dir());
    found.or(dirs.first().map(PathBuf::as_path)).map(Path::to_owned).unwrap_or_default()
}

fn seen_path(exporter_dir: &Path, session_id: &str) -> PathBuf {
    exporter_dir.join("meter").join(format!("{:016x}", xxh3_64(session_id.as_bytes())))
}

/// The Claude folder in which the session last ran a status line.
pub(super) fn noted_dir(exporter_dir: &Path, session_id: &str) -> Option<u64> {
    versioned::read_if_sound::<Seen>(&seen_path(exporter_dir, session_id), VERSION)?.dir
}

fn forget_old_sessions(dir: &Path) -> io::Result<()> {
    let mut sessions: Vec<_> = fs::read_dir(dir)?
        .filter_map(|entry| {
            let entry = entry.ok()?;
            let age = entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
            Some((age, entry.path()))
        })
        .collect();
    sessions.sort_unstable();
    let kept = sessions.partition_point(|(age, _)| *age < FORGET_AFTER).min(MAX_SESSIONS - 1);
    for (_, path) in &sessions[kept..] {
        // Another session's status line may be removing it too.
        let _ = fs::remove_file(path);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::outbox::Stored;

    const NOW: i64 = 1_790_000_000;

    fn parse(input: &Value, seconds_later: i64) -> StatusInput {
        let now = Timestamp::from_second(NOW + seconds_later).unwrap();
        StatusInput::parse(format!("\u{feff}{input}\r\n").as_bytes(), now).unwrap()
    }

    fn input(session: &str, used: f64, api_ms: u64) -> Value {
        json!({
            "session_id": session, "cost": {"total_api_duration_ms": api_ms},
            "rate_limits": {"five_hour": {"used_percentage": used, "resets_at": NOW + 9000}},
        })
    }

    #[test]
    fn a_reset_time_is_read_in_every_spelling() {
        let time = |resets_at: &Value| {
            let window = json!({"used_percentage": 1, "resets_at": resets_at});
            parse(&json!({"rate_limits": {"five_hour": window}}), 0).readings[0].resets_at
        };
        let expected = "2026-09-21T15:13:20Z".parse().ok();
        for spelling in [
            json!(NOW + 3600),
            json!((NOW + 3600) * 1000),
            json!((NOW + 3600).to_string()),
            json!("2026-09-21T17:13:20.000+02:00"),
            json!("2026-09-21 15:13:20"),
        ] {
            assert_eq!(time(&spelling), expected, "{spelling}");
        }
        assert_eq!([json!(0), json!(null), json!("soon")].map(|value| time(&value)), [None; 3]);
    }

    #[test]
    fn a_window_that_is_absent_absurd_or_over_is_left_out() {
        let read = |five_hour: Value| {
            let limits = json!({"five_hour": five_hour, "seven_day": {"used_percentage": 0}});
            parse(&json!({"rate_limits": limits}), 0).readings.len()
        };
        assert_eq!(read(json!({"used_percentage": "12.5", "resets_at": NOW + 1})), 2);
        assert_eq!(read(json!({"used_percentage": 12.5, "resets_at": NOW - 1})), 1);
        assert_eq!(read(json!({"used_percentage": NOW})), 1);
        assert_eq!(read(json!(null)), 1);
    }

    #[test]
    fn a_figure_is_repeated_only_after_new_work_and_some_minutes() {
        let mut seen = Seen::default();
        let mut new_readings =
            |used, api_ms, at| parse(&input("s", used, api_ms), at).new_readings(&mut seen).len();
        assert_eq!(new_readings(10.0, 1, 0), 1);
        assert_eq!(new_readings(10.0, 2, 60), 0, "too soon");
        assert_eq!(new_readings(10.0, 2, 900), 0, "idle");
        assert_eq!(new_readings(10.0, 3, 901), 1);
        assert_eq!(new_readings(11.0, 3, 902), 1);
    }

    #[test]
    fn many_readings_and_sessions_take_few_files() {
        let dir = tempfile::tempdir().unwrap();
        for session in 0..MAX_SESSIONS + 50 {
            let mut input = input(&session.to_string(), 1.0, 1);
            input["transcript_path"] = json!(dir.path().join("projects/shop/s.jsonl"));
            parse(&input, 0).record(dir.path(), "laptop").unwrap();
        }
        assert_eq!(fs::read_dir(dir.path().join("meter")).unwrap().count(), MAX_SESSIONS);
        let outbox = Outbox::new(dir.path());
        let queued = outbox.queued().unwrap();
        assert_eq!(queued.len(), 5 + 50);
        let records = queued.iter().map(|path| match outbox.read(path, &mut Vec::new()).unwrap() {
            Stored::Request { records } => records,
            _ => 0,
        });
        assert_eq!(records.sum::<u64>(), MAX_SESSIONS as u64 + 50);
    }
}
