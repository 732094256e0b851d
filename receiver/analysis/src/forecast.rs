//! How a limit stands: by the official meter where that is fresh, else by the value tracked.

use serde::{Deserialize, Serialize};

use crate::blocks::Block;
use crate::calibration::CALIBRATION_AGE;
use crate::meter::{Kind, Window};
use crate::open::Open;
use crate::pace::{self, Pace, Use, hours};
use crate::spend::{self, Spend};
use crate::worth::{Worth, least_limit, worth};
use crate::{CLOCK_SLACK, DAY, HOUR, LEAST_USD, Millis};

/// Fewer points than this say too little of what a point is worth.
const FEWEST_POINTS: i64 = 3;

/// A row of the view `limit_status`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub kind: String,
    pub window_start: Option<Millis>,
    pub resets_at: Option<Millis>,
    pub used_percent: Option<f64>,
    pub basis: String,
    pub basis_time: Option<Millis>,
    pub official_percent: Option<f64>,
    pub official_time: Option<Millis>,
    pub tracked_usd: Option<f64>,
    pub last_hour_usd: Option<f64>,
    pub unread_usd: Option<f64>,
    pub limit_usd: Option<f64>,
    pub limit_basis: String,
    pub limit_samples: usize,
    pub limit_time: Option<Millis>,
    pub left_usd: Option<f64>,
    pub percent_per_hour: Option<f64>,
    pub projected_percent: Option<f64>,
    pub runs_out_at: Option<Millis>,
    pub calibration: String,
    pub calibration_samples: usize,
    pub unseen_share: Option<f64>,
    pub unseen_usd: Option<f64>,
    pub usd_per_hour: Option<f64>,
}

/// Of the five-hour limit and the weekly one, each if it has an open window, was learned, or was read
/// in the last four weeks.
pub(crate) fn of_account(
    (mut plan_since, now): (Millis, Millis),
    open: &[Option<Open>; 2],
    (blocks, windows): (&[Block], &[Window]),
    spend: &[Spend],
) -> Vec<Forecast> {
    let (spend, mut forecasts) =
        (spend::between(spend, Millis::MIN, now + CLOCK_SLACK), Vec::new());
    for (kind, open) in Kind::ALL.into_iter().zip(open) {
        let blocks = if kind == Kind::FiveHour { blocks } else { &[] };
        let open = open.clone().or_else(|| Open::of_block(now, blocks));
        let rises = open.iter().flat_map(|open| rises(open, spend));
        let least = rises.map(|(usd, points)| least_limit(usd, points)).fold(0.0, f64::max);
        let worth = worth(kind, (plan_since, now), (blocks, windows), least);
        // The five-hour meter is the first to show a bigger plan.
        plan_since = worth.calibration.grown_at.unwrap_or(plan_since);

        let closed = Forecast::closed(kind.name(), &worth);
        let was_read = |it: &Window| {
            it.kind == kind
                && it.last_seen >= now - CALIBRATION_AGE
                && it.first_seen < now + CLOCK_SLACK
        };
        match open {
            Some(open) => forecasts.push(closed.opened(kind, now, &open, spend)),
            None if worth.limit.is_some() || windows.iter().any(was_read) => forecasts.push(closed),
            None => {}
        }
    }
    forecasts
}

/// Of the weekly limit called `name`, which only the models of `family` count towards.
pub(crate) fn of_model(
    (name, family): (&str, &str),
    now: Millis,
    open: &Open,
    spend: &[Spend],
) -> Forecast {
    let within = spend::between(spend, open.start, now + CLOCK_SLACK).iter();
    let spend = Vec::from_iter(within.filter(|it| it.model.contains(family)).cloned());
    let unknown = worth(Kind::SevenDay, (now, now), (&[], &[]), 0.0);
    Forecast::closed(name, &unknown).opened(Kind::SevenDay, now, open, &spend)
}

/// Of a limit called `name`, of which only its meter is known.
pub(crate) fn of_meter_alone(name: &str, kind: Kind, now: Millis, open: &Open) -> Forecast {
    let unknown = worth(kind, (now, now), (&[], &[]), 0.0);
    let forecast = Forecast::closed(name, &unknown).opened(kind, now, open, &[]);
    Forecast {
        tracked_usd: None,
        last_hour_usd: None,
        unread_usd: None,
        usd_per_hour: None,
        ..forecast
    }
}

impl Forecast {
    fn closed(name: &str, Worth { limit, calibration }: &Worth) -> Self {
        Self {
            kind: name.into(),
            basis: "none".into(),
            limit_usd: limit.map(|it| it.usd),
            limit_basis: limit.map_or("none", |it| it.basis).into(),
            limit_samples: limit.map_or(0, |it| it.samples),
            limit_time: limit.map(|it| it.time),
            calibration: calibration.outcome.into(),
            calibration_samples: calibration.samples,
            unseen_share: calibration.fit.map(|fit| fit.unseen_share),
            unseen_usd: calibration.fit.map(|fit| fit.unseen_usd),
            ..Self::default()
        }
    }

