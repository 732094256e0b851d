//! OTLP/gRPC. A unary call is one length-prefixed message, so it shares the HTTP transport's
//! limits and decoder; tonic's own would answer an oversized message with a code that is retried.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use tokenledger_ingest::otlp::{Encoding, Signal, reply};
use tonic::Status;
use tonic_types::{ErrorDetails, StatusExt};

use super::{RETRY_AFTER_SECONDS, Transport, export_headers, header_text, is_gzip};
use crate::ingest::{Export, Refusal};
use crate::monitor::RequestStats;

/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;
const REPLY_HEADERS: [(&str, &str); 2] =
    [("content-type", "application/grpc"), ("grpc-accept-encoding", "gzip,identity")];

pub(super) fn is_grpc(headers: &HeaderMap) -> bool {
    matches!(header_text(headers, "content-type"), "application/grpc" | "application/grpc+proto")
}

pub(super) async fn export(
    transport: Arc<Transport>,
    signal: Signal,
    request: Request,
) -> Response {
    if !is_grpc(request.headers()) {
        return super::http::refuse(
            request.headers(),
            &Refusal::Unsupported("Content-Type must be application/grpc"),
        );
    }
    let mut stats = RequestStats::new(signal, "grpc");
    let outcome = accept(&transport, signal, request, &mut stats).await;
    transport.monitor.record(stats, outcome.as_ref().err());
    outcome.unwrap_or_else(|refusal| refuse(&refusal))
}

async fn accept(
    transport: &Transport,
    signal: Signal,
    request: Request,
    stats: &mut RequestStats,
) -> Result<Response, Refusal> {
    let (head, mut body) = request.into_parts();
    let (sender, accounts) = transport.admit(&head, &mut body, stats).await?;
    let headers = export_headers(&head.headers);
    let may_be_gzipped = is_gzip(header_text(&head.headers, "grpc-encoding"))?;
    let (framed, _memory) = transport.bodies.read(body, PREFIX_BYTES).await?;
    stats.bytes = framed.len();
    let gzipped = match framed.split_first_chunk::<PREFIX_BYTES>() {
        Some(([flag, length @ ..], message))
            if u32::from_be_bytes(*length) as usize == message.len()
                && *flag <= u8::from(may_be_gzipped) =>
        {
            *flag == 1
        }
        _ => return Err(Refusal::Malformed("it is not exactly one gRPC message".into())),
    };
    let export = Export {
        sender,
        accounts,
        headers,
        signal,
        encoding: Encoding::Protobuf,
        gzipped,
        body: framed.slice(PREFIX_BYTES..),
    };
    stats.tally = transport.ingest.export(export).await?;

    let tally = &stats.tally;
    let message = reply::success(signal, Encoding::Protobuf, tally.rejected, tally.message());
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let trailers = HeaderMap::from_iter([(
        HeaderName::from_static("grpc-status"),
        HeaderValue::from_static("0"),
    )]);
    let body =
        Full::new(Bytes::from(framed)).with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
    Ok((REPLY_HEADERS, transport.ledger_header(), Body::new(body)).into_response())
}

pub(super) fn refuse(refusal: &Refusal) -> Response {
    let (_, code) = refusal.codes();
    let status = match refusal {
        Refusal::Unavailable(_) => {
            let retry =
                ErrorDetails::with_retry_info(Some(Duration::from_secs(RETRY_AFTER_SECONDS)));
            Status::with_error_details(code, refusal.to_string(), retry)
        }
        _ => Status::new(code, refusal.to_string()),
    };
    (REPLY_HEADERS, status.into_http::<Body>()).into_response()
}
