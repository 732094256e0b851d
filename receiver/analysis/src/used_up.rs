//! When a plan was used up, so that whatever was served then was paid for in some other way.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::meter::Kind;
use crate::{DAY, MINUTE, Millis, codex};

/// A reply that was under way at a hit can still bring a lower figure, but not a far lower one.
const IN_FLIGHT: Millis = 2 * MINUTE;
const FAR_LOWER: i64 = 60;

/// A hit, or one session's readings of one figure.
#[derive(Debug, Clone, Deserialize)]
pub struct Mark {
    pub account: String,
    pub kind: String,
    pub resets_at: Millis,
    pub percent: i64,
    pub first: Millis,
    pub last: Millis,
    pub is_codex: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub account: String,
    /// A word in the names of the models that the limit is for, or nothing for all.
    pub model: String,
    pub since: Millis,
    pub until: Millis,
    pub resets_at: Millis,
}

impl Mark {
    /// The meter that shows its limit, if any, and the models that the limit is for.
    fn limit(&self) -> Option<(Option<Kind>, &str)> {
        let is_soon = Kind::FiveHour.can_end_at(self.resets_at, self.first);
        match self.kind.as_str() {
            _ if !(0..=8 * DAY).contains(&(self.resets_at - self.first)) => None,
            "five_hour" | "unknown" if is_soon => Some((Some(Kind::FiveHour), "")),
            "seven_day" | "unknown" => Some((Some(Kind::SevenDay), "")),
            "seven_day_overage_included" => Some((None, "fable")),
            "seven_day_opus" | "seven_day_sonnet" | "seven_day_fable" => {
                Some((None, self.kind.rsplit('_').next()?))
            }
            _ => None,
        }
    }
}

/// A plan is used up from a hit or a reading of 100%, which are the `full` marks, until its reset.
/// If one of the `lower` readings first comes before then, the limit was lifted instead, at some
/// time after it was last seen to be full.
pub fn spans(full: &[Mark], lower: &[Mark]) -> Vec<Span> {
    let mut full = full.to_vec();
    codex::align_marks(&mut full);
    let mut windows = BTreeMap::<_, Vec<Millis>>::new();
    for mark in &full {
        if let Some(limit) = mark.limit() {
            let times = [mark.first, mark.last.min(mark.resets_at)];
            windows.entry((&mark.account, limit, mark.resets_at)).or_default().extend(times);
        }
    }
    let mut spans = Vec::new();
    for ((account, (meter, model), resets_at), mut times) in windows {
        times.sort_unstable();
        let is_its = |it: &&Mark| {
            it.account == *account && meter.is_some_and(|meter| meter.name() == it.kind)
        };
        let lower = Vec::from_iter(lower.iter().filter(is_its));
        let is_lifted = |after: Millis, before| {
            let wait = |it: &Mark| if it.percent < FAR_LOWER { 1 } else { IN_FLIGHT };
            lower.iter().any(|it| (after + wait(it)..before).contains(&it.first))
        };
        for run in times.chunk_by(|a, b| !is_lifted(*a, *b)) {
            let (since, last) = (run[0], run[run.len() - 1]);
            let until = if is_lifted(last, resets_at - IN_FLIGHT) { last } else { resets_at };
            let (account, model) = (account.clone(), model.to_owned());
            spans.extend((since < until).then_some(Span {
                account,
                model,
                since,
                until,
                resets_at,
            }));
        }
    }
    spans.sort();
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(kind: &str, minutes: &[i64]) -> Vec<Mark> {
        let mark = |minute: &i64| {
            let (first, last) = (minute * MINUTE, minute * MINUTE);
            Mark {
                account: "a".into(),
                kind: kind.into(),
                resets_at: 300 * MINUTE,
                percent: 95,
                first,
                last,
                is_codex: false,
            }
        };
        minutes.iter().map(mark).collect()
    }

    fn minutes(kind: &str, full: &[i64], lower: &[i64]) -> Vec<(String, i64, i64)> {
        let spans = spans(&marks(kind, full), &marks("five_hour", lower));
        spans.into_iter().map(|it| (it.model, it.since / MINUTE, it.until / MINUTE)).collect()
    }

    #[test]
    fn a_plan_is_used_up_until_its_reset_unless_the_limit_is_lifted() {
        assert_eq!(minutes("five_hour", &[60], &[50, 61, 310]), [("".into(), 60, 300)]);
        assert_eq!(minutes("five_hour", &[60], &[90]), []);
        assert_eq!(
            minutes("five_hour", &[60, 80, 200], &[90]),
            [("".into(), 60, 80), ("".into(), 200, 300)]
        );
        assert_eq!(minutes("seven_day_opus", &[60], &[90]), [("opus".into(), 60, 300)]);
        assert_eq!(minutes("overage", &[60], &[]), []);
        let cleared = Mark { percent: 3, ..marks("five_hour", &[61]).remove(0) };
        assert_eq!(spans(&marks("five_hour", &[60]), &[cleared]), []);
    }
}
