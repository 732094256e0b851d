//! Puts `tokenledger statusline` in the settings, around any status line that is there.

use std::path::Path;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use super::{ClaudeSettings, is_this_program, shell_line};

pub(super) const KEY: &str = "statusLine";
/// On Windows, PowerShell would drop a wrapped command's quotes, and Git Bash rewrite its paths.
const WRAP_ENCODED: &str = "--wrap-encoded";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_');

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
            (None, Some(own)) if cfg!(windows) => {
                let own = utf8_percent_encode(own, ENCODED).to_string();
                shell_line([program, "statusline", WRAP_ENCODED, &own])?
            }
            (None, Some(own)) => shell_line([program, "statusline", "--wrap", own])?,
            (None, None) => shell_line([program, "statusline"])?,
        };
        let mut entry =
            current.get(KEY).filter(|entry| entry.is_object()).cloned().unwrap_or(json!({}));
        (entry["type"], entry["command"]) = ("command".into(), line.into());
        settings.insert(KEY.into(), entry);
        Ok(())
    }

    /// The command that `--wrap-encoded` is given.
    pub fn decode(encoded: &str) -> String {
        percent_decode_str(encoded).decode_utf8_lossy().into()
    }

    /// Leaves the command that ours wrapped, if any.
    pub fn remove(settings: &mut ClaudeSettings) {
        let Some(Self { flags, .. }) = Self::find(settings) else { return };
        let value_of = |name: &str| {
            let joined = || flags.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            flags.iter().map(String::as_str).skip_while(|flag| *flag != name).nth(1).or_else(joined)
        };
        match value_of("--wrap").map(String::from).or(value_of(WRAP_ENCODED).map(Self::decode)) {
            Some(own) => settings[KEY]["command"] = own.into(),
            None => drop(settings.shift_remove(KEY)),
        }
    }
}

fn command(settings: &ClaudeSettings) -> Option<&str> {
    settings.get(KEY)?["command"].as_str().filter(|command| !command.trim().is_empty())
}
