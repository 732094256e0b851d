//! What the receiver reports about itself.

use std::sync::mpsc;

use axum::body::Bytes;
use axum::http::HeaderMap;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{metric, number_data_point};
use prost::Message;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::access::telemetry;
use crate::support::browser::Browser;
use crate::support::otlp::{JSON, claude_event, logs_request, time};
use crate::support::{Sandbox, Server, eventually, on_both_back_ends};

impl Server {
    pub fn metrics(&self) -> String {
        self.client.get(self.url("http") + "/metrics").send().unwrap().text().unwrap()
    }

    /// The value of one series, written with its labels.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.metrics();
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in\n{text}")).parse().unwrap()
    }
}

/// A collector's URL, and the metrics requests that it gets while `runtime` lasts.
fn collector(runtime: &Runtime) -> (String, mpsc::Receiver<(HeaderMap, Bytes)>) {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let (push, pushed) = mpsc::channel();
    let take = axum::routing::post(async move |headers: HeaderMap, body: Bytes| {
        push.send((headers, body)).unwrap()
    });
    runtime.spawn(async {
        axum::serve(listener, axum::Router::new().route("/v1/metrics", take)).await
    });
    (endpoint, pushed)
}

#[test]
fn the_standard_headers_go_with_metrics_only_to_the_standard_endpoint() {
    let (sandbox, runtime) = (Sandbox::new(), Runtime::new().unwrap());
    let ((ours, pushed), (vendor, _)) = (collector(&runtime), collector(&runtime));
    let (ours, vendor) = (ours.as_str(), vendor.as_str());
    for (general, for_metrics, is_sent) in
        [("", "", false), (vendor, "", false), (ours, vendor, false), (ours, "", true)]
    {
        let mut serve = sandbox.command(&["serve"]);
        serve
            .env("TOKENLEDGER_METRICS_ENDPOINT", ours)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", general)
            .env("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", for_metrics)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-api-key=key");
        sandbox.start(&mut serve).stop();
        let (headers, _) = pushed.try_iter().last().unwrap();
        assert_eq!(headers["content-type"], "application/x-protobuf");
        assert_eq!(headers.contains_key("x-api-key"), is_sent, "{general} {for_metrics}");
    }
}

