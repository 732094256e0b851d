//! The official meter: its windows, and what moved it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Deserializer, Serialize};

use crate::blocks::Block;
use crate::course::Course;
use crate::spend::{self, Spend};
use crate::{DAY, HOUR, MINUTE, Millis};

/// Reports of one reset differ by up to this.
const RESET_SLACK: Millis = 2 * MINUTE;
const LEADERS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    FiveHour,
    SevenDay,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::FiveHour, Self::SevenDay];

    pub(crate) fn name(self) -> &'static str {
        ["five_hour", "seven_day"][self as usize]
    }

    pub fn length(self) -> Millis {
        [5 * HOUR, 7 * DAY][self as usize]
    }

    /// Calibration takes a sample each time that the meter has risen by this many points.
    fn band(self) -> i64 {
        [10, 2][self as usize]
    }

    pub(crate) fn can_end_at(self, reset: Millis, seen: Millis) -> bool {
        (-RESET_SLACK..=self.length() + RESET_SLACK).contains(&(reset - seen))
    }
}

/// Of resets in order, whether two that follow one another are one. The later then stands.
pub(crate) fn is_same_reset(earlier: Millis, later: Millis) -> bool {
    later - earlier <= RESET_SLACK
}

/// One session's readings in a row of one whole percentage. An idle session repeats an old figure,
/// so they count from the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Sighting {
    pub first: Millis,
    pub percent: i64,
    pub last: Millis,
    pub kind: Kind,
    pub resets_at: Millis,
    #[serde(rename = "session_id", deserialize_with = "hashed")]
    pub session: u64,
    /// The session's last call up to `last`.
    pub replied: Option<Millis>,
}

pub(crate) fn session_hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}

fn hashed<'de, D: Deserializer<'de>>(id: D) -> Result<u64, D::Error> {
    Ok(session_hash(&String::deserialize(id)?))
}

/// What was seen of one window, in order of time.
pub(crate) struct Seen {
    pub(crate) kind: Kind,
    pub(crate) end: Millis,
    pub(crate) sightings: Vec<Sighting>,
    pub(crate) course: Course,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub kind: Kind,
    pub start: Millis,
    pub end: Millis,
    pub first_seen: Millis,
    pub last_seen: Millis,
    pub peak_percent: i64,
    pub requests: u64,
    pub value_usd: f64,
    pub projects: Vec<Share>,
    pub models: Vec<Share>,
    pub sessions: Vec<Share>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub name: String,
    pub share: f64,
}

/// The meter's rise from one band to a later one, and the value that was tracked meanwhile.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub start: Millis,
    pub end: Millis,
    pub points: i64,
    pub value_usd: f64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Point {
    pub kind: Kind,
    pub start: Millis,
    pub end: Millis,
    pub time: Millis,
    pub used_percent: i64,
}

/// In order of kind and end. What was read after its reset says nothing of the window.
pub(crate) fn windows(sightings: &[Sighting]) -> Vec<Seen> {
    let is_within =
        |it: &&Sighting| it.first <= it.resets_at && it.kind.can_end_at(it.resets_at, it.first);
    let mut all = Vec::from_iter(sightings.iter().filter(is_within).copied());
    all.sort_by_key(|it| (it.kind, it.resets_at));
    let seen = |same: &[Sighting]| {
        let until_reset = |it: &Sighting| Sighting { last: it.last.min(it.resets_at), ..*it };
        let mut sightings = Vec::from_iter(same.iter().map(until_reset));
        sightings.sort();
        let course = Course::of(&sightings);
        Seen { kind: same[0].kind, end: same[same.len() - 1].resets_at, sightings, course }
    };
    all.chunk_by(|a, b| a.kind == b.kind && is_same_reset(a.resets_at, b.resets_at))
        .map(seen)
        .collect()
}

impl Seen {
    pub(crate) fn start(&self) -> Millis {
        self.end - self.kind.length()
    }

    /// For each stretch between falls, where it began and where it first entered each new band, as
    /// (time, percentage). At 100% the meter stops while usage may go on.
    pub(crate) fn rises(&self) -> Vec<Vec<(Millis, i64)>> {
        let rises = |(nth, stretch): (usize, &Vec<Sighting>)| {
            let began =
                if nth == 0 { (self.start(), 0) } else { (stretch[0].first, stretch[0].percent) };
            let bands =
                stretch.iter().filter(|it| it.percent < 100).map(|it| (it.first, it.percent));
            let mut rises = Vec::from_iter([began].into_iter().chain(bands));
            rises.dedup_by_key(|(_, percent)| *percent / self.kind.band());
            rises
        };
        self.course.stretches.iter().enumerate().map(rises).collect()
    }

    pub(crate) fn history(&self) -> impl Iterator<Item = Point> {
        let (kind, start, end) = (self.kind, self.start(), self.end);
        let changes = self.course.stretches.concat();
        self.sightings.iter().filter_map(move |&Sighting { first: time, .. }| {
            let standing = changes[..changes.partition_point(|it| it.first <= time)].last()?;
            Some(Point { kind, start, end, time, used_percent: standing.percent })
        })
    }

