//! One account's limits, brought up to date after a change.
//!
//! Results are kept by UTC day. A change leaves those of earlier days as they are, so only the days
//! from [`first_day`] on are worked out again, and the older ones serve as evidence.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::blocks::{self, Block};
use crate::codex::{self, ModelMeters};
use crate::forecast::{self, Forecast};
use crate::hits::Hit;
use crate::meter::{self, Kind, Point, Seen, Sighting, Window};
use crate::open::Open;
use crate::spend::{self, Spend};
use crate::{CLOCK_SLACK, DAY, HOUR, MINUTE, Millis, pace};

/// The weekly limits that only one family of models counts towards, as (name, family).
const MODEL_LIMITS: [(&str, &str); 3] =
    [("seven_day_fable", "fable"), ("seven_day_opus", "opus"), ("seven_day_sonnet", "sonnet")];

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Day {
    /// Counted from 1970.
    pub day: i64,
    /// Those that start on it.
    pub blocks: Vec<Block>,
    /// Those that end on it, with their `history`.
    pub windows: Vec<Window>,
    #[serde(skip_deserializing)]
    pub history: Vec<Point>,
    #[serde(skip_deserializing)]
    pub hits: Vec<Hit>,
    #[serde(skip_deserializing)]
    pub resets: Vec<Millis>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Outlook {
    pub forecasts: Vec<Forecast>,
    /// When the clock alone will have made them wrong.
    pub expires: Option<Millis>,
    pub plan_since: Millis,
}

/// The first day on which anything can differ after a change at the time `changed`. A hit can move
/// the edges of blocks ten hours before it, and a notice counts towards a hit of any age.
pub fn first_day<'a>(changed: Millis, now: Millis, hits: impl IntoIterator<Item = &'a Hit>) -> i64 {
    let renewed = hits.into_iter().filter(|hit| hit.last_notice >= changed).map(|hit| hit.time);
    (renewed.fold(changed.min(now), Millis::min) - 12 * HOUR).div_euclid(DAY)
}

/// From when [`Limits::new`] needs the sightings of `kind`.
pub fn sightings_since(first_day: i64, kind: Kind) -> Millis {
    first_day * DAY - kind.length() - 6 * HOUR
}

/// From when it needs the stored days.
pub fn stored_since(first_day: i64) -> i64 {
    first_day - blocks::SAMPLE_AGE / DAY - 1
}

pub struct Limits {
    now: Millis,
    first_day: i64,
    /// Stored days from the first on, which must be replaced even if nothing is left of them.
    outdated: Vec<i64>,
    older_blocks: Vec<Block>,
    older_windows: Vec<Window>,
    hits: Vec<Hit>,
    resets: Vec<Millis>,
    seen: Vec<Seen>,
    open: [Option<Open>; 2],
    /// In the order of [`MODEL_LIMITS`].
    open_of_models: [Option<Open>; 3],
    plan_changes: Vec<Millis>,
    /// Only a Codex account has these.
    model_meters: Option<ModelMeters>,
}

impl Limits {
    /// `stored` is in order of day. `hits` and `plan_changes` are all that there have been.
    pub fn new(
        now: Millis,
        first_day: i64,
        stored: Vec<Day>,
        hits: Vec<Hit>,
        sightings: &[Sighting],
        mut plan_changes: Vec<Millis>,
    ) -> Self {
        let (older, outdated): (Vec<_>, Vec<_>) =
            stored.into_iter().partition(|it| it.day < first_day);
        let (mut older_blocks, mut older_windows) = (Vec::new(), Vec::new());
        for day in older {
            older_blocks.extend(day.blocks);
            older_windows.extend(day.windows);
        }
        let short = Kind::FiveHour;
        let read = sightings
            .iter()
            .filter(|it| it.kind == short && short.can_end_at(it.resets_at, it.first));
        let resets =
            read.map(|it| it.resets_at).chain(hits.iter().filter_map(|hit| hit.reset(short)));
        let resets = Vec::from_iter(BTreeSet::from_iter(resets));
        let mut seen = meter::windows(sightings);
        seen.retain(|window| window.end >= first_day * DAY);
        let open = Kind::ALL.map(|kind| Open::find(kind, now, &seen, &older_windows, &hits));
        let week = open[Kind::SevenDay as usize].as_ref();
        let open_of_models = MODEL_LIMITS.map(|(name, _)| Open::of_model(name, now, &hits, week));
        plan_changes.sort_unstable();
        let outdated = outdated.iter().map(|it| it.day).collect();
        Self {
            now,
            first_day,
            outdated,
            older_blocks,
            older_windows,
            hits,
            resets,
            seen,
            open,
            open_of_models,
            plan_changes,
            model_meters: None,
        }
    }

    /// Makes them a Codex account's.
    pub fn of_codex(self, model_meters: ModelMeters) -> Self {
        let open = Kind::ALL.map(|kind| {
            let seen = codex::standing(&self.seen, kind, self.now);
            Open::find(kind, self.now, seen, &self.older_windows, &self.hits)
        });
        Self { open, open_of_models: Default::default(), model_meters: Some(model_meters), ..self }
    }

    /// When no block of an earlier day is open any more.
    fn blocks_from(&self) -> Millis {
        self.older_blocks.last().map_or(0, |block| block.end).max(self.first_day * DAY)
    }

