//! Sends the receiver's metrics over OTLP/HTTP, through the OpenTelemetry SDK.

use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{MetricExporter, Protocol, WithExportConfig, WithHttpConfig};
use reqwest::Url;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use tokio::task::spawn_blocking;

const PATH: &str = "/v1/metrics";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn exporter(endpoint: &str) -> Result<MetricExporter> {
    let mut url = Url::parse(endpoint.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .context("metrics_endpoint must be an OTLP/HTTP address, such as http://HOST:4318")?;
    url.set_path(&format!("{}{PATH}", url.path().trim_end_matches('/').trim_end_matches(PATH)));
    // The SDK's HTTP client is a blocking one.
    spawn_blocking(move || build(&url)).await?
}

fn build(url: &Url) -> Result<MetricExporter> {
    let mut exporter = MetricExporter::builder().with_http();
    if !is_standard(url) {
        let client = reqwest::blocking::Client::builder().timeout(TIMEOUT).build()?;
        exporter = exporter.with_http_client(WithoutStandardHeaders(client));
    }
    exporter
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(url.as_str())
        .build()
        .context("cannot send metrics to metrics_endpoint")
}

/// Whether the standard variables name this place, so that their headers are meant for it.
fn is_standard(url: &Url) -> bool {
    let origin =
        |url: &Url| url.origin().ascii_serialization().replace("//localhost:", "//127.0.0.1:");
    let standard = ["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.trim().is_empty()));
    standard.is_some_and(|text| Url::parse(&text).is_ok_and(|named| origin(&named) == origin(url)))
}

/// The SDK adds those headers whatever the endpoint, and they may hold another service's key.
#[derive(Debug)]
struct WithoutStandardHeaders(reqwest::blocking::Client);

#[async_trait::async_trait]
impl HttpClient for WithoutStandardHeaders {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut all = std::mem::take(request.headers_mut());
        for name in [CONTENT_TYPE, CONTENT_ENCODING] {
            request.headers_mut().extend(all.remove(&name).map(|value| (name, value)));
        }
        self.0.send_bytes(request).await
    }
}
