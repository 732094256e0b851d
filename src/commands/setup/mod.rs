//! `tokenledger setup`

mod agents;
mod plan;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use tokenledger_exporter::{Protocol, env_var};
use tokenledger_setup::program;
use tokenledger_setup::settings::{
    ClaudeEnvironment, ClaudeSettings, Credential, Receipts, SettingsFile, StatusLine, Telemetry,
    settings_dirs,
};

pub use self::agents::unsent_agents;
use self::plan::Plan;
use crate::config::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Show the change, and make none
    #[arg(long)]
    print: bool,
    /// Undo what setup did
    #[arg(long, conflicts_with_all = ["force", "statusline", "no_statusline", "protocol"])]
    remove: bool,
    /// Take the telemetry over from another collector
    #[arg(long)]
    force: bool,
    /// Add the status line that records the official usage meter, without asking
    #[arg(long, overrides_with = "no_statusline")]
    statusline: bool,
    /// Leave that status line out, or take it out
    #[arg(long)]
    no_statusline: bool,
    /// The receiver's URL [default: that of `login`, else this home's own receiver]
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// http/protobuf, http/json or grpc, which Claude Code does not retry [default: http/protobuf]
    #[arg(long, value_name = "P")]
    protocol: Option<Protocol>,
    /// The folder of Claude Code's settings.json; may be repeated [default: CLAUDE_CONFIG_DIR, else ~/.claude]
    #[arg(long = "claude-dir", value_name = "DIR")]
    claude_dirs: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let mut context = Context::load()?;
        context.settings.endpoint = self.endpoint.clone().or(context.settings.endpoint);
        if !self.claude_dirs.is_empty() {
            context.settings.claude_dirs.clone_from(&self.claude_dirs);
        }
        let mut receipts =
            Receipts::load(&context.home, |warning| eprintln!("Warning: {warning}."))?;
        let client = context.client();
        let telemetry = || Telemetry::of(&client, self.protocol.unwrap_or_default());
        if !self.remove && !self.print {
            telemetry()?.ensure_not_taken(&client)?;
        }
        let mut plans = Vec::new();
        for dir in settings_dirs(client.claude_dirs) {
            let file = SettingsFile::read(&dir)?;
            let bare = file.holding(match receipts.files.get(&file.path) {
                Some(receipt) => receipt.undo(&file)?,
                None if self.remove => telemetry()?.remove_without_receipt(&file)?,
                None => file.text.clone(),
            })?;
            let text = if self.remove {
                bare.text.clone()
            } else {
                Some(file.text_with(&self.wanted(&file, &bare, &telemetry()?)?)?)
            };
            plans.push(Plan { wanted: file.holding(text)?, file, bare });
        }

        for plan in &plans {
            plan.show();
            if !self.print {
                let Plan { file, bare, .. } = plan;
                if !self.remove {
                    telemetry()?.write_bundle(ClaudeEnvironment {
                        settings: &bare.settings,
                        shell: &env_var,
                    })?;
                }
                plan.handle()?;
                match plan.receipt() {
                    Some(receipt) => receipts.files.insert(file.path.clone(), receipt),
                    None => receipts.files.remove(&file.path),
                };
                receipts.save(&context.home)?;
            }
        }
        let is_whole = agents::set_up(&self, &context, telemetry().ok().as_ref())?;
        if self.print {
            eprintln!("Nothing was changed.");
        } else if !self.remove {
            self.advise(&context, &telemetry()?, &plans);
        }
        Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Built on the settings as they were before any earlier `setup`, so that nothing of it lingers.
    fn wanted(
        &self,
        file: &SettingsFile,
        bare: &SettingsFile,
        telemetry: &Telemetry,
    ) -> Result<ClaudeSettings> {
        let before = ClaudeEnvironment { settings: &bare.settings, shell: &env_var };
        let now = ClaudeEnvironment { settings: &file.settings, shell: &env_var };
        let (name, ours) = (file.path.display(), &telemetry.destination);
        // An earlier `setup` may have replaced that collector already.
        let other = before
            .other_collector(ours)
            .filter(|other| now.other_collector(ours).as_ref() == Some(other));
        if let Some(other) = other.filter(|_| !self.force) {
            let refusal = format!(
                "Claude Code already sends telemetry to {other}, by {name} or by OTEL_* variables. \
                 --force replaces that collector. To keep both, put an OpenTelemetry Collector in \
                 between (otel-config/collector-two-back-ends.yaml)"
            );
            if !self.print {
                bail!(refusal);
            }
            eprintln!("Warning: {refusal}.");
        }
        let mut settings = telemetry.apply(before)?;
        if self.no_statusline {
            StatusLine::remove(&mut settings);
        } else if self.statusline || StatusLine::find(&file.settings).is_some() || self.offer()? {
            StatusLine::add(&mut settings, &file.settings, &program::path()?)?;
        }
        Ok(settings)
    }

    fn offer(&self) -> Result<bool> {
        if self.print || !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return Ok(false);
        }
        eprint!(
            "Show and record your five-hour and weekly limits in Claude Code's status line?\n\
             A status line of your own is kept. [Y/n] "
        );
        let mut answer = String::new();
        let has_answered = io::stdin().read_line(&mut answer)? > 0;
        Ok(has_answered && ["", "y", "yes"].contains(&&*answer.trim().to_lowercase()))
    }

    fn advise(&self, context: &Context, telemetry: &Telemetry, plans: &[Plan]) {
        let to = &telemetry.destination;
        eprintln!("Claude Code sends its telemetry to {to} from its next start.");
        if telemetry.lacks_token(&context.client()) {
            eprintln!(
                "Warning: there is no token for it. If it needs one, run `tokenledger login {to}` and then setup again."
            );
        }
        for plan @ Plan { wanted, .. } in plans {
            if matches!(telemetry.credential, Some(Credential::Token(_))) {
                plan.warn_of_shared_token();
            }
            let environment = ClaudeEnvironment { settings: &wanted.settings, shell: &env_var };
            for (name, path) in telemetry.paths() {
                if environment.get(name).map(PathBuf::from) != std::path::absolute(path).ok() {
                    eprintln!(
                        "Warning: {name} names another file, which must hold {} too.",
                        path.display()
                    );
                }
            }
        }
        if !self.no_statusline
            && plans.iter().any(|plan| StatusLine::find(&plan.wanted.settings).is_none())
        {
            eprintln!("`tokenledger setup --statusline` also records your official usage limits.");
        }
        unsent_agents(context).inspect(|hint| eprintln!("{hint}."));
        let exported_to = Context::load().and_then(|usual| usual.client().destination());
        if self.endpoint.is_some() && !exported_to.is_ok_and(|usual| usual.is_at(to.endpoint())) {
            eprintln!(
                "To export there too, set `endpoint` in {}.",
                context.home.config_file().display()
            );
        }
        eprintln!(
            "Next, `tokenledger service install` keeps transcripts flowing, and `tokenledger doctor` checks it all."
        );
    }
}
