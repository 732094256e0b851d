//! What 100% of the meter is worth, from the value that was tracked while it rose.

use crate::meter::{Kind, Step};
use crate::{LEAST_USD, Millis, last};

/// Only the newest count, so that a change of plan shows within days.
const MOST_SAMPLES: usize = 60;
const FEWEST_SAMPLES: usize = 8;

pub(crate) struct Calibration {
    /// `calibrated`, `too_few_samples` or `unclear`.
    pub(crate) outcome: &'static str,
    pub(crate) samples: usize,
    pub(crate) fit: Option<Fit>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Fit {
    pub(crate) limit_usd: f64,
    pub(crate) newest_sample: Millis,
    /// The part of the meter's rise that nothing tracked explains.
    pub(crate) unseen_usd: f64,
    pub(crate) unseen_share: f64,
}

/// `steps` are oldest first.
///
/// Untracked use makes a sample too low and never too high, while rounding and late readings
/// scatter it both ways. So the search starts at the 70th percentile, and twice takes the mean of
/// the samples near it. There is no limit unless enough of them are.
pub(crate) fn calibrate(kind: Kind, steps: &[Step]) -> Calibration {
    let least_points = [6, 2][kind as usize];
    let usable = steps.iter().filter(|it| it.value_usd > LEAST_USD && it.points >= least_points);
    let usable = Vec::from_iter(usable);
    let newest = last(MOST_SAMPLES, &usable);
    let mut samples =
        Vec::from_iter(newest.iter().map(|it| 100.0 * it.value_usd / it.points as f64));
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    if count < FEWEST_SAMPLES {
        return Calibration { outcome: "too_few_samples", samples: count, fit: None };
    }

    let (mut limit_usd, mut agreeing) = (samples[7 * count / 10], 0);
    for _ in 0..2 {
        let near = samples.iter().filter(|sample| (0.8..=1.25).contains(&(*sample / limit_usd)));
        (agreeing, limit_usd) =
            (near.clone().count(), near.clone().sum::<f64>() / near.count() as f64);
    }
    if agreeing < 6 || agreeing * 10 < count * 3 {
        return Calibration { outcome: "unclear", samples: count, fit: None };
    }
    let tracked: f64 = steps.iter().map(|step| step.value_usd).sum();
    let points: i64 = steps.iter().map(|step| step.points).sum();
    let unseen_usd = (points as f64 / 100.0 * limit_usd - tracked).max(0.0);
    let (newest_sample, unseen_share) =
        (newest[count - 1].end, unseen_usd / (unseen_usd + tracked));
    let fit = Some(Fit { limit_usd, newest_sample, unseen_usd, unseen_share });
    Calibration { outcome: "calibrated", samples: count, fit }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = f64>) -> Calibration {
        let step = |(end, value_usd)| Step { start: 0, end, points: 10, value_usd };
        calibrate(Kind::FiveHour, &Vec::from_iter((1..).zip(values).map(step)))
    }

    #[test]
    fn untracked_use_is_found_and_does_not_lower_the_limit() {
        let fit = of([10.0, 2.0, 10.0, 10.0, 0.0, 10.0, 3.0, 10.0, 10.0, 10.0]).fit;
        let expected =
            Fit { limit_usd: 100.0, newest_sample: 10, unseen_usd: 25.0, unseen_share: 0.25 };
        assert_eq!(fit, Some(expected));
    }

    #[test]
    fn there_is_no_limit_from_few_or_scattered_samples() {
        assert_eq!(of([10.0; 7]).outcome, "too_few_samples");
        assert_eq!(of((1..=9).map(|power| 1.3_f64.powi(power))).outcome, "unclear");
    }

    #[test]
    fn a_new_plan_replaces_the_old() {
        let calibration = of([[40.0; 60], [10.0; 60]].concat());
        assert_eq!((calibration.samples, calibration.fit.unwrap().limit_usd), (60, 100.0));
    }
}
