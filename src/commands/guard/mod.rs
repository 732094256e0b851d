//! `tokenledger guard`. It runs inside Claude Code, so whatever goes wrong it succeeds, and the
//! call goes ahead.
//!
//! No hook is told what the person answered. But a call that the guard asked about runs only
//! after a yes, so the guard also hears of the calls that have run.

mod concern;
mod memory;
mod settings;

use std::env;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokenledger_exporter::client::{Home, forecast};
use tokenledger_exporter::{HookEvent, signed_in_account};
use tokenledger_proto::wording::line;

use self::concern::{Concern, Standing};
use self::memory::Memory;
pub use self::settings::Settings;
use super::hook::{fail_open, read_payload};
use crate::config::Context;

/// An agent may always ask how much is left.
const OWN_TOOLS: &str = "mcp__tokenledger__";
const SUBAGENT_TOOLS: [&str; 3] = ["Agent", "Task", "Workflow"];
/// With nobody to ask, an agent has this many refusals in which to say why it stops. Claude Code
/// prints no reason for a turn that a hook ends.
const REFUSALS_BEFORE_THE_END: usize = 3;
/// Each has Claude Code pay by the token, whatever account it is signed in to.
const METERED_VARIABLES: [&str; 5] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        fail_open(|| {
            let event = HookEvent::parse(&read_payload()?)?;
            if let Some(reply) = reply(&event, &Home::locate()?, Timestamp::now())? {
                println!("{reply}");
            }
            Ok(())
        })
    }
}

/// It never says `allow`, which would pass over the user's own permission rules.
fn reply(event: &HookEvent, home: &Home, now: Timestamp) -> Result<Option<Value>> {
    ensure!(!event.session_id.is_empty(), "the input has no session_id");
    let memory = Memory::of(home, &event.session_id);
    // Every event asks for new figures, so that they are there by the next call.
    let limits = forecast::cached(home, &signed_in_account(&event.claude_dir()), now);
    let (session, _) = forecast::cached_values(home, (Some(&event.session_id), None), now);
    match event.name.as_str() {
        "PreToolUse" if !event.tool.starts_with(OWN_TOOLS) => {}
        "PostToolUse" | "PostToolUseFailure" => return memory.ran(&event.call_id).map(|()| None),
        _ => return Ok(None),
    }
    let settings = match Context::load() {
        Ok(context) => context.settings.guard,
        Err(error) => return warn(&memory, &format!("{error:#}")),
    };
    if limits.is_none() && session.is_none() && forecast::is_unanswered(home) {
        return warn(&memory, "nothing fetches its figures. Run `tokenledger service install`");
    }
    if settings.only_subagents && !SUBAGENT_TOOLS.contains(&event.tool.as_str()) {
        return Ok(None);
    }
    let is_metered = session.map_or_else(has_a_key, |session| session.is_metered);
    let standing = Standing {
        limits: limits.filter(|_| !is_metered).map(|(limits, _)| limits).unwrap_or_default(),
        session_usd: session.map(|session| session.value.usd),
        model: &event.model,
        now: now.as_second(),
    };
    let concerns = standing.concerns(&settings, &memory.consents());
    if concerns.is_empty() {
        return Ok(None);
    }
    if is_unattended() {
        return Ok(Some(refusal(&concerns, memory.refused(&event.prompt_id)?)));
    }
    memory.asked(&event.call_id, concerns.iter().map(|it| it.consent.clone()).collect())?;
    Ok(Some(decision("ask", &concern::question(&concerns))))
}

fn refusal(concerns: &[Concern], earlier_refusals: usize) -> Value {
    let reason = concern::refusal(concerns);
    let mut reply =
        decision("deny", &format!("{reason} Call no more tools: stop, and tell the user this."));
    if earlier_refusals >= REFUSALS_BEFORE_THE_END {
        (reply["continue"], reply["stopReason"]) = (false.into(), reason.into());
    }
    reply
}

fn decision(decision: &str, reason: &str) -> Value {
    json!({"hookSpecificOutput": {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }})
}

/// Someone who relies on the guard is told, once in a session, that it cannot work.
fn warn(memory: &Memory, why: &str) -> Result<Option<Value>> {
    let message = format!("tokenledger's guard lets every call through: {}", line(why, 400));
    Ok(memory.is_first_warning()?.then(|| json!({"systemMessage": message})))
}

/// As with `claude -p`. An editor or a program that embeds Claude Code may have someone to ask.
fn is_unattended() -> bool {
    let is = |name, value: &str| env::var_os(name).is_some_and(|it| it == value);
    is("CLAUDE_CODE_ENTRYPOINT", "sdk-cli") && !is("CLAUDE_CODE_SESSION_ATTENDED", "1")
}

/// For a session that the ledger does not know yet.
fn has_a_key() -> bool {
    let is_on = |value: String| !["", "0", "false"].contains(&value.trim().to_lowercase().as_str());
    METERED_VARIABLES.iter().any(|name| env::var(name).is_ok_and(is_on))
}