fn metrics_logs_and_the_ingest_log_agree(sandbox: Sandbox) {
    let runtime = Runtime::new().unwrap();
    let (endpoint, pushed) = collector(&runtime);
    let server = sandbox.start(
        sandbox
            .command(&["serve"])
            .env("TOKENLEDGER_METRICS_ENDPOINT", endpoint)
            .env("TOKENLEDGER_LOG", "tokenledger=debug")
            .env("TOKENLEDGER_LOG_FORMAT", "json"),
    );
    let event = |name, values| claude_event(name, time("2026-08-12T09:00:00Z"), values);
    let events = [
        event("api_request", json!({"request_id": "CANARY", "input_tokens": 1})),
        event("api_request", json!({"request_id": "CANARY", "input_tokens": "CANARY"})),
        event("CANARY", json!({})),
    ];
    let request = logs_request(json!({"host.name": "CANARY"}), &events);
    for _ in 0..2 {
        server.send_json("logs", &request);
    }
    let malformed = r#"{"resourceSpans": "CANARY"}"#;
    assert_eq!(server.post("traces", JSON).body(malformed).send().unwrap().status(), 400);

    for (series, value) in [
        (r#"exports_total{signal="logs",status="200",transport="http"}"#, 2),
        (r#"exports_total{signal="traces",status="400",transport="http"}"#, 1),
        (r#"export_bytes_total{signal="logs"}"#, 2 * request.to_string().len()),
        (r#"records_total{outcome="stored",signal="logs"}"#, 2),
        (r#"records_total{outcome="ignored",signal="logs"}"#, 2),
        (r#"records_total{outcome="rejected",signal="logs"}"#, 2),
        (r#"export_duration_seconds_bucket{le="+Inf"}"#, 3),
    ] {
        assert_eq!(server.metric(&format!("tokenledger_{series}")), value as f64, "{series}");
    }
    assert!(!server.metrics().contains("CANARY") && !server.metrics().contains("default"));
    let log = server.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    let statuses: Vec<_> = lines.filter_map(|line| line["fields"]["status"].as_u64()).collect();
    assert_eq!(statuses, [200, 200, 400]);
    assert!(!log.contains("CANARY"), "{log}");
    server.stop();

    let last = ExportMetricsServiceRequest::decode(pushed.try_iter().last().unwrap().1).unwrap();
    let metrics = &last.resource_metrics[0].scope_metrics[0].metrics;
    let exports = metrics.iter().find(|metric| metric.name == "tokenledger_exports_total").unwrap();
    let Some(metric::Data::Sum(exports)) = &exports.data else { panic!("{exports:?}") };
    for count in [1, 2].map(number_data_point::Value::AsInt) {
        assert!(exports.data_points.iter().any(|point| point.value == Some(count)), "{exports:?}");
    }

    let sums = "SELECT workspace, signal, status, sum(exports), sum(stored), sum(ignored), sum(rejected), \
        max(reason != ''), countIf(reason LIKE '%CANARY%') FROM ingest_log \
        WHERE time > now() - INTERVAL 1 HOUR GROUP BY ALL ORDER BY ALL";
    assert_eq!(
        sandbox.run(&["query", sums]).replace('\t', " "),
        "default logs 200 2 2 2 2 1 0\ndefault traces 400 1 0 0 0 1 0\n"
    );

    if let Some(clickhouse) = &sandbox.clickhouse {
        let old = "INSERT INTO ingest_facts (ts, status) SELECT now() - INTERVAL number DAY, number \
            FROM numbers(100) WHERE number IN (89, 91)";
        clickhouse.query(old, "Null").unwrap();
        assert_eq!(
            sandbox.run(&["query", "SELECT status FROM ingest_log WHERE status < 100"]),
            "89\n"
        );
    }
}

on_both_back_ends!(metrics_logs_and_the_ingest_log_agree);

fn metrics_tell_of_the_ledger(sandbox: Sandbox) {
    const LAST_UPLOAD: &str = "tokenledger_last_upload_timestamp_seconds";
    let measured = || {
        let server = sandbox.serve();
        eventually("the size", || server.metrics().find("tokenledger_ledger_bytes"));
        server
    };
    let server = measured();
    let empty = server.metric("tokenledger_ledger_bytes");
    assert_eq!(server.post("logs", JSON).body("[").send().unwrap().status(), 400);
    assert!(!server.metrics().contains(LAST_UPLOAD));

    let before = jiff::Timestamp::now().as_second() as f64;
    eventually("a write that is not resolved yet", || {
        server.send_json("logs", &telemetry(&format!("r{}", fastrand::u64(..)), json!({})));
        (server.metric("tokenledger_refresh_lag_seconds") > 0.0).then_some(())
    });
    let uploaded = server.metric(LAST_UPLOAD);
    assert!((before..=jiff::Timestamp::now().as_second() as f64).contains(&uploaded));

    let browser = Browser::sign_in(&sandbox.say("dashboard --print-url"));
    let range = json!({"from": 0, "to": 1, "timezone": "UTC", "variables": {}});
    browser.rows("overview/options/workspace", &range);
    let queries =
        |reader| format!("tokenledger_query_duration_seconds_count{{reader=\"{reader}\"}}");
    assert!(server.metric(&queries("dashboard")) >= 1.0);
    if sandbox.clickhouse.is_none() {
        server.text("SELECT 1");
        let earlier = server.metric(&queries("other"));
        server.text("SELECT 1");
        assert!(server.metric(&queries("other")) > earlier);
    }
    eventually("the views", || {
        (server.metric("tokenledger_refresh_lag_seconds") == 0.0).then_some(())
    });
    server.stop();

    let server = measured();
    assert!(server.metric("tokenledger_ledger_bytes") > empty);
    let remembered = eventually("the last upload", || {
        server.metrics().contains(LAST_UPLOAD).then(|| server.metric(LAST_UPLOAD))
    });
    assert!((uploaded - 60.0..=uploaded + 1.0).contains(&remembered));
}

on_both_back_ends!(metrics_tell_of_the_ledger);
