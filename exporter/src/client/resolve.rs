//! Which receiver this machine sends to, and with what token and certificates.
//! Every command asks here.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use anyhow::{Result, ensure};

use super::{Client, Credentials, OwnLedger, Remote, service_token};
use crate::deliveries::last_sent_to_own_ledger;
use crate::{Destination, Protocol, Sender, Trust};

impl Client<'_> {
    /// The first of: the `endpoint` setting, a login elsewhere, this home's ledger, the standard
    /// variables, and a ledger at the usual address.
    pub fn destination(&self) -> Result<Destination> {
        let OwnLedger { ref http, ref grpc, is_on_server, .. } = self.own_ledger;
        let (login, running, protocol) = (self.login()?, self.own_receiver(), self.protocol()?);
        // A ledger on a server has other receivers, at the login's address.
        let is_elsewhere =
            |login: &&Credentials| !login.is_own || (running.is_none() && is_on_server);
        let elsewhere = login.as_ref().filter(is_elsewhere).map(|login| &login.endpoint);
        let usual = reachable(if protocol == Some(Protocol::Grpc) { grpc } else { http });
        let (endpoint, trust) = match (self.endpoint.as_ref().or(elsewhere), &running) {
            (Some(named), _) => (Some(named.clone()), Trust::Named),
            (None, Some(running)) => (Some(running.local.to_string()), Trust::Own),
            _ if login.is_some() || self.has_ledger() => (Some(usual), Trust::OwnStopped),
            _ if Destination::is_in_env() => (None, Trust::Named),
            _ => (Some(usual), Trust::Unnamed),
        };
        let mut destination = self.destination_at(endpoint.as_deref(), protocol)?.with_trust(trust);

        let is_own = matches!(trust, Trust::Own | Trust::OwnStopped);
        let is_own_address = running.iter().flat_map(|it| [it.http, it.local]).any(|address| {
            let named = destination.endpoint().replacen("//localhost", "//127.0.0.1", 1);
            named.split('/').nth(2) == Some(&reachable(&address.to_string()))
        });
        if is_own || is_own_address {
            destination.admit_agents(self.agents_for(true));
            let listening = running.iter().flat_map(|it| [it.http, it.local]);
            let listening = listening.map(|address| reachable(&address.to_string()));
            let joined = login.iter().filter(|login| login.is_own).map(|it| it.endpoint.clone());
            destination.mark_as_own(listening.chain(joined).chain([reachable(http)]).collect());
        }
        let service = service_token().filter(|token| !is_own || self.is_from_own_ledger(token));
        let login = login.filter(|login| is_own || login.is_for(destination.endpoint()));
        let host = running.filter(|_| is_own).map(|running| running.token);
        match (service, login, host) {
            (None, Some(login), _) => self.authenticate(&login, &mut destination)?,
            (Some(token), ..) | (.., Some(token)) => destination.set_token(&token)?,
            _ => {}
        }
        Ok(destination)
    }

    /// With this machine's certificates, and none of its tokens.
    pub fn destination_at(
        &self,
        endpoint: Option<&str>,
        protocol: Option<Protocol>,
    ) -> Result<Destination> {
        let mut destination = Destination::from_env(endpoint, protocol)?;
        destination.prefer_certificates(self.certificates.clone());
        destination.pin(self.certificate_for(destination.endpoint()));
        destination.admit_agents(self.agents_for(false));
        Ok(destination)
    }

    /// Connects as the exporter would, with its proxy and certificates.
    pub fn remote_at(&self, endpoint: &str) -> Result<Remote> {
        Remote::new(self.destination_at(Some(endpoint), Some(Protocol::HttpProtobuf))?)
    }

    /// Whether usage is kept in this home, or was until its data directory went. A machine may have
    /// `clickhouse.url` only to read reports.
    pub fn has_ledger(&self) -> bool {
        let Self { home, own_ledger, .. } = self;
        last_sent_to_own_ledger(&home.exporter())
            .unwrap_or_else(|| (own_ledger.was_ever_opened)(home))
            || match own_ledger.is_on_server {
                true => home.data.exists() || !Destination::is_in_env(),
                false => (own_ledger.embedded_dir)(home).exists(),
            }
    }

    /// The receiver that the settings or a login name.
    pub fn chosen_endpoint(&self) -> Result<Option<String>> {
        Ok(self.endpoint.clone().or(self.login()?.map(|login| login.endpoint)))
    }

    pub fn protocol(&self) -> Result<Option<Protocol>> {
        self.protocol.map(str::parse).transpose()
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
                && block_on(async { Ok(Sender::new(destination.clone())?.identify().await?) })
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

/// Runs a little network work for a caller that has no runtime.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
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
