//! Corporate networks: private authorities, client certificates and proxies.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::support::{Sandbox, fail, succeed};

/// This machine, but by a name that the exporter does not keep from a proxy.
const HOST: &str = "0.0.0.0";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn issue(authority: &Authority, expiry_year: i32) -> (rcgen::Certificate, KeyPair) {
    let (mut params, key) =
        (CertificateParams::new([HOST.into()]).unwrap(), KeyPair::generate().unwrap());
    params.not_after = rcgen::date_time_ymd(expiry_year, 1, 1);
    (params.signed_by(&key, authority).unwrap(), key)
}

/// Calls `serve` for each connection to the returned port.
fn listen<F: Future<Output: Send> + Send + 'static>(
    runtime: &Runtime,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> u16 {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client));
        }
    });
    port
}

/// Ends TLS in front of `receiver`, for clients with a certificate from `authority`.
fn gateway(runtime: &Runtime, authority: &Authority, expiry_year: i32, receiver: &str) -> u16 {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let (certificate, key) = issue(authority, expiry_year);
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![certificate.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let receiver = receiver.trim_start_matches("http://").to_owned();
    listen(runtime, move |client| {
        let (handshake, receiver) = (acceptor.accept(client).into_fallible(), receiver.clone());
        async move {
            match handshake.await {
                Ok(mut client) => {
                    copy_bidirectional(&mut client, &mut TcpStream::connect(receiver).await?)
                        .await?;
                    Ok(())
                }
                // Closing at once would reset the connection before the alert is read.
                Err((_, mut raw)) => {
                    tokio::io::copy(&mut raw, &mut tokio::io::sink()).await.map(drop)
                }
            }
        }
    })
}

/// Tunnels to `port` for the user `me`, and notes that it did. How often is up to the client's
/// pool, which opens another connection whenever it has not yet got the last one back.
fn proxy(runtime: &Runtime, port: u16, was_used: Arc<AtomicBool>) -> u16 {
    listen(runtime, move |client| {
        let was_used = Arc::clone(&was_used);
        async move {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > "\r\n".len() {}
            if !head.starts_with(&format!("CONNECT {HOST}:{port} ")) || !head.contains("bWU6cHc=") {
                return client.write_all(b"HTTP/1.1 407 Who are you\r\n\r\n").await;
            }
            was_used.store(true, Ordering::Relaxed);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
            copy_bidirectional(&mut client, &mut server).await.map(drop)
        }
    })
}

#[test]
fn exports_pass_a_private_authority_a_client_check_and_a_proxy() {
    let (runtime, receiver, machine) = (Runtime::new().unwrap(), Sandbox::new(), Sandbox::new());
    let (server, ours) = (receiver.serve(), authority());
    let port = gateway(&runtime, &ours, 2999, &server.url("http"));
    let expired = gateway(&runtime, &ours, 2001, &server.url("http"));
    let (certificate, key) = issue(&ours, 2999);
    machine.write("system.pem", authority().pem());
    machine.write("ca.pem", format!("\u{feff}{}", ours.pem().replace('\n', "\r\n")));
    machine.write("ca.der", ours.der());
    machine.write("client.pem", certificate.pem().trim_end());
    machine.write("client.key", key.serialize_pem());
    let export = |host: &str, port: u16, variables: &[(&str, &str)]| {
        let mut command =
            machine.command(&["export", "--endpoint", &format!("https://{host}:{port}")]);
        command.env("SSL_CERT_FILE", "system.pem").envs(variables.iter().copied());
        command
    };
    let trust = [("TOKENLEDGER_CA_CERT", "ca.pem")];
    let identify = [
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.key"),
    ];
    let both = [&trust[..], &identify].concat();

    machine.make_request("a");
    let plain = server.url("http").rsplit(':').next().unwrap().parse().unwrap();
    for (mut command, remedy) in [
        (export(HOST, port, &[]), "set ca_cert"),
        (export(HOST, port, &[("TOKENLEDGER_CA_CERT", "ca.der")]), "ca.der holds no PEM"),
        (export(HOST, port, &[("TOKENLEDGER_CLIENT_CERT", "client.pem")]), "and its key"),
        (export(HOST, port, &trust), "set client_cert"),
        (export("127.0.0.1", port, &both), "use a host name"),
        (export(HOST, expired, &both), "clock"),
        (export(HOST, plain, &both), "does not speak TLS"),
    ] {
        let message = fail(&mut command);
        assert!(message.contains(remedy), "{remedy}: {message}");
    }
    succeed(&mut export(HOST, port, &both));
    machine.make_request("b");
    let trusted_by_the_system = machine.write("trusted.pem", ours.pem());
    succeed(export(HOST, port, &identify).env("SSL_CERT_FILE", trusted_by_the_system));

    for (protocol, bypassed) in [("http", ""), ("grpc", ""), ("http/json", HOST)] {
        let was_used = Arc::new(AtomicBool::new(false));
        let proxy = proxy(&runtime, port, Arc::clone(&was_used));
        let url = format!("http://me:pw@127.0.0.1:{proxy}");
        machine.make_request(&protocol.replace('/', "-"));
        let variables =
            [("HTTPS_PROXY", &*url), ("NO_PROXY", bypassed), ("TOKENLEDGER_PROTOCOL", protocol)];
        succeed(export(HOST, port, &both).envs(variables));
        assert_eq!(was_used.load(Ordering::Relaxed), bypassed.is_empty(), "{protocol}");
    }
    assert_eq!(server.text("SELECT count() FROM usage"), "5");
}
