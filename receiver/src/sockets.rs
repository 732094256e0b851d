//! A receiver's listening sockets. They outlast a reload, so that no connection is refused meanwhile.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::Addresses;

#[derive(Clone)]
pub struct Sockets {
    pub(crate) http: Socket,
    pub(crate) grpc: Socket,
    pub(crate) sql: Option<Socket>,
}

#[derive(Clone)]
pub(crate) struct Socket {
    /// Its port may be 0.
    wanted: SocketAddr,
    listener: Arc<TcpListener>,
}

impl Sockets {
    /// Keeps those of `earlier` whose addresses are still wanted.
    pub async fn bind(wanted: Addresses, earlier: Option<&Self>) -> Result<Self> {
        Ok(Self {
            http: Socket::bind(wanted.http, "--http", earlier.map(|earlier| &earlier.http)).await?,
            grpc: Socket::bind(wanted.grpc, "--grpc", earlier.map(|earlier| &earlier.grpc)).await?,
            sql: match wanted.sql {
                Some(sql) => {
                    Some(Socket::bind(sql, "--sql", earlier.and_then(|e| e.sql.as_ref())).await?)
                }
                None => None,
            },
        })
    }
}

impl Socket {
    async fn bind(wanted: SocketAddr, flag: &str, earlier: Option<&Self>) -> Result<Self> {
        if let Some(earlier) = earlier.filter(|earlier| earlier.wanted == wanted) {
            return Ok(earlier.clone());
        }
        let listener = tokio::net::TcpListener::bind(wanted).await.with_context(|| {
            format!("cannot listen on {wanted}; choose another address with {flag}")
        })?;
        Ok(Self { wanted, listener: listener.into_std()?.into() })
    }

    pub(crate) fn listen(&self) -> std::io::Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::from_std(self.listener.try_clone()?)
    }
}
