use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

use super::*;

const LOGS: &str = r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"r","value":{"boolValue":true}}]},
  "scopeLogs":[{"logRecords":[{"timeUnixNano":"1790000000000000001","observedTimeUnixNano":"2","eventName":"e",
  "traceId":"5B8EFFF798038103d269b633813fc60c","spanId":"eee19b7ec3c1b174","body":{"stringValue":"b"},
  "attributes":[{"key":"i","value":{"intValue":"-3"}},{"key":"d","value":{"doubleValue":1.5}},
  {"key":"m","value":{"kvlistValue":{"values":[{"key":"k","value":{"arrayValue":{"values":[{"intValue":"1"}]}}}]}}}]}]}]}]}"#;
const METRICS: &str = r#"{"resourceMetrics":[{"scopeMetrics":[{"metrics":[
  {"name":"s","sum":{"aggregationTemporality":2,"dataPoints":[{"startTimeUnixNano":"1","timeUnixNano":"2","asInt":"7",
  "attributes":[{"key":"type","value":{"stringValue":"added"}}]},{"timeUnixNano":"3","asDouble":0.5}]}},
  {"name":"g","gauge":{"dataPoints":[{"asDouble":1}]}}]}]}]}"#;
const TRACES: &str = r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"5b8efff798038103d269b633813fc60c",
  "spanId":"eee19b7ec3c1b174","parentSpanId":"eee19b7ec3c1b173","name":"chat","startTimeUnixNano":"1",
  "endTimeUnixNano":"2","status":{"code":2},"attributes":[{"key":"a","value":{"stringValue":"x"}}]}]}]}]}"#;

fn items(signal: Signal, encoding: Encoding, body: &[u8]) -> Result<Vec<String>, Malformed> {
    let mut items = Vec::new();
    decode(signal, encoding, body, &mut |resource, item| {
        items.push(format!("{resource:?} {item:?}"))
    })?;
    Ok(items)
}

fn log_records(records: &str) -> Vec<String> {
    let body = format!(
        r#"{{"resourceLogs":[{{"resource":null,"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#
    );
    items(Signal::Logs, Encoding::Json, body.as_bytes()).unwrap()
}

fn log_with_value(value: &str) -> String {
    log_records(&format!(r#"{{"attributes":[{{"key":"k","value":{value}}}]}}"#)).remove(0)
}

/// Each sample as JSON, and as the generated encoder writes it.
fn samples() -> [(Signal, &'static str, Vec<u8>, usize); 3] {
    fn protobuf<T: Message + serde::de::DeserializeOwned>(json: &str) -> Vec<u8> {
        serde_json::from_str::<T>(json).unwrap().encode_to_vec()
    }
    [
        (Signal::Logs, LOGS, protobuf::<ExportLogsServiceRequest>(LOGS), 1),
        (Signal::Metrics, METRICS, protobuf::<ExportMetricsServiceRequest>(METRICS), 3),
        (Signal::Traces, TRACES, protobuf::<ExportTraceServiceRequest>(TRACES), 1),
    ]
}

#[test]
fn both_encodings_give_the_same_items() {
    for (signal, json, protobuf, count) in samples() {
        let from_json = items(signal, Encoding::Json, json.as_bytes()).unwrap();
        assert_eq!(
            from_json.iter().filter(|item| item.contains(" Ok(")).count(),
            count,
            "{from_json:?}"
        );
        assert_eq!(from_json, items(signal, Encoding::Protobuf, &protobuf).unwrap());
    }
}

#[test]
fn every_legal_json_spelling_is_read() {
    for (value, expected) in [
        (r#"{"intValue":5.0}"#, "Int(5)"),
        (r#"{"intValue":"1e3"}"#, "Int(1000)"),
        (r#"{"intValue":9007199254740993}"#, "Int(9007199254740993)"),
        (r#"{"doubleValue":"NaN"}"#, "Double(NaN)"),
        (r#"{"doubleValue":"-Infinity"}"#, "Double(-inf)"),
        (r#"{"doubleValue":"1.5"}"#, "Double(1.5)"),
        (r#"{"stringValue":"a\ud83d"}"#, "Text(\"a\u{fffd}"),
        (r#"{"stringValue":"\u0041[\"{"}"#, "Text(\"A["),
        (r#"{"arrayValue":{}}"#, "Other"),
        (r#"{"kvlistValue":{"values":null}}"#, "Other"),
        (r#"{"bytesValue":"_-8"}"#, "Other"),
        ("null", "Other"),
    ] {
        let item = log_with_value(value);
        assert!(item.contains(&format!("(\"k\", {expected}")), "{value} gave {item}");
    }
    let nulls = r#"{"flags":"1","attributes":null,"traceId":null,"timeUnixNano":null,"new":[1]},{"attributes":[{}]}"#;
    assert!(log_records(nulls).iter().all(|item| item.contains(" Ok(")));
}

#[test]
fn a_bad_record_is_reported_alone() {
    let items = log_records(r#"{},{"timeUnixNano":"soon"},7,{"attributes":{}},{}"#);
    let good: Vec<bool> = items.iter().map(|item| item.contains(" Ok(")).collect();
    assert_eq!(good, [true, false, false, false, true]);
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| {
        format!("{}{{}}{}", r#"{"arrayValue":{"values":["#.repeat(depth), "]}}".repeat(depth))
    };
    assert!(log_with_value(&nested(MAX_VALUE_DEPTH)).contains(" Ok("));
    assert!(log_with_value(&nested(MAX_VALUE_DEPTH + 1)).contains("nested more than 32"));
    let brackets = format!(r#"{{"unknown":{}"#, "[".repeat(100_000));
    assert!(
        items(Signal::Logs, Encoding::Json, brackets.as_bytes()).unwrap_err().0.contains("nested")
    );
}

#[test]
fn what_is_not_otlp_is_refused() {
    for body in [r#"{"resource_logs":[]}"#, "[]", "{", r#"{"resourceLogs":5}"#, "{} x"] {
        assert!(items(Signal::Logs, Encoding::Json, body.as_bytes()).is_err(), "{body}");
    }
    assert!(items(Signal::Logs, Encoding::Protobuf, LOGS.as_bytes()).is_err());
}

/// `TOKENLEDGER_FUZZ_ROUNDS` makes it longer.
#[test]
fn damaged_bodies_never_panic() {
    let rounds =
        std::env::var("TOKENLEDGER_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let (mut read, mut refused) = (0, 0);
    for (signal, json, protobuf, _) in samples() {
        for (encoding, original) in
            [(Encoding::Json, json.as_bytes()), (Encoding::Protobuf, &protobuf[..])]
        {
            for _ in 0..rounds {
                let mut body = original.to_vec();
                for _ in 0..random.usize(1..4) {
                    let (at, from) = (random.usize(..body.len()), random.usize(..original.len()));
                    let piece = &original[from..random.usize(from..=original.len()).min(from + 20)];
                    match random.u8(..3) {
                        0 => body[at] = random.u8(..),
                        1 => drop(body.splice(at..at, piece.iter().copied())),
                        _ => drop(body.drain(at + 1..(at + 9).min(body.len()))),
                    }
                }
                match items(signal, encoding, &body) {
                    Ok(_) => read += 1,
                    Err(_) => refused += 1,
                }
            }
        }
    }
    assert!(read > 0 && refused > 0);
}
