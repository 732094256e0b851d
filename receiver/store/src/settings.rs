//! The receiver's settings and prices, as rows that the views and the resolve step read.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenledger_rows::Amounts;

use crate::decisions::NEXT_REVISION;
use crate::prices::{FromFiles, PriceBook};
use crate::resolve::digest;
use crate::{Store, Workspace};

/// What the settings define in the store.
#[derive(Clone)]
pub struct Definitions {
    pub prices: FromFiles,
    /// Claude Code's requests are paid for by the token, where nothing else says.
    pub metered: bool,
    pub default_workspace: Workspace,
    pub follow_workspace: Follower,
    pub follow_strictness: Arc<dyn Fn() -> bool + Send + Sync>,
    /// The budget and the phases, as the timeline views take them among their filters.
    pub run_settings: Vec<(&'static str, Vec<String>)>,
}

/// Gives the default workspace as the settings have it now, if they can be read.
pub type Follower = Arc<dyn Fn() -> Option<Workspace> + Send + Sync>;

type Settings = BTreeMap<String, Vec<String>>;

impl Definitions {
    fn rows(&self) -> Settings {
        let billing = if self.metered { "metered" } else { "subscription" };
        let all = self.run_settings.iter().cloned().chain([("billing", vec![billing.into()])]);
        all.map(|(name, value)| (name.to_owned(), value)).chain(self.price_rows()).collect()
    }

    fn price_rows(&self) -> Settings {
        let book = &self.prices.book;
        let texts = [("prices", format!("{book:?}")), ("price_classes", book.class_rules())];
        texts.map(|(name, text)| (name.to_owned(), vec![digest(&text)])).into()
    }
}

impl Store {
    async fn settings(&self) -> Result<Settings> {
        #[derive(Deserialize)]
        struct Setting {
            name: String,
            value: Vec<String>,
        }
        let rows = self.rows("SELECT name, value FROM ledger_settings FINAL").await?;
        Ok(rows.into_iter().map(|Setting { name, value }| (name, value)).collect())
    }

    /// Whether the ledger has the billing and the plan of `definitions`.
    pub async fn follows(&self, definitions: &Definitions) -> Result<bool> {
        let (stored, ours, plan) =
            (self.settings().await?, definitions.rows(), &definitions.default_workspace);
        let is_ours =
            |it: &Workspace| *it == Workspace { timezone: it.timezone.clone(), ..plan.clone() };
        Ok(stored.get("billing") == ours.get("billing")
            && self.configured_workspace().await?.iter().any(is_ours))
    }

    /// Whether this process's settings want strict privacy.
    pub fn is_strict(&self) -> bool {
        let definitions = self.definitions.lock().expect("no panic while locked").clone();
        definitions.is_some_and(|definitions| (definitions.follow_strictness)())
    }

    /// No total can rise by more when `amounts` are written. On a server there is no bound, since
    /// other receivers write too.
    pub fn most_usd(&self, amounts: &Amounts) -> f64 {
        let definitions = self.definitions.lock().expect("no panic while locked").clone();
        let is_bounded = !amounts.has_more && !self.backend.is_shared();
        let Some(definitions) = definitions.filter(|_| is_bounded) else { return f64::INFINITY };
        let worth = |(model, is_fast, amounts): &(String, _, _)| {
            definitions.prices.book.most_usd(model, *is_fast, *amounts)
        };
        amounts.calls.iter().map(worth).sum()
    }

    /// Writes nothing that is there already, nor, unless it `replaces` them, anything in place of it.
    pub(crate) async fn store_settings(
        &self,
        definitions: &Definitions,
        replaces: bool,
    ) -> Result<()> {
        let (stored, ours) = (self.settings().await?, definitions.rows());
        // Prices may be among what was lost.
        let is_damaged = self.backend.is_renewal_owed();
        let differs = ours.iter().any(|(name, value)| stored.get(name) != Some(value));
        if is_damaged || stored.is_empty() || (replaces && differs) {
            let has_new_prices = is_damaged || stored.get("prices") != ours.get("prices");
            self.write_settings(&ours, has_new_prices.then_some(&definitions.prices.book)).await?;
        }
        let default = &definitions.default_workspace;
        if replaces || self.configured_workspace().await?.is_none() {
            self.set_workspace(default).await?;
        }
        Ok(())
    }

    /// Gives the ledger the prices of `definitions`, and none of its other settings. False if it
    /// had them.
    pub async fn store_prices(&self, definitions: &Definitions) -> Result<bool> {
        let ours = definitions.price_rows();
        let differs = self.settings().await?.get("prices") != ours.get("prices");
        if differs {
            self.write_settings(&ours, Some(&definitions.prices.book)).await?;
        }
        Ok(differs)
    }

    async fn write_settings(&self, settings: &Settings, book: Option<&PriceBook>) -> Result<()> {
        let _in_flight = self.resolver.begin_write(0);
        let revision =
            self.number(format!("SELECT {NEXT_REVISION} AS number FROM ledger_settings")).await?;
        for (table, rows) in book.map(PriceBook::tables).into_iter().flatten() {
            self.replace_prices(table, rows, revision).await?;
        }
        // Last, so that a kill leaves the prices to be written again.
        let row = |(name, value)| json!({"name": name, "revision": revision, "value": value});
        self.insert_json("ledger_settings", Vec::from_iter(settings.iter().map(row))).await
    }

    /// Derives everything from the facts again, as after they were changed by hand.
    pub async fn rebuild(&self) -> Result<()> {
        self.request_rebuild().await?;
        self.finish_resolving().await
    }

    pub(crate) async fn request_rebuild(&self) -> Result<()> {
        let _in_flight = self.resolver.begin_write(0);
        let insert = format!(
            "INSERT INTO ledger_settings SELECT 'rebuild', {NEXT_REVISION} AS next, [toString(next)] FROM ledger_settings"
        );
        Ok(self.execute(insert).await?)
    }

    async fn replace_prices(&self, table: &str, mut rows: Vec<Value>, revision: u64) -> Result<()> {
        for row in &mut rows {
            (row["revision"], row["is_live"]) = (revision.into(), true.into());
        }
        self.insert_json(table, rows).await?;
        let others = format!("SELECT * FROM {table} FINAL WHERE is_live AND revision < {revision}");
        let end = format!(
            "INSERT INTO {table} SELECT * REPLACE ({revision} AS revision, false AS is_live) FROM ({others})"
        );
        Ok(self.execute(end).await?)
    }
}
