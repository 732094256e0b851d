//! How fast a limit is being used, and how long that can be expected to go on.
//!
//! The last hour is split where its pace changed by more than chance explains, and the newer part
//! again, until one steady stretch is left. Its pace holds for a time that grows with its age.

use crate::{HOUR, MINUTE, Millis};

const SECOND: Millis = 1000;
/// A burst is believed once it is this old, and a pause once it is that old.
const YOUNGEST_BURST: Millis = 110 * SECOND;
const YOUNGEST_PAUSE: Millis = 2 * MINUTE;
/// Each is expected to go on for so many times its age.
const BURST_REACH: f64 = 20.0;
const PAUSE_REACH: f64 = 4.0;
/// The logarithm of how much likelier two paces must be than one.
const LEAST_EVIDENCE: f64 = 3.0;
/// An earlier burst can hide a new one, so a change is also looked for within this alone.
const RECENT: Millis = 12 * MINUTE;
/// The newest calls are still on their way to the ledger.
const DELAY: Millis = 15 * SECOND;
/// The pace of a young window is taken over this, so that its first calls do not project a fortune.
const SHORTEST_MEAN: Millis = 30 * MINUTE;
/// In a week, the present says nothing of the time after so many hours.
const SITTING_HOURS: f64 = 3.0;

/// The moments at which [`Pace::of`] needs the uses to be divided.
pub(crate) fn cuts(now: Millis) -> impl Iterator<Item = Millis> {
    let before = (1..=60).map(|nth| nth * MINUTE).chain((1..18).map(|nth| nth * 20 * SECOND));
    before.map(move |length| now - length)
}

pub(crate) fn hours(length: Millis) -> f64 {
    length as f64 / HOUR as f64
}

/// Calls, or a rise of the meter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Use {
    pub(crate) first: Millis,
    pub(crate) last: Millis,
    pub(crate) amount: f64,
    pub(crate) count: u64,
}

/// Amounts are for an hour.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace {
    /// When the present stretch began.
    pub(crate) since: Millis,
    present: f64,
    present_hours: f64,
    last_hour: f64,
}

/// Paces one after another, as (amount an hour, hours). The last has no end.
pub(crate) struct Projection(Vec<(f64, f64)>);

impl Pace {
    /// `uses` are all that there were from `from` on, in order of time.
    pub(crate) fn of(uses: &[Use], from: Millis, now: Millis) -> Self {
        let last_hour = total(uses) / hours((now - from).max(SHORTEST_MEAN));
        let (change_since, mut since) =
            (|since| likeliest_change(after(uses, since), since, now), from);
        while let Some(change) =
            change_since(since).or_else(|| change_since(since.max(now - RECENT)))
        {
            since = change;
        }
        let uses = after(uses, since);
        let span = span(uses, since, now);
        let (present, age) = (total(uses) / hours(span), span.max(now - since));
        let has_resumed =
            total(after(uses, now - YOUNGEST_PAUSE)) > last_hour * hours(YOUNGEST_PAUSE);
        let reach = match present > last_hour {
            true if is_steady(uses, since, now) => BURST_REACH,
            false if !has_resumed => PAUSE_REACH,
            _ => 0.0,
        };
        Self { since, present, present_hours: reach * hours(age), last_hour }
    }

    /// In another unit.
    pub(crate) fn times(self, factor: f64) -> Self {
        Self { present: self.present * factor, last_hour: self.last_hour * factor, ..self }
    }

    /// The present pace for as long as it holds, and then the last hour's.
    pub(crate) fn over_hours(self) -> Projection {
        Projection(vec![(self.present, self.present_hours), (self.last_hour, f64::INFINITY)])
    }

    /// The same for a sitting, where it is above `mean`, which has the nights and weekends in it.
    pub(crate) fn over_days(self, mean: f64) -> Projection {
        let present_hours = self.present_hours.min(SITTING_HOURS);
        Projection(vec![
            (self.present.max(mean), present_hours),
            (self.last_hour.max(mean), SITTING_HOURS - present_hours),
            (mean, f64::INFINITY),
        ])
    }
}

