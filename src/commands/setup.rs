//! `tokenledger setup`

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use tokenledger_exporter::{Protocol, env_var};
use tokenledger_proto::wording::printable;
use tokenledger_setup::program;
use tokenledger_setup::settings::{
    ClaudeEnvironment, ClaudeSettings, Credential, Receipt, Receipts, SettingsFile, StatusLine,
    Telemetry, changes, settings_dirs,
};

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
    /// The folder of settings.json; may be repeated [default: CLAUDE_CONFIG_DIR, else ~/.claude]
    #[arg(long = "claude-dir", value_name = "DIR")]
    claude_dirs: Vec<PathBuf>,
}

/// One file, and what is to become of it.
struct Plan {
    file: SettingsFile,
    /// The same file without `setup`.
    bare: SettingsFile,
    wanted: SettingsFile,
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
                let Plan { file, bare, wanted } = plan;
                if !self.remove {
                    telemetry()?.write_bundle(ClaudeEnvironment {
                        settings: &bare.settings,
                        shell: &env_var,
                    })?;
                }
                plan.handle()?;
                match wanted.text.clone().filter(|_| wanted.text != bare.text) {
                    Some(with) => receipts
                        .files
                        .insert(file.path.clone(), Receipt { without: bare.text.clone(), with }),
                    None => receipts.files.remove(&file.path),
                };
                receipts.save(&context.home)?;
            }
        }
        if self.print {
            eprintln!("Nothing was changed.");
        } else if !self.remove {
            self.advise(&context, &telemetry()?, &plans);
        }
        Ok(ExitCode::SUCCESS)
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
        for Plan { wanted, .. } in plans {
            if matches!(telemetry.credential, Some(Credential::Token(_))) && wanted.is_shared() {
                eprintln!(
                    "Warning: other users can read the token in {}; `chmod 600` stops that.",
                    wanted.path.display()
                );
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

impl Plan {
    fn show(&self) {
        let name = self.file.path.display();
        let changes = changes(&self.file.settings, &self.wanted.settings);
        println!("{name}{}", if changes.is_empty() { ": nothing to change" } else { ":" });
        let text = String::from_iter(changes.iter().map(ToString::to_string));
        text.lines().for_each(|line| println!("{}", printable(line)));
    }

    fn handle(&self) -> Result<()> {
        if self.wanted.text == self.file.text {
            return Ok(());
        }
        self.file.ensure_replaceable()?;
        if let Some(backup) = self.file.back_up()? {
            eprintln!("The earlier file is kept as {}.", backup.display());
        }
        self.file.replace(self.wanted.text.as_deref())
    }
}
