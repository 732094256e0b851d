//! Finds the paths behind files' hashes again, in the transcripts that the hashes were made from.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;

use super::line::Line;
use super::{ClaudeCode, projects_dir};
use crate::discover::{Root, Search};

/// The path of each of the `wanted` hashes that one of `sessions` read, from its working folder
/// if it lies below that. A transcript that cannot be read only leaves hashes unnamed.
pub fn paths_read(
    claude_dirs: &[PathBuf],
    sessions: &[&str],
    hashes: &dyn Fn(&str) -> [String; 2],
    wanted: &HashSet<&str>,
) -> HashMap<String, String> {
    let (mut found, reads) = (HashMap::new(), Finder::new(b"\"file_path\""));
    let mut bytes = Vec::new();
    for file in transcripts(claude_dirs, sessions).flat_map(File::open) {
        let mut file = BufReader::with_capacity(1 << 16, file);
        while found.len() < wanted.len() && file.read_until(b'\n', &mut bytes).unwrap_or(0) > 0 {
            if let Some(line) = reads.find(&bytes).and_then(|_| Line::parse(&bytes).ok()) {
                for path in line.message.tools.iter().map(|block| block.input.path.text()) {
                    for hash in hashes(&path).into_iter().filter(|hash| wanted.contains(&**hash)) {
                        let below = Path::new(&*path).strip_prefix(&*line.cwd.text());
                        let shown = below.map_or(path.to_string(), |p| p.display().to_string());
                        found.entry(hash).or_insert(shown);
                    }
                }
            }
            bytes.clear();
        }
    }
    found
}

fn transcripts(claude_dirs: &[PathBuf], sessions: &[&str]) -> impl Iterator<Item = PathBuf> {
    let mut search = Search::default();
    for root in claude_dirs.iter().map(|dir| Root::tree(&ClaudeCode, projects_dir(dir))) {
        for project in fs::read_dir(&root.path).into_iter().flatten().flatten() {
            // An id comes from the ledger, so it must not be able to lead out of the folder.
            for id in sessions.iter().filter(|id| !id.contains(['/', '\\', '.', ':'])) {
                search.walk(&root, &project.path().join(format!("{id}.jsonl")));
                search.walk(&root, &project.path().join(id));
            }
        }
    }
    search.transcripts.sort_by_cached_key(|transcript| transcript.reading_order());
    search.transcripts.into_iter().map(|transcript| transcript.path)
}
