//! Gives a sign-in link to this user's browser, on Linux, where any user can read a command line.
//!
//! The browser is started on an address that holds no secret, and is redirected from there once
//! the kernel has said whose connection it is. A private file would not do: a Snap or a Flatpak
//! cannot read it, and a page from a file is another site.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::plain_page::plain_page;

const SOCKETS: &str = "/proc/net/tcp";
/// States, as that table has them. A socket that is closing may be listed as root's.
const ESTABLISHED: &str = "01";
const LISTENING: &str = "0A";
/// A browser may hold a spare connection open.
const LAST_REPLY: Duration = Duration::from_secs(1);

pub struct HandOver {
    /// For the browser's command line.
    pub url: String,
    has_come: Arc<Notify>,
    serving: JoinHandle<io::Result<()>>,
}

impl HandOver {
    pub async fn offer(link: String) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let own = listener.local_addr()?;
        let user = look_up(own, (Ipv4Addr::UNSPECIFIED, 0).into(), LISTENING).await;
        let user = user.ok_or_else(|| io::Error::other(format!("{SOCKETS} lacks our socket")))?;
        // So that a web page cannot find it by trying ports.
        let path = format!("/{}", &tokenledger_proto::random_hex()[..16]);
        let (has_come, stop) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let signals = [Arc::clone(&has_come), Arc::clone(&stop)];
        let answer = async move |ConnectInfo(peer): ConnectInfo<SocketAddr>| {
            if look_up(peer, own, ESTABLISHED).await != Some(user) {
                let advice =
                    "<p>Open the link that <code>tokenledger dashboard</code> printed.</p>";
                return plain_page(StatusCode::FORBIDDEN, "this browser is another user's", advice);
            }
            signals.iter().for_each(|signal| signal.notify_one());
            Redirect::to(&link).into_response()
        };
        let router = Router::new().route(&path, get(answer));
        let serving =
            axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>())
                .with_graceful_shutdown(async move { stop.notified().await });
        let serving = tokio::spawn(serving.into_future());
        Ok(Self { url: format!("http://{own}{path}"), has_come, serving })
    }

    /// Whether a browser has taken the link within `patience`.
    pub async fn is_taken(mut self, patience: Duration) -> bool {
        let has_come = timeout(patience, self.has_come.notified()).await.is_ok();
        let _ = timeout(LAST_REPLY, &mut self.serving).await;
        self.serving.abort();
        has_come
    }
}

async fn look_up(local: SocketAddr, remote: SocketAddr, state: &str) -> Option<u32> {
    // A reading can miss a line while other sockets come and go.
    for _ in 0..3 {
        let table = tokio::fs::read_to_string(SOCKETS).await.ok()?;
        if let Some(user) = user_of(&table, local, remote, state) {
            return Some(user);
        }
    }
    None
}

fn user_of(table: &str, local: SocketAddr, remote: SocketAddr, state: &str) -> Option<u32> {
    let spell = |address| match address {
        SocketAddr::V4(it) => {
            Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(it.ip().octets()), it.port()))
        }
        SocketAddr::V6(_) => None,
    };
    let (local, remote) = (spell(local)?, spell(remote)?);
    table.lines().find_map(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        (fields.get(1..4)? == [&*local, &*remote, state]).then(|| fields.get(7)?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_its_own_ends_users_and_only_while_it_is_open() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid
            0: 0100007F:1000 0100007F:2000 01 00000000:00000000 00:00000000 00000000 1000 0 7
            1: 0100007F:2000 0100007F:1000 01 00000000:00000000 00:00000000 00000000 1001 0 8
            2: 0100007F:3000 0100007F:1000 05 00000000:00000000 03:00000000 00000000 0 0 0";
        let at = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let user = |port| user_of(table, at(port), at(0x1000), ESTABLISHED);
        assert_eq!([0x2000, 0x3000, 0x4000].map(user), [Some(1001), None, None]);
    }
}
