//! Codex CLI. Each thread has a rollout file, which may be archived, compressed or rewritten.

mod ancestors;
mod copies;
mod limits;
mod line;
mod rollout;
mod tools;
mod usage;

use std::io;
use std::path::{Path, PathBuf};

use super::{Kind, Source, recorder};
use crate::discover::Root;
use crate::env_var;
use crate::readers::Reading;

const NAME: &str = "codex";
const HOME: &str = "CODEX_HOME";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Codex,
    usual_dirs: |home| vec![env_var(HOME).map_or_else(|| home.join(".codex"), PathBuf::from)],
    variables: &[HOME],
    tools: "apply_patch close_agent exec exec_command followup_task js_repl list_agents \
        list_mcp_resource_templates list_mcp_resources local_shell read_mcp_resource \
        request_permissions request_user_input resume_agent send_input send_message shell \
        shell_command spawn_agent tool_search update_plan view_image wait wait_agent write_stdin",
};

struct Codex;

impl Source for Codex {
    fn roots(&self, dir: &Path) -> Vec<Root> {
        // Naming `sessions` itself is a common slip.
        let is_named_itself = dir.ends_with("sessions") && !dir.join("sessions").exists();
        let dir = dir.parent().filter(|_| is_named_itself).unwrap_or(dir);
        ["sessions", "archived_sessions"].map(|name| Root::tree(&Self, dir.join(name))).into()
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let name = file.file_name()?.to_string_lossy();
        let is_scratch = name.starts_with('.') || name.ends_with(".tmp") || name.ends_with(".lock");
        (!is_scratch && (name.starts_with("rollout-") || is_rollout(&file))).then_some(file)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        match is_rollout(&reading.transcript.path) {
            true => recorder::read_lines::<rollout::Rollout>(reading, buffer),
            false => recorder::read_unknown(NAME, reading),
        }
    }
}

fn is_rollout(file: &Path) -> bool {
    let name = file.as_os_str().as_encoded_bytes();
    name.ends_with(b".jsonl") || name.ends_with(b".jsonl.zst")
}

/// A rollout's name without its endings: `rollout-TIME-THREAD`, and after a revert `_` and more.
fn stem(file: &Path) -> &str {
    let name = file.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    name.split('.').next().unwrap_or_default()
}

fn thread_named(file: &Path) -> &str {
    const TIME: usize = "rollout-2026-01-01T00-00-00-".len();
    let name = stem(file).split('_').next().unwrap_or_default();
    name.get(TIME..).filter(|id| !id.is_empty()).unwrap_or(name)
}
