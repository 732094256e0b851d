//! Deletes rows that have outlived the retention period.
//!
//! A running receiver does this itself, and not a table TTL, so that merely opening the store
//! with other settings deletes nothing, and so that every deletion is logged.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Query, Store};
use crate::rows::Table;

/// A number of days; 0 keeps rows for ever.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Retention(pub(crate) u32);

impl Retention {
    /// Rows from before this are not kept.
    pub(crate) fn cutoff(self, now: Timestamp) -> Option<Timestamp> {
        now.checked_sub(SignedDuration::from_hours(24 * i64::from(self.0)))
            .ok()
            .filter(|_| self.0 > 0)
    }

    pub(crate) async fn enforce(self, store: &Store) -> Result<()> {
        #[derive(Deserialize)]
        struct Count {
            rows: u64,
        }

        let Some(cutoff) = self.cutoff(Timestamp::now()) else { return Ok(()) };
        for table in Table::ALL {
            let expired =
                format!("{} < fromUnixTimestamp64Milli({})", table.age(), cutoff.as_millisecond());
            let table = table.name();
            let counts: Vec<Count> = store
                .rows(Query::new(format!("SELECT count() AS rows FROM {table} WHERE {expired}")))
                .await?;
            if let [Count { rows: rows @ 1.. }] = counts[..] {
                tracing::warn!(
                    "deleting {rows} rows of {table} older than {} days; retention_days = 0 keeps rows for ever",
                    self.0
                );
                store
                    .execute(format!(
                        "ALTER TABLE {table} DELETE WHERE {expired} SETTINGS mutations_sync = 1"
                    ))
                    .await?;
            }
        }
        Ok(())
    }
}
