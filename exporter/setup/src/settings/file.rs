//! A settings file on disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;
use tokenledger_exporter::projects_dir;
use tokenledger_files::durable::{self, Draft, dir_of};

use super::{ClaudeSettings, Object, json_text, jsonc_text, toml_text};

const MAX_LINKS: usize = 40;
const BACKUP_TIME: &str = "%Y%m%dT%H%M%SZ";
const BOM: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    ClaudeJson,
    JsonWithComments,
    Toml,
}

impl Syntax {
    fn parse(self, text: Option<&str>) -> Result<Object> {
        let unmarked = text.unwrap_or_default().trim_start_matches(BOM);
        match self {
            Self::ClaudeJson => parse(text),
            Self::JsonWithComments => jsonc_text::parse(unmarked),
            Self::Toml => toml_text::parse(unmarked),
        }
    }
}

pub struct SettingsFile {
    pub path: PathBuf,
    /// `None` if there is no such file.
    pub text: Option<String>,
    pub settings: Object,
    syntax: Syntax,
}

impl SettingsFile {
    pub fn read(claude_dir: &Path) -> Result<Self> {
        Self::read_as(&projects_dir(claude_dir).with_file_name("settings.json"), Syntax::ClaudeJson)
    }

    pub fn read_toml(path: &Path) -> Result<Self> {
        Self::read_as(path, Syntax::Toml)
    }

    pub(super) fn read_as(path: &Path, syntax: Syntax) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let name = path.display();
        let text = match fs::read_to_string(&path) {
            Ok(text) => Some(text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                bail!("{name} is not UTF-8; save it in that encoding")
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {name}")),
        };
        let settings =
            syntax.parse(text.as_deref()).with_context(|| format!("cannot use {name}"))?;
        Ok(Self { path, text, settings, syntax })
    }

    /// The same file, were it to hold `text`.
    pub fn holding(&self, text: Option<String>) -> Result<Self> {
        let settings = self.syntax.parse(text.as_deref())?;
        Ok(Self { path: self.path.clone(), text, settings, syntax: self.syntax })
    }

    /// This file's text, edited to hold `settings`.
    pub fn text_with(&self, settings: &Object) -> Result<String> {
        let text = self.text.as_deref().filter(|text| !is_blank(text));
        let (rewrite, empty): (fn(&str, &Object) -> Result<String>, _) = match self.syntax {
            Syntax::ClaudeJson => return Ok(json_text::rewrite(text.unwrap_or("{}\n"), settings)?),
            Syntax::JsonWithComments => (jsonc_text::rewrite, "{}\n"),
            Syntax::Toml => (toml_text::rewrite, ""),
        };
        let text = text.unwrap_or(empty);
        let unmarked = text.trim_start_matches(BOM);
        let edited = text[..text.len() - unmarked.len()].to_owned() + &rewrite(unmarked, settings)?;
        ensure!(
            self.syntax.parse(Some(&edited)).is_ok_and(|said| said == *settings),
            "cannot edit {} safely; see whether it has a setting twice",
            self.path.display()
        );
        Ok(edited)
    }

    /// Copies the file to a new name beside it, which only its owner can read.
    pub fn back_up(&self) -> Result<Option<PathBuf>> {
        let Some(text) = &self.text else { return Ok(None) };
        let name = self.path.file_name().unwrap_or_default().display();
        let prefix = format!("{name}.{}-", Timestamp::now().strftime(BACKUP_TIME));
        let copy = || -> io::Result<PathBuf> {
            let mut name = tempfile::Builder::new();
            let mut file = name.prefix(&prefix).suffix(".bak").tempfile_in(dir_of(&self.path))?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            Ok(file.keep()?.1)
        };
        copy().map(Some).with_context(|| format!("cannot back up {}", self.path.display()))
    }

    /// The copies that [`Self::back_up`] has made of the file at `path`.
    pub fn backups(path: &Path) -> Vec<PathBuf> {
        let prefix = format!("{}.", path.file_name().unwrap_or_default().display());
        let is_ours = |backup: &PathBuf| {
            let name = backup.file_name().unwrap_or_default().to_string_lossy();
            let middle = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(".bak"));
            let time = middle.and_then(|middle| middle.split_once('-')).map(|(time, _)| time);
            time.is_some_and(|time| jiff::civil::DateTime::strptime(BACKUP_TIME, time).is_ok())
        };
        let entries = fs::read_dir(dir_of(path)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(is_ours).collect()
    }

    /// Fails if the file is marked read-only, or has changed since it was read.
    pub fn ensure_replaceable(&self) -> Result<()> {
        let name = self.path.display();
        ensure!(
            !self.path.metadata().is_ok_and(|file| file.permissions().readonly()),
            "{name} is read-only; `tokenledger setup --print` shows what to put in it"
        );
        let is_unchanged = fs::read_to_string(&self.path).ok() == self.text;
        ensure!(is_unchanged, "{name} was changed by another program just now; try again");
        Ok(())
    }

    /// Replaces the file all at once, or deletes it. Links to it, its owner and its mode stay.
    pub fn replace(&self, text: Option<&str>) -> Result<()> {
        let target = self.target();
        let replace = || -> io::Result<()> {
            let Some(text) = text else { return durable::remove(&target) };
            durable::create_dir(dir_of(&target))?;
            let draft = Draft::holding(&target, &[text.as_bytes()])?;
            if let Ok(old) = target.metadata() {
                #[cfg(unix)]
                {
                    use std::os::unix::fs::{MetadataExt, fchown};
                    // Only root can give a file away, and only root needs to.
                    let _ = fchown(draft.file(), Some(old.uid()), Some(old.gid()));
                }
                draft.file().set_permissions(old.permissions())?;
            }
            draft.commit()
        };
        replace().with_context(|| format!("cannot write {}", target.display()))
    }

    /// Whether the file's mode lets other users read it.
    pub fn is_shared(&self) -> bool {
        #[cfg(unix)]
        return self.path.metadata().is_ok_and(|file| {
            std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o044 != 0
        });
        #[cfg(not(unix))]
        false
    }

    /// Where symbolic links lead, even to a file that is not there yet.
    fn target(&self) -> PathBuf {
        let follow = |path: &PathBuf| Some(dir_of(path).join(path.read_link().ok()?));
        let steps = std::iter::successors(Some(self.path.clone()), follow);
        steps.take(MAX_LINKS).last().expect("it starts with one")
    }
}

pub(super) fn parse(text: Option<&str>) -> Result<ClaudeSettings> {
    let Some(text) = text.filter(|text| !is_blank(text)) else { return Ok(ClaudeSettings::new()) };
    let value = serde_json::from_str(text.trim_start_matches(BOM))
        .context("it is not valid JSON, which has no comments and no trailing commas")?;
    let Value::Object(settings) = value else { bail!("it does not hold a JSON object") };
    let is_usable = |env: &Value| env.is_object() || env.is_null();
    ensure!(settings.get("env").is_none_or(is_usable), "its `env` is not an object");
    Ok(settings)
}

fn is_blank(text: &str) -> bool {
    text.trim_start_matches(BOM).trim().is_empty()
}
