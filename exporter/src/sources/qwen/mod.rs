//! Qwen Code. A session is a file of lines, which tell of its subagents' requests too.

mod chat;
mod log;

use std::io;
use std::path::{Path, PathBuf};

use tokenledger_files::read_text;

use super::json::Raw;
use super::{Kind, Source, paths, recorder};
use crate::discover::Root;
use crate::env_var;
use crate::readers::Reading;

const NAME: &str = "qwen-code";
const HOME: &str = "QWEN_HOME";
const RUNTIME_DIR: &str = "QWEN_RUNTIME_DIR";
const LOG: &str = "token-usage-";

pub(super) const KIND: Kind = Kind {
    name: NAME,
    source: &Qwen,
    usual_dirs: |home| {
        let own = env_var(HOME).map_or_else(|| home.join(".qwen"), PathBuf::from);
        let own = paths::expand(own, home);
        let chosen = env_var(RUNTIME_DIR).map(PathBuf::from).or_else(|| dir_in_settings(&own));
        // Earlier sessions stay where they were.
        [own].into_iter().chain(chosen).collect()
    },
    variables: &[HOME, RUNTIME_DIR],
    tools: "agent artifact ask_user_question create_sub_session cron_create cron_delete cron_list \
        display_image edit enter_plan_mode enter_worktree exec exit_plan_mode exit_worktree \
        get_goal glob grep_search image_gen list_agents list_directory loop_wakeup lsp monitor \
        notebook_edit propose_goal read_file read_many_files read_mcp_resource record_artifact \
        record_source report_findings request_shutdown run_shell_command save_memory send_message \
        skill structured_output task task_create task_list task_stop task_update team_create \
        team_delete team_plan_approval todo_write tool_call tool_search update_goal web_fetch \
        web_search workflow write_file zoom_image",
};

/// A relative one is in each project, where it cannot be found.
fn dir_in_settings(own: &Path) -> Option<PathBuf> {
    let text = read_text(&own.join("settings.json")).ok()??;
    let text = String::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//")));
    let dir = Raw::whole(text.as_bytes()).ok()?.get("advanced").get("runtimeOutputDir").text();
    Some(PathBuf::from(&*dir)).filter(|dir| dir.is_absolute() || dir.starts_with("~"))
}

struct Qwen;

impl Source for Qwen {
    /// The first versions kept their chats in `tmp`, in a form that is only reported.
    fn roots(&self, dir: &Path) -> Vec<Root> {
        let [projects, first] = ["projects", "tmp"].map(|name| Root::tree(&Self, dir.join(name)));
        vec![projects, first, Root::flat(&Self, dir.join("usage"))]
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        let (name, dir) = (file.file_name()?.to_string_lossy(), file.parent()?);
        // Beside a chat are others of its name, such as `ID.ledger.jsonl` and `ID.runtime.json`.
        let is_chat = (dir.ends_with("chats") || dir.ends_with("chats/archive"))
            && name.split_once('.').is_some_and(|(stem, ending)| {
                ending.starts_with("jsonl") || (stem.starts_with("session-") && ending == "json")
            });
        (!paths::is_scratch(&name) && (is_chat || name.starts_with(LOG))).then_some(file)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        let name = reading.transcript.path.file_name().unwrap_or_default().to_string_lossy();
        match (name.ends_with(".jsonl"), name.starts_with(LOG)) {
            (true, false) => recorder::read_lines::<chat::Chat>(reading, buffer),
            (true, true) => recorder::read_lines::<log::Log>(reading, buffer),
            (false, _) => recorder::read_unknown(NAME, reading),
        }
    }
}
