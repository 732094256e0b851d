//! What the ledger should hold. The engine takes whatever parts it finds for all there are, so
//! without this nobody would miss one.
//!
//! A part is listed only once it is whole and durable, so a manifest that a power cut has set back raises no
//! false alarm, and most saves need no sync.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_files::durable;

use super::checksums;
use super::layout::{self, Layout};
use super::part::{Contents, Part};
use crate::place::{self, FileId};
use crate::schema;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// Rows were or may have been lost, and the epoch has not been renewed since.
    pub(super) is_renewal_owed: bool,
    /// The database's UUID.
    pub(super) database: Option<String>,
    /// The hash of each table's and view's definition.
    pub(super) definitions: BTreeMap<String, u64>,
    pub(super) tables: BTreeMap<String, Table>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Table {
    pub(super) uuid: Option<String>,
    pub(super) parts: BTreeMap<String, Entry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub(super) contents: Contents,
    /// Its [`place::stamp`] when its checksums were last found right.
    pub(super) checked: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Saved<M> {
    version: u32,
    schema: u32,
    /// Of this very file, so that a copy gives itself away.
    file: Option<FileId>,
    ledger: M,
}

pub(super) enum Found {
    Original(Manifest),
    Copy(Manifest),
    /// Or none that can be read.
    Nothing,
}

impl Manifest {
    pub(super) fn load(layout: &Layout) -> Result<Found> {
        let path = layout.manifest();
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Nothing),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let Ok(saved) = serde_json::from_slice::<serde_json::Value>(&text) else {
            return Ok(Found::Nothing);
        };
        // What a later version has added must not be taken for damage.
        let is_known = |field, ours: u32| saved[field].as_u64().is_none_or(|n| n <= ours.into());
        ensure!(
            is_known("version", VERSION) && is_known("schema", schema::version()),
            "this ledger was written by a newer tokenledger. Upgrade tokenledger"
        );
        Ok(match serde_json::from_value::<Saved<Self>>(saved) {
            Ok(saved) if saved.file == FileId::at(&path) => Found::Original(saved.ledger),
            Ok(saved) => Found::Copy(saved.ledger),
            Err(_) => Found::Nothing,
        })
    }

    /// Gives the identity of the new file.
    pub(super) fn save(&self, layout: &Layout) -> io::Result<Option<FileId>> {
        let path = layout.manifest();
        let staged = path.with_extension("new");
        let _ = fs::remove_file(&staged);
        let mut output = File::create_new(&staged)?;
        let file = FileId::of(&output);
        let saved = Saved { version: VERSION, schema: schema::version(), file, ledger: self };
        output.write_all(&serde_json::to_vec(&saved)?)?;
        fs::rename(staged, path)?;
        Ok(file)
    }

    pub(super) fn save_durably(&self, layout: &Layout) -> io::Result<()> {
        self.save(layout)?;
        File::open(layout.manifest())?.sync_all()?;
        durable::sync_dir(&layout.folder)
    }

    /// Takes in a definition that the engine has just written or removed.
    pub(super) fn note_definition(&mut self, name: &str, file: &Path) {
        let Ok(text) = fs::read(file) else {
            self.definitions.remove(name);
            self.tables.remove(name);
            return;
        };
        self.definitions.insert(name.into(), hash(&text));
        if text.starts_with(b"ATTACH TABLE") {
            let (table, uuid) =
                (self.tables.entry(name.into()).or_default(), layout::uuid_in(file));
            if table.uuid != uuid {
                *table = Table { uuid, parts: BTreeMap::new() };
            }
        }
    }
}

impl Table {
    /// Lists the whole parts that have appeared, in place of those that they cover, and says
    /// whether there were any. One that has merely gone stays listed.
    pub(super) fn note_parts(&mut self, layout: &Layout, has_broken: &mut bool) -> bool {
        let Some(folder) = self.uuid.as_ref().map(|uuid| layout.stored(uuid)) else { return false };
        let (mut listed, mut has_changed) = (self.listed(), false);
        for part in Part::all_in(&folder) {
            if listed.iter().any(|known| known.covers(&part)) {
                continue;
            }
            let path = folder.join(&part.name);
            let checked = place::stamp(&path);
            if !checksums::is_whole(&path).unwrap_or(false) {
                *has_broken = true;
                continue;
            }
            for covered in listed.extract_if(.., |known| part.covers(known)) {
                self.parts.remove(&covered.name);
            }
            // A survey sets spoilt extras aside, but passes over what has been checked.
            let checked = checksums::spoilt_extras(&path).next().is_none().then_some(checked);
            self.parts.insert(part.name.clone(), Entry { contents: Contents::of(&path), checked });
            listed.push(part);
            has_changed = true;
        }
        has_changed
    }

    pub(super) fn has_every_part(&self, layout: &Layout) -> bool {
        let present = self.uuid.as_ref().map(|uuid| Part::all_in(&layout.stored(uuid)));
        let is_present = |listed| present.iter().flatten().any(|part| part.covers(listed));
        self.listed().iter().all(is_present)
    }

    pub(super) fn listed(&self) -> Vec<Part> {
        self.parts.keys().filter_map(|name| Part::named(name)).collect()
    }
}

pub(super) fn hash(definition: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(definition)
}
