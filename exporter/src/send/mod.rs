//! Empties the outbox into a receiver. A batch leaves the outbox only once it is accepted.

mod account;
mod destination;
mod tls;
mod transport;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokenledger_proto::otlp::ExportLogsServiceRequest;

use crate::outbox::{Outbox, Stored};
use crate::{Batch, durable};
pub use destination::{Destination, Protocol};
pub use tls::{Certificates, TlsFailure, with_tls_remedy};
use transport::Outcome;

const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A receiver that asks for a longer pause gets it from the caller, or from the next export.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A store takes a backlog far quicker in a few large requests. The Collector allows 20 MiB.
const LARGEST_PARCEL: usize = 12 << 20;
const MAX_NOTICES: usize = 10;

/// What was delivered, summed over any number of batches.
#[derive(Debug, Default)]
pub struct Delivery {
    /// Records in accepted batches, `rejected` included.
    pub records: u64,
    pub rejected: u64,
    /// What the receiver said of the batches that it accepted, each message once.
    pub notices: Vec<String>,
    pub set_aside_batches: u64,
    pub last_set_aside_reason: Option<String>,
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

pub struct Sender {
    destination: Destination,
    client: reqwest::Client,
}

/// Queued batches joined into one request. Joined protobuf messages are one message.
#[derive(Default)]
struct Parcel {
    paths: Vec<PathBuf>,
    records: u64,
    request: Vec<u8>,
}

impl Sender {
    pub fn new(destination: Destination) -> anyhow::Result<Self> {
        Ok(Self { client: transport::client(&destination)?, destination })
    }

    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Sends batches, oldest first, until none is left. Only the holder of the
    /// [`crate::Exporter`] should call it. Cancelling it at worst sends a batch twice.
    pub async fn drain(&self, outbox: &Outbox, delivery: &mut Delivery) -> Result<(), SendError> {
        // After a refusal batches go one at a time, to find the one at fault.
        let mut join_up_to = Batch::FULL_BYTES;
        let mut buffer = Vec::new();
        'listing: loop {
            let queued = outbox.queued()?;
            if queued.is_empty() {
                return Ok(());
            }
            let mut queued = queued.into_iter().peekable();
            while queued.peek().is_some() {
                let empty = std::mem::take(&mut buffer);
                let parcel = next_parcel(outbox, &mut queued, join_up_to, empty, delivery)?;
                let Some(first) = parcel.paths.first() else { continue };
                let request = Bytes::from(parcel.request);
                match self.deliver(&request).await {
                    Outcome::Accepted { rejected, message } => {
                        parcel.paths.iter().try_for_each(|path| durable::remove(path))?;
                        delivery.accept(parcel.records, rejected, message);
                        // Only now, so that a link too slow for large ones still gets somewhere.
                        if join_up_to > 0 && self.destination.protocol == Protocol::HttpProtobuf {
                            join_up_to = LARGEST_PARCEL;
                        }
                        buffer = request.try_into_mut().map(Vec::from).unwrap_or_default();
                    }
                    Outcome::Failed(error) => return Err(error),
                    Outcome::Invalid(_) | Outcome::TooLarge(_) if parcel.paths.len() > 1 => {
                        join_up_to = 0;
                        continue 'listing;
                    }
                    Outcome::Invalid(reason) => delivery.set_aside(outbox, first, reason)?,
                    Outcome::TooLarge(reason) => {
                        match halves(&request) {
                            Some(halves) => outbox.replace(first, &halves)?,
                            None => delivery.set_aside(outbox, first, reason)?,
                        }
                        join_up_to = 0;
                        continue 'listing;
                    }
                }
            }
        }
    }

    /// Makes one attempt at sending `batch`, past the outbox, and says whether it was accepted.
    pub async fn try_now(&self, machine: &str, batch: &Batch) -> bool {
        matches!(self.attempt(machine, batch).await, Outcome::Accepted { .. })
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
        transport::attempt(&self.client, &self.destination, batch.to_request(machine).into()).await
    }

    /// Tries a few times, with growing and jittered pauses or the pause that the receiver names.
    async fn deliver(&self, request: &Bytes) -> Outcome {
        let attempt = || transport::attempt(&self.client, &self.destination, request.clone());
        for failures in 0..ATTEMPTS - 1 {
            match attempt().await {
                Outcome::Failed(SendError::Unavailable { reason, retry_after: after })
                    if after.is_none_or(|d| d <= LONGEST_PAUSE) =>
                {
                    tracing::debug!("will send again: {reason}");
                    let backoff = (FIRST_PAUSE * (1 << failures)).mul_f64(0.5 + fastrand::f64());
                    tokio::time::sleep(backoff.max(after.unwrap_or_default())).await;
                }
                outcome => return outcome,
            }
        }
        attempt().await
    }
}

impl Delivery {
    fn accept(&mut self, records: u64, rejected: u64, message: String) {
        self.records += records;
        self.rejected += rejected.min(records);
        // Our receiver lists a batch's causes in the order of how common they are.
        for cause in message.split("; ").filter(|cause| !cause.is_empty()) {
            if self.notices.len() < MAX_NOTICES && !self.notices.iter().any(|seen| seen == cause) {
                self.notices.push(cause.to_owned());
            }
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
fn next_parcel(
    outbox: &Outbox,
    queued: &mut std::iter::Peekable<impl Iterator<Item = PathBuf>>,
    join_up_to: usize,
    mut buffer: Vec<u8>,
    delivery: &mut Delivery,
) -> io::Result<Parcel> {
    // All at once, since growing step by step would hold two copies.
    buffer.clear();
    buffer.reserve_exact(join_up_to);
    let mut parcel = Parcel { request: buffer, ..Parcel::default() };
    while let Some(path) = queued.next_if(|path| {
        let joined = |len| parcel.request.len() as u64 + len <= join_up_to as u64;
        parcel.paths.is_empty() || path.metadata().is_ok_and(|metadata| joined(metadata.len()))
    }) {
        let fault = match outbox.read(&path, &mut parcel.request)? {
            Stored::Request { records } => {
                parcel.records += records;
                parcel.paths.push(path);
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
    Ok(parcel)
}

/// The two halves of one batch's request, each with its record count, unless it cannot be split.
fn halves(request: &[u8]) -> Option<[(usize, Vec<u8>); 2]> {
    let whole = ExportLogsServiceRequest::decode(request).ok()?;
    let scopes = whole.resource_logs.iter().flat_map(|logs| &logs.scope_logs);
    let total: usize = scopes.map(|scope| scope.log_records.len()).sum();
    let part = |kept: Range<usize>| {
        let (mut part, mut positions) = (whole.clone(), 0..);
        part.resource_logs.retain_mut(|logs| {
            for scope in &mut logs.scope_logs {
                scope.log_records.retain(|_| positions.next().is_some_and(|at| kept.contains(&at)));
            }
            logs.scope_logs.iter().any(|scope| !scope.log_records.is_empty())
        });
        (kept.len(), part.encode_to_vec())
    };
    (total > 1).then(|| [part(0..total / 2), part(total / 2..total)])
}
