//! An upper bound on what recent writes can change, which costs far less than resolving them.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{Query, Store};

#[derive(Debug, Clone, Copy)]
pub struct Arrived {
    /// No total can have risen by more.
    pub usd: f64,
    /// The highest reading of a meter.
    pub percent: f64,
}

impl Store {
    pub async fn arrived_within(&self, age: Duration) -> Result<Arrived> {
        #[derive(Deserialize)]
        struct Written {
            calls: Vec<(String, bool, [f64; 5])>,
            percent: f64,
        }
        let select = Query::new(include_str!("../../../schema/resolve/arrived.sql"));
        let Written { calls, percent } = self
            .rows(select.bind("age_ms", age.as_millis()))
            .await?
            .pop()
            .context("nothing came back")?;
        let definitions = self.definitions.lock().expect("no panic while locked").clone();
        let prices = &definitions.context("the store is not prepared")?.prices;
        let usd = calls
            .iter()
            .map(|(model, is_fast, amounts)| prices.most_usd(model, *is_fast, *amounts))
            .sum();
        Ok(Arrived { usd, percent })
    }
}
