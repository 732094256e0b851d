//! Gemini CLI. A session is a file of lines, or until April 2026 one JSON object.

mod chat;
mod folder;

use std::io;
use std::path::{Path, PathBuf};

use super::recorder::{self, Format};
use super::{Kind, Source, paths};
use crate::discover::Root;
use crate::env_var;
use crate::readers::Reading;
use chat::Chat;

const NAME: &str = "gemini-cli";
const HOME: &str = "GEMINI_CLI_HOME";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Gemini,
    usual_dirs: |home| {
        let home = env_var(HOME).map_or_else(|| home.to_owned(), PathBuf::from);
        // The second is where the sandbox of macOS lets it write.
        vec![home.join(".gemini"), home.join(".cache/.gemini")]
    },
    variables: &[HOME],
    tools: "activate_skill ask_user complete_task delegate_to_agent enter_plan_mode exit_plan_mode \
        glob google_web_search grep_search invoke_agent list_directory read_file read_many_files \
        replace run_shell_command save_memory search_file_content web_fetch write_file write_todos",
};

struct Gemini;

impl Source for Gemini {
    fn roots(&self, dir: &Path) -> Vec<Root> {
        vec![Root::tree(&Self, dir.join("tmp"))]
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let name = file.file_name()?.to_string_lossy();
        (!paths::is_scratch(&name) && folder::chats_dir(&file).is_some()).then_some(file)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        match reading.transcript.path.extension().and_then(|ending| ending.to_str()) {
            Some("jsonl") => recorder::read_lines::<Chat>(reading, buffer),
            Some("json") => recorder::read_document(
                (NAME, Chat::KEPT_DEPTH + 2),
                reading,
                |session, recorder| {
                    if !session.get("messages").is_set() {
                        return recorder.unknown_format();
                    }
                    let mut chat = Chat::default();
                    chat.open(recorder);
                    chat.record(session, recorder);
                },
            ),
            _ => recorder::read_unknown(NAME, reading),
        }
    }
}
