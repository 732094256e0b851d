//! One attempt to deliver one request, over HTTP or gRPC, and what its answer means.

use std::io::{Read, Write};
use std::pin::Pin;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use bytes::Bytes;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;
use reqwest::header::{CONTENT_TYPE, DATE, HeaderMap, RETRY_AFTER, TE};
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use tokenledger_proto::account::{ACCOUNT_HEADER, EMAIL_HEADER};
use tokenledger_proto::attribution::CONTEXT_HEADER;
use tokenledger_proto::ledger::{LEDGER_HEADER, RECEIPT_HEADER, Receipt};
use tokenledger_proto::undelivered::{Kind, Logins};
use tokenledger_proto::wording::line;
use tonic::Code;
use tonic::codegen::{Body, http};
use tonic_types::StatusExt;

use super::uploads::Upload;
use super::{Destination, Protocol, SendError, TlsFailure, with_tls_remedy};
use crate::batch::to_json;

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";
const MAX_REPLY: usize = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 600;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum Outcome {
    Accepted(Acceptance),
    /// The batch is not at fault.
    Failed(SendError),
    TooLarge(String),
    /// The batch can never be accepted.
    Invalid(String),
}

/// The receiver has all but `rejected` of the records.
#[derive(Default)]
pub(super) struct Acceptance {
    pub(super) rejected: u64,
    pub(super) message: String,
    /// Only a ledger gives an id, and that is empty while its store is away.
    pub(super) ledger: Option<String>,
    /// By the receiver's clock.
    pub(super) time: Option<SystemTime>,
}

impl Outcome {
    fn retry(reason: String, retry_after: Option<Duration>) -> Self {
        Self::Failed(SendError::Unavailable { reason, retry_after })
    }

    fn hold(reason: String) -> Self {
        Self::Failed(SendError::Refused(reason))
    }
}

struct Reply {
    status: StatusCode,
    /// With the trailers.
    headers: HeaderMap,
    body: Vec<u8>,
}

pub(super) fn client(destination: &Destination) -> anyhow::Result<Client> {
    let with_tls = || {
        let builder = destination.with_certificates(builder(destination))?;
        builder.build().context("cannot set up TLS; check the system's and your own certificates")
    };
    let without = || builder(destination).tls_certs_only([]).build().context("cannot connect");
    match destination.url.scheme() {
        // Loading the system's certificates takes longer than a small export.
        "http" if destination.is_loopback() => without(),
        // Only a proxy could need them, and a container may have none.
        "http" => with_tls().or_else(|_| without()),
        _ => with_tls(),
    }
}

fn builder(destination: &Destination) -> ClientBuilder {
    anonymous_builder(destination).default_headers(destination.headers.clone())
}

/// Without the headers, which hold credentials.
pub(super) fn anonymous_builder(destination: &Destination) -> ClientBuilder {
    let mut builder = Client::builder()
        .user_agent(concat!("tokenledger/", env!("CARGO_PKG_VERSION")))
        .timeout(destination.timeout)
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirected POST can turn into a GET that a login page answers with 200.
        .redirect(reqwest::redirect::Policy::none());
    if destination.protocol == Protocol::Grpc {
        builder = builder.http2_prior_knowledge();
    }
    if destination.is_loopback() { builder.no_proxy() } else { builder }
}

pub(super) async fn attempt(
    client: &Client,
    destination: &Destination,
    request: Bytes,
    receipt: Option<Receipt>,
) -> Outcome {
    let request = match (encode(client, destination, request), receipt) {
        (Ok(request), None) => request,
        (Ok(request), Some(receipt)) => request.header(RECEIPT_HEADER, receipt.to_string()),
        (Err(error), _) => return Outcome::Invalid(format!("cannot encode the batch: {error:#}")),
    };
    outcome(request, destination).await
}

/// Sends what another program could not. Like that program, it declares no account.
pub(super) async fn resend(client: &Client, destination: &Destination, upload: &Upload) -> Outcome {
    let signal = match upload.kind {
        Kind::Log => "logs",
        Kind::Span => "traces",
        Kind::Point => "metrics",
    };
    let mut to =
        Destination { url: destination.url_for(signal), accounts: None, ..destination.clone() };
    if to.protocol == Protocol::HttpJson && upload.kind != Kind::Log {
        to.protocol = Protocol::HttpProtobuf;
    }
    match encode(client, &to, upload.request.clone().into()) {
        Ok(mut request) => {
            let Logins { accounts, emails } = &upload.logins;
            for (header, hashes) in [(ACCOUNT_HEADER, accounts), (EMAIL_HEADER, emails)] {
                if !hashes.is_empty() {
                    request =
                        request.header(header, Vec::from_iter(hashes.iter().cloned()).join(","));
                }
            }
            // Always, since this process may be in a run of its own.
            outcome(request.header(CONTEXT_HEADER, &upload.context), &to).await
        }
        Err(error) => Outcome::Invalid(format!("cannot encode the batch: {error:#}")),
    }
}

