//! What notes add to a timeline: issues, their sizes, waves and fences.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{CostRow, Subject};
use crate::{Amounts, Reader, Time, Views};

#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    pub issues: Vec<Issue>,
    pub sizes: Vec<Size>,
    pub waves: Vec<Wave>,
    pub fences: Vec<Fence>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Issue {
    pub issue: String,
    pub size: String,
    pub status: String,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub duration_ms: Option<f64>,
    phases: Vec<String>,
    phase_ms: Vec<Option<f64>>,
    /// `None` if no request belongs to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amounts: Option<Amounts>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Size {
    pub size: String,
    pub samples: u64,
    pub median_ms: Option<f64>,
    pub score: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Wave {
    pub wave: u64,
    pub issues: Vec<String>,
    pub started_at: Option<Time>,
    pub finished_at: Option<Time>,
    pub wall_ms: Option<f64>,
    pub slowest_issue: String,
    pub slowest_ms: Option<f64>,
    pub idle_ms: Option<f64>,
    pub untimed_issues: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Fence {
    pub time: Time,
    pub issue: String,
    pub action: String,
    /// Hashes of paths.
    pub overlap: Vec<String>,
    /// The ledger has no paths. This is for a caller that looks for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<Option<String>>>,
}

impl<V: Views> Reader<'_, V> {
    /// `sorted` gives the subject's form of a timeline view, in an order.
    pub(super) async fn notes(
        &self,
        subject: &Subject,
        sorted: &impl Fn(&str, &str) -> String,
    ) -> Result<Notes> {
        if subject.notes == 0 {
            return Ok(Notes::default());
        }
        let (issues, sizes, waves, fences) = tokio::try_join!(
            self.select(sorted("_issues", "started_at, issue")),
            self.select(sorted("_sizes", "median_ms, size")),
            self.select(sorted("_waves", "wave")),
            self.select(sorted("_fences", "time, issue")),
        )?;
        Ok(Notes { issues, sizes, waves, fences })
    }
}

impl Issue {
    /// Each with its milliseconds, unless it is open.
    pub fn phases(&self) -> impl Iterator<Item = (&String, Option<f64>)> {
        self.phases.iter().zip(self.phase_ms.iter().copied())
    }
}

impl Notes {
    pub(super) fn with_costs(mut self, costs: &[CostRow]) -> Self {
        for issue in &mut self.issues {
            let is_own = |row: &&CostRow| row.dimension == "issue" && row.cost.name == issue.issue;
            issue.amounts = costs.iter().find(is_own).map(|row| row.cost.amounts);
        }
        self
    }

    /// The sizes that have enough samples for one.
    pub fn scores(&self) -> Vec<(&str, u64)> {
        self.sizes.iter().filter_map(|size| Some((size.size.as_str(), size.score?))).collect()
    }

    pub fn deferred(&self) -> Vec<&str> {
        let mut issues = Vec::new();
        for fence in self.fences.iter().filter(|fence| fence.action == "deferred") {
            if !issues.contains(&fence.issue.as_str()) {
                issues.push(&fence.issue);
            }
        }
        issues
    }
}
