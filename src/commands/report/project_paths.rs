//! Turns a folder, given where a project is wanted, into the project of its repository.

use std::path::{Path, PathBuf};

use anyhow::Result;
use tokenledger_exporter::Checkout;
use tokenledger_query::Filter;

use super::reporter::Reporter;

pub async fn resolve(reporter: &mut Reporter<'_>) -> Result<()> {
    let Some(typed) = reporter.reader.scope.filters.get(&Filter::Project) else { return Ok(()) };
    let mut projects = Vec::new();
    for typed in typed {
        match folder(typed) {
            Some(folder) if !reporter.reader.has_project(typed).await? => {
                projects.extend(projects_at(reporter, &folder).await?);
            }
            _ => projects.push(typed.clone()),
        }
    }
    reporter.reader.scope.filters.insert(Filter::Project, projects);
    Ok(())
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

async fn projects_at(reporter: &Reporter<'_>, folder: &Path) -> Result<Vec<String>> {
    let options = reporter.context.client().dry_run_options()?;
    let checkout = Checkout::of(folder, &options.machine_id);
    let (reader, name) = (&reporter.reader, options.names.name(&checkout.name));
    let remotes = Vec::from_iter(checkout.remote_ids().iter().map(|id| options.names.name(id)));
    let mut known = reader.projects_of_checkout(&checkout.id).await?;
    if known.is_empty() && !remotes.is_empty() {
        known = reader.projects_of_remotes(&name, &remotes).await?;
        if known.is_empty() && reader.has_remote(&name).await? {
            // Its namesake is another repository. This is the name that it would get.
            let hash = checkout.id.rsplit('-').next().and_then(|hash| hash.get(..4));
            known.push(format!("{name}~{}", hash.unwrap_or_default()));
        }
    }
    Ok(if known.is_empty() { vec![name] } else { known })
}
