//! A limit's status, in sentences.

use jiff::Timestamp;
use tokenledger_proto::wording::{about_usd, counted, limit_name, percent, short_duration, usd};
use tokenledger_query::Time;
use tokenledger_query::limits::LimitStatus;

use super::labels::Labels;
use crate::terminal::cell::or_dash;
use crate::terminal::page::Fact;

pub const GET_READINGS: &str = "Run `tokenledger setup --statusline` to record the official meter.";
const GET_CODEX_READINGS: &str =
    "Codex keeps its meter in its files, which are read with its usage.";

/// What is left, how that is known, and what the ledger does not see.
pub fn facts(limit: &LimitStatus, labels: &Labels) -> Vec<Fact> {
    let mut facts = vec![headline(limit, labels), ("Basis", basis(limit) + &worth(limit))];
    facts.extend(unseen(limit).map(|text| ("Unseen", text)));
    facts
}

fn headline(limit: &LimitStatus, labels: &Labels) -> Fact {
    let whose = labels.prefix(&limit.account);
    let label = match limit.window.as_str() {
        "five_hour" => "Five-hour",
        "seven_day" => "Weekly",
        "seven_day_opus" => "Opus weekly",
        "seven_day_sonnet" => "Sonnet weekly",
        "seven_day_fable" => "Fable weekly",
        other => return ("Limit", format!("{whose}{}: {}", limit_name(other), outlook(limit))),
    };
    (label, whose + &outlook(limit))
}

/// What is left, and on what basis, in one fact.
pub fn brief(limit: &LimitStatus, labels: &Labels) -> Fact {
    let (label, outlook) = headline(limit, labels);
    if limit.used_percent.is_none() {
        return (label, outlook);
    }
    (label, format!("{outlook} Basis: {}, {}.", limit.basis, ago(limit.basis_time)))
}

fn outlook(limit: &LimitStatus) -> String {
    let clock = |time: Time| {
        time.format(if limit.window.starts_with("five_hour") { "%R" } else { "%R on %A" })
    };
    let Some(reset) = limit.resets_at.map(clock) else {
        return "No window is open. The next request starts one.".into();
    };
    let Some(used) = limit.used_percent else {
        let tracked = or_dash(limit.tracked_usd, usd);
        return format!(
            "{tracked} tracked, of a limit that is not known yet; it resets at {reset}."
        );
    };
    if used >= 100.0 {
        return format!("Nothing is left until the reset at {reset}.");
    }
    let worth = limit.left_usd.map(|left| format!(", about {}", about_usd(left)));
    let is_rising = limit.percent_per_hour.is_some_and(|pace| pace != 0.0);
    let course = match (limit.runs_out_at.map(clock), limit.projected_percent) {
        (Some(end), _) => format!("at this pace it runs out at {end}, before the reset at {reset}"),
        (None, Some(projected)) if is_rising => {
            format!("at this pace it lasts, with {projected:.0}% used by the reset at {reset}")
        }
        _ => format!("it resets at {reset}"),
    };
    format!("{}% left{}, and {course}.", 100.0 - used.floor(), worth.unwrap_or_default())
}

fn basis(limit: &LimitStatus) -> String {
    let age = ago(limit.official_time);
    let reading =
        limit.official_percent.map(|official| format!("the meter read {official}% {age}"));
    match (limit.basis.as_str(), reading) {
        ("none", _) => String::new(),
        ("official", Some(reading)) if limit.used_percent < Some(100.0) => {
            format!("Official: {reading}. ")
        }
        ("official", _) => format!("Official: it was reached, as last seen {age}. "),
        (basis, Some(reading)) => format!(
            "Estimated ({basis}): {reading}, and {} has been tracked since. ",
            or_dash(limit.unread_usd, usd)
        ),
        (basis, None) => format!(
            "Estimated ({basis}): {} tracked, and no reading in this window. ",
            or_dash(limit.tracked_usd, usd)
        ),
    }
}

/// What 100% is worth, and how that is known.
pub fn worth(limit: &LimitStatus) -> String {
    let samples = counted(limit.calibration_samples, "sample");
    let uncalibrated = match (limit.calibration.as_str(), limit.official_percent) {
        _ if limit.is_of_one_model() && limit.is_codex() => {
            "Only some models count towards it.".into()
        }
        _ if limit.is_of_one_model() => "The official meter does not cover it.".into(),
        ("unclear", _) => format!("Its {samples} disagree too much to calibrate it."),
        (_, None) if limit.calibration_samples == 0 => {
            if limit.is_codex() { GET_CODEX_READINGS } else { GET_READINGS }.into()
        }
        _ => format!("There are too few samples to calibrate it: {samples} so far."),
    };
    let newest = ago(limit.limit_time);
    match (limit.limit_basis.as_str(), limit.limit_usd.map(about_usd)) {
        ("calibrated", Some(whole)) => {
            format!("100% is about {whole}, calibrated from {samples}, the newest {newest}.")
        }
        ("learned", Some(whole)) => format!(
            "100% is about {whole}, learned from {}, the last {newest}. {uncalibrated}",
            counted(limit.limit_samples, "hit")
        ),
        _ => format!("What 100% is worth is not known. {uncalibrated}"),
    }
}

fn unseen(limit: &LimitStatus) -> Option<String> {
    Some(match limit.unseen_share? {
        // Within the estimate's own error.
        ..0.05 => "Tracked requests explain the meter's rise.".into(),
        share => format!(
            "Tracked requests do not explain about {} of the meter's rise in the last four weeks \
             ({}): chat, cloud sessions, or a machine that is not enrolled.",
            percent(share),
            or_dash(limit.unseen_usd, about_usd),
        ),
    })
}

fn ago(time: Option<Time>) -> String {
    let age = time.map(|time| Timestamp::now().duration_since(time.utc));
    age.map_or("at an unknown time".into(), |age| format!("{} ago", short_duration(age)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outlook_says_only_what_is_known() {
        let time =
            |clock| format!("2026-08-12T{clock}[+02:00]").parse::<jiff::Zoned>().unwrap().into();
        let mut limit = LimitStatus {
            window: "five_hour".into(),
            resets_at: Some(time("15:00")),
            used_percent: Some(38.4),
            left_usd: Some(101.6),
            runs_out_at: Some(time("14:20:09")),
            tracked_usd: Some(7.0),
            percent_per_hour: Some(9.0),
            projected_percent: Some(80.2),
            ..LimitStatus::default()
        };
        assert_eq!(
            outlook(&limit),
            "62% left, about $102, and at this pace it runs out at 14:20, before the reset at 15:00."
        );
        let with_used = |used_percent| outlook(&LimitStatus { used_percent, ..limit.clone() });
        assert_eq!(with_used(Some(100.0)), "Nothing is left until the reset at 15:00.");
        assert!(with_used(None).starts_with("$7.00 tracked, of a limit that"));
        (limit.window, limit.left_usd, limit.runs_out_at) = ("seven_day".into(), None, None);
        assert_eq!(
            outlook(&limit),
            "62% left, and at this pace it lasts, with 80% used by the reset at 15:00 on Wednesday."
        );
    }
}
