//! Spans and events that follow OpenTelemetry's GenAI conventions, in their several editions.

use jiff::Timestamp;
use tokenledger_proto::Value;
use tokenledger_rows::{Batch, Pricing, TelemetrySide};

use super::calls::{self, Call, Tokens, first_count, first_text};
use super::checks::milliseconds;
use super::runs::Runs;
use super::{Context, Handled, Outcome, Rejection};
use crate::otlp::{Attributes, Log, Span, SpanIds};

pub(super) const EVENT: &str = "gen_ai.client.inference.operation.details";

const INPUT: &[&str] = &["gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"];
const OUTPUT: &[&str] = &["gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"];
const CACHE_READ: &[&str] =
    &["gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"];
const CACHE_WRITE: &[&str] = &[
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
];
/// The conventions have no name for the part of the cache writes that lasts an hour.
const CACHE_WRITE_1H: &[&str] = &[
    "tokenledger.usage.cache_write_1h.input_tokens",
    "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
];
/// Anthropic bills a compaction with its call, but leaves it out of the call's counts.
const COMPACTION_INPUT: &[&str] = &["anthropic.usage.compaction.input_tokens"];
const COMPACTION_OUTPUT: &[&str] = &["anthropic.usage.compaction.output_tokens"];
/// Parts of a compaction's input, which only the recipes tell apart.
const COMPACTION_READ: &[&str] = &["anthropic.usage.compaction.cache_read_input_tokens"];
const COMPACTION_WRITE: &[&str] = &["anthropic.usage.compaction.cache_creation_input_tokens"];
const COMPACTION_WRITE_1H: &[&str] = &["anthropic.usage.compaction.ephemeral_1h_input_tokens"];
const WEB_SEARCHES: &[&str] = &["tokenledger.usage.web_searches"];
const REASONING: &[&str] =
    &["gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"];
const MODEL: &[&str] = &["gen_ai.response.model", "gen_ai.request.model"];
/// The tier that served a call, or else the one that was asked for.
const SERVICE_TIER: &[&str] = &[
    "openai.response.service_tier",
    "gen_ai.openai.response.service_tier",
    "anthropic.response.service_tier",
    "tokenledger.service_tier",
    "openai.request.service_tier",
    "gen_ai.openai.request.service_tier",
];
const OLLAMA_PORT: u64 = 11_434;

/// Who sent a resource's data, if it is a program whose reports need their own rules.
#[derive(PartialEq)]
enum Program {
    /// Claude Code, Codex or Gemini CLI: their own events hold the usage, and the rest restates it.
    OwnEvents,
    Copilot,
    Other,
}

fn program(resource: &Attributes<'_>) -> Program {
    match resource.text("service.name") {
        "claude-code"
        | "claude-code-desktop"
        | "gemini-cli"
        | "codex"
        | "codex_cli_rs"
        | "codex_exec"
        | "codex_vscode"
        | "codex-app-server" => Program::OwnEvents,
        "copilot-chat" | "github-copilot" => Program::Copilot,
        _ => Program::Other,
    }
}

pub(super) fn span(
    context: Context<'_>,
    span: &Span<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    let ended = || context.time(span.end_time.max(span.start_time));
    let within = SpanIds { span: span.parent_span_id, ..span.ids };
    if span.name == "claude_code.interaction" {
        // Whatever span started this Claude Code must not count its requests again.
        calls::supersede(context, within, ended()?, batch);
    }
    let program = program(context.resource);
    if span.name.starts_with("claude_code.")
        || program == Program::OwnEvents
        || is_codexs_own(context.resource, &span.attributes)
        || !is_inference(&span.attributes)
    {
        return Ok(Handled::Ignored);
    }
    let mut call = call(&span.attributes, ended()?, span.failed)?;
    if let Some(tokens) = &mut call.tokens
        && input_excludes_cache(context.resource, &span.attributes)
    {
        tokens.counts.input = first_count(&span.attributes, INPUT)?.unwrap_or(0);
    }
    if program == Program::Copilot {
        (call.sender, call.on_plan) = ("copilot", true);
        // All the calls of a turn have one response id.
        call.id = made_up_id(&call, span.end_time, span.ids);
    } else if call.id.is_empty() {
        call.id =
            calls::span_id(span.ids).unwrap_or_else(|| made_up_id(&call, span.end_time, span.ids));
    }
    let nanoseconds = span.end_time.checked_sub(span.start_time).filter(|_| span.start_time != 0);
    call.duration_ms = nanoseconds.and_then(|elapsed| (elapsed / 1_000_000).try_into().ok());
    Call { span: span.ids, within, ..call }.store(context, &span.attributes, batch, runs)
}

