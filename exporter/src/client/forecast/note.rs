//! How a status line or the guard tells the exporter what to fetch: a file with a line for each thing.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use tokenledger_files::durable;

/// With no exporter to take it, a note would grow by a line for each session.
const MAX_BYTES: usize = 16 << 10;

pub(super) struct Note(pub(super) PathBuf);

impl Note {
    pub(super) fn add(&self, line: &str) {
        let text = self.text();
        if text.lines().any(|it| it == line) {
            return;
        }
        if text.is_empty() {
            let _ = durable::create_dir(durable::dir_of(&self.0));
        } else if text.len() > MAX_BYTES {
            let _ = fs::remove_file(&self.0);
        }
        let file = fs::File::options().create(true).append(true).open(&self.0);
        let _ = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
    }

    /// Its lines, each once and the newest last. The note is then gone.
    pub(super) fn take(&self) -> Vec<String> {
        let (text, mut lines) = (self.text(), Vec::new());
        if !text.is_empty() && fs::remove_file(&self.0).is_ok() {
            for line in text.lines().map(str::to_owned) {
                if !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
        lines
    }

    /// For how long its last line has waited.
    pub(super) fn age(&self) -> Option<Duration> {
        self.0.metadata().ok()?.modified().ok()?.elapsed().ok()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0).unwrap_or_default()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_that_nobody_takes_stays_small() {
        let dir = tempfile::tempdir().unwrap();
        let note = Note(dir.path().join("state/wanted"));
        for index in 0..1000 {
            note.add(&format!("{index:040}"));
        }
        note.add("");
        note.add("");
        let lines = note.take();
        assert!(lines.len() < 500 && lines.ends_with(&[format!("{:040}", 999), String::new()]));
        assert!(note.take().is_empty());
    }
}
