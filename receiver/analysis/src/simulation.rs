//! The forecast, on simulated accounts whose future is known.
//!
//! `cargo test -p tokenledger-analysis simulation -- --nocapture` prints the figures that
//! docs/performance.md gives, and `SIMULATION_SEED` draws other windows.

use fastrand::Rng;

use super::tests::{Account, NOW};
use crate::hits::notice;
use crate::meter::{Kind, sighting};
use crate::spend::call;
use crate::{DAY, HOUR, MINUTE, Millis, quantile};

const WINDOWS: usize = 40;
/// A dollar is a point.
const LIMIT_USD: f64 = 100.0;
/// An alarm says that the limit runs out this soon. It is false if it lasts twice as long.
const ALARM: Millis = 15 * MINUTE;

/// What the ledger has to go by.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Evidence {
    /// Calls and readings, and earlier windows of both.
    Calibrated,
    /// Calls and readings of this window alone.
    FirstWindow,
    MeterOnly,
    /// Calls, and earlier hits.
    Learned,
}

use Evidence::{Calibrated, FirstWindow, Learned, MeterOnly};

/// A window of an account as far as it has been told to the ledger.
struct Ledger {
    evidence: Evidence,
    kind: Kind,
    reset: Millis,
    account: Account,
    used: f64,
    shown: Option<i64>,
}

impl Ledger {
    fn new(evidence: Evidence, kind: Kind, reset: Millis) -> Self {
        let mut ledger =
            Self { evidence, kind, reset, account: Account::default(), used: 0.0, shown: None };
        for start in [27, 19].map(|days| NOW - days * DAY) {
            (ledger.reset, ledger.used) = (start + kind.length(), 0.0);
            match evidence {
                Calibrated => {
                    (1..=9).for_each(|nth| ledger.spend(start + nth * MINUTE, 10.0, 10.0))
                }
                Learned => {
                    ledger.spend(start, LIMIT_USD, LIMIT_USD);
                    ledger.account.notices.push(notice(kind, start, Some(ledger.reset)));
                }
                FirstWindow | MeterOnly => {}
            }
        }
        ledger.account.update(0, NOW - 8 * DAY);
        Self { reset, used: 0.0, shown: None, ..ledger }
    }

    fn spend(&mut self, time: Millis, usd: f64, points: f64) {
        self.used += points;
        if self.evidence != MeterOnly {
            self.account.spend.push(call(time, usd));
        }
        let percent = (self.used as i64).min(100);
        if self.evidence != Learned && self.shown.replace(percent) != Some(percent) {
            self.account.sightings.push(sighting(self.kind, time, percent, self.reset));
        }
    }

    /// By the forecast, if it runs out before the reset.
    fn time_left(&mut self, now: Millis) -> Option<Millis> {
        let forecasts = self.account.update(NOW, now).forecasts;
        Some(forecasts.iter().find(|it| it.kind == self.kind.name())?.runs_out_at? - now)
    }
}

/// A time of one pace, in points a minute.
struct Stretch {
    start: Millis,
    end: Millis,
    pace: f64,
}

impl Stretch {
    fn is_burst(&self) -> bool {
        self.pace >= 1.0
    }
}

fn between(random: &mut Rng, least: f64, most: f64) -> f64 {
    least + random.f64() * (most - least)
}

/// Five hours of pauses, light work and bursts, with their calls as (time, dollars, points).
fn window(random: &mut Rng) -> (Vec<Stretch>, Vec<(Millis, f64, f64)>) {
    let (mut stretches, mut calls, mut start) = (Vec::<Stretch>::new(), Vec::new(), NOW);
    while start < NOW + 5 * HOUR {
        let may_burst = stretches.last().is_some_and(|last| !last.is_burst());
        let (minutes, pace, seconds) = match random.u8(..5) {
            0 | 1 if may_burst => {
                (random.i64(1..=20), between(random, 1.0, 5.0), between(random, 4.0, 12.0))
            }
            2 if start > NOW => (random.i64(5..=40), 0.0, 60.0),
            _ => (random.i64(10..=40), between(random, 0.05, 0.3), between(random, 30.0, 120.0)),
        };
        let (end, mut time) = (start + minutes * MINUTE, start);
        loop {
            time += (1000.0 * seconds * between(random, 0.5, 1.5)) as Millis;
            if time >= end || pace == 0.0 {
                break;
            }
            // Now and then, light work rebuilds its cache.
            let size =
                if pace < 1.0 && random.u8(..30) == 0 { 10.0 } else { between(random, 0.5, 1.5) };
            let usd = size * pace * seconds / 60.0;
            calls.push((time, usd, usd * between(random, 0.8, 1.2)));
        }
        stretches.push(Stretch { start, end, pace });
        start = end;
    }
    (stretches, calls)
}

