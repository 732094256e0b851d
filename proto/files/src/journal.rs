//! A bounded directory of files of lines, which any process adds to and any other empties.
//!
//! There is no lock. A reader renames a file before it reads it, and a writer that then finds its
//! file gone writes the line again, so a line can be read twice but is never missed.

use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use crate::durable;

pub const MAX_BYTES: u64 = 256 << 20;
pub const MAX_FILES: usize = 10_000;
/// A file is read whole.
const FILE_BYTES: u64 = 2 << 20;
/// Measuring takes a call for each file, so others' lines are counted only this often.
const MEASURE_EVERY: Duration = Duration::from_secs(60);
const WRITTEN: &str = "jsonl";
const TAKEN: &str = "taken";

/// One process's lines.
#[derive(Debug)]
pub struct Journal {
    dir: PathBuf,
    /// The last is written to.
    files: Vec<PathBuf>,
    last_file_bytes: u64,
    /// How many more bytes fit, and when that was measured.
    room: Option<(u64, Instant)>,
}

impl Journal {
    /// Creates nothing.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, files: Vec::new(), last_file_bytes: 0, room: None }
    }

    /// Adds lines, each with its newline. They outlast the process, though not a power cut.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        let (room, measured) = match self.room {
            Some(known) if known.1.elapsed() < MEASURE_EVERY => known,
            _ => (room_in(&self.dir)?, Instant::now()),
        };
        let left = room.checked_sub(lines.len() as u64);
        self.room = Some((left.unwrap_or(room), measured));
        left.ok_or(io::ErrorKind::QuotaExceeded)?;
        loop {
            if self.files.is_empty() || self.last_file_bytes >= FILE_BYTES {
                durable::create_dir(&self.dir)?;
                self.files.push(self.dir.join(new_name()).with_extension(WRITTEN));
                self.last_file_bytes = 0;
            }
            let (path, mut options) = (&self.files[self.files.len() - 1], OpenOptions::new());
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let written = options.append(true).create(true).open(path);
            let written = written.and_then(|mut file| file.write_all(lines));
            // Nothing may follow a torn line.
            self.last_file_bytes += if written.is_ok() { lines.len() as u64 } else { FILE_BYTES };
            written?;
            if path.exists() {
                return Ok(());
            }
        }
    }

    /// Lets go of the files so far. They wait for a reader unless the caller removes them.
    pub fn release(&mut self) -> Vec<PathBuf> {
        std::mem::take(&mut self.files)
    }
}

/// Oldest first.
pub fn files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
    paths.retain(|path| path.extension().is_some_and(|it| it == WRITTEN || it == TAKEN));
    paths.sort_unstable();
    Ok(paths)
}

/// Gives a file a name under which it gains no more lines.
pub fn take(path: &Path) -> io::Result<PathBuf> {
    if path.extension().is_some_and(|it| it == TAKEN) {
        return Ok(path.to_owned());
    }
    // Its writer may make another of the same name.
    let taken = path.with_extension(format!("{}.{TAKEN}", new_name()));
    fs::rename(path, &taken).map(|()| taken)
}

fn room_in(dir: &Path) -> io::Result<u64> {
    let files = files(dir)?;
    let used = files.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum();
    Ok(if files.len() < MAX_FILES { MAX_BYTES.saturating_sub(used) } else { 0 })
}

fn new_name() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("{now}-{:016x}", RandomState::new().hash_one(std::process::id()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_beside_a_writer_misses_no_line() {
        let dir = tempfile::tempdir().unwrap();
        let mut journal = Journal::new(dir.path().into());
        let writer = std::thread::spawn(move || {
            (0..2000).for_each(|n| journal.append(format!("{n}\n").as_bytes()).unwrap())
        });
        let (mut seen, mut is_last) = (std::collections::HashSet::new(), false);
        while !is_last {
            is_last = writer.is_finished();
            for path in files(dir.path()).unwrap() {
                let path = take(&path).unwrap();
                seen.extend(fs::read_to_string(&path).unwrap().lines().map(String::from));
                fs::remove_file(path).unwrap();
            }
        }
        assert!((0..2000).all(|n| seen.contains(&n.to_string())));
    }

    #[test]
    fn a_full_directory_takes_no_more() {
        let dir = tempfile::tempdir().unwrap();
        let others = fs::File::create(dir.path().join("0.jsonl")).unwrap();
        others.set_len(MAX_BYTES - 3).unwrap();
        let mut journal = Journal::new(dir.path().into());
        journal.append(b"a\n").unwrap();
        assert_eq!(journal.append(b"b\n").unwrap_err().kind(), io::ErrorKind::QuotaExceeded);
        assert_eq!(fs::read(&journal.release()[0]).unwrap(), b"a\n");
    }
}