impl Projection {
    /// The even pace that uses up `left` at the same moment, or else uses as much within `hours`.
    pub(crate) fn even_pace(&self, left: f64, hours: f64) -> f64 {
        let (mut used, mut gone) = (0.0, 0.0);
        for (pace, length) in &self.0 {
            let length = length.min(hours - gone);
            if used + pace * length > left {
                return left / (gone + (left - used) / pace);
            }
            (used, gone) = (used + pace * length, gone + length);
        }
        used / hours
    }
}

pub(crate) fn total(uses: &[Use]) -> f64 {
    uses.iter().fold(0.0, |sum, it| sum + it.amount)
}

pub(crate) fn after(uses: &[Use], since: Millis) -> &[Use] {
    &uses[uses.partition_point(|it| it.first < since)..]
}

/// How long `uses` took. A stretch that begins with a use also has the wait for that one.
fn span(uses: &[Use], since: Millis, now: Millis) -> Millis {
    let count: u64 = uses.iter().map(|it| it.count).sum();
    let busy = uses.iter().map(|it| it.last - since).max().unwrap_or(0);
    let wait = uses.first().filter(|it| it.first == since && count > 1);
    (now - DELAY - since).max(busy + wait.map_or(0, |_| busy / (count as Millis - 1))).max(SECOND)
}

/// One large call, or many at once, are no pace: no call may stand far above all the others, and no
/// third of the time may have most of the amount.
fn is_steady(uses: &[Use], since: Millis, now: Millis) -> bool {
    let (most, third) = (0.7 * total(uses), (now - since) / 3);
    let (mut within, mut oldest) = (0.0, 0);
    let is_spread = |it: &Use| {
        within += it.amount;
        while uses[oldest].first + third < it.first {
            (within, oldest) = (within - uses[oldest].amount, oldest + 1);
        }
        within <= most
    };
    let count: u64 = uses.iter().map(|it| it.count).sum();
    let largest = total(uses) * (2.0 / count as f64).max(0.35);
    now - since >= YOUNGEST_BURST
        && count >= 3
        && uses.iter().all(|it| it.amount <= largest * it.count.max(1) as f64)
        && uses.iter().all(is_spread)
}

/// The variance of a minute's amount over its mean. It is taken from one minute to the next, so
/// that a change of pace adds little, but is no less than a part of what the calls' sizes give.
fn noise(uses: &[Use], from: Millis, now: Millis) -> f64 {
    let mut minutes = vec![0.0; ((now - from - 1) / MINUTE + 1).max(1) as usize];
    for it in uses {
        minutes[((now - it.first - 1) / MINUTE).max(0) as usize] += it.amount;
    }
    let steps: f64 = minutes.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0).sum();
    let sizes: f64 = uses.iter().map(|it| it.amount.powi(2) / it.count.max(1) as f64).sum();
    steps.max(sizes / 4.0) / total(uses)
}

/// By the ratio of likelihoods, with amounts taken as counts of events of the size `noise`. A burst
/// begins with a use, and a pause after one.
fn likeliest_change(uses: &[Use], since: Millis, now: Millis) -> Option<Millis> {
    let fit = |amount: f64, length: Millis| {
        if amount > 0.0 { amount * (amount / length.max(DELAY) as f64).ln() } else { 0.0 }
    };
    let (all, noise) = (total(uses), noise(uses, since, now));
    let change = |(time, is_burst): (Millis, bool)| {
        let later = after(uses, time);
        let amount = total(later);
        let evidence =
            fit(all - amount, time - since) + fit(amount, now - time) - fit(all, now - since);
        let has_risen = amount * (now - since) as f64 > all * (now - time) as f64;
        let is_believed =
            || if is_burst { is_steady(later, time, now) } else { now - time >= YOUNGEST_PAUSE };
        (time > since
            && has_risen == is_burst
            && evidence > LEAST_EVIDENCE * noise
            && is_believed())
        .then_some((evidence, time))
    };
    let mut times =
        Vec::from_iter(uses.iter().flat_map(|it| [(it.first, true), (it.last + 1, false)]));
    // Many sessions at once would otherwise make this slow.
    times.sort_unstable_by_key(|&(time, is_burst)| (is_burst, if is_burst { time } else { -time }));
    times.dedup_by_key(|(time, is_burst)| ((now - *time) / (10 * SECOND), *is_burst));
    times.into_iter().filter_map(change).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, time)| time)
}
