//! `report session`

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokenledger_proto::wording::{counted, duration, percent, short_count, usd};
use tokenledger_query::Amounts;
use tokenledger_query::sessions::{Call, Part, Session, SessionDetail};

use super::context_shares::Shares;
use super::listing::explain_value;
use super::output::Report;
use super::reporter::Reporter;
use crate::config::Context;
use crate::terminal::cell::{
    self, Cell, count, joined, minute, model, name, shown_name, time, tokens, value,
};
use crate::terminal::chart::sparkline;
use crate::terminal::page::{Fact, Page};
use crate::terminal::screen::Screen;
use crate::terminal::table::{ALWAYS, Table};

/// The room that a fact's label takes.
const LABEL_WIDTH: usize = 12;

#[derive(clap::Args, Serialize, Deserialize)]
#[group(id = "one-session")]
pub struct Args {
    /// The session's id, or its first characters. Without one, sessions are listed
    session: Option<String>,
    /// ccusage's spelling of the same.
    #[arg(long, short, hide = true, conflicts_with = "session")]
    id: Option<String>,
    /// Also list every request, as JSON and CSV always do
    #[arg(long)]
    requests: bool,
    /// List all that filled the context, not only the dearest tools and files
    #[arg(long)]
    #[serde(default)]
    all: bool,
    /// Show files' hashes even where this machine knows their names
    #[arg(long)]
    #[serde(default)]
    no_names: bool,
}

/// A session as the ledger has it. The machine that asked draws it, since only it knows its files' names.
#[derive(Serialize, Deserialize)]
pub struct Found {
    args: Args,
    title: String,
    session: Session,
    detail: SessionDetail,
}

impl Args {
    /// `None` if no session was named.
    pub async fn find(self, reporter: &Reporter<'_>) -> Result<Option<Found>> {
        let Some(typed) = self.session.as_ref().or(self.id.as_ref()) else { return Ok(None) };
        let session = find(reporter, typed.trim().trim_end_matches(".jsonl")).await?;
        let detail = reporter.reader.session_detail(&session).await?;
        let title = format!("Session {}{}", session.session_id, reporter.describe_scope());
        Ok(Some(Found { args: self, title, session, detail }))
    }
}

impl Found {
    pub fn draw(self, context: &Context, screen: Screen) -> Result<Report> {
        let Self { args, title, session, detail } = self;
        let mut shares = Shares::of(&detail.shares);
        if !args.no_names {
            shares.name_files(context, &session.session_id)?;
        }
        let mut page = Page::new(screen);
        page.heading(title);
        let sizes = context_sizes(&session, &detail, screen.checked().width - LABEL_WIDTH);
        page.facts(&[facts(&session, &detail), sizes].concat());
        let Amounts { requests, total_tokens, value_usd, unpriced_calls, .. } = session.amounts;
        let total = Part { requests, total_tokens, value_usd, unpriced_calls, ..Part::default() };
        let parts = Table::new(&detail.parts)
            .column("Thread", |part| name(&part.agent))
            .column("Model", |part| model(&part.model))
            .summed(1, "Requests", |part| count(part.requests))
            .summed(2, "Tokens", |part| tokens(part.total_tokens))
            .summed(ALWAYS, "Value", |part| value(part.value_usd, part.unpriced_calls))
            .optional(3, "", |part| Cell::Bar(part.value_usd));
        page.table(parts.total("Total", &total));
        shares.describe(&mut page, &session.amounts, args.all);
        if args.requests {
            let calls = Table::new(&detail.calls)
                .column("Time", |call| time(call.time))
                .optional(3, "Thread", |call| name(&call.agent))
                .column("Model", |call| model(&call.model))
                .optional(1, "Context", |call| tokens(call.prompt_tokens))
                .optional(2, "Output", |call| tokens(call.output_tokens))
                .optional(4, "Took", |call| cell::duration(call.duration_ms))
                .column("Value", |call| cell::usd(call.value_usd));
            page.table(calls);
        }
        explain_value(&mut page, &session.amounts);
        Ok(Report::new("session", page, &detail.calls)?.with(json!({
            "session": session,
            "parts": detail.parts,
            "compactions": detail.compactions,
            "client_totals": detail.client_totals,
            "context": shares,
        })))
    }
}

async fn find(reporter: &Reporter<'_>, typed: &str) -> Result<Session> {
    let mut found = reporter.reader.find_sessions(typed).await?;
    match &found[..] {
        [] => bail!(
            "no session's id starts with {typed:?}; list them with `tokenledger report sessions`"
        ),
        [_] => Ok(found.remove(0)),
        [one, other, ..] if one.session_id == other.session_id => {
            bail!("that session is in several workspaces; choose one with --workspace")
        }
        _ => {
            let ids = joined(found.iter().map(|session| shown_name(&session.session_id)));
            bail!("several sessions' ids start with {typed:?}, such as {ids}")
        }
    }
}

fn facts(session: &Session, detail: &SessionDetail) -> Vec<Fact> {
    let (first, last) = (session.first_request, session.last_request);
    let lasted = duration(last.utc.duration_since(first.utc).as_secs_f64());
    let mut facts = vec![
        ("Title", session.title.clone()),
        ("Agent", session.sender.clone()),
        ("Project", session.project.clone()),
        ("Branch", session.branch.clone()),
        ("Machine", session.machine.clone()),
        ("Time", format!("{} to {} ({lasted})", minute(first), minute(last))),
    ];
    facts.retain(|(_, text)| !text.is_empty());
    if let Some(rate) = session.cache_hit_rate {
        facts.push(("Cache", format!("{} of prompt tokens were read from it", percent(rate))));
    }
    if let Some(total) = detail.client_totals.as_ref().and_then(|client| client.cost_usd) {
        facts.push(("Client", format!("Claude Code's own running total is {}", usd(total))));
    }
    facts
}

/// The main thread's context size, request by request, with a mark under each compaction.
fn context_sizes(session: &Session, detail: &SessionDetail, width: usize) -> Vec<Fact> {
    let SessionDetail { calls, compactions, .. } = detail;
    let main = Vec::from_iter(calls.iter().filter(|call| !call.is_subagent && call.requests == 1));
    if main.is_empty() {
        return Vec::new();
    }
    let step = main.len().div_ceil(width);
    let peak =
        |calls: &[&Call]| calls.iter().map(|call| call.prompt_tokens).fold(0, u64::max) as f64;
    let sizes: Vec<f64> = main.chunks(step).map(peak).collect();
    let largest = format!("{} tokens at its largest", short_count(session.peak_context_tokens));
    let mut facts = vec![("Context", largest), ("", sparkline(&sizes))];
    if !compactions.is_empty() {
        let mut marks = vec![' '; sizes.len()];
        for compaction in compactions {
            let before = main.partition_point(|call| call.time.utc < compaction.time.utc);
            marks[before.saturating_sub(1) / step] = '^';
        }
        facts[0].1 += &format!(", with {} (^)", counted(compactions.len() as u64, "compaction"));
        facts.push(("", String::from_iter(marks)));
    }
    facts
}
