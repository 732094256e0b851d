//! When the guard steps in, and what it says.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use tokenledger_proto::forecast::Forecast;
use tokenledger_proto::wording::{limit_name, printable, short_duration, usd};

use super::settings::{Budget, Settings};

/// A reset that is only estimated moves when the official meter is read. That of the next window is
/// at least five hours later.
const SAME_WINDOW_SECONDS: u64 = 2 * 3600;

/// What a yes allows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Consent {
    UpToUsd(f64),
    UntilReset { window: String, second: i64 },
}

pub(super) struct Concern {
    fact: String,
    /// The one that brought it up.
    setting: &'static str,
    pub(super) consent: Consent,
}

pub(super) struct Standing<'a> {
    pub(super) limits: Vec<Forecast>,
    pub(super) session_usd: Option<f64>,
    pub(super) model: &'a str,
    /// In Unix seconds.
    pub(super) now: i64,
}

impl Standing<'_> {
    /// Those that the person has not yet said yes to.
    pub(super) fn concerns(&self, settings: &Settings, consents: &[Consent]) -> Vec<Concern> {
        let is_settled = |limit: &Forecast| {
            consents.iter().any(|consent| {
                matches!(consent, Consent::UntilReset { window, second }
                    if *window == limit.window && second.abs_diff(limit.resets_second) < SAME_WINDOW_SECONDS)
            })
        };
        let limits = self.limits.iter().filter(|limit| self.is_under(limit) && !is_settled(limit));
        let limits = limits.filter_map(|limit| self.near_limit(limit, settings));
        self.over_budget(settings, consents).into_iter().chain(limits).collect()
    }

    fn over_budget(&self, settings: &Settings, consents: &[Consent]) -> Option<Concern> {
        let (value, Budget(budget)) = self.session_usd.zip(settings.session_budget_usd)?;
        let is_allowed = |it: &Consent| matches!(it, Consent::UpToUsd(most) if value < *most);
        (value >= budget && !consents.iter().any(is_allowed)).then(|| Concern {
            fact: format!("This session has used {} of its {} budget.", usd(value), usd(budget)),
            setting: "session_budget_usd",
            consent: Consent::UpToUsd(value + budget),
        })
    }

    /// One model's limit does not hold up another model.
    fn is_under(&self, limit: &Forecast) -> bool {
        let family =
            ["seven_day_", "five_hour_"].iter().find_map(|it| limit.window.strip_prefix(it));
        limit.resets_second > self.now
            && family.is_none_or(|it| self.model.to_lowercase().contains(it))
    }

    fn near_limit(&self, limit: &Forecast, settings: &Settings) -> Option<Concern> {
        let from_now = |second: i64| SignedDuration::from_secs(second.saturating_sub(self.now));
        let runs_out = limit.runs_out_second.filter(|_| limit.used_percent < 100.0).map(from_now);
        let soon = SignedDuration::from_mins(settings.runs_out_minutes.into());
        let setting = if settings.limit_percent.is_reached_by(limit.used_percent) {
            "limit_percent"
        } else if !soon.is_zero() && runs_out.is_some_and(|left| left <= soon) {
            "runs_out_minutes"
        } else {
            return None;
        };
        let pace =
            runs_out.map(|left| format!(" At this pace it runs out in {}.", short_duration(left)));
        let fact = format!(
            "The {} limit is {}% used, and resets in {}.{}",
            printable(&limit_name(&limit.window)),
            limit.used_percent.floor(),
            short_duration(from_now(limit.resets_second)),
            pace.unwrap_or_default(),
        );
        let consent =
            Consent::UntilReset { window: limit.window.clone(), second: limit.resets_second };
        Some(Concern { fact, setting, consent })
    }
}

pub(super) fn question(concerns: &[Concern]) -> String {
    let until = joined(concerns, " or ", |concern| match concern.consent {
        Consent::UpToUsd(most) => format!("it has used {}", usd(most)),
        Consent::UntilReset { .. } => "the limit resets".into(),
    });
    explain(concerns, &format!("Yes lets the session go on until {until}."))
}

