//! The bodies of OTLP replies. The three signals' replies have the same shape.

use prost::Message;
use serde_json::json;

use super::{Encoding, Signal};

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = 1)]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(uint64, tag = 1)]
    rejected: u64,
    #[prost(string, tag = 2)]
    error_message: String,
}

/// A success, which is partial if any record was rejected. A message alone is a warning.
pub fn success(
    signal: Signal,
    encoding: Encoding,
    rejected: u64,
    error_message: String,
) -> Vec<u8> {
    let is_whole = rejected == 0 && error_message.is_empty();
    match encoding {
        Encoding::Protobuf => Response {
            partial_success: (!is_whole).then_some(PartialSuccess { rejected, error_message }),
        }
        .encode_to_vec(),
        Encoding::Json if is_whole => b"{}".to_vec(),
        Encoding::Json => {
            let count = match signal {
                Signal::Logs => "rejectedLogRecords",
                Signal::Metrics => "rejectedDataPoints",
                Signal::Traces => "rejectedSpans",
            };
            json!({"partialSuccess": {count: rejected.to_string(), "errorMessage": error_message}})
                .to_string()
                .into_bytes()
        }
    }
}

/// A `google.rpc.Status`.
pub fn failure(encoding: Encoding, code: tonic::Code, message: String) -> Vec<u8> {
    match encoding {
        Encoding::Protobuf => {
            tonic_types::Status { code: code.into(), message, details: Vec::new() }.encode_to_vec()
        }
        Encoding::Json => {
            json!({"code": i32::from(code), "message": message}).to_string().into_bytes()
        }
    }
}
