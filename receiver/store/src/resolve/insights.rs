//! Gathers what the insights' rules look at, and stores what they find.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::json;
use tokenledger_analysis::insights::{self, ContextShare, Evidence, Rates, Usage};
use tokenledger_analysis::{DAY, Millis};

use super::{Versioned, cut_quarters};
use crate::{Query, Store};

const RATES: &str = "SELECT model, argMax([input, output, cache_read, cache_write_5m, cache_write_1h], valid_from) / 1e6 AS rates \
    FROM prices WHERE valid_from <= now() AND model LIKE 'claude-%' GROUP BY model HAVING NOT arrayExists(isNaN, rates)";

/// By workspace.
pub(super) type Shares = HashMap<String, Vec<ContextShare>>;

impl Store {
    async fn recent_usage(&self, now: Millis) -> Result<HashMap<String, Vec<Usage>>> {
        let cuts = cut_quarters(&[30, 14, 7].map(|days| now - days * DAY));
        let usage = Query::new(include_str!("../../../schema/resolve/recent_usage.sql"));
        self.by_workspace(usage.bind("now", now / 1000).bind_list("cut_quarters", &cuts)).await
    }

    /// This takes longer than the rest, so an ordinary pass does not wait for it.
    pub(super) async fn context_shares(&self, now: Millis) -> Result<Shares> {
        let usage = self.recent_usage(now).await?;
        let sessions =
            Vec::from_iter(usage.values().flat_map(|it| insights::sessions_to_divide(it)));
        // An empty list would stand for all sessions.
        if sessions.is_empty() {
            return Ok(Shares::new());
        }
        let shares = Query::new(include_str!("../../../schema/resolve/context_shares.sql"));
        self.by_workspace(shares.bind("now", now / 1000).bind_names("sessions", sessions)).await
    }

    /// Of every workspace. With `purges`, no earlier finding stays on disk.
    pub(super) async fn find_insights(
        &self,
        version: u64,
        now: Millis,
        mut context: Shares,
        purges: bool,
    ) -> Result<()> {
        let at = |sql: &str| Query::new(sql).bind("now", now / 1000);
        let mut usage = self.recent_usage(now).await?;
        let mut misses =
            self.by_workspace(at(include_str!("../../../schema/resolve/cache_misses.sql"))).await?;
        let mut sources = self
            .by_workspace(at(include_str!("../../../schema/resolve/machine_sources.sql")))
            .await?;
        let backgrounds =
            self.by_workspace(at(include_str!("../../../schema/resolve/background.sql"))).await?;
        let accounts = at(include_str!("../../../schema/resolve/account_background.sql"));
        let mut accounts = self.by_workspace(accounts).await?;
        let rates: Vec<Rates> = self.rows(RATES).await?;

        let find = |(workspace, mut background): (String, Vec<_>)| {
            let evidence = Evidence {
                usage: usage.remove(&workspace).unwrap_or_default(),
                cache_misses: misses.remove(&workspace).unwrap_or_default(),
                context: context.remove(&workspace).unwrap_or_default(),
                sources: sources.remove(&workspace).unwrap_or_default(),
                accounts: accounts.remove(&workspace).unwrap_or_default(),
                background: background.pop().unwrap_or_default(),
            };
            Versioned {
                workspace,
                version,
                row: json!({"insights": insights::find(now, &evidence, &rates)}),
            }
        };
        self.insert_json("insight_lists", Vec::from_iter(backgrounds.into_iter().map(find)))
            .await?;
        if purges {
            self.delete_any(
                "insight_lists",
                &format!("version < {version} OR version = {version} AND empty(insights)"),
            )
            .await?;
        }
        Ok(())
    }
}
