//! A ledger that is open: the engine on mended files, and the manifest kept in step with it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};

use super::condition::SECOND_LOOK;
use super::engine::Engine;
use super::layout::{self, Layout};
use super::leftovers::Folders;
use super::manifest::Manifest;
use super::survey::{Depth, Survey};
use super::{memo, mend};
use crate::engine::Library;
use crate::place::{self, FileId};
use crate::{Answer, Query, StoreError};

/// Fields drop in order: the files are tidied once the engine has stopped.
pub(super) struct Opened {
    engine: Engine,
    files: Files,
}

struct Files {
    /// As configured. The layout has it with links resolved.
    path: PathBuf,
    layout: Layout,
    folders: Folders,
    lock: Option<FileId>,
    listing: Mutex<Listing>,
}

struct Listing {
    manifest: Manifest,
    /// The manifest's file as we left it. Any other comes from a copy laid over the ledger.
    file: Option<FileId>,
    is_saved: bool,
}

impl Opened {
    /// `lock` is the folder's, and must be held for as long as the ledger is open.
    pub(super) fn new(
        library: &'static Library,
        path: &Path,
        lock: &File,
        depth: Depth,
        must_rebuild: bool,
    ) -> Result<Self> {
        let layout = Layout::new(&path.canonicalize()?);
        memo::forget(&layout);
        let open = |must_rebuild| {
            let (manifest, is_saved) = mend::mend(library, &layout, depth, must_rebuild)?;
            let listing = Listing { manifest, file: FileId::at(&layout.manifest()), is_saved };
            let (path, lock) = (path.to_owned(), FileId::of(lock));
            let folders = Folders::of(&layout);
            let files =
                Files { path, layout: layout.clone(), folders, lock, listing: listing.into() };
            // Saved first, so that a part which the engine drops is missed even after a kill.
            files.note(|_| false)?;
            let engine = Engine::start(library, &layout)
                .inspect_err(|_| drop(File::create(layout.failed_start())))
                .context(super::REMEDY)?;
            let _ = fs::remove_file(layout.failed_start());
            files.note(|manifest| {
                let uuid = layout::uuid_in(&layout.database_definition());
                std::mem::replace(&mut manifest.database, uuid.clone()) != uuid
            })?;
            anyhow::Ok(Self { engine, files })
        };
        let opened = open(must_rebuild)?;
        let listed = opened.files.listing().manifest.tables.clone();
        if listed.values().all(|table| table.has_every_part(&layout)) {
            return Ok(opened);
        }
        // The engine has found fault with a part that passed our checks.
        drop(opened);
        open(false)
    }

    pub(super) fn read(&self, query: &Query) -> Result<Answer, StoreError> {
        self.check_place()?;
        self.engine.read(query)
    }

    pub(super) fn query(&self, query: &Query) -> Result<Vec<u8>, StoreError> {
        self.check_place()?;
        let verb = query.sql.split_whitespace().next().unwrap_or_default();
        if matches!(verb, "SELECT" | "WITH" | "SYSTEM") {
            return self.engine.query(query);
        }
        // Only what this statement changes is taken in, or damage would pass for a change.
        let definitions = || (verb != "INSERT").then(|| self.files.definitions());
        let before = definitions().unwrap_or_default();
        let outcome = self.engine.query(query);
        let after = definitions().unwrap_or_default();
        self.files.note(|manifest| {
            let mut has_changed = false;
            for file in before.keys().chain(after.keys()) {
                if before.get(file) != after.get(file)
                    && let Some(name) = file.file_stem().and_then(|name| name.to_str())
                {
                    manifest.note_definition(name, file);
                    has_changed = true;
                }
            }
            has_changed
        })?;
        let noted = self.note_new_parts();
        outcome.and_then(|answer| noted.map(|()| answer))
    }

    /// Succeeds only if the rows are whole, and in the ledger at the configured path.
    pub(super) fn insert(
        &self,
        statement: &str,
        format: &str,
        rows: &[u8],
    ) -> Result<(), StoreError> {
        self.check_place()?;
        self.engine.insert(statement, format, rows)?;
        let name = statement.split([' ', '(']).nth(2).unwrap_or_default();
        self.files.note_parts(|table| table == name)
    }

    /// Fails if one is broken. The sources of a broken merge last only seconds more.
    pub(super) fn note_new_parts(&self) -> Result<(), StoreError> {
        self.files.note_parts(|_| true)
    }

    pub(super) fn check_place(&self) -> Result<(), StoreError> {
        self.files.check_place(&self.files.listing())
    }

