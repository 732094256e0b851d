//! What 100% of a limit is worth, on the plan that the account has now.

use crate::blocks::{self, Block};
use crate::calibration::{CALIBRATION_AGE, Calibration, calibrate};
use crate::meter::{Kind, Step, Window};
use crate::{CLOCK_SLACK, Millis, quantile};

/// Readings are whole numbers, and can be a call behind.
const READING_SLACK: i64 = 5;

pub(crate) struct Worth {
    pub(crate) limit: Option<Limit>,
    pub(crate) calibration: Calibration,
}

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    /// `calibrated` or `learned`.
    pub(crate) basis: &'static str,
    pub(crate) usd: f64,
    pub(crate) samples: usize,
    /// Of the newest sample.
    pub(crate) time: Millis,
}

/// The least that a limit can be worth, if `usd` moved its meter by `points`.
pub(crate) fn least_limit(usd: f64, points: i64) -> f64 {
    100.0 * usd / (points + READING_SLACK) as f64
}

/// From the evidence since `plan_since`. Untracked use makes a limit look smaller and never larger,
/// so one is dropped once far more is known to fit: the plan has grown. `least_now` is what the open
/// window shows of that.
pub(crate) fn worth(
    kind: Kind,
    (plan_since, now): (Millis, Millis),
    (blocks, windows): (&[Block], &[Window]),
    least_now: f64,
) -> Worth {
    let (since, until) = (plan_since.max(now - CALIBRATION_AGE), now + CLOCK_SLACK);
    let windows = windows.iter().filter(|it| it.kind == kind && it.first_seen < until);
    let steps =
        windows.clone().flat_map(|it| &it.steps).filter(|it| it.start >= since && it.end < until);
    let mut calibration = calibrate(kind, &Vec::from_iter(steps.copied()));

    let is_outgrown = |usd: f64, time: Millis| {
        let metered = windows.clone().filter(|it| it.end > time).map(|window| {
            let steps = || window.steps.iter().filter(|it: &&Step| it.end >= time);
            least_limit(steps().map(|it| it.value_usd).sum(), steps().map(|it| it.points).sum())
        });
        metered.chain([least_now]).any(|least| least > blocks::OUTGROWN * usd)
            || blocks.iter().any(|it| it.end > time && it.start < until && it.outgrows(usd))
    };
    if calibration.fit.is_some_and(|fit| is_outgrown(fit.limit_usd, fit.newest_sample)) {
        calibration = Calibration { grown_at: calibration.grown_at, ..calibrate(kind, &[]) };
    }
    let calibrated = calibration.fit.map(|fit| Limit {
        basis: "calibrated",
        usd: fit.limit_usd,
        samples: calibration.samples,
        time: fit.newest_sample,
    });
    let learned = || {
        let hits = blocks::samples(blocks, calibration.grown_at.unwrap_or(plan_since), until);
        let of_hits = |share| quantile(share, hits.iter().map(|(_, usd)| *usd));
        let (time, usd, most) = (hits.last()?.0, of_hits(0.5)?, of_hits(1.0)?);
        (!is_outgrown(most, time)).then_some(Limit {
            basis: "learned",
            usd,
            samples: hits.len(),
            time,
        })
    };
    Worth { limit: calibrated.or_else(learned), calibration }
}
