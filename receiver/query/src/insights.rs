//! What stands out in the last seven days.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Account, Reader, Views};

#[derive(Default, Serialize, Deserialize)]
pub struct Insight {
    #[serde(flatten)]
    pub account: Account,
    pub rule: String,
    pub subject: String,
    pub severity: String,
    pub evidence: String,
    pub value_usd: Option<f64>,
    pub action: String,
}

impl<V: Views> Reader<'_, V> {
    /// Each account's warnings first, and then by value. The range does not apply.
    pub async fn insights(&self) -> Result<Vec<Insight>> {
        let order = "workspace, account, severity != 'warning', value_usd DESC, rule, subject";
        self.select(format!("insights WHERE {} ORDER BY {order}", self.scope.in_accounts())).await
    }
}
