//! One machine's transcripts, which grow, are replaced and are cut short.
//!
//! No exporter can count a line that vanished before it looked, so a line that is cut is written
//! again later, perhaps to another file.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::json;

pub(super) const TIME: &str = "2026-08-12T09:00:00Z";
const FILES: usize = 6;

#[derive(Default)]
struct File {
    lines: Vec<String>,
    /// The end of the last line, if only its start is written.
    unwritten: String,
}

pub(super) struct History {
    machine: String,
    projects: PathBuf,
    files: [File; FILES],
    to_write: Vec<String>,
    /// The ledger's row for each request.
    rows: Vec<String>,
}

impl History {
    pub(super) fn new(machine: &str, projects: PathBuf) -> Self {
        let machine = machine.to_owned();
        Self { machine, projects, files: Default::default(), to_write: vec![], rows: vec![] }
    }

    pub(super) fn change(&mut self, random: &mut Rng) {
        let file = random.usize(..FILES);
        match random.u8(..8) {
            0 => self.cut(file, random, false),
            1 => self.cut(file, random, true),
            _ => {
                (0..random.u8(..12)).for_each(|_| self.make_request(random));
                random.shuffle(&mut self.to_write);
                self.grow(file, random.usize(..=self.to_write.len()), random.usize(..200));
            }
        }
    }

    /// Writes all that is left, and returns the rows that the ledger must have.
    pub(super) fn finish(&mut self, random: &mut Rng) -> Vec<String> {
        self.grow(random.usize(..FILES), self.to_write.len(), 0);
        (0..FILES).for_each(|file| self.grow(file, 0, 0));
        self.rows.clone()
    }

    /// A request's lines can lack its id or its final count, and come in any order.
    fn make_request(&mut self, random: &mut Rng) {
        let id = format!("{}_{:016}", self.machine, self.rows.len());
        let (input, output) = (random.u32(1..100_000), random.u32(2..5000));
        let line = |has_id: bool, output: u32| {
            let usage = json!({"input_tokens": input, "output_tokens": output});
            let line = json!({
                "type": "assistant", "sessionId": self.machine, "timestamp": TIME,
                "requestId": has_id.then(|| format!("req_{id}")),
                "message": {"id": format!("msg_{id}"), "model": "claude-opus-5", "usage": usage},
            });
            format!("{line}\n")
        };
        self.to_write.push(line(true, output));
        self.to_write.extend((0..random.u8(..3)).map(|_| line(random.bool(), 1)));
        self.rows.push(format!("{} req_{id} {input} {output}", self.machine));
    }

    /// Appends `count` lines, but for the last `held_back` bytes.
    fn grow(&mut self, number: usize, count: usize, held_back: usize) {
        let (path, file) = (self.path(number), &mut self.files[number]);
        let lines = self.to_write.split_off(self.to_write.len() - count);
        let mut text = std::mem::take(&mut file.unwritten) + &lines.concat();
        file.unwritten = text.split_off(text.len().saturating_sub(held_back));
        file.lines.extend(lines);
        let mut out = fs::File::options().create(true).append(true).open(path).unwrap();
        out.write_all(text.as_bytes()).unwrap();
    }

    fn cut(&mut self, number: usize, random: &mut Rng, by_replacing: bool) {
        self.grow(number, 0, 0);
        let (path, file) = (self.path(number), &mut self.files[number]);
        if by_replacing {
            random.shuffle(&mut file.lines);
        }
        self.to_write.extend(file.lines.split_off(random.usize(..=file.lines.len())));
        let kept = file.lines.concat();
        if by_replacing {
            fs::write(path.with_extension("new"), kept).unwrap();
            fs::rename(path.with_extension("new"), path).unwrap();
        } else {
            let out = fs::File::options().write(true).open(path).unwrap();
            out.set_len(kept.len() as u64).unwrap();
        }
    }

    fn path(&self, file: usize) -> PathBuf {
        let folder = self.projects.join(format!("project-{}", file % 3));
        fs::create_dir_all(&folder).unwrap();
        folder.join(format!("{file}.jsonl"))
    }
}
