//! `tokenledger export`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use indicatif::HumanCount;
use tokenledger_exporter::{
    Commands, Destination, Export, Exporter, Options, Pass, Progress, Protocol, SendError, Sender,
    claude_dirs, dry_run, export_once, host_name, projects_dir,
};
use tokenledger_proto::Names;

use crate::config::{Context, Privacy, Settings};
use crate::credentials;
use crate::home::Home;
use crate::runtime;
use crate::terminal::progress;

/// How often the bar moves. An export that is quicker than this shows none.
const TICK: Duration = Duration::from_millis(150);

#[derive(clap::Args)]
#[group(id = "export")]
#[command(next_help_heading = "Exporter")]
pub struct Args {
    /// The receiver's URL [default: that of `login`, else OTEL_EXPORTER_OTLP_ENDPOINT, else
    /// http://127.0.0.1:4318]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// http/protobuf, http/json or grpc [default: http/protobuf]
    #[arg(long, value_name = "P")]
    protocol: Option<String>,
    /// A folder that holds projects/; may be repeated [default: CLAUDE_CONFIG_DIR, else ~/.claude
    /// and ~/.config/claude]
    #[arg(long = "claude-dir", value_name = "DIR")]
    claude_dirs: Vec<PathBuf>,
    /// Print what would be sent, as OTLP JSON, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Whether names are sent as they are [default: standard]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    privacy: Option<Privacy>,
    /// What to call this machine in the ledger [default: its host name]
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Also send session titles, which can be prompt text
    #[arg(long)]
    titles: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        let is_dry_run = self.dry_run;
        self.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        if is_dry_run {
            return show(&context);
        }
        let destination = destination(&context)?;
        runtime::block_on(async { Ok(import(&context, destination).await?.exit_code()) })
    }

    pub fn apply(self, settings: &mut Settings) {
        settings.endpoint = self.endpoint.or(settings.endpoint.take());
        settings.protocol = self.protocol.or(settings.protocol.take());
        settings.machine = self.machine.or(settings.machine.take());
        settings.privacy = self.privacy.unwrap_or(settings.privacy);
        settings.titles |= self.titles;
        if !self.claude_dirs.is_empty() {
            settings.claude_dirs = self.claude_dirs;
        }
    }
}

/// What an import did. It has been told to the user already.
pub struct Summary(Export);

