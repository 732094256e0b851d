//! A running receiver: its listeners, its writer and its housekeeping.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::{Extension, Router};
use serde::{Deserialize, Serialize};
use tokenledger_access::Access;
use tokenledger_alerts::Alerts;
use tokenledger_store::spool::Spool;
use tokenledger_store::writer::Writer;
use tokenledger_store::{SpoolOptions, Store};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::forecast::Forecasts;
use crate::ingest::{Ingest, Privacy};
use crate::monitor::Monitor;
use crate::sockets::{Socket, Sockets};
use crate::sql_port;
use crate::transport::listener::{self, Secured};
use crate::transport::tls::{Tls, TlsFiles};
use crate::transport::{FromThisMachine, Transport};

/// A server that is slow must not hold up the start. The rest is then done in the background.
const SERVER_PREPARE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Addresses {
    pub http: SocketAddr,
    pub grpc: SocketAddr,
    /// A ClickHouse server answers SQL itself.
    pub sql: Option<SocketAddr>,
}

impl Addresses {
    /// The SQL port always has its password, so only the OTLP ports decide whether tokens are needed.
    fn take_otlp_from_other_machines(&self) -> bool {
        [self.http, self.grpc].iter().any(is_beyond_loopback)
    }
}

pub fn is_beyond_loopback(address: &SocketAddr) -> bool {
    !address.ip().to_canonical().is_loopback()
}

/// How commands on the receiver's own machine reach it: on loopback and without TLS, since its
/// certificate is for another name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Local {
    pub http: SocketAddr,
    pub sql: Option<SocketAddr>,
    /// See [`Access::host_token`].
    pub token: String,
}

/// Leaves out the token.
impl std::fmt::Debug for Local {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.http, self.sql).fmt(formatter)
    }
}

pub struct Options {
    /// Even on loopback. Beyond it, tokens are always required.
    pub require_token: bool,
    pub tls: Option<TlsFiles>,
    /// TLS and tokens are for other machines. This one goes on as with a receiver on loopback, at
    /// the same ports.
    pub spares_own_machine: bool,
    pub reporting: crate::Reporting,
    pub sql_password: String,
    /// Becomes the ledger's retention, if it is given. 0 keeps rows for ever.
    pub retention_days: Option<u32>,
    pub max_request_bytes: usize,
    pub privacy: Privacy,
    /// For a store that can be away. It also prepares a store that is not prepared yet.
    pub spool: Option<SpoolOptions>,
    /// Where to send the receiver's own metrics over OTLP/HTTP.
    pub metrics_endpoint: Option<String>,
    pub alerts: Alerts,
    /// The zone of the dashboards' days, by its IANA name. With none, it is the browser's.
    pub timezone: Option<String>,
    pub oidc: Option<tokenledger_web::Oidc>,
}

pub struct Receiver {
    addresses: Addresses,
    local: Local,
    requires_token: bool,
    has_tls: bool,
    monitor: Arc<Monitor>,
    spool: Option<Arc<Spool>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Receiver {
    /// Returns once it is listening. `store` must have been prepared.
    pub async fn start(
        options: Options,
        sockets: &Sockets,
        store: Store,
        access: Arc<Access>,
    ) -> Result<Self> {
        let tls = options.tls.map(Tls::load).transpose()?;
        let (http, grpc) = (sockets.http.listen()?, sockets.grpc.listen()?);
        let sql = sockets.sql.as_ref().map(Socket::listen).transpose()?;
        let addresses = Addresses {
            http: http.local_addr()?,
            grpc: grpc.local_addr()?,
            sql: sql.as_ref().map(TcpListener::local_addr).transpose()?,
        };
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());

        let (maintenance, retention_days) =
            (Arc::clone(&access.maintenance), options.retention_days);
        let definitions = options.spool.as_ref().map(|spool| spool.definitions.clone());
        let is_prepared = match &definitions {
            None => maintenance.prepare(retention_days).await.map(|()| true)?,
            Some(_) if !store.is_prepared() => false,
            Some(_) => matches!(
                timeout(SERVER_PREPARE_TIMEOUT, maintenance.prepare(retention_days)).await,
                Ok(Ok(()))
            ),
        };
        let spool = options.spool.map(|spool| Spool::open(spool, store.clone()));
        let spool = spool.transpose()?.map(Arc::new);
        let (writer, writing) = Writer::new(store.clone(), spool.clone());
        let monitor =
            Monitor::new(Arc::clone(&access.maintenance), spool.clone(), options.metrics_endpoint);
        let monitor = Arc::new(monitor.await?);
        let spares_own_machine = options.spares_own_machine;
        let requires_token = options.require_token
            || spares_own_machine
            || addresses.take_otlp_from_other_machines();
        let ingest = Ingest::new(
            options.privacy,
            Arc::clone(&maintenance),
            writer,
            spool.clone(),
            options.max_request_bytes,
        );
        options.alerts.start(&store, &access, &ingest.ingest_signal, &tasks, &stop);
        let otlp = Transport::router(
            ingest,
            Arc::clone(&monitor),
            Arc::clone(&access),
            Forecasts::new(store.clone()),
            requires_token,
        );
        let otlp = otlp.merge(crate::reports::router(
            store.clone(),
            Arc::clone(&access),
            options.reporting,
        ));
        tasks.spawn(writing);
        let is_excused = spares_own_machine && !options.require_token;
        let (has_tls, requires_token) =
            (tls.is_some() && !spares_own_machine, requires_token && !is_excused);
        let listeners =
            Listeners { tasks: &tasks, stop: &stop, tls, spares_own_machine, is_excused };
        let pages = tokenledger_web::router(
            store.clone(),
            Arc::clone(&access),
            options.timezone,
            options.oidc,
        );
        let http = listeners.serve_here_too(http, otlp.clone().merge(pages)).await?;
        let mut local = Local { http, sql: None, token: access.host_token().to_owned() };
        listeners.serve(grpc, otlp).await?;
        if let Some(sql) = sql {
            let router = sql_port::router(store.clone(), &options.sql_password);
            local.sql = Some(listeners.serve_here_too(sql, router).await?);
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&access).keep_current()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&monitor).keep_log()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(Arc::clone(&monitor).keep_vitals()));
        tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
            match definitions {
                Some(definitions) => {
                    _ = tokio::join!(
                        maintenance.follow(definitions, retention_days, is_prepared),
                        maintenance.maintain()
                    )
                }
                None => maintenance.maintain().await,
            }
        }));
        Ok(Self { addresses, local, requires_token, has_tls, monitor, spool, stop, tasks })
    }

    /// Where it listens, with any port 0 resolved.
    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    pub fn local(&self) -> &Local {
        &self.local
    }

    /// Even of this machine.
    pub fn requires_token(&self) -> bool {
        self.requires_token
    }

    /// Even for this machine.
    pub fn has_tls(&self) -> bool {
        self.has_tls
    }

    /// Waits, for at most `limit`, until all that it has acknowledged can be queried.
    pub async fn catch_up(&self, limit: Duration) {
        if let Some(spool) = &self.spool {
            spool.drained(limit).await;
        }
    }

    /// Answers the requests in flight, and returns when all its work has ended.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.monitor.finish().await;
    }
}

