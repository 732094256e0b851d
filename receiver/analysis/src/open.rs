//! The window that is open now, and what the meter and the hits say of it.

use crate::blocks::Block;
use crate::calibration::CALIBRATION_AGE;
use crate::course::Course;
use crate::hits::Hit;
use crate::meter::{self, Kind, Seen, Sighting, Window};
use crate::{CLOCK_SLACK, HOUR, Millis, spend};

#[derive(Debug, Clone)]
pub(crate) struct Open {
    pub(crate) start: Millis,
    pub(crate) end: Millis,
    pub(crate) course: Course,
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
        // A meter that is cleared may get a new reset, which leaves the old window behind.
        let newest =
            seen.iter().rfind(|it| it.kind == kind && it.sightings[0].first < now + CLOCK_SLACK);
        let ends = older.iter().filter(|it| it.kind == kind).map(|it| it.end);
        let read_end =
            ends.chain(newest.map(|it| it.end)).filter(|end| *end > now - CALIBRATION_AGE).max();
        let mut sightings =
            newest.filter(|it| it.end > now).map_or(Vec::new(), |it| it.sightings.clone());
        let hits = hits.iter().filter(|hit| hit.is(kind));
        let end = match kind {
            Kind::FiveHour => {
                let end = read_end.filter(|end| *end > now)?;
                let hits = hits.filter(|hit| hit.reset(kind).is_none_or(|reset| reset > now));
                let notices = hits.flat_map(|hit| {
                    [hit.time, hit.last_notice].map(|time| full(hit, time, kind, end))
                });
                sightings.extend(notices.filter(|it| it.first >= end - kind.length()));
                end
            }
            Kind::SevenDay => {
                let notice = newest_weekly_notice(hits, None);
                let noticed_end = notice.map(|it| it.resets_at);
                let open = [read_end, noticed_end].into_iter().flatten().find(|end| *end > now);
                let following = |end| now + kind.length() - (now - end) % kind.length();
                let end = open.or(read_end.or(noticed_end).map(following))?;
                let is_in_it =
                    |it: &Sighting| it.resets_at > now && it.first >= end - kind.length() - HOUR;
                sightings.extend(notice.filter(is_in_it));
                end
            }
        };
        sightings.retain(|it| it.first < now + CLOCK_SLACK);
        sightings.sort();
        Some(Self { start: end - kind.length(), end, course: Course::of(&sightings) })
    }

    /// An open five-hour window that no reading named is a block.
    pub(crate) fn of_block(now: Millis, blocks: &[Block]) -> Option<Self> {
        let Block { start, end, hit_time, .. } =
            *blocks.iter().rfind(|it| it.start <= now && now < it.end)?;
        let hit = hit_time.map(|time| meter::sighting(Kind::FiveHour, time, 100, end));
        Some(Self { start, end, course: Course::of(hit.as_slice()) })
    }

    /// The week of one model's limit, called `name`. The meter does not show it, so it is known only
    /// from a hit to its reset. A hit that names none ends with the account's `week`, and a
    /// clearing of that lifts it.
    pub(crate) fn of_model(
        name: &str,
        now: Millis,
        hits: &[Hit],
        week: Option<&Self>,
    ) -> Option<Self> {
        let notice = newest_weekly_notice(hits.iter().filter(|hit| hit.kind == name), week)?;
        let is_lifted = week.is_some_and(|week| {
            let began_since = week.start > notice.first + HOUR && week.course.standing().is_some();
            began_since || week.course.clearings().any(|it| it.first > notice.first)
        });
        let (end, course) = (notice.resets_at, Course::of(&[notice]));
        (end > now && notice.first < now + CLOCK_SLACK && !is_lifted).then(|| Self {
            start: end - Kind::SevenDay.length(),
            end,
            course,
        })
    }

    /// The start, or the meter's last clearing, as (time, percentage).
    pub(crate) fn origin(&self) -> (Millis, i64) {
        self.course.clearings().last().map_or((self.start, 0), |it| self.mark(&it))
    }

    /// The cut that follows a sighting, and its percentage.
    pub(crate) fn mark(&self, sighting: &Sighting) -> (Millis, i64) {
        (spend::after(sighting.first).max(self.start), sighting.percent)
    }

    /// The moments from which a forecast adds up value.
    pub(crate) fn cuts(&self) -> impl Iterator<Item = Millis> {
        let ends = [self.course.latest().first(), self.course.latest().last()];
        ends.into_iter().flatten().map(|it| self.mark(it).0).chain([self.start, self.origin().0])
    }
}

/// A notice of `hit`, as a sighting of a full meter.
fn full(hit: &Hit, time: Millis, kind: Kind, resets_at: Millis) -> Sighting {
    let (session, replied) = (meter::session_hash(&hit.session_id), Some(time));
    Sighting { session, replied, ..meter::sighting(kind, time, 100, resets_at) }
}

/// Only the newest counts, so a mark made by hand can be corrected.
fn newest_weekly_notice<'a>(
    hits: impl Iterator<Item = &'a Hit>,
    week: Option<&Open>,
) -> Option<Sighting> {
    let kind = Kind::SevenDay;
    let notice = |hit: &Hit| {
        let reset = hit.resets_at.or(week.map(|it| it.end))?;
        let slack = hit.resets_at.map_or(0, |_| HOUR);
        (0..=kind.length() + slack)
            .contains(&(reset - hit.last_notice))
            .then(|| full(hit, hit.last_notice, kind, reset))
    };
    hits.filter_map(notice).max()
}
