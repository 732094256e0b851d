//! `tokenledger statusline`. It runs inside Claude Code, so whatever goes wrong it prints what it
//! can and succeeds.

mod parts;
mod settings;

use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};
use std::thread;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use tokenledger_exporter::client::{Home, forecast};
use tokenledger_exporter::{StatusInput, signed_in_account};
use tokenledger_proto::forecast::Day;
use tokenledger_query::midnight;
use tokenledger_setup::settings::StatusLine;
use tokenledger_setup::shell;

use self::parts::Part;
use self::settings::Figure;
pub use self::settings::{Percent, Settings};
use crate::config::{self, Context};
use crate::zone::Zone;

const SEPARATOR: &str = " · ";

#[derive(clap::Args)]
pub struct Args {
    /// Your own status-line command. It gets the same input, and the meter follows its output
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    wrap: Option<String>,
    /// The same, percent-encoded, as setup writes it on Windows
    #[arg(long, value_name = "COMMAND", conflicts_with = "wrap", hide = cfg!(unix))]
    wrap_encoded: Option<String>,
    /// Also show the value of this session, of today, or of both, as in --show session,day
    #[arg(long, value_name = "session,day", value_delimiter = ',', value_parser = Figure::named)]
    show: Vec<Figure>,
    /// Use no colour, as when NO_COLOR is set
    #[arg(long)]
    no_color: bool,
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
    pub fn run(mut self) -> Result<ExitCode> {
        self.wrap = self.wrap.or(self.wrap_encoded.as_deref().map(StatusLine::decode));
        let mut bytes = Vec::new();
        or_default(io::stdin().read_to_end(&mut bytes).context("cannot read the input"));
        let now = Timestamp::now();
        let input = or_default(
            StatusInput::parse(&bytes, now).context("the input is not a status line's JSON"),
        );
        // First, since Claude Code ends a status line that a newer one overtakes.
        let context = or_default(Context::load().map(Some));
        or_default(context.as_ref().map_or(Ok(()), |context| self.record(&input, context)));
        let settings = context.map(|context| context.settings).unwrap_or_default();

        let mut line = self.wrap.as_ref().map_or_else(Vec::new, |own| or_default(ask(own, &bytes)));
        line.truncate(line.trim_ascii_end().len());
        for part in self.parts(&input, settings, now) {
            if !line.is_empty() {
                line.extend(SEPARATOR.as_bytes());
            }
            line.extend(part.as_bytes());
        }
        line.push(b'\n');
        let _ = io::stdout().write_all(&line);
        Ok(ExitCode::SUCCESS)
    }

    fn parts(
        &self,
        input: &StatusInput,
        mut settings: config::Settings,
        now: Timestamp,
    ) -> Vec<String> {
        if self.quiet {
            return Vec::new();
        }
        // Claude Code reads the line from a pipe, so there is no terminal to look for.
        let forbids_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        settings.statusline.color &= !self.no_color && !forbids_colour;
        let home = Home::locate().ok();
        let cached = |home: &Home| {
            let account = signed_in_account(&input.claude_dir());
            let (forecasts, fetched) = forecast::cached(home, &account, now)?;
            Some((forecasts, input.read_at(&home.exporter()).is_some_and(|read| read < fetched)))
        };
        let (forecasts, is_newer) =
            home.as_ref().filter(|_| !self.no_forecast).and_then(cached).unwrap_or_default();

        let mut parts = if self.wrap.is_none() { parts::session(input) } else { Vec::new() };
        parts.extend(home.iter().flat_map(|home| self.values(input, home, &settings, now)));
        parts.extend(parts::limits(input, (&forecasts, is_newer), now));
        parts.into_iter().map(|part| part.painted(&settings.statusline)).collect()
    }

    fn values(
        &self,
        input: &StatusInput,
        home: &Home,
        settings: &config::Settings,
        now: Timestamp,
    ) -> Vec<Part> {
        let shown = if self.show.is_empty() { &settings.statusline.show } else { &self.show };
        if shown.is_empty() {
            return Vec::new();
        }
        let session = shown.contains(&Figure::Session).then_some(input.session_id.as_str());
        let day = match shown.contains(&Figure::Day) {
            true => or_default(day_of(now, settings.timezone.as_deref()).map(Some)),
            false => None,
        };
        let (session, day) = forecast::cached_values(home, (session, day), now);
        let budget = settings.guard.session_budget_usd.map(|budget| budget.0);
        let session = session.map(|session| parts::value("session", session.value, budget));
        session.into_iter().chain(day.map(|value| parts::value("today", value, None))).collect()
    }

    fn record(&self, input: &StatusInput, context: &Context) -> Result<()> {
        if input.readings.is_empty() {
            return Ok(());
        }
        let mut client = context.client();
        client.machine = self.machine.as_deref().or(client.machine);
        let dir = context.home.exporter();
        input
            .record(&dir, &client.machine_name()?)
            .with_context(|| format!("cannot queue the reading in {}", dir.display()))
    }
}

/// In the zone of reports.
fn day_of(time: Timestamp, zone: Option<&str>) -> Result<Day> {
    let zone = Zone::named_or_local(zone)?;
    let date = zone.rules().to_datetime(time).date();
    let second = |date| midnight(date, zone.rules()).map(Timestamp::as_second);
    Ok(Day { start: second(date)?, end: second(date.tomorrow()?)? })
}

/// What the user's own command prints for `input`.
fn ask(command: &str, input: &[u8]) -> Result<Vec<u8>> {
    let mut child = shell::command(command)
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
    use super::*;

    #[test]
    fn a_day_runs_between_the_zones_own_midnights() {
        let time = |text: &str| text.parse::<Timestamp>().unwrap();
        let [start, end] =
            ["2026-10-24T22:00Z", "2026-10-25T23:00Z"].map(|it| time(it).as_second());
        let day = |at| day_of(time(at), Some("Europe/Berlin")).unwrap();
        assert_eq!([day("2026-10-24T22:00Z"), day("2026-10-25T22:59Z")], [Day { start, end }; 2]);
        assert_eq!(day("2026-10-25T23:00Z").start, end);
    }
}