struct Listeners<'a> {
    tasks: &'a TaskTracker,
    stop: &'a CancellationToken,
    tls: Option<Arc<Tls>>,
    spares_own_machine: bool,
    /// This machine needs no token.
    is_excused: bool,
}

impl Listeners<'_> {
    /// Returns where this machine reaches the same port on loopback and without TLS, if it can.
    async fn serve(&self, socket: TcpListener, router: Router) -> Result<Option<SocketAddr>> {
        let address = socket.local_addr()?;
        let plain = self.spares_own_machine.then(|| self.for_own_machine(router.clone()));
        let secured = self.tls.clone().map(|tls| Secured { tls, plain_on_loopback: plain.clone() });
        self.tasks.spawn(listener::serve(socket, router, secured, self.stop.clone()));
        let port = address.port();
        Ok(match plain {
            None => Some(address).filter(|_| self.tls.is_none() && address.ip().is_loopback()),
            Some(_) if address.ip().is_loopback() => Some(address),
            Some(_) if address.ip() == Ipv4Addr::UNSPECIFIED => {
                Some((Ipv4Addr::LOCALHOST, port).into())
            }
            Some(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
                Some((Ipv6Addr::LOCALHOST, port).into())
            }
            Some(plain) => {
                let opened = self.serve_on_loopback(port, plain).await;
                opened
                    .inspect_err(|error| {
                        tracing::warn!("cannot listen on 127.0.0.1:{port} too: {error}")
                    })
                    .ok()
            }
        })
    }

    /// Also gives `router` an address for [`Local`], opening one if `socket` will not do.
    async fn serve_here_too(&self, socket: TcpListener, router: Router) -> Result<SocketAddr> {
        match self.serve(socket, router.clone()).await? {
            Some(address) => Ok(address),
            None => self.serve_on_loopback(0, self.for_own_machine(router)).await,
        }
    }

    async fn serve_on_loopback(&self, port: u16, router: Router) -> Result<SocketAddr> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let address = socket.local_addr()?;
        self.tasks.spawn(listener::serve(socket, router, None, self.stop.clone()));
        Ok(address)
    }

    fn for_own_machine(&self, router: Router) -> Router {
        if self.is_excused { router.layer(Extension(FromThisMachine)) } else { router }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_otlp_port_beyond_loopback_needs_tokens() {
        let needs_tokens = |http: &str, grpc: &str| {
            let (http, grpc) = (http.parse().unwrap(), grpc.parse().unwrap());
            Addresses { http, grpc, sql: None }.take_otlp_from_other_machines()
        };
        assert!(!needs_tokens("127.0.0.2:1", "[::1]:2"));
        for beyond in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "[::ffff:192.0.2.1]:1"] {
            assert!(needs_tokens(beyond, "127.0.0.1:2") && needs_tokens("127.0.0.1:2", beyond));
        }
    }
}
