//! Turns the notices that a limit was reached into hits.

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::meter::Kind;

/// Of one hit's notices, the first in this order names its session and machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Notice {
    pub kind: String,
    pub resets_at: Option<Millis>,
    pub time: Millis,
    pub session_id: String,
    pub machine_rank: u8,
    pub machine_received: u64,
    pub machine: String,
    pub manual: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hit {
    pub kind: String,
    pub time: Millis,
    pub resets_at: Option<Millis>,
    pub session_id: String,
    pub machine: String,
    /// The machine only holds a copy of the session, or did not say who it is.
    pub is_copy: bool,
    pub manual: bool,
    pub notices: u64,
    #[serde(skip)]
    pub last_notice: Millis,
}

impl Hit {
    /// The end of its window, if that is one of `kind` and can have held the hit.
    pub(crate) fn reset(&self, kind: Kind) -> Option<Millis> {
        self.resets_at.filter(|reset| self.is(kind) && kind.can_end_at(*reset, self.time))
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.kind == kind.name()
    }
}

/// In order of time. Notices that name the same limit and reset are one hit; so are those without
/// a reset within five hours of the first.
pub fn group(mut notices: Vec<Notice>) -> Vec<Hit> {
    notices.sort();
    let mut hits: Vec<Hit> = Vec::new();
    for Notice { kind, resets_at, time, session_id, machine_rank, machine, manual, .. } in notices {
        match hits.last_mut() {
            Some(hit)
                if (&hit.kind, hit.resets_at) == (&kind, resets_at)
                    && (resets_at.is_some() || time < hit.time + Kind::FiveHour.length()) =>
            {
                (hit.last_notice, hit.manual) = (time, hit.manual && manual);
                hit.notices += 1;
            }
            _ => {
                let (is_copy, notices, last_notice) = (machine_rank > 0, 1, time);
                #[rustfmt::skip]
                hits.push(Hit { kind, time, resets_at, session_id, machine, is_copy, manual, notices, last_notice });
            }
        }
    }
    hits.sort_by_key(|hit| hit.time);
    hits
}

#[cfg(test)]
pub(crate) fn notice(kind: Kind, time: Millis, resets_at: Option<Millis>) -> Notice {
    Notice { kind: kind.name().into(), time, resets_at, ..Notice::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HOUR;

    #[test]
    fn notices_are_one_hit_by_their_reset_or_else_within_five_hours() {
        let at = |hours, reset| notice(Kind::FiveHour, hours * HOUR, reset);
        let named = [at(30, Some(31 * HOUR)), Notice { manual: true, ..at(20, Some(31 * HOUR)) }];
        let hits =
            group([0, 4, 5, 9].map(|hours| at(hours, None)).into_iter().chain(named).collect());
        let found =
            Vec::from_iter(hits.iter().map(|hit| (hit.time / HOUR, hit.notices, hit.manual)));
        assert_eq!(found, [(0, 2, false), (5, 2, false), (20, 2, false)]);
        assert_eq!(hits[2].reset(Kind::FiveHour), None, "eleven hours are too long");
    }
}
