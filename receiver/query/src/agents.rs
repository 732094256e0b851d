//! Usage by a dimension of attribution, and runs.

use std::collections::HashMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_store::quote;

use crate::{Amounts, Order, Reader, Time, Views};

/// The usage with one value of a dimension.
#[derive(Default, Serialize, Deserialize)]
pub struct Breakdown {
    pub workspace: String,
    pub name: String,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub metered_usd: Option<f64>,
    pub subscription_usd: Option<f64>,
    pub beyond_plan_usd: Option<f64>,
    pub runs: u64,
    pub successes: u64,
    pub usd_per_success: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub workspace: String,
    pub run_id: String,
    pub parent_run_id: String,
    pub started: Time,
    pub finished: Option<Time>,
    pub outcome: String,
    pub exit_code: Option<i64>,
    pub agent: String,
    pub task_type: String,
    pub run_type: String,
    pub ticket: String,
    pub pr: String,
    pub owner: String,
    pub machine: String,
    pub path: Vec<String>,
    /// As the view writes them, in UTC.
    pub path_started: Vec<String>,
    pub root_run_id: String,
    pub depth: i64,
    pub requests: u64,
    pub total_tokens: u64,
    pub value_usd: Option<f64>,
    pub own_value_usd: Option<f64>,
    pub unpriced_calls: u64,
}

impl<V: Views> Reader<'_, V> {
    /// By value. `dimension` names a [`Dimension`](crate::Dimension).
    pub async fn breakdown(&self, dimension: &str, order: Order) -> Result<Vec<Breakdown>> {
        let arguments = format!("dimension = {}, {}", quote(dimension), self.scope.arguments());
        let order = format!("value_usd {order:?}, name, workspace");
        self.select(format!("breakdown_between({arguments}) ORDER BY {order}")).await
    }

    pub async fn runs(&self) -> Result<Vec<Run>> {
        self.select(format!("{} ORDER BY started, run_id", self.scope.view("runs"))).await
    }

    /// The keys of the custom attributes in the scope.
    pub async fn attribute_keys(&self) -> Result<Vec<String>> {
        let from = format!(
            "(SELECT DISTINCT arrayJoin(mapKeys(attributes)) AS key FROM {}) ORDER BY key",
            self.scope.view("rollups")
        );
        let rows: Vec<HashMap<String, String>> =
            self.select_columns(vec!["key".into()], from).await?;
        Ok(rows.into_iter().flat_map(HashMap::into_values).collect())
    }
}
