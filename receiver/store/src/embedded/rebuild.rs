//! Makes the engine's folder anew from the schema, and gives it every sound part of the old one.
//!
//! The old folder is not touched until the new one is complete and durable.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tokenledger_files::durable;

use super::engine::Engine;
use super::incident::{Incident, Loss};
use super::layout::Layout;
use super::manifest::{Found, Manifest};
use super::survey::Survey;
use crate::engine::Library;
use crate::{Query, StoreError, place, quote, schema};

/// Out of memory, or of disk space: no fault of the part.
const EXHAUSTED: [u32; 2] = [241, 243];

fn unfinished(layout: &Layout) -> Layout {
    Layout { data: layout.folder.join("rebuilding"), ..layout.clone() }
}

fn finished(layout: &Layout) -> PathBuf {
    layout.folder.join("rebuilt")
}

/// Gives what the engine would not take.
pub(super) fn build(
    library: &'static Library,
    layout: &Layout,
    survey: &Survey,
) -> Result<Vec<Loss>> {
    let new = unfinished(layout);
    let engine = Engine::start(library, &new)?;
    for statement in schema::creation_statements() {
        engine.query(&Query::new(statement)).context("cannot define the tables again")?;
    }
    let mut refused = Vec::new();
    for (table, folder) in &survey.folders {
        for (part, entry) in &survey.manifest.tables[table].parts {
            let attach = format!("ALTER TABLE {table} ATTACH PART {}", quote(part));
            let target = new.table_link(table);
            if target.exists() {
                link_tree(&folder.join(part), &target.join("detached").join(part))?;
            }
            match engine.query(&Query::new(attach)) {
                Ok(_) => {}
                Err(StoreError::ClickHouse { code, .. }) if !EXHAUSTED.contains(&code) => {
                    Loss::add(&mut refused, table, entry.contents);
                    if target.exists() {
                        fs::remove_dir_all(target.join("detached"))?;
                        fs::create_dir(target.join("detached"))?;
                    }
                }
                Err(error) => bail!("cannot rebuild {table}: {error}"),
            }
        }
    }
    drop(engine);
    place::sync_tree(&new.data)?;
    Ok(refused)
}

fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            link_tree(&from, &to)?;
        } else if fs::hard_link(&from, &to).is_err() {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

/// Puts what [`build`] made in the old folder's place.
pub(super) fn commit(layout: &Layout, survey: &Survey, incident: &Incident) -> Result<()> {
    fs::rename(unfinished(layout).data, finished(layout))?;
    durable::sync_dir(&layout.folder)?;
    finish(layout, incident)?;
    // A part that has moved must not linger, or rows that an owner deletes would outlive that.
    for (table, folder) in &survey.folders {
        let Ok(within) = folder.strip_prefix(&layout.folder) else { continue };
        if incident.losses.iter().all(|loss| !loss.is_of(table)) {
            let parts = survey.manifest.tables[table].parts.keys().map(|part| folder.join(part));
            for part in parts.chain(survey.merged.values().flatten().cloned()) {
                if let Ok(name) = part.strip_prefix(folder) {
                    let _ = fs::remove_dir_all(incident.folder.join(within).join(name));
                }
            }
        }
    }
    Ok(())
}

/// Completes a rebuild that was committed, and clears away one that was not.
pub(super) fn finish(layout: &Layout, incident: &Incident) -> Result<()> {
    let abandoned = unfinished(layout).data;
    if abandoned.exists() {
        // It has only second links to the old folder's files, which would outlast a deletion.
        fs::remove_dir_all(abandoned)?;
    }
    if !finished(layout).exists() {
        return Ok(());
    }
    let is_renewal_owed = match Manifest::load(layout)? {
        Found::Original(manifest) => manifest.is_renewal_owed,
        Found::Copy(_) | Found::Nothing => true,
    };
    if layout.data.exists() {
        incident.keep(&layout.data, layout.data.strip_prefix(&layout.folder)?)?;
    }
    Manifest { is_renewal_owed, ..Manifest::default() }.save_durably(layout)?;
    fs::rename(finished(layout), &layout.data)?;
    Ok(durable::sync_dir(&layout.folder)?)
}
