//! Names the files behind hashes. No path is kept anywhere, so this hashes again the paths that
//! this machine still has: those in the session's transcripts, and those in the working project.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;

use anyhow::Result;
use tokenledger_exporter::paths_read;
use tokenledger_query::timeline::{Subject, Timeline};

use crate::config::Context;

/// Bounds the time that a report takes in a huge folder. The nearest entries come first.
const MAX_ENTRIES: usize = 30_000;
const NOT_ENTERED: [&str; 5] = [".git", ".venv", "__pycache__", "node_modules", "target"];

/// Gives each file its `path`, and each fence and loop its `paths`. One that is not found is null.
pub fn add(context: &Context, subject: &Subject, run: &mut Timeline) -> Result<()> {
    let (files, fences, loops) = (&mut run.files, &mut run.notes.fences, &mut run.causes.loops);
    let looped = loops.iter().flat_map(|found| &found.file_ids).filter(|id| !id.is_empty());
    let fenced = fences.iter().flat_map(|fence| &fence.overlap);
    let wanted = files
        .iter()
        .map(|file| &file.file_id)
        .chain(fenced)
        .chain(looped)
        .map(String::as_str)
        .collect();
    let paths = find(context, &subject.session_ids, wanted)?;
    for file in files {
        file.path = Some(paths.get(&file.file_id).cloned());
    }
    for fence in fences {
        fence.paths = Some(fence.overlap.iter().map(|hash| paths.get(hash).cloned()).collect());
    }
    for found in loops {
        found.paths = Some(found.file_ids.iter().map(|hash| paths.get(hash).cloned()).collect());
    }
    Ok(())
}

/// The paths, by hash.
pub fn find(
    context: &Context,
    session_ids: &[String],
    mut wanted: HashSet<&str>,
) -> Result<HashMap<String, String>> {
    if wanted.is_empty() {
        return Ok(HashMap::new());
    }
    let options = context.client().dry_run_options()?;
    let sessions = Vec::from_iter(session_ids.iter().map(String::as_str));
    // A ledger also holds hashes that were made with the shared salt.
    let hashes = |path: &str| [options.machine_id.hash_path(path), options.names.hash(path)];
    let mut paths = paths_read(&options.claude_dirs, &sessions, &hashes, &wanted);
    wanted.retain(|hash| !paths.contains_key(*hash));
    paths.extend(in_project(&hashes, &wanted));
    Ok(paths)
}

/// Searches the git repository that holds the working folder, or else that folder.
fn in_project(
    hashes: &dyn Fn(&str) -> [String; 2],
    wanted: &HashSet<&str>,
) -> HashMap<String, String> {
    let mut found = HashMap::new();
    let Ok(here) = std::env::current_dir() else { return found };
    let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let (mut folders, mut left) = (VecDeque::from([root.to_owned()]), MAX_ENTRIES);
    while let Some(folder) = folders.pop_front().filter(|_| left > 0 && found.len() < wanted.len())
    {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(left) {
            left -= 1;
            let path = entry.path();
            for hash in
                hashes(&path.to_string_lossy()).into_iter().filter(|hash| wanted.contains(&**hash))
            {
                found.insert(hash, path.strip_prefix(root).unwrap_or(&path).display().to_string());
            }
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder && !NOT_ENTERED.iter().any(|name| path.ends_with(name)) {
                folders.push_back(path);
            }
        }
    }
    found
}
