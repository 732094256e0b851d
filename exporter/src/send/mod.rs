//! Empties the outbox into a receiver. A batch leaves the outbox only once it is accepted.

mod by_account;
mod check_in;
mod destination;
mod pinned;
pub(crate) mod session_accounts;
pub(crate) mod split;
mod tls;
mod transport;
mod undelivered;
mod uploads;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use reqwest::header::HeaderMap;
use tokenledger_files::durable;
use tokenledger_proto::Names;
use tokenledger_proto::ledger::{Receipt, is_temporary_rejection};

use crate::deliveries::Deliveries;
use crate::outbox::{Origin, Outbox, Stored};
use crate::{Batch, resend, strict};
pub use destination::{Destination, Protocol, Trust};
pub use pinned::{Fingerprint, ReceiverCertificate};
use split::TimeValidity;
pub use tls::{Certificates, TlsFailure, with_tls_remedy};
use transport::{Acceptance, Outcome};

/// Five attempts in about three seconds.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(133))
    .with_max_times(4)
    .with_jitter();
/// A receiver that asks for a longer pause gets it from the caller, or from the next export.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A store takes a backlog far quicker in a few large requests. The Collector allows 20 MiB.
const MAX_MERGED_BYTES: usize = 12 << 20;
const MAX_NOTICES: usize = 10;

/// What was delivered, summed over any number of batches.
#[derive(Debug, Default)]
pub struct Delivery {
    /// Records in accepted batches, the next two included.
    pub records: u64,
    /// The receiver will never take these.
    pub rejected: u64,
    /// It may take these later, so they are in [`Outbox::waiting`].
    pub waiting: u64,
    /// What the receiver said of the batches that it accepted, each message once.
    pub notices: Vec<String>,
    pub set_aside_batches: u64,
    pub last_set_aside_reason: Option<String>,
    /// The telemetry that waits on disk for other destinations, in words.
    pub for_others: Vec<String>,
}

/// Why sending stopped. Whatever was not sent is still in the outbox.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Trying again later may work.
    #[error("{reason}")]
    Unavailable { reason: String, retry_after: Option<Duration> },
    /// Someone must put it right: a token, an address, a protocol.
    #[error("{0}")]
    Refused(String),
    /// The token is missing, wrong or revoked. Trying again is no use until there is a new one.
    #[error("{0}")]
    Unauthenticated(String),
    /// The workspace does not take the Claude account that this machine is signed in to.
    #[error("{0}")]
    OtherAccount(String),
    #[error("cannot use the outbox: {0}")]
    Outbox(#[from] io::Error),
}

impl SendError {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Unavailable { .. } => {
                "Start a receiver with `tokenledger up` or `serve`, or name one with --endpoint"
            }
            Self::Refused(_) => {
                "Check the endpoint, the protocol, and any certificates or credentials"
            }
            Self::Unauthenticated(_) => {
                "Run `tokenledger login URL` with this receiver's URL, or set a valid TOKENLEDGER_TOKEN"
            }
            Self::OtherAccount(_) => {
                "Run `tokenledger login` to join this Claude account's own workspace, or have an \
                 owner admit the account"
            }
            Self::Outbox(_) => "Check the disk's space and permissions",
        }
    }
}

/// The outbox, and the record of where its batches went. Only the holder of the
/// [`crate::Exporter`] has one.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub(crate) outbox: Outbox,
    deliveries: Arc<Mutex<Deliveries>>,
}

impl Outgoing {
    pub(crate) fn open(dir: &Path) -> Self {
        Self { outbox: Outbox::new(dir), deliveries: Arc::new(Deliveries::open(dir).into()) }
    }

    pub(crate) fn deliveries(&self) -> MutexGuard<'_, Deliveries> {
        self.deliveries.lock().expect("no panic while locked")
    }
}

