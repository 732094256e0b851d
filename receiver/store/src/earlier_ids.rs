//! Finds the ids that earlier versions stored as telemetry sent them, and that look like no id.

use std::collections::HashSet;

use anyhow::Result;
use tokenledger_proto::ID_PATTERN;
use tokenledger_rows::Table;

use crate::{Store, quote};

/// What stands for the id of a request that had none.
const FINGERPRINT: &str = "^~[0-9a-f]{24}";

impl Store {
    /// Their XXH3 hashes. It reads every id of every workspace.
    pub async fn earlier_ids(&self) -> Result<HashSet<u64>> {
        let sessions =
            [Table::Sessions, Table::Requests, Table::Errors, Table::Tools, Table::Metrics];
        let sessions = sessions.map(|table| (table, table.session()));
        let requests = [Table::Requests, Table::Errors].map(|table| (table, "request_id"));
        let usual = quote(&format!("{ID_PATTERN}|{FINGERPRINT}"));
        let each = sessions.into_iter().chain(requests).map(|(table, id)| {
            let (table, id) = (table.name(), format!("CAST({id} AS String)"));
            format!("SELECT DISTINCT xxh3({id}) FROM {table} WHERE NOT match({id}, {usual})")
        });
        Ok(self.column(Vec::from_iter(each).join(" UNION ALL ")).await?.into_iter().collect())
    }
}
