//! A row of `limit_status`, in sentences.

use jiff::Timestamp;
use jiff::civil::DateTime;
use serde_json::Value;

use super::source::Fields;
use crate::terminal::figures::{about_usd, counted, percent, short_duration, usd};

pub const GET_READINGS: &str =
    "Make `tokenledger statusline` Claude Code's status line to record the official meter.";

/// What is left, how that is known, and what the ledger does not see.
pub fn facts(limit: &Value, names_workspace: bool) -> Vec<(&'static str, String)> {
    let mut facts = vec![headline(limit, names_workspace), ("Basis", basis(limit))];
    facts.extend(unseen(limit).map(|text| ("Unseen", text)));
    facts
}

pub fn headline(limit: &Value, names_workspace: bool) -> (&'static str, String) {
    let label = if limit["window"] == "five_hour" { "Five-hour" } else { "Weekly" };
    let whose =
        if names_workspace { format!("{}: ", limit.text("workspace")) } else { String::new() };
    (label, whose + &outlook(limit))
}

pub fn window_name(kind: &str) -> String {
    kind.replace("five_hour", "five-hour").replace("seven_day", "weekly").replace('_', " ")
}

pub fn time(row: &Value, key: &str) -> Option<Timestamp> {
    row.text(key).parse().ok()
}

fn outlook(limit: &Value) -> String {
    if limit["resets_at"].is_null() {
        return "No window is open. The next request starts one.".into();
    }
    let reset = clock(limit, "resets_at");
    let Some(used) = limit["used_percent"].as_f64() else {
        let tracked = usd(limit.number("tracked_usd"));
        return format!(
            "{tracked} tracked, of a limit that is not known yet; it resets at {reset}."
        );
    };
    if used >= 100.0 {
        return format!("Nothing is left until the reset at {reset}.");
    }
    let worth = limit["left_usd"].as_f64().map(|left| format!(", about {}", about_usd(left)));
    let course = match limit["runs_out_at"].is_null() {
        false => format!(
            "at this pace it runs out at {}, before the reset at {reset}",
            clock(limit, "runs_out_at")
        ),
        true if limit.number("percent_per_hour") == 0.0 => format!("it resets at {reset}"),
        true => format!(
            "at this pace it lasts, with {:.0}% used by the reset at {reset}",
            limit.number("projected_percent")
        ),
    };
    format!("{}% left{}, and {course}.", 100.0 - used.floor(), worth.unwrap_or_default())
}

pub fn short_basis(limit: &Value) -> String {
    format!("Basis: {}, {}.", limit.text("basis"), ago(limit, "basis_time"))
}

fn basis(limit: &Value) -> String {
    let reading = || {
        let official = limit.number("official_percent");
        format!("the meter read {official}% {}", ago(limit, "official_time"))
    };
    let percentage = match (limit.text("basis"), limit["official_percent"].is_null()) {
        ("none", _) => String::new(),
        ("official", _) if limit.number("used_percent") >= 100.0 => {
            format!("Official: it was reached, as last seen {}. ", ago(limit, "official_time"))
        }
        ("official", _) => format!("Official: {}. ", reading()),
        (basis, false) => format!(
            "Estimated ({basis}): {}, and {} has been tracked since. ",
            reading(),
            usd(limit.number("unread_usd"))
        ),
        (basis, true) => format!(
            "Estimated ({basis}): {} tracked, and no reading in this window. ",
            usd(limit.number("tracked_usd"))
        ),
    };
    percentage + &worth(limit)
}

fn worth(limit: &Value) -> String {
    let samples = counted(limit.number("calibration_samples"), "sample");
    let uncalibrated = match (limit.text("calibration"), limit["official_percent"].is_null()) {
        ("unclear", _) => format!("Its {samples} disagree too much to calibrate it."),
        (_, true) if limit.number("calibration_samples") == 0.0 => GET_READINGS.into(),
        _ => format!("There are too few samples to calibrate it: {samples} so far."),
    };
    let (whole, newest) = (about_usd(limit.number("limit_usd")), ago(limit, "limit_time"));
    match limit.text("limit_basis") {
        "calibrated" => {
            format!("100% is about {whole}, calibrated from {samples}, the newest {newest}.")
        }
        "learned" => format!(
            "100% is about {whole}, learned from {}, the last {newest}. {uncalibrated}",
            counted(limit.number("limit_samples"), "hit")
        ),
        _ => format!("What 100% is worth is not known. {uncalibrated}"),
    }
}

fn unseen(limit: &Value) -> Option<String> {
    Some(match limit["unseen_share"].as_f64()? {
        // Within the estimate's own error.
        ..0.05 => "Tracked requests explain the meter's rise.".into(),
        share => format!(
            "Tracked requests do not explain about {} of the meter's rise in the last four weeks \
             ({}): chat, cloud sessions, or a machine that is not enrolled.",
            percent(share),
            about_usd(limit.number("unseen_usd")),
        ),
    })
}

/// A local time, with its weekday in a weekly window.
fn clock(limit: &Value, key: &str) -> String {
    let format = if limit["window"] == "five_hour" { "%R" } else { "%R on %A" };
    let local = limit.text(key).get(..19).and_then(|text| text.parse::<DateTime>().ok());
    local.map(|time| time.strftime(format).to_string()).unwrap_or_default()
}

fn ago(row: &Value, key: &str) -> String {
    let age = time(row, key).map(|time| Timestamp::now().duration_since(time));
    format!("{} ago", short_duration(age.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::commands::report::output::merged;

    #[test]
    fn the_outlook_says_only_what_is_known() {
        let limit = json!({
            "window": "five_hour", "resets_at": "2026-08-12T15:00:00+02:00", "used_percent": 38.4,
            "left_usd": 101.6, "runs_out_at": "2026-08-12T14:20:09+02:00", "tracked_usd": 7,
            "percent_per_hour": 9, "projected_percent": 80.2,
        });
        let with = |changes| outlook(&merged(limit.clone(), changes));
        assert_eq!(
            with(json!({})),
            "62% left, about $102, and at this pace it runs out at 14:20, before the reset at 15:00."
        );
        assert_eq!(
            with(json!({"window": "seven_day", "left_usd": null, "runs_out_at": null})),
            "62% left, and at this pace it lasts, with 80% used by the reset at 15:00 on Wednesday."
        );
        assert_eq!(with(json!({"used_percent": 100})), "Nothing is left until the reset at 15:00.");
        assert!(with(json!({"used_percent": null})).starts_with("$7.00 tracked, of a limit that"));
    }
}
