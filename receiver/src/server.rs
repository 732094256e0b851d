//! A running receiver: its listeners, its writer and its housekeeping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokenledger_proto::Names;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::ingest::Ingest;
use crate::normalise::Policy;
use crate::sql_port;
use crate::store::retention::Retention;
use crate::store::spool::Spool;
use crate::store::writer::Writer;
use crate::store::{SpoolOptions, Store};
use crate::transport::{Transport, listener};

const RETENTION_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const RETENTION_RETRY: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Addresses {
    pub http: SocketAddr,
    pub grpc: SocketAddr,
    /// A ClickHouse server answers SQL itself.
    pub sql: Option<SocketAddr>,
}

pub struct Options {
    pub listen: Addresses,
    pub sql_password: String,
    /// 0 keeps rows for ever.
    pub retention_days: u32,
    pub max_request_bytes: usize,
    /// Under strict privacy, names that arrive unhashed are hashed here.
    pub names: Names,
    /// Lets Claude Code's `host.name` name its machine.
    pub use_host_name: bool,
    /// For a store that can be away. It also prepares a store that is not prepared yet.
    pub spool: Option<SpoolOptions>,
}

pub struct Receiver {
    addresses: Addresses,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Receiver {
    /// Returns once it is listening. `store` must have been prepared.
    pub async fn start(options: Options, store: Store) -> Result<Self> {
        let http = bind(options.listen.http, "--http").await?;
        let grpc = bind(options.listen.grpc, "--grpc").await?;
        let sql = match options.listen.sql {
            Some(address) => Some(bind(address, "--sql").await?),
            None => None,
        };
        let addresses = Addresses {
            http: http.local_addr()?,
            grpc: grpc.local_addr()?,
            sql: sql.as_ref().map(TcpListener::local_addr).transpose()?,
        };
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());

        let retention = Retention(options.retention_days);
        let policy =
            Policy { retention, names: options.names, use_host_name: options.use_host_name };
        let spool = options.spool.map(|spool| Spool::open(spool, store.clone()));
        let (writer, writing) = Writer::new(store.clone(), spool.transpose()?.map(Arc::new));
        let otlp = Transport::router(
            Ingest::new(policy, writer, options.max_request_bytes),
            store.clone(),
        );
        tasks.spawn(writing);
        tasks.spawn(listener::serve(http, otlp.clone(), stop.clone()));
        tasks.spawn(listener::serve(grpc, otlp, stop.clone()));
        if let Some(sql) = sql {
            let router = sql_port::router(store.clone(), &options.sql_password);
            tasks.spawn(listener::serve(sql, router, stop.clone()));
        }
        tasks.spawn(stop.clone().run_until_cancelled_owned(expire_rows(retention, store)));
        Ok(Self { addresses, stop, tasks })
    }

    /// Where it listens, with any port 0 resolved.
    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    /// Answers the requests in flight, and returns when all its work has ended.
    pub async fn stop(self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

async fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    ensure!(
        address.ip().is_loopback(),
        "{flag} {address} is not a loopback address, and there is no access control yet"
    );
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

async fn expire_rows(retention: Retention, store: Store) {
    loop {
        let pause = match retention.enforce(&store).await {
            Ok(()) => RETENTION_INTERVAL,
            Err(error) => {
                tracing::warn!("cannot delete expired rows: {error:#}");
                RETENTION_RETRY
            }
        };
        tokio::time::sleep(pause).await;
    }
}
