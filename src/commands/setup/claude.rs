//! The part of `setup` that is for Claude Code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::Value;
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

const HOME_VARIABLE: &str = "TOKENLEDGER_HOME";

pub(super) struct Claude<'a> {
    args: &'a Args,
    context: &'a Context,
    receipts: Receipts,
    edits: Vec<Edit>,
    /// How many of them send to another collector, and go on doing so.
    refused: usize,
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
        let (edits, refused, mut seen) = (Vec::new(), 0, BTreeSet::new());
        let mut claude = Self { args, context, receipts, edits, refused };
        for dir in dirs {
            let file = SettingsFile::read(&dir)?;
            if seen.insert(file.path.clone()) && !(args.is_everywhere && claude.is_anothers(&file))
            {
                claude.prepare_file(file)?;
            }
        }
        Ok(claude)
    }

    fn prepare_file(&mut self, file: SettingsFile) -> Result<()> {
        let Self { args, context, .. } = *self;
        let bare = file.holding(match self.receipts.files.get(&file.path) {
            Some(receipt) => receipt.undo(&file)?,
            // Telemetry alone may be the user's own, for a collector at the usual address.
            None if args.is_everywhere && !names_this_program(&file) => file.text.clone(),
            None if args.remove => args.telemetry(context)?.remove_without_receipt(&file)?,
            None => file.text.clone(),
        })?;
        let text = match args.remove {
            true => bare.text.clone(),
            false => match args.with_telemetry(&file, &bare, &args.telemetry(context)?)? {
                Some(settings) => Some(file.text_with(&settings)?),
                None => {
                    self.refused += 1;
                    file.text.clone()
                }
            },
        };
        self.edits.push(Edit { wanted: file.holding(text)?, file, bare });
        Ok(())
    }

    /// Whether the commands that `file` has Claude Code run would use another home.
    fn is_anothers(&self, file: &SettingsFile) -> bool {
        let environment = ClaudeEnvironment { settings: &file.settings, shell: &|_| None };
        let own = env_var(HOME_VARIABLE).map(|_| self.context.home.config.clone());
        match environment.get(HOME_VARIABLE).map(PathBuf::from) {
            None => own.is_some() && !self.receipts.files.contains_key(&file.path),
            named => named != own,
        }
    }

    /// Whether every folder's telemetry goes to the receiver.
    pub(super) fn has_telemetry(&self) -> bool {
        self.refused == 0
    }

    /// Those whose backups are not needed once the change is made. Without a receipt, a backup is
    /// all that has the earlier settings.
    pub(super) fn restored_files(&self) -> impl Iterator<Item = &Path> {
        let is_sure = |edit: &&Edit| {
            self.receipts.files.contains_key(&edit.file.path) || edit.wanted.text == edit.file.text
        };
        self.edits.iter().filter(is_sure).map(|edit| &*edit.file.path)
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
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
            if settings == wanted.settings {
                continue;
            }
            // Where the telemetry was left alone, nothing else has named it.
            if env_var(HOME_VARIABLE).is_some() {
                let env = settings.entry("env").or_insert(Value::Null);
                env[HOME_VARIABLE] = self.context.home.config.to_string_lossy().into();
            }
            *wanted = file.holding(Some(file.text_with(&settings)?))?;
        }
        Ok(())
    }

    pub(super) fn write(&mut self) -> Result<()> {
        for edit @ Edit { file, bare, .. } in &self.edits {
            edit.show(self.args);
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
        let home = env_var(HOME_VARIABLE).map(|_| &*self.context.home.config);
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
                edit.show(self.args);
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

fn names_this_program(SettingsFile { settings, .. }: &SettingsFile) -> bool {
    let environment = ClaudeEnvironment { settings, shell: &|_| None };
    StatusLine::find(settings).is_some()
        || Guard::find(settings).is_some()
        || environment.get(HOME_VARIABLE).is_some()
        || environment.headers_helper().is_some_and(|it| it.contains(" otel-headers "))
}

impl Args {
    /// Built on the settings as they were before any earlier `setup`, so that nothing of it lingers.
    /// `None` if another collector has the telemetry.
    fn with_telemetry(
        &self,
        file: &SettingsFile,
        bare: &SettingsFile,
        telemetry: &Telemetry,
    ) -> Result<Option<ClaudeSettings>> {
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
                eprintln!("tokenledger: the telemetry is left as it was: {refusal}.");
                return Ok(None);
            }
            eprintln!("Warning: {refusal}.");
        }
        telemetry.apply(before).map(Some)
    }
}
