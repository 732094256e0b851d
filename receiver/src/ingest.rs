//! One export request, from its bytes to durable rows. Both transports end here.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use tokenledger_access::{AccountCheck, Accounts, Denied};
use tokenledger_alerts::{IngestSignal, Rise};
use tokenledger_ingest::normalise::stored_rows::{self, Output};
use tokenledger_ingest::normalise::{
    EarlierIds, LimitExceeded, Normalised, Normaliser, Policy, Tally, Team,
};
use tokenledger_ingest::otlp::{self, Encoding, Signal};
use tokenledger_proto::Names;
use tokenledger_proto::ledger::Receipt;
use tokenledger_rows::{Batch, MachineRow, RowOrigin, Sender, Source, Table};
use tokenledger_store::maintenance::Maintenance;
use tokenledger_store::spool::Spool;
use tokenledger_store::writer::Writer;
use tokenledger_store::{DEFAULT_WORKSPACE, StoreError};
use tokio::sync::Semaphore;
use tonic::Code;

use crate::accounts::{Seen, note_refusal};
use crate::earlier_ids::KnownIds;

/// A larger body is decoded off the threads that serve connections.
const INLINE_BYTES: usize = 64 << 10;
/// A machine's last upload is stored no more often than this.
const UPLOAD_RESOLUTION: SignedDuration = SignedDuration::from_secs(60);

/// Why a whole request was turned away.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the request cannot be decoded: {0}")]
    Malformed(String),
    #[error(
        "the request is larger than the limit of {0} bytes, which also applies after decompression"
    )]
    TooLarge(usize),
    #[error("the request holds more than the limit of {0}; send smaller batches")]
    TooMuch(#[from] LimitExceeded),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("there is nothing here; send OTLP with POST to /v1/logs, /v1/metrics or /v1/traces")]
    NotFound,
    #[error("OTLP is sent with POST")]
    WrongMethod,
    #[error("the request's body did not arrive in time")]
    TooSlow,
    #[error(transparent)]
    Denied(Denied),
    /// The only refusal that a sender should answer by sending the same again.
    #[error("try again shortly: {0}")]
    Unavailable(String),
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        match denied {
            Denied::Failed(_) => Self::Unavailable(denied.to_string()),
            _ => Self::Denied(denied),
        }
    }
}

impl Refusal {
    pub(crate) fn codes(&self) -> (StatusCode, Code) {
        match self {
            Self::Malformed(_) => (StatusCode::BAD_REQUEST, Code::InvalidArgument),
            Self::TooLarge(_) | Self::TooMuch(_) => {
                (StatusCode::PAYLOAD_TOO_LARGE, Code::ResourceExhausted)
            }
            Self::Unsupported(_) => (StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::Unimplemented),
            Self::Forbidden(_) => (StatusCode::FORBIDDEN, Code::PermissionDenied),
            Self::NotFound => (StatusCode::NOT_FOUND, Code::Unimplemented),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, Code::Unimplemented),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded),
            Self::Denied(denied) => {
                let code = match denied {
                    Denied::Unauthenticated(_) => Code::Unauthenticated,
                    Denied::Forbidden(_) | Denied::Withheld(_) => Code::PermissionDenied,
                    Denied::Invalid(_) => Code::InvalidArgument,
                    Denied::NotFound(_) => Code::NotFound,
                    Denied::Conflict(_) => Code::FailedPrecondition,
                    Denied::TooManyAttempts => Code::ResourceExhausted,
                    Denied::Failed(_) => Code::Unavailable,
                };
                (denied.status(), code)
            }
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, Code::Unavailable),
        }
    }
}

pub(crate) struct Export {
    pub(crate) sender: Sender,
    /// Present when the sender has a workspace's token.
    pub(crate) accounts: Option<AccountCheck>,
    pub(crate) headers: ExportHeaders,
    pub(crate) signal: Signal,
    pub(crate) encoding: Encoding,
    pub(crate) gzipped: bool,
    pub(crate) body: Bytes,
}

pub(crate) struct ExportHeaders {
    /// The one in which `tokenledger run` passes its context.
    pub(crate) run_context: String,
    pub(crate) wants_strict: bool,
    pub(crate) receipt: Option<Receipt>,
}

/// The receiver's own say in how names are stored.
#[derive(Clone)]
pub struct Privacy {
    /// For senders that have no workspace's token.
    pub salt: String,
    /// Asked for each upload, so that a change takes effect at once.
    pub is_strict: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Lets Claude Code's `host.name` name its machine.
    pub use_host_name: bool,
}

pub(crate) struct Ingest {
    privacy: Privacy,
    pub(crate) maintenance: Arc<Maintenance>,
    writer: Writer,
    pub(crate) spool: Option<Arc<Spool>>,
    pub(crate) max_request_bytes: usize,
    /// Bounds the memory that inflated bodies take.
    decoders: Arc<Semaphore>,
    last_uploads: Mutex<HashMap<(String, String, Source), Timestamp>>,
    known_ids: Arc<KnownIds>,
    pub(crate) ingest_signal: IngestSignal,
}

