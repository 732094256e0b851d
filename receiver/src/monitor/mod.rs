//! What the receiver reports about itself: metrics, the ingest log, and a log line per request.

mod ingest_log;
mod metrics;
mod push;
mod vitals;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokenledger_ingest::normalise::Tally;
use tokenledger_ingest::otlp::Signal;
use tokenledger_rows::Sender;
use tokenledger_store::Store;
use tokenledger_store::maintenance::Maintenance;
use tokenledger_store::spool::Spool;

use self::ingest_log::IngestLog;
use self::metrics::Metrics;
use self::vitals::Vitals;
use crate::ingest::Refusal;

const LOG_INTERVAL: Duration = Duration::from_secs(15);
const VITALS_INTERVAL: Duration = Duration::from_secs(60);
/// A store that is away must not hold up the receiver's stop.
const LAST_LOG_TIMEOUT: Duration = Duration::from_secs(5);

/// One export request, filled in as the transport learns of it.
pub(crate) struct RequestStats {
    signal: &'static str,
    transport: &'static str,
    started: Instant,
    pub(crate) sender: Option<Sender>,
    /// Of the body as it was sent.
    pub(crate) bytes: usize,
    pub(crate) tally: Tally,
}

impl RequestStats {
    pub(crate) fn new(signal: Signal, transport: &'static str) -> Self {
        let signal = match signal {
            Signal::Logs => "logs",
            Signal::Metrics => "metrics",
            Signal::Traces => "traces",
        };
        let (started, tally) = (Instant::now(), Tally::default());
        Self { signal, transport, started, sender: None, bytes: 0, tally }
    }
}

pub(crate) struct Monitor {
    metrics: Metrics,
    vitals: Arc<Vitals>,
    log: IngestLog,
    store: Store,
    spool: Option<Arc<Spool>>,
}

impl Monitor {
    /// With an `endpoint`, also sends the metrics there over OTLP/HTTP.
    pub(crate) async fn new(
        maintenance: Arc<Maintenance>,
        spool: Option<Arc<Spool>>,
        endpoint: Option<String>,
    ) -> Result<Self> {
        let push = match endpoint {
            Some(endpoint) => Some(push::exporter(&endpoint).await?),
            None => None,
        };
        let (vitals, store) = (Arc::default(), maintenance.store.clone());
        let metrics = Metrics::new(&store, &vitals, spool.as_ref(), push)?;
        Ok(Self { metrics, vitals, log: IngestLog::new(maintenance), store, spool })
    }

    /// Touches only memory.
    pub(crate) fn record(&self, stats: RequestStats, refusal: Option<&Refusal>) {
        let took = stats.started.elapsed();
        // A gRPC call counts under the status that it would have had over HTTP.
        let status = refusal.map_or(200, |refusal| refusal.codes().0.as_u16());
        let reason = match refusal {
            // The store's own words can name files.
            Some(Refusal::Unavailable(_)) => "the store could not take it".to_owned(),
            Some(refusal) => refusal.to_string(),
            None => stats.tally.message(),
        };
        tracing::debug!(
            signal = stats.signal,
            transport = stats.transport,
            workspace = stats.sender.as_ref().map(|sender| &sender.workspace),
            status,
            bytes = stats.bytes,
            stored = stats.tally.stored,
            ignored = stats.tally.ignored,
            rejected = stats.tally.rejected,
            duration_ms = took.as_millis() as u64,
            reason,
            "export"
        );
        if refusal.is_none() {
            self.vitals.note_upload();
        }
        self.metrics.record(&stats, status, took);
        self.log.record(stats, status, took, reason);
    }

    pub(crate) fn prometheus_text(&self) -> String {
        self.metrics.prometheus_text()
    }

    /// Whether an export would be taken. With a spool that holds while ClickHouse is away, or a
    /// load balancer would turn senders away just when the spool is needed.
    pub(crate) async fn is_ready(&self) -> bool {
        match &self.spool {
            Some(spool) => spool.is_store_healthy() || spool.takes_rows(),
            None => self.store.execute("SELECT 1").await.is_ok() && self.store.is_prepared(),
        }
    }

    /// Writes the ingest log now and then, for ever.
    pub(crate) async fn keep_log(self: Arc<Self>) {
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            self.write_log().await;
        }
    }

    /// Reads the ledger's size and its last upload now and then, for ever.
    pub(crate) async fn keep_vitals(self: Arc<Self>) {
        loop {
            if self.store.is_prepared()
                && let Err(error) = self.vitals.read(&self.store).await
            {
                tracing::debug!("cannot measure the ledger: {error:#}");
            }
            tokio::time::sleep(VITALS_INTERVAL).await;
            self.store.traffic.until_active().await;
        }
    }

    /// Sends what is still in memory.
    pub(crate) async fn finish(&self) {
        let _ = tokio::time::timeout(LAST_LOG_TIMEOUT, self.write_log()).await;
        self.metrics.stop().await;
    }

    async fn write_log(&self) {
        if self.spool.as_ref().is_none_or(|spool| spool.is_store_healthy())
            && let Err(error) = self.log.write(&self.store).await
        {
            tracing::warn!("cannot write the ingest log yet: {error:#}");
        }
    }
}
