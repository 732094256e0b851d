//! Cuts an upload down to what the modules beside this one read, so that it can wait on a sender's
//! disk and still become the same rows.

use jiff::Timestamp;
use tokenledger_proto::records::Run;
use tokenledger_proto::repository::{remote_address, remote_id};
use tokenledger_proto::undelivered::{Entry, Fields, Kind, Scalar, field, resource_field};
use tokenledger_proto::{Record, Value};

use super::{claude_events, claude_metrics, event_name, gen_ai, other_clients, whose};
use crate::otlp::{self, Attributes, Encoding, Item, Log, Point, Signal, Span, SpanIds};

const OF_ALL: &str = "duration_ms enduser.id event.timestamp gen_ai.agent.name model session.id \
    ttft_ms vcs.repository.name";
/// They decide whose account a request was made on, and whether a workspace takes it. They are
/// hashed or dropped before anything is written.
const OF_LOGINS: &str = "organization.id user.account_id user.account_uuid user.email user.id";
const OF_CLAUDE: &str = "agent.name agent_id anthropic.provider cache_creation_1h_tokens \
    cache_creation_5m_tokens cache_creation_tokens cache_miss_cause cache_read_tokens cost_usd \
    cost_usd_micros decision decision_source decision_type effort event.sequence input_tokens \
    language mcp_server.name output_tokens plugin.name query_source request_id request_status \
    skill.name source speed start_type status_code success tool_name \
    tool_result_size_bytes tool_use_id type";
const OF_OTHER_CLIENTS: &str = "auth_mode auth_type cache_write_token_count \
    cached_content_token_count cached_token_count conversation.id event.kind input_token_count \
    model_reasoning_effort output_token_count prompt_id reasoning_token_count role service_tier \
    thoughts_token_count tool_token_count user.account_id";
const OF_CALLS: &str = "anthropic.response.service_tier error.type gen_ai.conversation.id \
    gen_ai.openai.request.service_tier \
    gen_ai.openai.response.service_tier gen_ai.operation.name gen_ai.provider.name \
    gen_ai.request.model gen_ai.response.id gen_ai.response.model gen_ai.system \
    http.response.status_code installation.id llm.request.type openai.request.service_tier \
    openai.response.service_tier server.address server.port";
const OF_RUNS: &str = "exit_code started_at_ms";
const COUNTS: [&str; 2] = ["gen_ai.usage.", "anthropic.usage."];
/// All that is looked for in an error's text.
const ERROR_PHRASES: [&str; 5] =
    ["prompt is too long", "credit balance", "overloaded", "connect", "timed out"];
const REMOTE: &str = "vcs.repository.url.full";

/// Each resource of an upload to `/v1/SIGNAL`, with its records. `None` if it is not OTLP.
pub fn allowlisted(signal: &str, is_json: bool, body: &[u8]) -> Option<Vec<(Fields, Vec<Entry>)>> {
    let signal = match signal {
        "logs" => Signal::Logs,
        "metrics" => Signal::Metrics,
        "traces" => Signal::Traces,
        _ => return None,
    };
    let encoding = if is_json { Encoding::Json } else { Encoding::Protobuf };
    let mut resources: Vec<(Fields, Vec<Entry>)> = Vec::new();
    let decoded = otlp::decode(signal, encoding, body, &mut |resource, item| {
        let entry = match &item {
            Ok(Item::Log(log)) => of_log(resource, log),
            Ok(Item::Span(span)) => of_span(span),
            Ok(Item::Point(point)) => of_point(point),
            Err(_) => None,
        };
        let Some(entry) = entry else { return };
        let kept = resource.iter().filter_map(|(key, value)| match key {
            "user.account_uuid" | "user.email" => field(key, value),
            _ => resource_field(key, value),
        });
        let kept = Fields::from_iter(kept.chain(remote(resource)));
        match resources.last_mut() {
            Some((last, entries)) if *last == kept => entries.push(entry),
            _ => resources.push((kept, vec![entry])),
        }
    });
    decoded.ok().map(|()| resources)
}

