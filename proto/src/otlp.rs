//! Records as OTLP log records.

use jiff::Timestamp;
pub use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
pub use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, any_value};
pub use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::logs::v1::{ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::{InvalidField, Record, Value};

/// The exporter's `service.name`, and its instrumentation scope.
pub const SERVICE: &str = "tokenledger";
/// The resource attribute that names the machine, on any sender's data.
pub const MACHINE: &str = "tokenledger.machine";
/// The resource attribute by which any sender asks for strict privacy, with the value `strict`.
pub const PRIVACY: &str = "tokenledger.privacy";
/// The attribute that names the coding agent whose files a record is from. Claude Code's have none.
pub const SENDER: &str = "sender";
/// The resource attribute that holds [`FORMAT_VERSION`].
pub const FORMAT: &str = "tokenledger.format";
/// Raised only if an attribute changes its meaning. New attributes and events do not raise it.
pub const FORMAT_VERSION: i64 = 1;

pub fn to_log_record<R: Record>(record: &R) -> LogRecord {
    let mut attributes = Vec::new();
    record.for_each_attribute(|key, value| attributes.push(attribute(key, value)));
    let time = u64::try_from(record.time().as_nanosecond()).unwrap_or(0);
    LogRecord {
        time_unix_nano: time,
        observed_time_unix_nano: time,
        event_name: R::EVENT.to_owned(),
        // Relays and back ends that predate the event name field show the body.
        body: Some(any_value(R::EVENT.into())),
        attributes,
        ..LogRecord::default()
    }
}

pub fn from_attributes<'a, 'v: 'a, R: Record>(
    time: Timestamp,
    attributes: impl IntoIterator<Item = (&'a str, &'a Value<'v>)>,
) -> Result<R, InvalidField> {
    let mut record = R::at(time);
    for (key, value) in attributes {
        record.set_attribute(key, value)?;
    }
    Ok(record)
}

/// The resource attributes of an exporter on `machine`.
pub fn resource_attributes(machine: &str) -> Vec<KeyValue> {
    vec![
        attribute("service.name", SERVICE.into()),
        attribute("service.version", env!("CARGO_PKG_VERSION").into()),
        attribute("os.type", std::env::consts::OS.into()),
        attribute("host.name", machine.into()),
        attribute(MACHINE, machine.into()),
        attribute(FORMAT, Value::Int(FORMAT_VERSION)),
    ]
}

pub fn export_request(
    resource: Vec<KeyValue>,
    records: Vec<LogRecord>,
) -> ExportLogsServiceRequest {
    let scope =
        InstrumentationScope { name: SERVICE.to_owned(), ..InstrumentationScope::default() };
    ExportLogsServiceRequest {
        resource_logs: vec![ResourceLogs {
            resource: Some(Resource { attributes: resource, ..Resource::default() }),
            scope_logs: vec![ScopeLogs {
                scope: Some(scope),
                log_records: records,
                ..ScopeLogs::default()
            }],
            ..ResourceLogs::default()
        }],
    }
}

pub fn attribute(key: &str, value: Value<'_>) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(any_value(value)), ..KeyValue::default() }
}

fn any_value(value: Value<'_>) -> AnyValue {
    let value = match value {
        Value::Text(text) => Some(any_value::Value::StringValue(text.into_owned())),
        Value::Int(number) => Some(any_value::Value::IntValue(number)),
        Value::Double(number) => Some(any_value::Value::DoubleValue(number)),
        Value::Bool(flag) => Some(any_value::Value::BoolValue(flag)),
        Value::Other => None,
    };
    AnyValue { value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::LimitHit;

    #[test]
    fn a_record_survives_its_attributes() {
        let hit = LimitHit {
            kind: "five_hour".into(),
            resets_at: Some("2026-08-12T15:00:00Z".parse().unwrap()),
            ..LimitHit::at("2026-08-12T13:10:00Z".parse().unwrap())
        };
        let mut attributes = vec![("from_a_newer_exporter", Value::Int(1))];
        hit.for_each_attribute(|key, value| attributes.push((key, value)));
        assert_eq!(attributes.len(), 3, "empty fields are not sent");
        let read = from_attributes(hit.time, attributes.iter().map(|(key, value)| (*key, value)));
        assert_eq!(read, Ok(hit.clone()));
    }

    #[test]
    fn a_value_of_the_wrong_type_is_named() {
        let read =
            from_attributes::<LimitHit>(Timestamp::UNIX_EPOCH, [("limit.kind", &Value::Int(5))]);
        assert_eq!(read.unwrap_err().to_string(), "limit.kind is not text");
    }
}
