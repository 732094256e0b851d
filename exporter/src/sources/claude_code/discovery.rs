//! Where Claude Code keeps its transcripts, and what their names say.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::discover::path_key;

/// Claude Code's folders: those `chosen`, else those in `CLAUDE_CONFIG_DIR`, else both defaults.
pub fn claude_dirs(chosen: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let home = std::env::home_dir().unwrap_or_default();
    let dirs = if !chosen.is_empty() {
        chosen.to_vec()
    } else if let Some(list) = variable("CLAUDE_CONFIG_DIR") {
        split_list(list)
    } else {
        let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
        vec![home.join(".claude"), config.join("claude")]
    };
    let expand = |dir: PathBuf| dir.strip_prefix("~").map(|rest| home.join(rest)).unwrap_or(dir);
    dirs.into_iter().map(expand).collect()
}

/// One path, or several with commas or the platform's separator between them.
fn split_list(list: OsString) -> Vec<PathBuf> {
    match list.to_str() {
        Some(text) if !Path::new(text).is_dir() => text
            .split(',')
            .flat_map(|part| std::env::split_paths(part.trim()))
            .filter(|path| !path.as_os_str().is_empty())
            .collect(),
        _ => vec![list.into()],
    }
}

/// Where the transcripts of a Claude folder are. Naming `projects` itself is a common slip.
pub fn projects_dir(claude_dir: &Path) -> PathBuf {
    let projects = claude_dir.join("projects");
    let is_named_itself = claude_dir.ends_with("projects") && !projects.exists();
    if is_named_itself { claude_dir.to_owned() } else { projects }
}

pub(super) fn is_transcript(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    name.ends_with(b".jsonl") || name.ends_with(b".jsonl.record")
}

/// A subagent's file, or the log of a session's own model calls.
pub(super) fn is_side_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"agent-") || name.ends_with(b".record")
}

/// The session that the path names, for records that name none.
pub(super) fn session_id(path: &Path) -> Cow<'_, str> {
    let subagents = path.ancestors().find(|dir| dir.ends_with("subagents"));
    let session = subagents.and_then(Path::parent).unwrap_or(path);
    let name = session.file_stem().unwrap_or_default().to_string_lossy();
    let is_uuid = name.len() == 36 && name.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    if is_uuid { name } else { format!("x-{:016x}", path_key(session)).into() }
}
