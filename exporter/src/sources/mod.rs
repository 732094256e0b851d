//! Agents' file formats, a module for each behind [`Source`]. Nothing outside knows one.
//!
//! The other modules here are what sources share. To add an agent, write its module and name it in
//! [`AGENTS`]: settings, discovery, watching, deduplication, saved state and the outbox then cover it.

mod agent;
pub(crate) mod claude_code;
mod clean;
mod codex;
mod commands;
mod copilot;
mod escapes;
mod found;
mod gemini;
mod json;
mod lines;
mod opencode;
mod paths;
mod pi;
mod place;
mod qwen;
mod recorder;
mod recover;
mod result_size;
mod shell;
mod skipped;
mod sqlite;
mod status;
mod surroundings;

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use crate::discover::{Root, Stamp};
use crate::readers::Reading;
pub use agent::Agent;
use agent::Kind;
pub use commands::Commands;
pub(crate) use found::Found;
pub(crate) use surroundings::Surroundings;

/// The coding agents besides Claude Code.
const AGENTS: &[&Kind] =
    &[&codex::KIND, &gemini::KIND, &opencode::KIND, &copilot::KIND, &pi::KIND, &qwen::KIND];

/// One agent's transcripts. It is asked once for each file, never for each line.
pub(crate) trait Source: Sync {
    /// What to search and to watch, given one of the agent's directories. They need not exist.
    fn roots(&self, dir: &Path) -> Vec<Root>;

    /// The transcript that `file` is, or is a part of, as a database's write-ahead log is.
    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf>;

    /// What changes whenever the transcript does. One of several files must cover them all.
    fn stamp(&self, _transcript: &Path, metadata: &Metadata) -> Stamp {
        Stamp::of(metadata)
    }

    /// Whether it may hold copies of requests that are better learnt from other transcripts.
    fn is_read_last(&self, _transcript: &Path) -> bool {
        false
    }

    /// Gives [`Reading::emit`] what the transcript has gained, a chunk at a time. [`lines::read`]
    /// does so for a file that grows by lines. A database or a compressed file keeps its own
    /// cursor in the state that it emits. `buffer` is scratch space that outlasts the file.
    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()>;
}
