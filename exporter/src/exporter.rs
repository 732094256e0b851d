//! A pass over the transcripts: find what changed, read it, and queue what is new.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use anyhow::Context;
use foldhash::HashSet;
use jiff::Timestamp;
use tokenledger_files::{durable, journal};
use tokenledger_proto::{MachineId, Names, undelivered};

use crate::batch::{Batch, to_json};
use crate::control::Control;
use crate::deliveries::Deliveries;
use crate::discover::{Root, Search, Transcript};
use crate::identity::Matcher;
use crate::outbox::{Outbox, Stored};
use crate::readers::{Chunk, Job, read_all};
use crate::send::{Outgoing, session_accounts};
use crate::sources::{Commands, Surroundings};
use crate::state::State;
use crate::{Agent, Destination, Trust, resend, strict};

#[derive(Clone)]
pub struct Options {
    /// The folders that hold `projects/`.
    pub claude_dirs: Vec<PathBuf>,
    /// The other coding agents to read. They depend on the destination: see [`Self::sending_to`].
    pub agents: Vec<Agent>,
    /// Where the exporter keeps its state and its outbox.
    pub dir: PathBuf,
    pub machine: String,
    pub machine_id: MachineId,
    pub names: Names,
    /// Whether to send session titles. Strict privacy overrules it.
    pub titles: bool,
    /// Whether to send the ticket id that a session's first prompt names.
    pub ticket_from_prompt: bool,
    pub commands: Commands,
}

impl Options {
    pub fn sending_to(self, destination: &Destination) -> Self {
        Self { agents: destination.agents().to_vec(), ..self }
    }
}

/// Which transcripts a pass looks at.
#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    /// Every one. Only this notices deleted files.
    All,
    /// Those at or below these paths. Paths outside the sources' directories are ignored.
    Paths(&'a [PathBuf]),
}

/// What a pass did.
#[derive(Debug, Default)]
pub struct Pass {
    /// It queued history again, for a destination that lacks it.
    pub is_resend: bool,
    pub files_found: usize,
    pub files_read: usize,
    pub new_requests: u64,
    pub records: u64,
    pub damaged_lines: u64,
    pub unknown_lines: u64,
    /// Those of a known agent in a form that is not.
    pub unknown_files: u64,
    /// Files and folders that could not be read. The next pass tries them again.
    pub problems: Vec<String>,
}

/// Lets another thread watch a pass, and stop it.
#[derive(Debug, Default)]
pub struct Progress {
    read_bytes: AtomicU64,
    total_bytes: AtomicU64,
    is_stopping: AtomicBool,
}

impl Progress {
    /// The bytes read so far, and the bytes to read in all.
    pub fn bytes(&self) -> (u64, u64) {
        let total = self.total_bytes.load(Relaxed);
        (self.read_bytes.load(Relaxed).min(total), total)
    }

    /// Makes the pass save what it has read and return.
    pub fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.read_bytes.fetch_add(bytes, Relaxed);
    }
}

/// Another process holds the exporter's folder.
#[derive(Debug, thiserror::Error)]
#[error("another tokenledger is already exporting from this home")]
pub struct AlreadyRunning;

/// Moves what is new in the transcripts into the outbox. There is one to a folder at a time.
pub struct Exporter {
    options: Options,
    outgoing: Outgoing,
    /// `None` after a failed pass, when memory may be ahead of the disk.
    state: Option<State>,
    /// What was read ahead, which the next export reports as its own.
    pub(crate) ahead: Pass,
    /// The system releases it when the process ends, however it ends.
    _lock: File,
}

impl Exporter {
    /// Fails with [`AlreadyRunning`] if another exporter has the folder.
    pub fn open(options: Options) -> anyhow::Result<Self> {
        let cannot = || format!("cannot use {}", options.dir.display());
        durable::create_dir(&options.dir).with_context(cannot)?;
        let lock = File::create(options.dir.join("lock")).with_context(cannot)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(AlreadyRunning.into()),
            locked => locked.with_context(cannot)?,
        }
        let outgoing = Outgoing::open(&options.dir);
        Ok(Self { outgoing, options, state: None, ahead: Pass::default(), _lock: lock })
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outgoing.outbox
    }

    pub(crate) fn outgoing(&self) -> &Outgoing {
        &self.outgoing
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// For the passes to come. The folder stays the same.
    pub(crate) fn set_options(&mut self, options: Options) {
        self.options = Options { dir: std::mem::take(&mut self.options.dir), ..options };
    }

    /// Where the transcripts are, with links resolved for those that exist.
    pub(crate) fn roots(&self) -> Vec<Root> {
        Root::all(&self.options)
    }

    /// Blocks until everything new in `scope` is in the outbox. A failed pass loses nothing.
    pub fn pass(&mut self, mut scope: Scope<'_>, progress: &Progress) -> anyhow::Result<Pass> {
        let Self { options, outgoing: Outgoing { outbox, .. }, .. } = self;
        let cannot_save = || format!("cannot save progress in {}", options.dir.display());
        let mut state = match self.state.take() {
            Some(state) => state,
            None => {
                let state = State::open(&options.dir)?;
                outbox.recover(state.staged_batch()).with_context(cannot_save)?;
                state
            }
        };
        let (control, is_strict) = (Control::new(&options.dir), options.names.is_strict());
        if control.is_resync_requested() {
            resend::request_all(&options.dir)
                .and_then(|()| state.erase())
                .and_then(|()| control.finish_resync())
                .with_context(cannot_save)?;
        }
        let is_resend = resend::carry_out(options, &mut state, outbox).with_context(cannot_save)?;
        if is_resend {
            scope = Scope::All;
        }
        let mut save = |state: &mut State, batch: &Batch| -> io::Result<()> {
            if batch.is_empty() {
                return state.commit(None);
            }
            let name = outbox.stage(&options.machine, batch, is_strict)?;
            state.commit(Some(name.clone()))?;
            outbox.publish(&name)
        };
        let pass = run(options, &mut state, (scope, true), progress, &mut save)
            .with_context(cannot_save)?;
        state.compact().with_context(cannot_save)?;
        outbox.remove_abandoned().and_then(|()| outbox.join_small()).with_context(cannot_save)?;
        self.state = Some(state);
        Ok(Pass { is_resend, ..pass })
    }
}

