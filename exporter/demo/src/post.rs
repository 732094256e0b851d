//! Gathers the demo's records, and sends them as OTLP as their real senders would.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use prost::Message;
use serde_json::json;
use tokenledger_proto::otlp::{self, KeyValue, LogRecord};
use tokenledger_proto::{Record, Value};

use super::cast::Machine;
use super::month::Session;

const RECORDS_PER_REQUEST: usize = 10_000;
const DELTA: u8 = 1;

/// Drops what a machine is not set up to send.
#[derive(Default)]
pub struct Post {
    /// By the sender's resource attributes, as JSON text.
    logs: BTreeMap<String, Vec<LogRecord>>,
    metrics: Vec<serde_json::Value>,
}

impl Post {
    /// A record from the exporter.
    pub fn record(&mut self, machine: &Machine, record: &impl Record) {
        if machine.exports_transcripts {
            let resource = json!({"service.name": otlp::SERVICE, otlp::MACHINE: machine.name});
            self.log(&resource, otlp::to_log_record(record));
        }
    }

    /// One of Claude Code's events.
    pub fn event(
        &mut self,
        session: &Session,
        name: &str,
        time: Timestamp,
        values: &serde_json::Value,
    ) {
        if session.machine.sends_telemetry {
            let mut attributes = attributes(values);
            attributes.push(otlp::attribute("session.id", session.id.as_str().into()));
            let record = LogRecord {
                time_unix_nano: time.as_nanosecond() as u64,
                event_name: format!("claude_code.{name}"),
                attributes,
                ..LogRecord::default()
            };
            self.log(&client(session.machine), record);
        }
    }

    /// A log record from any sender. `resource` is an object of its attributes.
    pub fn log(&mut self, resource: &serde_json::Value, record: LogRecord) {
        self.logs.entry(resource.to_string()).or_default().push(record);
    }

    /// A rise in one of Claude Code's counters.
    pub fn counter(
        &mut self,
        session: &Session,
        name: &str,
        time: Timestamp,
        rise: u64,
        mut values: serde_json::Value,
    ) {
        if !session.machine.sends_telemetry || rise == 0 {
            return;
        }
        values["session.id"] = session.id.as_str().into();
        let point = json!({"timeUnixNano": time.as_nanosecond().to_string(), "asInt": rise, "attributes": attributes(&values)});
        let sum =
            json!({"aggregationTemporality": DELTA, "isMonotonic": true, "dataPoints": [point]});
        self.metrics.push(json!({
            "resource": {"attributes": attributes(&client(session.machine))},
            "scopeMetrics": [{"metrics": [{"name": format!("claude_code.{name}"), "sum": sum}]}],
        }));
    }

    pub async fn send(self, receiver: SocketAddr, token: &str) -> Result<()> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let post = async |signal: &str, content_type: &str, body: Vec<u8>| {
            let request = client.post(format!("http://{receiver}/v1/{signal}"));
            let request = request.bearer_auth(token).header("content-type", content_type);
            let reply = request.body(body).send().await?.text().await?;
            ensure!(
                matches!(reply.as_str(), "" | "{}"),
                "the demo's {signal} were refused: {reply:?}"
            );
            Ok(())
        };
        for (resource, records) in self.logs {
            let resource = attributes(&serde_json::from_str(&resource)?);
            for records in records.chunks(RECORDS_PER_REQUEST) {
                let request = otlp::export_request(resource.clone(), records.to_vec());
                post("logs", "application/x-protobuf", request.encode_to_vec()).await?;
            }
        }
        post(
            "metrics",
            "application/json",
            serde_json::to_vec(&json!({"resourceMetrics": self.metrics}))?,
        )
        .await
    }
}

fn client(machine: &Machine) -> serde_json::Value {
    json!({"service.name": "claude-code", "service.version": machine.client_version, otlp::MACHINE: machine.name})
}

/// A JSON object as OTLP attributes, less its nulls.
pub fn attributes(values: &serde_json::Value) -> Vec<KeyValue> {
    let attribute = |(key, value): (&String, &serde_json::Value)| {
        let value = (value.as_str().map(Value::from))
            .or(value.as_bool().map(Value::Bool))
            .or(value.as_i64().map(Value::Int))
            .or(value.as_f64().map(Value::Double))?;
        Some(otlp::attribute(key, value))
    };
    values.as_object().into_iter().flatten().filter_map(attribute).collect()
}