impl Summary {
    pub fn exit_code(&self) -> ExitCode {
        let Export { pass, delivery, undelivered, .. } = &self.0;
        let is_whole =
            pass.problems.is_empty() && undelivered.is_none() && delivery.set_aside_batches == 0;
        if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

/// The receiver that the settings, a login or the standard variables name, with its token.
pub fn destination(Context { home, settings }: &Context) -> Result<Destination> {
    let login = credentials::load(home)?;
    let endpoint = settings.endpoint.as_ref().or(login.as_ref().map(|login| &login.endpoint));
    let mut destination = Destination::from_env(endpoint.map(String::as_str), protocol(settings)?)?;
    if let Some(token) = credentials::service_token() {
        destination.set_header("authorization", format!("Bearer {token}").as_bytes())?;
    } else if let Some(login) = login.filter(|login| login.is_for(destination.endpoint())) {
        login.present(&mut destination, settings)?;
    }
    Ok(destination)
}

pub fn protocol(settings: &Settings) -> Result<Option<Protocol>> {
    settings.protocol.as_deref().map(str::parse).transpose()
}

/// Sends what is new in this machine's history to `destination`, and says how it went.
pub async fn import(context: &Context, destination: Destination) -> Result<Summary> {
    let options = options(context, &credentials::salt(&context.home, Home::salt)?);
    let sender = Sender::new(destination)?;
    let progress = Arc::new(Progress::default());
    let export = export_once(Exporter::open(options.clone())?, &sender, Arc::clone(&progress));
    let export = tokio::select! {
        export = export => export?,
        never = show_progress(&progress) => match never {},
    };
    describe_reading(&export.pass, &options);
    describe_sending(&export, sender.destination())?;
    Ok(Summary(export))
}

/// The dry run.
pub fn show(context: &Context) -> Result<ExitCode> {
    let options = options(context, &credentials::salt(&context.home, Home::salt_for_dry_run)?);
    let pass = dry_run(&options, &mut io::stdout().lock())?;
    describe_reading(&pass, &options);
    eprintln!("Would send {}. Nothing was sent or saved.", counted(pass.records, "record"));
    Ok(if pass.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn options(Context { home, settings }: &Context, salt: &str) -> Options {
    Options {
        claude_dirs: claude_dirs(&settings.claude_dirs),
        dir: dir(home),
        machine: machine(settings),
        names: Names::new(salt.as_bytes(), settings.privacy == Privacy::Strict),
        titles: settings.titles,
        ticket_from_prompt: settings.ticket_from_prompt,
        commands: Commands::new(&settings.programs).expect("checked as the settings were read"),
    }
}

/// Where the exporter keeps its state and its outbox.
pub fn dir(home: &Home) -> PathBuf {
    home.state.join("exporter")
}

/// What this machine calls itself.
pub fn machine(settings: &Settings) -> String {
    let chosen = settings.machine.as_deref().map(str::trim).filter(|name| !name.is_empty());
    chosen.map_or_else(host_name, str::to_owned)
}

async fn show_progress(progress: &Progress) -> std::convert::Infallible {
    let mut bar = None;
    loop {
        tokio::time::sleep(TICK).await;
        let (read, total) = progress.bytes();
        if total > 0 {
            let bar = bar.get_or_insert_with(|| progress::bar("Reading history", Some(total)));
            bar.set_position(read);
            if read == total {
                bar.set_message("Sending history");
            }
        }
    }
}

fn describe_reading(pass: &Pass, options: &Options) {
    pass.problems.iter().for_each(|problem| eprintln!("tokenledger: {problem}"));
    let found = counted(pass.files_found as u64, "transcript");
    if pass.files_found == 0 {
        eprintln!("No Claude Code history found. Looked in:");
        options.claude_dirs.iter().for_each(|dir| eprintln!("  {}", projects_dir(dir).display()));
        eprintln!(
            "Use Claude Code once and run this again, or name the folder that holds projects/ \
             with --claude-dir."
        );
    } else if pass.files_read == 0 {
        eprintln!("Nothing new in {found}.");
    } else {
        let (read, new) = (HumanCount(pass.files_read as u64), pass.new_requests);
        eprintln!("Read {read} of {found}: {}.", counted(new, "new request"));
    }
    if pass.damaged_lines > 0 {
        let lines = counted(pass.damaged_lines, "damaged line");
        eprintln!("Found {lines}; the intact records there were kept.");
    }
    if pass.unknown_lines > 0 {
        eprintln!("Skipped {} of unknown type.", counted(pass.unknown_lines, "record"));
    }
}

fn describe_sending(export: &Export, destination: &Destination) -> Result<()> {
    let (delivery, outbox) = (&export.delivery, export.exporter.outbox());
    if delivery.records > 0 {
        eprintln!("Sent {} to {destination}.", counted(delivery.records, "record"));
    }
    if delivery.rejected > 0 {
        eprintln!("The receiver did not keep {} of them:", HumanCount(delivery.rejected));
    } else if !delivery.notices.is_empty() {
        eprintln!("The receiver warns:");
    }
    delivery.notices.iter().for_each(|notice| eprintln!("  {notice}"));
    if let Some(reason) = &delivery.last_set_aside_reason {
        let (count, dir) = (delivery.set_aside_batches, outbox.set_aside_dir());
        eprintln!("tokenledger: batches set aside in {}: {count} ({reason})", dir.display());
    }
    if let Some(error) = &export.undelivered {
        eprintln!("tokenledger: cannot send to {destination}: {error}");
        let waiting = outbox.queued().context("cannot read the outbox")?.len();
        let remedy = match error {
            SendError::Unavailable { .. } => {
                "Start a receiver with `tokenledger serve`, or name one with --endpoint"
            }
            SendError::Refused(_) => "Check the endpoint, the protocol and any credentials",
            SendError::Unauthenticated(_) => credentials::LOG_IN_AGAIN,
            SendError::OtherAccount(_) => credentials::USE_THE_RIGHT_WORKSPACE,
            SendError::Outbox(_) => "Check the disk's space and permissions",
        };
        eprintln!(
            "Nothing is lost (batches in the outbox: {waiting}). {remedy}, and export again."
        );
    }
    Ok(())
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
