//! Puts `tokenledger statusline` in the settings, around any status line that is there.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{ClaudeSettings, is_this_program, shell_line};

pub(super) const KEY: &str = "statusLine";

/// Our command, as the settings have it.
pub struct StatusLine {
    pub program: String,
    flags: Vec<String>,
}

impl StatusLine {
    pub fn find(settings: &ClaudeSettings) -> Option<Self> {
        let words = shlex::split(command(settings)?)?;
        let [program, subcommand, flags @ ..] = &words[..] else { return None };
        (is_this_program(program) && subcommand == "statusline")
            .then(|| Self { program: program.clone(), flags: flags.to_vec() })
    }

    /// Gives `settings` the status line of `current`, run through ours.
    pub fn add(
        settings: &mut ClaudeSettings,
        current: &ClaudeSettings,
        program: &str,
    ) -> Result<()> {
        let line = match (Self::find(current), command(current)) {
            (Some(ours), Some(line)) if !Path::new(&ours.program).is_absolute() => line.to_owned(),
            (Some(ours), _) => shell_line(
                [program, "statusline"].into_iter().chain(ours.flags.iter().map(String::as_str)),
            )?,
            (None, Some(own)) => shell_line([program, "statusline", "--wrap", own])?,
            (None, None) => shell_line([program, "statusline"])?,
        };
        let mut entry =
            current.get(KEY).filter(|entry| entry.is_object()).cloned().unwrap_or(json!({}));
        (entry["type"], entry["command"]) = ("command".into(), line.into());
        settings.insert(KEY.into(), entry);
        Ok(())
    }

    /// Leaves the command that ours wrapped, if any.
    pub fn remove(settings: &mut ClaudeSettings) {
        let Some(Self { flags, .. }) = Self::find(settings) else { return };
        let joined = || flags.iter().find_map(|flag| flag.strip_prefix("--wrap="));
        match flags
            .iter()
            .map(String::as_str)
            .skip_while(|flag| *flag != "--wrap")
            .nth(1)
            .or_else(joined)
        {
            Some(own) => settings[KEY]["command"] = own.into(),
            None => drop(settings.shift_remove(KEY)),
        }
    }
}

fn command(settings: &ClaudeSettings) -> Option<&str> {
    settings.get(KEY)?["command"].as_str().filter(|command| !command.trim().is_empty())
}
