//! Points Claude Code's telemetry at a receiver, through the user's `settings.json`.
//!
//! What to change is decided on parsed values. Only [`json_text`] knows how the file is written.

mod changes;
mod file;
mod json_text;
mod receipts;
mod status_line;
mod target;
mod telemetry;

pub use changes::{Change, Receipt, changes};
pub use file::SettingsFile;
pub use receipts::Receipts;
pub use status_line::StatusLine;
pub use target::settings_dirs;
pub use telemetry::{ClaudeEnvironment, Credential, Telemetry, certificate_variables};

/// The whole of a `settings.json`.
pub type ClaudeSettings = serde_json::Map<String, serde_json::Value>;

/// The words of a command line, or none if its quotes do not match.
pub fn shell_words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_default()
}

/// One command line for the shell that Claude Code runs its helpers in.
pub fn shell_line<'a>(words: impl IntoIterator<Item = &'a str>) -> anyhow::Result<String> {
    Ok(shlex::try_join(words)?)
}
