//! Puts a ledger's files right while the engine is stopped. Whatever may hold facts is set aside,
//! not deleted, and a kill between any two steps leaves the next open to finish.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use anyhow::{Context, Result};
use tokenledger_files::durable;

use super::incident::{Incident, Loss};
use super::layout::Layout;
use super::manifest::{Found, Manifest};
use super::rebuild;
use super::survey::{Depth, Survey, TABLE_FORMAT};
use crate::engine::Library;
use crate::resolve::DERIVED_TABLES;
use crate::{notice, place};

/// Gives the manifest of the mended ledger, and whether that is the one on disk.
pub(super) fn mend(
    library: &'static Library,
    layout: &Layout,
    depth: Depth,
    must_rebuild: bool,
) -> Result<(Manifest, bool)> {
    let mut incident = Incident::new(layout);
    rebuild::finish(layout, &incident)?;
    let (expected, is_original) = match Manifest::load(layout)? {
        Found::Original(manifest) => (Some(manifest), true),
        Found::Copy(manifest) => (Some(manifest), false),
        Found::Nothing => (None, false),
    };
    let mut survey = Survey::take(layout, expected.as_ref(), depth)?;
    // A copy made under a running receiver can hold a receipt without its rows, and without a
    // manifest nothing shows that the ledger is whole.
    survey.manifest.is_renewal_owed |= !is_original && survey.folders.contains_key("ledger_marks");

    if !survey.losses.is_empty() {
        declare(layout, &mut incident, &survey.losses, &mut survey.manifest)?;
    }
    set_aside(layout, &survey, &incident).context("cannot set the damage aside")?;
    if must_rebuild || !survey.undefined.is_empty() {
        let refused = rebuild::build(library, layout, &survey)?;
        if !refused.is_empty() {
            declare(layout, &mut incident, &refused, &mut survey.manifest)?;
        }
        // The new files' manifest inherits a renewal from this one.
        survey.manifest.save_durably(layout)?;
        rebuild::commit(layout, &survey, &incident)?;
        notice(&format!(
            "the ledger's tables were defined again, with every sound part; the former \
             definitions are in {}",
            incident.folder.display()
        ));
        let is_renewal_owed = survey.manifest.is_renewal_owed;
        let blank = Manifest { is_renewal_owed, ..Manifest::default() };
        return Ok((Survey::take(layout, Some(&blank), Depth::Changes)?.manifest, false));
    }
    remake(layout, &survey).context("cannot repair the ledger's files")?;
    free_merged_parts(&survey);
    let is_saved = is_original && expected.as_ref() == Some(&survey.manifest);
    Ok((survey.manifest, is_saved))
}

/// One save both forgets the lost parts and owes the renewal, so that neither happens alone.
fn declare(
    layout: &Layout,
    incident: &mut Incident,
    losses: &[Loss],
    manifest: &mut Manifest,
) -> Result<()> {
    manifest.is_renewal_owed = true;
    let losses = Vec::from_iter(
        losses.iter().filter(|loss| !DERIVED_TABLES.iter().any(|table| loss.is_of(table))).cloned(),
    );
    if losses.is_empty() {
        notice("the ledger was damaged, but only in tables that are filled again from the rest");
    } else {
        notice(&format!(
            "the ledger was damaged, and has lost {}. Exporters will send everything again; what \
             only telemetry reported comes back only from a backup. The remains are in {}",
            Loss::list(&losses),
            incident.folder.display()
        ));
        incident.record(&losses).context("cannot record the loss")?;
    }
    manifest.save_durably(layout).context("cannot record the loss")
}

fn set_aside(layout: &Layout, survey: &Survey, incident: &Incident) -> io::Result<()> {
    for (table, folder) in &survey.folders {
        for path in &survey.damaged {
            let Ok(name) = path.strip_prefix(folder) else { continue };
            if !DERIVED_TABLES.contains(&table.as_str()) {
                incident.keep(path, Path::new(table).join(name))?;
            } else if path.is_dir() {
                fs::remove_dir_all(path)?;
            } else {
                fs::remove_file(path)?;
            }
        }
    }
    for link in &survey.false_links {
        incident.keep(link, link.strip_prefix(&layout.data).unwrap_or(link))?;
    }
    if !survey.false_links.is_empty() {
        notice(&format!(
            "this ledger was copied with its links followed; the duplicates are in {}, which \
             can be deleted",
            incident.folder.display()
        ));
    }
    Ok(())
}

/// Views are defined again when the store is prepared, and the engine makes its own links.
fn remake(layout: &Layout, survey: &Survey) -> io::Result<()> {
    // The engine leaves its status behind when it is killed, and we have a lock of our own.
    for file in survey.stale_views.iter().chain([&layout.data.join("status")]) {
        match fs::remove_file(file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    survey.formats.iter().try_for_each(|file| fs::write(file, TABLE_FORMAT))
}

/// The engine does this only after half a minute, which most commands never reach.
pub(super) fn free_merged_parts(survey: &Survey) {
    for (successor, parts) in &survey.merged {
        let synced = place::sync_tree(successor)
            .and_then(|()| successor.parent().map_or(Ok(()), durable::sync_dir));
        if let Err(error) = synced.and_then(|()| parts.iter().try_for_each(fs::remove_dir_all)) {
            tracing::debug!("merged parts stay until the next time: {error}");
        }
    }
}
