//! Puts an answer or a failure on the wire.

use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokenledger_store::Answer;

use super::Arguments;
use super::failure::{Exception, Failure};

/// On an answer that may lack the latest usage.
pub const STALE_HEADER: &str = "x-tokenledger-stale";
pub(super) const ALIVE: &str = "Ok.\n";
const TEXT: &str = "text/plain; charset=UTF-8";

pub(super) fn alive() -> Response {
    ALIVE.into_response()
}

pub(super) fn respond(outcome: Result<Answer, Failure>, arguments: &Arguments) -> Response {
    let is_stale = outcome.as_ref().is_ok_and(|answer| answer.is_stale);
    let (status, content_type, detail, body) = match outcome.map_err(Exception::from) {
        Ok(Answer { format, body, .. }) => {
            (StatusCode::OK, content_type(&format), ("x-clickhouse-format", format), body)
        }
        Err(Exception { status, code, text }) => {
            (status, TEXT, ("x-clickhouse-exception-code", code.to_string()), text.into())
        }
    };
    // A driver that asks for frames expects them around an error's text too.
    let body = if arguments.is_on("compress") { compressed_frames(&body) } else { body };
    let challenge = (status == StatusCode::UNAUTHORIZED).then_some("Basic realm=\"tokenledger\"");
    let mut response = (status, body).into_response();
    for (name, value) in [
        (header::CONTENT_TYPE, Some(content_type)),
        // A name in the ledger must not turn a result into a page.
        (header::X_CONTENT_TYPE_OPTIONS, Some("nosniff")),
        (header::WWW_AUTHENTICATE, challenge),
        (HeaderName::from_static(STALE_HEADER), is_stale.then_some("1")),
        (HeaderName::from_static(detail.0), Some(&detail.1)),
        (HeaderName::from_static("x-clickhouse-query-id"), arguments.get("query_id")),
    ] {
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}

fn content_type(format: &str) -> &'static str {
    let format = format.to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| format.contains(part));
    if has(&["native", "binary", "parquet", "arrow", "orc", "avro", "bson", "msgpack", "proto"])
        || has(&["npy", "wire", "odbc", "buffers", "png"])
    {
        "application/octet-stream"
    } else if has(&["eachrow", "jsonl", "ndjson"]) && !has(&["object"]) {
        "application/x-ndjson; charset=UTF-8"
    } else if has(&["json"]) {
        "application/json; charset=UTF-8"
    } else if has(&["csv"]) {
        "text/csv; charset=UTF-8"
    } else if has(&["tabseparated", "tsv"]) {
        "text/tab-separated-values; charset=UTF-8"
    } else {
        TEXT
    }
}

/// ClickHouse's own framing: a checksum, the method, two lengths and an LZ4 block.
fn compressed_frames(body: &[u8]) -> Vec<u8> {
    const LZ4: u8 = 0x82;
    const HEADER_BYTES: usize = 9;
    let mut frames = Vec::new();
    for plain in body.chunks(1 << 20) {
        let block = lz4_flex::block::compress(plain);
        let lengths = [HEADER_BYTES + block.len(), plain.len()].map(|n| (n as u32).to_le_bytes());
        let frame = [&[LZ4], lengths.as_flattened(), &block].concat();
        frames.extend(cityhash_rs::cityhash_102_128(&frame).rotate_right(64).to_le_bytes());
        frames.extend(frame);
    }
    frames
}
