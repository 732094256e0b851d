//! The usage events of Codex CLI and Gemini CLI. Neither carries a request id, so the resolve step
//! finds their twins in the agents' files: see `analysis/src/links/twins.rs`.

use tokenledger_proto::account::CODEX;
use tokenledger_rows::Batch;

use super::calls::{self, Call, Tokens, first_count};
use super::checks::milliseconds;
use super::runs::Runs;
use super::{Context, Handled, Outcome, accounts};
use crate::otlp::Log;

pub(super) const CODEX_EVENT: &str = "codex.sse_event";
pub(super) const GEMINI_EVENT: &str = "gemini_cli.api_response";

fn id(call: &Call<'_>, log: &Log<'_>) -> String {
    let counts = call.tokens.as_ref().map(|tokens| tokens.counts).unwrap_or_default();
    let (input, output) = (counts.input, counts.output);
    let (session, model, time) = (call.session_id, call.model, call.ended.as_millisecond());
    let prompt = log.attributes.text("prompt_id");
    calls::made_up_id(
        call.sender,
        format_args!("{session}/{prompt}/{time}/{model}/{input}/{output}"),
    )
}

pub(super) fn codex(
    context: Context<'_>,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    let attributes = &log.attributes;
    if attributes.text("event.kind") != "response.completed" {
        return Ok(Handled::Ignored);
    }
    let count = |key| first_count(attributes, &[key]);
    // Codex logs this kind twice: once as a stream event like any other, and once with the counts.
    let Some(input) = count("input_token_count")? else { return Ok(Handled::Ignored) };
    let tokens = Tokens::new(
        input,
        count("output_token_count")?.unwrap_or(0),
        count("cached_token_count")?.unwrap_or(0),
        count("cache_write_token_count")?.unwrap_or(0),
    );
    let on_plan = attributes.text("auth_mode").to_lowercase().starts_with("chatgpt");
    let account = if on_plan { attributes.text("user.account_id") } else { "" };
    let account = &accounts::named_by(CODEX, account);
    let call = Call {
        within: log.ids,
        ended: context.log_time(log)?,
        sender: CODEX,
        provider: "openai",
        on_plan,
        account,
        session_id: attributes.text("conversation.id"),
        model: attributes.text("model"),
        tokens: Some(tokens.with("reasoning", count("reasoning_token_count")?)),
        service_tier: attributes.text("service_tier"),
        effort: attributes.text("model_reasoning_effort"),
        ttft_ms: milliseconds(attributes, "ttft_ms"),
        ..Call::default()
    };
    Call { id: id(&call, log), ..call }.store(context, attributes, batch, runs)
}

pub(super) fn gemini(
    context: Context<'_>,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    let attributes = &log.attributes;
    let count = |key| first_count(attributes, &[key]);
    let (thoughts, cached) = (count("thoughts_token_count")?, count("cached_content_token_count")?);
    // Thoughts are billed as output and tool results as input, but the counts leave both out.
    let output = count("output_token_count")?.unwrap_or(0) + thoughts.unwrap_or(0);
    let tools = count("tool_token_count")?.unwrap_or(0);
    let tokens = count("input_token_count")?
        .map(|input| Tokens::new(input + tools, output, cached.unwrap_or(0), 0));
    let (login, role) = (attributes.text("auth_type"), attributes.text("role"));
    let subagent = attributes.text("prompt_id").split_once('#').filter(|_| role == "subagent");
    let call = Call {
        ended: context.log_time(log)?,
        sender: "gemini-cli",
        provider: if login == "vertex-ai" { "gcp.vertex_ai" } else { "gcp.gemini" },
        on_plan: login.starts_with("oauth"),
        session_id: attributes.text("session.id"),
        agent_id: subagent.unwrap_or_default().0,
        query_source: if role.starts_with("utility") { role } else { "" },
        model: attributes.text("model"),
        tokens: tokens.map(|tokens| tokens.with("reasoning", thoughts)),
        duration_ms: milliseconds(attributes, "duration_ms"),
        ..Call::default()
    };
    Call { id: id(&call, log), ..call }.store(context, attributes, batch, runs)
}
