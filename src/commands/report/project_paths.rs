//! Turns a folder, given where a project is wanted, into the project of its repository.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_exporter::Checkout;
use tokenledger_query::Filter;

use super::reporter::Reporter;
use super::scope::Asked;
use crate::config::Context;

/// What a ledger knows a folder's repository by.
#[derive(Serialize, Deserialize)]
pub struct Folder {
    /// A project of this very name comes first.
    typed: Option<String>,
    checkout: String,
    name: String,
    remotes: Vec<String>,
}

/// Takes the folders out of the projects that were asked for. With `hides_paths`, none of what is
/// left has a path.
pub fn take(context: &Context, asked: &mut Asked, hides_paths: bool) -> Result<Vec<Folder>> {
    let mut folders = Vec::new();
    let Some(projects) = asked.filters.get_mut(&Filter::Project) else { return Ok(folders) };
    for typed in std::mem::take(projects) {
        let Some(path) = folder(&typed) else {
            projects.push(typed);
            continue;
        };
        let options = context.client().dry_run_options()?;
        let checkout = Checkout::of(&path, &options.machine_id);
        folders.push(Folder {
            typed: Some(typed).filter(|typed| !(hides_paths && typed.contains(['/', '\\']))),
            name: options.names.name(&checkout.name),
            remotes: checkout.remote_ids().iter().map(|id| options.names.name(id)).collect(),
            checkout: checkout.id.to_string(),
        });
    }
    Ok(folders)
}

/// A relative path must exist, or any mistyped name would mean the repository that one is in.
/// An absolute one may be a worktree that has been removed.
fn folder(typed: &str) -> Option<PathBuf> {
    let path = match Path::new(typed).strip_prefix("~") {
        Ok(rest) => std::env::home_dir()?.join(rest),
        Err(_) => typed.into(),
    };
    path.canonicalize().ok().or_else(|| path.is_absolute().then_some(path))
}

pub async fn resolve(reporter: &mut Reporter<'_>, folders: Vec<Folder>) -> Result<()> {
    for folder in folders {
        let projects = projects_of(reporter, folder).await?;
        reporter.reader.scope.filters.entry(Filter::Project).or_default().extend(projects);
    }
    Ok(())
}

async fn projects_of(
    Reporter { reader, .. }: &Reporter<'_>,
    folder: Folder,
) -> Result<Vec<String>> {
    let Folder { typed, checkout, name, remotes } = folder;
    if let Some(typed) = typed
        && reader.has_project(&typed).await?
    {
        return Ok(vec![typed]);
    }
    let mut known = reader.projects_of_checkout(&checkout).await?;
    if known.is_empty() && !remotes.is_empty() {
        known = reader.projects_of_remotes(&name, &remotes).await?;
        if known.is_empty() && reader.has_remote(&name).await? {
            // Its namesake is another repository. This is the name that it would get.
            let hash = checkout.rsplit('-').next().and_then(|hash| hash.get(..4));
            known.push(format!("{name}~{}", hash.unwrap_or_default()));
        }
    }
    Ok(if known.is_empty() { vec![name] } else { known })
}
