//! An exporter that runs in the background.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{Sandbox, Server, eventually};

/// Killed with SIGKILL when dropped.
pub struct Watcher {
    child: Child,
    log: PathBuf,
}

/// A transcript's line for one request, made in the project `shop`.
pub fn request_line(id: &str) -> String {
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    let line = json!({
        "type": "assistant", "requestId": id, "sessionId": "s", "cwd": "/work/shop",
        "timestamp": "2026-08-12T09:00:00Z", "message": {"model": "claude-opus-5", "usage": usage},
    });
    format!("{line}\n")
}

impl Sandbox {
    /// Starts `export --watch`, and waits until it has the exporter's folder.
    pub fn watch(&self, flags: &[&str]) -> Watcher {
        let watcher = self.spawn(self.command(&["export", "--watch"]).args(flags));
        watcher.wait_to_say("watching");
        watcher
    }

    pub fn spawn(&self, command: &mut Command) -> Watcher {
        let (file, log) = tempfile::NamedTempFile::new_in(self.path("")).unwrap().keep().unwrap();
        Watcher { child: command.stderr(file).spawn().unwrap(), log }
    }

    pub fn append(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::options().create(true).append(true).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// How many batches wait in the outbox.
    pub fn queued(&self) -> usize {
        let outbox = tokenledger_exporter::Outbox::new(&self.path("tokenledger/state/exporter"));
        outbox.queued().unwrap().len()
    }
}

impl Server {
    #[track_caller]
    pub fn wait_for(&self, sql: &str, expected: &str) {
        eventually(&format!("{sql} to give {expected}"), || {
            (self.text(sql) == expected).then_some(())
        });
    }

    /// Waits until the ledger's request ids, sorted, are `expected`.
    #[track_caller]
    pub fn wait_for_requests(&self, expected: &str) {
        self.wait_for("SELECT request_id FROM usage ORDER BY 1", &expected.replace(' ', "\n"));
    }
}

impl Watcher {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_to_say(&self, words: &str) {
        eventually(words, || self.log().contains(words).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Asks it to stop, as a service manager would, and checks that it does so cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        let status = eventually("the watcher to stop", || self.ended());
        assert!(status.success(), "{status}: {}", self.log());
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
