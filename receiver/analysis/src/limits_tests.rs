use super::*;
use crate::hits::{self, Notice, notice};
use crate::meter::sighting;
use crate::spend::call;

pub(super) const NOW: Millis = 20_000 * DAY + 12 * HOUR;

#[derive(Default)]
pub(super) struct Account {
    pub(super) notices: Vec<Notice>,
    pub(super) sightings: Vec<Sighting>,
    pub(super) spend: Vec<Spend>,
    plan_changes: Vec<Millis>,
    stored: BTreeMap<i64, Day>,
}

/// As the store does: from the first cut on, between cuts and within hours.
fn added_up(calls: &[Spend], cuts: &[Millis]) -> Vec<Spend> {
    let mut parts = BTreeMap::<_, Spend>::new();
    for call in calls.iter().filter(|it| it.first >= cuts[0]) {
        let key = (cuts.partition_point(|cut| *cut <= call.first), call.first / HOUR, &call.model);
        let add = |part: &mut Spend| {
            (part.first, part.last) = (part.first.min(call.first), part.last.max(call.last));
            part.value_usd = part.value_usd.zip(call.value_usd).map(|(one, other)| one + other);
            (part.requests, part.input_tokens) =
                (part.requests + 1, part.input_tokens + call.input_tokens);
        };
        parts.entry(key).and_modify(add).or_insert_with(|| call.clone());
    }
    parts.into_values().collect()
}

