//! `tokenledger resync`

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use tokenledger_exporter::{AlreadyRunning, Control, Destination, Exporter, Profile, Status};

use super::export::{self};
use super::flags::{Content, Route};
use crate::config::{Context, Privacy};
use crate::runtime;

/// How long a watcher may take to finish the pass that it is in.
const NUDGE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    route: Route,
    #[command(flatten)]
    content: Content,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = self.route.load()?;
        self.content.apply(&mut context.settings);
        runtime::start_logging(&context.settings);
        let options = context.client().options()?;
        let (control, destination) = (Control::new(&options.dir), context.client().destination()?);
        let asked = Profile::of(&options, &destination);
        let code = match Exporter::open(options) {
            Err(error) if error.is::<AlreadyRunning>() && control.is_watched() => {
                self.ask_watcher(&context, &control, &asked)?;
                ExitCode::SUCCESS
            }
            opened => {
                let exporter = opened?;
                control.request_resync().context("cannot start the resync")?;
                runtime::block_on(export::import_with(&context, exporter))?
            }
        };
        if asked.is_strict {
            eprintln!(
                "A ledger keeps the names that it was sent before. To replace them, run \
                 `tokenledger delete --machine NAME` as an owner, and then lift that deletion."
            );
        }
        Ok(code)
    }

    fn ask_watcher(&self, context: &Context, control: &Control, asked: &Profile) -> Result<()> {
        let cannot = "cannot reach the running exporter";
        control.nudge().context(cannot)?;
        let started = Instant::now();
        while control.is_nudged() {
            ensure!(
                control.is_watched() && started.elapsed() < NUDGE_TIMEOUT,
                "{cannot}; try again"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        let status = Status::read(&context.home.exporter());
        if let Some(setting) = self.disagreement(context, asked, &status.profile) {
            bail!(
                "the running exporter (process {}) has another `{setting}`. Stop it first, or put \
                 the setting in config.toml and start it without a flag or variable for that",
                status.pid
            );
        }
        control.request_resync().and_then(|()| control.nudge()).context(cannot)?;
        eprintln!(
            "The running exporter is sending everything again to {}, with {} privacy. \
             `tokenledger status` shows how far it is.",
            Destination::origin_of(&status.profile.endpoint),
            if status.profile.is_strict { "strict" } else { "standard" },
        );
        Ok(())
    }

    /// A setting that was chosen for this command, and that the watcher would not follow.
    fn disagreement(&self, context: &Context, asked: &Profile, used: &Profile) -> Option<&str> {
        let settings = &context.settings;
        let chose_privacy = settings.privacy == Privacy::Strict || self.content.privacy.is_some();
        let chose_dirs = !settings.claude_dirs.is_empty();
        let differences = [
            ("endpoint", settings.endpoint.is_some() && asked.endpoint != used.endpoint),
            ("privacy", chose_privacy && asked.is_strict != used.is_strict),
            ("machine", settings.machine.is_some() && asked.machine != used.machine),
            ("claude_dirs", chose_dirs && asked.claude_dirs != used.claude_dirs),
            ("titles", asked.titles && !used.titles),
        ];
        differences.into_iter().find_map(|(setting, differs)| differs.then_some(setting))
    }
}
