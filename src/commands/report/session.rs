//! `report session`

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokenledger_store::quote;

use super::listing::{REQUESTS, TOKENS, VALUE, VALUE_BAR, explain_value};
use super::output::{Report, merged};
use super::sessions;
use super::source::{Fields, Source};
use crate::terminal::figures::{counted, duration, percent, short_count, sparkline, usd};
use crate::terminal::page::Page;
use crate::terminal::table::{Column, Format, Table, minute, names};

/// The room that a fact's label takes.
const LABEL_WIDTH: usize = 12;
const AGENT: &str =
    "multiIf(subagent_type != '', subagent_type, is_subagent, '(subagent)', '(main)')";

#[derive(clap::Args)]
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
}

impl Args {
    pub async fn run(self, source: &mut Source<'_>) -> Result<Report> {
        let Some(typed) = self.session.or(self.id) else {
            return sessions::Args::default().run(source).await;
        };
        let session = find(source, typed.trim().trim_end_matches(".jsonl")).await?;
        let mut page = Page::new(source.screen);
        page.heading(format!("Session {}{}", session.text("session_id"), source.scope.describe()));

        let scope = &mut source.scope;
        scope.filters.retain(|(column, _)| *column != "workspace");
        scope
            .filters
            .extend(["workspace", "session_id"].map(|key| (key, vec![session.text(key).into()])));
        let (calls, own) = (scope.view("usage")?, scope.matching(&["workspace", "session_id"]));
        let in_range = scope.in_range()?;
        let (rows, parts, compactions, client) = tokio::try_join!(
            source.rows(format!(
                "SELECT time, request_id, requests, canonical_model AS model, {AGENT} AS agent,
                   is_subagent, prompt_tokens, input_tokens, output_tokens, cache_read_tokens,
                   cache_write_5m_tokens + cache_write_1h_tokens AS cache_write_tokens, value_usd,
                   reported_usd, duration_ms
                 FROM {calls} ORDER BY time, request_id, requests DESC"
            )),
            source.rows(format!(
                "SELECT {AGENT} AS agent, canonical_model AS model, sum(u.requests) AS requests,
                   sum(u.total_tokens) AS total_tokens, sum(u.value_usd) AS value_usd,
                   countIf(u.value_usd IS NULL) AS unpriced_calls
                 FROM {calls} AS u GROUP BY 1, 2 ORDER BY value_usd DESC, 1, 2"
            )),
            source.rows(format!(
                "SELECT time, trigger, tokens_before, tokens_after FROM compactions
                 WHERE {own} AND {in_range} AND agent_id = '' ORDER BY time"
            )),
            source.rows(format!(
                "SELECT * EXCEPT (workspace, session_id) FROM client_totals WHERE {own}"
            )),
        )?;

        let mut facts = facts(&session, client.list.first())?;
        facts.extend(context(
            &session,
            &rows.list,
            &compactions.list,
            source.screen.width - LABEL_WIDTH,
        )?);
        page.facts(&facts);
        let (agent, model) = (
            Column::new("Agent", "agent", Format::Name),
            Column::new("Model", "model", Format::Model),
        );
        page.table(&Table {
            total: Some(merged(session.clone(), json!({"agent": "Total"}))),
            ..Table::new(
                &[
                    agent,
                    model,
                    REQUESTS.optional(1),
                    TOKENS.optional(2),
                    VALUE,
                    VALUE_BAR.optional(3),
                ],
                &parts.list,
            )
        });
        if self.requests {
            let columns = [
                Column::new("Time", "time", Format::Time),
                agent.optional(3),
                model,
                Column::new("Context", "prompt_tokens", Format::Tokens).optional(1),
                Column::new("Output", "output_tokens", Format::Tokens).optional(2),
                Column::new("Took", "duration_ms", Format::Milliseconds).optional(4),
                VALUE,
            ];
            page.table(&Table::new(&columns, &rows.list));
        }
        explain_value(&mut page, &session);
        let extra = json!({
            "session": session,
            "parts": parts.list,
            "compactions": compactions.list,
            "client_totals": client.list.first(),
        });
        Ok(Report { name: "session", page, rows, extra })
    }
}

async fn find(source: &Source<'_>, typed: &str) -> Result<Value> {
    let (view, id) = (source.scope.view("sessions")?, quote(typed));
    let sql = format!(
        "SELECT * FROM {view} WHERE startsWith(lower(session_id), lower({id})) ORDER BY session_id, workspace LIMIT 6"
    );
    let mut found = source.rows(sql).await?.list;
    if found.iter().any(|row| row["session_id"] == typed) {
        found.retain(|row| row["session_id"] == typed);
    }
    match &found[..] {
        [] => bail!(
            "no session's id starts with {typed:?}; list them with `tokenledger report sessions`"
        ),
        [session] => Ok(session.clone()),
        [one, other, ..] if one["session_id"] == other["session_id"] => {
            bail!("that session is in several workspaces; choose one with --workspace")
        }
        _ => {
            let ids: Value = found.iter().map(|row| row["session_id"].clone()).collect();
            bail!("several sessions' ids start with {typed:?}, such as {}", names(&ids, ""))
        }
    }
}

fn facts(session: &Value, client: Option<&Value>) -> Result<Vec<(&'static str, String)>> {
    let lasted = time(session, "last_request")?.duration_since(time(session, "first_request")?);
    let (first, last) = (minute(&session["first_request"]), minute(&session["last_request"]));
    let mut facts: Vec<_> =
        [("Title", "title"), ("Project", "project"), ("Branch", "branch"), ("Machine", "machine")]
            .map(|(label, key)| (label, session.text(key).to_owned()))
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .collect();
    facts.push(("Time", format!("{first} to {last} ({})", duration(lasted.as_secs_f64()))));
    if let Some(rate) = session["cache_hit_rate"].as_f64() {
        facts.push(("Cache", format!("{} of prompt tokens were read from it", percent(rate))));
    }
    if let Some(client) = client {
        let total = usd(client.number("cost_usd"));
        facts.push(("Client", format!("Claude Code's own running total is {total}")));
    }
    Ok(facts)
}

/// The main thread's context size, request by request, with a mark under each compaction.
fn context(
    session: &Value,
    calls: &[Value],
    compactions: &[Value],
    width: usize,
) -> Result<Vec<(&'static str, String)>> {
    let main: Vec<&Value> =
        calls.iter().filter(|call| call["is_subagent"] == false && call["requests"] == 1).collect();
    if main.is_empty() {
        return Ok(Vec::new());
    }
    let step = main.len().div_ceil(width);
    let peak = |calls: &[&Value]| {
        calls.iter().map(|call| call.number("prompt_tokens")).fold(0.0, f64::max)
    };
    let sizes: Vec<f64> = main.chunks(step).map(peak).collect();
    let mut summary =
        format!("{} tokens at its largest", short_count(session.number("peak_context_tokens")));
    let mut chart = vec![("", sparkline(&sizes))];
    if !compactions.is_empty() {
        let times = main.iter().map(|call| time(call, "time")).collect::<Result<Vec<_>>>()?;
        let mut marks = vec![' '; sizes.len()];
        for compaction in compactions {
            let compacted = time(compaction, "time")?;
            marks[times.partition_point(|time| *time < compacted).saturating_sub(1) / step] = '^';
        }
        summary += &format!(", with {} (^)", counted(compactions.len() as f64, "compaction"));
        chart.push(("", String::from_iter(marks)));
    }
    Ok([("Context", summary)].into_iter().chain(chart).collect())
}

fn time(row: &Value, key: &str) -> Result<Timestamp> {
    Ok(row.text(key).parse()?)
}
