//! Our parts of the status line, and their colours.

use clap::builder::styling::AnsiColor;
use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::StatusInput;
use tokenledger_proto::forecast::{Forecast, SAME_RESET, Value};
use tokenledger_proto::records::MeterReading;
use tokenledger_proto::wording::{about_usd, capitalised, printable, short_duration, usd};

use super::Settings;

/// One model's limit takes room on the line only from here on.
const NEAR_PERCENT: f64 = 80.0;
/// A five-hour limit that runs out within so many minutes is yellow, and then red.
const SHORT_WARNINGS: [i64; 2] = [60, 15];
const WEEKLY_WARNINGS: [i64; 2] = [24 * 60, 6 * 60];

pub(super) struct Part {
    text: String,
    /// How much is used of a limit or a budget.
    used_percent: f64,
    /// Whether the pace makes it yellow, and whether red.
    runs_out: [bool; 2],
}

impl Part {
    fn plain(text: String) -> Self {
        Self { text, used_percent: 0.0, runs_out: [false; 2] }
    }

    pub(super) fn painted(self, settings: &Settings) -> String {
        let Self { text, used_percent, runs_out: [soon, very_soon] } = self;
        let is_red = very_soon || settings.red_percent.is_reached_by(used_percent);
        let is_yellow = soon || settings.yellow_percent.is_reached_by(used_percent);
        if !settings.color || !(is_red || is_yellow) {
            return text;
        }
        let colour = if is_red { AnsiColor::Red } else { AnsiColor::Yellow };
        let style = colour.on_default();
        format!("{style}{text}{style:#}")
    }
}

/// The model and the context, which a wrapped command shows in its own way.
pub(super) fn session(input: &StatusInput) -> Vec<Part> {
    let model = Some(input.model.replace(char::is_control, "")).filter(|model| !model.is_empty());
    let context = input.context_percentage.map(|used| format!("context {used:.0}%"));
    model.into_iter().chain(context).map(Part::plain).collect()
}

/// As in `today $12.40`, or `session $4.20 of $10.00`. A `+` stands for calls that have no price.
pub(super) fn value(name: &str, value: Value, budget_usd: Option<f64>) -> Part {
    let amount = match value.is_partial {
        true if value.usd == 0.0 => return Part::plain(format!("{name} unpriced")),
        true => usd(value.usd) + "+",
        false => usd(value.usd),
    };
    let Some(budget) = budget_usd else { return Part::plain(format!("{name} {amount}")) };
    let part = Part::plain(format!("{name} {amount} of {}", usd(budget)));
    Part { used_percent: 100.0 * value.usd / budget, ..part }
}

/// An idle session has an old reading, which yields to a higher forecast that `is_newer`.
pub(super) fn limits(
    input: &StatusInput,
    (forecasts, is_newer): (&[Forecast], bool),
    now: Timestamp,
) -> Vec<Part> {
    let mut parts = Vec::new();
    for (window, name) in MeterReading::WINDOWS.into_iter().zip(["5h", "7d"]) {
        let reading = input.readings.iter().find(|reading| reading.window == window);
        let forecast = forecasts
            .iter()
            .find(|forecast| forecast.window == window && forecast.resets_second > now.as_second());
        let is_outdated = |reading: &MeterReading| {
            forecast.is_some_and(|it| {
                is_newer
                    && is_same_window(reading.resets_at.map(Timestamp::as_second), it)
                    && it.used_percent >= reading.used_percentage + 2.0
            })
        };
        let reading = reading.filter(|reading| !is_outdated(reading));
        parts.extend(meter(name, reading, forecast, now));
    }
    for forecast in forecasts.iter().filter(|it| it.resets_second > now.as_second()) {
        if let Some(model) = forecast.window.strip_prefix("seven_day_")
            && forecast.used_percent >= NEAR_PERCENT
        {
            let model = capitalised(&printable(model));
            parts.extend(meter(&format!("{model} 7d"), None, Some(forecast), now));
        }
    }
    parts
}

/// As in `5h 42% (2h10m)`. The figure is rounded down, so that 100% means that nothing is left. With
/// no reading, it is the forecast's, marked `~`.
fn meter(
    name: &str,
    reading: Option<&MeterReading>,
    forecast: Option<&Forecast>,
    now: Timestamp,
) -> Option<Part> {
    let (mark, used, reset) = match (reading, forecast) {
        (Some(reading), _) => {
            ("", reading.used_percentage, reading.resets_at.map(Timestamp::as_second))
        }
        (None, Some(forecast)) => ("~", forecast.used_percent, Some(forecast.resets_second)),
        (None, None) => return None,
    };
    let mut runs_out = [false; 2];
    let mut text = format!("{name} {mark}{}%", used.floor());
    text.extend(reset.map(|reset| format!(" ({})", between(now.as_second(), reset))));
    if let Some(forecast) = forecast.filter(|it| is_same_window(reset, it) && used < 100.0) {
        text += &outlook(forecast, used, now.as_second());
        let warnings =
            if forecast.window == "five_hour" { SHORT_WARNINGS } else { WEEKLY_WARNINGS };
        let is_within = |minutes: i64| {
            forecast.runs_out_second.is_some_and(|out| out <= now.as_second() + 60 * minutes)
        };
        runs_out = warnings.map(is_within);
    }
    Some(Part { text, used_percent: used, runs_out })
}

