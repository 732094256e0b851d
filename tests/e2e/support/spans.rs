//! Builds and sends spans as the GenAI instrumentations do.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Server;
use super::otlp::attributes;

pub const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

/// A span of two seconds in [`TRACE`]. A `parent` of 0 is none.
pub fn span(id: u64, parent: u64, end: Timestamp, values: Value) -> Value {
    let start = end - SignedDuration::from_secs(2);
    json!({
        "name": "chat",
        "traceId": TRACE,
        "spanId": format!("{id:016x}"),
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "startTimeUnixNano": start.as_nanosecond().to_string(),
        "endTimeUnixNano": end.as_nanosecond().to_string(),
        "attributes": attributes(&values),
    })
}

/// The attributes of a call to a model whose input costs $1 a million, with `more` laid over them.
pub fn chat(response_id: &str, input_tokens: u64, more: Value) -> Value {
    let mut values = json!({
        "gen_ai.operation.name": "chat", "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-haiku-4-5", "gen_ai.response.id": response_id,
        "gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": 0,
    });
    values.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    values
}

pub fn traces_request(resource: Value, spans: &[Value]) -> Value {
    json!({"resourceSpans": [{"resource": {"attributes": attributes(&resource)}, "scopeSpans": [{"spans": spans}]}]})
}

impl Server {
    /// Sends spans, all of which must be accepted.
    #[track_caller]
    pub fn send_spans(&self, resource: Value, spans: &[Value]) {
        assert_eq!(self.send_json("traces", &traces_request(resource, spans)), json!({}));
    }
}
