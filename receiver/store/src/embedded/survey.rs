//! Compares a ledger's files with its manifest. It changes nothing, and needs no engine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::checksums;
use super::incident::Loss;
use super::layout::{self, Layout};
use super::manifest::{self, Entry, Manifest, Table};
use super::part::{Contents, Part};
use crate::{DATABASE, place, schema};

/// What `format_version.txt` holds in every table's folder.
pub(super) const TABLE_FORMAT: &str = "1";

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Reads only the parts that are new, or whose files have been touched.
    Changes,
    /// Reads every byte, and so finds what a failing disk has changed.
    Everything,
}

#[derive(Default)]
pub(super) struct Survey {
    /// Of all that is sound.
    pub(super) manifest: Manifest,
    /// The folder of each table's parts.
    pub(super) folders: BTreeMap<String, PathBuf>,
    pub(super) losses: Vec<Loss>,
    /// Parts and files that the engine cannot use, and can do without.
    pub(super) damaged: Vec<PathBuf>,
    /// The tables, or the database, whose definitions cannot be trusted.
    pub(super) undefined: Vec<String>,
    /// The definitions of views that are not as the engine wrote them.
    pub(super) stale_views: Vec<PathBuf>,
    /// Files that should hold [`TABLE_FORMAT`].
    pub(super) formats: Vec<PathBuf>,
    /// What stands where the engine wants a link, as after `cp -rL`.
    pub(super) false_links: Vec<PathBuf>,
    /// Each sound part that has taken the place of others which are still there, with those.
    pub(super) merged: BTreeMap<PathBuf, Vec<PathBuf>>,
}

impl Survey {
    pub(super) fn take(layout: &Layout, expected: Option<&Manifest>, depth: Depth) -> Result<Self> {
        let (blank, mut survey) = (Manifest::default(), Self::default());
        let known = expected.unwrap_or(&blank);
        survey.manifest.is_renewal_owed = known.is_renewal_owed;
        let definitions = survey.database(layout, known);
        let tables: BTreeSet<_> = schema::tables().chain(known.tables.keys().cloned()).collect();
        for name in &tables {
            let (file, link) = (definitions.join(format!("{name}.sql")), layout.table_link(name));
            let listed = known.tables.get(name);
            if listed.is_none() && !file.exists() && !link.exists() {
                continue;
            }
            let text = fs::read(&file).unwrap_or_default();
            let hash = manifest::hash(&text);
            let is_sound =
                known.definitions.get(name).map_or_else(|| defines_table(&text), |h| *h == hash);
            if is_sound {
                survey.manifest.definitions.insert(name.clone(), hash);
            } else {
                survey.undefined.push(name.clone());
                // So that it still counts as damaged if the mending is cut short.
                survey.manifest.definitions.insert(name.clone(), !hash);
            }
            let uuid = (listed.and_then(|table| table.uuid.clone()))
                .or_else(|| layout::uuid_behind(&link))
                .or_else(|| layout::uuid_in(&file));
            let folder = match &uuid {
                Some(uuid) if !is_real_folder(&link) || layout.stored(uuid).exists() => {
                    survey.note_link(link);
                    layout.stored(uuid)
                }
                _ => {
                    survey.undefined.push(name.clone());
                    link
                }
            };
            let parts = survey.parts(name, &folder, listed, depth)?;
            survey.table_files(name, &folder, expected.is_some());
            survey.manifest.tables.insert(name.clone(), Table { uuid, parts });
            survey.folders.insert(name.clone(), folder);
        }
        survey.undefined.dedup();
        survey.views(&definitions, known, &tables);
        Ok(survey)
    }

    /// Whether rows, or the means of reading them, are in doubt.
    pub(super) fn has_damage(&self) -> bool {
        !(self.losses.is_empty() && self.damaged.is_empty() && self.undefined.is_empty())
    }

    /// Whether something that holds no data has to be made again.
    pub(super) fn has_blemishes(&self) -> bool {
        !(self.stale_views.is_empty() && self.formats.is_empty() && self.false_links.is_empty())
    }

    /// Gives the folder of the definitions.
    fn database(&mut self, layout: &Layout, known: &Manifest) -> PathBuf {
        let (file, link) = (layout.database_definition(), layout.database_link());
        let uuid = (known.database.clone())
            .or_else(|| layout::uuid_behind(&link))
            .or_else(|| layout::uuid_in(&file));
        let stored = uuid.as_ref().map(|uuid| layout.stored(uuid)).filter(|path| path.is_dir());
        let sound =
            uuid.as_ref().map(|id| format!("ATTACH DATABASE _ UUID '{id}'\nENGINE = Atomic"));
        let text = fs::read_to_string(&file).unwrap_or_default();
        let is_sound = sound.is_some_and(|start| text.starts_with(&start)) && !text.contains('\0');
        let is_new = uuid.is_none() && !file.exists() && !link.exists();
        if !is_new && (stored.is_none() || !is_sound) {
            self.undefined.push(DATABASE.into());
        }
        self.manifest.database = uuid;
        stored.inspect(|_| self.note_link(link.clone())).unwrap_or(link)
    }

