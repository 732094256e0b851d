//! How a limit stands: by the official meter where that is fresh, else by the value tracked.

use serde::{Deserialize, Serialize};

use crate::blocks::{self, Block};
use crate::calibration::calibrate;
use crate::hits::Hit;
use crate::meter::{self, Kind, Seen, Sighting, Window};
use crate::spend::{self, Spend};
use crate::{CLOCK_SLACK, DAY, HOUR, Millis, quantile};

/// How far back calibration looks.
const CALIBRATION_AGE: Millis = 28 * DAY;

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
}

/// The window that is open now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Open {
    start: Millis,
    end: Millis,
    /// The figure that stands, with the last time that anyone saw it.
    reading: Option<Sighting>,
    /// The points that the meter rose in the last hour.
    recent_rise: i64,
}

impl Open {
    /// The one that readings or a weekly hit name. Where no week is open, one is taken to follow on
    /// from the last. `older` are the windows before those `seen`.
    pub(crate) fn find(
        kind: Kind,
        now: Millis,
        seen: &[Seen],
        older: &[Window],
        hits: &[Hit],
    ) -> Option<Self> {
        let full =
            |time, resets_at| Sighting { first: time, percent: 100, last: time, kind, resets_at };
        let its = || {
            seen.iter().filter(|it| it.kind == kind && it.sightings[0].first < now + CLOCK_SLACK)
        };
        let ends = its()
            .map(|it| it.end)
            .chain(older.iter().filter(|it| it.kind == kind).map(|it| it.end));
        let read_end = ends.filter(|end| *end > now - CALIBRATION_AGE).max();
        let mut sightings =
            Vec::from_iter(its().filter(|it| it.end > now).flat_map(|it| it.sightings.clone()));
        let hits = hits.iter().filter(|hit| hit.is(kind));
        let end = match kind {
            Kind::FiveHour => {
                let end = read_end.filter(|end| *end > now)?;
                let is_in_it = |hit: &&Hit| {
                    hit.reset(kind).map_or(hit.time >= end - kind.length(), |reset| reset > now)
                };
                sightings.extend(hits.filter(is_in_it).map(|hit| full(hit.time, end)));
                end
            }
            Kind::SevenDay => {
                // Only the newest notice counts, so a mark made by hand can be corrected.
                let notices = hits.filter_map(|hit| Some(full(hit.last_notice, hit.resets_at?)));
                let possible =
                    |it: &Sighting| (0..=kind.length() + HOUR).contains(&(it.resets_at - it.first));
                let notice = notices.filter(possible).max();
                sightings.extend(notice.filter(|it| it.resets_at > now));
                let noticed_end = notice.map(|it| it.resets_at);
                let open = [read_end, noticed_end].into_iter().flatten().find(|end| *end > now);
                let following = |end| now + kind.length() - (now - end) % kind.length();
                open.or(read_end.or(noticed_end).map(following))?
            }
        };
        sightings.retain(|it| it.first < now + CLOCK_SLACK);
        sightings.sort();
        Some(Self::new(now, end - kind.length(), end, &sightings))
    }

    /// An open five-hour window that no reading named is a block.
    fn of_block(now: Millis, blocks: &[Block]) -> Option<Self> {
        let Block { start, end, hit_time, .. } =
            *blocks.iter().rfind(|it| it.start <= now && now < it.end)?;
        let hit = hit_time.map(|time| Sighting {
            first: time,
            percent: 100,
            last: time,
            kind: Kind::FiveHour,
            resets_at: end,
        });
        Some(Self::new(now, start, end, hit.as_slice()))
    }

    fn new(now: Millis, start: Millis, end: Millis, sightings: &[Sighting]) -> Self {
        let reading = meter::standing(sightings).map(|standing| {
            let same = sightings.iter().filter(|it| it.percent == standing.percent);
            Sighting { last: same.fold(0, |last, it| last.max(it.last)), ..*standing }
        });
        let hour_ago = now - HOUR;
        let earlier =
            sightings.iter().enumerate().filter(|(nth, it)| *nth == 0 || it.first < hour_ago);
        let before = earlier.map(|(_, it)| it.percent).max().filter(|_| start < hour_ago);
        let recent_rise = reading.map_or(0, |it| (it.percent - before.unwrap_or(0)).max(0));
        Self { start, end, reading, recent_rise }
    }