    /// Gives the manifest's file as we leave it.
    pub(super) fn close(self) -> Option<FileId> {
        let Self { engine, files } = self;
        drop(engine);
        files.tidy();
        files.listing().file
    }

    pub(super) fn defines(&self, name: &str) -> bool {
        self.files.listing().manifest.definitions.contains_key(name)
    }

    pub(super) fn is_renewal_owed(&self) -> bool {
        self.files.listing().manifest.is_renewal_owed
    }

    pub(super) fn note_renewal(&self) -> Result<(), StoreError> {
        self.files.note(|manifest| std::mem::take(&mut manifest.is_renewal_owed))
    }

    /// Whether the files have been damaged under the running engine.
    pub(super) fn needs_mending(&self, depth: Depth) -> Result<bool> {
        let look = || {
            let survey = self.files.survey(depth)?;
            anyhow::Ok(survey.has_damage() || survey.has_blemishes())
        };
        if !look()? {
            return Ok(false);
        }
        std::thread::sleep(SECOND_LOOK);
        look()
    }
}

impl Files {
    fn listing(&self) -> MutexGuard<'_, Listing> {
        self.listing.lock().expect("no panic while locked")
    }

    fn check_place(&self, listing: &Listing) -> Result<(), StoreError> {
        let is_ours = |layout: &Layout| FileId::at(&layout.lock()) == self.lock;
        let is_in_place = is_ours(&self.layout)
            && is_ours(&Layout::new(&self.path))
            && FileId::at(&self.layout.manifest()) == listing.file;
        if is_in_place { Ok(()) } else { Err(super::gone()) }
    }

    /// Applies `change`, which says whether it made one. Fails only if the ledger is not in place.
    fn note(&self, change: impl FnOnce(&mut Manifest) -> bool) -> Result<(), StoreError> {
        let mut listing = self.listing();
        self.check_place(&listing)?;
        if change(&mut listing.manifest) || !listing.is_saved {
            // On a full disk it falls behind, which is safe, and catches up later.
            let saved = listing.manifest.save(&self.layout);
            listing.is_saved = saved.is_ok();
            listing.file = saved.unwrap_or(listing.file);
            self.check_place(&listing)?;
        }
        Ok(())
    }

    /// When the disk fills in the middle of an insert or merge, the engine can report success and
    /// leave a part with empty files. So a new part is read back before it counts.
    fn note_parts(&self, is_chosen: impl Fn(&str) -> bool) -> Result<(), StoreError> {
        let mut has_broken = false;
        self.note(|manifest| {
            let tables = manifest.tables.iter_mut().filter(|(name, _)| is_chosen(name));
            tables.fold(false, |any, (_, table)| {
                table.note_parts(&self.layout, &mut has_broken) | any
            })
        })?;
        if has_broken {
            return Err(StoreError::Unavailable(
                "a part was not written whole; is the disk full?".into(),
            ));
        }
        Ok(())
    }

    /// The engine replaces a definition's file to change it.
    fn definitions(&self) -> BTreeMap<PathBuf, Option<FileId>> {
        let folder = self.listing().manifest.database.as_ref().map(|uuid| self.layout.stored(uuid));
        let files = folder.iter().flat_map(|folder| place::entries(folder)).map(|file| file.path());
        files
            .filter(|file| file.extension().is_some_and(|extension| extension == "sql"))
            .map(|file| (file.clone(), FileId::at(&file)))
            .collect()
    }

    /// Also remembers which parts were found whole.
    fn survey(&self, depth: Depth) -> Result<Survey> {
        let expected = self.listing().manifest.clone();
        let survey = Survey::take(&self.layout, Some(&expected), depth)?;
        if survey.has_damage() {
            return Ok(survey);
        }
        self.note(|manifest| {
            let mut has_changed = false;
            for (name, table) in &mut manifest.tables {
                for (part, entry) in &mut table.parts {
                    let found = survey.manifest.tables.get(name).and_then(|t| t.parts.get(part));
                    if let Some(found) = found.filter(|found| *found != entry) {
                        (*entry, has_changed) = (*found, true);
                    }
                }
            }
            has_changed
        })?;
        Ok(survey)
    }

    fn tidy(&self) {
        let is_in_place = self.check_place(&self.listing()).is_ok();
        let _ = self.note_parts(|_| true);
        if !is_in_place {
            self.folders.remove_leftovers(&self.layout);
        } else if let Ok(survey) = self.survey(Depth::Changes) {
            mend::free_merged_parts(&survey);
        }
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.tidy();
    }
}
