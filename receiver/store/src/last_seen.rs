//! What the ledger has lately had from one machine, for that machine's `doctor`.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Query, Store};

/// The times of a machine's last requests, by the source that reported them.
#[derive(Default, Serialize, Deserialize)]
pub struct LastSeen {
    pub last_in_telemetry: Option<Timestamp>,
    pub last_in_transcript: Option<Timestamp>,
    /// Of the accounts that it has used lately, or else of the one whose meter it read last.
    #[serde(default)]
    pub meters: Vec<MeterSeen>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MeterSeen {
    pub account: String,
    pub last_reading: Option<Timestamp>,
    /// The last that the account's plan paid for.
    pub last_request: Option<Timestamp>,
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
        let meters = Query::new(
            "SELECT account,
               formatDateTime(maxIfOrNull(time, is_reading), '%FT%TZ', 'UTC') AS last_reading,
               formatDateTime(maxIfOrNull(time, NOT is_reading), '%FT%TZ', 'UTC') AS last_request
             FROM (
               SELECT workspace, machine, account, time, true AS is_reading FROM merged_readings WHERE sender != 'codex'
               UNION ALL
               SELECT workspace, machine, account, last_time, false FROM priced_usage
               WHERE grain = 'quarter' AND is_on_plan AND sender != 'codex' AND time >= {since:DateTime64(3, 'UTC')})
             WHERE workspace = {workspace:String}
               AND (machine = {name:String} OR machine = {alias:String})
             GROUP BY account
             QUALIFY max(time) >= least({since:DateTime64(3, 'UTC')}, max(max(time)) OVER ())
             ORDER BY account",
        );
        let bound = |query: Query| {
            let query = query.bind("since", since.strftime("%F %T")).bind("workspace", workspace);
            query.bind("name", name).bind("alias", alias)
        };
        let sources = self.rows(bound(query)).await?.pop().unwrap_or_default();
        Ok(LastSeen { meters: self.rows(bound(meters)).await?, ..sources })
    }
}
