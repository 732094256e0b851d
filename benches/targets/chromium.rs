//! A browser that says how long each page took to draw.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::peers::{cache, project};
use crate::support::succeed;

pub struct Chromium {
    timer: Child,
    answers: Lines<BufReader<ChildStdout>>,
    _folder: tempfile::TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut install = Command::new(project("tests/interop/dashboards/install"));
        succeed(install.arg(folder.path()).env("TOKENLEDGER_CI_CACHE", cache()));
        let mut node = Command::new("node");
        node.arg(folder.path().join("timer.js")).env("HOME", folder.path());
        let mut timer = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(timer.stdout.take().unwrap()).lines();
        Self { timer, answers, _folder: folder }
    }

    /// In milliseconds, from the start of the navigation.
    pub fn load(&mut self, address: &str) -> f64 {
        writeln!(self.timer.stdin.as_mut().unwrap(), "{address}").unwrap();
        self.answers.next().expect("the page failed").unwrap().parse().unwrap()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.timer.wait();
    }
}
