//! The plan's meter, which Codex writes down with each response, and the hits of its limits.

use serde::{Deserialize, Serialize};
use tokenledger_proto::Record;
use tokenledger_proto::records::{LimitHit, MeterReading};

use super::line::Line;
use crate::call::Word;
use crate::sources::clean;
use crate::sources::recorder::{Recorder, at};

/// The `limit_id` of the plan's own limits.
const PLANS_OWN: &str = "codex";
/// Each window's length in minutes. Which is `primary` depends on the plan.
const LENGTHS: [u64; 2] = [300, 10_080];
/// Early versions give lengths a minute short, and a reset that moves with the clock.
const SLACK_MINUTES: u64 = 5;
/// A reading that has not changed is sent again after this long, and whenever reading pauses.
const REPEAT_AFTER_MS: i64 = 900_000;
const MAX_WINDOWS: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Limits {
    /// The latest reading of each.
    windows: Vec<Window>,
}

#[derive(Serialize, Deserialize)]
struct Window {
    limit: Word,
    /// Its place in [`LENGTHS`].
    kind: usize,
    percent: f64,
    resets_ms: Option<i64>,
    read_ms: i64,
    sent_ms: i64,
}

impl Limits {
    /// Says whether the line had any window.
    pub(super) fn read(
        &mut self,
        line: &Line<'_>,
        time_ms: i64,
        recorder: &mut Recorder<'_>,
    ) -> bool {
        let id = line.limit_id.text();
        let limit = clean::keyword(if id == PLANS_OWN { "" } else { &id });
        for [percent, minutes, resets_at, resets_in] in line.windows.into_iter().flatten() {
            let is_about = |length: &u64| {
                minutes.count().is_some_and(|minutes| minutes.abs_diff(*length) <= SLACK_MINUTES)
            };
            let (Some(kind), Some(percent)) = (LENGTHS.iter().position(is_about), percent.number())
            else {
                recorder.unknown_type("limit_window");
                continue;
            };
            let resets_in = resets_in.count().map(|seconds| seconds.min(1 << 30) as i64 * 1000);
            let resets_ms = resets_at.time_ms().or(resets_in.map(|ms| time_ms + ms));
            let (limit, percent) = (limit.clone(), percent.min(100.0));
            self.note(
                Window { limit, kind, percent, resets_ms, read_ms: time_ms, sent_ms: 0 },
                recorder,
            );
        }
        line.windows.iter().any(Option::is_some)
    }

    fn note(&mut self, mut new: Window, recorder: &mut Recorder<'_>) {
        let known =
            self.windows.iter().position(|it| (&it.limit, it.kind) == (&new.limit, new.kind));
        let oldest = (self.windows.len() == MAX_WINDOWS).then_some(0);
        if let Some(mut old) = known.or(oldest).map(|place| self.windows.remove(place)) {
            let moved = old.resets_ms.zip(new.resets_ms).map(|(old, new)| old.abs_diff(new));
            if known.is_some() && moved.is_some_and(|moved| moved <= SLACK_MINUTES * 60_000) {
                new.resets_ms = old.resets_ms;
            }
            if known.is_some() && (old.percent, old.resets_ms) == (new.percent, new.resets_ms) {
                new.sent_ms = old.sent_ms;
            } else {
                // Calibration needs the last time at which the meter had not risen yet.
                old.send(recorder);
            }
        }
        if new.read_ms - new.sent_ms >= REPEAT_AFTER_MS {
            new.send(recorder);
        }
        self.windows.push(new);
    }

    /// Sends the readings that were held back as repeats.
    pub(super) fn flush(&mut self, recorder: &mut Recorder<'_>) {
        self.windows.iter_mut().for_each(|window| window.send(recorder));
    }

    /// The refusal's own reading comes just before. Of two full windows, the later to reset binds.
    pub(super) fn hit(&self, time_ms: i64, recorder: &mut Recorder<'_>) {
        let latest = self.windows.iter().map(|window| window.read_ms).max();
        let mut current = self.windows.iter().filter(|it| {
            Some(it.read_ms) == latest && it.resets_ms.is_none_or(|reset| reset > time_ms)
        });
        let full = current.clone().filter(|it| it.percent >= 100.0).max_by_key(|it| it.resets_ms);
        let hit = LimitHit {
            session_id: recorder.session_id().to_owned(),
            account: recorder.account().to_owned(),
            kind: full.map_or("unknown", |it| MeterReading::WINDOWS[it.kind]).to_owned(),
            resets_at: full.and_then(|it| it.resets_ms).map(at),
            limit: current.next_back().map(|it| it.limit.to_string()).unwrap_or_default(),
            ..LimitHit::at(at(time_ms))
        };
        recorder.add(&hit);
    }
}

impl Window {
    fn send(&mut self, recorder: &mut Recorder<'_>) {
        if std::mem::replace(&mut self.sent_ms, self.read_ms) != self.read_ms {
            let reading = MeterReading {
                time: at(self.read_ms),
                session_id: recorder.session_id().to_owned(),
                account: recorder.account().to_owned(),
                window: MeterReading::WINDOWS[self.kind].to_owned(),
                used_percentage: self.percent,
                resets_at: self.resets_ms.map(at),
                limit: self.limit.to_string(),
            };
            recorder.add(&reading);
        }
    }
}
