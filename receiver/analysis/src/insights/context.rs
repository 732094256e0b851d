//! What filled the context of the week's dearest sessions.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Evidence, Found, NOTICE, Usage};

/// Bounds the work for one workspace, however busy its week was.
const MAX_CALLS: u64 = 20_000;
/// No rule speaks of less.
const LEAST_USD: f64 = 2.0;
/// Claude Code's own instructions and tools take most of a smaller prefix, and cannot be trimmed.
const LARGE_PREFIX: u64 = 30_000;

/// One source's estimated part of a session's prompts, in its main thread or in its subagents.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct ContextShare {
    pub session_id: String,
    pub is_subagent: bool,
    pub kind: String,
    pub name: String,
    /// For a prefix, the threads.
    pub calls: u64,
    pub repeats: u64,
    pub added_tokens: u64,
    pub prompt_tokens: u64,
    pub usd: f64,
    pub repeat_usd: f64,
}

/// This week's sessions of Claude Code as (id, dollars, calls), the dearest first.
fn sessions(usage: &[Usage]) -> Vec<(&String, f64, u64)> {
    let mut sessions = BTreeMap::<_, (f64, u64)>::new();
    for it in usage.iter().filter(|it| it.week == 0 && it.other_agent.is_empty()) {
        let (usd, calls) = sessions.entry(&it.session_id).or_default();
        (*usd, *calls) = (*usd + it.usd, *calls + it.calls);
    }
    sessions.retain(|id, (usd, _)| !id.is_empty() && *usd > 0.0);
    let mut sessions = Vec::from_iter(sessions.into_iter().map(|(id, it)| (id, it.0, it.1)));
    sessions.sort_by(|one, other| other.1.total_cmp(&one.1));
    sessions
}

/// The sessions whose shares the rules want.
pub fn sessions_to_divide(usage: &[Usage]) -> Vec<&String> {
    let (sessions, mut calls_before) = (sessions(usage), 0);
    if sessions.iter().map(|it| it.1).sum::<f64>() < LEAST_USD {
        return Vec::new();
    }
    let has_room = |(_, _, calls): &&(_, _, u64)| {
        calls_before += calls;
        calls_before - calls < MAX_CALLS
    };
    sessions.iter().take_while(has_room).map(|it| it.0).collect()
}

pub(super) fn find(found: &mut Found, evidence: &Evidence) {
    found.topic = "usage";
    let (all, chosen) = (sessions(&evidence.usage), sessions_to_divide(&evidence.usage));
    let usd: f64 = all[..chosen.len()].iter().map(|it| it.1).sum();
    let whole = match chosen.len() {
        count if count == all.len() => "Claude Code's value".to_owned(),
        1 => "the dearest session's value".to_owned(),
        count => format!("the value of the {count} dearest sessions"),
    };
    let part = |part: f64| format!("about {:.0}% of {whole}", 100.0 * part / usd);
    // Another workspace may have chosen a session of the same id.
    let chosen = BTreeSet::from_iter(chosen);
    let shares =
        Vec::from_iter(evidence.context.iter().filter(|it| chosen.contains(&it.session_id)));

    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for it in shares.iter().filter(|it| it.kind != "prefix") {
        by_source.entry((&*it.kind, &*it.name)).or_default().push(*it);
    }
    for ((kind, name), its) in by_source {
        let (rule, least_share, what) = match (kind, name) {
            ("tool", _) => ("context_tool", 0.15, name.to_owned()),
            (_, "") => ("context_mcp_server", 0.05, "MCP tools".to_owned()),
            _ => ("context_mcp_server", 0.05, format!("the MCP server {name}")),
        };
        let (its_usd, session) = total_and_dearest(&its, |it| it.usd);
        if its_usd >= (least_share * usd).max(LEAST_USD) {
            let calls: u64 = its.iter().map(|it| it.calls).sum();
            let each = its.iter().map(|it| it.added_tokens).sum::<u64>() / calls.max(1);
            let results = match calls {
                1 => format!("one result of {each} tokens"),
                _ => format!("{calls} results of {each} tokens on average"),
            };
            found.add(
                (rule, name, NOTICE),
                format!(
                    "Results from {what} were {}: {results}, paid for again in each later request.",
                    part(its_usd)
                ),
                its_usd,
                &format!("{} See tokenledger report session {session}", advice(kind, name)),
            );
        }
    }

    let (repeat_usd, session) = total_and_dearest(&shares, |it| it.repeat_usd);
    if repeat_usd >= (0.03 * usd).max(LEAST_USD) {
        let times = match shares.iter().map(|it| it.repeats).sum::<u64>() {
            1 => "once".to_owned(),
            repeats => format!("{repeats} times"),
        };
        found.add(
            ("context_rereads", "", NOTICE),
            format!("A file was read again {times} with no compaction between, which was {}.", part(repeat_usd)),
            repeat_usd,
            &format!("Split the large files that are read most, or ask for ranges of lines. This names them: tokenledger report session {session}"),
        );
    }

    if let Some((tokens, prefix_usd)) = usual_prefix(&shares)
        && tokens >= LARGE_PREFIX
        && prefix_usd >= (0.2 * usd).max(LEAST_USD)
    {
        found.add(
            ("context_prefix", "", NOTICE),
            format!("A session usually starts with {tokens} tokens, which every request pays for: {}.", part(prefix_usd)),
            prefix_usd,
            "Run /context in a new session. Switch off the MCP servers and plugins that you do not use, and shorten CLAUDE.md.",
        );
    }
}

/// The sum of an amount, and the session that has most of it.
fn total_and_dearest<'a>(
    shares: &[&'a ContextShare],
    amount: fn(&ContextShare) -> f64,
) -> (f64, &'a str) {
    let mut sessions = BTreeMap::<&str, f64>::new();
    shares.iter().for_each(|it| *sessions.entry(&it.session_id).or_default() += amount(it));
    let dearest = sessions.iter().max_by(|one, other| one.1.total_cmp(other.1));
    (sessions.values().sum(), dearest.map_or("", |it| it.0))
}

/// The median size of the main threads' prefixes, and their value up to that size. A fork's holds
/// the conversation that it inherited, so one or two sessions do not tell what is usual.
fn usual_prefix(shares: &[&ContextShare]) -> Option<(u64, f64)> {
    let is_carried = |it: &ContextShare| it.prompt_tokens > it.added_tokens;
    let mut prefixes = shares.to_vec();
    prefixes.retain(|it| it.kind == "prefix" && !it.is_subagent && is_carried(it));
    let size = |it: &ContextShare| it.added_tokens / it.calls.max(1);
    prefixes.sort_by_key(|it| size(it));
    let median = (prefixes.len() >= 3).then(|| size(prefixes[(prefixes.len() - 1) / 2]))?;
    let usd = prefixes.iter().map(|it| it.usd * (median as f64 / size(it) as f64).min(1.0));
    Some((median, usd.sum()))
}

fn advice(kind: &str, name: &str) -> &'static str {
    match (kind, name) {
        ("mcp_server", _) => {
            "Ask it for fewer fields or rows, lower MAX_MCP_OUTPUT_TOKENS, or call it from a subagent."
        }
        (_, "Read") => "Ask for ranges of lines, let a subagent explore, and /clear between tasks.",
        (_, "Bash" | "PowerShell") => {
            "Give tests and builds their quiet flags in CLAUDE.md, or lower BASH_MAX_OUTPUT_LENGTH."
        }
        (_, "Agent" | "Task") => "Ask subagents for shorter answers.",
        _ => "Ask for narrower results, or call it from a subagent, whose context ends with it.",
    }
}
