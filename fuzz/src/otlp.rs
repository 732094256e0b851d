//! What reaches the receiver: OTLP in both encodings, what waited on disk, and another ledger's rows.

#[allow(dead_code)]
#[path = "../../exporter/src/send/uploads.rs"]
mod uploads;

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest as Logs;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Metrics;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest as Traces;
use prost::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenledger_exporter::{Destination, Options, dry_run};
use tokenledger_ingest::normalise::stored_rows::{self, Output};
use tokenledger_ingest::normalise::{Normaliser, Policy, Team, allowlisted};
use tokenledger_ingest::otlp::{Encoding, Malformed, Signal, decode};
use tokenledger_proto::Names;
use tokenledger_proto::undelivered::{Kind, Line};
use tokenledger_rows::{self as rows, Batch, RowOrigin, Sender, Table};

use crate::inputs::{self, NOW, fixtures, lines};
use crate::machine::Machine;
use crate::{Target, canary};

/// Each with its path, and the keys that lead to its records.
const SIGNALS: [(Signal, &str, [&str; 3]); 3] = [
    (Signal::Logs, "logs", ["resourceLogs", "scopeLogs", "logRecords"]),
    (Signal::Metrics, "metrics", ["resourceMetrics", "scopeMetrics", "metrics"]),
    (Signal::Traces, "traces", ["resourceSpans", "scopeSpans", "spans"]),
];
const SOURCE: &str = "receiver/ingest/src proto/src";

pub const TARGETS: &[Target] = &[
    Target { name: "otlp-json", check: in_json, seeds: requests, source: SOURCE, is_json: true },
    Target {
        name: "otlp-protobuf",
        check: |input| {
            in_protobuf::<Logs>(Signal::Logs, input);
            in_protobuf::<Metrics>(Signal::Metrics, input);
            in_protobuf::<Traces>(Signal::Traces, input);
        },
        seeds: || {
            fn encoded<T: Message + DeserializeOwned>(json: &[u8]) -> Option<Vec<u8>> {
                Some(serde_json::from_slice::<T>(json).ok()?.encode_to_vec())
            }
            let forms = [encoded::<Logs>, encoded::<Metrics>, encoded::<Traces>];
            requests().iter().flat_map(|json| forms.map(|form| form(json))).flatten().collect()
        },
        source: SOURCE,
        is_json: false,
    },
    Target {
        name: "undelivered",
        check: |input| {
            lines(input).flat_map(serde_json::from_slice).for_each(|line| deliver(&line));
        },
        seeds: || {
            let lines = requests().into_iter().flat_map(|request| waiting(&request));
            lines.map(|line| serde_json::to_vec(&line).unwrap()).collect()
        },
        source: SOURCE,
        is_json: true,
    },
    Target { name: "stored-rows", check: stored, seeds: rows, source: SOURCE, is_json: true },
];

fn policy(is_team: bool) -> Policy {
    Policy {
        rules: Default::default(),
        names: Names::new(b"salt", is_team),
        use_host_name: true,
        is_relay: is_team,
        team: is_team.then(|| Team { salt: "salt".into(), declared: None }),
    }
}

/// Every record is counted once, and no content is in a row or in the reply. Gives the reply's message.
pub fn normalise(signal: Signal, encoding: Encoding, body: &[u8], is_team: bool) -> String {
    let (policy, sender) = (policy(is_team), Sender { workspace: "w".into(), machine: None });
    let (mut normaliser, mut records) = (Normaliser::new(&policy, &sender, NOW), 0);
    let decoded = decode(signal, encoding, body, &mut |resource, item| {
        records += 1;
        normaliser.take(resource, item);
    });
    let message = match (decoded, normaliser.finish()) {
        (Err(fault), _) => fault.to_string(),
        (_, Err(limit)) => limit.to_string(),
        (Ok(()), Ok(done)) => {
            assert_eq!(done.tally.stored + done.tally.ignored + done.tally.rejected, records);
            done.batch.into_inserts().for_each(|(_, rows)| canary::assert_absent(&rows));
            done.tally.message()
        }
    };
    canary::assert_absent(message.as_bytes());
    message
}

