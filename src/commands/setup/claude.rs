//! The part of `setup` that is for Claude Code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use tokenledger_exporter::env_var;
use tokenledger_setup::program;
use tokenledger_setup::settings::{
    ClaudeEnvironment, ClaudeSettings, Credential, Guard, Receipts, SettingsFile, StatusLine,
    Telemetry, mcp, settings_dirs,
};

use super::Args;
use super::choices::Choices;
use super::edit::Edit;
use crate::config::Context;

pub(super) struct Claude<'a> {
    args: &'a Args,
    context: &'a Context,
    receipts: Receipts,
    edits: Vec<Edit>,
}

/// What is in all of Claude Code's folders already.
pub(super) struct Present {
    pub(super) statusline: bool,
    pub(super) guard: bool,
    pub(super) mcp: bool,
}

impl<'a> Claude<'a> {
    /// Works out the change to the telemetry, so that any refusal comes before the first question.
    pub(super) fn prepare(args: &'a Args, context: &'a Context) -> Result<Self> {
        let receipts = Receipts::load(&context.home, |warning| eprintln!("Warning: {warning}."))?;
        let mut dirs = settings_dirs(&context.settings.claude_dirs);
        if args.is_everywhere {
            dirs.extend(receipts.files.keys().filter_map(|file| Some(file.parent()?.into())));
        }
        let (mut edits, mut seen) = (Vec::new(), BTreeSet::new());
        for dir in dirs {
            let file = SettingsFile::read(&dir)?;
            if !seen.insert(file.path.clone()) {
                continue;
            }
            let bare = file.holding(match receipts.files.get(&file.path) {
                Some(receipt) => receipt.undo(&file)?,
                // What has no receipt here may be another home's.
                None if args.is_everywhere && !is_for(&file, context) => continue,
                None if args.remove => args.telemetry(context)?.remove_without_receipt(&file)?,
                None => file.text.clone(),
            })?;
            let text = match args.remove {
                true => bare.text.clone(),
                false => Some(file.text_with(&args.with_telemetry(
                    &file,
                    &bare,
                    &args.telemetry(context)?,
                )?)?),
            };
            edits.push(Edit { wanted: file.holding(text)?, file, bare });
        }
        Ok(Self { args, context, receipts, edits })
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &Path> {
        self.edits.iter().map(|edit| &*edit.file.path)
    }

    pub(super) fn present(&self) -> Present {
        let in_all = |has: fn(&SettingsFile) -> bool| self.edits.iter().all(|edit| has(&edit.file));
        Present {
            statusline: in_all(|file| StatusLine::find(&file.settings).is_some()),
            guard: in_all(|file| Guard::find(&file.settings).is_some()),
            mcp: in_all(|file| {
                mcp::read(&mcp::places(&file.path)[0]).is_ok_and(|it| mcp::is_listed(&it.settings))
            }),
        }
    }

    pub(super) fn add(&mut self, choices: &Choices) -> Result<()> {
        for Edit { file, wanted, .. } in &mut self.edits {
            let (mut settings, current) = (wanted.settings.clone(), &file.settings);
            match choices.statusline.unwrap_or(StatusLine::find(current).is_some()) {
                true => StatusLine::add(&mut settings, current, &program::path()?)?,
                false => StatusLine::remove(&mut settings),
            }
            match choices.guard.unwrap_or(Guard::find(current).is_some()) {
                true => Guard::add(&mut settings, current, &program::path()?)?,
                false => Guard::remove(&mut settings),
            }
            *wanted = file.holding(Some(file.text_with(&settings)?))?;
        }
        Ok(())
    }

    pub(super) fn write(&mut self) -> Result<()> {
        for edit @ Edit { file, bare, .. } in &self.edits {
            edit.show();
            if self.args.print {
                continue;
            }
            if !self.args.remove {
                let before = ClaudeEnvironment { settings: &bare.settings, shell: &env_var };
                self.args.telemetry(self.context)?.write_bundle(before)?;
            }
            edit.handle()?;
            match edit.receipt() {
                Some(receipt) => self.receipts.files.insert(file.path.clone(), receipt),
                None => self.receipts.files.remove(&file.path),
            };
            self.receipts.save(&self.context.home)?;
        }
        Ok(())
    }

    /// With no choice, a server that is listed stays, and follows this program if it has moved.
    pub(super) fn list_mcp_server(&self, choice: Option<bool>) -> Result<()> {
        let home = env_var("TOKENLEDGER_HOME").map(|_| &*self.context.home.config);
        let places = self.files().flat_map(|file| mcp::places(file).into_iter().zip(0..));
        for (path, rank) in places {
            let is_asked_for = choice == Some(true) && rank == 0;
            let file = match mcp::read(&path) {
                Err(_) if !is_asked_for => continue,
                file => file?,
            };
            let mut settings = file.settings.clone();
            if choice == Some(false) {
                mcp::remove(&mut settings);
            } else if is_asked_for || mcp::is_listed(&settings) {
                mcp::add(&mut settings, &program::path()?, home)
                    .with_context(|| format!("cannot use {}", path.display()))?;
            }
            if settings != file.settings {
                let text = (!settings.is_empty()).then(|| file.text_with(&settings)).transpose()?;
                // With no bare text, it is not backed up.
                let edit = Edit { bare: file.holding(None)?, wanted: file.holding(text)?, file };
                edit.show();
                if !self.args.print {
                    edit.handle()?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn advise(&self, telemetry: &Telemetry) {
        let Self { context, edits, .. } = self;
        let to = &telemetry.destination;
        eprintln!("Claude Code sends its telemetry to {to} from its next start.");
        if telemetry.lacks_token(&context.client()) {
            eprintln!(
                "Warning: there is no token for it. If it needs one, run `tokenledger login {to}` and then setup again."
            );
        }
        for edit @ Edit { wanted, .. } in edits {
            if matches!(telemetry.credential, Some(Credential::Token(_))) {
                edit.warn_of_shared_token();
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
    }
}

/// Whether the commands that `file` has Claude Code run would use this home.
fn is_for(file: &SettingsFile, context: &Context) -> bool {
    let named =
        ClaudeEnvironment { settings: &file.settings, shell: &|_| None }.get("TOKENLEDGER_HOME");
    named.map(PathBuf::from) == env_var("TOKENLEDGER_HOME").map(|_| context.home.config.clone())
}

impl Args {
    /// Built on the settings as they were before any earlier `setup`, so that nothing of it lingers.
    fn with_telemetry(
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
        telemetry.apply(before)
    }
}