/// Writes what an export to `destination` would send, as one OTLP/JSON request a line. It changes
/// nothing and asks nobody, so it takes another address for another ledger.
pub fn dry_run(
    options: &Options,
    destination: &Destination,
    out: &mut impl Write,
) -> anyhow::Result<Pass> {
    let mut print = |request: &[u8]| -> io::Result<()> {
        out.write_all(&to_json(request).map_err(io::Error::other)?)?;
        out.write_all(b"\n")
    };
    let options = &options.clone().sending_to(destination);
    let mut state = State::open(&options.dir)?;
    let outbox = Outbox::new(&options.dir);
    let mut waiting = 0;
    let mut print_older = |records: usize, request: &[u8]| {
        let admitted = destination.without_other_agents(request);
        let (records, request) = admitted.as_ref().map_or((records, request), |it| (it.0, &it.1));
        waiting += records as u64;
        match options.names.is_strict() {
            true => print(&strict::applied(request, &options.names)?),
            false => print(request),
        }
    };
    let held = outbox.accounts_with_queues()?.into_iter().map(|it| outbox.of_account(&it));
    for queue in held.chain([outbox.waiting(), outbox.unconfirmed(), outbox.clone()]) {
        for path in queue.queued()? {
            let mut request = Vec::new();
            if let Stored::Request { records } = queue.read(&path, &mut request)? {
                print_older(records as usize, &request)?;
            }
        }
    }
    let is_named = destination.trust() != Trust::Unnamed;
    if (is_named && Deliveries::read(&options.dir).is_elsewhere(destination))
        || resend::is_requested(&options.dir)
    {
        resend::replay(options, &mut state, &Default::default(), &mut print_older)?;
    }
    let mut show = |_: &mut State, batch: &Batch| {
        if batch.is_empty() { Ok(()) } else { print(&batch.to_request(&options.machine)) }
    };
    let pass = run(options, &mut state, (Scope::All, false), &Progress::default(), &mut show)?;
    Ok(Pass { records: pass.records + waiting, ..pass })
}

/// The transcripts as they stand.
#[derive(Debug, Default)]
pub struct Survey {
    /// Each root, and how many transcripts it holds.
    pub roots: Vec<(PathBuf, usize)>,
    /// How many have changed since they were last read.
    pub unread: usize,
    pub last_change: Option<Timestamp>,
    pub problems: Vec<String>,
}

/// Looks at the transcripts without reading them, and changes nothing.
pub fn survey(options: &Options) -> anyhow::Result<Survey> {
    let (state, roots) = (State::open(&options.dir)?, Root::all(options));
    let Search { transcripts, mut problems, .. } = search(&roots, Scope::All);
    let unread: Vec<_> = transcripts.iter().filter(|found| !is_current(&state, found)).collect();
    problems.extend(unread.iter().filter_map(|Transcript { path, .. }| {
        Some(format!("cannot read {}: {}", path.display(), File::open(path).err()?))
    }));
    let count = |root: Root| {
        let key = root.key();
        (root.path, transcripts.iter().filter(|found| found.root == key).count())
    };
    Ok(Survey {
        roots: roots.into_iter().map(count).collect(),
        unread: unread.len(),
        last_change: transcripts.iter().map(|found| found.stamp.modified()).max(),
        problems,
    })
}

