//! `tokenledger export`

mod desktop;
mod watch;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use indicatif::HumanCount;
use tokenledger_exporter::client::forecast;
use tokenledger_exporter::{
    AlreadyRunning, Control, Destination, Export, Exporter, Options, Pass, Progress, Sender,
    claude_dirs, dry_run, export_once, projects_dir,
};
use tokenledger_proto::wording::{counted, printable};

pub use self::watch::watch;
use super::flags::{Content, Route};
use crate::config::{Context, Role, Settings};
use crate::serving::Serving;
use crate::terminal::progress;
use crate::{catch_up, history, runtime};

/// How often the bar moves. An export that is quicker than this shows none.
const TICK: Duration = Duration::from_millis(150);

#[derive(Default, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Exporter")]
pub struct Args {
    #[command(flatten)]
    route: Route,
    #[command(flatten)]
    content: Content,
    /// Print what would be sent, as OTLP JSON, and change nothing
    #[arg(long, conflicts_with_all = ["watch", "poll", "unattended"])]
    pub dry_run: bool,
    /// Keep running, and send each line as it is written
    #[arg(long)]
    watch: bool,
    /// Watch by looking at every file every few seconds, as network and shared directories need
    #[arg(long)]
    poll: bool,
    /// Watch as a service does: wait for a new login, or for another exporter to end, and not exit
    #[arg(long)]
    pub unattended: bool,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = self.load()?;
        runtime::start_logging(&context.settings);
        // Freed memory that the allocator held on to was a quarter of the peak.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        if self.dry_run {
            show(&context)
        } else if self.is_watching() {
            runtime::block_on(watch::run(&self))
        } else {
            runtime::block_on(import(&context))
        }
    }

    /// For a watcher that another command starts: it carries on from the last export.
    pub fn implied(context: &Context) -> Result<Self> {
        let is_own_ledger = context.client().chosen_endpoint()?.is_none();
        let (usual, continued) =
            (&context.settings, catch_up::continued(context, is_own_ledger).settings);
        let mut args = Self { unattended: true, ..Self::default() };
        // What is the same is left to the settings, which the watcher follows.
        let is_usual = claude_dirs(&continued.claude_dirs) == claude_dirs(&usual.claude_dirs);
        args.route.claude_dirs = if is_usual { Vec::new() } else { continued.claude_dirs };
        args.route.machine = continued.machine.filter(|_| usual.machine.is_none());
        args.content.privacy = Some(continued.privacy).filter(|it| *it != usual.privacy);
        Ok(args)
    }

    pub fn apply(&self, settings: &mut Settings) {
        self.route.apply(settings);
        self.content.apply(settings);
    }

    fn is_watching(&self) -> bool {
        self.watch || self.poll || self.unattended
    }

    fn load(&self) -> Result<Context> {
        let mut context = Context::load()?;
        self.apply(&mut context.settings);
        if self.is_watching() {
            context.settings.role = Role::Watcher;
        }
        Ok(context)
    }
}

/// Sends what its destination lacks of this machine's history, and says how it went. If an exporter
/// is running already, that one is asked to.
pub async fn import(context: &Context) -> Result<ExitCode> {
    match Exporter::open(context.client().options()?) {
        Err(error) if error.is::<AlreadyRunning>() => {
            nudge(&Control::new(&context.home.exporter())).map(|()| ExitCode::SUCCESS)
        }
        opened => import_with(context, opened?).await,
    }
}

pub async fn import_with(context: &Context, exporter: Exporter) -> Result<ExitCode> {
    catch_up::note_export(context);
    Serving::while_sending(context, async |destination| {
        let brought = history::bring_along(context, &destination).await;
        if let Err(error) = &brought {
            eprintln!("tokenledger: {error:#}");
        }
        if !(send(exporter, destination.clone()).await? && brought.is_ok()) {
            return Ok(ExitCode::FAILURE);
        }
        forecast::refresh(&context.home, || Ok(destination)).await;
        Ok(ExitCode::SUCCESS)
    })
    .await
}

