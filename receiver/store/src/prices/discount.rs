//! What was negotiated off the list prices of metered calls.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ALWAYS;
use super::entry::day;
use super::spelling::canonical_model;

/// What people call a provider, and what `usage.provider` does.
const PROVIDERS: [(&[&str], &str); 3] = [
    (&["bedrock", "aws", "awsbedrock", "amazonbedrock"], "aws.bedrock"),
    (&["vertex", "vertexai", "gcpvertexai", "googlevertex", "googlevertexai"], "gcp.vertex_ai"),
    (&["gemini", "gcpgemini"], "gcp.gemini"),
];

/// A `[[discount]]` entry as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    /// A number, or one in quotes with its sign.
    percent: toml::Value,
    #[serde(default)]
    provider: String,
    #[serde(default)]
    workspace: String,
    #[serde(default)]
    models: Vec<String>,
    from: Option<toml::Value>,
    until: Option<toml::Value>,
}

/// An empty `provider`, `workspace` or `models` allows any.
#[derive(Debug, Clone, Serialize)]
pub struct Discount {
    pub percent: f64,
    pub provider: String,
    pub workspace: String,
    pub models: Vec<String>,
    /// The first and the last day, in UTC.
    pub from: Option<Date>,
    pub until: Option<Date>,
}

impl Written {
    fn checked(self) -> Result<Discount> {
        let percent = match &self.percent {
            toml::Value::String(text) => text.trim().trim_end_matches('%').trim().parse().ok(),
            other => other.to_string().parse().ok(),
        };
        let percent = percent.filter(|percent| (-100.0..=100.0).contains(percent));
        let percent = percent.context("percent must be a number from -100 to 100")?;
        let (from, until) = (day("from", self.from.as_ref())?, day("until", self.until.as_ref())?);
        ensure!(until.is_none() || from <= until, "until is before from");
        let provider = self.provider.trim().to_lowercase();
        let letters = provider.replace(|it: char| !it.is_ascii_alphabetic(), "");
        let known = PROVIDERS.iter().find(|(names, _)| names.contains(&&*letters));
        let mut models = Vec::from_iter(self.models.iter().map(|id| canonical_model(id)));
        models.sort();
        Ok(Discount {
            percent,
            provider: known.map_or(provider, |(_, name)| (*name).to_owned()),
            workspace: self.workspace.trim().to_lowercase(),
            models,
            from,
            until,
        })
    }
}

/// In the order in which they are tried: the narrowest first, and of those the latest.
pub(super) fn in_order(written: Vec<Written>) -> Result<Vec<Discount>> {
    let mut discounts: Vec<Discount> = Vec::new();
    for (number, written) in (1..).zip(written) {
        let new = written.checked().with_context(|| format!("in discount {number}"))?;
        let is_rival = |it: &Discount| {
            (&it.provider, &it.workspace, &it.models, it.from)
                == (&new.provider, &new.workspace, &new.models, new.from)
        };
        ensure!(
            !discounts.iter().any(is_rival),
            "discount {number} is for the same calls as an earlier one, from the same day"
        );
        discounts.push(new);
    }
    discounts.sort_by_key(|it| {
        let is_open = [it.workspace.is_empty(), it.models.is_empty(), it.provider.is_empty()];
        (is_open, Reverse(it.from))
    });
    Ok(discounts)
}

impl Discount {
    /// Its row of `price_discounts`.
    pub(super) fn row(&self, place: usize) -> Value {
        let number = |day: Date| day.duration_since(ALWAYS).as_hours() / 24;
        json!({
            "place": place, "share": self.percent / 100.0, "for_provider": self.provider,
            "for_workspace": self.workspace, "for_models": self.models,
            "first_day": number(self.from.unwrap_or(ALWAYS)),
            "last_day": number(self.until.unwrap_or(Date::MAX)),
        })
    }
}
