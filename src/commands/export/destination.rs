//! Which receiver this machine sends to, and with what token and certificates.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Result;
use tokenledger_exporter::{Certificates, Destination, Protocol};
use tokenledger_receiver::Local;

use crate::config::{Context, Settings};
use crate::credentials;
use crate::home::Home;
use crate::ledger::presence::{self, Running};

/// The receiver that the settings, a login or the standard variables name, else this home's own.
pub fn destination(context: &Context) -> Result<Destination> {
    destination_near(context, own_receiver(&context.home).map(|running| running.local).as_ref())
}

/// As [`destination`], given where this home's receiver listens.
pub fn destination_near(context: &Context, own: Option<&Local>) -> Result<Destination> {
    let Context { home, settings } = context;
    let (protocol, mut token) = (protocol(settings)?, credentials::service_token());
    let endpoint = match (chosen_endpoint(context)?, own) {
        (Some(chosen), _) => Some(chosen),
        _ if Destination::is_in_env() => None,
        (None, Some(own)) => {
            token.get_or_insert_with(|| own.token.clone());
            Some(own.http.to_string())
        }
        (None, None) if protocol == Some(Protocol::Grpc) => Some(reachable(&settings.grpc)),
        (None, None) => Some(reachable(&settings.http)),
    };
    let mut destination = Destination::from_env(endpoint.as_deref(), protocol)?;
    destination.prefer_certificates(certificates(settings));
    if let Some(token) = token {
        destination.set_header("authorization", format!("Bearer {token}").as_bytes())?;
    } else if let Some(login) =
        credentials::load(home)?.filter(|login| login.is_for(destination.endpoint()))
    {
        login.present(&mut destination, settings)?;
    }
    Ok(destination)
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

/// This home's receiver, if it runs. One that was killed leaves its announcement behind.
pub fn own_receiver(home: &Home) -> Option<Running> {
    presence::running(home)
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