    /// Whether `block` is of this window and, up to its hit if any, held more than the limit.
    pub(crate) fn overfills(&self, block: &Block) -> bool {
        let counted = block.start..block.hit_time.unwrap_or(block.end);
        let is_full = |it: &Sighting| it.percent == 100 && counted.contains(&it.first);
        self.kind == Kind::FiveHour
            && (self.course.clearings().any(|it| counted.contains(&it.first))
                || block.hit_time.is_none() && self.sightings.iter().any(is_full))
    }

    pub(crate) fn with_spend(&self, spend: &[Spend]) -> Window {
        let step = |pair: &[(Millis, i64)]| {
            let ((start, from), (end, to)) = (pair[0], pair[1]);
            let calls = spend::between(spend, spend::after(start), spend::after(end));
            let unpriced = calls.iter().map(|part| part.unpriced_tokens).sum();
            let step = Step { start, end, points: to - from, value_usd: spend::value(calls) };
            (!spend::is_too_unpriced(unpriced, calls.iter().map(Spend::tokens).sum()))
                .then_some(step)
        };
        let within = spend::between(spend, self.start(), self.end);
        let highest = |of: fn(&Sighting) -> i64| self.sightings.iter().map(of).max().unwrap_or(0);
        Window {
            kind: self.kind,
            start: self.start(),
            end: self.end,
            first_seen: self.sightings[0].first,
            last_seen: highest(|it| it.last),
            peak_percent: highest(|it| it.percent),
            requests: within.iter().map(|part| part.requests).sum(),
            value_usd: spend::value(within),
            projects: leaders(within, |part| &part.project),
            models: leaders(within, |part| &part.model),
            sessions: leaders(within, |part| &part.session_id),
            steps: self
                .rises()
                .iter()
                .flat_map(|rises| rises.windows(2))
                .filter_map(step)
                .collect(),
        }
    }
}

fn leaders(spend: &[Spend], name: fn(&Spend) -> &String) -> Vec<Share> {
    let (mut sums, total) = (BTreeMap::<&String, f64>::new(), spend::value(spend));
    for part in spend {
        *sums.entry(name(part)).or_default() += part.value_usd.unwrap_or(0.0);
    }
    let mut sums = Vec::from_iter(sums.into_iter().filter(|(_, usd)| *usd > 0.0));
    // Rounded, so that the order of a sum cannot decide a tie.
    sums.sort_by_key(|(_, usd)| -(usd / crate::LEAST_USD).round() as i64);
    let share = |(name, usd): (&String, f64)| Share { name: name.clone(), share: usd / total };
    sums.into_iter().take(LEADERS).map(share).collect()
}

pub(crate) fn sighting(kind: Kind, first: Millis, percent: i64, resets_at: Millis) -> Sighting {
    Sighting { first, percent, last: first, kind, resets_at, session: 0, replied: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spend::call;

    fn window(readings: &[(i64, i64)]) -> Seen {
        let at = |&(minute, percent)| sighting(Kind::FiveHour, minute * MINUTE, percent, 5 * HOUR);
        windows(&Vec::from_iter(readings.iter().map(at))).remove(0)
    }

    #[test]
    fn history_and_steps_begin_again_after_a_fall() {
        let seen = window(&[(10, 30), (11, 29), (20, 50), (60, 2), (70, 12), (80, 22)]);
        let history = Vec::from_iter(seen.history().map(|point| point.used_percent));
        assert_eq!(history, [30, 30, 50, 2, 12, 22]);
        let spend = [(5, 30.0), (15, 20.0), (30, 9.0), (65, 10.0), (75, 10.0)];
        let steps = seen.with_spend(&spend.map(|(minute, usd)| call(minute * MINUTE, usd))).steps;
        let steps = Vec::from_iter(steps.iter().map(|step| (step.points, step.value_usd)));
        assert_eq!(steps, [(30, 30.0), (20, 20.0), (10, 10.0), (10, 10.0)]);
    }

    #[test]
    fn near_resets_are_one_window_and_impossible_ones_are_none() {
        let resets = [5 * HOUR, 5 * HOUR + 2 * MINUTE, 5 * HOUR + 5 * MINUTE, 7 * HOUR, HOUR - 1];
        let seen = windows(&resets.map(|reset| sighting(Kind::FiveHour, HOUR, 1, reset)));
        let found = Vec::from_iter(seen.iter().map(|it| (it.end / MINUTE, it.sightings.len())));
        assert_eq!(found, [(302, 2), (305, 1)]);
    }

    #[test]
    fn a_step_runs_from_band_to_band_short_of_100_and_needs_prices() {
        let seen = window(&[(10, 9), (20, 12), (25, 11), (30, 35), (40, 41), (50, 100)]);
        let unpriced = Spend { value_usd: None, unpriced_tokens: 100, ..call(35 * MINUTE, 0.0) };
        let spend = [call(20 * MINUTE, 3.0), call(21 * MINUTE, 5.0), unpriced];
        let steps = seen.with_spend(&spend).steps;
        let steps = Vec::from_iter(steps.iter().map(|step| (step.points, step.value_usd)));
        assert_eq!(steps, [(12, 3.0), (23, 5.0)]);
    }
}
