//! The receiver's own TLS, with a certificate from a private authority.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::Certificate;

use crate::support::access::{status, words};
use crate::support::{SQL_PASSWORD, Sandbox, eventually, fail, http_client, succeed};

/// Writes a certificate that is good only for `localhost`, and returns its new authority's.
fn certify(sandbox: &Sandbox) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let server = CertificateParams::new(["localhost".into()]).unwrap();
    let pem = server.signed_by(&key, &authority).unwrap().pem();
    sandbox.write("cert.pem", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    sandbox.write("key.pem", key.serialize_pem());
    authority.pem()
}

#[test]
fn every_listener_speaks_tls_and_the_receivers_own_commands_still_work() {
    let owner = Sandbox::new();
    let authority = certify(&owner);
    let swapped = fail(&mut owner.command(&words("serve --tls-cert key.pem --tls-key cert.pem")));
    assert!(swapped.contains("key.pem holds no PEM certificate"), "{swapped}");
    owner.make_request("local");
    let up = words("up --require-token --tls-cert cert.pem --tls-key key.pem");
    let server = owner.start(&mut owner.command(&up));
    let usage = || owner.run(&["query", "SELECT request_id, workspace FROM usage ORDER BY 1"]);
    eventually("the import", || (usage() == "local\tdefault\n").then_some(()));

    let url = |port| server.url(port).replace("http://127.0.0.1", "https://localhost");
    let trusting = |authority: &str| {
        let root = Certificate::from_pem(authority.as_bytes()).unwrap();
        http_client().tls_certs_only([root]).build().unwrap()
    };
    let client = trusting(&authority);
    let select = client.post(url("sql")).basic_auth("reader", Some(SQL_PASSWORD)).body("SELECT 7");
    assert_eq!(select.send().unwrap().text().unwrap(), "7\n");
    for port in ["http", "grpc"] {
        assert_eq!(status(client.post(format!("{}/v1/logs", url(port)))), 401);
    }
    for port in ["http", "grpc", "sql"] {
        let plain = server.client.get(server.url(port)).send().unwrap();
        assert!(plain.status() == 426 && plain.text().unwrap().contains("https://"));
    }

    owner.say("workspace create home");
    let machine = Sandbox::new();
    let (roots, code) = (machine.write("roots.pem", &authority), owner.say("machine invite"));
    let login = ["login", &url("http"), "--code", &code];
    let strangers = machine.write("strangers.pem", certify(&machine));
    assert!(fail(machine.command(&login).env("SSL_CERT_FILE", strangers)).contains("certificate"));
    succeed(machine.command(&login).env("SSL_CERT_FILE", &roots));
    for protocol in ["http", "grpc"] {
        machine.make_request(protocol);
        succeed(machine.command(&["export", "--protocol", protocol]).env("SSL_CERT_FILE", &roots));
    }
    assert_eq!(usage(), "grpc\thome\nhttp\thome\nlocal\tdefault\n");

    let renewed = trusting(&certify(&owner));
    assert_eq!(status(renewed.get(format!("{}/healthz", url("http")))), 200);
    server.stop();
}
