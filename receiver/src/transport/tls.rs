//! The receiver's certificate, read again whenever its files change.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// Two PEM files.
#[derive(Debug, Clone)]
pub struct TlsFiles {
    /// The server's certificate first, then any that lead to the root.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

type Stamps = [Option<SystemTime>; 2];

pub(crate) struct Tls {
    files: TlsFiles,
    loaded: Mutex<(Stamps, TlsAcceptor)>,
}

impl TlsFiles {
    pub fn check(&self) -> Result<()> {
        Tls::load(self.clone()).map(drop)
    }
}

impl Tls {
    pub(crate) fn load(files: TlsFiles) -> Result<Arc<Self>> {
        let loaded = Mutex::new((files.stamps(), files.acceptor()?));
        Ok(Arc::new(Self { files, loaded }))
    }

    /// A renewal replaces one file and then the other, so a bad pair leaves the old one in use.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let stamps = self.files.stamps();
        let (seen, acceptor) = &mut *self.loaded.lock().expect("no panic while locked");
        if *seen != stamps {
            *seen = stamps;
            match self.files.acceptor() {
                Ok(renewed) => *acceptor = renewed,
                Err(error) => tracing::warn!("keeping the old certificate: {error:#}"),
            }
        }
        acceptor.clone()
    }
}

impl TlsFiles {
    fn stamps(&self) -> Stamps {
        [&self.certificate, &self.key].map(|path| path.metadata().ok()?.modified().ok())
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path)
                .with_context(|| format!("cannot read {} as a PEM file", path.display()))?;
            anyhow::Ok(text.replace('\u{feff}', "").into_bytes())
        };
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&read(&self.certificate)?)
            .collect::<Result<_, _>>()
            .with_context(|| format!("{certificate} is not valid PEM"))?;
        ensure!(!chain.is_empty(), "{certificate} holds no PEM certificate");
        let private_key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .with_context(|| format!("{key} holds no unencrypted PEM private key"))?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, private_key)
            .with_context(|| format!("cannot use {key} as the key of {certificate}"))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}
