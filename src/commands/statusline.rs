//! `tokenledger statusline`. It runs inside Claude Code, so whatever goes wrong it prints what it
//! can and succeeds.

use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::thread;

use anyhow::{Context as _, Result};
use jiff::{SignedDuration, Timestamp};
use tokenledger_exporter::client::{Home, forecast};
use tokenledger_exporter::{StatusInput, signed_in_account};
use tokenledger_proto::forecast::{Forecast, SAME_RESET};
use tokenledger_proto::records::MeterReading;
use tokenledger_proto::wording::{about_usd, capitalised, printable, short_duration};

use crate::config::Context;

const SEPARATOR: &str = " · ";
/// One model's limit takes room on the line only from here on.
const NEAR_PERCENT: f64 = 80.0;

#[derive(clap::Args)]
pub struct Args {
    /// Your own status-line command. It gets the same input, and the meter follows its output
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    wrap: Option<String>,
    /// Record the meter without showing it
    #[arg(long)]
    quiet: bool,
    /// Show the meter without the forecast of what is left
    #[arg(long)]
    no_forecast: bool,
    /// What to call this machine in the ledger [default: its host name when it first sent]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut bytes = Vec::new();
        or_default(io::stdin().read_to_end(&mut bytes).context("cannot read the input"));
        let now = Timestamp::now();
        let input = or_default(
            StatusInput::parse(&bytes, now).context("the input is not a status line's JSON"),
        );
        // First, since Claude Code ends a status line that a newer one overtakes.
        or_default(self.record(&input));

        let mut line = self.wrap.as_ref().map_or_else(Vec::new, |own| or_default(ask(own, &bytes)));
        line.truncate(line.trim_ascii_end().len());
        for part in self.parts(&input, now) {
            if !line.is_empty() {
                line.extend(SEPARATOR.as_bytes());
            }
            line.extend(part.as_bytes());
        }
        line.push(b'\n');
        let _ = io::stdout().write_all(&line);
        Ok(ExitCode::SUCCESS)
    }

    fn parts(&self, input: &StatusInput, now: Timestamp) -> Vec<String> {
        if self.quiet {
            return Vec::new();
        }
        let home = Home::locate().ok().filter(|_| !self.no_forecast);
        let cached = |home: Home| {
            let account = signed_in_account(&input.claude_dir());
            let (forecasts, fetched) = forecast::cached(&home, &account, now)?;
            Some((forecasts, input.read_at(&home.exporter()).is_some_and(|read| read < fetched)))
        };
        let (forecasts, is_newer) = home.and_then(cached).unwrap_or_default();
        compose(input, (&forecasts, is_newer), self.wrap.is_none(), now)
    }

    fn record(&self, input: &StatusInput) -> Result<()> {
        if input.readings.is_empty() {
            return Ok(());
        }
        let mut context = Context::load()?;
        context.settings.machine = self.machine.clone().or(context.settings.machine);
        let dir = context.home.exporter();
        input
            .record(&dir, &context.client().machine_name()?)
            .with_context(|| format!("cannot queue the reading in {}", dir.display()))
    }
}

/// Our parts of the line. The model and the context are left to a wrapped command. An idle session
/// has an old reading, which yields to a higher forecast that `is_newer`.
fn compose(
    input: &StatusInput,
    (forecasts, is_newer): (&[Forecast], bool),
    is_alone: bool,
    now: Timestamp,
) -> Vec<String> {
    let mut parts = Vec::new();
    if is_alone {
        let model = input.model.replace(char::is_control, "");
        parts.extend((!model.is_empty()).then_some(model));
        parts.extend(input.context_percentage.map(|used| format!("context {used:.0}%")));
    }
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
        parts.extend(meter(reading, forecast, now).map(|meter| format!("{name} {meter}")));
    }
    for forecast in forecasts.iter().filter(|it| it.resets_second > now.as_second()) {
        if let Some(model) = forecast.window.strip_prefix("seven_day_")
            && forecast.used_percent >= NEAR_PERCENT
        {
            let model = capitalised(&printable(model));
            parts.extend(
                meter(None, Some(forecast), now).map(|meter| format!("{model} 7d {meter}")),
            );
        }
    }
    parts
}

/// As in `42% (2h10m)`. The figure is rounded down, so that 100% means that nothing is left. With
/// no reading, it is the forecast's, marked `~`.
fn meter(
    reading: Option<&MeterReading>,
    forecast: Option<&Forecast>,
    now: Timestamp,
) -> Option<String> {
    let (mark, used, reset) = match (reading, forecast) {
        (Some(reading), _) => {
            ("", reading.used_percentage, reading.resets_at.map(Timestamp::as_second))
        }
        (None, Some(forecast)) => ("~", forecast.used_percent, Some(forecast.resets_second)),
        (None, None) => return None,
    };
    let mut text = format!("{mark}{}%", used.floor());
    text.extend(reset.map(|reset| format!(" ({})", between(now.as_second(), reset))));
    if let Some(forecast) = forecast.filter(|it| is_same_window(reset, it) && used < 100.0) {
        text += &outlook(forecast, used, now.as_second());
    }
    Some(text)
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

/// What the user's own command prints for `input`. Claude Code needs a POSIX shell on Windows too.
fn ask(command: &str, input: &[u8]) -> Result<Vec<u8>> {
    let mut child = Command::new(if cfg!(unix) { "/bin/sh" } else { "sh" })
        .args(["-c", command])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the wrapped command")?;
    let stdin = child.stdin.take();
    thread::scope(|scope| {
        // A command need not read its input, nor read it before it prints.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        Ok(child.wait_with_output()?.stdout)
    })
}

fn or_default<T: Default>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "tokenledger: {error:#}");
        T::default()
    })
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
        compose(
            &StatusInput::parse(input.as_bytes(), now).unwrap(),
            (&[forecast], false),
            false,
            now,
        )
        .concat()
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
}