impl Ingest {
    pub(crate) fn new(
        privacy: Privacy,
        maintenance: Arc<Maintenance>,
        writer: Writer,
        spool: Option<Arc<Spool>>,
        max_request_bytes: usize,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let decoders = Arc::new(Semaphore::new(cores.min(8)));
        let (last_uploads, ingest_signal) = Default::default();
        Self {
            privacy,
            maintenance,
            writer,
            spool,
            max_request_bytes,
            decoders,
            last_uploads,
            known_ids: Arc::default(),
            ingest_signal,
        }
    }

    /// Returns once every record that can be stored is durable.
    pub(crate) async fn export(self: &Arc<Self>, export: Export) -> Result<Tally, Refusal> {
        let (export, mut sender) = (Arc::new(export), None);
        let (mut normalised, seen) = self.decode(&export, export.sender.clone()).await?;
        let is_store_healthy = self.spool.as_ref().is_none_or(|spool| spool.is_store_healthy());
        let is_tokenless = export.accounts.is_none();
        if is_tokenless
            && is_store_healthy
            && !normalised.sessions.is_empty()
            && let Some((workspace, machine)) =
                self.maintenance.session_router.claimant(&normalised.sessions).await
        {
            let claimant = sender.insert(Sender { workspace, machine: Some(machine) });
            normalised = self.decode(&export, claimant.clone()).await?.0;
        }
        let workspace = &sender.as_ref().unwrap_or(&export.sender).workspace;
        self.check_accounts(export.accounts.as_ref(), seen.accounts).await?;
        if let Some(check) = &export.accounts {
            for cause in seen.objections {
                note_refusal(&check.refuse(cause), &mut normalised.batch);
            }
        }
        let is_from_exporter =
            normalised.uploads.iter().any(|(_, source)| *source == Source::Transcript);
        self.note_uploads(workspace, Timestamp::now(), &mut normalised);
        let Normalised { mut batch, tally, sessions, has_events, .. } = normalised;
        export.headers.receipt.into_iter().for_each(|receipt| batch.push_receipt(receipt));
        let amounts = std::mem::take(&mut batch.amounts);
        if let Err(error) = self.write(workspace, batch).await {
            // So that the resend notes its upload again.
            self.last_uploads.lock().expect("no panic while locked").clear();
            return Err(unavailable(error));
        }
        if (has_events || !sessions.is_empty()) && (is_tokenless || workspace != DEFAULT_WORKSPACE)
        {
            let is_stored = self.spool.as_ref().is_none_or(|spool| spool.is_store_healthy());
            self.maintenance
                .session_router
                .after_upload(workspace, (sessions, has_events), is_stored)
                .await;
        }
        self.ingest_signal.note(tally.stored, is_from_exporter, || Rise {
            usd: self.maintenance.store.most_usd(&amounts),
            percent: amounts.percent,
        });
        Ok(tally)
    }

    async fn decode(
        self: &Arc<Self>,
        export: &Arc<Export>,
        sender: Sender,
    ) -> Result<(Normalised, Seen), Refusal> {
        let decoded = self.decode_knowing(export, sender.clone(), None).await?;
        if !decoded.0.has_hashed_ids {
            return Ok(decoded);
        }
        let is_store_healthy = self.spool.as_ref().is_none_or(|spool| spool.is_store_healthy());
        match self.known_ids.get(is_store_healthy.then_some(&self.maintenance.store)).await {
            earlier if earlier.is_empty() => Ok(decoded),
            earlier => self.decode_knowing(export, sender, Some(earlier)).await,
        }
    }

