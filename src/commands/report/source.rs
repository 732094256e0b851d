//! What a report reads from: the ledger, a scope, and the screen that it is for.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokenledger_store::Query;

use super::scope::Scope;
use crate::config::Context;
use crate::ledger::Ledger;
use crate::terminal::page::Page;
use crate::terminal::screen::Screen;
use crate::terminal::text::printable;

/// The columns that add up, in every view of totals.
pub const AMOUNTS: [&str; 8] = [
    "requests",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "total_tokens",
    "value_usd",
    "unpriced_calls",
];
const NAMES_SUGGESTED: usize = 10;

pub struct Source<'a> {
    pub context: &'a Context,
    pub ledger: &'a Ledger,
    pub scope: Scope,
    pub screen: Screen,
}

/// A query's result. Each row is a JSON object, with times as RFC 3339 in the report's zone.
#[derive(Debug, Clone, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    pub list: Vec<Value>,
}

impl Source<'_> {
    pub async fn rows(&self, sql: impl Into<String>) -> Result<Rows> {
        #[derive(Deserialize)]
        struct Reply {
            meta: Vec<Meta>,
            data: Vec<Vec<Value>>,
        }
        #[derive(Deserialize)]
        struct Meta {
            name: String,
            r#type: String,
        }

        let body = self.ledger.query(Query::new(sql).format("JSONCompact")).await?;
        let Reply { meta, data } = serde_json::from_slice(&body)?;
        let field = |(column, value): (&Meta, Value)| {
            let value = match value.as_str() {
                Some(time) if column.r#type.contains("DateTime") => self.local(time)?.into(),
                _ => value,
            };
            Ok((column.name.clone(), value))
        };
        let row =
            |row| meta.iter().zip(row).map(field).collect::<Result<Map<_, _>>>().map(Value::from);
        let list = data.into_iter().map(row).collect::<Result<_>>()?;
        Ok(Rows { columns: meta.into_iter().map(|column| column.name).collect(), list })
    }

    /// Every time in the views is in UTC.
    fn local(&self, time: &str) -> Result<String> {
        let time = Offset::UTC.to_timestamp(time.parse::<DateTime>()?)?;
        Ok(time.display_with_offset(self.scope.zone.rules().to_offset(time)).to_string())
    }

    /// A page headed with `title` and the scope.
    pub fn page(&self, title: &str) -> Page {
        let mut page = Page::new(self.screen);
        page.heading(format!("{title}{}", self.scope.describe()));
        page
    }

    /// What to say when a report on the subscription has no rows.
    pub fn no_subscription_usage(&self) -> &'static str {
        if self.scope.is_everything() {
            "The ledger holds no subscription usage; calls billed by the token do not count here. \
             Import your Claude Code history with `tokenledger up`."
        } else {
            "No subscription usage matches; calls billed by the token do not count here."
        }
    }

    /// What to say when a report has no rows.
    pub fn nothing_found(&self) -> &'static str {
        if self.scope.is_everything() {
            "The ledger is empty. Import your Claude Code history with `tokenledger up`, or look \
             around with `tokenledger up --demo`."
        } else {
            "No usage matches. Try other dates or fewer filters."
        }
    }

    /// Replaces each filter's names as typed by the names in the ledger that they mean.
    pub async fn resolve_names(&mut self) -> Result<()> {
        if self.scope.filters.is_empty() {
            return Ok(());
        }
        let column = |(name, _): &(&str, _)| {
            let column = if *name == "model" { "canonical_model" } else { name };
            format!("arraySort(groupUniqArray(u.{column})) AS {name}")
        };
        let columns = self.scope.filters.iter().map(column).collect::<Vec<_>>().join(", ");
        let sql = format!("SELECT {columns} FROM usage AS u WHERE {}", self.scope.in_range()?);
        let mut rows = self.ledger.rows::<HashMap<String, Vec<String>>>(Query::new(sql)).await?;
        let mut known = rows.pop().context("no names came back")?;
        for (column, typed) in &mut self.scope.filters {
            let known = known.remove(*column).unwrap_or_default();
            *typed = typed.iter().flat_map(|name| meant(column, name, &known)).collect();
        }
        Ok(())
    }
}

fn meant(column: &str, typed: &str, known: &[String]) -> Vec<String> {
    let loose = match column {
        "project" => typed.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or(typed),
        _ => typed,
    };
    let loose = loose.trim().to_lowercase();
    let tests: [&dyn Fn(&str) -> bool; 4] = [
        &|name| name == typed,
        &|name| name.to_lowercase() == loose || (name.is_empty() && loose == "(none)"),
        &|name| column == "model" && name.strip_prefix("claude-") == Some(&loose),
        &|name| column == "model" && name.contains(&loose),
    ];
    let passing =
        |test: &&dyn Fn(&str) -> bool| known.iter().filter(|name| test(name)).cloned().collect();
    let found = tests.iter().map(passing).find(|found: &Vec<String>| !found.is_empty());
    found.unwrap_or_else(|| {
        // A model's full id, with its date or provider, is matched by the view itself.
        if !known.is_empty() && !known.iter().any(|name| column == "model" && loose.contains(name))
        {
            let some = known[..known.len().min(NAMES_SUGGESTED)].join(", ");
            let more = if known.len() > NAMES_SUGGESTED { ", ..." } else { "" };
            eprintln!(
                "No usage in this range has the {column} {typed:?}. Some has: {}{more}",
                printable(&some)
            );
        }
        vec![typed.to_owned()]
    })
}

/// Reads a row's fields.
pub trait Fields {
    /// 0 for NULL.
    fn number(&self, key: &str) -> f64;
    /// Empty for NULL.
    fn text(&self, key: &str) -> &str;
}

impl Fields for Value {
    fn number(&self, key: &str) -> f64 {
        self[key].as_f64().unwrap_or(0.0)
    }

    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }
}

/// The sum of each of `keys`. As in SQL, that of nothing but NULLs is NULL; that of no rows is 0.
pub fn sum<'a>(rows: impl IntoIterator<Item = &'a Value> + Clone, keys: &[&str]) -> Value {
    let total = |key: &str| {
        let values: Vec<&Value> = rows.clone().into_iter().map(|row| &row[key]).collect();
        match values.iter().map(|value| value.as_u64()).sum::<Option<u64>>() {
            Some(whole) => json!(whole),
            None => json!(values.iter().filter_map(|value| value.as_f64()).reduce(|a, b| a + b)),
        }
    };
    keys.iter().map(|key| (*key, total(key))).collect()
}

/// A select list that adds up [`AMOUNTS`] of the view called `t`.
pub fn summed_amounts() -> String {
    AMOUNTS.map(|column| format!("sum(t.{column}) AS {column}")).join(", ")
}
