//! A plan's limits: how they stand, the official meter's history, and hits.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_proto::account::CODEX;
use tokenledger_proto::forecast::SAME_RESET;

use crate::{Account, Filter, Reader, Time, Views};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LimitStatus {
    #[serde(flatten)]
    pub account: Account,
    pub window: String,
    pub window_start: Option<Time>,
    pub resets_at: Option<Time>,
    pub used_percent: Option<f64>,
    pub basis: String,
    pub basis_time: Option<Time>,
    pub official_percent: Option<f64>,
    pub official_time: Option<Time>,
    pub tracked_usd: Option<f64>,
    pub last_hour_usd: Option<f64>,
    pub unread_usd: Option<f64>,
    pub limit_usd: Option<f64>,
    pub limit_basis: String,
    pub limit_samples: u64,
    pub limit_time: Option<Time>,
    pub left_usd: Option<f64>,
    pub percent_per_hour: Option<f64>,
    pub projected_percent: Option<f64>,
    pub runs_out_at: Option<Time>,
    pub calibration: String,
    pub calibration_samples: u64,
    pub unseen_share: Option<f64>,
    pub unseen_usd: Option<f64>,
    pub sender: String,
}

/// Which window a row is about.
#[derive(Default, Serialize, Deserialize)]
pub struct Window {
    #[serde(flatten)]
    pub account: Account,
    pub window: String,
    pub window_start: Time,
    pub resets_at: Time,
}

#[derive(Default, Serialize, Deserialize)]
pub struct MeterChange {
    pub time: Time,
    #[serde(flatten)]
    pub window: Window,
    pub used_percent: f64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct WindowUsage {
    #[serde(flatten)]
    pub window: Window,
    pub peak_percent: f64,
    pub requests: u64,
    pub value_usd: Option<f64>,
    pub projects: Vec<Share>,
    pub models: Vec<Share>,
    pub sessions: Vec<Share>,
}

#[derive(Serialize, Deserialize)]
pub struct Share {
    pub name: String,
    pub share: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hit {
    pub time: Time,
    #[serde(flatten)]
    pub account: Account,
    pub kind: String,
    pub resets_at: Option<Time>,
    pub session_id: String,
    pub machine: String,
    pub project: String,
    pub manual: bool,
    pub notices: u64,
    pub sender: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct EarlyHit {
    #[serde(flatten)]
    pub account: Account,
    pub time: Time,
    pub tracked_usd: f64,
    pub ceiling_usd: f64,
    pub unseen_usd: f64,
}

impl LimitStatus {
    pub fn is_five_hour(&self) -> bool {
        self.window == "five_hour"
    }

    /// Such as the weekly limit of Opus.
    pub fn is_of_one_model(&self) -> bool {
        self.window.starts_with("seven_day_") || self.window.starts_with("five_hour_")
    }

    pub fn is_codex(&self) -> bool {
        self.sender == CODEX
    }

    pub fn is_about(&self, other: &Window) -> bool {
        let is_near =
            |reset: Time| reset.utc.duration_since(other.resets_at.utc).abs() <= SAME_RESET;
        (&self.account, &self.window) == (&other.account, &other.window)
            && self.resets_at.is_some_and(is_near)
    }
}

impl<V: Views> Reader<'_, V> {
    /// Now, whatever the range.
    pub async fn limit_status(&self) -> Result<Vec<LimitStatus>> {
        let wanted = self.scope.in_accounts();
        self.select(format!("limit_status WHERE {wanted} ORDER BY workspace, account, `window`"))
            .await
    }

    /// The open windows whose use is known.
    pub async fn open_windows(&self) -> Result<Vec<LimitStatus>> {
        let mut limits = self.limit_status().await?;
        limits.retain(|limit| limit.used_percent.is_some());
        Ok(limits)
    }

    pub async fn meter_history(&self) -> Result<Vec<MeterChange>> {
        let view = self.scope.account_view("meter_history");
        self.select(format!("{view} ORDER BY time, workspace, account, `window`")).await
    }

    pub async fn meter_windows(&self) -> Result<Vec<WindowUsage>> {
        let view = self.scope.account_view("meter_windows");
        self.select(format!("{view} ORDER BY `window`, resets_at, workspace, account")).await
    }

    pub async fn hits(&self) -> Result<Vec<Hit>> {
        let wanted =
            self.scope.events(&[Filter::Workspace, Filter::Account, Filter::Owner, Filter::Team]);
        self.select(format!("limit_hits WHERE {wanted} ORDER BY time")).await
    }

    pub async fn early_hits(&self) -> Result<Vec<EarlyHit>> {
        self.select(format!("{} ORDER BY time", self.scope.account_view("early_hits"))).await
    }
}