    async fn decode_knowing(
        self: &Arc<Self>,
        export: &Arc<Export>,
        sender: Sender,
        earlier: Option<EarlierIds>,
    ) -> Result<(Normalised, Seen), Refusal> {
        if !export.gzipped && export.body.len() <= INLINE_BYTES {
            return self.normalise(export, &sender, earlier);
        }
        let export = Arc::clone(export);
        self.off_thread(move |ingest| ingest.normalise(&export, &sender, earlier)).await
    }

    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let decoder = Arc::clone(&self.decoders).acquire_owned().await.map_err(unavailable)?;
        let ingest = Arc::clone(self);
        tokio::task::spawn_blocking(move || (work(&ingest), decoder).0)
            .await
            .map_err(unavailable)?
    }

    /// Stores a gzipped piece of the rows that a machine's own ledger holds.
    pub(crate) async fn take_rows(
        self: &Arc<Self>,
        (sender, accounts): (Sender, AccountCheck),
        table: Table,
        body: Bytes,
    ) -> Result<Tally, Refusal> {
        self.check_accounts(Some(&accounts), Accounts::default()).await?;
        let workspace = sender.workspace.clone();
        let check = move |ingest: &Self| {
            let policy = ingest.policy(Some(&accounts), false);
            let owner = RowOrigin {
                workspace: &sender.workspace,
                machine: sender.machine.as_deref().unwrap_or_default(),
                received_micros: Timestamp::now().as_microsecond().unsigned_abs(),
                is_copy: false,
            };
            let mut batch = Batch::without(policy.rules.deleted(owner.workspace));
            let tally = stored_rows::take(
                table,
                &ingest.inflate(&body)?,
                (&policy, owner),
                Output::Batch(&mut batch),
            );
            // The parser's own message would quote the sender's text.
            let malformed =
                |_| Refusal::Malformed("its rows do not fit this receiver's tables".into());
            Ok((batch, tally.map_err(malformed)?))
        };
        let (batch, tally) = self.off_thread(check).await?;
        self.write(&workspace, batch).await.map_err(unavailable)?;
        // An import, so alerts do not take it for news.
        self.ingest_signal.note(tally.stored, true, || Rise { usd: f64::INFINITY, percent: 0.0 });
        Ok(tally)
    }

    pub(crate) async fn check_accounts(
        &self,
        accounts: Option<&AccountCheck>,
        seen: Accounts,
    ) -> Result<(), Denied> {
        if let Some(accounts) = accounts
            && let Err(mismatch) = accounts.pass(seen).await
        {
            let mut batch = Batch::default();
            note_refusal(&mismatch, &mut batch);
            // The sender is owed the reason, whether or not that could be stored.
            let _ = self.writer.write(batch).await;
            return Err(mismatch.denied);
        }
        Ok(())
    }

    async fn write(&self, workspace: &str, batch: Batch) -> Result<(), StoreError> {
        let _no_move = self.maintenance.store.workspace_lock(workspace).read_owned().await;
        self.writer.write(batch).await
    }

    fn policy(&self, accounts: Option<&AccountCheck>, wants_strict: bool) -> Policy {
        // So that telemetry and the workspace's exporters hash a name alike.
        let salt = accounts.map_or(&*self.privacy.salt, AccountCheck::salt);
        let names = Names::new(salt.as_bytes(), wants_strict || (self.privacy.is_strict)());
        let team = accounts.filter(|check| check.is_team());
        let team = team.map(|check| Team { salt: salt.into(), declared: check.declared_person() });
        let (rules, use_host_name) = (self.maintenance.rules(), self.privacy.use_host_name);
        let is_relay = accounts.is_some_and(AccountCheck::is_relay);
        Policy { rules, names, use_host_name, is_relay, team }
    }

    fn normalise(
        &self,
        export: &Export,
        sender: &Sender,
        earlier: Option<EarlierIds>,
    ) -> Result<(Normalised, Seen), Refusal> {
        let body = if export.gzipped { self.inflate(&export.body)? } else { export.body.clone() };
        let (now, mut seen) = (Timestamp::now(), Seen::default());
        let policy = &self.policy(export.accounts.as_ref(), export.headers.wants_strict);
        let mut normaliser = Normaliser::new(policy, sender, now)
            .within(&export.headers.run_context)
            .knowing(earlier);
        otlp::decode(export.signal, export.encoding, &body, &mut |resource, item| {
            let item = item.and_then(|item| match &export.accounts {
                Some(check) => Ok(seen.admit(check, resource, &item).map(|()| item)?),
                None => Ok(item),
            });
            normaliser.take(resource, item)
        })
        .map_err(|fault| Refusal::Malformed(fault.to_string()))?;
        Ok((normaliser.finish()?, seen))
    }

    pub(crate) fn inflate(&self, body: &[u8]) -> Result<Bytes, Refusal> {
        let mut inflated = Vec::new();
        if !body.is_empty() {
            flate2::bufread::MultiGzDecoder::new(body)
                .take(self.max_request_bytes as u64 + 1)
                .read_to_end(&mut inflated)
                .map_err(|error| Refusal::Malformed(format!("it is not valid gzip: {error}")))?;
        }
        if inflated.len() > self.max_request_bytes {
            return Err(Refusal::TooLarge(self.max_request_bytes));
        }
        Ok(inflated.into())
    }

    fn note_uploads(&self, workspace: &str, now: Timestamp, normalised: &mut Normalised) {
        let mut last_uploads = self.last_uploads.lock().expect("no panic while locked");
        let is_recent = |last: &Timestamp| now.duration_since(*last) < UPLOAD_RESOLUTION;
        if last_uploads.len() == last_uploads.capacity() {
            last_uploads.retain(|_, last| is_recent(last));
        }
        for (machine, source) in normalised.uploads.drain() {
            let key = (workspace.to_owned(), machine.clone(), source);
            if last_uploads.get(&key).is_some_and(is_recent) {
                continue;
            }
            last_uploads.insert(key, now);
            let owner =
                RowOrigin { workspace, machine: &machine, received_micros: 0, is_copy: false };
            let row = MachineRow::seen(owner, "upload", format!("{}/{machine}", source as u8), now);
            normalised.batch.push(&MachineRow { sources: source as u8, ..row });
        }
    }
}

fn unavailable(error: impl ToString) -> Refusal {
    Refusal::Unavailable(error.to_string())
}
