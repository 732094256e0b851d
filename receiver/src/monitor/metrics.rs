//! The receiver's metrics. Every workspace may read them, so no label comes from a sender.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokenledger_store::spool::Spool;

use super::{Totals, Visit};

pub(super) const DURATION: (&str, &str) =
    ("tokenledger_export_duration_seconds", "From an export request's arrival to its reply.");
pub(super) const DURATION_BOUNDS: [f64; 11] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0];

type Labels = Vec<(&'static str, String)>;

pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) samples: BTreeMap<Labels, u64>,
}

impl Family {
    fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, samples: BTreeMap::new() }
    }

    fn add(&mut self, labels: &[(&'static str, &str)], value: u64) {
        let labels = labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        *self.samples.entry(labels).or_default() += value;
    }

    fn with(mut self, labels: &[(&'static str, &str)], value: u64) -> Self {
        self.add(labels, value);
        self
    }

    /// Else it is a gauge.
    pub(super) fn is_counter(&self) -> bool {
        self.name.ends_with("_total")
    }
}

#[derive(Default)]
struct Counts {
    /// By signal, transport and status.
    totals: BTreeMap<(&'static str, &'static str, u16), Totals>,
    /// The last is above every bound.
    durations: [u64; DURATION_BOUNDS.len() + 1],
    total_duration: Duration,
}

pub(super) struct Metrics {
    counts: Mutex<Counts>,
    spool: Option<Arc<Spool>>,
}

impl Metrics {
    pub(super) fn new(spool: Option<Arc<Spool>>) -> Self {
        Self { counts: Mutex::default(), spool }
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("no panic while locked")
    }

    pub(super) fn record(&self, visit: &Visit, status: u16, took: Duration) {
        let mut counts = self.counts();
        counts.totals.entry((visit.signal, visit.transport, status)).or_default().add(visit);
        counts.durations[DURATION_BOUNDS.partition_point(|bound| *bound < took.as_secs_f64())] += 1;
        counts.total_duration += took;
    }

    /// Every counter and gauge. The families and their order never change while it runs.
    pub(super) fn families(&self) -> Vec<Family> {
        let mut exports = Family::new("tokenledger_exports_total", "Export requests answered.");
        let mut bytes = Family::new("tokenledger_export_bytes_total", "Their bodies, as sent.");
        let mut records = Family::new("tokenledger_records_total", "Records in accepted requests.");
        for (&(signal, transport, status), totals) in &self.counts().totals {
            let (signal, status) = (("signal", signal), status.to_string());
            exports.add(&[signal, ("transport", transport), ("status", &status)], totals.exports);
            bytes.add(&[signal], totals.bytes);
            records.add(&[signal, ("outcome", "stored")], totals.stored);
            records.add(&[signal, ("outcome", "ignored")], totals.ignored);
            records.add(&[signal, ("outcome", "rejected")], totals.rejected);
        }
        let build = Family::new("tokenledger_build_info", "The running version.")
            .with(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        let spool = self.spool.as_deref().into_iter().flat_map(spool_families);
        [exports, bytes, records, build].into_iter().chain(spool).collect()
    }

    pub(super) fn prometheus_text(&self) -> String {
        let mut text = String::new();
        for family in self.families() {
            let kind = if family.is_counter() { "counter" } else { "gauge" };
            let Family { name, help, samples } = family;
            text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
            for (labels, value) in samples {
                let labels: Vec<_> =
                    labels.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
                text += &match labels.join(",").as_str() {
                    "" => format!("{name} {value}\n"),
                    labels => format!("{name}{{{labels}}} {value}\n"),
                };
            }
        }

        let ((name, help), counts) = (DURATION, self.counts());
        text += &format!("# HELP {name} {help}\n# TYPE {name} histogram\n");
        let bounds = DURATION_BOUNDS.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut count = 0;
        for (bound, in_bucket) in bounds.zip(counts.durations) {
            count += in_bucket;
            text += &format!("{name}_bucket{{le=\"{bound}\"}} {count}\n");
        }
        let sum = counts.total_duration.as_secs_f64();
        text + &format!("{name}_sum {sum}\n{name}_count {count}\n")
    }
}

fn spool_families(spool: &Spool) -> [Family; 4] {
    let backlog = spool.backlog();
    let (waiting, set_aside) = ([("state", "waiting")], [("state", "set_aside")]);
    [
        Family::new("tokenledger_store_up", "1 while rows go straight to ClickHouse.")
            .with(&[], spool.is_store_well().into()),
        Family::new("tokenledger_spool_files", "Batches in the spool.")
            .with(&waiting, backlog.waiting_files)
            .with(&set_aside, backlog.set_aside_files),
        Family::new("tokenledger_spool_bytes", "Their size on disk.")
            .with(&waiting, backlog.waiting_bytes)
            .with(&set_aside, backlog.set_aside_bytes),
        Family::new("tokenledger_spool_limit_bytes", "The size at which the spool is full.")
            .with(&[], backlog.max_bytes),
    ]
}
