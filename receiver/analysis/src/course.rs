//! The course of one window's meter, from the readings of sessions that may be idle.
//!
//! The meter only rises, unless it is cleared early or the plan grows. A session shows the figure of
//! its last reply, however old. So a lower figure counts only if that reply is known to be new.

use std::collections::HashMap;

use crate::meter::Sighting;
use crate::{MINUTE, Millis};

/// A reply has the figure of when it began, and may take this long.
const LONGEST_REPLY: Millis = 10 * MINUTE;
/// Rounding cannot explain a fall of so many points.
const LEAST_FALL: i64 = 2;
/// After a fall, a figure of unknown age that is further above the meter is taken to be from before.
const LONGEST_STEP: i64 = 10;

/// Each stretch but the first begins with a fall, and has the sightings that then raised the meter.
#[derive(Debug, Clone, Default)]
pub(crate) struct Course {
    pub(crate) stretches: Vec<Vec<Sighting>>,
}

impl Course {
    /// `sightings` are in order of time.
    pub(crate) fn of(sightings: &[Sighting]) -> Self {
        let (mut course, mut latest) = (Self::default(), HashMap::new());
        for sighting in sightings {
            course.add(*sighting, latest.insert(sighting.session, sighting));
        }
        course
    }

    /// `before` is what the same session saw last.
    fn add(&mut self, it: Sighting, before: Option<&Sighting>) {
        let has_fallen = self.stretches.len() > 1;
        let Some(stretch) = self.stretches.last_mut() else { return self.stretches.push(vec![it]) };
        let moved = before.filter(|before| before.percent != it.percent);
        let moved =
            moved.map(|before| if it.percent < before.percent { it.first } else { before.last });
        // The figure is no older than this.
        let true_at = it.replied.max(moved);

        let (began, newest) = (stretch[0].first, stretch.len() - 1);
        let standing = &mut stretch[newest];
        if it.percent == standing.percent {
            standing.last = standing.last.max(it.last);
        } else if it.percent > standing.percent {
            if !has_fallen
                || true_at >= Some(began)
                || it.percent <= standing.percent + LONGEST_STEP
            {
                stretch.push(it);
            }
        } else {
            let was_higher = |earlier: &Sighting| {
                earlier.percent >= it.percent + LEAST_FALL
                    && Some(earlier.first + LONGEST_REPLY) <= true_at
            };
            let has_halved = before.is_some_and(|before| {
                before.first >= began
                    && before.percent >= (2 * it.percent).max(it.percent + LONGEST_STEP)
            });
            if has_halved || stretch.iter().any(was_higher) {
                self.stretches.push(vec![it]);
            }
        }
    }

    /// Since the last fall.
    pub(crate) fn latest(&self) -> &[Sighting] {
        self.stretches.last().map_or(&[], Vec::as_slice)
    }

    /// The figure that stands, with the last time that anyone saw it.
    pub(crate) fn standing(&self) -> Option<Sighting> {
        self.latest().last().copied()
    }

    /// The first sighting after each fall of a quarter or more.
    pub(crate) fn clearings(&self) -> impl Iterator<Item = Sighting> {
        self.stretches.windows(2).filter_map(|pair| {
            (4 * pair[1][0].percent <= 3 * pair[0].last()?.percent).then_some(pair[1][0])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HOUR;
    use crate::meter::{Kind, sighting};

    fn read(minute: i64, session: u64, percent: i64) -> Sighting {
        Sighting { session, ..sighting(Kind::FiveHour, minute * MINUTE, percent, 5 * HOUR) }
    }

    /// What stands after each.
    fn standing(sightings: &[Sighting]) -> Vec<i64> {
        let after = |count| Course::of(&sightings[..count]).standing().unwrap().percent;
        (1..=sightings.len()).map(after).collect()
    }

    #[test]
    fn no_number_of_idle_sessions_lowers_the_meter() {
        let idle =
            (2..9).map(|nth| Sighting { replied: Some(0), ..read(20 * nth, nth as u64, nth) });
        assert_eq!(standing(&Vec::from_iter([read(5, 1, 58)].into_iter().chain(idle))), [58; 8]);
    }

    #[test]
    fn a_slow_reply_does_not_lower_it() {
        let slow = Sighting { replied: Some(25 * MINUTE), ..read(25, 2, 31) };
        assert_eq!(
            standing(&[read(1, 2, 30), read(20, 1, 50), read(22, 1, 44), slow]),
            [30, 50, 50, 50]
        );
    }

    #[test]
    fn a_fall_counts_once_a_session_is_known_to_have_had_a_reply() {
        assert_eq!(standing(&[read(1, 1, 58), read(2, 1, 0)]), [58, 0]);
        assert_eq!(standing(&[read(1, 1, 4), read(30, 1, 0)]), [4, 0]);
        assert_eq!(standing(&[read(1, 1, 58), read(30, 2, 0), read(40, 2, 1)]), [58, 58, 1]);
        let working = Sighting { replied: Some(30 * MINUTE), ..read(30, 2, 0) };
        assert_eq!(standing(&[read(1, 1, 58), working]), [58, 0]);
    }

    #[test]
    fn a_figure_from_before_a_fall_does_not_undo_it() {
        let sightings =
            [read(1, 1, 58), read(30, 1, 0), read(31, 2, 57), read(40, 3, 4), read(50, 1, 30)];
        assert_eq!(standing(&sightings), [58, 0, 0, 4, 30]);
    }
}
