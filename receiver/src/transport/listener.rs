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
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Layer, ServiceExt};

use super::tls::Tls;
use crate::is_beyond_loopback;

/// For a request's head, and so also how long an idle connection is kept. It is longer than the
/// minute between Claude Code's metric exports.
const HEAD_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long requests in flight get to finish when the receiver stops.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection younger than this may still bring its first request when the receiver stops.
/// Clients take a new connection that closes unanswered for a failure, and a reload must fail none.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(2);
const TLS_HANDSHAKE: u8 = 0x16;

/// A port that speaks TLS.
#[derive(Clone)]
pub(crate) struct Secured {
    pub(crate) tls: Arc<Tls>,
    /// Answers loopback peers that speak plain HTTP there all the same.
    pub(crate) plain_on_loopback: Option<Router>,
}

pub(crate) async fn serve(
    listener: TcpListener,
    router: Router,
    tls: Option<Secured>,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok(accepted) => {
                let closing = Closing::new(stop.clone());
                connections.spawn(connection(accepted, router.clone(), tls.clone(), closing));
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

/// Says when one connection is to take no more requests.
struct Closing {
    stop: CancellationToken,
    first_request: CancellationToken,
    grace_ends: Instant,
}

impl Closing {
    fn new(stop: CancellationToken) -> Self {
        let grace_ends = Instant::now() + FIRST_REQUEST_GRACE;
        Self { stop, first_request: CancellationToken::new(), grace_ends }
    }

    /// What `work` gives, unless it is time to close first.
    async fn run_until_due<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let due = async {
            self.stop.cancelled().await;
            let _ = timeout_at(self.grace_ends, self.first_request.cancelled()).await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = due => None,
        }
    }
}

/// A connection's errors are its peer's business, so they end it quietly.
async fn connection(
    (stream, peer): (TcpStream, SocketAddr),
    router: Router,
    tls: Option<Secured>,
    closing: Closing,
) -> Option<()> {
    let _ = stream.set_nodelay(true);
    let mut first = [0];
    let peek = timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first));
    closing.run_until_due(peek).await?.ok()?.ok()?;
    match tls {
        None => answer(stream, peer, router, closing).await,
        Some(Secured { tls, .. }) if first == [TLS_HANDSHAKE] => {
            let handshake = timeout(FIRST_BYTE_TIMEOUT, tls.acceptor().accept(stream));
            let stream = closing.run_until_due(handshake).await?.ok()?.ok()?;
            answer(stream, peer, router, closing).await;
        }
        Some(Secured { plain_on_loopback: Some(plain), .. }) if !is_beyond_loopback(&peer) => {
            answer(stream, peer, plain, closing).await;
        }
        Some(_) => answer(stream, peer, Router::new().fallback(ask_for_tls), closing).await,
    }
    Some(())
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: SocketAddr,
    router: Router,
    closing: Closing,
) {
    let first_request = closing.first_request.clone();
    let service = Extension(ConnectInfo(peer)).layer(router).map_request(move |request| {
        first_request.cancel();
        request
    });
    let service = TowerToHyperService::new(service);
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(HEAD_TIMEOUT);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if closing.run_until_due(serving.as_mut()).await.is_none() {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(STOP_TIMEOUT, serving).await;
    }
}

/// Not a 400, which would tell an exporter that its batch is at fault.
async fn ask_for_tls(body: Body) -> impl IntoResponse {
    super::body::discard(body);
    let message = "this port speaks TLS; log in with the receiver's https:// URL, or start the \
        receiver with --plain-http if a proxy adds TLS";
    (StatusCode::UPGRADE_REQUIRED, Json(serde_json::json!({"message": message})))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nhost: here\r\n\r\n";

    async fn rest_of(mut stream: TcpStream) -> String {
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        text
    }

    #[tokio::test]
    async fn a_stop_answers_the_first_request_of_a_connection_that_was_just_accepted() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
        let serving = tokio::spawn(serve(listener, Router::new(), None, stop.clone()));
        let begin = async |bytes: usize| {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(&REQUEST[..bytes]).await.unwrap();
            (stream, &REQUEST[bytes..])
        };
        let (silent, _) = begin(0).await;
        // After one byte, it is not yet known which version of HTTP it is.
        let late = [begin(0).await, begin(1).await, begin(20).await];
        // Connections are accepted in order, so this one's reply says that all were.
        let (mut answered, _) = begin(REQUEST.len()).await;
        answered.read_u8().await.unwrap();
        stop.cancel();
        rest_of(answered).await;
        for (mut stream, rest) in late {
            stream.write_all(rest).await.unwrap();
            assert!(rest_of(stream).await.starts_with("HTTP/1.1 404"), "{}", rest.len());
        }
        assert_eq!(rest_of(silent).await, "");
        serving.await.unwrap();
    }
}
