//! What people do to a home, and what they then look at.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::json;

use super::access::words;
use super::{Sandbox, succeed};

pub const DATA: &str = "tokenledger/data";
pub const REQUESTS: &str =
    "SELECT arrayStringConcat(arraySort(groupArray(request_id)), ' ') FROM usage";
pub const PLACES: &str = "SELECT request_id, workspace, machine FROM usage ORDER BY ALL";
/// How many of each kind that [`Sandbox::record_what_has_no_transcript`] makes.
pub const WITHOUT_TRANSCRIPT: &str = "SELECT kind, count() FROM (SELECT kind FROM limit_facts FINAL \
    UNION ALL SELECT 'note' FROM notes UNION ALL SELECT 'run' FROM merged_runs \
    UNION ALL SELECT 'session_mark' FROM merged_session_marks) GROUP BY kind ORDER BY kind";
pub const ONE_OF_EACH: &str = "limit_hit 1\nmeter_reading 1\nnote 1\nrun 1\nsession_mark 1";

/// What a command that must succeed says on standard error.
#[track_caller]
pub fn remarks(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{command:?}\n{said}");
    said
}

impl Sandbox {
    /// As [`super::Server::text`], whether or not a receiver runs.
    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        self.run(&["query", sql]).trim_end_matches('\n').replace('\t', " ")
    }

    #[track_caller]
    pub fn remarks(&self, line: &str) -> String {
        remarks(&mut self.command(&words(line)))
    }

    pub fn remove(&self, relative: &str) {
        fs::remove_dir_all(self.path(relative)).unwrap();
    }

    /// Puts a copy of the directory `from` in the place of `to`.
    pub fn copy_over(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        succeed(Command::new("cp").arg("-a").arg(self.path(from)).arg(self.path(to)));
    }

    /// A meter reading, a note, a hook's event, a run and a hit, each with a name that is private
    /// under strict privacy.
    pub fn record_what_has_no_transcript(&self) {
        let feed = |command: &str, input: serde_json::Value| {
            let mut child = self
                .command(&[command])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
            assert!(child.wait().unwrap().success());
        };
        let meter =
            json!({"used_percentage": 40, "resets_at": Timestamp::now().as_second() + 3600});
        feed("statusline", json!({"session_id": "s", "rate_limits": {"five_hour": meter}}));
        feed(
            "hook",
            json!({"hook_event_name": "SessionStart", "session_id": "s", "cwd": "/work/CANARY"}),
        );
        self.say("note issue --id CANARY-1 --status canary --started-at now --session s");
        self.say("run --agent CANARY --ticket CANARY-2 -- /bin/sh -c :");
        self.say("limit mark");
    }
}
