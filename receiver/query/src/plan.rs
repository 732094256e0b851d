//! Value against the plan's price, by billing cycle.

use anyhow::Result;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use tokenledger_proto::account::CODEX;
use tokenledger_store::DEFAULT_WORKSPACE;

use crate::{Account, Amounts, Reader, Views};

#[derive(Default, Serialize, Deserialize)]
pub struct Cycle {
    #[serde(flatten)]
    pub account: Account,
    pub cycle_start: Date,
    /// The next cycle's first day.
    pub cycle_end: Date,
    pub timezone: String,
    pub plan_name: String,
    pub plan_price_usd: Option<f64>,
    pub is_current: bool,
    pub requests: u64,
    pub value_usd: f64,
    pub unpriced_calls: u64,
    pub multiple: Option<f64>,
    pub break_even_day: Option<Date>,
    pub projected_usd: Option<f64>,
    pub projected_multiple: Option<f64>,
    /// No part of `value_usd`.
    pub beyond_plan_usd: f64,
    pub sender: String,
}

impl Cycle {
    /// It has usage, or a price.
    pub fn is_used(&self) -> bool {
        self.requests > 0 || self.beyond_plan_usd > 0.0 || self.plan_price_usd.is_some()
    }

    pub fn is_codex(&self) -> bool {
        self.sender == CODEX
    }

    fn is_of_default_workspace(&self) -> bool {
        self.account.workspace == DEFAULT_WORKSPACE
    }

    /// With no tokens, which the view does not count.
    pub fn amounts(&self) -> Amounts {
        let Self { requests, value_usd, unpriced_calls, .. } = *self;
        Amounts { requests, value_usd: Some(value_usd), unpriced_calls, ..Amounts::default() }
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn plan_cycles(&self) -> Result<Vec<Cycle>> {
        let view = self.scope.account_view("plan_cycles");
        let mut cycles: Vec<Cycle> =
            self.select(format!("{view} ORDER BY workspace, account, cycle_start")).await?;
        // Where people have workspaces of their own, the default one often has neither use nor price.
        if !cycles.iter().all(Cycle::is_of_default_workspace) {
            cycles.retain(|cycle| cycle.is_used() || !cycle.is_of_default_workspace());
        }
        // Nor need someone who uses Codex have a Claude plan.
        let with_codex = cycles.iter().filter(|cycle| cycle.is_codex());
        let with_codex = Vec::from_iter(with_codex.map(|cycle| cycle.account.workspace.clone()));
        let is_placeholder = |cycle: &Cycle| cycle.account.name.is_empty() && !cycle.is_used();
        cycles.retain(|it| !is_placeholder(it) || !with_codex.contains(&it.account.workspace));
        Ok(cycles)
    }
}