fn in_json(input: &[u8]) {
    let (is_team, marked) = (inputs::random(input).bool(), canary::in_telemetry(input));
    for (signal, ..) in SIGNALS {
        normalise(signal, Encoding::Json, &marked, is_team);
    }
    for line in waiting(&marked) {
        let written = serde_json::to_vec(&line).unwrap();
        canary::assert_absent(&written);
        assert_eq!(serde_json::from_slice::<Line>(&written).unwrap(), line);
    }
}

/// What the generated decoder reads, ours reads too, and as it does the same in JSON.
fn in_protobuf<T: Message + Default + Serialize>(signal: Signal, input: &[u8]) {
    let items = |encoding, body: &[u8]| -> Result<Vec<String>, Malformed> {
        let mut items = Vec::new();
        decode(signal, encoding, body, &mut |resource, item| {
            items.push(format!("{resource:?} {:?}", item.ok()));
        })?;
        Ok(items)
    };
    normalise(signal, Encoding::Protobuf, input, inputs::random(input).bool());
    let Ok(request) = T::decode(input) else { return };
    let ours = items(Encoding::Protobuf, input).unwrap();
    // A field that is given twice is merged by the generated decoder, and no encoder writes one.
    let plain = request.encode_to_vec();
    if plain.len() == input.len() {
        assert_eq!(ours, items(Encoding::Protobuf, &plain).unwrap());
        // serde_json writes these as null.
        if !ours.iter().any(|item| item.contains("NaN") || item.contains("inf)")) {
            assert_eq!(
                ours,
                items(Encoding::Json, &serde_json::to_vec(&request).unwrap()).unwrap()
            );
        }
    }
}

/// The lines that would wait on disk for a request in JSON.
fn waiting(request: &[u8]) -> Vec<Line> {
    let resources = SIGNALS.iter().filter_map(|(_, path, _)| allowlisted(path, true, request));
    let line = |(resource, records)| Line::new(Default::default(), resource, records);
    resources.flatten().map(|found| line(found).without_logins(Some("salt"))).collect()
}

/// Each entry becomes a record that the receiver can decode.
fn deliver(line: &Line) {
    let (mut uploads, mut records) = (uploads::Uploads::default(), 0);
    uploads.add(line);
    for uploads::Upload { kind, request, .. } in uploads.finish() {
        let signal = match kind {
            Kind::Log => Signal::Logs,
            Kind::Span => Signal::Traces,
            Kind::Point => Signal::Metrics,
        };
        let decoded = decode(signal, Encoding::Protobuf, &request, &mut |_, item| {
            records += usize::from(item.is_ok());
        });
        decoded.unwrap();
        normalise(signal, Encoding::Protobuf, &request, records % 2 == 0);
    }
    assert_eq!(records, line.records.len());
}

/// A machine checks its rows before it sends them, so what passes once must pass again.
fn stored(input: &[u8]) {
    let policy = policy(inputs::random(input).bool());
    let owner = RowOrigin { workspace: "w", machine: "m", received_micros: 1, is_copy: false };
    for table in Table::ALL {
        let (mut checked, mut batch) = (Vec::new(), Batch::default());
        let first = stored_rows::take(table, input, (&policy, owner), Output::Lines(&mut checked));
        if let Ok(first) = first {
            let again =
                stored_rows::take(table, &checked, (&policy, owner), Output::Batch(&mut batch));
            assert_eq!(again.unwrap().stored, first.stored, "{table:?}");
        }
    }
}

