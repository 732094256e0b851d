//! Serves a router on a socket, in HTTP/1 and HTTP/2.

use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// For a request's head, and so also how long an idle connection is kept. It is longer than the
/// minute between Claude Code's metric exports.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests in flight get to finish when the receiver stops.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => {
                drop(connections.spawn(connection(stream, router.clone(), stop.clone())))
            }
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
async fn connection(stream: TcpStream, router: Router, stop: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let Some(Ok(Ok(()))) =
        stop.run_until_cancelled(timeout(FIRST_BYTE_TIMEOUT, stream.readable())).await
    else {
        return;
    };
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
    let mut serving = std::pin::pin!(
        builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
    );
    if stop.run_until_cancelled(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(STOP_TIMEOUT, serving).await;
    }
}