#[derive(Default)]
struct Scores {
    /// Of the time left, three minutes into a burst, against the truth had it gone on.
    errors: Vec<f64>,
    /// For each hit, the minutes for which the alarm had stood.
    leads: Vec<f64>,
    /// The minutes of alarm, the false ones, and those of them outside a burst and the three minutes after it.
    alarms: [u32; 3],
    /// The minutes after which the limit lasted for twice [`ALARM`].
    safe_minutes: u32,
}

impl Scores {
    fn add_window(&mut self, evidence: Evidence, random: &mut Rng) {
        let ((stretches, calls), reset) = (window(random), NOW + 5 * HOUR);
        let mut used = 0.0;
        let hit = calls.iter().find_map(|(time, _, points)| {
            used += points;
            (used >= 100.0 && *time < reset).then_some(*time)
        });
        let (mut ledger, mut calls) =
            (Ledger::new(evidence, Kind::FiveHour, reset), calls.iter().peekable());
        let mut alarm_since = None;
        for now in (NOW + MINUTE..hit.unwrap_or(reset)).step_by(MINUTE as usize) {
            // The newest calls have yet to arrive.
            while let Some((time, usd, points)) = calls.next_if(|(time, ..)| *time < now - 5000) {
                ledger.spend(*time, *usd, *points);
            }
            let left = ledger.time_left(now);
            let burst = stretches.iter().rfind(|it| it.is_burst() && it.start < now);
            if let Some(burst) = burst.filter(|it| now == it.start + 3 * MINUTE && now <= it.end) {
                let truth = (100.0 - ledger.used) / burst.pace * MINUTE as f64;
                if (3 * MINUTE..(45 * MINUTE).min((reset - now) * 2 / 3))
                    .contains(&(truth as Millis))
                {
                    self.errors.push((left.unwrap_or(DAY) as f64 / truth - 1.0).abs());
                }
            }
            let is_alarm = left.is_some_and(|left| left <= ALARM);
            let is_safe = hit.is_none_or(|hit| hit > now + 2 * ALARM);
            let is_calm = burst.is_none_or(|it| now > it.end + 3 * MINUTE);
            alarm_since = is_alarm.then(|| alarm_since.unwrap_or(now));
            self.safe_minutes += u32::from(is_safe);
            for (count, counts) in self.alarms.iter_mut().zip([true, is_safe, is_safe && is_calm]) {
                *count += u32::from(is_alarm && counts);
            }
        }
        self.leads.extend(hit.map(|hit| (hit - alarm_since.unwrap_or(hit)) as f64 / MINUTE as f64));
    }
}

#[test]
fn bursts_and_pauses_give_a_timely_forecast_and_few_false_alarms() {
    let seed = std::env::var("SIMULATION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let each = [Calibrated, FirstWindow, MeterOnly, Learned].map(|evidence| {
        let (mut random, mut scores) = (Rng::with_seed(seed), Scores::default());
        (0..WINDOWS).for_each(|_| scores.add_window(evidence, &mut random));
        let Scores { errors, leads, alarms: [alarms, wrong, wrong_in_calm], safe_minutes } = scores;
        let [error, lead] = [&errors, &leads].map(|all| quantile(0.5, all.iter().copied()).unwrap());
        let close = errors.iter().filter(|error| **error <= 0.3).count();
        let warned = leads.iter().filter(|lead| **lead > 0.0).count();
        let (bursts, hits) = (errors.len(), leads.len());
        println!(
            "{evidence:?}: median error {error:.3}, within 30% in {close} of {bursts} bursts; \
             median lead {lead:.1} minutes, an alarm before {warned} of {hits} hits; \
             {wrong} of {alarms} minutes of alarm were false, {wrong_in_calm} away from a burst, in {safe_minutes} safe minutes"
        );
        [error < 0.12, close * 20 >= bursts * 17, lead >= 4.0, warned * 4 >= hits * 3, wrong * 20 < safe_minutes, wrong_in_calm * 100 < safe_minutes]
    });
    assert_eq!(each, [[true; 6]; 4]);
}