/// Whether an export to `destination` would find nothing to read and nothing to send. It does not
/// ask whether the destination still has what it acknowledged.
pub fn is_up_to_date(options: &Options, destination: &Destination) -> anyhow::Result<bool> {
    let (dir, control) = (&options.dir, Control::new(&options.dir));
    let Survey { unread, problems, .. } = survey(&options.clone().sending_to(destination))?;
    // After the survey, since a batch is staged before its lines count as read.
    Ok(unread == 0
        && problems.is_empty()
        && Outbox::new(dir).is_empty()?
        && journal::files(&dir.join(undelivered::DIR))?.is_empty()
        && !control.has_history_to_queue()
        && !control.is_watched()
        && !Deliveries::read(dir).is_elsewhere(destination))
}

/// Hands each full batch, and the last one, to `save` with the state that goes with it. Without
/// `writes`, it leaves the exporter's folder as it is.
fn run(
    options: &Options,
    state: &mut State,
    (scope, writes): (Scope<'_>, bool),
    progress: &Progress,
    save: &mut dyn FnMut(&mut State, &Batch) -> io::Result<()>,
) -> anyhow::Result<Pass> {
    let roots = Root::all(options);
    let search = search(&roots, scope);
    let deleted = match scope {
        Scope::All if search.problems.is_empty() => deleted_files(state, &roots, &search),
        _ => Vec::new(),
    };
    let Search { transcripts, problems, .. } = search;
    let mut pass = Pass { files_found: transcripts.len(), problems, ..Pass::default() };
    if deleted.is_empty() && transcripts.iter().all(|transcript| is_current(state, transcript)) {
        return Ok(pass);
    }
    state.requests()?;
    let jobs = jobs(state, transcripts);
    progress.total_bytes.fetch_add(jobs.iter().map(Job::unread_bytes).sum(), Relaxed);

    let (mut batch, mut sessions) = (Batch::default(), Vec::new());
    let mut save = |state: &mut State, batch: &Batch, sessions: Vec<_>| {
        if writes {
            session_accounts::note(&options.dir, &sessions)?;
        }
        save(state, batch)
    };
    read_all(&jobs, options, progress, &Surroundings::new(writes), |transcript, chunk| {
        match chunk {
            Ok(mut chunk) => {
                sessions.append(&mut chunk.found.sessions);
                merge(chunk, transcript.key, options, state, &mut batch, &mut pass)?;
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                pass.problems.push(format!("cannot read {}: {error}", transcript.path.display()));
            }
        }
        if batch.is_full() {
            save(state, &batch, std::mem::take(&mut sessions))?;
            pass.records += batch.len() as u64;
            batch.clear();
        }
        Ok(())
    })?;
    // What a stop has cut short is counted by the pass that finishes it.
    let is_read = |job: &&Job| !progress.is_stopping() || is_current(state, &job.transcript);
    pass.files_read = jobs.iter().filter(is_read).count();
    deleted.into_iter().for_each(|key| state.forget_file(key));
    save(state, &batch, sessions)?;
    pass.records += batch.len() as u64;
    Ok(pass)
}

fn merge(
    Chunk { found, state: file_state }: Chunk,
    file: u64,
    options: &Options,
    state: &mut State,
    batch: &mut Batch,
    pass: &mut Pass,
) -> io::Result<()> {
    let mut matcher = Matcher { index: state.requests()?, batch, names: &options.names, file };
    found.calls.try_for_each(|call| {
        matcher.observe(call).map(|is_new| pass.new_requests += u64::from(is_new))
    })?;
    let index = state.requests()?;
    found.dependents.append_to(batch, |key| !index.is_copy(key));
    batch.append(&found.records);
    pass.damaged_lines += found.damaged_lines;
    pass.unknown_lines += found.unknown_lines;
    pass.unknown_files += found.unknown_files;
    state.set_file(file, file_state);
    Ok(())
}

fn search(roots: &[Root], scope: Scope<'_>) -> Search {
    let mut search = Search::default();
    for root in roots {
        match scope {
            Scope::All => search.walk(root, &root.path),
            Scope::Paths(paths) => {
                let within = paths.iter().filter(|path| root.holds(path));
                within.for_each(|path| search.walk(root, path));
            }
        }
    }
    search
}

/// Files under other roots are kept: the next run may be given those roots again.
fn deleted_files(state: &State, roots: &[Root], search: &Search) -> Vec<u64> {
    let roots: HashSet<u64> = roots.iter().map(Root::key).collect();
    let found: HashSet<u64> = search.transcripts.iter().map(|found| found.key).collect();
    let gone =
        state.files().filter(|(key, file)| roots.contains(&file.root) && !found.contains(key));
    gone.map(|(key, _)| key).collect()
}

fn is_current(state: &State, transcript: &Transcript) -> bool {
    state.file(transcript.key).is_some_and(|file| file.position.is_current(transcript.stamp))
}

fn jobs(state: &State, mut transcripts: Vec<Transcript>) -> Vec<Job> {
    transcripts.retain(|transcript| !is_current(state, transcript));
    transcripts.sort_by_cached_key(Transcript::reading_order);
    let job = |transcript: Transcript| {
        let state = state.file(transcript.key).cloned().unwrap_or_default();
        Job { transcript, state }
    };
    transcripts.into_iter().map(job).collect()
}
