//! Looks into other threads' rollouts, for what an old fork's or subagent's own does not say.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use memchr::memmem::Finder;
use walkdir::WalkDir;

use super::line::{Family, Line};
use super::usage::Counts;
use super::{NAME, is_rollout, stem, thread_named};
use crate::sources::recorder::Recorder;
use crate::sources::recover;
use crate::tail::{Piece, Position, Tail};

/// Ends a walk up a family whose ids go in a circle.
const MAX_GENERATIONS: usize = 100;
/// Forks of one thread are read near one another, so few files' totals need be held.
const MAX_HELD: usize = 2 * MAX_GENERATIONS;

/// The header of one rollout, and when each of its `token_count`s was first written.
#[derive(Default)]
struct Scanned {
    family: Family,
    totals: HashMap<u64, i64>,
}

/// The files of each thread, as they were when a pass first asked.
pub(super) struct Rollouts {
    files: HashMap<String, Vec<PathBuf>>,
    held: Mutex<HashMap<PathBuf, Arc<Scanned>>>,
}

impl Rollouts {
    pub(super) fn of(recorder: &Recorder<'_>) -> Arc<Self> {
        recorder.surroundings.shared(|| {
            let agents = recorder.options.agents.iter().filter(|agent| agent.name() == NAME);
            let entries = agents
                .flat_map(|agent| agent.roots())
                .flat_map(|root| WalkDir::new(root.path).follow_links(true));
            let mut files = HashMap::<_, Vec<_>>::default();
            for file in entries.flatten().map(|entry| entry.into_path()).filter(|it| is_rollout(it))
            {
                files.entry(thread_named(&file).to_owned()).or_default().push(file);
            }
            Self { files, held: Mutex::default() }
        })
    }

    /// The main thread above `thread`, or the highest whose file is there.
    pub(super) fn root_of(&self, thread: &str) -> String {
        let parent = |thread: &String| {
            let family = scan(self.files.get(thread)?.first()?, false).family;
            Some(family.parent).filter(|parent| !parent.is_empty())
        };
        let above = std::iter::successors(Some(thread.to_owned()), parent);
        above.take(MAX_GENERATIONS).last().unwrap_or_default()
    }

    /// Whether `thread` or one that it goes on from had written a `token_count` by `time_ms`.
    /// A later one that is equal is another request. `None` if the thread's files are gone.
    pub(super) fn had_before(
        &self,
        thread: &str,
        signature: u64,
        time_ms: i64,
        own: &Path,
    ) -> Option<bool> {
        let (mut thread, mut answer) = (thread.to_owned(), None);
        for _ in 0..MAX_GENERATIONS {
            let mut base = None;
            // After a revert, the base is an earlier file of the same thread.
            for file in
                self.files.get(&thread).into_iter().flatten().filter(|it| stem(it) != stem(own))
            {
                let scanned = self.scanned(file);
                if scanned.totals.get(&signature).is_some_and(|written| *written <= time_ms) {
                    return Some(true);
                }
                answer = Some(false);
                base = base.or(Some(scanned.family.base.clone()).filter(|it| *it != thread));
            }
            let Some(base) = base else { break };
            thread = base;
        }
        answer
    }

    fn scanned(&self, file: &Path) -> Arc<Scanned> {
        let mut held = self.held.lock().expect("no panic while locked");
        if held.len() >= MAX_HELD && !held.contains_key(file) {
            held.clear();
        }
        Arc::clone(held.entry(file.to_owned()).or_insert_with(|| Arc::new(scan(file, true))))
    }
}

/// A file that cannot be read is reported when its own turn comes.
fn scan(file: &Path, with_totals: bool) -> Scanned {
    let (mut scanned, mut buffer, mut lines) = (Scanned::default(), Vec::new(), 0_u64);
    let Ok(tail) = Tail::open(file, &Position::default(), &mut buffer) else { return scanned };
    let (mut tail, mark) = (tail.abridging(Some(|_| 2)), Finder::new("\"token_count\""));
    while !tail.is_at_end() && (with_totals || lines == 0) {
        let read = tail.advance(|piece| {
            if let Piece::Line(line) | Piece::Unterminated(line) = piece
                && (lines < 2 || mark.find(line).is_some())
                && let Ok(line) = Line::parse(recover::trim(line))
            {
                lines += 1;
                let family = &mut scanned.family;
                if lines == 1 {
                    *family = Family::of(line.payload);
                } else if family.base.is_empty() && line.kind.text() == "session_meta" {
                    family.base = Family::of(line.payload).id;
                }
                if let [Some(total), Some(last)] = [line.total, line.last] {
                    let written = line.timestamp.time_ms().unwrap_or_default();
                    scanned.totals.entry(Counts::signature(total, last)).or_insert(written);
                }
            }
            true
        });
        if read.is_err() {
            break;
        }
    }
    scanned
}