pub(super) fn refusal(concerns: &[Concern]) -> String {
    explain(concerns, "Nobody is here to ask, so the call was not made.")
}

fn explain(concerns: &[Concern], outcome: &str) -> String {
    let facts = joined(concerns, " ", |concern| concern.fact.clone());
    let commands = joined(concerns, " and ", |concern| {
        format!("`tokenledger config set guard.{} N`", concern.setting)
    });
    format!("tokenledger: {facts} {outcome} The user can change this with {commands}.")
}

fn joined(concerns: &[Concern], separator: &str, text: impl Fn(&Concern) -> String) -> String {
    let mut texts = Vec::from_iter(concerns.iter().map(text));
    texts.dedup();
    texts.join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_790_000_000;

    /// Times are in minutes from now.
    fn limit(window: &str, used_percent: f64, resets: i64, runs_out: Option<i64>) -> Forecast {
        Forecast {
            window: window.into(),
            used_percent,
            resets_second: NOW + 60 * resets,
            runs_out_second: runs_out.map(|minutes| NOW + 60 * minutes),
            ..Forecast::default()
        }
    }

    fn concerns(settings: &str, usd: f64, limit: Forecast, consents: &[Consent]) -> Vec<Concern> {
        let standing = Standing {
            limits: vec![limit],
            session_usd: Some(usd),
            model: "claude-opus-5",
            now: NOW,
        };
        standing.concerns(&toml::from_str(settings).unwrap(), consents)
    }

    #[test]
    fn with_no_settings_only_a_limit_that_is_near_is_a_concern() {
        let asks = |settings, limit| !concerns(settings, 1e6, limit, &[]).is_empty();
        assert!(!asks("", limit("five_hour", 94.9, 60, Some(11))));
        assert!(asks("", limit("five_hour", 95.0, 60, None)));
        assert!(asks("", limit("seven_day", 60.0, 600, Some(10))));
        assert!(!asks("", limit("five_hour", 100.0, 0, Some(-5))), "it has reset");
        assert!(asks("", limit("seven_day_opus", 99.0, 60, None)));
        assert!(!asks("", limit("seven_day_sonnet", 99.0, 60, None)));
        let off = "limit_percent = 0\nruns_out_minutes = 0";
        assert!(!asks(off, limit("five_hour", 99.0, 60, Some(-1))));
    }

    #[test]
    fn a_yes_lasts_for_one_more_budget_and_for_one_window() {
        let budget = "session_budget_usd = 10";
        let near = |resets| limit("five_hour", 96.7, resets, Some(8));
        let first = concerns(budget, 12.5, near(130), &[]);
        assert_eq!(
            question(&first),
            "tokenledger: This session has used $12.50 of its $10.00 budget. The five-hour limit is \
             96% used, and resets in 2h10m. At this pace it runs out in 8m. Yes lets the session go on \
             until it has used $22.50 or the limit resets. The user can change this with `tokenledger \
             config set guard.session_budget_usd N` and `tokenledger config set guard.limit_percent N`."
        );
        let yes = Vec::from_iter(first.into_iter().map(|concern| concern.consent));
        let left = |settings, usd, limit| {
            Vec::from_iter(concerns(settings, usd, limit, &yes).iter().map(|it| it.setting))
        };
        assert!(left(budget, 22.4, near(100)).is_empty());
        assert_eq!(left(budget, 22.5, near(130)), ["session_budget_usd"]);
        assert!(left("session_budget_usd = 50", 49.0, near(130)).is_empty());
        assert_eq!(left(budget, 13.0, near(430)), ["limit_percent"]);
        assert_eq!(left(budget, 13.0, limit("seven_day", 97.0, 130, None)), ["limit_percent"]);
    }
}
