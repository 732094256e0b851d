//! Keeps each call on disk until the receiver has it, so that no exit can lose one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use directories::ProjectDirs;
use opentelemetry::logs::AnyValue;
use tokenledger_files::journal::Journal;
use tokenledger_proto::Value;
use tokenledger_proto::undelivered::{Address, DIR, Entry, Fields, Line, field, resource_field};

use crate::pipeline::{QUEUE_LENGTH, variable};

#[derive(Debug)]
pub(crate) struct Undelivered {
    to: Address,
    resource: Fields,
    /// `None` with no home directory.
    state: Option<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    journal: Journal,
    /// The lines of the calls that are still to be tried, by their times.
    queued: BTreeMap<SystemTime, String>,
    /// The journal has calls that this process will not send, so its files must stay.
    has_given_up: bool,
    latest: SystemTime,
}

impl Undelivered {
    pub(crate) fn new(to: Address, resource: &[(String, String)]) -> Self {
        let kept = resource.iter().filter_map(|(key, text)| resource_field(key, &(**text).into()));
        let state = |dir: PathBuf| State {
            journal: Journal::new(dir.join("exporter").join(DIR)),
            queued: BTreeMap::new(),
            has_given_up: false,
            latest: SystemTime::UNIX_EPOCH,
        };
        Self { to, resource: kept.collect(), state: state_dir().map(state).map(Mutex::new) }
    }

    fn state(&self) -> Option<MutexGuard<'_, State>> {
        Some(self.state.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Returns the record's time, which no other has.
    pub(crate) fn add(&self, event: &str, attributes: &[(String, AnyValue)]) -> SystemTime {
        let Some(mut state) = self.state() else { return SystemTime::now() };
        // Windows counts in tenths of a microsecond.
        let time = SystemTime::now().max(state.latest + Duration::from_nanos(100));
        state.latest = time;
        let attributes = attributes.iter().filter_map(|(key, value)| match value {
            AnyValue::Int(number) => field(key, &Value::Int(*number)),
            AnyValue::String(text) => field(key, &text.as_str().into()),
            _ => None,
        });
        let end = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
        let (name, end, attributes) = (event.into(), end.to_string(), attributes.collect());
        let entry = Entry { name, end, attributes, ..Entry::default() };
        let line = Line::new(self.to.clone(), self.resource.clone(), vec![entry]);
        let line = serde_json::to_string(&line).unwrap_or_default() + "\n";
        // A disk that cannot be written must not keep the call from being sent.
        let _ = state.journal.append(line.as_bytes());
        if state.queued.len() == QUEUE_LENGTH {
            state.queued.clear();
            state.has_given_up = true;
        }
        state.queued.insert(time, line);
        time
    }

    /// Notes that the calls of these times were tried.
    pub(crate) fn settle(&self, times: &[SystemTime], is_delivered: bool) {
        let Some(mut state) = self.state() else { return };
        times.iter().for_each(|time| drop(state.queued.remove(time)));
        if !is_delivered {
            state.has_given_up = true;
            return;
        }
        let earlier = state.journal.release();
        if std::mem::take(&mut state.has_given_up) {
            return state.queued.clear();
        }
        let rest = String::from_iter(state.queued.values().map(String::as_str));
        if rest.is_empty() || state.journal.append(rest.as_bytes()).is_ok() {
            earlier.iter().for_each(|path| drop(std::fs::remove_file(path)));
        }
    }
}

/// Where `tokenledger` has its own.
fn state_dir() -> Option<PathBuf> {
    if let Some(home) = variable("TOKENLEDGER_HOME") {
        return Some(std::path::absolute(home).ok()?.join("state"));
    }
    let platform = ProjectDirs::from("", "", "tokenledger")?;
    Some(platform.state_dir().map_or_else(|| platform.data_local_dir().join("state"), Into::into))
}