    fn note_link(&mut self, link: PathBuf) {
        if link.symlink_metadata().is_ok_and(|found| !found.is_symlink()) {
            self.false_links.push(link);
        }
    }

    fn parts(
        &mut self,
        table: &str,
        folder: &Path,
        listed: Option<&Table>,
        depth: Depth,
    ) -> Result<BTreeMap<String, Entry>> {
        let entry_of = |part: &Part| listed.and_then(|table| table.parts.get(&part.name));
        let (mut whole, mut broken) = (Vec::<Part>::new(), Vec::new());
        let mut entries = BTreeMap::new();
        for part in Part::all_in(folder) {
            let path = folder.join(&part.name);
            if let Some(successor) = whole.iter().find(|other| other.covers(&part)) {
                self.merged.entry(folder.join(&successor.name)).or_default().push(path);
                continue;
            }
            let checked = Some(place::stamp(&path));
            let entry = match entry_of(&part) {
                Some(entry) if entry.checked == checked && depth == Depth::Changes => *entry,
                _ if checksums::is_whole(&path)
                    .with_context(|| format!("cannot read {}", path.display()))? =>
                {
                    self.damaged.extend(checksums::spoilt_extras(&path));
                    Entry { contents: Contents::of(&path), checked }
                }
                _ => {
                    self.damaged.push(path);
                    broken.push(part);
                    continue;
                }
            };
            entries.insert(part.name.clone(), entry);
            whole.push(part);
        }

        let mut lost = listed.map(Table::listed).unwrap_or_default();
        lost.retain(|part| !part.is_held_by(&whole));
        for part in broken {
            // An unlisted merge whose sources are listed is no loss of its own, and an unlisted
            // insert whose last file was never written was never acknowledged.
            let last_file = fs::metadata(folder.join(&part.name).join("checksums.txt"));
            let is_unfinished = part.is_one_insert() && last_file.is_ok_and(|it| it.len() == 0);
            let accounted = [whole.as_slice(), &lost].concat();
            let is_harmless = listed.is_some() && (is_unfinished || part.has_ends_in(&accounted));
            if !is_harmless && !part.is_held_by(&accounted) {
                lost.push(part);
            }
        }
        for part in lost {
            let read = || Contents::of(&folder.join(&part.name));
            Loss::add(&mut self.losses, table, entry_of(&part).map_or_else(read, |e| e.contents));
        }
        Ok(entries)
    }

    fn table_files(&mut self, table: &str, folder: &Path, has_manifest: bool) {
        let format = folder.join("format_version.txt");
        if folder.exists() && fs::read(&format).ok().as_deref() != Some(TABLE_FORMAT.as_bytes()) {
            self.formats.push(format);
        }
        for path in starting_with(folder, "mutation_") {
            if fs::read(&path).is_ok_and(|text| !describes_mutation(&text)) {
                self.damaged.push(path);
            }
        }
        // What the engine could not load. A manifest knows better whether it is missed.
        for path in starting_with(&folder.join("detached"), "broken") {
            if !has_manifest {
                Loss::add(&mut self.losses, table, Contents::of(&path));
            }
            self.damaged.push(path);
        }
    }

    fn views(&mut self, definitions: &Path, known: &Manifest, tables: &BTreeSet<String>) {
        let present = place::entries(definitions)
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".sql")?.to_owned()));
        let names: BTreeSet<_> = present.chain(known.definitions.keys().cloned()).collect();
        for name in names.difference(tables) {
            let file = definitions.join(format!("{name}.sql"));
            let text = fs::read(&file).unwrap_or_default();
            let hash = manifest::hash(&text);
            if known.definitions.get(name) == Some(&hash) {
                self.manifest.definitions.insert(name.clone(), hash);
            } else if !text.starts_with(b"ATTACH TABLE") {
                self.stale_views.push(file);
            }
        }
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn starting_with(folder: &Path, prefix: &'static str) -> impl Iterator<Item = PathBuf> {
    place::entries(folder)
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

/// The lines of a file that has neither been cut within a line nor zeroed.
fn lines(file: &[u8]) -> Vec<&str> {
    let text = str::from_utf8(file).ok().filter(|text| !text.contains('\0'));
    text.and_then(|text| text.strip_suffix('\n')).unwrap_or_default().lines().collect()
}

/// For a definition that the manifest does not know yet.
fn defines_table(file: &[u8]) -> bool {
    matches!(lines(file)[..], [first, .., last]
        if first.starts_with("ATTACH TABLE _ UUID") && last.starts_with("SETTINGS "))
}

fn describes_mutation(file: &[u8]) -> bool {
    matches!(lines(file)[..], ["format version: 1", _, commands, ..]
        if commands.starts_with("commands: "))
}
