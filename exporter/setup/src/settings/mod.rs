//! Points the telemetry of Claude Code and of other [`agents`] at a receiver, through the user's
//! settings files.
//!
//! What to change is decided on parsed values. Only the `*_text` modules know how a file is written.

pub mod agents;
mod changes;
mod file;
mod guard;
mod json_text;
mod jsonc_text;
pub mod mcp;
mod receipts;
mod status_line;
mod target;
mod telemetry;
mod toml_text;

pub use changes::{Change, Receipt, changes, is_secret};
pub use file::SettingsFile;
pub use guard::Guard;
pub use receipts::Receipts;
pub use status_line::StatusLine;
pub use target::settings_dirs;
pub use telemetry::{ClaudeEnvironment, Credential, Telemetry, certificate_variables};

use crate::shell::line as shell_line;
pub use crate::shell::words as shell_words;

/// The whole of a settings file, or one section of it.
pub type Object = serde_json::Map<String, serde_json::Value>;
pub type ClaudeSettings = Object;

/// Whether a command's first word is this program, wherever it is kept.
fn is_this_program(program: &str) -> bool {
    let name = std::path::Path::new(program).file_stem().and_then(|name| name.to_str());
    name.is_some_and(|name| name.to_ascii_lowercase().starts_with("tokenledger"))
}
