//! Sends the receiver's metrics over OTLP/HTTP, through the OpenTelemetry SDK.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Histogram, MeterProvider};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{MetricExporter, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use reqwest::Url;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use tokio::task::spawn_blocking;

use super::metrics::{DURATION, DURATION_BOUNDS, Metrics};

const PATH: &str = "/v1/metrics";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Push {
    provider: SdkMeterProvider,
    duration: Histogram<f64>,
}

impl Push {
    pub(super) async fn start(endpoint: String, metrics: Arc<Metrics>) -> Result<Self> {
        let mut url = Url::parse(endpoint.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .context("metrics_endpoint must be an OTLP/HTTP address, such as http://HOST:4318")?;
        url.set_path(&format!("{}{PATH}", url.path().trim_end_matches('/').trim_end_matches(PATH)));
        // The SDK's HTTP client is a blocking one.
        spawn_blocking(move || Self::build(&url, &metrics)).await?
    }

    fn build(url: &Url, metrics: &Arc<Metrics>) -> Result<Self> {
        let mut exporter = MetricExporter::builder().with_http();
        if !is_standard(url) {
            let client = reqwest::blocking::Client::builder().timeout(TIMEOUT).build()?;
            exporter = exporter.with_http_client(WithoutStandardHeaders(client));
        }
        let exporter = exporter
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(url.as_str())
            .build()
            .context("cannot send metrics to metrics_endpoint")?;
        let instance = KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..)));
        let resource =
            Resource::builder().with_service_name("tokenledger-receiver").with_attribute(instance);
        let provider = SdkMeterProvider::builder()
            .with_resource(resource.build())
            .with_periodic_exporter(exporter)
            .build();

        let meter = provider.meter("tokenledger");
        for (index, family) in metrics.families().into_iter().enumerate() {
            let metrics = Arc::clone(metrics);
            let observe = move |instrument: &dyn AsyncInstrument<u64>| {
                for (labels, value) in metrics.families().swap_remove(index).samples {
                    let labels = labels.into_iter().map(|(name, value)| KeyValue::new(name, value));
                    instrument.observe(value, &labels.collect::<Vec<_>>());
                }
            };
            if family.is_counter() {
                let counter = meter.u64_observable_counter(family.name);
                counter.with_description(family.help).with_callback(observe).build();
            } else {
                let gauge = meter.u64_observable_gauge(family.name);
                gauge.with_description(family.help).with_callback(observe).build();
            }
        }
        let duration = meter.f64_histogram(DURATION.0).with_description(DURATION.1);
        Ok(Self { duration: duration.with_boundaries(DURATION_BOUNDS.into()).build(), provider })
    }

    pub(super) fn record(&self, took: Duration) {
        self.duration.record(took.as_secs_f64(), &[]);
    }

    /// Sends the final values.
    pub(super) async fn stop(&self) {
        let provider = self.provider.clone();
        if let Ok(Err(error)) = spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!("cannot send the last metrics: {error}");
        }
    }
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
