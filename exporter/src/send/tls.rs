//! Private authorities and client certificates, and what to do when a handshake fails.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use reqwest::{Certificate, ClientBuilder, Identity};
use rustls::{AlertDescription, CertificateError};

use super::Destination;

/// PEM files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Certificates {
    /// Authorities to trust as well as the system's.
    pub ca: Option<PathBuf>,
    pub client: Option<PathBuf>,
    /// Unless it is in the file of `client`.
    pub client_key: Option<PathBuf>,
}

impl Destination {
    pub(super) fn with_certificates(
        &self,
        mut builder: ClientBuilder,
    ) -> anyhow::Result<ClientBuilder> {
        let Certificates { ca, client, client_key } = &self.certificates;
        if let Some(pinned) = &self.pinned {
            builder = builder.tls_certs_only([Certificate::from_der(pinned.der())?]);
        } else if let Some(path) = ca {
            let roots = Certificate::from_pem_bundle(read(path)?.as_bytes()).unwrap_or_default();
            ensure!(
                !roots.is_empty(),
                "{} holds no PEM certificate; `openssl x509 -inform der` converts a binary one",
                path.display()
            );
            builder = builder.tls_certs_merge(roots);
        }
        if let Some(path) = client.as_ref().or(client_key.as_ref()) {
            let files = [client, client_key].into_iter().flatten();
            let pem = files.map(|path| read(path)).collect::<anyhow::Result<String>>()?;
            builder =
                builder.identity(Identity::from_pem(pem.as_bytes()).ok().with_context(|| {
                    format!(
                        "cannot use {}: client_cert and client_key must name a certificate and its \
                     key, in PEM and without a passphrase",
                        path.display()
                    )
                })?);
        }
        Ok(builder)
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', "") + "\n")
}

/// A handshake failed in a way that trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct TlsFailure {
    cause: rustls::Error,
    remedy: &'static str,
}

/// `error`, or a [`TlsFailure`] that says what to do about it.
pub fn with_tls_remedy(error: reqwest::Error, to: &Destination) -> anyhow::Error {
    let error = anyhow::Error::from(error.without_url());
    let cause = error.chain().find_map(tls_error);
    let failure = cause
        .and_then(|cause| Some(TlsFailure { remedy: remedy(cause, to)?, cause: cause.clone() }));
    failure.map_or(error, Into::into)
}

fn remedy(cause: &rustls::Error, to: &Destination) -> Option<&'static str> {
    use AlertDescription as Alert;
    use CertificateError as Fault;
    Some(match cause {
        rustls::Error::InvalidCertificate(_) if to.pinned.is_some() => {
            "this is not the certificate that this machine logged in with; if the receiver has a \
             new one, run `tokenledger login` with a new invitation, and then `tokenledger setup`"
        }
        rustls::Error::InvalidCertificate(fault) => match fault {
            Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
                "use a host name that the receiver's certificate lists, or have it reissued"
            }
            Fault::Expired
            | Fault::ExpiredContext { .. }
            | Fault::NotValidYet
            | Fault::NotValidYetContext { .. } => {
                "check this machine's clock; if it is right, the receiver needs a new certificate"
            }
            _ => {
                "if the receiver made its own certificate, run `tokenledger login` with an \
                 invitation; if it or a proxy has a private authority, set ca_cert \
                 (TOKENLEDGER_CA_CERT) to that authority's PEM file, or add it to the system's"
            }
        },
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateUnknown
            | Alert::CertificateExpired
            | Alert::CertificateRevoked,
        ) => "set client_cert and client_key to a client certificate that the receiver trusts",
        rustls::Error::InvalidMessage(_) => "that port does not speak TLS; check the endpoint",
        _ => return None,
    })
}

/// An I/O error does not list what it wraps among its sources.
fn tls_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    error.downcast_ref().or_else(|| tls_error(error.downcast_ref::<io::Error>()?.get_ref()?))
}
