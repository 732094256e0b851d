//! A team's people, what each part of it is to pay, and what its pull requests cost.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_store::{quote, quoted};

use crate::{Amounts, Filter, Order, Reader, Time, Views};

#[derive(Default, Serialize, Deserialize)]
pub struct Person {
    pub workspace: String,
    pub owner: String,
    pub team: String,
    pub state: String,
    pub on_roster: bool,
    pub last_seen: Option<Time>,
    pub seat: String,
    pub sessions: u64,
    /// Highest value first.
    pub projects: Vec<String>,
    #[serde(flatten)]
    pub amounts: Amounts,
    pub subscription_usd: f64,
    pub seat_usd: Option<f64>,
    pub metered_usd: f64,
    pub beyond_plan_usd: f64,
    pub spend_usd: f64,
    pub advice: String,
    pub advised_seat: String,
    pub savings_usd: Option<f64>,
}

/// The fullest open window of an account.
#[derive(Default, Serialize, Deserialize)]
pub struct SeatLimit {
    pub workspace: String,
    pub owner: String,
    pub team: String,
    pub account: String,
    pub window: String,
    pub used_percent: f64,
    pub resets_at: Option<Time>,
    pub runs_out_at: Option<Time>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct EnrolledMachine {
    pub workspace: String,
    pub machine: String,
    pub owner: String,
    pub team: String,
    pub state: String,
    pub enrolled_at: Time,
    pub last_seen: Option<Time>,
}

/// Whose a team's `session`, `account` or `machine` is.
#[derive(Default, Serialize, Deserialize)]
pub struct Owned {
    pub workspace: String,
    pub kind: String,
    pub key: String,
    pub owner: String,
    pub team: String,
}

/// What one name is to pay, in whole cents.
#[derive(Default, Serialize, Deserialize)]
pub struct Charge {
    pub workspace: String,
    pub name: String,
    #[serde(flatten)]
    pub costs: Costs,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Costs {
    pub seat_usd: f64,
    pub metered_usd: f64,
    pub beyond_plan_usd: f64,
    pub total_usd: f64,
    pub requests: u64,
    pub unpriced_calls: u64,
    pub unpriced_seats: u64,
}

impl Costs {
    pub fn total(charges: &[Charge]) -> Self {
        let add = |sum: f64, more: f64| ((sum + more) * 100.0).round() / 100.0;
        charges.iter().fold(Self::default(), |sum, Charge { costs: more, .. }| Self {
            seat_usd: add(sum.seat_usd, more.seat_usd),
            metered_usd: add(sum.metered_usd, more.metered_usd),
            beyond_plan_usd: add(sum.beyond_plan_usd, more.beyond_plan_usd),
            total_usd: add(sum.total_usd, more.total_usd),
            requests: sum.requests + more.requests,
            unpriced_calls: sum.unpriced_calls + more.unpriced_calls,
            unpriced_seats: sum.unpriced_seats + more.unpriced_seats,
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct PullRequest {
    pub workspace: String,
    pub repository: String,
    pub number: u64,
    pub branch: String,
    pub merged_at: Time,
    pub owner: String,
    pub team: String,
    pub sessions: u64,
    #[serde(flatten)]
    pub amounts: Amounts,
}

impl<V: Views> Reader<'_, V> {
    /// Each team workspace in the scope, with its time zone.
    pub async fn team_zones(&self) -> Result<Vec<(String, String)>> {
        self.time_zones_where("kind = 'team'").await
    }

    /// Of those that have an owner.
    pub async fn owners_of(&self, keys: impl IntoIterator<Item = &String>) -> Result<Vec<Owned>> {
        self.select(format!(
            "resolved_owners FINAL WHERE owner != '' AND has([{}], key)",
            quoted(keys)
        ))
        .await
    }

    /// By spend.
    pub async fn people(&self, order: Order) -> Result<Vec<Person>> {
        let view = format!("people_between({})", self.scope.zoned_arguments());
        self.select(format!(
            "{view} ORDER BY spend_usd {order:?}, value_usd {order:?}, owner, workspace"
        ))
        .await
    }

    /// The fullest first. Now, whatever the range.
    pub async fn seat_limits(&self) -> Result<Vec<SeatLimit>> {
        let wanted = self.scope.matching(&Filter::OF_PEOPLE);
        self.select(format!(
            "limit_status WHERE {wanted} AND used_percent IS NOT NULL AND sender != 'codex' \
             ORDER BY used_percent DESC, owner, account, `window` LIMIT 1 BY workspace, account"
        ))
        .await
    }

    /// Those that have never reported, or have stopped.
    pub async fn silent_machines(&self) -> Result<Vec<EnrolledMachine>> {
        let wanted = self.scope.matching(&Filter::OF_PEOPLE);
        self.select(format!(
            "enrolled_machines WHERE {wanted} AND state != 'reporting' ORDER BY workspace, machine"
        ))
        .await
    }

    /// Highest first. `dimension` names a [`Dimension`](crate::Dimension).
    pub async fn chargeback(&self, dimension: &str) -> Result<Vec<Charge>> {
        let arguments =
            format!("dimension = {}, {}", quote(dimension), self.scope.zoned_arguments());
        self.select(format!(
            "chargeback_between({arguments}) ORDER BY workspace, total_usd DESC, name"
        ))
        .await
    }

    /// By value.
    pub async fn pull_requests(&self, order: Order) -> Result<Vec<PullRequest>> {
        let order = format!("value_usd {order:?}, merged_at DESC, workspace, repository, number");
        self.select(format!("{} ORDER BY {order}", self.scope.view("pull_requests"))).await
    }
}
