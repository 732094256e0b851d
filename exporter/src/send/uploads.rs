//! Turns the lines that waited on disk back into OTLP requests.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1 as metrics;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;
use tokenledger_proto::otlp::{self, LogRecord};
use tokenledger_proto::undelivered::{Entry, Fields, Kind, Line, Logins};

pub(super) struct Upload {
    pub(super) kind: Kind,
    /// The run's context, for the header.
    pub(super) context: String,
    pub(super) logins: Logins,
    pub(super) records: u64,
    pub(super) request: Vec<u8>,
}

/// One for each signal, context and login. Joined protobuf messages are one message.
#[derive(Default)]
pub(super) struct Uploads(BTreeMap<(Kind, String, Logins), (u64, Vec<u8>)>);

impl Uploads {
    pub(super) fn add(&mut self, line: &Line) {
        for entries in line.records.chunk_by(|one, next| one.kind == next.kind) {
            let (kind, resource) = (entries[0].kind, attributes(&line.resource));
            let (records, request) =
                self.0.entry((kind, line.context.clone(), line.logins.clone())).or_default();
            *records += entries.len() as u64;
            request.extend(match kind {
                Kind::Log => otlp::export_request(resource, entries.iter().map(log).collect())
                    .encode_to_vec(),
                Kind::Span => spans(resource, entries).encode_to_vec(),
                Kind::Point => sums(resource, entries).encode_to_vec(),
            });
        }
    }

    pub(super) fn finish(self) -> impl Iterator<Item = Upload> {
        let upload = |((kind, context, logins), (records, request))| Upload {
            kind,
            context,
            logins,
            records,
            request,
        };
        self.0.into_iter().map(upload)
    }
}

fn attributes(fields: &Fields) -> Vec<KeyValue> {
    fields.iter().map(|(key, value)| otlp::attribute(key, value.value())).collect()
}

fn id(hexadecimal: &str) -> Vec<u8> {
    const_hex::decode(hexadecimal).unwrap_or_default()
}

fn time(nanoseconds: &str) -> u64 {
    nanoseconds.parse().unwrap_or(0)
}

fn log(entry: &Entry) -> LogRecord {
    LogRecord {
        event_name: entry.name.clone(),
        time_unix_nano: time(&entry.end),
        observed_time_unix_nano: time(&entry.start),
        trace_id: id(&entry.trace_id),
        span_id: id(&entry.span_id),
        attributes: attributes(&entry.attributes),
        ..LogRecord::default()
    }
}

fn spans(resource: Vec<KeyValue>, entries: &[Entry]) -> ExportTraceServiceRequest {
    let failure =
        trace::Status { code: trace::status::StatusCode::Error.into(), ..Default::default() };
    let span = |entry: &Entry| trace::Span {
        name: entry.name.clone(),
        start_time_unix_nano: time(&entry.start),
        end_time_unix_nano: time(&entry.end),
        trace_id: id(&entry.trace_id),
        span_id: id(&entry.span_id),
        parent_span_id: id(&entry.parent_id),
        status: entry.failed.then(|| failure.clone()),
        attributes: attributes(&entry.attributes),
        ..Default::default()
    };
    let scope =
        trace::ScopeSpans { spans: entries.iter().map(span).collect(), ..Default::default() };
    let resource = Some(Resource { attributes: resource, ..Default::default() });
    let all = trace::ResourceSpans { resource, scope_spans: vec![scope], ..Default::default() };
    ExportTraceServiceRequest { resource_spans: vec![all] }
}

fn sums(resource: Vec<KeyValue>, entries: &[Entry]) -> ExportMetricsServiceRequest {
    use metrics::AggregationTemporality::{Cumulative, Delta};
    let sum = |entry: &Entry| {
        let point = metrics::NumberDataPoint {
            start_time_unix_nano: time(&entry.start),
            time_unix_nano: time(&entry.end),
            value: entry.value.map(metrics::number_data_point::Value::AsDouble),
            attributes: attributes(&entry.attributes),
            ..Default::default()
        };
        let data = Some(metrics::metric::Data::Sum(metrics::Sum {
            data_points: vec![point],
            aggregation_temporality: if entry.cumulative { Cumulative } else { Delta }.into(),
            is_monotonic: true,
        }));
        metrics::Metric { name: entry.name.clone(), data, ..Default::default() }
    };
    let scope =
        metrics::ScopeMetrics { metrics: entries.iter().map(sum).collect(), ..Default::default() };
    let resource = Some(Resource { attributes: resource, ..Default::default() });
    let all =
        metrics::ResourceMetrics { resource, scope_metrics: vec![scope], ..Default::default() };
    ExportMetricsServiceRequest { resource_metrics: vec![all] }
}
