//! Value by any dimension, for the calls with some values of others.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::Dimension;
use crate::scope::{list, time};
use crate::{Filter, Reader, Views};

/// Which spending is asked for.
pub struct Selection<'a> {
    /// Each with the values that it may have.
    pub conditions: &'a [(Dimension, Vec<String>)],
    /// Gives a row for each of its values, and not one for the workspace.
    pub each: Option<&'a Dimension>,
    pub least_usd: f64,
    /// A row's last call must be no older.
    pub active_since: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Spending {
    pub workspace: String,
    pub name: String,
    pub spent_usd: f64,
    pub unpriced_calls: u64,
}

impl Dimension {
    fn is_any(&self, values: &[String]) -> String {
        let values = list(values);
        let is_model = self.filter() == Some(Filter::Model);
        let as_reported = if is_model { &format!(" OR has({values}, model)") } else { "" };
        format!(" AND (has({values}, {}){as_reported})", self.column())
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn spending(&self, selection: Selection<'_>) -> Result<Vec<Spending>> {
        let Selection { conditions, each, least_usd, active_since } = selection;
        let mut dimensions = conditions.iter().map(|(dimension, _)| dimension).chain(each);
        let view = if dimensions.any(Dimension::needs_runs) { "agent_usage" } else { "usage" };
        let from = format!(
            "(SELECT workspace, {} AS name, round(sum(value_usd), 6) AS spent_usd,
                countIf(value_usd IS NULL) AS unpriced_calls
              FROM {} WHERE {}{} GROUP BY workspace, name
              HAVING spent_usd >= {least_usd} AND max(time) >= {})",
            each.map_or("''".into(), Dimension::column),
            self.scope.view(view),
            if each.is_some() { "name != ''" } else { "true" },
            String::from_iter(
                conditions.iter().map(|(dimension, values)| dimension.is_any(values))
            ),
            time(active_since),
        );
        self.select(from).await
    }
}
