//! Batches waiting to be sent, one file each, named so that they sort oldest first.
//!
//! A file appears under its final name only when it is whole, so any process can add one without
//! a lock. It holds a header and an encoded OTLP `ExportLogsServiceRequest`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Batch, durable};

const MAGIC: &[u8] = b"tokenledger batch\n";
const VERSION: u8 = 1;
const QUEUED: &str = "batch";
const STAGED: &str = "staged";
/// A partial file this old belongs to no running process.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct Outbox {
    dir: PathBuf,
    added: Arc<Notify>,
}

/// What a batch's file holds.
pub(crate) enum Stored {
    Request { records: u64, request: Vec<u8> },
    Damaged,
    FromNewerVersion,
}

impl Outbox {
    /// The outbox within the exporter's folder. Nothing is created until a batch is added.
    pub fn new(exporter_dir: &Path) -> Self {
        Self { dir: exporter_dir.join("outbox"), added: Arc::default() }
    }

    /// Queues `batch` durably. It takes no lock and uses no network.
    pub fn push(&self, machine: &str, batch: &Batch) -> io::Result<()> {
        if !batch.is_empty() {
            self.write(&self.path(&new_name(), QUEUED), batch.len(), &batch.to_request(machine))?;
            self.added.notify_one();
        }
        Ok(())
    }

    /// The files of the batches that wait, oldest first.
    pub fn queued(&self) -> io::Result<Vec<PathBuf>> {
        list(&self.dir, QUEUED)
    }

    /// The files of the batches that were refused. Each has its reason in a `.txt` beside it.
    pub fn set_aside_batches(&self) -> io::Result<Vec<PathBuf>> {
        list(&self.set_aside_dir(), QUEUED)
    }

    pub fn set_aside_dir(&self) -> PathBuf {
        self.dir.join("set-aside")
    }

    /// Resolves once this outbox, or a clone of it, has queued a batch since the last call.
    pub async fn added(&self) {
        self.added.notified().await;
    }

    /// Writes a batch that is not sent until it is published, and returns its name.
    pub(crate) fn stage(&self, machine: &str, batch: &Batch) -> io::Result<String> {
        let name = new_name();
        self.write(&self.path(&name, STAGED), batch.len(), &batch.to_request(machine))?;
        Ok(name)
    }

    pub(crate) fn publish(&self, name: &str) -> io::Result<()> {
        fs::rename(self.path(name, STAGED), self.path(name, QUEUED))?;
        // The next commit forgets the name, so the rename must not be lost to a power cut.
        durable::sync_dir(&self.dir)?;
        self.added.notify_one();
        Ok(())
    }

    /// After a crash: publishes the staged batch that was `committed`, and removes any other.
    pub(crate) fn recover(&self, committed: Option<&str>) -> io::Result<()> {
        for path in list(&self.dir, STAGED)? {
            match committed {
                Some(name) if path == self.path(name, STAGED) => self.publish(name)?,
                _ => fs::remove_file(path)?,
            }
        }
        for path in list(&self.dir, "partial")? {
            let modified = path.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(&self, path: &Path) -> io::Result<Stored> {
        let mut file = fs::read(path)?;
        let rest = match file.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) => rest,
            Some([version, ..]) if *version > VERSION => return Ok(Stored::FromNewerVersion),
            _ => return Ok(Stored::Damaged),
        };
        let Some((records, rest)) = rest.split_first_chunk() else { return Ok(Stored::Damaged) };
        let records = u64::from_le_bytes(*records);
        match rest.split_first_chunk() {
            Some((checksum, request)) if xxh3_64(request) == u64::from_le_bytes(*checksum) => {
                file.drain(..file.len() - request.len());
                Ok(Stored::Request { records, request: file })
            }
            _ => Ok(Stored::Damaged),
        }
    }

    /// Replaces a batch with parts, each a record count and a request, that keep its place.
    pub(crate) fn replace(&self, path: &Path, parts: &[(usize, Vec<u8>)]) -> io::Result<()> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        for (position, (records, request)) in parts.iter().enumerate() {
            self.write(&self.path(&format!("{name}-{position}"), QUEUED), *records, request)?;
        }
        fs::remove_file(path)
    }

    pub(crate) fn set_aside(&self, path: &Path, reason: &str) -> io::Result<()> {
        let target = self.set_aside_dir().join(path.file_name().unwrap_or_default());
        durable::create_dir(&self.set_aside_dir())?;
        fs::write(target.with_extension("txt"), format!("{reason}\n"))?;
        fs::rename(path, target)
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.dir.join(format!("{name}.{extension}"))
    }

    fn write(&self, path: &Path, records: usize, request: &[u8]) -> io::Result<()> {
        durable::create_dir(&self.dir)?;
        let (records, checksum) = ((records as u64).to_le_bytes(), xxh3_64(request).to_le_bytes());
        // A staged file needs no temporary name, and recovery can then remove a torn one at once.
        let is_staged = path.extension().is_some_and(|extension| extension == STAGED);
        let write = if is_staged { durable::create } else { durable::replace };
        write(path, &[MAGIC, &[VERSION], &records, &checksum, request])
    }
}

/// Unique across processes, and rising within one even if the clock is coarse or set back.
fn new_name() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(Timestamp::now().as_nanosecond() as u64, Ordering::Relaxed);
    format!("{:020}-{:08x}", LAST.fetch_add(1, Ordering::Relaxed), fastrand::u32(..))
}

fn list(dir: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort_unstable();
    Ok(paths)
}
