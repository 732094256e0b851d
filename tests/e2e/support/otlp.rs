//! Builds and sends OTLP requests.

use std::fs;
use std::io::Write;
use std::path::Path;

use jiff::Timestamp;
use prost::Message;
use reqwest::blocking::{RequestBuilder, Response};
use serde_json::{Value, json};
use tokenledger_proto::otlp::{self, LogRecord};

use super::{Server, read_json};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/x-protobuf";

pub fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A JSON object as a list of OTLP attributes.
pub fn attributes(values: &Value) -> Value {
    let attribute = |(key, value): (&String, &Value)| {
        let kind = match value {
            Value::Bool(_) => "boolValue",
            Value::Number(number) if number.is_f64() => "doubleValue",
            Value::Number(_) => "intValue",
            _ => "stringValue",
        };
        json!({"key": key, "value": {kind: value}})
    };
    values
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(attribute)
        .collect()
}

/// One of Claude Code's events, shaped as the client sends it.
pub fn claude_event(name: &str, time: Timestamp, mut values: Value) -> Value {
    values["event.name"] = name.into();
    json!({
        "timeUnixNano": time.as_nanosecond().to_string(),
        "body": {"stringValue": format!("claude_code.{name}")},
        "attributes": attributes(&values),
    })
}

pub fn logs_request(resource: Value, records: &[Value]) -> Value {
    json!({"resourceLogs": [{"resource": {"attributes": attributes(&resource)}, "scopeLogs": [{"logRecords": records}]}]})
}

impl Server {
    pub fn post(&self, signal: &str, content_type: &str) -> RequestBuilder {
        self.client
            .post(format!("{}/v1/{signal}", self.url("http")))
            .header("content-type", content_type)
    }

    /// Sends a JSON request that must be accepted at least in part, and returns the reply.
    #[track_caller]
    pub fn send_json(&self, signal: &str, request: &Value) -> Value {
        accepted(self.post(signal, JSON).body(request.to_string())).json().unwrap()
    }

    /// Sends Claude Code's events, all of which must be accepted.
    #[track_caller]
    pub fn send_events(&self, events: &[Value]) {
        assert_eq!(
            self.send_json("logs", &logs_request(json!({"service.name": "claude-code"}), events)),
            json!({})
        );
    }

    /// Sends records as the exporter on `machine` would. All must be accepted.
    #[track_caller]
    pub fn send_records(&self, machine: &str, records: Vec<LogRecord>) {
        let body =
            otlp::export_request(otlp::resource_attributes(machine), records).encode_to_vec();
        assert_eq!(accepted(self.post("logs", PROTOBUF).body(body)).text().unwrap(), "");
    }

    /// Sends a capture's telemetry as it was recorded. All of it must be accepted.
    #[track_caller]
    pub fn send_capture(&self, capture: &Path) {
        for request in read_json(capture.join("otlp-requests.json")).as_array().unwrap() {
            let file = request["file"].as_str().unwrap();
            let signal = file.split(['-', '.']).nth(1).unwrap();
            let post =
                self.post(signal, if file.contains(".json") { JSON } else { PROTOBUF }).header(
                    "content-encoding",
                    if file.ends_with(".gz") { "gzip" } else { "identity" },
                );
            let reply = accepted(post.body(fs::read(capture.join("otlp").join(file)).unwrap()))
                .text()
                .unwrap();
            assert!(reply.is_empty() || reply == "{}", "{file}: {reply}");
        }
    }
}

#[track_caller]
fn accepted(request: RequestBuilder) -> Response {
    let response = request.send().unwrap();
    assert!(response.status() == 200, "{}: {}", response.status(), response.text().unwrap());
    response
}
