//! The spool's files: one for each commit, in a folder of bounded size. Every call blocks.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokenledger_files::durable;

use crate::archive::{ArchiveReader, ArchiveWriter, Insert};
use crate::place::{FileId, MissingFolder};
use crate::remains;

const EXTENSION: &str = "rows";
/// A file being written, whose rows have not been acknowledged.
/// What a kill leaves behind, now and in earlier releases.
const UNFINISHED: [&str; 2] = [durable::PARTIAL, "unfinished"];
pub(crate) const SET_ASIDE: &str = "set-aside";
/// An empty file, there from when rows went missing until the epoch has been renewed.
const RENEWAL_OWED: &str = "renewal-owed";
const GONE: &str = "the spool's directory was moved, deleted or replaced";
/// A file counts in whole blocks, as it does on disk, which also bounds their number.
const BLOCK_BYTES: u64 = 4096;
/// One round of draining reads files until it holds this many bytes of rows, or this many files.
const ROUND: (usize, usize) = (32 << 20, 2000);

#[derive(Debug, Clone, Copy, Default)]
pub struct Backlog {
    pub waiting_files: u64,
    pub waiting_bytes: u64,
    pub set_aside_files: u64,
    pub set_aside_bytes: u64,
    pub max_bytes: u64,
    /// The last batch could not be kept, and no room has been made since.
    pub(crate) is_full: bool,
}

/// A file that was read back.
pub(super) struct SpoolFile {
    path: PathBuf,
    pub(super) inserts: Vec<Insert>,
    /// Why some of it cannot be stored.
    pub(super) fault: Option<String>,
    /// The fault is in the file, so only a resend brings the rest of its rows.
    is_damaged: bool,
}

#[derive(Default)]
struct Contents {
    /// Oldest first, with their sizes.
    waiting: VecDeque<(PathBuf, u64)>,
    backlog: Backlog,
    /// The folder that they are in.
    id: Option<FileId>,
    /// Also in memory, for a folder that cannot be written.
    is_renewal_owed: bool,
}

/// For noticing that the folder has gone.
#[derive(Default)]
struct Watch {
    folder: Option<File>,
    missing: Option<MissingFolder>,
}

pub(super) struct Folder {
    path: PathBuf,
    /// Held while a file is added, or the folder changed for another.
    watch: Mutex<Watch>,
    contents: Mutex<Contents>,
}

impl Folder {
    pub(super) fn open(path: PathBuf, max_bytes: u64) -> io::Result<Self> {
        let folder = Self { path, watch: Mutex::default(), contents: Mutex::default() };
        folder.contents().backlog.max_bytes = max_bytes;
        folder.adopt(&mut folder.watch())?;
        Ok(folder)
    }

    /// Takes whatever is at the path for the spool.
    fn adopt(&self, watch: &mut Watch) -> io::Result<()> {
        durable::create_dir(&self.path.join(SET_ASIDE))?;
        self.path.parent().map_or(Ok(()), durable::sync_dir)?;
        for extension in UNFINISHED {
            list(&self.path, extension)?.iter().try_for_each(|(path, _)| fs::remove_file(path))?;
        }
        let files = list(&self.path, EXTENSION)?;
        let is_missing = |file: &&(PathBuf, u64)| files.binary_search(file).is_err();
        let missing = self.contents().waiting.iter().filter(is_missing).count();
        if missing > 0 {
            tracing::error!("{GONE} with {missing} batches; exporters will send everything again");
            self.owe_renewal();
        }
        let mut contents = self.contents();
        *contents = Contents {
            backlog: Backlog { max_bytes: contents.backlog.max_bytes, ..Backlog::default() },
            id: FileId::at(&self.path),
            is_renewal_owed: contents.is_renewal_owed || self.path.join(RENEWAL_OWED).exists(),
            waiting: VecDeque::new(),
        };
        files.into_iter().for_each(|file| contents.push(file));
        drop(contents);
        *watch = Watch { folder: File::open(&self.path).ok(), missing: None };
        self.count_set_aside()
    }

    pub(super) fn is_in_place(&self) -> bool {
        FileId::at(&self.path) == self.contents().id
    }

    /// Fails while the folder is away. If it stays away, another takes its place.
    pub(super) fn keep_in_place(&self) -> Result<()> {
        let watch = &mut *self.watch();
        if self.is_in_place() {
            watch.missing = None;
            return Ok(());
        }
        let missing = watch.missing.get_or_insert_default();
        ensure!(missing.has_settled(&self.path, watch.folder.as_ref()), GONE);
        self.adopt(watch).context("cannot open the spool again")
    }

    fn owe_renewal(&self) {
        self.contents().is_renewal_owed = true;
        let _ =
            File::create(self.path.join(RENEWAL_OWED)).and_then(|_| durable::sync_dir(&self.path));
    }

    pub(super) fn is_renewal_owed(&self) -> bool {
        self.contents().is_renewal_owed
    }

    pub(super) fn note_renewal(&self) {
        self.contents().is_renewal_owed = false;
        let _ = fs::remove_file(self.path.join(RENEWAL_OWED));
    }

