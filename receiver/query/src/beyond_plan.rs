//! Work that was served while a plan was used up. It is in no block, and no part of a plan's value.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Account, Amounts, Reader, Time, Views};

/// Up to a quarter of an hour of it.
#[derive(Default, Serialize, Deserialize)]
struct Stretch {
    #[serde(flatten)]
    account: Account,
    time: Time,
    #[serde(flatten)]
    amounts: Amounts,
}

/// Each account's, in order of time.
pub struct BeyondPlan(BTreeMap<Account, Vec<(Timestamp, Amounts)>>);

#[derive(Serialize)]
pub struct BeyondPlanTotal {
    #[serde(flatten)]
    pub account: Account,
    #[serde(flatten)]
    pub amounts: Amounts,
}

/// A block, with what was served beyond the plan meanwhile.
#[derive(Default, Serialize)]
pub struct WithBeyondPlan<T> {
    #[serde(flatten)]
    pub row: T,
    pub beyond_plan_usd: Option<f64>,
}

impl BeyondPlan {
    pub fn beside<T>(
        &self,
        row: T,
        span: fn(&T) -> (&Account, Range<Timestamp>),
    ) -> WithBeyondPlan<T> {
        let (account, range) = span(&row);
        let beyond_plan_usd = self.within(account, &range).map_or(Some(0.0), |sum| sum.value_usd);
        WithBeyondPlan { row, beyond_plan_usd }
    }

    /// Of the accounts that had any in the range that is given for them.
    pub fn totals(
        &self,
        range: impl Fn(&Account) -> Option<Range<Timestamp>>,
    ) -> Vec<BeyondPlanTotal> {
        let total = |account: &Account| {
            let amounts = self.within(account, &range(account)?)?;
            Some(BeyondPlanTotal { account: account.clone(), amounts })
        };
        self.0.keys().filter_map(total).collect()
    }

    fn within(&self, account: &Account, range: &Range<Timestamp>) -> Option<Amounts> {
        let all = self.0.get(account)?;
        let from = |edge| all.partition_point(|(time, _)| *time < edge);
        let some = all.get(from(range.start)..from(range.end)).filter(|some| !some.is_empty())?;
        Some(some.iter().map(|(_, amounts)| *amounts).sum())
    }
}

impl<V: Views> Reader<'_, V> {
    pub async fn beyond_plan(&self) -> Result<BeyondPlan> {
        let from = format!("{} ORDER BY time", self.scope.account_view("beyond_plan"));
        let mut by_account = BTreeMap::<_, Vec<_>>::new();
        for Stretch { account, time, amounts } in self.select(from).await? {
            by_account.entry(account).or_default().push((time.utc, amounts));
        }
        Ok(BeyondPlan(by_account))
    }
}
