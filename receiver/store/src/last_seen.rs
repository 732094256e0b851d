//! What the ledger has lately had from one machine, for that machine's `doctor`.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Query, Store};

/// The times of a machine's last requests, by the source that reported them.
#[derive(Default, Serialize, Deserialize)]
pub struct LastSeen {
    pub last_in_telemetry: Option<Timestamp>,
    pub last_in_transcript: Option<Timestamp>,
}

impl LastSeen {
    /// How far back the ledger looks.
    pub const DAYS: i64 = 7;
}

impl Store {
    /// The machine is the one that goes by `name` or `alias`.
    pub async fn last_seen(
        &self,
        workspace: &str,
        name: &str,
        alias: &str,
    ) -> anyhow::Result<LastSeen> {
        self.catch_up().await?;
        let since = Timestamp::now() - SignedDuration::from_hours(24 * LastSeen::DAYS);
        let query = Query::new(
            "SELECT
               formatDateTime(maxIfOrNull(time, in_otel), '%FT%TZ', 'UTC') AS last_in_telemetry,
               formatDateTime(maxIfOrNull(time, in_transcript), '%FT%TZ', 'UTC') AS last_in_transcript
             FROM usage
             WHERE time >= {since:DateTime64(3, 'UTC')} AND workspace = {workspace:String}
               AND (machine = {name:String} OR machine = {alias:String})
               AND sender IN ('claude-code', 'sdk')",
        );
        let query = query.bind("since", since.strftime("%F %T")).bind("workspace", workspace);
        Ok(self
            .rows(query.bind("name", name).bind("alias", alias))
            .await?
            .pop()
            .unwrap_or_default())
    }
}