async fn outcome(request: RequestBuilder, destination: &Destination) -> Outcome {
    let reply = match exchange(request, destination).await {
        Ok(reply) => reply,
        Err(error) => return Outcome::Failed(unanswered(&error)),
    };
    let is_grpc = destination.protocol == Protocol::Grpc;
    match if is_grpc { grpc_outcome(&reply) } else { http_outcome(&reply) } {
        Outcome::Accepted(acceptance) => Outcome::Accepted(Acceptance {
            ledger: reply.headers.get(LEDGER_HEADER).map(|_| reply.header(LEDGER_HEADER).into()),
            time: httpdate::parse_http_date(reply.header(DATE)).ok(),
            ..acceptance
        }),
        outcome => outcome,
    }
}

/// Calls one of a ledger's own routes. `None` is the answer of something that lacks the route.
pub(super) async fn ask<T: DeserializeOwned>(
    request: RequestBuilder,
    to: &Destination,
) -> Result<Option<T>, SendError> {
    let reply = exchange(request, to).await.map_err(|error| unanswered(&error))?;
    match http_outcome(&reply) {
        _ if reply.status.is_success() => Ok(serde_json::from_slice(&reply.body).ok()),
        Outcome::Failed(SendError::Refused(_)) => Ok(None),
        Outcome::Failed(error) => Err(error),
        _ => Ok(None),
    }
}

fn unanswered(error: &anyhow::Error) -> SendError {
    match error.is::<TlsFailure>() {
        true => SendError::Refused(error.to_string()),
        false => SendError::Unavailable { reason: format!("{error:#}"), retry_after: None },
    }
}

fn encode(client: &Client, to: &Destination, mut body: Bytes) -> anyhow::Result<RequestBuilder> {
    if to.protocol == Protocol::HttpJson {
        body = to_json(&body)?.into();
    }
    let mut request = to.with_account(client.post(to.url.clone()));
    if to.gzip {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(2));
        encoder.write_all(&body)?;
        body = encoder.finish()?.into();
        let header =
            if to.protocol == Protocol::Grpc { "grpc-encoding" } else { "content-encoding" };
        request = request.header(header, "gzip");
    }
    Ok(match to.protocol {
        Protocol::HttpProtobuf => request.header(CONTENT_TYPE, PROTOBUF).body(body),
        Protocol::HttpJson => request.header(CONTENT_TYPE, JSON).body(body),
        Protocol::Grpc => {
            let length = u32::try_from(body.len())?.to_be_bytes();
            let frame = [&[u8::from(to.gzip)][..], &length, &body].concat();
            request.header(CONTENT_TYPE, GRPC).header(TE, "trailers").body(frame)
        }
    })
}

async fn exchange(request: RequestBuilder, to: &Destination) -> anyhow::Result<Reply> {
    let response = request.send().await.map_err(|error| with_tls_remedy(error, to))?;
    let (head, mut stream) = http::Response::<reqwest::Body>::from(response).into_parts();
    let mut reply = Reply { status: head.status, headers: head.headers, body: Vec::new() };
    while let Some(frame) = std::future::poll_fn(|cx| Pin::new(&mut stream).poll_frame(cx)).await {
        match frame.map_err(reqwest::Error::without_url)?.into_data() {
            Ok(data) => reply.body.extend_from_slice(&data),
            Err(frame) => reply.headers.extend(frame.into_trailers().unwrap_or_default()),
        }
        ensure!(reply.body.len() <= MAX_REPLY, "the reply is too large to be OTLP");
    }
    Ok(reply)
}

impl Reply {
    fn header(&self, name: impl reqwest::header::AsHeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    fn is(&self, content_type: &str) -> bool {
        self.header(CONTENT_TYPE).to_ascii_lowercase().starts_with(content_type)
    }

    fn json(&self) -> Option<serde_json::Value> {
        self.is(JSON).then(|| serde_json::from_slice(&self.body).ok())?
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER).trim();
        text.parse().map(Duration::from_secs).ok().or_else(|| {
            httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
        })
    }

