//! Shows work that was served while a plan was used up, where there was any.

use tokenledger_proto::wording::{counted, usd};
use tokenledger_query::beyond_plan::{BeyondPlanTotal, WithBeyondPlan};

use super::labels::Labels;
use crate::terminal::cell;
use crate::terminal::page::Fact;
use crate::terminal::table::Table;

pub const LABEL: &str = "Beyond plan";

pub fn facts(totals: &[BeyondPlanTotal], labels: &Labels) -> Vec<Fact> {
    let fact = |BeyondPlanTotal { account, amounts }: &BeyondPlanTotal| {
        let worth = amounts.value_usd.map(|value| format!(", worth {},", usd(value)));
        let text = format!(
            "{}{}{} served while the plan was used up, and not counted as the plan's.",
            labels.prefix(account),
            counted(amounts.requests, "request"),
            worth.unwrap_or_default(),
        );
        (LABEL, text)
    };
    totals.iter().map(fact).collect()
}

impl<R, T> Table<'_, WithBeyondPlan<R>, T> {
    pub fn beyond_plan(self) -> Self {
        let has_any = self.any_row(|row| row.beyond_plan_usd != Some(0.0));
        self.optional(1, "Beyond\nplan", |row| cell::usd(row.beyond_plan_usd)).only_if(has_any)
    }
}
