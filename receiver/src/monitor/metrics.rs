//! The receiver's metrics. Every workspace may read them, so no label comes from a sender.
//!
//! The OpenTelemetry SDK holds them, and gives the same values to Prometheus and to OTLP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Counter, Histogram, Meter, MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use tokenledger_store::Store;
use tokenledger_store::spool::Spool;
use tokio::task::spawn_blocking;

use super::RequestStats;
use super::vitals::Vitals;

const DURATION_BOUNDS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0];

pub(super) struct Metrics {
    provider: SdkMeterProvider,
    prometheus: Registry,
    exports: Counter<u64>,
    bytes: Counter<u64>,
    records: Counter<u64>,
    duration: Histogram<f64>,
}

impl Metrics {
    pub(super) fn new(
        store: &Store,
        vitals: &Arc<Vitals>,
        spool: Option<&Arc<Spool>>,
        push: Option<MetricExporter>,
    ) -> Result<Self> {
        let prometheus = Registry::new();
        let reader = opentelemetry_prometheus::exporter()
            .with_registry(prometheus.clone())
            .without_counter_suffixes()
            .without_target_info()
            .scope_info_enabled(false);
        let instance = KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..)));
        let resource =
            Resource::builder().with_service_name("tokenledger-receiver").with_attribute(instance);
        let provider = SdkMeterProvider::builder()
            .with_resource(resource.build())
            .with_reader(reader.build()?);
        let provider = push.into_iter().fold(provider, |it, push| it.with_periodic_exporter(push));
        let provider = provider.build();

        let meter = provider.meter("tokenledger");
        let version = [KeyValue::new("version", env!("CARGO_PKG_VERSION"))];
        let build = meter.u64_observable_gauge("tokenledger_build_info");
        build
            .with_description("The running version.")
            .with_callback(move |it| it.observe(1, &version))
            .build();
        observe_ledger(&meter, store, vitals);
        if let Some(spool) = spool {
            observe_spool(&meter, spool);
        }
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        Ok(Self {
            exports: counter("tokenledger_exports_total", "Export requests answered."),
            bytes: counter("tokenledger_export_bytes_total", "Their bodies, as sent."),
            records: counter("tokenledger_records_total", "Records in accepted requests."),
            duration: meter
                .f64_histogram("tokenledger_export_duration_seconds")
                .with_description("From an export request's arrival to its reply.")
                .with_boundaries(DURATION_BOUNDS.into())
                .build(),
            provider,
            prometheus,
        })
    }

    pub(super) fn record(&self, stats: &RequestStats, status: u16, took: Duration) {
        let (signal, tally) = (|| KeyValue::new("signal", stats.signal), &stats.tally);
        let status = KeyValue::new("status", status.to_string());
        self.exports.add(1, &[signal(), KeyValue::new("transport", stats.transport), status]);
        self.bytes.add(stats.bytes as u64, &[signal()]);
        for (outcome, count) in
            [("stored", tally.stored), ("ignored", tally.ignored), ("rejected", tally.rejected)]
        {
            self.records.add(count, &[signal(), KeyValue::new("outcome", outcome)]);
        }
        self.duration.record(took.as_secs_f64(), &[]);
    }

    pub(super) fn prometheus_text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.prometheus.gather()).unwrap_or_default()
    }

    /// Sends the final values, if they are sent anywhere.
    pub(super) async fn stop(&self) {
        let provider = self.provider.clone();
        if let Ok(Err(error)) = spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!("cannot send the last metrics: {error}");
        }
    }
}

fn observe_ledger(meter: &Meter, store: &Store, vitals: &Arc<Vitals>) {
    let gauge = |name, help, read: fn(&Vitals) -> Option<u64>| {
        let (gauge, vitals) = (meter.u64_observable_gauge(name), Arc::clone(vitals));
        let observe = move |it: &dyn AsyncInstrument<u64>| {
            read(&vitals).into_iter().for_each(|value| it.observe(value, &[]));
        };
        gauge.with_description(help).with_callback(observe).build();
    };
    gauge("tokenledger_ledger_bytes", "The size of the ledger's tables on disk.", Vitals::bytes);
    gauge(
        "tokenledger_last_upload_timestamp_seconds",
        "When an export was last accepted.",
        Vitals::last_upload,
    );
    let ledger = store.clone();
    meter
        .f64_observable_gauge("tokenledger_refresh_lag_seconds")
        .with_description("The age of the oldest write that the views do not show yet.")
        .with_callback(move |it| it.observe(ledger.resolve_lag().as_secs_f64(), &[]))
        .build();
    let queries = meter
        .f64_histogram("tokenledger_query_duration_seconds")
        .with_description("Readers' queries, with their wait for the latest usage.")
        .with_boundaries(DURATION_BOUNDS.into())
        .build();
    store.read_times.send_to(move |is_for_dashboard, took| {
        let reader = if is_for_dashboard { "dashboard" } else { "other" };
        queries.record(took.as_secs_f64(), &[KeyValue::new("reader", reader)]);
    });
}

fn observe_spool(meter: &Meter, spool: &Arc<Spool>) {
    let gauge = |name, help, observe: fn(&Spool, &dyn AsyncInstrument<u64>)| {
        let (gauge, spool) = (meter.u64_observable_gauge(name), Arc::clone(spool));
        gauge.with_description(help).with_callback(move |it| observe(&spool, it)).build();
    };
    gauge("tokenledger_store_up", "1 while rows go straight to ClickHouse.", |spool, it| {
        it.observe(spool.is_store_healthy().into(), &[]);
    });
    gauge("tokenledger_spool_files", "Batches in the spool.", |spool, it| {
        it.observe(spool.backlog().waiting_files, &[KeyValue::new("state", "waiting")]);
        it.observe(spool.backlog().set_aside_files, &[KeyValue::new("state", "set_aside")]);
    });
    gauge("tokenledger_spool_bytes", "Their size on disk.", |spool, it| {
        it.observe(spool.backlog().waiting_bytes, &[KeyValue::new("state", "waiting")]);
        it.observe(spool.backlog().set_aside_bytes, &[KeyValue::new("state", "set_aside")]);
    });
    gauge("tokenledger_spool_limit_bytes", "The size at which the spool is full.", |spool, it| {
        it.observe(spool.backlog().max_bytes, &[]);
    });
}
