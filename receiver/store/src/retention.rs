//! Deletes rows that have outlived the retention period, if an owner has set one.
//!
//! A clock can jump, so rows expire by the confirmed time instead. That advances only by what the
//! monotonic clock measures while a receiver runs, and by the day inside Anthropic's request ids,
//! and it is never ahead of the clock. Rows can so outlive the period, but never fall short of it.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokenledger_rows::{Retention, Table};

use super::Store;
use super::decisions::NEXT_REVISION;

const DAY_MS: i64 = 86_400_000;
const INGEST_LOG_DAYS: u32 = 90;

pub(crate) const RETENTION_COLUMNS: &str = "\
        (SELECT argMax(days, revision) FROM retention_settings) AS days, \
        (SELECT argMax(time_ms, revision) FROM confirmed_time) AS confirmed_ms";

impl Store {
    pub async fn retention(&self) -> Result<Retention> {
        let read = self.rows(format!("SELECT {RETENTION_COLUMNS}")).await?.pop();
        read.context("the ledger has no retention")
    }

    /// `vouched_ms` is a time that is known to have come.
    pub async fn set_retention(&self, days: u32, vouched_ms: i64) -> Result<()> {
        let before = self.retention().await?;
        self.save_confirmed(before.confirmed_ms.max(vouched_ms)).await?;
        let insert = format!(
            "INSERT INTO retention_settings SELECT {NEXT_REVISION}, {days} FROM retention_settings"
        );
        Ok(self.execute(insert).await?)
    }

    async fn newest_request(&self) -> Result<Timestamp> {
        let newest =
            "SELECT toUInt64(toUnixTimestamp64Milli(max(ts))) AS number FROM request_facts";
        Ok(Timestamp::from_millisecond(self.number(newest).await?.try_into()?)?)
    }

    /// Confirms that `elapsed` has passed since the confirmed time was `since_ms`, and returns the
    /// new one. Receivers that run side by side each measure from their own start.
    pub async fn confirm_time(&self, since_ms: i64, elapsed: Duration) -> Result<i64> {
        let stored = self.retention().await?.confirmed_ms;
        let mut confirmed = stored.max(since_ms + elapsed.as_millis() as i64);
        if stored == 0 {
            let last_used =
                "SELECT toUInt64(toUnixTimestamp64Milli(max(ts))) AS number FROM ingest_facts";
            let last_used = self
                .newest_request()
                .await?
                .as_millisecond()
                .max(self.number(last_used).await? as i64);
            // An empty ledger has nothing to lose.
            confirmed = if last_used == 0 { i64::MAX } else { last_used };
        }
        let newest_day = format!(
            "SELECT max(day) AS number FROM request_facts WHERE day > {} \
             AND startsWith(request_id, 'req_011') AND bitAnd(sources, 3) > 0",
            confirmed / DAY_MS
        );
        self.save_confirmed(confirmed.max(self.number(newest_day).await? as i64 * DAY_MS)).await
    }

    async fn save_confirmed(&self, time_ms: i64) -> Result<i64> {
        let time_ms = time_ms.min(Timestamp::now().as_millisecond());
        let insert = format!(
            "INSERT INTO confirmed_time SELECT 'ledger', {NEXT_REVISION}, {time_ms} FROM confirmed_time"
        );
        self.execute(insert).await?;
        Ok(time_ms)
    }

    pub async fn expire_rows(&self) -> Result<()> {
        let (retention, now) = (self.retention().await?, Timestamp::now());
        for table in Table::ALL {
            if let rows @ 1.. =
                self.delete_before(table.name(), table.age(), retention.cutoff(now)).await?
            {
                tracing::warn!(
                    "deleted {rows} rows of {} older than {} days; `tokenledger retention 0` keeps rows for ever",
                    table.name(),
                    retention.days
                );
            }
        }
        if let cutoff @ Some(_) = retention.cutoff(now) {
            self.discard_remains_before(cutoff).await?;
        }
        let log = Retention { days: INGEST_LOG_DAYS, ..retention };
        self.delete_before("ingest_facts", "ts", log.cutoff(now)).await.map(drop)
    }

    async fn delete_before(
        &self,
        table: &str,
        age: &str,
        cutoff: Option<Timestamp>,
    ) -> Result<u64> {
        let Some(cutoff) = cutoff else { return Ok(0) };
        let expired = format!("toUnixTimestamp64Milli({age}) < {}", cutoff.as_millisecond());
        self.delete_any(table, &expired).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cutoff_follows_the_earlier_of_the_clock_and_the_confirmed_time() {
        let day = |text: &str| format!("{text}T00:00:00Z").parse::<Timestamp>().unwrap();
        let retention = Retention { days: 10, confirmed_ms: day("2026-08-20").as_millisecond() };
        assert_eq!(retention.cutoff(day("2028-08-20")), Some(day("2026-08-10")));
        assert_eq!(retention.cutoff(day("2026-08-15")), Some(day("2026-08-05")));
        for keeps_all in [
            Retention { days: 0, ..retention },
            Retention { days: u32::MAX, ..retention },
            Retention { confirmed_ms: 0, ..retention },
        ] {
            assert_eq!(keeps_all.cutoff(day("2026-08-20")), None);
        }
    }
}