    /// The percentage is the official reading while less than a point has been tracked since. After
    /// that it is the reading, if any, plus the points tracked since, and stops short of 100: only the
    /// meter or a hit can say that nothing is left.
    fn opened(self, kind: Kind, now: Millis, open: &Open, spend: &[Spend]) -> Self {
        let value_since = |from| spend::value(spend::between(spend, from, Millis::MAX));
        let reading = open.course.standing();
        let (read_at, read_percent) = reading.map_or((open.start, 0), |it| open.mark(&it));
        let (read_percent, unread) = (read_percent as f64, value_since(read_at));
        let estimate =
            |point_usd: f64| (read_percent + unread / point_usd).min(99.0).max(read_percent);
        let point_usd = self.limit_usd.map(|limit| limit / 100.0);
        let (basis, basis_time, used) = match reading {
            Some(it) if point_usd.is_none_or(|usd| unread < usd) || it.percent == 100 => {
                ("official".into(), Some(it.last), Some(read_percent))
            }
            _ => (self.limit_basis.clone(), self.limit_time, point_usd.map(estimate)),
        };

        // With no limit, this window's own value for a point gives the pace, as far as it was seen.
        let own = rises(open, spend)
            .filter(|(usd, points)| *points >= FEWEST_POINTS && *usd > unread.max(LEAST_USD));
        let point_usd = point_usd.or(own.map(|(usd, points)| usd / points as f64).reduce(f64::max));
        let (from, hours_left) = (open.start.max(now - HOUR), hours(open.end - now));
        let calls =
            Vec::from_iter(spend::between(spend, from, Millis::MAX).iter().filter_map(|it| {
                let (amount, count) = (it.value_usd.filter(|usd| *usd > 0.0)?, it.requests);
                Some(Use { first: it.first, last: it.last, amount, count })
            }));
        let tracked_pace = Pace::of(&calls, from, now);

        let pace = used.map(|used| {
            let left = 100.0 - point_usd.map_or(used, estimate);
            if left <= 0.0 {
                return 0.0;
            }
            let (origin, origin_percent) = open.origin();
            let mean = (used - origin_percent as f64).max(0.0) / hours((now - origin).max(DAY));
            let even = |pace: Pace| match kind {
                Kind::FiveHour => pace.over_hours().even_pace(left, hours_left),
                Kind::SevenDay => pace.over_days(mean).even_pace(left, hours_left),
            };
            let tracked = point_usd.map(|usd| tracked_pace.times(1.0 / usd));
            let metered = metered_pace(open, (from, now), &calls, point_usd);
            let fastest = tracked.into_iter().chain(metered).map(even).fold(0.0, f64::max);
            // What was tracked since an official figure is still to show in it.
            if fastest * hours_left > left { fastest * (100.0 - used) / left } else { fastest }
        });
        let usd_per_hour = match (pace, point_usd) {
            (Some(pace), Some(usd)) => Some(pace * usd),
            (Some(0.0), None) => Some(0.0),
            _ if kind == Kind::FiveHour => {
                Some(tracked_pace.over_hours().even_pace(f64::INFINITY, hours_left))
            }
            _ => None,
        };
        let projected = used.zip(pace).map(|(used, pace)| used + pace * hours_left);
        let running_out = used.zip(pace).filter(|_| projected > Some(100.0));
        Self {
            window_start: Some(open.start),
            resets_at: Some(open.end),
            used_percent: used,
            basis,
            basis_time,
            official_percent: reading.map(|_| read_percent),
            official_time: reading.map(|it| it.last),
            tracked_usd: Some(value_since(open.start)),
            last_hour_usd: Some(value_since(from)),
            unread_usd: Some(unread),
            left_usd: self.limit_usd.zip(used).map(|(limit, used)| limit * (100.0 - used) / 100.0),
            percent_per_hour: pace,
            usd_per_hour,
            projected_percent: projected,
            runs_out_at: running_out.map(|(used, pace)| {
                now + 1000 * (3600.0 * (100.0 - used) / pace).round() as Millis
            }),
            ..self
        }
    }
}

/// The meter's rise to the figure that stands, from its origin and from its first reading, as (value
/// tracked meanwhile, points). A full meter has stopped, and tells nothing.
fn rises(open: &Open, spend: &[Spend]) -> impl Iterator<Item = (f64, i64)> {
    let standing = open.course.standing().filter(|it| it.percent < 100).map(|it| open.mark(&it));
    let first = open.course.latest().first().map(|it| open.mark(it));
    [Some(open.origin()), first].into_iter().filter_map(move |from| {
        let ((from, percent), (until, to_percent)) = from.zip(standing)?;
        Some((spend::value(spend::between(spend, from, until)), (to_percent - percent).max(0)))
    })
}

/// The meter's own pace, in points. `None` where the calls, which are finer, explain it.
fn metered_pace(
    open: &Open,
    (from, now): (Millis, Millis),
    calls: &[Use],
    point_usd: Option<f64>,
) -> Option<Pace> {
    let readings = open.course.latest();
    let first = readings.first()?;
    let rise = |time: Millis, points: i64| Use {
        first: time,
        last: time,
        amount: points as f64,
        count: 1,
    };
    // What the first reading shows was used within the hour only if the window is that young.
    let is_young = from == open.start && open.course.stretches.len() == 1;
    let opening = is_young.then(|| rise(first.first.max(from), first.percent));
    let later =
        readings.windows(2).map(|pair| rise(pair[1].first, pair[1].percent - pair[0].percent));
    let rises = Vec::from_iter(
        opening.into_iter().chain(later).filter(|it| it.first >= from && it.amount > 0.0),
    );
    let from = if is_young { from } else { from.max(first.first.min(now)) };
    let pace = Pace::of(&rises, from, now);
    let is_explained = |since: Millis| {
        let [points, usd] =
            [rises.as_slice(), calls].map(|uses| pace::total(pace::after(uses, since)));
        point_usd.is_some_and(|point_usd| points <= 1.25 * usd / point_usd + 2.0)
    };
    (!is_explained(from) || !is_explained(pace.since)).then_some(pace)
}