impl Account {
    /// Gives the analysis only what it asks for.
    pub(super) fn update(&mut self, changed: Millis, now: Millis) -> Outlook {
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
        let sightings = Vec::from_iter(sightings.copied());
        let limits = Limits::new(now, first, stored, hits, &sightings, self.plan_changes.clone());
        let spend = added_up(&self.spend, &Vec::from_iter(limits.cuts()));
        let (days, outlook) = limits.finish(spend);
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
    // After a pause of 20 minutes, 80 more are expected, and then the last hour's pace.
    assert_eq!(official.runs_out_at, Some(NOW + (80 + 90) * MINUTE));

    account.spend.push(call(NOW - 1, 70.0));
    let estimate = account.forecast(NOW);
    assert_eq!((estimate.basis.as_str(), estimate.used_percent), ("calibrated", Some(99.0)));

    let closed = account.forecast(NOW + 4 * HOUR);
    assert_eq!((closed.resets_at, closed.limit_usd), (None, Some(100.0)));
    assert_eq!(
        account.update(0, NOW + 29 * DAY),
        Outlook { forecasts: vec![], expires: None, plan_since: 0 }
    );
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

/// Hits of a $50 limit on the last three days.
fn learned() -> Account {
    let mut account = Account::default();
    for time in [3, 2, 1].map(|days| NOW - days * DAY) {
        account.spend.push(call(time, 50.0));
        account.notices.push(notice(Kind::FiveHour, time, None));
    }
    account
}

#[test]
fn a_limit_is_dropped_once_far_more_is_known_to_fit() {
    let limit_after = |usd, percent: Option<i64>, is_hit: bool| {
        let (mut account, time) = (learned(), NOW - 2 * HOUR);
        account.spend.push(call(time, usd));
        account.sightings.extend(percent.map(|it| sighting(Kind::FiveHour, time, it, NOW + HOUR)));
        account.notices.extend(is_hit.then(|| notice(Kind::FiveHour, time, None)));
        [NOW, NOW + DAY]
            .map(|now| account.update(0, now).forecasts.first().and_then(|it| it.limit_usd))
    };
    assert_eq!(limit_after(70.0, None, false), [Some(50.0); 2]);
    assert_eq!(limit_after(80.0, None, false), [None; 2]);
    assert_eq!(limit_after(20.0, Some(40), false), [Some(50.0); 2]);
    assert_eq!(limit_after(20.0, Some(10), false), [None; 2]);
    assert_eq!(limit_after(200.0, None, true), [Some(200.0); 2]);
    // Usage credits carried on past a full meter.
    assert_eq!(limit_after(200.0, Some(100), false), [Some(50.0); 2]);
}

#[test]
fn a_bigger_plan_is_calibrated_within_its_first_window() {
    let mut account = Account::default();
    [2 * DAY, DAY].into_iter().for_each(|ago| account.metered(NOW - ago, 60));
    let limits = [10, 20, 30].map(|percent| {
        let time = NOW - HOUR + percent * MINUTE;
        account.spend.push(call(time, 40.0));
        account.sightings.push(sighting(Kind::FiveHour, time, percent, NOW + 4 * HOUR));
        let forecast = account.forecast(time);
        assert_eq!(forecast.used_percent, Some(percent as f64));
        forecast.limit_usd
    });
    assert_eq!(limits, [None, None, Some(400.0)]);
}

#[test]
fn nothing_from_before_a_change_of_plan_counts() {
    let mut account = learned();
    [5 * DAY, 4 * DAY].into_iter().for_each(|ago| account.metered(NOW - ago, 60));
    account.spend.push(call(NOW - HOUR, 10.0));
    account.notices.push(notice(Kind::FiveHour, NOW - HOUR, None));
    let mut after_change = |ago| {
        account.plan_changes = vec![NOW - ago];
        let limit = account.forecast(NOW).limit_usd;
        let mut blocks = account.stored.values().flat_map(|day| &day.blocks);
        (limit, blocks.any(|it| it.ceiling_usd.is_some()))
    };
    assert_eq!(after_change(9 * DAY), (Some(100.0), true));
    assert_eq!(after_change(3 * DAY + HOUR), (Some(50.0), true));
    assert_eq!(after_change(2 * HOUR), (Some(10.0), false));
    assert_eq!(after_change(MINUTE), (None, true));
}

#[test]
fn a_cleared_meter_lifts_a_hit_and_teaches_nothing_wrong() {
    let (mut account, reset) = (learned(), NOW + HOUR);
    let read = |ago, percent| sighting(Kind::FiveHour, NOW - ago * MINUTE, percent, reset);
    account.spend.push(call(NOW - 200 * MINUTE, 45.0));
    account.sightings.extend([read(200, 90), read(100, 0), read(90, 80)]);
    account.spend.push(call(NOW - 90 * MINUTE, 40.0));
    let cleared = account.forecast(NOW);
    assert_eq!((cleared.used_percent, cleared.left_usd), (Some(80.0), Some(10.0)));

    account.notices.push(notice(Kind::FiveHour, NOW - 80 * MINUTE, Some(reset)));
    account.sightings.push(Sighting { session: 7, ..read(30, 12) });
    let hit = account.forecast(NOW);
    assert_eq!((hit.used_percent, hit.limit_samples), (Some(100.0), 3));
    account.sightings.push(read(20, 3));
    assert_eq!(account.forecast(NOW).used_percent, Some(3.0));
}

#[test]
fn a_cleared_week_has_the_pace_of_the_time_since_and_may_have_a_new_reset() {
    for reset in [NOW + 3 * DAY, NOW + 5 * DAY] {
        let mut account = Account::default();
        account.sightings.push(sighting(Kind::SevenDay, NOW - 3 * DAY, 90, NOW + 3 * DAY));
        account.notices.push(notice(Kind::SevenDay, NOW - 3 * DAY, Some(NOW + 3 * DAY)));
        let read = |(ago, percent)| sighting(Kind::SevenDay, NOW - ago, percent, reset);
        account.sightings.extend([(2 * DAY, 0), (2 * HOUR, 48)].map(read));
        let week = account.forecast(NOW);
        assert_eq!((week.used_percent, week.resets_at), (Some(48.0), Some(reset)));
        assert_eq!(week.runs_out_at, Some(NOW + 52 * HOUR));
    }
}

#[test]
fn a_models_limit_is_a_window_of_its_own() {
    let (mut account, reset) = (Account::default(), NOW + 2 * DAY);
    account.sightings.push(sighting(Kind::SevenDay, NOW - DAY, 40, reset));
    for (model, usd) in [("claude-fable-5", 30.0), ("claude-opus-5", 7.0)] {
        account.spend.push(Spend { model: model.into(), ..call(NOW - DAY, usd) });
    }
    for (kind, reset) in [
        ("seven_day_fable", None),
        ("seven_day_opus", Some(NOW + DAY)),
        ("seven_day_sonnet", Some(NOW - 1)),
    ] {
        account
            .notices
            .push(Notice { kind: kind.into(), ..notice(Kind::SevenDay, NOW - DAY, reset) });
    }
    let found = |account: &mut Account| {
        let row = |it: Forecast| {
            let days = (it.resets_at.unwrap() - NOW) / DAY;
            format!(
                "{} {}% ${} {days}d",
                it.kind,
                it.used_percent.unwrap(),
                it.tracked_usd.unwrap()
            )
        };
        Vec::from_iter(account.update(0, NOW).forecasts.into_iter().map(row))
    };
    assert_eq!(
        found(&mut account),
        ["seven_day 40% $37 2d", "seven_day_fable 100% $30 2d", "seven_day_opus 100% $7 1d"]
    );
    account.sightings.push(sighting(Kind::SevenDay, NOW - HOUR, 0, reset));
    assert_eq!(found(&mut account), ["seven_day 0% $37 2d"]);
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
                1 | 2 => account.sightings.push(Sighting {
                    session: random.u64(..2),
                    ..sighting(kind, time, random.i64(0..=100), reset)
                }),
                _ => account.spend.push(call(time, f64::from(random.u8(1..20)))),
            }
            outlook = account.update(time, NOW);
        }
        let stepwise = std::mem::take(&mut account.stored);
        assert_eq!(account.update(0, NOW), outlook, "seed {seed}");
        assert_eq!(account.stored, stepwise, "seed {seed}");
    }
}