pub(super) fn event(
    context: Context<'_>,
    log: &Log<'_>,
    batch: &mut Batch,
    runs: &mut Runs,
) -> Outcome {
    // Gemini CLI's mark, whatever its service has been named.
    let is_restated = program(context.resource) != Program::Other
        || log.attributes.get("installation.id").is_some();
    if is_restated || !is_inference(&log.attributes) {
        return Ok(Handled::Ignored);
    }
    let mut call = call(&log.attributes, context.log_time(log)?, false)?;
    if call.id.is_empty() {
        // Its span says as much, and one call without usage must not be counted as two.
        if call.tokens.is_none() && log.ids.span != 0 {
            return Ok(Handled::Ignored);
        }
        // One span can hold many events, so its id alone will not do.
        call.id = made_up_id(&call, log.time.max(log.observed_time), log.ids);
    }
    let duration_ms = milliseconds(&log.attributes, "tokenledger.duration_ms");
    Call { within: log.ids, duration_ms, ..call }.store(context, &log.attributes, batch, runs)
}

/// Each of Codex's front ends has its own service name. Unlike an instrumentation in a program
/// that is merely named after it, none names an operation.
fn is_codexs_own(resource: &Attributes<'_>, span: &Attributes<'_>) -> bool {
    resource.text("service.name").get(..5).is_some_and(|start| start.eq_ignore_ascii_case("codex"))
        && span.get("gen_ai.operation.name").is_none()
}

/// OpenLLMetry's Anthropic instrumentation for Node passes on Anthropic's own input count. It is
/// known by giving a total and no response id.
fn input_excludes_cache(resource: &Attributes<'_>, span: &Attributes<'_>) -> bool {
    resource.text("telemetry.sdk.language") == "nodejs"
        && provider(span).eq_ignore_ascii_case("anthropic")
        && span.get("gen_ai.usage.total_tokens").is_some()
        && span.text("gen_ai.response.id").is_empty()
}

/// Agents, workflows and tools repeat or add up the counts of the calls below them.
pub(super) fn is_inference(attributes: &Attributes<'_>) -> bool {
    match first_text(attributes, &["gen_ai.operation.name", "llm.request.type"]) {
        "chat" | "text_completion" | "completion" | "generate_content" | "embeddings"
        | "embedding" | "responses" => true,
        "" => INPUT.iter().chain(OUTPUT).any(|key| attributes.get(key).is_some()),
        _ => false,
    }
}

fn made_up_id(call: &Call<'_>, nanoseconds: u64, ids: SpanIds) -> String {
    let counts = call.tokens.as_ref().map(|tokens| tokens.counts).unwrap_or_default();
    let (input, output) = (counts.input, counts.output);
    let (SpanIds { trace, span }, Call { model, session_id, .. }) = (ids, call);
    calls::made_up_id(
        "event",
        format_args!("{nanoseconds}/{trace}/{span}/{session_id}/{model}/{input}/{output}"),
    )
}

fn call<'a>(
    attributes: &'a Attributes<'_>,
    ended: Timestamp,
    failed: bool,
) -> Result<Call<'a>, Rejection> {
    let provider = provider(attributes);
    let count = |key| attributes.get(key).and_then(Value::as_count);
    // Ollama draws its ids from only a thousand numbers.
    let has_ids = provider != "ollama" && count("server.port") != Some(OLLAMA_PORT);
    let status = count("http.response.status_code").or_else(|| count("error.type"));
    Ok(Call {
        id: if has_ids { attributes.text("gen_ai.response.id").into() } else { String::new() },
        ended,
        sender: "sdk",
        provider,
        session_id: first_text(attributes, &["gen_ai.conversation.id", "session.id"]),
        model: first_text(attributes, MODEL),
        tokens: tokens(attributes)?,
        pricing: Pricing {
            fast: attributes.text("tokenledger.speed") == "fast",
            us_only: attributes.text("tokenledger.inference_geo") == "us",
            regional: is_claude_on_regional_vertex(attributes),
            ..Pricing::default()
        },
        service_tier: first_text(attributes, SERVICE_TIER),
        failure: (failed || attributes.get("error.type").is_some()).then(|| status.unwrap_or(0)),
        ..Call::default()
    })
}

