//! Which receiver this machine sends to, and with what token and certificates. Every command asks here.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use anyhow::{Result, ensure};
use tokenledger_exporter::{
    Certificates, Destination, Protocol, Sender, Trust, last_sent_to_own_ledger,
};

use crate::config::{Context, Settings};
use crate::credentials::{self, Credentials};
use crate::ledger::{open, presence};
use crate::runtime;

/// The first of: the `endpoint` setting, a login elsewhere, this home's ledger, the standard
/// variables, and a ledger at the usual address.
pub fn destination(context: &Context) -> Result<Destination> {
    let Context { home, settings } = context;
    let (login, running) = (credentials::load(home)?, presence::running(home));
    // A ledger on a server has other receivers, at the login's address.
    let is_elsewhere =
        |login: &&Credentials| !login.is_own || (running.is_none() && open::is_on_server(settings));
    let named = settings
        .endpoint
        .as_ref()
        .or(login.as_ref().filter(is_elsewhere).map(|login| &login.endpoint));
    let protocol = protocol(settings)?;
    let usual =
        reachable(if protocol == Some(Protocol::Grpc) { &settings.grpc } else { &settings.http });
    let (endpoint, trust) = match (named, &running) {
        (Some(named), _) => (Some(named.clone()), Trust::Named),
        (None, Some(running)) => (Some(running.local.http.to_string()), Trust::Own),
        _ if login.is_some() || has_ledger(context) => (Some(usual), Trust::OwnStopped),
        _ if Destination::is_in_env() => (None, Trust::Named),
        _ => (Some(usual), Trust::Unnamed),
    };
    let mut destination = Destination::from_env(endpoint.as_deref(), protocol)?.with_trust(trust);
    destination.prefer_certificates(certificates(settings));

    let is_own = matches!(trust, Trust::Own | Trust::OwnStopped);
    let service = credentials::service_token()
        .filter(|token| !is_own || credentials::is_from_own_ledger(home, token));
    let login = login.filter(|login| is_own || login.is_for(destination.endpoint()));
    let host = running.filter(|_| is_own).map(|running| running.local.token);
    match (service, login, host) {
        (None, Some(login), _) => login.present(&mut destination, settings)?,
        (Some(token), ..) | (.., Some(token)) => {
            destination.set_header("authorization", format!("Bearer {token}").as_bytes())?;
        }
        _ => {}
    }
    Ok(destination)
}

/// Whether usage is kept in this home, or was until its data directory went. A machine may have
/// `clickhouse.url` only to read reports.
pub fn has_ledger(Context { home, settings }: &Context) -> bool {
    last_sent_to_own_ledger(&home.exporter()).unwrap_or_else(|| presence::was_ever_claimed(home))
        || match open::is_on_server(settings) {
            true => home.data.exists() || !Destination::is_in_env(),
            false => open::embedded_folder(home).exists(),
        }
}

/// Fails if other programs, told to send to `destination`, would reach something that nobody named.
pub fn ensure_not_taken(destination: &Destination) -> Result<()> {
    let address = destination.endpoint().trim_start_matches("http://");
    let is_in_use =
        || TcpListener::bind(address).is_err_and(|error| error.kind() == ErrorKind::AddrInUse);
    let is_taken = match destination.trust() {
        Trust::Named | Trust::Own => false,
        Trust::OwnStopped => is_in_use(),
        Trust::Unnamed => {
            is_in_use()
                && runtime::block_on(async {
                    Ok(Sender::new(destination.clone())?.identify().await?)
                })
                .is_err()
        }
    };
    ensure!(
        !is_taken,
        "another program listens on {address}; give this home's receiver another address with the \
         `http` setting, or name that program with the `endpoint` setting"
    );
    Ok(())
}

/// The receiver that the settings or a login name.
pub fn chosen_endpoint(Context { home, settings }: &Context) -> Result<Option<String>> {
    let login = credentials::load(home)?;
    Ok(settings.endpoint.clone().or(login.map(|login| login.endpoint)))
}

pub fn protocol(settings: &Settings) -> Result<Option<Protocol>> {
    settings.protocol.as_deref().map(str::parse).transpose()
}

pub fn certificates(settings: &Settings) -> Certificates {
    Certificates {
        ca: settings.ca_cert.clone(),
        client: settings.client_cert.clone(),
        client_key: settings.client_key.clone(),
    }
}

/// Where this machine reaches a listener that may be bound to every interface.
pub fn reachable(listener: &str) -> String {
    match listener.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_unspecified() => {
            let loopback: IpAddr = if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            };
            SocketAddr::new(loopback, address.port()).to_string()
        }
        _ => listener.to_owned(),
    }
}