    /// A window that the meter showed before the last one's reset has ended that one early.
    fn anchors(&self) -> Vec<(Millis, Millis)> {
        let mut anchors = blocks::anchors(&self.resets);
        for seen in self.seen.iter().filter(|it| it.kind == Kind::FiveHour) {
            let next = anchors.partition_point(|(_, end)| *end < seen.end);
            let Some([before, its]) = next.checked_sub(1).and_then(|at| anchors.get_mut(at..=next))
            else {
                continue;
            };
            let shown = seen.sightings[0].first;
            let hit = self.hits.iter().rfind(|hit| hit.is(Kind::FiveHour) && hit.time < shown);
            let start = seen.start().max(hit.map_or(0, |hit| spend::after(hit.time)));
            if shown + CLOCK_SLACK < before.1 && before.0 < start {
                (before.1, its.0) = (start, start);
            }
        }
        anchors
    }

    /// The moments at which [`Self::finish`] needs the spend to be divided. It needs none before the first.
    pub fn cuts(&self) -> BTreeSet<Millis> {
        let from = self.blocks_from();
        let anchors = self.anchors().into_iter().flat_map(|(start, end)| [start, end]);
        let hits = self.hits.iter().map(|hit| spend::after(hit.time));
        let mut cuts = BTreeSet::from_iter(anchors.chain(hits).filter(|cut| *cut > from));
        cuts.extend(pace::cuts(self.now).chain([from, self.now + CLOCK_SLACK]));
        cuts.extend(self.open.iter().chain(&self.open_of_models).flatten().flat_map(Open::cuts));
        for window in &self.seen {
            cuts.extend(window.rises().into_iter().flatten().map(|(time, _)| spend::after(time)));
            cuts.extend([window.start(), window.end]);
        }
        cuts
    }

    /// The days to store in place of any that have their numbers, and how the limits stand now.
    pub fn finish(self, mut spend: Vec<Spend>) -> (Vec<Day>, Outlook) {
        spend.sort_by_key(|part| part.first);
        let hit_times = self.hits.iter().filter(|hit| hit.is(Kind::FiveHour)).map(|hit| hit.time);
        let anchors = self.anchors();
        let mut new =
            blocks::fold(self.blocks_from(), &anchors, &Vec::from_iter(hit_times), &spend);
        for block in &mut new {
            let mut seen =
                self.seen.iter().filter(|it| it.end > block.start && it.start() < block.end);
            block.exceeds_limit = seen.any(|it| it.overfills(block));
        }
        let (mut blocks, mut windows) = (self.older_blocks, self.older_windows);
        let first_new = blocks.len();
        blocks.extend(new);
        blocks::mark_early_hits(&mut blocks, first_new, &self.plan_changes);
        windows.extend(self.seen.iter().map(|seen| seen.with_spend(&spend)));

        let plan = (blocks::plan_since(&self.plan_changes, self.now + CLOCK_SLACK), self.now);
        let mut forecasts = forecast::of_account(plan, &self.open, (&blocks, &windows), &spend);
        for (limit, open) in MODEL_LIMITS.into_iter().zip(&self.open_of_models) {
            forecasts
                .extend(open.iter().map(|open| forecast::of_model(limit, self.now, open, &spend)));
        }
        if let Some(meters) = &self.model_meters {
            if codex::has_only_a_week(&windows) {
                forecasts.retain(|it| it.kind != Kind::FiveHour.name());
            }
            forecasts.extend(codex::of_models(meters, self.now));
        }
        let expires = expiry(self.now, &forecasts, &blocks);

        let mut days =
            BTreeMap::from_iter(self.outdated.into_iter().map(|day| (day, Day::default())));
        blocks.into_iter().for_each(|block| on(&mut days, block.start).blocks.push(block));
        windows.into_iter().for_each(|window| on(&mut days, window.end).windows.push(window));
        self.seen.iter().for_each(|seen| on(&mut days, seen.end).history.extend(seen.history()));
        self.hits.into_iter().for_each(|hit| on(&mut days, hit.time).hits.push(hit));
        self.resets.into_iter().for_each(|reset| on(&mut days, reset).resets.push(reset));
        let days =
            days.split_off(&self.first_day).into_iter().map(|(day, found)| Day { day, ..found });
        (days.collect(), Outlook { forecasts, expires, plan_since: plan.0 })
    }
}

fn on(days: &mut BTreeMap<i64, Day>, time: Millis) -> &mut Day {
    days.entry(time.div_euclid(DAY)).or_default()
}

/// A pace that is taken over the last hour changes quickly, one over the week slowly, and samples
/// only grow old. Any edge of a window changes everything.
fn expiry(now: Millis, forecasts: &[Forecast], blocks: &[Block]) -> Option<Millis> {
    let lifetime = |it: &Forecast| match it.resets_at {
        Some(_) if it.last_hour_usd > Some(0.0) || it.official_time > Some(now - HOUR) => {
            MINUTE / 2
        }
        Some(_) => HOUR,
        None => 6 * HOUR,
    };
    let edges =
        forecasts.iter().filter_map(|it| it.resets_at).chain(blocks.iter().map(|it| it.start));
    forecasts.iter().map(|it| now + lifetime(it)).chain(edges.filter(|edge| *edge > now)).min()
}

#[cfg(test)]
#[path = "limits_tests.rs"]
mod tests;

#[cfg(test)]
#[path = "simulation.rs"]
mod simulation;