/// A request for each kind of record in the captures, the exporter's own among them.
fn requests() -> Vec<Vec<u8>> {
    let mut bodies = ["captures", "agents"].map(|dir| fixtures(dir, r"otlp/.*\.json$")).concat();
    let captures = ["hooks", "errors", "interactive", "models", "tools"];
    let claude_dirs =
        captures.map(|it| inputs::in_repository(&format!("tests/fixtures/captures/{it}")));
    let options = Options { claude_dirs: claude_dirs.into(), ..Machine::new("", false).options };
    let (unused, mut exported) = (Destination::new("127.0.0.1:1", Default::default()), Vec::new());
    dry_run(&options, &unused.unwrap(), &mut exported).unwrap();
    bodies.extend(lines(&exported).map(<[u8]>::to_vec));
    let text = |key: &str, text: &str| json!({"key": key, "value": {"stringValue": text}});
    let span = json!({
        "name": "chat", "traceId": "5b".repeat(16), "spanId": "ee".repeat(8), "status": {"code": 1},
        "startTimeUnixNano": "1790000000000000000", "endTimeUnixNano": "1790000001000000000",
        "attributes": [text("gen_ai.operation.name", "chat"), text("gen_ai.request.model", "m"),
            text("gen_ai.response.id", "r"), text("tokenledger.run_id", "run"),
            {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "7"}}],
    });
    bodies.push(json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).to_string().into());

    let mut by_kind = BTreeMap::new();
    for body in bodies.iter().filter_map(|body| serde_json::from_slice::<Value>(body).ok()) {
        for (.., [groups, scopes, records]) in SIGNALS {
            let group = &body[groups][0];
            let all = group[scopes].as_array().into_iter().flatten();
            for record in all.filter_map(|scope| scope[records].as_array()).flatten() {
                let count = record["attributes"].as_array().map(Vec::len);
                let kind =
                    format!("{} {} {count:?}", record["body"]["stringValue"], record["name"]);
                let alone = json!({groups: [{"resource": group["resource"], scopes: [{records: [record]}]}]});
                by_kind.insert(kind, alone.to_string().into_bytes());
            }
        }
    }
    by_kind.into_values().filter(|request| request.len() < 6000).collect()
}

/// A row of each table.
fn rows() -> Vec<Vec<u8>> {
    let attribution = json!([1, {"agent": "a"}, {"team": "t"}]);
    let mut request = json!({
        "day": 0, "iteration": 0, "sources": 3, "host": [0, 1, "m"], "t_origin": [0, 1, "s", "p", "b"],
        "t_counts": [1, 1, 1, 1, 1, 1, 1, 1], "t_detail": [1, 1, 1, "", "", "", ""],
        "t_agent": [0, "", ""], "t_calls": {"1": 1}, "o_counts": [1, 1, 1, 1, 1, 1],
        "o_token_details": {"audio": 1}, "o_attribution": attribution, "o_cost_nanos": 1,
        "o_calls": [[1, 1, 1, 1]], "call_ends": {}, "o_spans": [], "o_within": [],
    });
    for name in Table::Requests.columns() {
        let usual = if name.ends_with("_ms") { json!(1) } else { json!("") };
        request.as_object_mut().unwrap().entry(name).or_insert(usual);
    }
    let session = json!({
        "session_id": "", "workspace": "", "host": [0, 1, "m"], "place": [0, 1, "p", "b"],
        "attribution": [0, 1, attribution], "ticket": "", "checkout": rows::CheckoutClaim::default(),
        "payers": {"1": "metered"}, "accounts": {"a": 1}, "signs": 0,
    });
    let all = json!([
        request,
        session,
        rows::ToolRow::default(),
        rows::MetricRow::default(),
        rows::LimitRow::default(),
        rows::ErrorRow::default(),
        rows::SessionEventRow::default(),
        rows::TimelineRow::default(),
        rows::NoteRow::default(),
        rows::RunRow::default(),
        rows::MachineRow::default(),
    ]);
    let filled = |row: &Value| {
        let mut row = row.clone();
        row["ts"] = 1_790_000_000_000u64.into();
        row.to_string().replace("\"\"", "\"a\"").into_bytes()
    };
    all.as_array().unwrap().iter().map(filled).collect()
}
