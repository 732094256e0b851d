//! GitHub Copilot CLI. A session is a file of events, its subagents' among them.

mod counts;
mod events;
mod runs;
mod store;

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::{Kind, Source, paths, recorder};
use crate::discover::Root;
use crate::env_var;
use crate::readers::Reading;

const NAME: &str = "copilot";
const HOME: &str = "COPILOT_HOME";
const SESSIONS: &str = "session-state";
/// The first versions kept a document for each session here, without usage.
const FIRST_SESSIONS: &str = "history-session-state";
/// The ledger knows that a plan pays for what this provider serves.
const GITHUB: &str = "github-copilot";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Copilot,
    usual_dirs: |home| vec![env_var(HOME).map_or_else(|| home.join(".copilot"), PathBuf::from)],
    variables: &[HOME],
    tools: "apply_patch ask_user bash context_board create edit exit_plan_mode \
        fetch_copilot_cli_documentation glob grep list_agents list_bash list_powershell lsp \
        powershell read_agent read_bash read_powershell report_intent rg session_store_sql \
        show_file skill sql stop_bash stop_powershell store_memory str_replace_editor task \
        task_complete update_todo view web_fetch web_search write_agent write_bash write_powershell",
};

struct Copilot;

impl Source for Copilot {
    fn roots(&self, dir: &Path) -> Vec<Root> {
        vec![Root::tree(&Self, dir.join(SESSIONS)), Root::flat(&Self, dir.join(FIRST_SESSIONS))]
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let name = file.file_name()?.to_string_lossy();
        let depth = file.ancestors().position(|dir| dir.ends_with(SESSIONS));
        let is_transcript = match depth {
            // Before sessions had folders.
            Some(1) => name.ends_with(".jsonl"),
            // What the agent wrote for itself.
            Some(3..) => false,
            _ if file.parent()?.ends_with(FIRST_SESSIONS) => name.ends_with(".json"),
            _ => name.starts_with("events."),
        };
        (is_transcript && !paths::is_scratch(&name)).then_some(file)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        match reading.transcript.path.extension().and_then(OsStr::to_str) {
            Some("jsonl") => recorder::read_lines::<events::Events>(reading, buffer),
            _ => recorder::read_unknown(NAME, reading),
        }
    }
}

/// The session's id, as the place of its file gives it.
fn session_named(file: &Path) -> &str {
    let stem = file.file_stem().filter(|stem| *stem != "events");
    stem.or_else(|| file.parent()?.file_name()).and_then(OsStr::to_str).unwrap_or_default()
}
