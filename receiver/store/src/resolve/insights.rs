//! Gathers what the insights' rules look at, and stores what they find.

use anyhow::Result;
use serde_json::json;
use tokenledger_analysis::insights::{self, Evidence, Rates};
use tokenledger_analysis::{DAY, Millis};

use super::{Versioned, cut_quarters};
use crate::{Query, Store};

const RATES: &str = "SELECT model, argMax([input, output, cache_read, cache_write_5m, cache_write_1h], valid_from) / 1e6 AS rates \
    FROM prices WHERE valid_from <= now() AND model LIKE 'claude-%' GROUP BY model HAVING NOT arrayExists(isNaN, rates)";

impl Store {
    /// Of every workspace. With `purges`, no earlier finding stays on disk.
    pub(super) async fn find_insights(
        &self,
        version: u64,
        now: Millis,
        purges: bool,
    ) -> Result<()> {
        let at = |sql: &str| Query::new(sql).bind("now", now / 1000);
        let cuts = cut_quarters(&[30, 14, 7].map(|days| now - days * DAY));
        let usage = at(include_str!("../../../schema/resolve/recent_usage.sql"))
            .bind_list("cut_quarters", &cuts);
        let mut usage = self.by_workspace(usage).await?;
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
