//! Bodies that are past the receiver's limits.

use prost::Message;
use serde_json::json;
use tokenledger_proto::otlp::{self, LogRecord, attribute, export_request};

use super::Server;
use super::otlp::{JSON, PROTOBUF, gzip, logs_request};

pub struct Flood {
    pub name: &'static str,
    content_type: &'static str,
    gzipped: Vec<u8>,
    status: u16,
    /// Part of what the receiver must say.
    message: &'static str,
}

impl Flood {
    pub fn all() -> Vec<Self> {
        let flood = |name, content_type, gzipped, status, message| Self {
            name,
            content_type,
            gzipped,
            status,
            message,
        };
        let request = |resource, records| gzip(&export_request(resource, records).encode_to_vec());
        let nested = logs_request(json!({}), &[json!("NEST")])
            .to_string()
            .replace("\"NEST\"", &"[".repeat(1 << 20));
        let long_name = otlp::resource_attributes(&"m".repeat(256));
        vec![
            flood("1 GiB of zeros", PROTOBUF, gzip(&vec![0; 1 << 20]).repeat(1024), 413, "bytes"),
            flood("A million brackets", JSON, gzip(nested.as_bytes()), 400, "nested"),
            flood(
                "A million empty records",
                PROTOBUF,
                request(Vec::new(), vec![LogRecord::default(); 1000]).repeat(1000),
                413,
                "250000 records",
            ),
            flood(
                "Small records that make large rows",
                PROTOBUF,
                request(long_name, (0..1000).map(|id| call(id, 0)).collect()).repeat(200),
                413,
                "MiB of rows",
            ),
            flood(
                "120,000 distinct values",
                PROTOBUF,
                request(Vec::new(), (0..12_000).map(|id| call(id, 10)).collect()),
                413,
                "distinct",
            ),
        ]
    }

    #[track_caller]
    pub fn is_refused_by(&self, server: &Server) {
        let post = server.post("logs", self.content_type).header("content-encoding", "gzip");
        let response = post.body(self.gzipped.clone()).send().unwrap();
        let (status, reply) = (response.status(), response.text().unwrap());
        assert!(status == self.status && reply.contains(self.message), "{}: {reply}", self.name);
    }
}

fn call(id: usize, distinct_values: usize) -> LogRecord {
    let mut attributes = vec![
        attribute("request_id", format!("{id}").as_str().into()),
        attribute("input_tokens", tokenledger_proto::Value::Int(1)),
    ];
    attributes.extend((0..distinct_values).map(|key| {
        attribute(&format!("tokenledger.attr.k{key}"), format!("{id}-{key}").as_str().into())
    }));
    LogRecord { event_name: "claude_code.api_request".into(), attributes, ..LogRecord::default() }
}
