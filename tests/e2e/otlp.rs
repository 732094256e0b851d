//! The receiver as an OTLP server.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;
use serde_json::{Value, json};
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{export_request, to_log_record};
use tokenledger_proto::records::Request;

use crate::support::otlp::{JSON, PROTOBUF, claude_event, gzip, logs_request, time};
use crate::support::{Sandbox, Server, http_client};

const MIB: usize = 1 << 20;

fn api_request(id: &str, input: Value) -> Value {
    let values = json!({"request_id": id, "model": "claude-opus-5", "input_tokens": input, "output_tokens": 1});
    claude_event("api_request", time("2026-08-12T09:00:00Z"), values)
}

fn protobuf_request(id: &str) -> Vec<u8> {
    let request = Request {
        request_id: id.into(),
        input_tokens: 1,
        ..Request::at(time("2026-08-12T09:00:00Z"))
    };
    export_request(Vec::new(), vec![to_log_record(&request)]).encode_to_vec()
}

fn serve_with_small_limit(sandbox: &Sandbox) -> Server {
    sandbox.start(sandbox.command(&["serve"]).env("TOKENLEDGER_MAX_REQUEST_MIB", "1"))
}

#[test]
fn http_follows_the_protocol() {
    let sandbox = Sandbox::new();
    let server = serve_with_small_limit(&sandbox);
    for path in ["healthz", "readyz"] {
        assert_eq!(
            server.client.get(format!("{}/{path}", server.url("http"))).send().unwrap().status(),
            200
        );
    }

    for signal in ["logs", "metrics", "traces"] {
        let response =
            server.post(signal, "Application/JSON; charset=utf-8").body("{}").send().unwrap();
        assert_eq!(response.headers()["content-type"], JSON);
        assert_eq!(response.text().unwrap(), "{}");
        let response = server.post(signal, PROTOBUF).send().unwrap();
        assert_eq!((response.status().as_u16(), response.content_length()), (200, Some(0)));
    }

    let body =
        logs_request(json!({}), &[api_request("two-members", json!(1))]).to_string().into_bytes();
    let members = [gzip(&body[..40]), gzip(&body[40..])].concat();
    assert_eq!(
        server
            .post("logs", JSON)
            .header("content-encoding", "gzip")
            .body(members)
            .send()
            .unwrap()
            .status(),
        200
    );

    let mut bad_text = protobuf_request("bad-text-X");
    let at = bad_text.iter().position(|byte| *byte == b'X').unwrap();
    bad_text[at] = 0xff;
    assert_eq!(
        server.post("logs", PROTOBUF).body(bad_text).send().unwrap().bytes().unwrap().len(),
        0
    );

    let post = || server.post("logs", JSON);
    for (request, status, message) in [
        (post().body("{"), 400, "not valid JSON"),
        (post().header("content-encoding", "gzip").body("{}"), 400, "not valid gzip"),
        (post().header("content-encoding", "br").body("{}"), 415, "gzip"),
        (server.post("logs", "text/plain").body("{}"), 415, "Content-Type"),
        (post().body(vec![b' '; 2 * MIB]), 413, "limit"),
        (post().header("content-encoding", "gzip").body(gzip(&vec![b' '; 2 * MIB])), 413, "limit"),
        (post().header("origin", "https://example.com").body("{}"), 403, "web pages"),
        (post().header("origin", "null").body("{}"), 403, "web pages"),
        (
            post()
                .header("origin", "http://rebound.test")
                .header("host", "rebound.test")
                .body("{}"),
            403,
            "web pages",
        ),
        (server.post("profiles", JSON).body("{}"), 404, "/v1/logs"),
        (server.client.get(format!("{}/v1/logs", server.url("http"))), 405, "POST"),
    ] {
        let response = request.send().unwrap();
        assert_eq!(response.status(), status, "{message}");
        let reply: Value = response.json().unwrap();
        assert!(reply["message"].as_str().unwrap().contains(message), "{reply}");
    }
    let response = server.post("logs", PROTOBUF).body("\x0a\x7f").send().unwrap();
    assert_eq!(
        (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
        (400, PROTOBUF)
    );
    assert!(response.text().unwrap().contains("not valid protobuf"));

    let mut far_ahead = api_request("far-ahead", json!(1));
    far_ahead["timeUnixNano"] = "9000000000000000000".into();
    let mixed = [
        api_request("before", json!("7")),
        api_request("negative", json!(-1)),
        api_request("absurd", json!(4_000_000_000u64)),
        far_ahead,
        json!({"attributes": 5}),
        api_request("after", json!(7.0)),
    ];
    let reply = server.send_json("logs", &logs_request(json!({}), &mixed));
    assert_eq!(reply["partialSuccess"]["rejectedLogRecords"], "4");
    assert!(reply["partialSuccess"]["errorMessage"].as_str().unwrap().contains("input_tokens"));
    assert_eq!(
        server.text("SELECT request_id, input_tokens FROM usage ORDER BY 1"),
        "after 7\nbad-text-\u{fffd} 1\nbefore 7\ntwo-members 1"
    );
}

#[test]
fn grpc_follows_the_protocol() {
    let sandbox = Sandbox::new();
    let server = serve_with_small_limit(&sandbox);
    let client = http_client().http2_prior_knowledge().build().unwrap();
    // A refusal's status comes in the headers, a success's in the trailers.
    let call = |service: &str, compressed: bool, message: Vec<u8>| {
        let framed =
            [&[u8::from(compressed)][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let url = format!("{}/opentelemetry.proto.collector.{service}/Export", server.url("grpc"));
        let request = client
            .post(url)
            .header("content-type", "application/grpc")
            .header("grpc-encoding", "gzip");
        let response = request.body(framed).send().unwrap();
        match response.headers().get("grpc-status") {
            Some(status) => Err(status.to_str().unwrap().parse::<u8>().unwrap()),
            None => Ok(ExportLogsServiceResponse::decode(&response.bytes().unwrap()[5..])
                .unwrap()
                .partial_success),
        }
    };
    let logs = "logs.v1.LogsService";

    assert_eq!(call(logs, false, protobuf_request("plain")), Ok(None));
    assert_eq!(call(logs, true, gzip(&protobuf_request("gzipped"))), Ok(None));
    assert_eq!(call("metrics.v1.MetricsService", false, Vec::new()), Ok(None));
    assert_eq!(call("trace.v1.TraceService", false, Vec::new()), Ok(None));
    let partial = call(logs, false, protobuf_request("")).unwrap().unwrap();
    assert_eq!(
        (partial.rejected_log_records, partial.error_message.as_str()),
        (1, "request_id is missing")
    );

    let (invalid_argument, resource_exhausted, unimplemented) = (3, 8, 12);
    assert_eq!(call(logs, false, vec![0x0a, 0x7f]), Err(invalid_argument));
    assert_eq!(call(logs, false, vec![0; 2 * MIB]), Err(resource_exhausted));
    assert_eq!(call(logs, true, gzip(&vec![0; 2 * MIB])), Err(resource_exhausted));
    assert_eq!(call("profiles.v1.ProfilesService", false, Vec::new()), Err(unimplemented));
    assert_eq!(server.text("SELECT request_id FROM usage ORDER BY 1"), "gzipped\nplain");
}
