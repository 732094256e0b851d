//! A private OpenTelemetry pipeline. It leaves the program's own, and the global one, alone.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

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
use tokenledger_proto::context::{
    HEADERS_VARIABLE, LOGS_HEADERS_VARIABLE, RESOURCE_VARIABLE, decode,
};
use tokenledger_proto::undelivered::{Address, OWN_VARIABLE, token_id, variable_past_relay};

use crate::Context;
use crate::undelivered::Undelivered;

/// Calls beyond this many that are waiting to be sent are only on disk.
pub(crate) const QUEUE_LENGTH: usize = 16_384;
const TIMEOUT: Duration = Duration::from_secs(4);

struct Pipeline {
    provider: SdkLoggerProvider,
    logger: SdkLogger,
    undelivered: Arc<Undelivered>,
}

static PIPELINE: LazyLock<Option<Pipeline>> = LazyLock::new(|| {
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
    variable_past_relay("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
        .or_else(|| from_base("OTEL_EXPORTER_OTLP_ENDPOINT"))
}

fn from_base(name: &str) -> Option<String> {
    let base = variable_past_relay(name)?;
    let scheme = if base.contains("://") { "" } else { "http://" };
    Some(format!("{scheme}{}/v1/logs", base.trim().trim_end_matches('/')))
}

fn origin(endpoint: &str) -> Option<String> {
    let origin = Url::parse(endpoint).ok()?.origin().ascii_serialization();
    Some(origin.replace("//localhost:", "//127.0.0.1:"))
}

fn is_standard(endpoint: &str) -> bool {
    standard_endpoint().is_some_and(|url| origin(&url) == origin(endpoint))
}

/// The standard endpoint may be another service's.
fn token() -> Option<String> {
    variable("TOKENLEDGER_ENDPOINT").and(variable("TOKENLEDGER_TOKEN"))
}

fn address(endpoint: &str) -> Address {
    let headers = variable(LOGS_HEADERS_VARIABLE).or_else(|| variable(HEADERS_VARIABLE));
    let headers = headers.filter(|_| is_standard(endpoint)).unwrap_or_default();
    let login = decode(&headers).find(|(name, _)| name.eq_ignore_ascii_case("authorization"));
    Address {
        endpoint: Address::plain(endpoint),
        is_own: variable(OWN_VARIABLE).is_some_and(|own| origin(&own) == origin(endpoint)),
        token_id: token_id(&token().or(login.map(|(_, value)| value)).unwrap_or_default()),
    }
}

/// The one that the receiver made for itself, which `tokenledger run` names.
fn receivers_certificate() -> Option<Vec<Certificate>> {
    Certificate::from_pem_bundle(&std::fs::read(variable("TOKENLEDGER_RECEIVER_CERT")?).ok()?).ok()
}

fn start(endpoint: String) -> Pipeline {
    let attributes = variable(RESOURCE_VARIABLE).unwrap_or_default();
    let service = variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
    let attributes = Vec::from_iter(decode(&attributes).chain(service));
    let undelivered = Arc::new(Undelivered::new(address(&endpoint), &attributes));
    let attributes = attributes.into_iter().map(|(key, value)| KeyValue::new(key, value));
    let resource = Resource::builder_empty().with_attributes(attributes).build();
    let exporter = Deferred {
        endpoint,
        resource: resource.clone(),
        connected: OnceLock::new(),
        undelivered: Arc::clone(&undelivered),
    };
    let queue = BatchConfigBuilder::default().with_max_queue_size(QUEUE_LENGTH).build();
    let processor = BatchLogProcessor::builder(exporter).with_batch_config(queue).build();
    let provider =
        SdkLoggerProvider::builder().with_resource(resource).with_log_processor(processor).build();
    let logger = provider.logger("tokenledger-agent");
    Pipeline { provider, logger, undelivered }
}

/// Builds the HTTP client on the processor's thread, since that reads certificates from disk.
#[derive(Debug)]
struct Deferred {
    endpoint: String,
    resource: Resource,
    connected: OnceLock<Option<opentelemetry_otlp::LogExporter>>,
    undelivered: Arc<Undelivered>,
}

impl Deferred {
    fn connect(&self) -> Option<opentelemetry_otlp::LogExporter> {
        let login = token().and_then(|token| format!("Bearer {}", token.trim()).parse().ok());
        let is_standard = is_standard(&self.endpoint);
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
        let times = Vec::from_iter(batch.iter().filter_map(|(record, _)| record.timestamp()));
        let sent = match self.connected.get_or_init(|| self.connect()) {
            Some(exporter) => exporter.export(batch).await,
            None => Err(OTelSdkError::InternalFailure("the OTLP settings are not valid".into())),
        };
        self.undelivered.settle(&times, sent.is_ok());
        sent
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
    let Some(Pipeline { logger, undelivered, .. }) = &*PIPELINE else { return };
    let attributes = attributes.into_iter().map(|(key, value)| (key.to_owned(), value));
    let attributes = Vec::from_iter(
        attributes.chain(context.0.into_iter().map(|(key, text)| (key, text.into()))),
    );
    let mut record = logger.create_log_record();
    record.set_event_name(event);
    record.set_timestamp(undelivered.add(event, &attributes));
    record.add_attributes(attributes);
    logger.emit(record);
}

/// Sends what is queued, waiting five seconds at most, and says whether that worked. Call it
/// before the program exits, or the last calls wait on disk for the next export.
pub fn flush() -> bool {
    PIPELINE.as_ref().is_none_or(|pipeline| pipeline.provider.force_flush().is_ok())
}
