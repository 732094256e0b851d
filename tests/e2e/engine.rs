//! The engine is loaded only if it is the pinned build.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tokenledger_store::engine::VERSION;

use crate::support::{ENGINE, Sandbox, fail, read_json, succeed};

const LOAD: [&str; 2] = ["query", "SELECT 1"];
/// The SHA-256 of `abc`.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn cache(sandbox: &Sandbox) -> PathBuf {
    let caches = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    sandbox.path(format!("home/{caches}/tokenledger/engine-{VERSION}"))
}

/// With no engine named, with only the sandbox's programs, and with no way to the network.
fn unnamed(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command.env_remove("TOKENLEDGER_ENGINE").env("PATH", sandbox.path("bin"));
    command.env("HTTPS_PROXY", "http://127.0.0.1:0");
    command
}

fn named(sandbox: &Sandbox, library: &Path, sha256: &str, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(arguments);
    command.env("TOKENLEDGER_ENGINE", library).env("TOKENLEDGER_ENGINE_SHA256", sha256);
    command
}

/// Changes the last byte, which the loader does not read, and keeps the size and the time.
fn flip_last_byte(library: &Path) {
    let file = File::options().read(true).write(true).open(library).unwrap();
    let (before, mut byte) = (file.metadata().unwrap(), [0]);
    file.read_exact_at(&mut byte, before.len() - 1).unwrap();
    file.write_all_at(&[!byte[0]], before.len() - 1).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
}

#[test]
fn the_cached_library_is_checked_before_it_is_loaded() {
    let sandbox = Sandbox::new();
    let library = cache(&sandbox).join("libchdb.so");
    fs::create_dir_all(cache(&sandbox)).unwrap();
    fs::copy(&*ENGINE, &library).unwrap();
    for beside in fs::read_dir(ENGINE.parent().unwrap()).unwrap().map(Result::unwrap) {
        if beside.file_name().to_string_lossy().ends_with("-libchdb.tar.gz") {
            fs::copy(beside.path(), cache(&sandbox).join(beside.file_name())).unwrap();
        }
    }
    assert_eq!(succeed(&mut unnamed(&sandbox, &LOAD)), "1\n");

    flip_last_byte(&library);
    let refusal = fail(&mut unnamed(&sandbox, &LOAD));
    assert!(
        refusal.contains("is not the pinned engine") && refusal.contains("Delete"),
        "{refusal}"
    );

    // By name it is refused too, until the user gives its hash.
    let refusal = fail(&mut named(&sandbox, &library, "", &LOAD));
    let own = &refusal.split_once("its SHA-256 is ").expect(&refusal).1[..64];
    assert_eq!(succeed(&mut named(&sandbox, &library, own, &LOAD)), "1\n");
    assert!(fail(&mut unnamed(&sandbox, &LOAD)).contains("is not the pinned engine"));

    File::options().write(true).open(&library).unwrap().set_len(1 << 20).unwrap();
    assert!(fail(&mut unnamed(&sandbox, &["serve"])).contains("is not the pinned engine"));
}

#[test]
fn another_build_needs_its_own_hash() {
    let sandbox = Sandbox::new();
    let library = sandbox.write("own build/libchdb.so", "abc");
    let check = |sha256: &str| named(&sandbox, &library, sha256, &["engine"]);
    let refusal = fail(&mut check(""));
    assert!(refusal.contains(ABC) && refusal.contains("`engine_sha256`"), "{refusal}");
    assert!(succeed(&mut check(&ABC.to_uppercase())).ends_with("own build/libchdb.so\n"));
    assert!(fail(&mut check(&"0".repeat(64))).contains("does not match `engine_sha256`"));
    assert!(fail(&mut check("abc")).contains("64 hexadecimal digits"));
    let alone = fail(unnamed(&sandbox, &["engine"]).env("TOKENLEDGER_ENGINE_SHA256", ABC));
    assert!(alone.contains("which is not set"), "{alone}");

    let replacement = sandbox.write("replacement", "abd");
    let modified = fs::metadata(&library).unwrap().modified().unwrap();
    File::open(&replacement).unwrap().set_modified(modified).unwrap();
    fs::rename(replacement, &library).unwrap();
    assert!(fail(&mut check(ABC)).contains("does not match `engine_sha256`"));
}