    /// The status, with the receiver's own words if it sent a `google.rpc.Status`.
    fn reason(&self) -> String {
        let message = match self.json() {
            Some(json) => json["message"].as_str().map(str::to_owned),
            None if self.is(PROTOBUF) => {
                tonic_types::Status::decode(&*self.body).ok().map(|status| status.message)
            }
            None => None,
        };
        match message.filter(|message| !message.is_empty()) {
            Some(message) => format!("HTTP {}: {}", self.status, line(&message, MAX_MESSAGE_CHARS)),
            None => format!("HTTP {}", self.status),
        }
    }
}

fn http_outcome(reply: &Reply) -> Outcome {
    match reply.status.as_u16() {
        200..=299 => http_acceptance(reply).unwrap_or_else(|| not_otlp(reply)),
        408 | 429 | 502..=504 => Outcome::retry(reply.reason(), reply.retry_after()),
        401 => Outcome::Failed(SendError::Unauthenticated(reply.reason())),
        409 => Outcome::Failed(SendError::OtherAccount(reply.reason())),
        413 => Outcome::TooLarge(reply.reason()),
        // A bare 400 is also how a server answers plain HTTP on its TLS port.
        400 | 422 if reply.is(PROTOBUF) || reply.is(JSON) => Outcome::Invalid(reply.reason()),
        _ => Outcome::hold(reply.reason()),
    }
}

fn http_acceptance(reply: &Reply) -> Option<Outcome> {
    if reply.is(PROTOBUF) {
        return acceptance(&reply.body);
    }
    if reply.is(JSON) && reply.body.is_empty() {
        return acceptance(&[]);
    }
    let json = reply.json().filter(serde_json::Value::is_object)?;
    let partial = &json["partialSuccess"];
    let rejected = &partial["rejectedLogRecords"];
    Some(Outcome::Accepted(Acceptance {
        rejected: rejected.as_u64().or_else(|| rejected.as_str()?.parse().ok()).unwrap_or(0),
        message: line(partial["errorMessage"].as_str().unwrap_or_default(), MAX_MESSAGE_CHARS),
        ..Acceptance::default()
    }))
}

fn acceptance(response: &[u8]) -> Option<Outcome> {
    let partial = ExportLogsServiceResponse::decode(response).ok()?.partial_success;
    let partial = partial.unwrap_or_default();
    Some(Outcome::Accepted(Acceptance {
        rejected: partial.rejected_log_records.try_into().unwrap_or(0),
        message: line(&partial.error_message, MAX_MESSAGE_CHARS),
        ..Acceptance::default()
    }))
}

fn not_otlp(reply: &Reply) -> Outcome {
    Outcome::hold(format!(
        "the answer (HTTP {}) is not OTLP; check the endpoint, the protocol and any proxy",
        reply.status
    ))
}

fn grpc_outcome(reply: &Reply) -> Outcome {
    let Some(status) = tonic::Status::from_header_map(&reply.headers) else {
        return match http_outcome(reply) {
            Outcome::Accepted(_) | Outcome::Invalid(_) => not_otlp(reply),
            outcome => outcome,
        };
    };
    let reason = format!("gRPC {:?}: {}", status.code(), line(status.message(), MAX_MESSAGE_CHARS));
    let retry = status.get_details_retry_info();
    let after = retry.as_ref().and_then(|retry| retry.retry_delay);
    match status.code() {
        Code::Ok => match &reply.body[..] {
            [0, _, _, _, _, response @ ..] => {
                acceptance(response).unwrap_or_else(|| not_otlp(reply))
            }
            // Some servers compress the answer to a compressed request unasked.
            [1, _, _, _, _, gzipped @ ..] => inflate(gzipped)
                .and_then(|body| acceptance(&body))
                .unwrap_or_else(|| not_otlp(reply)),
            _ => not_otlp(reply),
        },
        Code::Unauthenticated => Outcome::Failed(SendError::Unauthenticated(reason)),
        Code::FailedPrecondition => Outcome::Failed(SendError::OtherAccount(reason)),
        Code::InvalidArgument => Outcome::Invalid(reason),
        Code::ResourceExhausted if retry.is_none() => Outcome::TooLarge(reason),
        Code::ResourceExhausted
        | Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Outcome::retry(reason, after),
        _ => Outcome::hold(reason),
    }
}

fn inflate(gzipped: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    flate2::read::GzDecoder::new(gzipped).take(MAX_REPLY as u64).read_to_end(&mut body).ok()?;
    Some(body)
}