    fn watch(&self) -> MutexGuard<'_, Watch> {
        self.watch.lock().expect("no panic while locked")
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().expect("no panic while locked")
    }

    pub(super) fn backlog(&self) -> Backlog {
        self.contents().backlog
    }

    /// Returns once the rows are durable. Only the writer calls it, so calls never overlap.
    pub(super) fn put(&self, inserts: &[Insert]) -> Result<()> {
        let _watch = self.watch();
        ensure!(self.is_in_place(), GONE);
        let outcome = self.write(inserts);
        ensure!(self.is_in_place(), GONE);
        let mut contents = self.contents();
        contents.backlog.is_full = outcome.is_err();
        outcome.map(|file| contents.push(file))
    }

    fn write(&self, inserts: &[Insert]) -> Result<(PathBuf, u64)> {
        let mut writer = ArchiveWriter::new(Vec::new(), &[])?;
        inserts.iter().try_for_each(|insert| writer.add(insert))?;
        let bytes = writer.finish()?;
        let size = (bytes.len() as u64).next_multiple_of(BLOCK_BYTES);
        if self.backlog().is_full {
            // An operator may have made room.
            let _ = self.count_set_aside();
        }
        let Backlog { waiting_bytes, set_aside_bytes, max_bytes, .. } = self.backlog();
        ensure!(waiting_bytes + set_aside_bytes + size <= max_bytes, "the spool is full");

        let time = remains::name_at(Timestamp::now());
        let path = self.path.join(format!("{time}-{:08x}.{EXTENSION}", fastrand::u32(..)));
        durable::replace(&path, &[&bytes]).context("the spool cannot be written")?;
        Ok((path, size))
    }

    /// The oldest files. They stay until they are given to [`Self::finish`].
    pub(super) fn oldest(&self) -> Vec<SpoolFile> {
        let paths: Vec<PathBuf> =
            self.contents().waiting.iter().take(ROUND.1).map(|(path, _)| path.clone()).collect();
        let (mut files, mut bytes) = (Vec::new(), 0);
        for path in paths {
            let mut inserts = Vec::new();
            let fault = read(&path, &mut inserts).err().map(|error| format!("{error:#}"));
            bytes += inserts.iter().map(|insert| insert.rows.len()).sum::<usize>();
            files.push(SpoolFile { path, inserts, is_damaged: fault.is_some(), fault });
            if bytes >= ROUND.0 {
                break;
            }
        }
        files
    }

    /// Deletes the files that are stored, and sets aside those with a fault. If a crash undoes
    /// either, the file is merely drained again.
    pub(super) fn finish(&self, files: Vec<SpoolFile>) -> Result<()> {
        // Files that could not be read for that reason are not damaged.
        ensure!(self.is_in_place(), GONE);
        if files.iter().any(|file| file.is_damaged) {
            self.owe_renewal();
        }
        for SpoolFile { path, fault, .. } in files {
            let outcome = match fault {
                None => fs::remove_file(&path),
                Some(fault) => {
                    let name = path.file_name().unwrap_or_default();
                    let aside = self.path.join(SET_ASIDE).join(name);
                    tracing::error!("setting aside {}: {fault}", aside.display());
                    fs::create_dir_all(self.path.join(SET_ASIDE))
                        .and_then(|()| fs::rename(&path, aside))
                }
            };
            if path.exists() {
                outcome?;
            }
            self.contents().pop(&path);
        }
        self.contents().backlog.is_full = false;
        Ok(self.count_set_aside()?)
    }

    /// Counted afresh, because it is an operator who clears them.
    pub(super) fn count_set_aside(&self) -> io::Result<()> {
        let folder = self.path.join(SET_ASIDE);
        let files = if folder.exists() { list(&folder, EXTENSION)? } else { Vec::new() };
        let backlog = &mut self.contents().backlog;
        backlog.set_aside_files = files.len() as u64;
        backlog.set_aside_bytes = files.iter().map(|(_, size)| size).sum();
        Ok(())
    }
}

impl Contents {
    fn push(&mut self, file: (PathBuf, u64)) {
        self.backlog.waiting_files += 1;
        self.backlog.waiting_bytes += file.1;
        self.waiting.push_back(file);
    }

    fn pop(&mut self, path: &Path) {
        if let Some((_, size)) = self.waiting.pop_front_if(|(oldest, _)| oldest == path) {
            self.backlog.waiting_files -= 1;
            self.backlog.waiting_bytes -= size;
        }
    }
}

/// Leaves in `inserts` whatever came before a fault.
fn read(path: &Path, inserts: &mut Vec<Insert>) -> Result<()> {
    let mut reader = ArchiveReader::new(File::open(path)?)?;
    while let Some(insert) = reader.next()? {
        inserts.push(insert);
    }
    Ok(())
}

/// A folder's files with this extension, and their sizes, in order of name.
fn list(folder: &Path, extension: &str) -> io::Result<Vec<(PathBuf, u64)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|found| found == extension) {
            files.push((entry.path(), entry.metadata()?.len().next_multiple_of(BLOCK_BYTES)));
        }
    }
    files.sort_unstable();
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clearing_what_was_set_aside_makes_room_at_once() {
        let home = tempfile::tempdir().unwrap();
        let folder = Folder::open(home.path().join("spool"), BLOCK_BYTES).unwrap();
        let rows = [Insert { statement: "INSERT INTO t (a)".into(), rows: vec![1].into() }];
        folder.put(&rows).unwrap();
        let mut files = folder.oldest();
        files[0].fault = Some("unwanted".into());
        folder.finish(files).unwrap();
        assert_eq!(folder.put(&rows).unwrap_err().to_string(), "the spool is full");

        fs::remove_dir_all(folder.path.join(SET_ASIDE)).unwrap();
        folder.put(&rows).unwrap();
        let Backlog { waiting_files, set_aside_files, is_full, .. } = folder.backlog();
        assert_eq!((waiting_files, set_aside_files, is_full), (1, 0, false));
    }
}