pub struct Sender {
    destination: Destination,
    client: reqwest::Client,
    /// The accounts whose queues the workspace has turned down. They wait for the next check-in.
    refused: Mutex<BTreeSet<String>>,
    /// Likewise, the files of undelivered telemetry that it has turned down.
    turned_down: Mutex<BTreeSet<PathBuf>>,
}

/// Queued batches joined into one request. Joined protobuf messages are one message.
#[derive(Default)]
struct MergedBatch {
    paths: Vec<PathBuf>,
    records: u64,
    request: Vec<u8>,
}

impl Sender {
    pub fn new(destination: Destination) -> anyhow::Result<Self> {
        Ok(Self {
            client: transport::client(&destination)?,
            destination,
            refused: Mutex::default(),
            turned_down: Mutex::default(),
        })
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Sends batches, oldest first, until none is left. Cancelling it at worst sends one twice.
    pub(crate) async fn drain(
        &self,
        outgoing: &Outgoing,
        names: &Names,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        for queue in [&outgoing.outbox, &outgoing.outbox.unconfirmed()] {
            self.send_queue(queue, outgoing, names, delivery).await?;
        }
        self.send_undelivered(outgoing.outbox.exporter_dir(), names, delivery).await?;
        self.send_accounts_queues(outgoing, names, delivery).await
    }

    /// Tries once more the records that were rejected for a cause that can pass.
    pub(crate) async fn retry_waiting(
        &self,
        outgoing: &Outgoing,
        names: &Names,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        self.refused().clear();
        self.turned_down().clear();
        // They go back to `waiting` if they are rejected again.
        let retried = outgoing.outbox.retried();
        retried.take_all(&outgoing.outbox.waiting())?;
        let sent = self.send_queue(&retried, outgoing, names, delivery).await;
        outgoing.outbox.waiting().take_all(&retried)?;
        sent
    }

    async fn send_queue(
        &self,
        queue: &Outbox,
        outgoing: &Outgoing,
        names: &Names,
        delivery: &mut Delivery,
    ) -> Result<(), SendError> {
        // After a refusal batches go one at a time, to find the one at fault.
        let mut join_up_to = Batch::FULL_BYTES;
        let mut buffer = Vec::new();
        'listing: loop {
            let queued = queue.queued()?;
            if queued.is_empty() {
                return Ok(());
            }
            self.ensure_trusted().await?;
            let mut queued = self.sort_by_account(queue, queued)?.into_iter().peekable();
            while queued.peek().is_some() {
                let empty = std::mem::take(&mut buffer);
                let mut merged = next_merged(queue, &mut queued, join_up_to, empty, delivery)?;
                let Some(first) = merged.paths.first() else { continue };
                let may_hold_names = |path: &PathBuf| Origin::of(path) != Origin::Hashed;
                if names.is_strict() && merged.paths.iter().any(may_hold_names) {
                    merged.request =
                        strict::applied(&merged.request, names).map_err(io::Error::from)?;
                }
                let admitted = self.destination.without_other_agents(&merged.request);
                // A resend marks what is left out as unsent, should the destination ever take it.
                let has_left_out = admitted.is_some();
                let before_retiring = || match has_left_out {
                    true => resend::request_all(queue.exporter_dir()),
                    false => Ok(()),
                };
                if let Some((records, rest)) = admitted {
                    (merged.records, merged.request) = (records as u64, rest);
                }
                let request = Bytes::from(merged.request);
                let (outcome, receipt) = self.deliver(&request, outgoing).await;
                match outcome {
                    Outcome::Accepted(acceptance) => {
                        self.note_acceptance(&acceptance, receipt, outgoing)?;
                        if acceptance.is_temporary() {
                            self.hold_back(&request, &acceptance, outgoing, delivery).await?;
                        }
                        before_retiring()?;
                        queue.retire(&merged.paths)?;
                        delivery.accept(merged.records, &acceptance);
                        // Only now, so that a link too slow for large ones still gets somewhere.
                        if join_up_to > 0 && self.destination.protocol == Protocol::HttpProtobuf {
                            join_up_to = MAX_MERGED_BYTES;
                        }
                        buffer = request.try_into_mut().map(Vec::from).unwrap_or_default();
                    }
                    Outcome::Failed(error) => return Err(error),
                    Outcome::Invalid(_) | Outcome::TooLarge(_) if merged.paths.len() > 1 => {
                        join_up_to = 0;
                        continue 'listing;
                    }
                    Outcome::Invalid(reason) => delivery.set_aside(queue, first, reason)?,
                    Outcome::TooLarge(reason) => {
                        match split::halves(&request) {
                            Some(halves) => {
                                before_retiring().and_then(|()| queue.replace(first, &halves))?
                            }
                            None => delivery.set_aside(queue, first, reason)?,
                        }
                        join_up_to = 0;
                        continue 'listing;
                    }
                }
            }
        }
    }

