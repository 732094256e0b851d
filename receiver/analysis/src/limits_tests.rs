use super::*;
use crate::hits::{self, Notice, notice};
use crate::meter::sighting;
use crate::spend::call;

const NOW: Millis = 20_000 * DAY + 12 * HOUR;

#[derive(Default)]
struct Account {
    notices: Vec<Notice>,
    sightings: Vec<Sighting>,
    spend: Vec<Spend>,
    stored: BTreeMap<i64, Day>,
}

impl Account {
    /// Gives the analysis only what it asks for.
    fn update(&mut self, changed: Millis, now: Millis) -> Outlook {
        let hits = hits::group(self.notices.clone());
        let first = first_day(changed, now, &hits);
        let copy = |(_, it): (_, &Day)| Day {
            day: it.day,
            blocks: it.blocks.clone(),
            windows: it.windows.clone(),
            ..Day::default()
        };
        let stored = self.stored.range(stored_since(first)..).map(copy).collect();
        let sightings =
            self.sightings.iter().filter(|it| it.first >= sightings_since(first, it.kind));
        let limits = Limits::new(now, first, stored, hits, &Vec::from_iter(sightings.copied()));
        let from = limits.cuts().pop_first().unwrap();
        let (days, outlook) =
            limits.finish(self.spend.iter().filter(|it| it.first >= from).cloned().collect());
        self.stored.extend(days.into_iter().map(|it| (it.day, it)));
        self.stored.retain(|day, it| *it != Day { day: *day, ..Day::default() });
        outlook
    }

    /// A window of a $100 limit with a dollar's call each minute, and a reading after each.
    fn metered(&mut self, start: Millis, calls: i64) {
        for nth in 1..=calls {
            self.spend.push(call(start + nth * MINUTE, 1.0));
            self.sightings.push(sighting(
                Kind::FiveHour,
                start + nth * MINUTE,
                nth,
                start + 5 * HOUR,
            ));
        }
    }

    fn forecast(&mut self, now: Millis) -> Forecast {
        self.update(0, now).forecasts.remove(0)
    }
}

#[test]
fn the_meter_stands_until_a_point_has_been_tracked_since() {
    let mut account = Account::default();
    [2 * DAY, DAY].into_iter().for_each(|ago| account.metered(NOW - ago, 60));
    account.metered(NOW - HOUR, 40);
    let official = account.forecast(NOW);
    assert_eq!((official.basis.as_str(), official.left_usd), ("official", Some(60.0)));
    assert_eq!(official.runs_out_at, Some(NOW + 90 * MINUTE));

    account.spend.push(call(NOW - 1, 70.0));
    let estimate = account.forecast(NOW);
    assert_eq!((estimate.basis.as_str(), estimate.used_percent), ("calibrated", Some(99.0)));

    let closed = account.forecast(NOW + 4 * HOUR);
    assert_eq!((closed.resets_at, closed.limit_usd), (None, Some(100.0)));
    assert_eq!(account.update(0, NOW + 29 * DAY), Outlook { forecasts: vec![], expires: None });
}

#[test]
fn without_readings_the_limit_is_learned_from_hits() {
    let mut account = Account::default();
    for (days, usd) in [(91, 1.0), (3, 80.0), (2, 80.0), (1, 20.0)] {
        account.spend.push(call(NOW - days * DAY, usd));
        account.notices.push(notice(Kind::FiveHour, NOW - days * DAY, None));
    }
    account.spend.push(call(NOW - 2 * HOUR, 20.0));
    let learned = account.forecast(NOW);
    assert_eq!(
        (learned.basis.as_str(), learned.used_percent, learned.limit_samples),
        ("learned", Some(25.0), 3)
    );
    account.notices.push(notice(Kind::FiveHour, NOW, None));
    assert_eq!(account.forecast(NOW).used_percent, Some(100.0));
}

#[test]
fn a_week_follows_on_from_the_last() {
    let mut account = Account::default();
    account.notices.push(notice(Kind::SevenDay, NOW - 10 * DAY, Some(NOW - 9 * DAY)));
    account.spend.extend([call(NOW - 3 * DAY, 1.0), call(NOW - DAY, 2.0)]);
    let week = account.forecast(NOW);
    assert_eq!(
        (week.resets_at, week.tracked_usd, week.used_percent),
        (Some(NOW + 5 * DAY), Some(2.0), None)
    );
}

#[test]
fn changes_in_any_order_give_what_a_fresh_start_does() {
    for seed in 0..20 {
        let (mut random, mut account) = (fastrand::Rng::with_seed(seed), Account::default());
        let span = [3, 12, 120][seed as usize % 3] * DAY;
        let mut outlook = account.update(0, NOW);
        for _ in 0..150 {
            let (time, kind) =
                (NOW - random.i64(0..span), Kind::ALL[usize::from(random.u8(..4) == 0)]);
            let period = kind.length() - random.i64(0..2) * HOUR;
            let reset = time - time % period + period + random.i64(-1..2) * MINUTE;
            match random.u8(..10) {
                0 => account.notices.push(notice(kind, time, random.bool().then_some(reset))),
                1 | 2 => account.sightings.push(sighting(kind, time, random.i64(0..=100), reset)),
                _ => account.spend.push(call(time, f64::from(random.u8(1..20)))),
            }
            outlook = account.update(time, NOW);
        }
        let stepwise = std::mem::take(&mut account.stored);
        assert_eq!(account.update(0, NOW), outlook, "seed {seed}");
        assert_eq!(account.stored, stepwise, "seed {seed}");
    }
}
