//! Claude Code: its transcripts, and what it gives to hooks and to the status line.

mod account;
mod announce;
mod discovery;
mod event;
mod first_prompt;
#[cfg(test)]
mod fuzz_tests;
mod hook;
mod limits;
mod line;
mod meter;
mod notices;
mod parser;
mod paths;
mod requests;
mod session;
mod sign_ins;
mod timeline;
mod tools;

use std::io;
use std::path::{Path, PathBuf};

use super::{Source, lines};
use crate::discover::Root;
use crate::readers::Reading;
pub(crate) use account::Accounts;
pub use account::signed_in_account;
pub use discovery::{claude_dirs, is_apps_dir, projects_dir};
pub use event::HookEvent;
pub use hook::Hook;
pub use limits::reset_time;
pub use meter::StatusInput;
pub(crate) use parser::ParserState;
pub use paths::paths_read;
pub(crate) use sign_ins::SignInCache;

pub(crate) struct ClaudeCode;

impl Source for ClaudeCode {
    fn roots(&self, dir: &Path) -> Vec<Root> {
        vec![Root::tree(&Self, projects_dir(dir))]
    }

    fn transcript_of(&self, file: PathBuf) -> Option<PathBuf> {
        discovery::is_transcript(&file).then_some(file)
    }

    fn is_read_last(&self, transcript: &Path) -> bool {
        discovery::is_side_file(transcript)
    }

    fn read(&self, reading: &Reading<'_>, buffer: &mut Vec<u8>) -> io::Result<()> {
        lines::read::<parser::Parser<'_>>(reading, buffer)
    }
}