/// True if all was read and delivered.
async fn send(mut exporter: Exporter, destination: Destination) -> Result<bool> {
    let (sender, control) = (Sender::new(destination)?, Control::new(&exporter.options().dir));
    control.take_nudge();
    loop {
        let progress = Arc::new(Progress::default());
        let export = tokio::select! {
            export = export_once(exporter, &sender, Arc::clone(&progress)) => export?,
            never = show_progress(&progress) => match never {},
        };
        describe_reading(&export.pass, export.exporter.options());
        describe_sending(&export, sender.destination())?;
        let Export { pass, delivery, undelivered, .. } = &export;
        let is_whole = pass.problems.is_empty()
            && undelivered.is_none()
            && delivery.set_aside_batches + delivery.waiting == 0;
        if !(is_whole && control.take_nudge()) {
            return Ok(is_whole);
        }
        exporter = export.exporter;
    }
}

fn nudge(control: &Control) -> Result<()> {
    control.nudge().context("an exporter is already running, and cannot be reached")?;
    eprintln!(
        "An exporter is already running for this home. It will look for new lines now, with its \
         own settings."
    );
    Ok(())
}

/// The dry run.
pub fn show(context: &Context) -> Result<ExitCode> {
    let destination = context.client().destination()?;
    let options = context.client().dry_run_options()?.sending_to(&destination);
    let pass = dry_run(&options, &destination, &mut io::stdout().lock())?;
    describe_reading(&pass, &options);
    eprintln!("Would send {}. Nothing was sent or saved.", counted(pass.records, "record"));
    Ok(if pass.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn show_progress(progress: &Progress) -> std::convert::Infallible {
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
    if pass.is_resend {
        eprintln!("Sending history again, since the destination may lack some of it.");
    }
    if pass.files_found == 0 {
        describe_search(options);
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
    if pass.unknown_files > 0 {
        eprintln!("Skipped {} in an unknown format.", counted(pass.unknown_files, "file"));
    }
}

fn describe_search(options: &Options) {
    let whose = if options.agents.is_empty() { "Claude Code" } else { "coding agent's" };
    eprintln!("No {whose} history found. Looked in:");
    options.claude_dirs.iter().for_each(|dir| eprintln!("  {}", projects_dir(dir).display()));
    if options.agents.is_empty() {
        return eprintln!(
            "Use Claude Code once and run this again, or name the directory that holds projects/ \
             with --claude-dir. The `agents` setting adds other coding agents."
        );
    }
    let dirs = options.agents.iter().filter_map(|agent| agent.dirs().first());
    dirs.for_each(|dir| eprintln!("  {}", dir.display()));
    eprintln!(
        "Use one once and run this again, or name its directory: Claude Code's with --claude-dir, and \
         another's with the `agent_dirs` setting."
    );
}

fn describe_sending(export: &Export, destination: &Destination) -> Result<()> {
    let (delivery, outbox) = (&export.delivery, export.exporter.outbox());
    if delivery.records > 0 {
        eprintln!("Sent {} to {destination}.", counted(delivery.records, "record"));
    }
    if delivery.rejected > 0 {
        eprintln!("The receiver did not keep {} of them:", HumanCount(delivery.rejected));
    }
    if delivery.waiting > 0 {
        let count = HumanCount(delivery.waiting);
        eprintln!(
            "The receiver cannot take {count} of them yet. They wait, and each export tries again:"
        );
    } else if delivery.rejected == 0 && !delivery.notices.is_empty() {
        eprintln!("The receiver warns:");
    }
    delivery.notices.iter().for_each(|notice| eprintln!("  {notice}"));
    if !delivery.for_others.is_empty() {
        eprintln!("Your programs' telemetry waits for an export to where it was meant to go:");
        delivery.for_others.iter().for_each(|it| eprintln!("  {}", printable(it)));
    }
    if let Some(reason) = &delivery.last_set_aside_reason {
        let (count, dir) = (delivery.set_aside_batches, outbox.set_aside_dir());
        eprintln!("tokenledger: batches set aside in {}: {count} ({reason})", dir.display());
    }
    if let Some(error) = &export.undelivered {
        eprintln!("tokenledger: cannot send to {destination}: {error}");
        let waiting = outbox.count().context("cannot read the outbox")?;
        let remedy = error.remedy();
        eprintln!(
            "Nothing is lost (batches in the outbox: {waiting}). {remedy}, and export again."
        );
    }
    Ok(())
}
