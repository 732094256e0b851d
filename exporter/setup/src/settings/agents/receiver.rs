//! What another agent must know to reach the receiver.

use std::net::{ToSocketAddrs, UdpSocket};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use tokenledger_exporter::client::Client;
use tokenledger_exporter::{Destination, Trust};
use tokenledger_proto::ledger::{PRIVACY_HEADER, STRICT};

use super::object;
use crate::bundle::Bundle;
use crate::settings::{Object, Telemetry};

const AUTHORIZATION: &str = "Authorization";

pub struct Receiver {
    pub destination: Destination,
    pub(super) is_on_this_machine: bool,
    pub(super) headers: Object,
    /// The file of whom to trust, if it is not the usual authorities.
    pub(super) authority: Option<PathBuf>,
}

impl Receiver {
    /// The one that Claude Code is told of.
    pub fn of(client: &Client<'_>, telemetry: &Telemetry) -> Result<Self> {
        let (destination, mut headers) = (telemetry.destination.clone(), Object::new());
        if let Some(token) = client.token_for(destination.endpoint())? {
            headers.insert(AUTHORIZATION.into(), format!("Bearer {token}").into());
        }
        if telemetry.is_strict {
            headers.insert(PRIVACY_HEADER.into(), STRICT.into());
        }
        let authority = match destination.pinned() {
            Some(_) => Some(Bundle::default().path(client.home)?),
            None => destination.certificates().ca.clone(),
        };
        let is_own = client.destination()?.trust() != Trust::Named;
        Ok(Self {
            is_on_this_machine: destination.is_loopback()
                || (is_own && is_here(destination.host())),
            authority: authority.filter(|_| destination.has_tls()),
            destination,
            headers,
        })
    }

    pub fn has_token(&self) -> bool {
        self.headers.contains_key(AUTHORIZATION)
    }

    /// Writes the file of certificates that the settings name, if it is ours.
    pub fn write_authority(&self, client: &Client<'_>) -> Result<()> {
        let write = |pinned| Bundle::default().write(client.home, pinned).map(drop);
        self.destination.pinned().map_or(Ok(()), write)
    }

    /// Adds our headers to those that `settings` has under `key`.
    pub(super) fn add_headers(&self, settings: &mut Object, key: &str) {
        let mut headers = object(settings.get(key));
        headers.retain(|name, _| !self.headers.keys().any(|ours| ours.eq_ignore_ascii_case(name)));
        headers.extend(self.headers.clone());
        if !headers.is_empty() {
            settings.insert(key.into(), Value::Object(headers));
        }
    }
}

/// A home may be logged in to its own ledger by the machine's name, or through a proxy elsewhere.
fn is_here(host: &str) -> bool {
    let addresses = Vec::from_iter((host, 0).to_socket_addrs().into_iter().flatten());
    !addresses.is_empty() && addresses.iter().all(|address| UdpSocket::bind(address).is_ok())
}
