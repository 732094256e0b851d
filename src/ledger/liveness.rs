//! Tells a receiver that is slow from one that does not answer at all, as when it is suspended.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Once;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokenledger_store::notice;
use tokio::time::{sleep, timeout};

use super::store_lock::Running;

/// How long a wait goes unmentioned.
pub(super) const NOTICE_AFTER: Duration = Duration::from_secs(2);
/// How much longer a receiver may stay silent.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(6);
/// A query that takes this long is mentioned, even though the receiver is alive.
const SLOW: Duration = Duration::from_secs(10);

pub(super) fn local_client() -> Result<reqwest::Client> {
    // Loading the system's certificates would be most of a report's time.
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?)
}

impl Running {
    /// Whether it is listening. Fails if it is, and yet gives no answer.
    pub async fn answers(&self) -> Result<bool> {
        let pid = self.pid;
        let ping = local_client()?.get(format!("http://{}/healthz", self.local.http)).send();
        let mut ping = std::pin::pin!(ping);
        if let Ok(reply) = timeout(NOTICE_AFTER, &mut ping).await {
            return Ok(reply.is_ok());
        }
        notice(&format!("waiting for this home's receiver, process {pid}, to answer"));
        timeout(SILENCE_TIMEOUT, ping)
            .await
            .map(|reply| reply.is_ok())
            .map_err(|_| anyhow!(self.silence()))
    }

    /// For callers that carry on regardless, and so would wait for it unexplained. It asks once in
    /// a process's life.
    pub(super) fn mention_if_silent(&self) {
        static ASKED: Once = Once::new();
        let ping = || {
            let mut stream = TcpStream::connect_timeout(&self.local.http, NOTICE_AFTER)?;
            stream.set_read_timeout(Some(NOTICE_AFTER))?;
            stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n")?;
            stream.read(&mut [0; 512])
        };
        let is_timeout = |kind| matches!(kind, ErrorKind::WouldBlock | ErrorKind::TimedOut);
        ASKED.call_once(|| {
            if self.pid != std::process::id() && ping().is_err_and(|error| is_timeout(error.kind()))
            {
                notice(&self.silence());
            }
        });
    }

    fn silence(&self) -> String {
        let pid = self.pid;
        format!(
            "this home's receiver, process {pid}, does not answer. If it is suspended, resume it \
             with `fg` or `kill -CONT {pid}`; otherwise end it and start it again"
        )
    }

    /// Waits for `work` however long it takes, unless the receiver falls silent.
    pub async fn while_alive<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let silence = async {
            loop {
                sleep(NOTICE_AFTER / 2).await;
                // One that is stopping no longer listens, but finishes what it has begun.
                if let Err(error) = self.answers().await {
                    return error;
                }
            }
        };
        let mention = async {
            sleep(SLOW).await;
            notice("the receiver is still working on it");
            std::future::pending().await
        };
        tokio::select! {
            outcome = work => outcome,
            error = silence => Err(error),
            error = mention => Err(error),
        }
    }
}
