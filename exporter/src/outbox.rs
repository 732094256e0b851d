//! Batches waiting to be sent, one file each, named so that they sort oldest first.
//!
//! A file appears under its final name only when it is whole, so any process can add one without
//! a lock. It holds a header and an encoded OTLP `ExportLogsServiceRequest`. Directories
//! beside the outbox hold batches in the same way, such as [`Outbox::waiting`].

use std::borrow::Cow;
use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokenledger_files::durable::{self, remove};
use tokio::sync::Notify;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Batch;

const MAGIC: &[u8] = b"tokenledger batch\n";
const VERSION: u8 = 1;
/// The same with the request in gzip.
const GZIP_VERSION: u8 = 2;
/// Those two, the number of records, and the checksum of the request.
const HEADER_BYTES: u64 = MAGIC.len() as u64 + 1 + 8 + 8;
const QUEUED: &str = "batch";
const ACCOUNTS: &str = "outbox/accounts";
const STAGED: &str = "staged";
/// Ends the name of a file that was made of small ones.
const JOINED: &str = "-joined";
/// Once this many files of up to [`SMALL_BYTES`] wait, they become one.
const JOIN_AT: usize = 100;
const SMALL_BYTES: u64 = (Batch::FULL_BYTES / JOIN_AT) as u64;
/// A partial file this old belongs to no running process.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct Outbox {
    exporter_dir: PathBuf,
    dir: PathBuf,
    compresses: bool,
    added: Arc<Notify>,
}

/// What a batch's name says of its records.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// They exist nowhere else: meter readings, notes, hooks' events, runs and hits marked by hand.
    Only,
    /// They can be made again, and may hold names.
    Named,
    /// They can be made again, and were made under strict privacy.
    Hashed,
}

impl Origin {
    pub(crate) fn of(path: &Path) -> Self {
        let is_marked = |origin: &Self| stem(path).contains(origin.mark());
        [Self::Named, Self::Hashed].into_iter().find(is_marked).unwrap_or(Self::Only)
    }

    fn mark(self) -> &'static str {
        match self {
            Self::Only => "",
            Self::Named => "-named",
            Self::Hashed => "-hashed",
        }
    }
}

/// What a batch's file holds.
pub(crate) enum Stored {
    Request {
        records: u64,
    },
    /// Another process sent or joined it, or a power cut emptied one that was not synced.
    Gone,
    Damaged,
    FromNewerVersion,
}

impl Outbox {
    /// The outbox within the exporter's folder. Nothing is created until a batch is added.
    pub fn new(exporter_dir: &Path) -> Self {
        let (dir, added) = (exporter_dir.join("outbox"), Arc::default());
        Self { exporter_dir: exporter_dir.to_owned(), dir, compresses: false, added }
    }

    /// Records that a receiver rejected for a cause that can pass, to be tried again.
    pub fn waiting(&self) -> Self {
        self.beside("outbox/waiting", false)
    }

    /// Those of them that are being tried.
    pub(crate) fn retried(&self) -> Self {
        self.beside("outbox/waiting/retried", false)
    }

    /// Batches that a command has sent by itself. The exporter sends them again, since only its
    /// own uploads can be asked after.
    pub(crate) fn unconfirmed(&self) -> Self {
        self.beside("outbox/unconfirmed", false)
    }

    /// The records of one account, where a machine has used several.
    pub(crate) fn of_account(&self, account: &str) -> Self {
        self.beside(&format!("{ACCOUNTS}/{account}.queue"), false)
    }

    pub(crate) fn accounts_with_queues(&self) -> io::Result<Vec<String>> {
        let mut accounts = Vec::new();
        for dir in fs::read_dir(self.exporter_dir.join(ACCOUNTS)).into_iter().flatten() {
            let name = dir?.file_name().to_string_lossy().trim_end_matches(".queue").to_owned();
            if !self.of_account(&name).queued()?.is_empty() {
                accounts.push(name);
            }
        }
        Ok(accounts)
    }

    /// How many batches wait, in this queue and the accounts' own.
    pub fn count(&self) -> io::Result<usize> {
        let accounts = self.accounts_with_queues()?.into_iter().map(|it| self.of_account(&it));
        accounts.chain([self.clone()]).map(|queue| Ok(queue.queued()?.len())).sum()
    }

    pub(crate) fn exporter_dir(&self) -> &Path {
        &self.exporter_dir
    }

    /// Delivered batches of [`Origin::Only`], for a ledger that turns out to lack them.
    pub(crate) fn kept(&self) -> Self {
        self.beside("kept", true)
    }

    fn beside(&self, dir: &str, compresses: bool) -> Self {
        Self { dir: self.exporter_dir.join(dir), compresses, ..Self::new(&self.exporter_dir) }
    }

