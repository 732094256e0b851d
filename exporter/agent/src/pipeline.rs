//! A private OpenTelemetry pipeline. It leaves the program's own, and the global one, alone.

use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, SystemTime};

use opentelemetry::KeyValue;
use opentelemetry::logs::{AnyValue, LogRecord, Logger, LoggerProvider};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{
    BatchConfigBuilder, BatchLogProcessor, LogBatch, LogExporter, SdkLogger, SdkLoggerProvider,
};
use opentelemetry_sdk::trace::{IdGenerator, RandomIdGenerator};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Certificate, Url};
use tokenledger_proto::attribution::CONTEXT_HEADER;
use tokenledger_proto::context::{RESOURCE_VARIABLE, decode};

use crate::Context;

/// Calls beyond this many that are waiting to be sent are dropped.
const QUEUE_LENGTH: usize = 16_384;
const TIMEOUT: Duration = Duration::from_secs(4);

static PIPELINE: LazyLock<Option<(SdkLoggerProvider, SdkLogger)>> = LazyLock::new(|| {
    let endpoint = endpoint()?;
    // The SDK panics if it cannot start its thread.
    std::panic::catch_unwind(|| start(endpoint)).ok()
});

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn endpoint() -> Option<String> {
    let is_off =
        |text: String| matches!(&*text.trim().to_lowercase(), "0" | "false" | "no" | "off");
    if !variable("TOKENLEDGER_DISABLED").is_none_or(is_off) {
        return None;
    }
    from_base("TOKENLEDGER_ENDPOINT").or_else(standard_endpoint)
}

fn standard_endpoint() -> Option<String> {
    variable("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
        .or_else(|| from_base("OTEL_EXPORTER_OTLP_ENDPOINT"))
}

fn from_base(name: &str) -> Option<String> {
    let base = variable(name)?;
    let scheme = if base.contains("://") { "" } else { "http://" };
    Some(format!("{scheme}{}/v1/logs", base.trim().trim_end_matches('/')))
}

fn origin(endpoint: &str) -> Option<String> {
    let origin = Url::parse(endpoint).ok()?.origin().ascii_serialization();
    Some(origin.replace("//localhost:", "//127.0.0.1:"))
}

/// The one that the receiver made for itself, which `tokenledger run` names.
fn receivers_certificate() -> Option<Vec<Certificate>> {
    Certificate::from_pem_bundle(&std::fs::read(variable("TOKENLEDGER_RECEIVER_CERT")?).ok()?).ok()
}

fn start(endpoint: String) -> (SdkLoggerProvider, SdkLogger) {
    let attributes = variable(RESOURCE_VARIABLE).unwrap_or_default();
    let service = variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
    let attributes =
        decode(&attributes).chain(service).map(|(key, value)| KeyValue::new(key, value));
    let resource = Resource::builder_empty().with_attributes(attributes).build();
    let exporter = Deferred { endpoint, resource: resource.clone(), connected: OnceLock::new() };
    let queue = BatchConfigBuilder::default().with_max_queue_size(QUEUE_LENGTH).build();
    let processor = BatchLogProcessor::builder(exporter).with_batch_config(queue).build();
    let provider =
        SdkLoggerProvider::builder().with_resource(resource).with_log_processor(processor).build();
    let logger = provider.logger("tokenledger-agent");
    (provider, logger)
}

/// Builds the HTTP client on the processor's thread, since that reads certificates from disk.
#[derive(Debug)]
struct Deferred {
    endpoint: String,
    resource: Resource,
    connected: OnceLock<Option<opentelemetry_otlp::LogExporter>>,
}

impl Deferred {
    fn connect(&self) -> Option<opentelemetry_otlp::LogExporter> {
        // The standard endpoint may be another service's.
        let token = variable("TOKENLEDGER_ENDPOINT").and(variable("TOKENLEDGER_TOKEN"));
        let login = token.and_then(|token| format!("Bearer {}", token.trim()).parse().ok());
        let is_standard =
            standard_endpoint().is_some_and(|url| origin(&url) == origin(&self.endpoint));
        let client = reqwest::blocking::Client::builder().timeout(TIMEOUT);
        let is_plain = self.endpoint.starts_with("http://");
        let client = match receivers_certificate() {
            _ if is_plain => client.tls_certs_only([]),
            Some(certificates) => client.tls_certs_only(certificates),
            None => client,
        };
        let mut exporter = opentelemetry_otlp::LogExporter::builder()
            .with_http()
            .with_http_client(Sender { client: client.build().ok()?, login, is_standard })
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(&self.endpoint)
            .with_timeout(TIMEOUT)
            .build()
            .ok()?;
        exporter.set_resource(&self.resource);
        Some(exporter)
    }
}

/// Has the last word on headers, since the SDK adds the standard ones whatever the endpoint.
#[derive(Debug)]
struct Sender {
    client: reqwest::blocking::Client,
    login: Option<HeaderValue>,
    /// Whether the endpoint is the one that the standard headers are meant for.
    is_standard: bool,
}

#[async_trait::async_trait]
impl HttpClient for Sender {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        if !self.is_standard {
            let all = std::mem::take(request.headers_mut());
            let ours = ["content-type", "content-encoding", CONTEXT_HEADER];
            for (name, value) in all.iter().filter(|(name, _)| ours.contains(&name.as_str())) {
                request.headers_mut().insert(name, value.clone());
            }
        }
        if let Some(login) = &self.login {
            request.headers_mut().insert(AUTHORIZATION, login.clone());
        }
        self.client.send_bytes(request).await
    }
}

impl LogExporter for Deferred {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        match self.connected.get_or_init(|| self.connect()) {
            Some(exporter) => exporter.export(batch).await,
            None => Err(OTelSdkError::InternalFailure("the OTLP settings are not valid".into())),
        }
    }
}

pub(crate) fn is_active() -> bool {
    PIPELINE.is_some()
}

pub(crate) fn random_id() -> String {
    RandomIdGenerator::default().new_trace_id().to_string()
}

pub(crate) fn emit(
    event: &'static str,
    context: Context,
    attributes: impl IntoIterator<Item = (&'static str, AnyValue)>,
) {
    let Some((_, logger)) = &*PIPELINE else { return };
    let mut record = logger.create_log_record();
    record.set_event_name(event);
    record.set_timestamp(SystemTime::now());
    record.add_attributes(attributes);
    record.add_attributes(context.0);
    logger.emit(record);
}

/// Sends what is queued, waiting five seconds at most, and says whether that worked. Call it
/// before the program exits.
pub fn flush() -> bool {
    PIPELINE.as_ref().is_none_or(|(provider, _)| provider.force_flush().is_ok())
}
