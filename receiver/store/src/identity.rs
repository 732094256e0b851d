//! Which ledger this is, and whether it still holds what it acknowledged.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Query, Store};

pub(crate) const EPOCH: &str = "SELECT argMax(mark, (number, mark)) FROM ledger_marks";

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Marks {
    pub id: String,
    pub(crate) epoch: String,
}

impl Store {
    /// A ledger gets its id when it is first asked for one. Receivers that race to give it one
    /// agree once they have seen each other's.
    pub async fn marks(&self) -> Result<Marks> {
        let read = "SELECT argMin(mark, (number, mark)) AS id, argMax(mark, (number, mark)) AS epoch \
            FROM ledger_marks HAVING count() > 0";
        if let Some(marks) = self.rows(read).await?.pop() {
            return Ok(marks);
        }
        self.renew_epoch().await?;
        self.rows(read).await?.pop().context("the ledger has no id")
    }

    /// Makes every exporter send everything again, at its next contact.
    pub async fn renew_epoch(&self) -> Result<()> {
        let insert =
            "INSERT INTO ledger_marks SELECT max(number) + 1, {mark:String} FROM ledger_marks";
        let mark = format!("{:032x}", fastrand::u128(..));
        Ok(self.execute(Query::new(insert).bind("mark", mark)).await?)
    }

    /// Whether there is a receipt for each of the first `uploads` of `stream`.
    pub async fn holds_uploads(&self, stream: u64, uploads: u64) -> Result<bool> {
        let count = format!(
            "SELECT sum(bitCount(if(word = {word}, bitAnd(held, {mask}), held))) AS number FROM ( \
               SELECT word, groupBitOr(bits) AS held FROM upload_receipts \
               WHERE stream = {stream} AND word <= {word} GROUP BY word)",
            word = uploads / 64,
            mask = (1_u64 << (uploads % 64)) - 1,
        );
        Ok(uploads == 0 || self.number(count).await? == uploads)
    }
}
