//! Stands between the programs of a run and the receiver. An SDK drops what it cannot deliver, so
//! this passes each upload on unchanged, and keeps the usage in it if the receiver does not take it.

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tokenledger_exporter::client::{Client, Credentials, block_on};
use tokenledger_exporter::{Destination, Sender};
use tokenledger_files::journal::Journal;
use tokenledger_proto::attribution::CONTEXT_HEADER;
use tokenledger_proto::undelivered::{self, Address, Entry, Fields, Line, Scalar};
use tokenledger_proto::{context, random_hex};
use tokio::sync::{OnceCell, RwLock};

use super::child;

/// Claude Code waits about two seconds for an answer when it exits.
const PATIENCE: Duration = Duration::from_secs(1);
/// As much as a receiver takes by default.
const MAX_BYTES: usize = 64 << 20;

/// Cuts an upload, given its signal and whether it is JSON, down to what the receiver would store.
pub type Allowlist = fn(&str, bool, &[u8]) -> Option<Vec<(Fields, Vec<Entry>)>>;

/// Where the relay listens. Any user can reach the port, so the path is a secret.
pub(crate) struct Door {
    pub(super) listener: TcpListener,
    pub(super) url: String,
}

impl Door {
    pub(super) fn open() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let url = format!("http://{}/{}", listener.local_addr()?, &random_hex()[..32]);
        Ok(Self { listener, url })
    }
}

/// What a run keeps on disk for its receiver.
pub(super) struct Keeper {
    pub(super) address: Address,
    exporter_dir: PathBuf,
    login: Option<Credentials>,
    /// A program below may have a token of its own, and a file has one address.
    journals: Mutex<HashMap<String, Journal>>,
}

impl Keeper {
    pub(super) fn new(client: &Client<'_>, destination: &Destination) -> Result<Self> {
        let token = client.token_for(destination.endpoint())?;
        let (address, exporter_dir) = (destination.address_with(token), client.home.exporter());
        Ok(Self { address, exporter_dir, login: client.login()?, journals: Mutex::default() })
    }

    pub(super) fn keep(&self, line: Line) -> Result<()> {
        let login = self.login.as_ref();
        let login = login.filter(|it| undelivered::token_id(&it.token) == line.to.token_id);
        let line = &line.without_logins(login.map(|it| &*it.salt));
        let mut journals = self.journals.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = || Journal::new(self.exporter_dir.join(undelivered::DIR));
        let journal = journals.entry(line.to.token_id.clone()).or_insert_with(fresh);
        Ok(journal.append((serde_json::to_string(line)? + "\n").as_bytes())?)
    }
}

pub(super) struct Relay {
    pub(super) door: Door,
    keeper: Arc<Keeper>,
    destination: Destination,
    allowlist: Allowlist,
    /// Made when it is first needed, since that can read certificates.
    sender: OnceCell<Sender>,
    /// Each upload holds this until it is delivered or on disk.
    unsettled: Arc<RwLock<()>>,
}

#[derive(Clone)]
struct Upload {
    signal: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Relay {
    /// Serves on a thread of its own until the process ends.
    pub(super) fn start(
        door: Door,
        keeper: Arc<Keeper>,
        destination: Destination,
        allowlist: Allowlist,
    ) -> Result<Arc<Self>> {
        let (sender, unsettled) = Default::default();
        let relay = Arc::new(Self { door, keeper, destination, allowlist, sender, unsettled });
        let secret = relay.door.url.rsplit('/').next().context("the relay has no address")?;
        let routes = axum::Router::new()
            .route(&format!("/{secret}/v1/{{signal}}"), axum::routing::post(take))
            .layer(DefaultBodyLimit::max(MAX_BYTES))
            .with_state(Arc::clone(&relay));
        let listener = relay.door.listener.try_clone()?;
        listener.set_nonblocking(true)?;
        let serve =
            async { Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await?) };
        child::start_thread(|| drop(block_on(serve)))?;
        Ok(relay)
    }

    /// Waits until all that has come in is delivered or on disk.
    pub(super) fn settle(&self) {
        drop(self.unsettled.blocking_write());
    }

    /// The receiver's answer, unless the upload may fare better later.
    async fn pass_on(
        self: Arc<Self>,
        Upload { signal, headers, body }: Upload,
    ) -> Option<Response> {
        let connect = async || Sender::new(self.destination.without_headers());
        let sender = self.sender.get_or_try_init(connect).await.ok()?;
        let reply = sender.pass_on(&signal, headers, body).await?;
        let status = reply.status();
        if !status.is_success() && !matches!(status.as_u16(), 400 | 415 | 422) {
            return None;
        }
        let kind = reply.headers().get(CONTENT_TYPE).map(|kind| [(CONTENT_TYPE, kind.clone())]);
        Some((status, kind, reply.bytes().await.ok()?).into_response())
    }

    /// Answers as a receiver does that has taken the upload.
    fn keep(&self, Upload { signal, headers, body }: &Upload) -> Result<Response, StatusCode> {
        let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or("");
        let mut inflated = Vec::new();
        if header(CONTENT_ENCODING.as_str()).eq_ignore_ascii_case("gzip") {
            let mut gzip = flate2::bufread::MultiGzDecoder::new(&**body).take(MAX_BYTES as u64);
            gzip.read_to_end(&mut inflated).or(Err(StatusCode::BAD_REQUEST))?;
        }
        let is_json = header(CONTENT_TYPE.as_str()).to_lowercase().contains("json");
        let body = if inflated.is_empty() { &**body } else { &inflated };
        let resources = (self.allowlist)(signal, is_json, body).ok_or(StatusCode::BAD_REQUEST)?;

        let mut to = self.keeper.address.clone();
        if headers.contains_key(AUTHORIZATION) {
            to.token_id =
                undelivered::token_id(&header(AUTHORIZATION.as_str()).replace("%20", " "));
        }
        let context = kept_context(header(CONTEXT_HEADER));
        for (resource, records) in resources {
            let line =
                Line { context: context.clone(), ..Line::new(to.clone(), resource, records) };
            // The program then tries again, as it would have without us.
            self.keeper.keep(line).or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
        }
        let reply =
            if is_json { ("application/json", "{}") } else { ("application/x-protobuf", "") };
        Ok(([(CONTENT_TYPE, reply.0)], reply.1).into_response())
    }
}

fn kept_context(header: &str) -> String {
    let kept = |(key, value): (String, String)| match undelivered::field(&key, &(*value).into())? {
        (key, Scalar::Text(text)) if context::from_baggage(&key).is_some() => Some((key, text)),
        _ => None,
    };
    context::encode(&context::decode(header).filter_map(kept).collect::<context::Entries>())
}

async fn take(
    State(relay): State<Arc<Relay>>,
    Path(signal): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if !matches!(&*signal, "logs" | "metrics" | "traces") {
        return StatusCode::NOT_FOUND.into_response();
    }
    let upload = Upload { signal, headers, body };
    let unsettled = Arc::clone(&relay.unsettled).read_owned().await;
    // Both tasks outlast a program that hangs up, and a slow receiver still gets its upload.
    let passed_on = tokio::spawn(Arc::clone(&relay).pass_on(upload.clone()));
    let settled = tokio::spawn(async move {
        let _unsettled = unsettled;
        match tokio::time::timeout(PATIENCE, passed_on).await {
            Ok(Ok(Some(reply))) => reply,
            _ => relay.keep(&upload).into_response(),
        }
    });
    settled.await.unwrap_or_else(|_| StatusCode::SERVICE_UNAVAILABLE.into_response())
}
