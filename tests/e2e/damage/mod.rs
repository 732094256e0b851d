//! A damaged, copied or vanished ledger is noticed, and mended.

mod definitions;
pub mod harm;
mod parts;
mod vanishing;
mod waiting;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use prost::Message;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;
use tokenledger_proto::Record;
use tokenledger_proto::otlp::{export_request, resource_attributes, to_log_record};
use tokenledger_proto::records::Request;

use crate::support::otlp::{PROTOBUF, time};
use crate::support::{Sandbox, Server, succeed};

const REQUESTS: &str = "SELECT count() FROM usage";
const MARKS: &str = "SELECT count() FROM ledger_marks";

/// Uploads `count` requests with time-ordered ids, and gives the reply's status.
fn upload(server: &Server, count: usize) -> u16 {
    let at = time("2026-08-12T09:00:00Z");
    let request = |_| {
        let uuid = (at.as_millisecond() as u128) << 80 | 7 << 76 | 0b10 << 62;
        let uuid = (uuid | fastrand::u128(..1 << 62)).to_be_bytes();
        to_log_record(&Request {
            request_id: format!("req_011{}", bs58::encode(uuid).into_string()),
            session_id: "s".into(),
            input_tokens: 7,
            ..Request::at(at)
        })
    };
    let body = export_request(resource_attributes("laptop"), (0..count).map(request).collect());
    status(server.post("logs", PROTOBUF).body(body.encode_to_vec()))
}

/// 0 for no reply. A receiver that opens another ledger closes its idle connections, and a request
/// may just have been put on one.
fn status(request: RequestBuilder) -> u16 {
    request.send().map_or(0, |reply| reply.status().as_u16())
}

/// A stopped ledger of 1,000 requests in one part.
fn filled() -> Sandbox {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    assert_eq!(upload(&server, 1000), 200);
    server.stop();
    sandbox
}

fn data(sandbox: &Sandbox) -> PathBuf {
    sandbox.path("tokenledger/data")
}

fn engine_folder(sandbox: &Sandbox) -> PathBuf {
    data(sandbox).join("ledger/clickhouse")
}

fn copy(flags: &str, from: &Path, to: &Path) {
    succeed(Command::new("cp").arg(flags).arg(from).arg(to));
}

/// What a command that opens the ledger finds in it.
#[derive(Debug)]
struct Opening {
    requests: u64,
    marks: u64,
    said: String,
}

#[track_caller]
fn open(sandbox: &Sandbox) -> Opening {
    let sql = format!("SELECT ({REQUESTS}), ({MARKS})");
    let Output { status, stdout, stderr } = sandbox.command(&["query", &sql]).output().unwrap();
    let (counts, said) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert!(status.success(), "{said}");
    let (requests, marks) = counts.trim().split_once('\t').unwrap();
    Opening { requests: requests.parse().unwrap(), marks: marks.parse().unwrap(), said }
}

/// Whether `command` succeeds, and what it finds about the ledger, as lines of `level detail`.
#[track_caller]
fn examine(sandbox: &Sandbox, command: &[&str]) -> (bool, String) {
    let output = sandbox.command(command).args(["--offline", "--json"]).output().unwrap();
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let line = |found: &Value| {
        let text = |field| found[field].as_str().unwrap_or_default();
        format!("{} {} -> {}\n", text("level"), text("detail"), text("remedy"))
    };
    let its = findings.iter().filter(|found| found["check"] == "Ledger");
    (output.status.success(), its.map(line).collect())
}

fn readiness(server: &Server) -> u16 {
    status(server.client.get(server.url("http") + "/readyz"))
}

/// Every file below `folder`, with its size.
fn listing(folder: &Path) -> Vec<(PathBuf, u64)> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().to_owned(), file.metadata().unwrap().len())).collect()
}
