//! One line of `status` or `doctor`.

use jiff::Timestamp;
use serde::Serialize;
use tokenledger_proto::wording::duration;

pub(super) const SET_UP: &str = "Run `tokenledger setup`";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Ok,
    /// Worth knowing, but nothing is being lost or held up.
    Warn,
    Fail,
}

/// Only one that is fine can be made without a remedy.
#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) check: &'static str,
    pub(super) level: Level,
    pub(super) detail: String,
    pub(super) remedy: Option<String>,
}

impl Finding {
    pub(super) fn new(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, level: Level::Ok, detail: detail.into(), remedy: None }
    }

    pub(super) fn warn(self, remedy: impl Into<String>) -> Self {
        Self { level: Level::Warn, remedy: Some(remedy.into()), ..self }
    }

    pub(super) fn fail(self, remedy: impl Into<String>) -> Self {
        Self { level: Level::Fail, ..self.warn(remedy) }
    }
}

pub(super) fn ago(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs_f64() {
        ..60.0 => "just now".into(),
        seconds => format!("{} ago", duration(seconds)),
    }
}
