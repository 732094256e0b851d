//! `tokenledger note`

mod checks;

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Map, Value};
use tokenledger_exporter::{Batch, Outbox, env_var};
use tokenledger_proto::context::RUN_ID_VARIABLE;
use tokenledger_proto::records::Note;

use self::checks::Writer;
use crate::config::Context;
use crate::zone::Zone;

/// Where harnesses tell a command which session runs it. Ours is set by the opencode plugin.
const SESSION_VARIABLES: [&str; 4] =
    ["TOKENLEDGER_SESSION_ID", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID"];
const MAX_JSON_BYTES: u64 = 1 << 20;
const EXAMPLES: &str = "\
Examples:
  tokenledger note issue --id 12 --size s --started-at now
  tokenledger note phase --id 12 --phase review
  tokenledger note wave --n 1 --issues 12,14 --finished-at now
  tokenledger note fence --id 14 --overlap src/cart.rs --action deferred
  tokenledger note '{\"type\": \"issue\", \"id\": 12, \"finished_at\": \"now\", \"status\": \"done\"}'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// issue, phase, wave or fence; or the whole note as a JSON object [default: JSON from standard
    /// input]
    #[arg(value_name = "TYPE|JSON")]
    note: Option<String>,
    /// The issue's id
    #[arg(long)]
    id: Option<String>,
    /// The issue's size, such as s, m or l [default: m]
    #[arg(long)]
    size: Option<String>,
    /// How the issue stands, such as done or blocked
    #[arg(long)]
    status: Option<String>,
    /// The phase that the issue enters, such as plan, build or review
    #[arg(long)]
    phase: Option<String>,
    /// The wave's number
    #[arg(long)]
    n: Option<String>,
    /// The wave's issues
    #[arg(long, value_name = "ID,...", num_args = 1..)]
    issues: Vec<String>,
    /// When the issue or wave started: now, or a time such as 2026-08-12T09:30:00Z
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "now")]
    started_at: Option<String>,
    /// When it finished
    #[arg(long, value_name = "TIME", num_args = 0..=1, default_missing_value = "now")]
    finished_at: Option<String>,
    /// The paths that the fenced issue shares with other work. Only their hashes are kept
    #[arg(long, value_name = "PATH,...", num_args = 1..)]
    overlap: Vec<String>,
    /// What was done about it: deferred or proceeded
    #[arg(long)]
    action: Option<String>,
    /// The session that the note is about [default: the one that runs this command]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The run that the note is about [default: the one that this command is part of]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let (session_id, run_id) = self.subject()?;
        let options = context.client().options()?;
        let writer = Writer {
            names: &options.names,
            machine_id: &options.machine_id,
            now: Timestamp::now(),
            zone: Zone::named_or_local(context.settings.timezone.as_deref())?,
            session_id,
            run_id,
        };
        let mut batch = Batch::default();
        let note = writer.note(self.fields()?).context("invalid note")?;
        batch.add(&Note { id: format!("{:016x}", fastrand::u64(..)), ..note });
        Outbox::new(&options.dir)
            .push(&options.machine, &batch)
            .with_context(|| format!("cannot queue the note in {}", options.dir.display()))?;
        Ok(ExitCode::SUCCESS)
    }

    /// The session and the run. Naming either sets the environment aside.
    fn subject(&self) -> Result<(String, String)> {
        let (session, run) = match (&self.session, &self.run) {
            (None, None) => {
                (SESSION_VARIABLES.into_iter().find_map(env_var), env_var(RUN_ID_VARIABLE))
            }
            (session, run) => (session.clone(), run.clone()),
        };
        let [session, run] = [session, run].map(|id| id.unwrap_or_default().trim().to_owned());
        ensure!(
            !session.is_empty() || !run.is_empty(),
            "the note belongs to no session or run. Make it from within a session or under \
             `tokenledger run`, or name one with --session or --run"
        );
        Ok((session, run))
    }

    /// The JSON object, if there is one, with the flags laid over it.
    fn fields(self) -> Result<Map<String, Value>> {
        let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(","));
        let flags = [
            ("id", self.id),
            ("size", self.size),
            ("status", self.status),
            ("phase", self.phase),
            ("n", self.n),
            ("issues", list(self.issues)),
            ("started_at", self.started_at),
            ("finished_at", self.finished_at),
            ("overlap", list(self.overlap)),
            ("action", self.action),
        ];
        let flags: Vec<_> = flags
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), Value::from(value?))))
            .collect();
        let mut fields = match self.note.as_deref().map(unpadded) {
            None if !flags.is_empty() || io::stdin().is_terminal() => Map::new(),
            None | Some("-") => object(&standard_input()?)?,
            Some(json) if json.starts_with(['{', '[']) => object(json)?,
            Some(kind) => Map::from_iter([("type".to_owned(), kind.into())]),
        };
        fields.extend(flags);
        Ok(fields)
    }
}

fn unpadded(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn standard_input() -> Result<String> {
    let mut text = String::new();
    let bytes = (io::stdin().take(MAX_JSON_BYTES + 1).read_to_string(&mut text))
        .context("cannot read the note as UTF-8")?;
    ensure!(bytes as u64 <= MAX_JSON_BYTES, "invalid note: it is over 1 MiB");
    Ok(text)
}

fn object(json: &str) -> Result<Map<String, Value>> {
    match unpadded(json) {
        "" => Ok(Map::new()),
        json => match serde_json::from_str(json).context("invalid note: it is not JSON")? {
            Value::Object(fields) => Ok(fields),
            _ => bail!("invalid note: it must be one JSON object"),
        },
    }
}