    /// Puts the records that may have been rejected in [`Outbox::waiting`]. Each group of them is
    /// first tried alone, or those that were accepted would wait, and be sent, for ever.
    async fn hold_back(
        &self,
        request: &[u8],
        reply: &Acceptance,
        outgoing: &Outgoing,
        delivery: &mut Delivery,
    ) -> io::Result<()> {
        let groups = split::by_likely_outcome(request, reply.time.unwrap_or_else(SystemTime::now))?;
        let is_alone = groups.len() == 1;
        for (validity, (records, group)) in groups {
            let group = Bytes::from(group);
            if !is_alone
                && let (Outcome::Accepted(reply), receipt) = self.deliver(&group, outgoing).await
            {
                self.note_acceptance(&reply, receipt, outgoing)?;
                if !reply.is_temporary() {
                    continue;
                }
            }
            let path = outgoing.outbox.waiting().push_copy(records, &group)?;
            if validity == TimeValidity::TooEarly {
                delivery.set_aside(
                    &outgoing.outbox,
                    &path,
                    "its records are dated before 2023".into(),
                )?;
            }
        }
        Ok(())
    }

    /// The reply names the ledger that took the upload, which may not be the one expected.
    fn note_acceptance(
        &self,
        acceptance: &Acceptance,
        receipt: Option<Receipt>,
        outgoing: &Outgoing,
    ) -> io::Result<()> {
        let mut deliveries = outgoing.deliveries();
        match acceptance.ledger.as_deref() {
            Some("") if receipt.is_some() && !deliveries.is_elsewhere(&self.destination) => {}
            id => deliveries.reach(id.filter(|id| !id.is_empty()), &self.destination)?,
        }
        receipt.into_iter().for_each(|receipt| deliveries.acknowledge(receipt));
        Ok(())
    }

    async fn ensure_trusted(&self) -> Result<(), SendError> {
        match self.destination.trust {
            Trust::Named | Trust::Own => Ok(()),
            Trust::OwnStopped | Trust::Unnamed => self.identify().await.map(drop),
        }
    }

    /// Makes one attempt at sending `batch`, past the outbox, and says whether all was accepted.
    pub async fn try_now(&self, machine: &str, batch: &Batch) -> bool {
        let outcome = self.attempt(machine, batch).await;
        matches!(outcome, Outcome::Accepted(Acceptance { rejected: 0, .. }))
    }

