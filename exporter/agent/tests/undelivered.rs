//! What stays on disk. The pipeline reads its process's environment, so the test runs itself again
//! as the sender.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};

use tokenledger_agent::{Call, Context};
use tokenledger_files::journal;
use tokenledger_proto::undelivered::{Line, Scalar, token_id};

#[test]
#[ignore = "not a test: the other one runs it as its sender"]
fn send() {
    let call = || Call::new("anthropic", "claude-haiku-4-5").input(7).record();
    Context::current().attr("repo", "/home/CANARY/shop").in_scope(call);
    if std::env::var_os("FLUSH").is_some() {
        assert!(tokenledger_agent::flush());
    }
}

fn left_by(home: &Path, endpoint: &str, more: &[(&str, &str)]) -> String {
    let status = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "send", "--ignored"])
        .env_clear()
        // Windows opens no socket without it.
        .envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)))
        .env("TOKENLEDGER_HOME", home)
        .env("TOKENLEDGER_ENDPOINT", endpoint)
        .env("TOKENLEDGER_TOKEN", "CANARY")
        .env("OTEL_RESOURCE_ATTRIBUTES", "team=a,api_key=CANARY")
        .envs(more.iter().copied())
        .stdout(Stdio::null())
        .status();
    assert!(status.unwrap().success());
    let files = journal::files(&home.join("state/exporter/undelivered")).unwrap();
    files.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

#[test]
fn a_call_is_on_disk_until_it_is_delivered() {
    let (home, ledger) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = ledger.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut sender = ledger.accept().unwrap().0;
        sender.read_exact(&mut [0]).unwrap();
        sender.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
        let _ = sender.read_to_end(&mut Vec::new());
    });
    assert_eq!(left_by(home.path(), &address, &[("FLUSH", "1")]), "");

    let text = left_by(home.path(), &format!("http://me:CANARY@{address}"), &[]);
    assert!(!text.contains("CANARY"), "{text}");
    let Line { to, resource, records, .. } = serde_json::from_str(&text).unwrap();
    assert_eq!(
        (to.endpoint, to.token_id),
        (format!("http://{address}/v1/logs"), token_id("CANARY"))
    );
    assert_eq!(Vec::from_iter(resource.keys()), ["team"]);
    assert_eq!(records[0].attributes["gen_ai.usage.input_tokens"], Scalar::Int(7));
}
