//! What 100% of the meter is worth, from the value that was tracked while it rose.

use crate::meter::{Kind, Step};
use crate::{DAY, LEAST_USD, Millis, last, quantile};

/// How far back calibration looks.
pub(crate) const CALIBRATION_AGE: Millis = 28 * DAY;
/// Only the newest count, so that a smaller limit shows within days.
const MOST_SAMPLES: usize = 60;
const FEWEST_SAMPLES: usize = 8;
const FEWEST_AGREEING: usize = 6;
/// So many samples in a row, each so many times nearly all before them, show a bigger plan.
const GROWN_SAMPLES: usize = 3;
const GROWN: f64 = 1.6;

pub(crate) struct Calibration {
    /// `calibrated`, `too_few_samples` or `unclear`.
    pub(crate) outcome: &'static str,
    pub(crate) samples: usize,
    pub(crate) fit: Option<Fit>,
    /// When the samples show that the plan grew. None from before counts.
    pub(crate) grown_at: Option<Millis>,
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
    let all = Vec::from_iter(usable.iter().map(|it| 100.0 * it.value_usd / it.points as f64));
    let grown = last_growth(&all);
    let grown_at = grown.map(|first| usable[first].start);
    let mut samples = last(MOST_SAMPLES, &all[grown.unwrap_or(0)..]).to_vec();
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    // Some figure is then better than none, since the old one is known to be wrong.
    let (fewest, fewest_agreeing) =
        grown.map_or((FEWEST_SAMPLES, FEWEST_AGREEING), |_| (GROWN_SAMPLES, GROWN_SAMPLES));
    if count < fewest {
        return Calibration { outcome: "too_few_samples", samples: count, fit: None, grown_at };
    }

    let (mut limit_usd, mut agreeing) = (samples[7 * count / 10], 0);
    for _ in 0..2 {
        let near = samples.iter().filter(|sample| (0.8..=1.25).contains(&(*sample / limit_usd)));
        (agreeing, limit_usd) =
            (near.clone().count(), near.clone().sum::<f64>() / near.count() as f64);
    }
    if agreeing < fewest_agreeing || agreeing * 10 < count * 3 {
        return Calibration { outcome: "unclear", samples: count, fit: None, grown_at };
    }
    let steps = Vec::from_iter(steps.iter().filter(|it| Some(it.start) >= grown_at));
    let tracked: f64 = steps.iter().map(|step| step.value_usd).sum();
    let points: i64 = steps.iter().map(|step| step.points).sum();
    let unseen_usd = (points as f64 / 100.0 * limit_usd - tracked).max(0.0);
    let (newest_sample, unseen_share) =
        (usable[usable.len() - 1].end, unseen_usd / (unseen_usd + tracked));
    let fit = Some(Fit { limit_usd, newest_sample, unseen_usd, unseen_share });
    Calibration { outcome: "calibrated", samples: count, fit, grown_at }
}

/// The first sample of the newest plan, if there was a smaller one before it.
fn last_growth(samples: &[f64]) -> Option<usize> {
    let mut first = 0;
    for (index, run) in samples.windows(GROWN_SAMPLES).enumerate() {
        let before = last(MOST_SAMPLES, &samples[first..index]);
        let is_above = |usual: f64| run.iter().all(|sample| *sample > GROWN * usual);
        // The first test spares most of the sorting.
        if before.len() >= FEWEST_AGREEING
            && is_above(last(FEWEST_AGREEING, before).iter().copied().fold(f64::INFINITY, f64::min))
            && quantile(0.9, before.iter().copied()).is_some_and(is_above)
        {
            first = index;
        }
    }
    (first > 0).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl IntoIterator<Item = f64>) -> Calibration {
        let step = |(end, value_usd)| Step { start: end - 1, end, points: 10, value_usd };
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
    fn three_samples_show_a_bigger_plan_and_one_does_not() {
        let limit = |newer: &[f64]| {
            of([&[10.0; 30], newer].concat()).fit.map(|it| (it.limit_usd, it.unseen_usd))
        };
        assert_eq!(limit(&[40.0, 10.0, 40.0]), Some((100.0, 0.0)));
        assert_eq!(limit(&[40.0; 3]), Some((400.0, 0.0)));
    }

    #[test]
    fn a_new_plan_replaces_the_old() {
        let calibration = of([[40.0; 60], [10.0; 60]].concat());
        assert_eq!((calibration.samples, calibration.fit.unwrap().limit_usd), (60, 100.0));
    }
}
