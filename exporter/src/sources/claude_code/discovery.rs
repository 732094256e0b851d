//! Where Claude Code keeps its transcripts, and what their names say.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::discover::path_key;
use crate::sources::paths;

/// Claude Desktop gives each Cowork task a Claude folder of its own, below this one.
pub(super) const COWORK: &str = "local-agent-mode-sessions";
const XCODE: &str = "Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig";

/// Claude Code's folders: those `chosen`, else those in `CLAUDE_CONFIG_DIR`, else both defaults and
/// those that Claude Desktop and Xcode have made.
pub fn claude_dirs(chosen: &[PathBuf]) -> Vec<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let home = std::env::home_dir().unwrap_or_default();
    let dirs = if !chosen.is_empty() {
        chosen.to_vec()
    } else if let Some(list) = variable("CLAUDE_CONFIG_DIR") {
        split_list(list)
    } else {
        let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
        let roaming = variable("APPDATA").map_or_else(|| home.join("AppData/Roaming"), Into::into);
        let packaged = home.join("AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming");
        let desktop = [config.clone(), home.join("Library/Application Support"), roaming, packaged];
        let apps = desktop.map(|dir| dir.join("Claude").join(COWORK)).into_iter();
        let apps = apps.chain([home.join(XCODE)]).filter(|dir| dir.is_dir());
        [home.join(".claude"), config.join("claude")].into_iter().chain(apps).collect()
    };
    dirs.into_iter().map(|dir| paths::expand(dir, &home)).collect()
}

/// Whether it is the folder of an app, which keeps the settings there itself.
pub fn is_apps_dir(claude_dir: &Path) -> bool {
    claude_dir.ends_with(COWORK) || claude_dir.ends_with(XCODE)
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
    if is_named_itself || claude_dir.ends_with(COWORK) { claude_dir.to_owned() } else { projects }
}

pub(super) fn is_transcript(path: &Path) -> bool {
    let name = path.as_os_str().as_encoded_bytes();
    // Beside a Cowork task's folder are its outputs, and a log that repeats its calls unfinished.
    (name.ends_with(b".jsonl") || name.ends_with(b".jsonl.record"))
        && (!is_coworks(path) || path.ancestors().any(|dir| dir.ends_with(".claude/projects")))
}

pub(super) fn is_coworks(path: &Path) -> bool {
    path.iter().any(|name| name == COWORK)
}

/// The Claude folder that a transcript is in. Links in its path may have been resolved.
pub(super) fn claude_dir_of<'a>(transcript: &'a Path, dirs: &'a [PathBuf]) -> Option<&'a Path> {
    claude_dirs_of(transcript, dirs).first().copied()
}

/// All that it is in.
pub(super) fn claude_dirs_of<'a>(transcript: &'a Path, dirs: &'a [PathBuf]) -> Vec<&'a Path> {
    let holds = |dir: &&PathBuf| {
        dunce::canonicalize(dir.join("projects")).is_ok_and(|root| transcript.starts_with(root))
    };
    let by_name = || transcript.ancestors().find(|dir| dir.ends_with("projects"))?.parent();
    let holders = Vec::from_iter(dirs.iter().filter(holds).map(PathBuf::as_path));
    if holders.is_empty() { Vec::from_iter(by_name()) } else { holders }
}

/// Claude Code files a session under the directory that it began in, with other marks as hyphens.
/// That is `cwd` or one above it, unless the session has left it.
pub(super) fn first_dir<'a>(transcript: &Path, cwd: &'a str) -> &'a str {
    let letters = |text: &str| String::from_iter(text.chars().filter(char::is_ascii_alphanumeric));
    let folder =
        transcript.ancestors().find(|dir| dir.parent().is_some_and(|it| it.ends_with("projects")));
    let folder = folder.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let mut dirs = cwd.match_indices(['/', '\\']).map(|(end, _)| &cwd[..end]);
    let is_named =
        |dir: &&str| dir.encode_utf16().count() == folder.len() && letters(dir) == letters(&folder);
    dirs.find(is_named).unwrap_or(cwd)
}

/// A subagent's file, or the log of a session's own model calls.
pub(super) fn is_side_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b"agent-") || name.ends_with(b".record")
}

pub(super) fn is_uuid(name: &str) -> bool {
    name.len() == 36 && name.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-')
}

/// The session that the path names, for records that name none.
pub(super) fn session_id(path: &Path) -> Cow<'_, str> {
    let subagents = path.ancestors().find(|dir| dir.ends_with("subagents"));
    let session = subagents.and_then(Path::parent).unwrap_or(path);
    let name = session.file_stem().unwrap_or_default().to_string_lossy();
    if is_uuid(&name) { name } else { format!("x-{:016x}", path_key(session)).into() }
}
