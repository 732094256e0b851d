//! Which credential a call is sent with. The pipeline reads its process's environment, so the test
//! runs itself again as the sender.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use tokenledger_agent::Call;

#[test]
#[ignore = "not a test: the other one runs it as its sender"]
fn send() {
    Call::new("anthropic", "claude-haiku-4-5").input(1).record();
    tokenledger_agent::flush();
}

#[test]
fn the_ledger_gets_its_token_and_not_another_services_key() {
    let ledger = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "send", "--ignored"])
        .env_clear()
        .env("TOKENLEDGER_ENDPOINT", ledger.local_addr().unwrap().to_string())
        .env("TOKENLEDGER_TOKEN", "ours")
        .env("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=CANARY,x-team=blue")
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(ledger.accept().unwrap().0).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    sender.kill().unwrap();
    sender.wait().unwrap();
    assert!(head.contains("authorization: Bearer ours") && head.contains("x-team: blue"), "{head}");
    assert!(!head.contains("CANARY"), "{head}");
}
