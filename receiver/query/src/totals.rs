//! Usage by period, model, project and machine.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};
use jiff::civil::{Date, Weekday};
use serde::{Deserialize, Serialize};

use crate::{Account, Amounts, Order, Reader, Time, Views, columns};

#[derive(Clone, Copy)]
pub enum Interval {
    Day,
    /// Starting on this day.
    Week(Weekday),
    Month,
}

/// What a row of [`PeriodUsage`] is for.
#[derive(Clone, Copy)]
pub struct Grouping {
    pub interval: Interval,
    pub by_sender: bool,
    pub by_project: bool,
    pub by_model: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day(Date),
    Week(Date),
    Month(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PeriodUsage {
    #[serde(flatten)]
    pub period: Period,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// Unless it has one `model`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub models: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Model {
    pub workspace: String,
    pub model: String,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub cache_hit_rate: Option<f64>,
    pub cache_savings_usd: Option<f64>,
    pub usd_per_million_tokens: Option<f64>,
    pub median_duration_ms: Option<f64>,
    pub p95_duration_ms: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Project {
    pub workspace: String,
    pub project: String,
    pub sessions: u64,
    pub branches: u64,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub cache_hit_rate: Option<f64>,
    pub last_request: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Machine {
    pub workspace: String,
    pub machine: String,
    pub sessions: u64,
    #[serde(flatten)]
    pub amounts: Amounts,
    /// Of its workspace's value.
    pub share: Option<f64>,
    pub models: Vec<String>,
    pub last_request: Option<Time>,
    pub last_upload: Option<Time>,
    pub state: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct AccountUsage {
    #[serde(flatten)]
    pub account: Account,
    pub value_usd: Option<f64>,
}

/// What the amounts of a range do not tell. The dollars are those of the priced calls.
#[derive(Default, Serialize, Deserialize)]
pub struct Activity {
    pub metered_usd: f64,
    pub beyond_plan_usd: f64,
    pub subagent_usd: f64,
    pub cache_savings_usd: f64,
    pub sessions: u64,
    pub projects: u64,
    pub machines: u64,
}

impl<V: Views> Reader<'_, V> {
    /// In the order of their periods, and within one by value.
    pub async fn periods(&self, grouping: Grouping, order: Order) -> Result<Vec<PeriodUsage>> {
        let key = match grouping.interval {
            Interval::Day => "day",
            Interval::Week(_) => "week",
            Interval::Month => "month",
        };
        let (period, sums) = (grouping.interval.period_of("t.day"), sums()?);
        let splits = [
            (grouping.by_sender, ", sender"),
            (grouping.by_project, ", project"),
            (grouping.by_model, ", model"),
        ];
        let by = String::from_iter(splits.map(|(is_on, split)| if is_on { split } else { "" }));
        let from = format!(
            "(SELECT {period} AS {key}{by}{sums}, arraySort(groupUniqArray(t.model)) AS models
              FROM {} AS t GROUP BY {key}{by})
             ORDER BY {key} {order:?}, value_usd DESC{by}",
            self.scope.days_view(),
        );
        self.select_columns(grouping.columns()?, from).await
    }

    pub async fn models(&self, order: Order) -> Result<Vec<Model>> {
        self.select(self.by_value("model", order)).await
    }

    pub async fn projects(&self, order: Order) -> Result<Vec<Project>> {
        self.select(self.by_value("project", order)).await
    }

    pub async fn machines(&self, order: Order) -> Result<Vec<Machine>> {
        self.select(self.by_value("machine", order)).await
    }

    /// Highest value first. Metered calls are no account's, and nor are those of a plan that has none.
    pub async fn usage_by_account(&self) -> Result<Vec<AccountUsage>> {
        let from = format!(
            "(SELECT workspace, account, sum(u.value_usd) AS value_usd FROM {} AS u
              WHERE is_on_plan OR billing = 'beyond_plan' OR account != '' GROUP BY workspace, account)
             ORDER BY value_usd DESC, workspace, account",
            self.scope.view("rollups")
        );
        self.select(from).await
    }

    fn by_value(&self, column: &str, order: Order) -> String {
        let view = self.scope.view(&format!("{column}s"));
        format!("{view} ORDER BY value_usd {order:?}, {column}, workspace")
    }

    pub async fn activity(&self) -> Result<Activity> {
        self.select(self.activity_view()).await?.pop().context("no totals came back")
    }

    pub(crate) fn activity_view(&self) -> String {
        format!(
            "(SELECT ifNull(sumIf(value_usd, billing = 'metered'), 0) AS metered_usd,
                ifNull(sumIf(value_usd, billing = 'beyond_plan'), 0) AS beyond_plan_usd,
                ifNull(sumIf(value_usd, is_subagent), 0) AS subagent_usd,
                ifNull(sum(u.cache_savings_usd), 0) AS cache_savings_usd,
                uniqExactIf((workspace, session_id), session_id != '') AS sessions,
                uniqExactIf(project, project != '') AS projects,
                uniqExactIf(machine, machine != '') AS machines
              FROM {} AS u)",
            self.scope.view("rollups")
        )
    }

    /// In the whole ledger, whatever the scope.
    pub async fn has_usage(&self) -> Result<bool> {
        self.exists("usage_names").await
    }
}

/// To follow the keys in a `SELECT` from `t`.
pub(crate) fn sums() -> Result<String> {
    let columns = columns(&Amounts::default())?.into_iter();
    Ok(String::from_iter(columns.map(|column| format!(", sum(t.{column}) AS {column}"))))
}

impl Interval {
    /// In SQL.
    pub(crate) fn period_of(self, day: &str) -> String {
        match self {
            Self::Day => day.into(),
            Self::Week(first) => {
                let offset = first.to_monday_zero_offset();
                format!("toMonday({day} - {offset}) + {offset}")
            }
            Self::Month => format!("formatDateTime({day}, '%Y-%m')"),
        }
    }
}

impl Grouping {
    /// The fields that its rows have.
    pub fn columns(self) -> Result<Vec<String>> {
        columns(&PeriodUsage {
            period: match self.interval {
                Interval::Day => Period::Day(Date::ZERO),
                Interval::Week(_) => Period::Week(Date::ZERO),
                Interval::Month => Period::Month(String::new()),
            },
            sender: self.by_sender.then(String::new),
            project: self.by_project.then(String::new),
            model: self.by_model.then(String::new),
            amounts: Amounts::default(),
            models: (!self.by_model).then(Vec::new),
        })
    }
}

impl PeriodUsage {
    /// Each period's total, followed by its parts.
    pub fn with_subtotals(rows: &[Self]) -> Vec<Self> {
        let with_subtotal = |parts: &[Self]| {
            let models = parts.iter().flat_map(|part| part.models.iter().flatten().cloned());
            let subtotal = Self {
                period: parts[0].period.clone(),
                sender: None,
                project: None,
                model: None,
                amounts: parts.iter().map(|part| part.amounts).sum(),
                models: Some(Vec::from_iter(BTreeSet::from_iter(models))),
            };
            [&[subtotal], parts].concat()
        };
        rows.chunk_by(|one, next| one.period == next.period).flat_map(with_subtotal).collect()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(day) | Self::Week(day) => day.fmt(formatter),
            Self::Month(month) => month.fmt(formatter),
        }
    }
}