    /// Takes delivered batches off the queue. It needs no free space.
    pub(crate) fn retire(&self, paths: &[PathBuf]) -> io::Result<()> {
        let (only, others): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| Origin::of(path) == Origin::Only);
        if !only.is_empty() {
            let kept = self.kept();
            only.into_iter().try_for_each(|path| kept.take(path))?;
            let _ = kept.join_small();
        }
        others.into_iter().try_for_each(|path| remove(path))
    }

    pub(crate) fn take_all(&self, other: &Self) -> io::Result<()> {
        other.queued()?.iter().try_for_each(|path| self.take(path))
    }

    fn take(&self, path: &Path) -> io::Result<()> {
        durable::create_dir(&self.dir)?;
        match fs::rename(path, self.dir.join(path.file_name().unwrap_or_default())) {
            // Another process has joined it with others, and they are sent again.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => moved,
        }
    }

    /// Queues an encoded request of records that can be made again.
    pub(crate) fn push_copy(&self, records: usize, request: &[u8]) -> io::Result<PathBuf> {
        let path = self.path(&(new_name() + Origin::Named.mark()), QUEUED);
        self.write(&path, records, &[request], durable::replace)?;
        self.added.notify_one();
        Ok(path)
    }

    /// The batches that are on their way into this queue, or in it.
    pub fn pending(&self) -> io::Result<Vec<PathBuf>> {
        Ok([list(&self.dir, STAGED)?, self.queued()?].concat())
    }

    /// Whether all that was ever queued has been delivered or set aside, or is of [`Origin::Only`].
    pub(crate) fn is_drained(&self) -> io::Result<bool> {
        // In the order that a batch moves.
        Ok(list(&self.dir, STAGED)?.is_empty()
            && self.queued()?.iter().all(|path| Origin::of(path) == Origin::Only)
            && self.accounts_with_queues()?.is_empty()
            && self.waiting().queued()?.is_empty()
            && self.retried().queued()?.is_empty())
    }

    /// Whether no queue has anything left to send.
    pub(crate) fn is_empty(&self) -> io::Result<bool> {
        Ok(self.is_drained()?
            && self.queued()?.is_empty()
            && self.unconfirmed().queued()?.is_empty())
    }

    /// Queues `batch` durably. It takes no lock and uses no network.
    pub fn push(&self, machine: &str, batch: &Batch) -> io::Result<()> {
        self.add(machine, batch, durable::replace)
    }

    /// Queues a batch that the caller has tried to send by itself. If it `was_accepted`, it is only
    /// kept in case the ledger loses it, and a home that cannot be written is no failure.
    pub fn push_after_sending(
        &self,
        machine: &str,
        batch: &Batch,
        was_accepted: bool,
    ) -> io::Result<()> {
        match was_accepted {
            true => self.unconfirmed().push(machine, batch).or(Ok(())),
            false => self.push(machine, batch),
        }
    }

    /// As [`Self::push`] without waiting for the disk, for what a power cut may take.
    pub(crate) fn push_unsynced(&self, machine: &str, batch: &Batch) -> io::Result<()> {
        self.add(machine, batch, durable::replace_unsynced)
    }

    fn add(&self, machine: &str, batch: &Batch, put: Put) -> io::Result<()> {
        if !batch.is_empty() {
            let path = self.path(&new_name(), QUEUED);
            let (head, records) = batch.request_parts(machine);
            self.write(&path, batch.len(), &[&head, records], put)?;
            self.added.notify_one();
            // The batch is queued, and the next one tries again.
            let _ = self.join_small();
        }
        Ok(())
    }

    /// Keeps a long time offline from leaving a mountain of tiny files. If another process sends
    /// or joins the same ones meanwhile, they are at worst sent twice.
    pub(crate) fn join_small(&self) -> io::Result<()> {
        let mut paths = self.queued()?;
        paths.retain(|path| !stem(path).ends_with(JOINED));
        if paths.len() >= JOIN_AT {
            paths.retain(|path| path.metadata().is_ok_and(|file| file.len() <= SMALL_BYTES));
        }
        let groups = [Origin::Only, Origin::Named, Origin::Hashed]
            .map(|origin| Vec::from_iter(paths.iter().filter(|path| Origin::of(path) == origin)));
        for group in groups.iter().flat_map(|paths| paths.chunks_exact(JOIN_AT)) {
            let (mut total, mut joined, mut taken) = (0, Vec::new(), Vec::new());
            for path in group {
                if let Stored::Request { records } = self.read(path, &mut joined)? {
                    total += records as usize;
                    taken.push(path);
                }
            }
            if let [first, _, ..] = taken[..] {
                let name = format!("{}-{:08x}{JOINED}", stem(first), fastrand::u32(..));
                self.write(&self.path(&name, QUEUED), total, &[&joined], durable::replace)?;
                taken.into_iter().try_for_each(|path| remove(path))?;
            }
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

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn set_aside_dir(&self) -> PathBuf {
        self.exporter_dir.join("outbox/set-aside")
    }

    /// Resolves once this outbox, or a clone of it, has queued a batch since the last call.
    pub async fn added(&self) {
        self.added.notified().await;
    }

    /// Makes [`Self::added`] resolve, for a batch that another process queued.
    pub(crate) fn announce(&self) {
        self.added.notify_one();
    }

    pub(crate) fn is_queued(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == QUEUED)
    }

    /// Writes a batch that is not sent until it is published, and returns its name.
    pub(crate) fn stage(
        &self,
        machine: &str,
        batch: &Batch,
        is_strict: bool,
    ) -> io::Result<String> {
        let name = new_name() + if is_strict { Origin::Hashed } else { Origin::Named }.mark();
        // It needs no temporary name, and recovery can then remove a torn one at once.
        let path = self.path(&name, STAGED);
        let (head, records) = batch.request_parts(machine);
        self.write(&path, batch.len(), &[&head, records], durable::create)?;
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
        Ok(())
    }

    /// Removes what processes left when they were killed while adding a batch.
    pub(crate) fn remove_abandoned(&self) -> io::Result<()> {
        for path in list(&self.dir, durable::PARTIAL)? {
            let modified = path.metadata().and_then(|metadata| metadata.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
                remove(&path)?;
            }
        }
        Ok(())
    }

    /// Appends the batch's request, if it has a sound one, to `request`.
    pub(crate) fn read(&self, path: &Path, request: &mut Vec<u8>) -> io::Result<Stored> {
        let mut file = match fs::File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Stored::Gone),
            opened => opened?,
        };
        let mut header = Vec::new();
        (&file).take(HEADER_BYTES).read_to_end(&mut header)?;
        let (version, rest) = match header.strip_prefix(MAGIC) {
            None if header.is_empty() => return Ok(Stored::Gone),
            Some([version @ (VERSION | GZIP_VERSION), rest @ ..]) => (*version, rest),
            Some([version, ..]) if *version > GZIP_VERSION => return Ok(Stored::FromNewerVersion),
            _ => return Ok(Stored::Damaged),
        };
        let [records, checksum] = rest.as_chunks().0 else { return Ok(Stored::Damaged) };
        let start = request.len();
        if version == VERSION {
            file.read_to_end(request)?;
        } else {
            let mut packed = Vec::new();
            file.read_to_end(&mut packed)?;
            // The checksum tells of damage.
            let _ = flate2::bufread::GzDecoder::new(&*packed).read_to_end(request);
        }
        if xxh3_64(&request[start..]) != u64::from_le_bytes(*checksum) {
            request.truncate(start);
            return Ok(Stored::Damaged);
        }
        Ok(Stored::Request { records: u64::from_le_bytes(*records) })
    }

    #[cfg(fuzzing)]
    pub fn request_in(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let mut request = Vec::new();
        Ok(matches!(self.read(path, &mut request)?, Stored::Request { .. }).then_some(request))
    }

    /// Replaces a batch with parts, each a record count and a request, that keep its place.
    pub(crate) fn replace(&self, path: &Path, parts: &[(usize, Vec<u8>)]) -> io::Result<()> {
        for (position, (records, request)) in parts.iter().enumerate() {
            let part = self.path(&format!("{}-{position}", stem(path)), QUEUED);
            self.write(&part, *records, &[request], durable::replace)?;
        }
        remove(path)
    }

    pub(crate) fn set_aside(&self, path: &Path, reason: &str) -> io::Result<()> {
        let target = self.set_aside_dir().join(path.file_name().unwrap_or_default());
        durable::create_dir(&self.set_aside_dir())?;
        match fs::rename(path, &target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            moved => {
                moved.and_then(|()| fs::write(target.with_extension("txt"), format!("{reason}\n")))
            }
        }
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.dir.join(format!("{name}.{extension}"))
    }

    fn write(&self, path: &Path, records: usize, request: &[&[u8]], put: Put) -> io::Result<()> {
        durable::create_dir(&self.dir)?;
        let mut checksum = Xxh3::new();
        request.iter().for_each(|part| checksum.update(part));
        let numbers = [records as u64, checksum.digest()].map(u64::to_le_bytes);
        let header = |version| [MAGIC, &[version], numbers.as_flattened()].concat();
        if !self.compresses {
            return put(path, &[&[&header(VERSION)[..]], request].concat());
        }
        let mut packed = flate2::write::GzEncoder::new(header(GZIP_VERSION), Default::default());
        request.iter().try_for_each(|part| packed.write_all(part))?;
        put(path, &[&packed.finish()?])
    }
}

/// One of the ways in [`durable`] to write a file.
type Put = fn(&Path, &[&[u8]]) -> io::Result<()>;

fn stem(path: &Path) -> Cow<'_, str> {
    path.file_stem().unwrap_or_default().to_string_lossy()
}

/// Unique across processes, and rising within one even if the clock is coarse or set back.
pub(crate) fn new_name() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_max(Timestamp::now().as_nanosecond() as u64, Ordering::Relaxed);
    format!("{:020}-{:08x}", LAST.fetch_add(1, Ordering::Relaxed), fastrand::u32(..))
}

pub(crate) fn list(dir: &Path, extension: &str) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort_unstable();
    Ok(paths)
}