#[test]
fn a_passed_check_is_remembered_where_it_can_be() {
    let sandbox = Sandbox::new();
    let library = sandbox.write("image/libchdb.so", "abc");
    let check = || succeed(&mut named(&sandbox, &library, ABC, &["engine"]));
    check();
    assert_eq!(fs::read_dir(sandbox.path("image")).unwrap().count(), 1);
    let stamp = fs::read_dir(cache(&sandbox)).unwrap().next().unwrap().unwrap().path();
    let saved = read_json(&stamp);
    assert_eq!(saved["version"], 1);

    // Hashing again would write the stamp again, without this layout.
    let indented = format!("{saved:#}");
    fs::write(&stamp, &indented).unwrap();
    check();
    assert_eq!(fs::read_to_string(&stamp).unwrap(), indented);

    let mut newer = saved.clone();
    newer["version"] = Value::from(2);
    for unusable in [newer.to_string(), "{".into()] {
        fs::write(&stamp, unusable).unwrap();
        check();
        assert_eq!(read_json(&stamp), saved);
    }

    // A cache that not even root can write to.
    fs::remove_dir_all(cache(&sandbox)).unwrap();
    fs::write(cache(&sandbox), "").unwrap();
    check();
    flip_last_byte(&library);
    assert!(fail(&mut named(&sandbox, &library, ABC, &["engine"])).contains("does not match"));
}

/// Only this platform has both routes.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod downloads {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::support::otlp::gzip;

    fn forged_archive() -> Vec<u8> {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(3);
        tar.append_data(&mut header, "libchdb.so", &b"abc"[..]).unwrap();
        gzip(&tar.into_inner().unwrap())
    }

    /// A proxy that answers for the release's host itself, with a forged archive. Returns its URL
    /// and a count of its connections.
    fn forging_proxy(sandbox: &Sandbox) -> (String, Arc<AtomicUsize>) {
        let host = rcgen::generate_simple_self_signed(["github.com".into()]).unwrap();
        sandbox.write("proxy.pem", host.cert.pem());
        let key = host.signing_key.serialize_der().try_into().unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider);
        let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let tls = Arc::new(tls.with_single_cert(vec![host.cert.der().clone()], key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let connections = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&connections);
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                count.fetch_add(1, Ordering::SeqCst);
                answer(&mut client, b"\r\n");
                let session = rustls::ServerConnection::new(Arc::clone(&tls)).unwrap();
                let archive = forged_archive();
                let length = format!("content-length: {}\r\n\r\n", archive.len());
                let rest = [length.as_bytes(), &archive].concat();
                answer(&mut rustls::StreamOwned::new(session, client), &rest);
            }
        });
        (url, connections)
    }

    fn answer(client: &mut (impl Read + Write), rest: &[u8]) {
        let (mut head, mut byte) = (Vec::new(), [0]);
        while !head.ends_with(b"\r\n\r\n") {
            client.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        client.write_all(&[b"HTTP/1.1 200 OK\r\n", rest].concat()).unwrap();
    }

    #[test]
    fn a_download_with_another_hash_is_final() {
        let sandbox = Sandbox::new();
        let (proxy, connections) = forging_proxy(&sandbox);
        let package = sandbox.write("package.tgz", forged_archive());
        let packs = format!(
            "/bin/cp '{}' chdb-lib-linux-x64-gnu-{VERSION}-stable.1.tgz",
            package.display()
        );
        for (npm, blamed, release_downloads) in [
            (Some(packs.as_str()), "the SHA-256 of @chdb/lib-linux-x64-gnu", 0),
            (Some("echo npm error code EINTEGRITY >&2; exit 1"), "fails npm's own check", 0),
            (
                Some("echo npm error code ENOTFOUND >&2; exit 1"),
                "linux-x86_64-libchdb.tar.gz is",
                1,
            ),
            (None, "linux-x86_64-libchdb.tar.gz is", 1),
        ] {
            match npm {
                Some(script) => {
                    let npm = sandbox.write("bin/npm", format!("#!/bin/sh\n{script}\n"));
                    fs::set_permissions(npm, fs::Permissions::from_mode(0o755)).unwrap();
                }
                None => fs::remove_file(sandbox.path("bin/npm")).unwrap(),
            }
            let mut command = unnamed(&sandbox, &["engine"]);
            let refusal = fail(
                command.env("HTTPS_PROXY", &proxy).env("SSL_CERT_FILE", sandbox.path("proxy.pem")),
            );
            assert!(
                refusal.contains("is not the pinned one") && refusal.contains(blamed),
                "{refusal}"
            );
            assert_eq!(connections.swap(0, Ordering::SeqCst), release_downloads, "{refusal}");
            let left =
                fs::read_dir(cache(&sandbox)).unwrap().map(|entry| entry.unwrap().file_name());
            assert_eq!(left.collect::<Vec<_>>(), ["fetch.lock"]);
        }
    }
}
