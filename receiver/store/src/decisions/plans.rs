//! Which plan a workspace or an account had when. A new price leaves past cycles as they were.

use anyhow::Result;
use jiff::civil::DateTime;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
pub use tokenledger_analysis::plans::{History, Plan};
use tokenledger_analysis::{HOUR, Millis};
use tokenledger_proto::wording::usd;

use super::NEXT_REVISION;
use crate::{Query, Store, Workspace, notice};

/// An account's plans if it has its own, and its workspace's if `account` is empty.
#[derive(Serialize, Deserialize)]
pub struct Plans {
    pub workspace: String,
    pub account: String,
    pub timezone: String,
    pub plans: History,
}

impl Store {
    /// A workspace's come before its accounts'.
    pub async fn plans(&self) -> Result<Vec<Plans>> {
        self.rows(
            "SELECT workspace, account, timezone, plans FROM merged_plans ORDER BY workspace, account",
        )
        .await
    }

    /// With none, an account has its workspace's again, and a workspace those of its settings.
    pub async fn set_plans(
        &self,
        workspace: &str,
        account: &str,
        plans: Option<&History>,
    ) -> Result<()> {
        let ids = Query::new(
            "SELECT id FROM account_names WHERE workspace = {workspace:String} AND account = {account:String}",
        );
        let mut keys: Vec<String> =
            self.column(ids.bind("workspace", workspace).bind("account", account)).await?;
        if keys.is_empty() {
            keys.push(account.to_owned());
        }
        let insert = Query::new(format!(
            "INSERT INTO plan_histories (workspace, account_key, revision, plans) \
             SELECT {{workspace:String}}, arrayJoin({{keys:Array(String)}}), (SELECT {NEXT_REVISION} FROM plan_histories), \
             JSONExtract({{plans:String}}, 'Array(Tuple(since_ms Int64, name String, price_usd Nullable(Float64), renewal_day UInt8))')"
        ));
        let plans = plans.map_or(Ok("[]".into()), serde_json::to_string)?;
        let insert = insert.bind("workspace", workspace).bind_names("keys", &keys);
        self.change_limits(workspace, insert.bind("plans", plans)).await
    }

    /// Dates the change from the settings `old` to `new`, before those are stored. `local` is the
    /// time in the workspace's zone.
    pub(crate) async fn follow_plan_settings(
        &self,
        old: &Workspace,
        new: &Workspace,
        local: DateTime,
    ) -> Result<()> {
        let own = Query::new(
            "SELECT plans FROM plan_histories FINAL WHERE workspace = {name:String} AND account_key = '' AND notEmpty(plans)",
        );
        let stored: Option<History> = self.column(own.bind("name", &new.name)).await?.pop();
        let (was, is) = (old.plan(), new.plan());
        // Until a price changes, the settings stand for all time.
        let is_dated = was.price_usd.is_some() && was.price_usd != is.price_usd;
        let Some(mut plans) = stored.or_else(|| is_dated.then(|| History::of(was.clone()))) else {
            return Ok(());
        };
        let (now, before) = (Timestamp::now().as_millisecond(), plans.clone());
        plans.follow(&was, is, now, last_renewal(new.renewal_day, local, now)?);
        if plans == before {
            return Ok(());
        }
        self.set_plans(&new.name, "", Some(&plans)).await?;
        if let (Some(was), Some(is), true) = (was.price_usd, new.plan_price_usd, is_dated) {
            notice(&format!(
                "the plan's price goes from {} to {} in this cycle, and earlier ones keep theirs; \
                 `tokenledger plan set` gives the change another date",
                usd(was),
                usd(is)
            ));
        }
        Ok(())
    }
}

impl Workspace {
    fn plan(&self) -> Plan {
        let Self { plan_name, plan_price_usd, renewal_day, .. } = self.clone();
        Plan { since_ms: 0, name: plan_name, price_usd: plan_price_usd, renewal_day }
    }
}

/// Its noon, which a change of the clocks cannot move to another day, or else `now`.
fn last_renewal(renewal_day: u8, local: DateTime, now: Millis) -> Result<Millis> {
    let mut day = local.date();
    while day.day().unsigned_abs() != renewal_day.min(day.days_in_month().unsigned_abs()) {
        day = day.checked_sub(1.day())?;
    }
    let since_midnight = Millis::try_from(local.duration_since(day.into()).as_millis())?;
    Ok(now.min(now - since_midnight + 12 * HOUR))
}