    /// Passes on another program's upload to `/v1/SIGNAL` as it is. `None` if nothing answers.
    pub async fn pass_on(
        &self,
        signal: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Option<reqwest::Response> {
        self.ensure_trusted().await.ok()?;
        let of_one_hop = ["host", "connection", "content-length", "transfer-encoding", "expect"];
        for name in of_one_hop.into_iter().chain(["accept-encoding", "upgrade", "keep-alive"]) {
            headers.remove(name);
        }
        let url = self.destination.url_for(signal);
        self.client.post(url).headers(headers).body(body).send().await.ok()
    }

    /// Makes one upload of no records, to learn whether the receiver would take one.
    pub async fn probe(&self) -> Result<(), SendError> {
        self.send_once("", &Batch::default()).await
    }

    /// Sends a batch that is not worth keeping, nor worth a word if the receiver rejects it.
    pub(crate) async fn send_once(&self, machine: &str, batch: &Batch) -> Result<(), SendError> {
        match self.attempt(machine, batch).await {
            Outcome::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn attempt(&self, machine: &str, batch: &Batch) -> Outcome {
        if let Err(error) = self.ensure_trusted().await {
            return Outcome::Failed(error);
        }
        let request = batch.to_request(machine).into();
        transport::attempt(&self.client, &self.destination, request, None).await
    }

    /// Tries a few times, with growing and jittered pauses or the pause that the receiver names.
    async fn deliver(&self, request: &Bytes, outgoing: &Outgoing) -> (Outcome, Option<Receipt>) {
        let attempt = async || {
            let (to, receipt) = (&self.destination, outgoing.deliveries().number());
            (transport::attempt(&self.client, to, request.clone(), receipt).await, receipt)
        };
        for pause in RETRIES.build() {
            match attempt().await {
                (Outcome::Failed(SendError::Unavailable { reason, retry_after: after }), _)
                    if after.is_none_or(|d| d <= LONGEST_PAUSE) =>
                {
                    tracing::debug!("will send again: {reason}");
                    tokio::time::sleep(pause.max(after.unwrap_or_default())).await;
                }
                outcome => return outcome,
            }
        }
        attempt().await
    }
}

impl Acceptance {
    fn is_temporary(&self) -> bool {
        self.rejected > 0 && is_temporary_rejection(&self.message)
    }
}

impl Delivery {
    fn accept(&mut self, records: u64, acceptance: &Acceptance) {
        self.records += records;
        let count = if acceptance.is_temporary() { &mut self.waiting } else { &mut self.rejected };
        *count += acceptance.rejected.min(records);
        // Our receiver lists a batch's causes in the order of how common they are.
        for cause in acceptance.message.split("; ").filter(|cause| !cause.is_empty()) {
            self.notice(cause);
        }
    }

    fn notice(&mut self, text: &str) {
        if self.notices.len() < MAX_NOTICES && !self.notices.iter().any(|seen| seen == text) {
            self.notices.push(text.to_owned());
        }
    }

    fn set_aside(&mut self, outbox: &Outbox, path: &Path, reason: String) -> io::Result<()> {
        outbox.set_aside(path, &reason)?;
        self.set_aside_batches += 1;
        self.last_set_aside_reason = Some(reason);
        Ok(())
    }
}

/// Joins small batches, since a week offline leaves thousands and each request costs an insert.
fn next_merged(
    outbox: &Outbox,
    queued: &mut std::iter::Peekable<impl Iterator<Item = PathBuf>>,
    join_up_to: usize,
    mut buffer: Vec<u8>,
    delivery: &mut Delivery,
) -> io::Result<MergedBatch> {
    // All at once, since growing step by step would hold two copies.
    buffer.clear();
    buffer.reserve_exact(join_up_to);
    let mut merged = MergedBatch { request: buffer, ..MergedBatch::default() };
    while let Some(path) = queued.next_if(|path| {
        let joined = |len| merged.request.len() as u64 + len <= join_up_to as u64;
        merged.paths.is_empty() || path.metadata().is_ok_and(|metadata| joined(metadata.len()))
    }) {
        let fault = match outbox.read(&path, &mut merged.request)? {
            Stored::Request { records } => {
                merged.records += records;
                merged.paths.push(path);
                continue;
            }
            Stored::Gone => {
                durable::remove(&path)?;
                continue;
            }
            Stored::Damaged => "the batch's file is damaged",
            Stored::FromNewerVersion => "the batch was written by a newer tokenledger",
        };
        delivery.set_aside(outbox, &path, fault.to_owned())?;
    }
    Ok(merged)
}
