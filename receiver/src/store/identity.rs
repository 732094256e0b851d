//! Which ledger this is, and whether it still holds what it acknowledged.

use anyhow::Result;

use super::{Query, Store};

impl Store {
    /// Makes every exporter send everything again, at its next contact.
    pub async fn renew_epoch(&self) -> Result<()> {
        let insert =
            "INSERT INTO ledger_marks SELECT max(number) + 1, {mark:String} FROM ledger_marks";
        let mark = format!("{:032x}", fastrand::u128(..));
        Ok(self.execute(Query::new(insert).bind("mark", mark)).await?)
    }
}
