//! Until schema 7 every event was a row of `event_facts`. Backups and spool files of that time still
//! insert there, as do older receivers that share a server, and the migration's own statements take
//! such rows on to today's tables.

use anyhow::Result;

use crate::{Store, schema};

const TABLE: &str = "event_facts";

pub(super) fn is_old(insert: &str) -> bool {
    insert.split(' ').nth(2) == Some(TABLE)
}

impl Store {
    /// Each caller marks the rows with a number of its own and deletes only those, so it deletes
    /// none that it has not converted, whoever else writes or converts meanwhile.
    pub(super) async fn convert_old_events(&self) -> Result<()> {
        if self.count(TABLE, "1").await? == 0 {
            return Ok(());
        }
        let taken = format!("taken_by = {}", fastrand::u64(2..));
        self.mutate(TABLE, &format!("UPDATE {taken} WHERE 1")).await?;
        let source = format!("\nFROM {TABLE}\n");
        for conversion in schema::creation_statements().filter(|sql| sql.contains(&source)) {
            self.execute(conversion).await?;
        }
        self.mutate(TABLE, &format!("DELETE WHERE {taken}")).await
    }
}
