//! OTLP/HTTP.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::{IntoResponse, Response};
use tokenledger_access::Denied;
use tokenledger_ingest::otlp::{Encoding, Signal, reply};

use super::{RETRY_AFTER_SECONDS, Transport, export_headers, header_text, is_gzip};
use crate::ingest::{Export, Refusal};
use crate::monitor::RequestStats;

pub(super) async fn export(
    transport: Arc<Transport>,
    signal: Signal,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let mut stats = RequestStats::new(signal, "http");
    let outcome = accept(&transport, signal, &head, body, &mut stats).await;
    transport.monitor.record(stats, outcome.as_ref().err());
    outcome.unwrap_or_else(|refusal| refuse(&head.headers, &refusal))
}

async fn accept(
    transport: &Transport,
    signal: Signal,
    head: &Parts,
    mut body: Body,
    stats: &mut RequestStats,
) -> Result<Response, Refusal> {
    let (sender, accounts) = transport.admit(head, &mut body, stats).await?;
    let encoding = encoding(&head.headers).ok_or(Refusal::Unsupported(
        "Content-Type must be application/x-protobuf or application/json",
    ))?;
    let gzipped = is_gzip(header_text(&head.headers, "content-encoding"))?;
    let (body, _memory) = transport.bodies.read(body, 0).await?;
    stats.bytes = body.len();
    let headers = export_headers(&head.headers);
    stats.tally = transport
        .ingest
        .export(Export { sender, accounts, headers, signal, encoding, gzipped, body })
        .await?;
    let tally = &stats.tally;
    let reply = reply::success(signal, encoding, tally.rejected, tally.message());
    Ok((content_type(encoding), transport.ledger_header(), reply).into_response())
}

pub(super) fn refuse(headers: &HeaderMap, refusal: &Refusal) -> Response {
    let encoding = encoding(headers).unwrap_or(Encoding::Json);
    let (status, code) = refusal.codes();
    let mut response =
        (status, content_type(encoding), reply::failure(encoding, code, refusal.to_string()))
            .into_response();
    let extra = match refusal {
        Refusal::Unavailable(_) => Some((header::RETRY_AFTER, RETRY_AFTER_SECONDS.into())),
        Refusal::Denied(Denied::Unauthenticated(_)) => {
            Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
        }
        Refusal::WrongMethod => Some((header::ALLOW, HeaderValue::from_static("POST"))),
        _ => None,
    };
    response.headers_mut().extend(extra);
    response
}

fn encoding(headers: &HeaderMap) -> Option<Encoding> {
    match header_text(headers, "content-type")
        .split(';')
        .next()?
        .trim()
        .to_ascii_lowercase()
        .as_str()
    {
        "application/x-protobuf" | "application/protobuf" => Some(Encoding::Protobuf),
        "application/json" => Some(Encoding::Json),
        _ => None,
    }
}

fn content_type(encoding: Encoding) -> [(header::HeaderName, &'static str); 1] {
    let media_type = match encoding {
        Encoding::Protobuf => "application/x-protobuf",
        Encoding::Json => "application/json",
    };
    [(header::CONTENT_TYPE, media_type)]
}
