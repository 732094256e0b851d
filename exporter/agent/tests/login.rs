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

/// The head of the request that the ledger gets. `{port}` in `standard_endpoint` is the ledger's.
fn head_with(standard_endpoint: &str) -> String {
    let ledger = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = ledger.local_addr().unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut sender = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "send", "--ignored"])
        .env_clear()
        // Windows opens no socket without it.
        .envs(std::env::var_os("SystemRoot").map(|folder| ("SystemRoot", folder)))
        .env("TOKENLEDGER_HOME", home.path())
        .env("TOKENLEDGER_ENDPOINT", address.to_string())
        .env("TOKENLEDGER_TOKEN", "ours")
        .env(
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            standard_endpoint.replace("{port}", &address.port().to_string()),
        )
        .env(
            "OTEL_EXPORTER_OTLP_HEADERS",
            "Authorization=CANARY,x-api-key=key,tokenledger-context=run",
        )
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let lines = BufReader::new(ledger.accept().unwrap().0).lines().map(Result::unwrap);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    sender.kill().unwrap();
    sender.wait().unwrap();
    head
}

#[test]
fn the_ledger_gets_its_token_and_not_another_services_key() {
    for (standard_endpoint, is_the_ledger) in [
        ("", false),
        ("http://127.0.0.2:{port}", false),
        ("https://127.0.0.1:{port}", false),
        ("http://127.0.0.1:{port}/", true),
        ("http://localhost:{port}", true),
    ] {
        let head = head_with(standard_endpoint);
        for header in
            ["authorization: Bearer ours", "tokenledger-context: run", "application/x-protobuf"]
        {
            assert!(head.contains(header), "{head}");
        }
        assert!(!head.contains("CANARY"), "{head}");
        assert_eq!(head.contains("x-api-key: key"), is_the_ledger, "{standard_endpoint}: {head}");
    }
}
