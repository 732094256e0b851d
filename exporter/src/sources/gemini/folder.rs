//! What a chat's place says: `tmp/PROJECT/chats/FILE`, or for a subagent `chats/SESSION/FILE`.

use std::path::Path;

use sha2::{Digest, Sha256};
use tokenledger_files::read_text;

use crate::sources::json::Raw;

pub(super) fn chats_dir(chat: &Path) -> Option<&Path> {
    // A project can be called that too.
    let is_chats = |dir: &&Path| dir.ends_with("chats") && !dir.ends_with("tmp/chats");
    chat.ancestors().skip(1).take(3).find(is_chats)
}

/// For a subagent's chat, the session that it is part of.
pub(super) fn parent_session(chat: &Path) -> Option<&str> {
    chat.parent()?.strip_prefix(chats_dir(chat)?).ok()?.iter().next()?.to_str()
}

fn text_of(file: &Path) -> String {
    read_text(file).ok().flatten().unwrap_or_default()
}

fn gemini_dir(chat: &Path) -> Option<&Path> {
    chats_dir(chat)?.ancestors().nth(3)
}

/// The directory that the chat was held in. Older projects are named by the hash of its path.
pub(super) fn project_dir(chat: &Path) -> Option<String> {
    let project = chats_dir(chat)?.parent()?;
    let noted = text_of(&project.join(".project_root"));
    if !noted.trim().is_empty() {
        return Some(noted.trim().to_owned());
    }
    let (name, list) = (project.file_name()?, text_of(&gemini_dir(chat)?.join("projects.json")));
    let projects = Raw::whole(list.as_bytes()).ok()?.get("projects").fields();
    let (dir, _) = projects.into_iter().find(|(dir, short)| {
        name == &*short.text() || name == &*const_hex::encode(Sha256::digest(dir))
    })?;
    String::from_utf8(dir).ok()
}

/// Whether Gemini CLI is set to sign in with Google, so that a plan pays. No chat says.
pub(super) fn is_on_plan(chat: &Path) -> bool {
    let settings = gemini_dir(chat).map(|dir| text_of(&dir.join("settings.json")));
    // The file may have comments, and the key has moved between versions.
    let settings = settings.unwrap_or_default();
    let mut lines = settings.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.any(|line| line.contains("\"selected") && line.contains("\"oauth-personal\""))
}