/// Another reset time means another window, or another account.
fn is_same_window(reset: Option<i64>, forecast: &Forecast) -> bool {
    reset.is_some_and(|reset| {
        reset.abs_diff(forecast.resets_second) <= SAME_RESET.unsigned_abs().as_secs()
    })
}

/// As in ` ~$102 left (calibrated 5m ago), out in 1h30m`. The dollars follow `used`, which is newer
/// than the forecast. Those of the week are shown only if it will run out.
fn outlook(forecast: &Forecast, used: f64, now: i64) -> String {
    let mut text = String::new();
    if let Some((limit, known)) = forecast.limit_usd.zip(forecast.limit_second)
        && (forecast.window == "five_hour" || forecast.runs_out_second.is_some())
    {
        let left = about_usd(limit * (100.0 - used) / 100.0);
        let basis = printable(&forecast.limit_basis);
        text = format!(" ~{left} left ({basis} {} ago)", between(known, now));
    }
    text.extend(forecast.runs_out_second.map(|out| format!(", out in {}", between(now, out))));
    text
}

fn between(earlier_second: i64, later_second: i64) -> String {
    short_duration(SignedDuration::from_secs(later_second.saturating_sub(earlier_second)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOW: i64 = 1_790_000_000;

    fn line(reading: Option<(f64, i64)>, resets_in: i64) -> String {
        let now = Timestamp::from_second(NOW).unwrap();
        let five_hour = reading.map(
            |(used, resets_in)| json!({"used_percentage": used, "resets_at": NOW + resets_in}),
        );
        let input = json!({"rate_limits": {"five_hour": five_hour}}).to_string();
        let forecast = Forecast {
            workspace: "default".into(),
            window: "five_hour".into(),
            used_percent: 30.5,
            limit_usd: Some(200.0),
            limit_basis: "calibrated".into(),
            resets_second: NOW + resets_in,
            limit_second: Some(NOW - 300),
            runs_out_second: Some(NOW + 5400),
        };
        let input = StatusInput::parse(input.as_bytes(), now).unwrap();
        limits(&input, (&[forecast], false), now).into_iter().map(|part| part.text).collect()
    }

    #[test]
    fn a_forecast_is_shown_only_for_its_own_window() {
        let rest = "left (calibrated 5m ago), out in 1h30m";
        assert_eq!(line(Some((38.0, 7800)), 7830), format!("5h 38% (2h10m) ~$124 {rest}"));
        assert_eq!(line(None, 7800), format!("5h ~30% (2h10m) ~$139 {rest}"));
        assert_eq!(line(Some((38.0, 7800)), 600), "5h 38% (2h10m)");
        assert_eq!(line(Some((100.0, 7800)), 7800), "5h 100% (2h10m)");
        assert_eq!(line(None, -1), "");
    }

    #[test]
    fn a_limit_turns_yellow_and_red_by_its_use_or_by_its_pace() {
        let colour = |window: &str, used_percent, minutes_left: Option<i64>| {
            let forecast = Forecast {
                window: window.into(),
                used_percent,
                resets_second: NOW + 500_000,
                runs_out_second: minutes_left.map(|minutes| NOW + 60 * minutes),
                ..Forecast::default()
            };
            let part = meter("", None, Some(&forecast), Timestamp::from_second(NOW).unwrap());
            let text = part.unwrap().painted(&Settings::default());
            assert_eq!(text.starts_with('\x1b'), text.ends_with("\x1b[0m"));
            text.split(' ').next().unwrap().to_owned()
        };
        let (yellow, red) = ("\x1b[33m", "\x1b[31m");
        let by_use = [74.9, 75.0, 89.9, 90.0, 100.0].map(|used| colour("five_hour", used, None));
        assert_eq!(by_use, ["", yellow, yellow, red, red]);
        let by_pace =
            |window, minutes: [i64; 4]| minutes.map(|left| colour(window, 20.0, Some(left)));
        assert_eq!(by_pace("five_hour", [61, 60, 16, 15]), ["", yellow, yellow, red]);
        assert_eq!(by_pace("seven_day", [1441, 1440, 361, 360]), ["", yellow, yellow, red]);
    }

    #[test]
    fn a_value_shows_its_budget_and_what_has_no_price() {
        let shown = |usd, is_partial, budget| {
            value("session", Value { usd, is_partial }, budget).painted(&Settings::default())
        };
        assert_eq!(shown(1234.5, false, None), "session $1,234.50");
        assert_eq!(shown(2.0, true, Some(10.0)), "session $2.00+ of $10.00");
        assert_eq!(shown(0.0, true, None), "session unpriced");
        assert_eq!(shown(9.5, false, Some(10.0)), "\x1b[31msession $9.50 of $10.00\x1b[0m");
    }
}
