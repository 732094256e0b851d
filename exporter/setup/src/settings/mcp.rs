//! Lists `tokenledger mcp` among the MCP servers that Claude Code has in every project.
//!
//! They are in `.claude.json`, which also names the account and can hold a key. So no receipt or
//! backup of it is made: our entry is known by its command.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokenledger_exporter::env_var;

use super::file::Syntax;
use super::{ClaudeSettings, SettingsFile, is_this_program};

const FILE: &str = ".claude.json";
const KEY: &str = "mcpServers";
const NAME: &str = "tokenledger";

/// Where the file that goes with a `settings.json` can be, the one in use first. It is inside
/// `CLAUDE_CONFIG_DIR`, but beside `~/.claude`.
pub fn places(settings: &Path) -> Vec<PathBuf> {
    let (inside, home) = (settings.with_file_name(FILE), std::env::home_dir().unwrap_or_default());
    let is_usual = inside.parent() == Some(&home.join(".claude"));
    let is_named =
        env_var("CLAUDE_CONFIG_DIR").is_some_and(|dir| Path::new(&dir) == home.join(".claude"));
    match (is_usual, is_named) {
        (false, _) => vec![inside],
        (true, true) => vec![inside, home.join(FILE)],
        (true, false) => vec![home.join(FILE), inside],
    }
}

pub fn read(path: &Path) -> Result<SettingsFile> {
    SettingsFile::read_as(path, Syntax::ClaudeJson)
}

pub fn is_listed(settings: &ClaudeSettings) -> bool {
    settings
        .get(KEY)
        .is_some_and(|servers| servers[NAME]["command"].as_str().is_some_and(is_this_program))
}

/// `home` is `TOKENLEDGER_HOME`, if that is set.
pub fn add(settings: &mut ClaudeSettings, program: &str, home: Option<&Path>) -> Result<()> {
    let is_ours = is_listed(settings);
    let servers = settings.entry(KEY).or_insert_with(|| json!({}));
    let servers = servers.as_object_mut().context("its `mcpServers` is not an object")?;
    anyhow::ensure!(
        is_ours || !servers.contains_key(NAME),
        "it has another MCP server called {NAME}"
    );
    let server = servers
        .entry(NAME)
        .or_insert_with(|| json!({"type": "stdio", "command": "", "args": ["mcp"]}));
    server["command"] = program.into();
    if let Some(home) = home.filter(|_| server["env"].is_object() || server["env"].is_null()) {
        server["env"]["TOKENLEDGER_HOME"] = home.to_string_lossy().into();
    }
    Ok(())
}

pub fn remove(settings: &mut ClaudeSettings) {
    if is_listed(settings)
        && let Some(Value::Object(servers)) = settings.get_mut(KEY)
    {
        servers.shift_remove(NAME);
        if servers.is_empty() {
            settings.shift_remove(KEY);
        }
    }
}
