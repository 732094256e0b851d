//! Reports the requests in a month's usage log whose session has no chat, as with recording off.
//!
//! They are not counted. The log shares no id with the chats, so the requests of a chat that was
//! read and then deleted would count twice.

use std::fs;
use std::path::Path;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::NAME;
use crate::sources::json::{Raw, Scan};
use crate::sources::recorder::{Format, Recorder};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Log {
    #[serde(skip)]
    chats: Option<HashSet<String>>,
}

impl Format for Log {
    const SENDER: &'static str = NAME;
    const KEPT_DEPTH: usize = 1;

    fn read(&mut self, line: &[u8], recorder: &mut Recorder<'_>) -> Scan {
        let chat = format!("{}.jsonl", Raw::whole(line)?.get("sessionId").text());
        if !self.chats.get_or_insert_with(|| chats(&recorder.transcript.path)).contains(&chat) {
            recorder.unknown_type("request_without_chat");
        }
        Ok(())
    }
}

/// The names of the files in every project's chats.
fn chats(log: &Path) -> HashSet<String> {
    let entries = |dir| fs::read_dir(dir).into_iter().flatten().flatten();
    let projects = entries(log.parent().unwrap_or(log).with_file_name("projects"));
    let dirs = projects.flat_map(|it| ["chats", "chats/archive"].map(|dir| it.path().join(dir)));
    dirs.flat_map(entries).filter_map(|it| it.file_name().into_string().ok()).collect()
}
