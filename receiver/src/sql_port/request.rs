//! Gathers a statement from a request's URL, headers and body.

use std::io::Read;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::multipart::MultipartError;
use axum::extract::{FromRequest, Multipart, Request};
use axum::http::StatusCode;
use bytes::Bytes;
use tokenledger_access::header_text;
use tokenledger_store::{DATABASE, Query};

use super::Arguments;
use super::failure::Failure;

/// For a statement and its parameters together, compressed or not.
pub(super) const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn has_body(request: &Request) -> bool {
    !request.body().is_end_stream()
}

/// The revision of the Native format that the client will read.
pub(super) fn protocol_revision(arguments: &Arguments) -> Result<u64, Failure> {
    let revision = arguments.get("client_protocol_version").map_or(Ok(0), str::parse);
    revision.map_err(|_| Failure::Malformed("client_protocol_version is not a number".into()))
}

pub(super) async fn read(arguments: &Arguments, request: Request) -> Result<Query, Failure> {
    let headers = request.headers();
    let choice = |header, argument| {
        let chosen = [header_text(headers, header), arguments.get(argument).unwrap_or("")];
        chosen.into_iter().find(|value| !value.is_empty()).map(str::to_owned)
    };
    // `default` is what a driver sends when its user named no database.
    if let Some(database) = choice("x-clickhouse-database", "database")
        && ![DATABASE, "default"].contains(&database.as_str())
    {
        return Err(Failure::UnknownDatabase(database));
    }
    if arguments.is_on("decompress") {
        return Err(unsupported_compression("ClickHouse's own framing"));
    }
    let mut query = Query::new("");
    query.is_for_dashboard = header_text(headers, "user-agent").to_lowercase().contains("grafana");
    query.format = choice("x-clickhouse-format", "default_format").unwrap_or(query.format);

    let fields = tokio::time::timeout(BODY_TIMEOUT, body_fields(request)).await;
    let fields = fields.map_err(|_| Failure::TooSlow)??;
    let mut pieces = Vec::new();
    for (name, value) in arguments.0.iter().cloned().chain(fields) {
        match name.strip_prefix("param_") {
            Some(parameter) => query.parameters.push((parameter.to_owned(), value)),
            None if name == "query" => pieces.push(value),
            None => query.settings.push((name, value)),
        }
    }
    query.sql = pieces.join("\n").trim_start_matches('\u{feff}').to_owned();
    Ok(query)
}

/// A form's fields. Any other body is the field `query`.
async fn body_fields(request: Request) -> Result<Vec<(String, String)>, Failure> {
    let [content_type, encoding] = ["content-type", "content-encoding"]
        .map(|name| header_text(request.headers(), name).to_ascii_lowercase());
    let body = match (encoding.as_str(), content_type.starts_with("multipart/form-data")) {
        ("" | "identity", true) => return form_fields(request).await,
        ("" | "identity", false) => bytes(request).await?.into(),
        ("gzip" | "x-gzip", false) => inflate(&bytes(request).await?)?,
        (_, true) => return Err(Failure::Unsupported("a form cannot be compressed".into())),
        (other, false) => return Err(unsupported_compression(other)),
    };
    Ok(vec![("query".into(), text(body)?)])
}

async fn form_fields(request: Request) -> Result<Vec<(String, String)>, Failure> {
    let unreadable = |error: MultipartError| unreadable(error.status(), error.body_text());
    let form = Multipart::from_request(request, &()).await;
    let mut form = form.map_err(|error| Failure::Malformed(error.body_text()))?;
    let mut fields = Vec::new();
    while let Some(field) = form.next_field().await.map_err(unreadable)? {
        let name = field.name().unwrap_or_default().to_owned();
        if name != "query" && !name.starts_with("param_") {
            return Err(Failure::Unsupported(format!(
                "external data (`{name}`) is not supported; pass values as parameters"
            )));
        }
        fields.push((name, text(field.bytes().await.map_err(unreadable)?.into())?));
    }
    Ok(fields)
}

async fn bytes(request: Request) -> Result<Bytes, Failure> {
    let body = Bytes::from_request(request, &()).await;
    body.map_err(|error| unreadable(error.status(), error.body_text()))
}

fn inflate(body: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut inflated = Vec::new();
    flate2::bufread::MultiGzDecoder::new(body)
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut inflated)
        .map_err(|error| Failure::Malformed(format!("the body is not valid gzip: {error}")))?;
    if inflated.len() > MAX_BODY_BYTES {
        return Err(Failure::TooLarge(MAX_BODY_BYTES));
    }
    Ok(inflated)
}

fn text(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|_| {
        Failure::Malformed("the body is not UTF-8 text, and the ledger takes no data here".into())
    })
}

fn unreadable(status: StatusCode, cause: String) -> Failure {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => Failure::TooLarge(MAX_BODY_BYTES),
        _ => Failure::Malformed(cause),
    }
}

fn unsupported_compression(method: &str) -> Failure {
    Failure::Unsupported(format!("a request may be compressed with gzip, but not with {method}"))
}
