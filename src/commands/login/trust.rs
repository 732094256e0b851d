//! Decides which certificate a login trusts, before anything secret is sent.

use anyhow::{Result, bail, ensure};
use tokenledger_exporter::client::Credentials;
use tokenledger_exporter::{Destination, Fingerprint, ReceiverCertificate, TlsFailure};

/// The receiver's own certificate, or `None` where the usual authorities decide.
pub(super) async fn certificate_of(
    receiver: &Destination,
    expected: Option<Fingerprint>,
    earlier: Option<&Credentials>,
) -> Result<Option<ReceiverCertificate>> {
    if !receiver.has_tls() {
        ensure!(
            expected.is_none() || receiver.is_loopback(),
            "that receiver has a certificate; write its URL with https://"
        );
        return Ok(None);
    }
    let shown = match (receiver.unverified_certificate().await, expected) {
        (Ok(shown), _) => shown,
        (Err(error), Some(_)) => return Err(error),
        // It may want a client certificate. If not, the login meets the same error.
        (Err(_), None) => return Ok(None),
    };
    match expected {
        Some(expected) => ensure!(
            shown.fingerprint() == expected,
            "{receiver} does not show the certificate that this login is for, so nothing was sent. \
             Check the URL, and ask for a new invitation; if a proxy opens TLS on the way, put \
             this host in NO_PROXY"
        ),
        None if earlier.is_some_and(|login| login.certificate.as_ref() == Some(&shown)) => {}
        None if !shown.is_self_made() => return Ok(None),
        None => match receiver.verified_certificate().await {
            Err(error) if error.is::<TlsFailure>() => bail!(
                "{receiver} made its own certificate, which this machine cannot check yet. Use \
                 the whole code from `tokenledger machine invite`, or add --fingerprint with the \
                 one that the receiver prints as it starts"
            ),
            // `ca_cert` names a copy of it.
            trusted => return trusted.map(|_| None),
        },
    }
    ensure!(
        shown.names(receiver.host()),
        "the receiver's certificate is not valid for {}, so Claude Code would refuse it. Use a URL \
         that `tokenledger machine invite` prints, or have an owner add this name to `tls_names`",
        receiver.host()
    );
    Ok(Some(shown))
}

/// Whether `login` was made at this receiver, which may since have moved or taken up TLS.
pub(super) fn is_same_receiver(login: &Credentials, receiver: &Destination) -> bool {
    login.is_for(receiver.endpoint())
        || login.is_for(&receiver.endpoint().replacen("https://", "http://", 1))
        || receiver.pinned().is_some_and(|pinned| login.certificate.as_ref() == Some(pinned))
}
