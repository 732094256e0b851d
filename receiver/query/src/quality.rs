//! What the ledger is missing or unsure of.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Filter, Reader, Time, Views};

const OF_MACHINES: [Filter; 2] = [Filter::Workspace, Filter::Machine];

#[derive(Default, Serialize, Deserialize)]
pub struct Quality {
    pub workspace: String,
    pub machine: String,
    pub model: String,
    #[serde(flatten)]
    pub counts: Counts,
    pub sender: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    pub requests: u64,
    pub in_both: u64,
    pub transcript_only: u64,
    pub telemetry_only: u64,
    pub unpriced_calls: u64,
    pub unpriced_tokens: u64,
    pub compared_calls: u64,
    pub disagreeing_calls: u64,
    pub compared_value_usd: f64,
    pub compared_reported_usd: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SkippedLines {
    pub workspace: String,
    pub machine: String,
    pub reason: String,
    pub record_type: String,
    pub lines: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct DroppedAttributes {
    pub workspace: String,
    pub machine: String,
    pub reason: String,
    pub remedy: String,
    pub calls: u64,
    pub attributes: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Refusals {
    pub workspace: String,
    pub machine: String,
    pub reason: String,
    pub first: Time,
    pub last: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CallsWithoutUsage {
    pub workspace: String,
    pub agent: String,
    pub provider: String,
    pub model: String,
    pub remedy: String,
    pub calls: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct QuietMachine {
    pub workspace: String,
    pub machine: String,
    pub last_heard: Time,
    pub hours: f64,
    /// It promised a heartbeat that has not come.
    pub is_overdue: bool,
}

impl Counts {
    pub fn total(rows: &[Quality]) -> Self {
        let mut total = Self::default();
        rows.iter().for_each(|row| total.add(&row.counts));
        total
    }

    /// In the order of their names.
    pub fn by(rows: &[Quality], name: fn(&Quality) -> &String) -> Vec<(&String, Self)> {
        let mut totals = BTreeMap::<_, Self>::new();
        rows.iter().for_each(|row| totals.entry(name(row)).or_default().add(&row.counts));
        totals.into_iter().collect()
    }

    fn add(&mut self, more: &Self) {
        self.requests += more.requests;
        self.in_both += more.in_both;
        self.transcript_only += more.transcript_only;
        self.telemetry_only += more.telemetry_only;
        self.unpriced_calls += more.unpriced_calls;
        self.unpriced_tokens += more.unpriced_tokens;
        self.compared_calls += more.compared_calls;
        self.disagreeing_calls += more.disagreeing_calls;
        self.compared_value_usd += more.compared_value_usd;
        self.compared_reported_usd += more.compared_reported_usd;
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn quality(&self) -> Result<Vec<Quality>> {
        let view = self.scope.view("quality");
        self.select(format!("{view} ORDER BY workspace, machine, model, sender")).await
    }

    pub async fn skipped_lines(&self) -> Result<Vec<SkippedLines>> {
        let columns = "machine, reason, record_type, sum(e.lines) AS lines";
        self.select(self.grouped("skipped_lines", &OF_MACHINES, columns, "lines DESC, 1, 2, 3, 4"))
            .await
    }

    pub async fn dropped_attributes(&self) -> Result<Vec<DroppedAttributes>> {
        let columns = "machine, reason, remedy, count() AS calls, sum(e.attributes) AS attributes";
        let order = "attributes DESC, 1, 2, 3";
        self.select(self.grouped("dropped_attributes", &OF_MACHINES, columns, order)).await
    }

    pub async fn refusals(&self) -> Result<Vec<Refusals>> {
        let columns = "machine, reason, min(time) AS first, max(last_time) AS last";
        self.select(self.grouped("refusals", &OF_MACHINES, columns, "last DESC, 1, 2, 3")).await
    }

    pub async fn calls_without_usage(&self) -> Result<Vec<CallsWithoutUsage>> {
        let columns = "agent, provider, model, remedy, count() AS calls";
        let filters = [OF_MACHINES, [Filter::Sender, Filter::Agent]].concat();
        self.select(self.grouped(
            "calls_without_usage",
            &filters,
            columns,
            "calls DESC, 1, 2, 3, 4",
        ))
        .await
    }

    fn grouped(&self, view: &str, filters: &[Filter], columns: &str, order: &str) -> String {
        let wanted = self.scope.events(filters);
        format!(
            "(SELECT workspace, {columns} FROM {view} AS e WHERE {wanted} GROUP BY ALL) ORDER BY {order}"
        )
    }

    pub async fn quiet_machines(&self) -> Result<Vec<QuietMachine>> {
        self.select(format!("quiet_machines WHERE {}", self.scope.in_workspaces())).await
    }
}