fn of_log(resource: &Attributes<'_>, log: &Log<'_>) -> Option<Entry> {
    let (name, all) = (event_name(log), &log.attributes);
    let (name, attributes) = match (name, name.trim_start_matches(claude_events::PREFIX)) {
        (Run::EVENT, _) => (name.into(), fields(all, &[OF_RUNS])),
        (gen_ai::EVENT, _) => (name.into(), fields(all, &[OF_CALLS])),
        (other_clients::CODEX_EVENT, _) if all.get("input_token_count").is_none() => return None,
        (other_clients::CODEX_EVENT | other_clients::GEMINI_EVENT, _) => {
            (name.into(), fields(all, &[OF_OTHER_CLIENTS]))
        }
        (_, bare @ ("api_request" | "api_error" | "tool_result" | "tool_decision"))
            if claude_events::is_own(resource, log) =>
        {
            let mut kept = fields(all, &[OF_CLAUDE, OF_LOGINS]);
            let error = super::checks::short(all.text("error")).to_lowercase();
            let phrases = Vec::from_iter(ERROR_PHRASES.into_iter().filter(|it| error.contains(it)));
            if bare == "api_error" {
                kept.insert("error".into(), Scalar::Text(phrases.join(", ")));
            }
            (format!("{}{bare}", claude_events::PREFIX), kept)
        }
        _ => return None,
    };
    // One with no time would be dated when it arrives.
    let start = match (log.time, log.observed_time) {
        (0, 0) => Timestamp::now().as_nanosecond().to_string(),
        (_, observed) => observed.to_string(),
    };
    Some(Entry { name, start, end: log.time.to_string(), attributes, ..within(log.ids) })
}

/// A span's name is free text, so only those that mean something are kept.
fn of_span(span: &Span<'_>) -> Option<Entry> {
    let (name, names) = match &*span.name {
        name @ Run::EVENT => (name, OF_RUNS),
        name @ "claude_code.interaction" => (name, ""),
        name if name.starts_with(claude_events::PREFIX) => return None,
        _ if gen_ai::is_inference(&span.attributes) => ("call", OF_CALLS),
        _ => return None,
    };
    Some(Entry {
        kind: Kind::Span,
        name: name.into(),
        start: span.start_time.to_string(),
        end: span.end_time.to_string(),
        parent_id: hexadecimal(span.parent_span_id.into(), 16),
        failed: span.failed,
        attributes: fields(&span.attributes, &[names]),
        ..within(span.ids)
    })
}

fn of_point(point: &Point<'_>) -> Option<Entry> {
    claude_metrics::meaning(&point.metric).filter(|_| point.is_sum)?;
    let mut attributes = fields(&point.attributes, &[OF_CLAUDE, OF_LOGINS]);
    let series = claude_metrics::series(&point.attributes);
    attributes.insert(claude_metrics::SERIES.into(), Scalar::Text(series.to_string()));
    Some(Entry {
        kind: Kind::Point,
        name: point.metric.to_string(),
        start: point.start_time.to_string(),
        end: point.time.to_string(),
        value: point.value.filter(|value| value.is_finite()),
        cumulative: point.cumulative,
        attributes,
        ..Entry::default()
    })
}

fn within(ids: SpanIds) -> Entry {
    let (trace_id, span_id) = (hexadecimal(ids.trace, 32), hexadecimal(ids.span.into(), 16));
    Entry { trace_id, span_id, ..Entry::default() }
}

fn hexadecimal(id: u128, digits: usize) -> String {
    if id == 0 { String::new() } else { format!("{id:0digits$x}") }
}

fn fields(attributes: &Attributes<'_>, lists: &[&str]) -> Fields {
    let is_kept = |(key, value): &(&str, &Value<'_>)| {
        key.starts_with("tokenledger.")
            || COUNTS.iter().any(|start| key.starts_with(start)) && value.as_number().is_some()
            || lists.iter().chain([&OF_ALL]).any(|list| list.split(' ').any(|name| name == *key))
    };
    let kept = attributes.iter().filter(is_kept).filter_map(|(key, value)| field(key, value));
    kept.chain(remote(attributes)).collect()
}

/// Only a hash of a remote's URL is stored.
fn remote(attributes: &Attributes<'_>) -> Option<(String, Scalar)> {
    let address = remote_address(attributes.text(REMOTE))?;
    Some((whose::REMOTE_ID.into(), Scalar::Text(remote_id(&address))))
}
