//! Value by any dimension, for the calls with some values of others.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokenledger_proto::attribution;
use tokenledger_store::quote;

use crate::scope::{list, time};
use crate::{Reader, Views};

const NOT_IN_BREAKDOWNS: [&str; 6] =
    ["account", "project", "machine", "model", "branch", "session_id"];

/// A column of `agent_usage`, or `attr:KEY`.
#[derive(Clone)]
pub struct Dimension(String);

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
    /// In any of the spellings that people use.
    pub fn named(typed: &str) -> Option<Self> {
        if let Some((prefix, key)) = typed.split_once(':') {
            let is_attribute = prefix.trim().eq_ignore_ascii_case("attr") && !key.trim().is_empty();
            return is_attribute.then(|| Self(format!("attr:{}", key.trim())));
        }
        let name = typed.trim().to_lowercase().replace(['-', ' '], "_");
        let name = match name.as_str() {
            "pull_request" => "pr",
            "person" | "user" => "owner",
            "repository" | "repo" => "project",
            "task" => "task_type",
            "run" => "run_id",
            "session" => "session_id",
            other => other,
        };
        let is_column =
            NOT_IN_BREAKDOWNS.contains(&name) || ["sender", "provider", "team"].contains(&name);
        (is_column || attribution::Dimension::named(name).is_some()).then(|| Self(name.into()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The key, if it is a custom attribute.
    pub fn attribute(&self) -> Option<&str> {
        self.0.strip_prefix("attr:")
    }

    pub fn has_breakdown(&self) -> bool {
        !NOT_IN_BREAKDOWNS.contains(&self.name())
    }

    fn column(&self) -> String {
        match self.attribute() {
            Some(key) => format!("attributes[{}]", quote(key)),
            None if self.0 == "model" => "canonical_model".into(),
            None => self.0.clone(),
        }
    }

    fn is_any(&self, values: &[String]) -> String {
        let values = list(values);
        let as_reported = if self.0 == "model" { &format!(" OR has({values}, model)") } else { "" };
        format!(" AND (has({values}, {}){as_reported})", self.column())
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn spending(&self, selection: Selection<'_>) -> Result<Vec<Spending>> {
        let Selection { conditions, each, least_usd, active_since } = selection;
        let mut dimensions = conditions.iter().map(|(dimension, _)| dimension).chain(each);
        // Only the outcome needs the runs.
        let view = if dimensions.any(|it| it.0 == "outcome") { "agent_usage" } else { "usage" };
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
