//! `tokenledger statusline`. It runs inside Claude Code, so whatever goes wrong it prints what it
//! can and succeeds.

use std::io::{self, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::thread;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use tokenledger_exporter::StatusInput;
use tokenledger_proto::records::MeterReading;

use super::export;
use crate::config::Context;

const SEPARATOR: &str = " · ";

#[derive(clap::Args)]
pub struct Args {
    /// Your own status-line command. It gets the same input, and the meter follows its output
    #[arg(long, value_name = "COMMAND", allow_hyphen_values = true)]
    wrap: Option<String>,
    /// Record the meter without showing it
    #[arg(long)]
    quiet: bool,
    /// What to call this machine in the ledger [default: its host name]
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
        let ours = if self.quiet { Vec::new() } else { compose(&input, self.wrap.is_none(), now) };
        for part in ours {
            if !line.is_empty() {
                line.extend(SEPARATOR.as_bytes());
            }
            line.extend(part.as_bytes());
        }
        line.push(b'\n');
        let _ = io::stdout().write_all(&line);
        Ok(ExitCode::SUCCESS)
    }

    fn record(&self, input: &StatusInput) -> Result<()> {
        if input.readings.is_empty() {
            return Ok(());
        }
        let Context { home, mut settings } = Context::load()?;
        settings.machine = self.machine.clone().or(settings.machine);
        let dir = export::dir(&home);
        input
            .record(&dir, &export::machine(&settings))
            .with_context(|| format!("cannot queue the reading in {}", dir.display()))
    }
}

/// Our parts of the line. The model and the context are left to a wrapped command.
fn compose(input: &StatusInput, is_alone: bool, now: Timestamp) -> Vec<String> {
    let mut parts = Vec::new();
    if is_alone {
        let model = input.model.replace(char::is_control, "");
        parts.extend((!model.is_empty()).then_some(model));
        parts.extend(input.context_percentage.map(|used| format!("context {used:.0}%")));
    }
    parts.extend(input.readings.iter().map(|reading| meter(reading, now)));
    parts
}

/// As in `5h 42% (2h10m)`. The figure is rounded down, so that 100% means that nothing is left.
fn meter(reading: &MeterReading, now: Timestamp) -> String {
    let name = if reading.window == "five_hour" { "5h" } else { "7d" };
    let reset = reading.resets_at.map(|reset| match reset.duration_since(now).as_mins() {
        minutes @ ..60 => format!(" ({}m)", minutes.max(1)),
        minutes @ ..1440 => format!(" ({}h{:02}m)", minutes / 60, minutes % 60),
        minutes => format!(" ({}d{}h)", minutes / 1440, minutes % 1440 / 60),
    });
    format!("{name} {}%{}", reading.used_percentage.floor(), reset.unwrap_or_default())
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
