//! The telemetry of coding agents besides Claude Code.
//!
//! No setting keeps commands, prompts and paths out of it, so it is only ever pointed at a receiver
//! on this machine, which drops them.

mod choice;
mod codex;
mod gemini;
mod receipts;
mod receiver;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokenledger_exporter::{Agent, Destination};

pub use self::choice::{chosen, every, is_installed, unsent};
pub use self::receipts::{AgentReceipt, AgentReceipts};
pub use self::receiver::Receiver;
use super::file::Syntax;
use super::{Object, Receipt, SettingsFile};

pub const KINDS: [&Kind; 2] = [&codex::KIND, &gemini::KIND];

/// An agent whose telemetry can be set. Its functions see only its `section` of the file.
pub struct Kind {
    /// As [`Agent::name`].
    pub name: &'static str,
    pub title: &'static str,
    /// What its telemetry holds whatever its settings say.
    pub content: &'static str,
    file: &'static str,
    /// Its folder of sessions, which `agent_dirs` may name in place of the one above.
    sessions: &'static str,
    syntax: Syntax,
    section: &'static str,
    route: fn(&Object) -> Route<'_>,
    /// Why it cannot or must not send to a receiver on this machine.
    obstacle: fn(&Receiver) -> Option<String>,
    /// The flag says that the section was for another collector, whose credentials must go.
    apply: fn(&mut Object, &Receiver, bool) -> Result<()>,
}

/// Where a file has its agent send events.
#[derive(Default)]
struct Route<'a> {
    is_on: bool,
    endpoint: Option<&'a str>,
    /// A place that is not a URL.
    other: Option<&'static str>,
    headers: Option<&'a Value>,
}

/// What a file says, from the point of view of one receiver.
#[derive(PartialEq)]
pub enum State {
    Off,
    On,
    /// It names the receiver, but not the token or the privacy that this machine has now.
    Outdated,
    /// Fit to be shown.
    Elsewhere(String),
}

impl Kind {
    /// The files that `agent` reads. Only one that `is_named` in the settings gets a new folder.
    pub fn files(&self, agent: &Agent, is_named: bool) -> Vec<PathBuf> {
        let dirs = agent.dirs().iter().filter(|dir| !dir.ends_with(self.sessions));
        let files = dirs.enumerate().filter_map(|(at, dir)| {
            let file = std::path::absolute(dir.join(self.file)).ok()?;
            (file.exists() || (at == 0 && (is_named || dir.is_dir()))).then_some(file)
        });
        files.collect()
    }

    pub fn read(&self, path: &Path) -> Result<SettingsFile> {
        let file = SettingsFile::read_as(path, self.syntax)?;
        ensure!(
            file.settings.get(self.section).is_none_or(|it| it.is_object() || it.is_null()),
            "cannot use {}: its `{}` is not a group of settings",
            path.display(),
            self.section
        );
        Ok(file)
    }

    /// Why only its files can be used.
    pub fn obstacle(&self, receiver: &Receiver) -> Option<String> {
        if receiver.is_on_this_machine {
            return (self.obstacle)(receiver);
        }
        let (content, to) = (self.content, &receiver.destination);
        Some(format!("its telemetry always holds {content}, and {to} is not on this machine"))
    }

    pub fn state(&self, file: &SettingsFile, receiver: &Receiver) -> State {
        let section = self.section_of(file);
        let Route { is_on, endpoint, other, headers } = (self.route)(&section);
        let is_sent = |(name, value): (&String, &Value)| {
            headers.and_then(|headers| headers.get(name)) == Some(value)
        };
        match (other, endpoint) {
            (Some(other), _) => State::Elsewhere(other.into()),
            (_, Some(url)) if !receiver.destination.is_at(url) => {
                State::Elsewhere(Destination::origin_of(url))
            }
            _ if !is_on => State::Off,
            _ if receiver.headers.iter().all(is_sent) => State::On,
            _ => State::Outdated,
        }
    }

    /// The settings of `bare`, changed so that events go to `receiver`.
    pub fn apply(&self, bare: &SettingsFile, receiver: &Receiver) -> Result<Object> {
        let (mut settings, mut section) = (bare.settings.clone(), self.section_of(bare));
        let is_moved = matches!(self.state(bare, receiver), State::Elsewhere(_));
        (self.apply)(&mut section, receiver, is_moved)?;
        settings.insert(self.section.into(), section.into());
        Ok(settings)
    }

    /// The text of `file` without what `setup` did. What its owner has changed since, stays.
    pub fn undo(&self, file: &SettingsFile, receipt: &Receipt) -> Result<Option<String>> {
        match &file.text {
            None => return Ok(None),
            Some(text) if *text == receipt.with => return Ok(receipt.without.clone()),
            Some(_) => {}
        }
        let without = file.holding(receipt.without.clone())?;
        let with = file.holding(Some(receipt.with.clone()))?;
        let mut settings = file.settings.clone();
        restore(&mut settings, self.section, &without.settings, &with.settings);
        file.text_with(&settings).map(Some)
    }

    /// For a file that has outlived our state: takes out what `setup` would put in.
    pub fn undo_without_receipt(
        &self,
        file: &SettingsFile,
        receiver: &Receiver,
    ) -> Result<Option<String>> {
        if !matches!(self.state(file, receiver), State::On | State::Outdated) {
            return Ok(file.text.clone());
        }
        let empty = file.holding(None)?;
        let with = empty.text_with(&self.apply(&empty, receiver)?)?;
        self.undo(file, &Receipt { without: None, with })
    }

    fn section_of(&self, file: &SettingsFile) -> Object {
        object(file.settings.get(self.section))
    }
}

/// Takes back, in `now`, what was done to `key` between `before` and `after`.
fn restore(now: &mut Object, key: &str, before: &Object, after: &Object) {
    let (old, ours) = (before.get(key), after.get(key));
    if old == ours {
        return;
    }
    // An exporter is ours or theirs as a whole: half of one would stop Codex from starting, or
    // give one collector's credentials to another.
    let address = ours.and_then(codex::endpoint_of);
    let is_ours = match address {
        Some(_) => now.get(key).and_then(codex::endpoint_of) == address,
        None => now.get(key) == ours,
    };
    if is_ours {
        match old {
            Some(old) => now.insert(key.into(), old.clone()),
            None => now.shift_remove(key),
        };
    } else if let (Some(Value::Object(members)), None) = (now.get_mut(key), address) {
        let (before, after) = (object(old), object(ours));
        for name in before.keys().chain(after.keys()) {
            restore(members, name, &before, &after);
        }
        if members.is_empty() && old.is_none() {
            now.shift_remove(key);
        }
    }
}

fn object(value: Option<&Value>) -> Object {
    value.and_then(Value::as_object).cloned().unwrap_or_default()
}

/// Switches off those of `names` that are on.
fn switch_off(section: &mut Object, names: &[&str]) {
    for name in names {
        if let Some(Value::Bool(is_on)) = section.get_mut(*name) {
            *is_on = false;
        }
    }
}
