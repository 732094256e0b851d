//! The certificate that a receiver made for itself, which a machine trusts for that receiver alone.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use pem::{EncodeConfig, LineEnding, Pem};
use reqwest::tls::TlsInfo;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::server::ParsedCertificate;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Destination, transport, with_tls_remedy};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ReceiverCertificate(Vec<u8>);

/// The first half of a certificate's SHA-256: short enough to paste, and too long to match.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fingerprint([u8; 16]);

impl ReceiverCertificate {
    /// How the subject of a self-made certificate starts.
    pub const SUBJECT: &str = "tokenledger receiver";

    pub fn der(&self) -> &[u8] {
        &self.0
    }

    pub fn pem(&self) -> String {
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        pem::encode_config(&Pem::new("CERTIFICATE", self.der()), config)
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let hash = Sha256::digest(self.der());
        Fingerprint(std::array::from_fn(|index| hash[index]))
    }

    /// By its own word, so this is no reason to trust it.
    pub fn is_self_made(&self) -> bool {
        memchr::memmem::find(self.der(), Self::SUBJECT.as_bytes()).is_some()
    }

    /// Whether it is valid for this host name or IP address.
    pub fn names(&self, host: &str) -> bool {
        let der = CertificateDer::from(self.der());
        match (ParsedCertificate::try_from(&der), ServerName::try_from(host)) {
            (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
            _ => false,
        }
    }
}

impl TryFrom<String> for ReceiverCertificate {
    type Error = pem::PemError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(pem::parse(text)?.into_contents()))
    }
}

impl From<ReceiverCertificate> for String {
    fn from(certificate: ReceiverCertificate) -> Self {
        certificate.pem()
    }
}

impl FromStr for Fingerprint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = const_hex::decode_to_array(text.trim()).ok();
        bytes.map(Self).context("a fingerprint is 32 of the characters 0-9 and a-f")
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&const_hex::encode(self.0))
    }
}

impl Destination {
    /// The certificate that is shown there, whoever shows it. Nothing secret is sent.
    pub async fn unverified_certificate(&self) -> Result<ReceiverCertificate> {
        let builder = transport::anonymous_builder(self).tls_danger_accept_invalid_certs(true);
        self.shown_to(builder).await
    }

    /// The certificate that is shown there, if this machine trusts it.
    pub async fn verified_certificate(&self) -> Result<ReceiverCertificate> {
        self.shown_to(self.with_certificates(transport::anonymous_builder(self))?).await
    }

    async fn shown_to(&self, builder: reqwest::ClientBuilder) -> Result<ReceiverCertificate> {
        // The origin alone, since the rest of a URL can hold credentials.
        let request = builder.tls_info(true).build()?.get(format!("{self}/healthz"));
        let reply = request.send().await.map_err(|error| with_tls_remedy(error, self));
        let reply = reply.with_context(|| format!("cannot reach {self}"))?;
        let shown = reply.extensions().get().and_then(TlsInfo::peer_certificate);
        let shown = shown.with_context(|| format!("{self} shows no certificate"))?;
        Ok(ReceiverCertificate(shown.to_vec()))
    }
}
