//! What the guard needs to know of a hook's input.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::meter::{session_dir, session_id};
use crate::sources::json::{Raw, Scanner};
use crate::sources::recover;

#[derive(Debug, Default)]
pub struct HookEvent {
    /// Such as `PreToolUse`.
    pub name: String,
    /// That of the parent, in a subagent.
    pub session_id: String,
    pub prompt_id: String,
    pub model: String,
    pub tool: String,
    pub call_id: String,
    transcript: PathBuf,
}

impl HookEvent {
    pub fn parse(input: &[u8]) -> Result<Self> {
        let fields = Scanner::new(recover::trim(input), 0).pick([
            "session_id",
            "hook_event_name",
            "prompt_id",
            "model",
            "tool_name",
            "tool_use_id",
            "transcript_path",
        ]);
        let [session, rest @ ..] = fields.ok().context("the input is not a hook's JSON")?;
        let [name, prompt_id, model, tool, call_id, transcript] =
            rest.map(|field: Raw| field.text().into_owned());
        let (session_id, transcript) = (session_id(session), transcript.into());
        Ok(Self { name, session_id, prompt_id, model, tool, call_id, transcript })
    }

    pub fn claude_dir(&self) -> PathBuf {
        session_dir(&self.transcript)
    }
}