/// Light work that took `used` points, up to [`NOW`].
fn after_light_work(evidence: Evidence, kind: Kind, used: f64) -> Ledger {
    let mut ledger = Ledger::new(evidence, kind, NOW + kind.length() / 2);
    ledger.spend(NOW - 2 * HOUR, used - 6.0, used - 6.0);
    (1..=30).rev().for_each(|nth| ledger.spend(NOW - nth * 2 * MINUTE, 0.2, 0.2));
    ledger
}

#[test]
fn three_minutes_of_an_even_burst_give_the_time_left_within_30_percent() {
    let kinds = [Calibrated, FirstWindow, MeterOnly]
        .into_iter()
        .flat_map(|it| Kind::ALL.map(|kind| (it, kind)));
    for (evidence, kind) in kinds.chain([(Learned, Kind::FiveHour)]) {
        for (used, pace) in [(10.0, 2.0), (40.0, 5.0), (20.0, 12.0), (85.0, 2.0)] {
            for (seconds, late) in [(2, 0), (15, 10), (30, 0), (60, 0), (60, 30)] {
                let mut ledger = after_light_work(evidence, kind, used);
                let usd = pace * seconds as f64 / 60.0;
                (1..=180 / seconds)
                    .for_each(|nth| ledger.spend(NOW + nth * seconds * 1000, usd, usd));
                let truth = (100.0 - ledger.used) / pace * MINUTE as f64;
                let left = ledger.time_left(NOW + 3 * MINUTE + late * 1000).unwrap_or(DAY) as f64;
                let case = (evidence, kind, used, pace, seconds, late);
                assert!((left / truth - 1.0).abs() <= 0.3, "{case:?}: {left} for {truth}");
            }
        }
    }
}

#[test]
fn one_large_call_a_flurry_or_a_burst_that_has_ended_is_no_alarm() {
    for evidence in [Calibrated, FirstWindow, MeterOnly, Learned] {
        for (calls, seconds, quiet_minutes) in [(1, 1, 0..30), (20, 1, 0..30), (20, 12, 3..30)] {
            for minutes in quiet_minutes {
                let (mut ledger, usd) =
                    (after_light_work(evidence, Kind::FiveHour, 50.0), 20.0 / calls as f64);
                (1..=calls).for_each(|nth| ledger.spend(NOW + nth * seconds * 1000, usd, usd));
                let end = NOW + calls * seconds * 1000;
                (1..=minutes).for_each(|nth| ledger.spend(end + nth * MINUTE, 0.1, 0.1));
                let left = ledger.time_left(end + minutes * MINUTE + 1000);
                assert!(
                    left.is_none_or(|left| left > 45 * MINUTE),
                    "{evidence:?} {calls} {seconds} {minutes}: {left:?}"
                );
            }
        }
    }
}

#[test]
fn one_large_call_after_steady_work_is_no_burst() {
    for seconds in (5..=110).step_by(15) {
        let mut ledger = Ledger::new(Calibrated, Kind::FiveHour, NOW + 3 * HOUR);
        (2..40).rev().for_each(|nth| ledger.spend(NOW - nth * MINUTE, 1.0, 1.0));
        ledger.spend(NOW - 30_000, 10.0, 0.0);
        let left = ledger.time_left(NOW + (seconds - 30) * 1000).unwrap() / MINUTE;
        assert!((35..=70).contains(&left), "{left} minutes after {seconds} s");
    }
}