/// The region in a Vertex AI host's name, which is empty for the global endpoint.
fn vertex_region(host: &str) -> Option<&str> {
    let several = || host.strip_prefix("aiplatform.")?.strip_suffix(".rep.googleapis.com");
    host.strip_suffix("aiplatform.googleapis.com").or_else(several)
}

fn is_claude_on_regional_vertex(attributes: &Attributes<'_>) -> bool {
    vertex_region(attributes.text("server.address")).is_some_and(|it| !matches!(it, "" | "global-"))
        && first_text(attributes, MODEL).contains("claude")
}

/// An instrumentation names its SDK's maker, whichever compatible service the SDK was aimed at.
fn provider<'a>(attributes: &'a Attributes<'_>) -> &'a str {
    match attributes.text("server.address") {
        "api.deepseek.com" => "deepseek",
        "generativelanguage.googleapis.com" => "gcp.gemini",
        "openrouter.ai" => "openrouter",
        host if vertex_region(host).is_some() => "gcp.vertex_ai",
        _ => first_text(attributes, &["gen_ai.provider.name", "gen_ai.system"]),
    }
}

fn tokens(attributes: &Attributes<'_>) -> Result<Option<Tokens>, Rejection> {
    let count = |keys: &[&str]| first_count(attributes, keys);
    let (input, output) = (count(INPUT)?, count(OUTPUT)?);
    if input.is_none() && output.is_none() {
        return Ok(None);
    }
    let (read, written) = (count(CACHE_READ)?.unwrap_or(0), count(CACHE_WRITE)?.unwrap_or(0));
    let mut tokens = Tokens::new(input.unwrap_or(0), output.unwrap_or(0), read, written);
    tokens.counts.cache_write_1h = count(CACHE_WRITE_1H)?.unwrap_or(0).min(written);
    tokens.counts.cache_write_5m -= tokens.counts.cache_write_1h;
    let compacted = count(COMPACTION_INPUT)?.unwrap_or(0);
    let read = count(COMPACTION_READ)?.unwrap_or(0).min(compacted);
    let written = count(COMPACTION_WRITE)?.unwrap_or(0).min(compacted - read);
    let for_an_hour = count(COMPACTION_WRITE_1H)?.unwrap_or(0).min(written);
    tokens.counts.input += compacted - read - written;
    tokens.counts.cache_read += read;
    tokens.counts.cache_write_5m += written - for_an_hour;
    tokens.counts.cache_write_1h += for_an_hour;
    tokens.counts.output += count(COMPACTION_OUTPUT)?.unwrap_or(0);

    let (input, output) = (tokens.counts.input, tokens.counts.output);
    let uncached = |all, cached| -> Result<_, Rejection> {
        let cached = count(&[cached])?.unwrap_or(0);
        Ok(count(&[all])?.map(|all| all.saturating_sub(cached).min(input)))
    };
    let audio =
        uncached("gen_ai.usage.audio.input_tokens", "gen_ai.usage.audio.cache_read.input_tokens")?;
    let image =
        uncached("gen_ai.usage.image.input_tokens", "gen_ai.usage.image.cache_read.input_tokens")?;
    let searches = count(WEB_SEARCHES)?.filter(|count| *count > 0);
    let of_output = |key| count(&[key]).map(|part| part.map(|part| part.min(output)));
    Ok(Some(
        tokens
            .with("reasoning", count(REASONING)?)
            .with(TelemetrySide::WEB_SEARCHES, searches.map(|count| count.min(u16::MAX.into())))
            .with("audio_input", audio)
            .with("image_input", image)
            .with("audio_output", of_output("gen_ai.usage.audio.output_tokens")?)
            .with("image_output", of_output("gen_ai.usage.image.output_tokens")?),
    ))
}
