//! Agents' file formats, a module for each behind [`Source`]. Nothing outside knows one.
//!
//! The other modules here are what sources share. To add an agent, write its module and name it in
//! [`SOURCES`]: discovery, watching, deduplication, saved state and the outbox then cover it.

pub(crate) mod claude_code;
mod clean;
mod commands;
mod found;
mod json;
mod lines;
mod shell;
mod surroundings;

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use crate::Options;
use crate::discover::Stamp;
use crate::readers::Reading;
pub use commands::Commands;
pub(crate) use found::Found;
pub(crate) use surroundings::Surroundings;

pub(crate) const SOURCES: &[&dyn Source] = &[&claude_code::ClaudeCode];

/// One agent's transcripts. It is asked once for each file, never for each line.
pub(crate) trait Source: Sync {
    /// The directories to search and to watch. They need not exist.
    fn roots(&self, options: &Options) -> Vec<PathBuf>;

    /// The transcript that `file` is, or is a part of, as a database's write-ahead log is.
    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf>;

    /// What changes whenever the transcript does. One of several files must cover them all.
    fn stamp(&self, _transcript: &Path, metadata: &Metadata) -> Stamp {
        Stamp::of(metadata)
    }

    /// Whether it may hold copies of requests that are better learnt from other transcripts.
    fn is_read_last(&self, transcript: &Path) -> bool;

    /// Gives [`Reading::emit`] what the transcript has gained, a chunk at a time. [`lines::read`]
    /// does so for a file that grows by lines. A database or a compressed file keeps its own
    /// cursor in the state that it emits. `buffer` is scratch space that outlasts the file.
    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()>;
}
