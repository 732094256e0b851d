//! Five-hour blocks, and the limit that is learned from their hits.

use std::ops::Range;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Account, Amounts, Order, Reader, Time, Views};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Block {
    #[serde(flatten)]
    pub account: Account,
    pub block_start: Time,
    pub block_end: Time,
    pub anchored: bool,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub models: Vec<String>,
    pub first_request: Option<Time>,
    pub last_request: Option<Time>,
    pub limit_hit: bool,
    pub hit_time: Option<Time>,
    pub value_at_hit_usd: Option<f64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LiveBlock {
    #[serde(flatten)]
    pub block: Block,
    pub seconds_left: i64,
    pub seconds_used: i64,
    pub usd_per_hour: Option<f64>,
    pub tokens_per_minute: Option<f64>,
    pub projected_usd: Option<f64>,
    pub projected_tokens: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct LearnedLimit {
    #[serde(flatten)]
    pub account: Account,
    pub median_usd: f64,
    pub p10_usd: f64,
    pub samples: u64,
    pub last_hit: Time,
}

impl Block {
    pub fn span(&self) -> (&Account, Range<Timestamp>) {
        (&self.account, self.block_start.utc..self.block_end.utc)
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn blocks(&self, order: Order) -> Result<Vec<Block>> {
        let view = self.scope.account_view("blocks");
        self.select(format!("{view} ORDER BY block_start {order:?}, workspace, account")).await
    }

    pub async fn live_blocks(&self) -> Result<Vec<LiveBlock>> {
        let wanted = self.scope.in_accounts();
        self.select(format!("live_blocks WHERE {wanted} ORDER BY workspace, account")).await
    }

    /// From all history, whatever the range.
    pub async fn learned_limits(&self) -> Result<Vec<LearnedLimit>> {
        let wanted = self.scope.in_accounts();
        self.select(format!("learned_limits WHERE {wanted} ORDER BY workspace, account")).await
    }
}
