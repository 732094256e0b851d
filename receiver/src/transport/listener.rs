//! Serves a router on a socket, in HTTP/1 and HTTP/2, with or without TLS.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json, Router};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::Layer;

use super::tls::Tls;

/// For a request's head, and so also how long an idle connection is kept. It is longer than the
/// minute between Claude Code's metric exports.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests in flight get to finish when the receiver stops.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const TLS_HANDSHAKE: u8 = 0x16;

pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    tls: Option<Arc<Tls>>,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok(accepted) => drop(connections.spawn(connection(
                accepted,
                router.clone(),
                tls.clone(),
                stop.clone(),
            ))),
            Err(error) => {
                // Usually too many open files, which passes as connections close.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

/// A connection's errors are its peer's business, so they end it quietly.
async fn connection(
    (stream, peer): (TcpStream, SocketAddr),
    router: Router,
    tls: Option<Arc<Tls>>,
    stop: CancellationToken,
) -> Option<()> {
    let _ = stream.set_nodelay(true);
    let mut first = [0];
    let peek = timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first));
    stop.run_until_cancelled(peek).await?.ok()?.ok()?;
    match tls {
        None => answer(stream, peer, router, stop).await,
        Some(tls) if first == [TLS_HANDSHAKE] => {
            let handshake = timeout(FIRST_BYTE_TIMEOUT, tls.acceptor().accept(stream));
            let stream = stop.run_until_cancelled(handshake).await?.ok()?.ok()?;
            answer(stream, peer, router, stop).await;
        }
        Some(_) => answer(stream, peer, Router::new().fallback(ask_for_tls), stop).await,
    }
    Some(())
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    router: Router,
    stop: CancellationToken,
) {
    let service = TowerToHyperService::new(Extension(ConnectInfo(peer)).layer(router));
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(STOP_TIMEOUT, serving).await;
    }
}

/// Not a 400, which would tell an exporter that its batch is at fault.
async fn ask_for_tls(body: Body) -> impl IntoResponse {
    super::body::discard(body);
    let message = "this port speaks TLS; write the receiver's URL with https://";
    (StatusCode::UPGRADE_REQUIRED, Json(serde_json::json!({"message": message})))
}
