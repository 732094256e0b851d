//! The certificate that a receiver makes itself. `--tls-name` asks for one on loopback too.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use jiff::Timestamp;
use serde_json::json;

use crate::support::access::{status, telemetry, words};
use crate::support::{Sandbox, Server, fail, read_json, succeed};

const CERTIFICATE: &str = "tokenledger/state/tls/certificate.pem";

fn start(first: &Sandbox, command: &str) -> Server {
    first.start(first.command(&words(command)).args(["--tls-name", "localhost"]))
}

/// The command that `machine invite` says to run.
fn invitation(first: &Sandbox) -> String {
    let said = first.remarks("machine invite");
    let line = said.lines().find_map(|line| line.trim().strip_prefix("tokenledger "));
    line.unwrap().to_owned()
}

#[test]
fn a_person_who_adds_a_machine_has_one_account_and_one_history() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    for (machine, name) in [(&first, "laptop"), (&second, "box")] {
        machine.write("tokenledger/config.toml", format!("machine = '{name}'"));
        machine.sign_in("claude", "me");
        machine.begin("claude", name, "/work/shop").request(name, Timestamp::now(), 1);
        machine.say("up --once");
    }
    let server = start(&first, "up");
    second.say(&invitation(&first));
    second.begin("claude", "later", "/work/shop").request("grpc", Timestamp::now(), 1);
    second.say("export --protocol grpc");
    first.begin("claude", "again", "/work/shop").request("again", Timestamp::now(), 1);
    server.wait_for(
        "SELECT request_id, machine FROM usage ORDER BY 1",
        "again laptop\nbox box\ngrpc box\nlaptop laptop",
    );
    server.wait_for(
        "SELECT uniqExact(workspace), uniqExact(account), countIf(account = '') FROM usage",
        "1 1 0",
    );
}

#[test]
fn only_the_receivers_own_machine_needs_no_token() {
    let first = Sandbox::new();
    let send = |server: &Server| {
        server.post("logs", "application/json").body(telemetry("a", json!({})).to_string())
    };
    let server = start(&first, "serve");
    assert_eq!(status(send(&server)), 200);
    assert_eq!(status(send(&server).header("X-Forwarded-For", "192.0.2.1")), 401);
    let root = reqwest::Certificate::from_pem(&fs::read(first.path(CERTIFICATE)).unwrap());
    let client = crate::support::http_client().tls_certs_only(root).build().unwrap();
    let url = server.url("http").replace("http:", "https:");
    assert_eq!(status(client.post(format!("{url}/v1/logs")).json(&json!({}))), 401);
    server.stop();
    assert_eq!(status(send(&start(&first, "serve --require-token"))), 401);
}

#[test]
fn a_machine_trusts_exactly_the_certificate_of_its_invitation() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let server = start(&first, "serve");
    let key = fs::metadata(first.path("tokenledger/state/tls/key.pem")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
    let login = invitation(&first);
    let (bare, _) = login.split_once(".tls").unwrap();
    let refusal = |line: &str| fail(&mut second.command(&words(line)));
    assert!(refusal(bare).contains("made its own certificate"));
    assert!(refusal(&format!("{bare}.tls1.{}", "0".repeat(32))).contains("nothing was sent"));
    assert!(refusal(&login[..login.len() - 1]).contains("cut short"));
    // None of those used the invitation up.
    second.say(&login);

    let again = format!("serve --http {}", server.url("http").trim_start_matches("http://"));
    server.stop();
    let server = start(&first, &again);
    second.make_request("a");
    second.say("export");
    server.stop();

    fs::remove_file(first.path(CERTIFICATE)).unwrap();
    let server = start(&first, &again);
    second.make_request("b");
    assert!(refusal("export").contains("not the certificate that this machine logged in with"));
    second.say(&invitation(&first));
    second.say("export");
    assert_eq!(server.text("SELECT count() FROM usage"), "2");
}

#[test]
fn setup_adds_the_certificate_to_those_that_the_user_trusts() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let _server = start(&first, "serve");
    second.say(&invitation(&first));
    let company = || rcgen::generate_simple_self_signed(["company".into()]).unwrap().cert.pem();
    let (old, renewed) = (company(), company());
    let before = json!({"env": {"NODE_EXTRA_CA_CERTS": second.write("company.pem", &old)}});
    let settings = second.write("claude/settings.json", before.to_string());
    second.say("setup");
    second.say("setup");
    let env = read_json(&settings)["env"].clone();
    let trusted = || fs::read_to_string(env["NODE_EXTRA_CA_CERTS"].as_str().unwrap()).unwrap();
    let receivers = fs::read_to_string(first.path(CERTIFICATE)).unwrap();
    assert!(trusted().contains(&old) && trusted().contains(&receivers), "{}", trusted());

    second.write("company.pem", &renewed);
    succeed(&mut second.command(&["otel-headers", &second.credential("endpoint")]));
    assert!(trusted().contains(&renewed) && !trusted().contains(&old));

    fs::remove_file(env["NODE_EXTRA_CA_CERTS"].as_str().unwrap()).unwrap();
    let doctor = second.command(&["doctor"]).output().unwrap();
    assert!(String::from_utf8_lossy(&doctor.stdout).contains("lacks the receiver's certificate"));
    second.say("setup --remove");
    assert_eq!(read_json(&settings), before);
}