    /// The moments from which [`forecast`] adds up value.
    pub(crate) fn cuts(&self) -> [Millis; 2] {
        [self.start, self.reading.map_or(self.start, |it| spend::after(it.first).max(self.start))]
    }
}

/// `None` unless the limit has an open window, was learned, or was read in the last four weeks.
///
/// The percentage is the official reading while less than a point has been tracked since. After
/// that it is the reading, if any, plus the points tracked since, and stops short of 100: only the
/// meter or a hit can say that nothing is left.
///
/// The five-hour pace is that of the last hour. The weekly pace is that of the week so far, since
/// nights and weekends belong to it.
pub(crate) fn forecast(
    kind: Kind,
    now: Millis,
    open: Option<Open>,
    (blocks, windows): (&[Block], &[Window]),
    spend: &[Spend],
) -> Option<Forecast> {
    let (since, until) = (now - CALIBRATION_AGE, now + CLOCK_SLACK);
    let blocks = if kind == Kind::FiveHour { blocks } else { &[] };
    let mut read = windows
        .iter()
        .filter(|it| it.kind == kind && it.last_seen >= since && it.first_seen < until);
    let steps =
        read.clone().flat_map(|it| &it.steps).filter(|it| it.start >= since && it.end < until);
    let calibration = calibrate(kind, &Vec::from_iter(steps.copied()));
    let (hits, open) =
        (blocks::samples(blocks, until), open.or_else(|| Open::of_block(now, blocks)));
    if open.is_none() && hits.is_empty() && read.next().is_none() {
        return None;
    }

    let (limit_basis, limit_usd, limit_samples, limit_time) = match (calibration.fit, hits.last()) {
        (Some(fit), _) => {
            ("calibrated", Some(fit.limit_usd), calibration.samples, Some(fit.newest_sample))
        }
        (None, Some((time, _))) => {
            ("learned", quantile(0.5, hits.iter().map(|it| it.1)), hits.len(), Some(*time))
        }
        (None, None) => ("none", None, 0, None),
    };
    let closed = Forecast {
        kind: kind.name().into(),
        basis: "none".into(),
        limit_usd,
        limit_basis: limit_basis.into(),
        limit_samples,
        limit_time,
        calibration: calibration.outcome.into(),
        calibration_samples: calibration.samples,
        unseen_share: calibration.fit.map(|fit| fit.unseen_share),
        unseen_usd: calibration.fit.map(|fit| fit.unseen_usd),
        ..Forecast::default()
    };
    let Some(open) = open else { return Some(closed) };

    let value_since = |from| spend::value(spend::between(spend, from, until));
    let ([tracked, unread], last_hour) =
        (open.cuts().map(value_since), value_since(open.start.max(now - HOUR)));
    let points = |usd: f64| limit_usd.map_or(0.0, |limit| usd * (100.0 / limit));
    let read_percent = open.reading.map_or(0.0, |it| it.percent as f64);
    let (basis, basis_time, used) = match open.reading {
        Some(it) if points(unread) < 1.0 || it.percent == 100 => {
            ("official", Some(it.last), Some(read_percent))
        }
        _ => {
            (limit_basis, limit_time, limit_usd.map(|_| (read_percent + points(unread)).min(99.0)))
        }
    };
    let hours = |length: Millis| length as f64 / HOUR as f64;
    let pace = used.map(|used| match kind {
        Kind::FiveHour => {
            points(last_hour).max(open.recent_rise as f64)
                / hours(now - open.start).clamp(1.0 / 6.0, 1.0)
        }
        Kind::SevenDay => used / hours(now - open.start).max(24.0),
    });
    let projected = used.zip(pace).map(|(used, pace)| used + pace * hours(open.end - now));
    let running_out = used.zip(pace).filter(|(used, _)| *used < 100.0 && projected > Some(100.0));
    Some(Forecast {
        window_start: Some(open.start),
        resets_at: Some(open.end),
        used_percent: used,
        basis: basis.into(),
        basis_time,
        official_percent: open.reading.map(|_| read_percent),
        official_time: open.reading.map(|it| it.last),
        tracked_usd: Some(tracked),
        last_hour_usd: Some(last_hour),
        unread_usd: Some(unread),
        left_usd: limit_usd.zip(used).map(|(limit, used)| limit * (100.0 - used) / 100.0),
        percent_per_hour: pace,
        projected_percent: projected,
        runs_out_at: running_out
            .map(|(used, pace)| now + 1000 * (3600.0 * (100.0 - used) / pace) as Millis),
        ..closed
    })
}
