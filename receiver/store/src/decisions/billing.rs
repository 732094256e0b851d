//! An owner's word on who paid for a past range, which beats the evidence.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NEXT_REVISION;
use crate::{Query, Store};

/// A row of the view `billing_corrections`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Correction {
    pub workspace: String,
    /// Counts the workspace's corrections, from 1.
    pub id: u32,
    pub since: Timestamp,
    /// Not included.
    pub until: Timestamp,
    /// Empty for any, as is the session.
    pub machine: String,
    pub session_id: String,
    /// `subscription` or `metered`.
    pub billing: String,
}

impl Store {
    pub async fn corrections(&self) -> Result<Vec<Correction>> {
        let [since, until] = ["since", "until"]
            .map(|name| format!("formatDateTime(c.{name}, '%FT%T.%fZ', 'UTC') AS {name}"));
        self.rows(format!(
            "SELECT workspace, id, {since}, {until}, machine, session_id, billing \
             FROM billing_corrections AS c ORDER BY workspace, id"
        ))
        .await
    }

    /// How many requests it covers in each workspace that has any.
    pub async fn covered_by(&self, correction: &Correction) -> Result<Vec<(String, u64)>> {
        self.catch_up().await?;
        let select = Query::new(
            "SELECT (toString(workspace), sum(requests)) FROM usage \
             WHERE toUnixTimestamp64Milli(time) >= {since:Int64} AND toUnixTimestamp64Milli(time) < {until:Int64} \
             AND has(['', workspace], {workspace:String}) AND has(['', machine], {machine:String}) \
             AND has(['', session_id], {session:String}) GROUP BY workspace",
        );
        self.column(correction.bound_to(select)).await
    }

    pub async fn next_correction_id(&self, workspace: &str) -> Result<u32> {
        let select = Query::new(
            "SELECT max(id) + 1 FROM corrected_ranges WHERE workspace = {workspace:String}",
        );
        Ok(self.number(select.bind("workspace", workspace)).await?.try_into()?)
    }

    /// With no `billing`, it takes back the correction that has its id.
    pub async fn correct(&self, correction: &Correction) -> Result<()> {
        let insert = Query::new(format!(
            "INSERT INTO corrected_ranges (workspace, id, revision, since_ms, until_ms, machine, session_id, billing) \
             SELECT {{workspace:String}}, {{id:UInt32}}, {NEXT_REVISION}, {{since:Int64}}, {{until:Int64}}, \
             {{machine:String}}, {{session:String}}, {{billing:String}} FROM corrected_ranges"
        ));
        let insert = insert.bind("id", correction.id).bind("billing", &correction.billing);
        self.change_workspace(&correction.workspace, correction.bound_to(insert)).await
    }
}

impl Correction {
    fn bound_to(&self, query: Query) -> Query {
        query
            .bind("workspace", &self.workspace)
            .bind("since", self.since.as_millisecond())
            .bind("until", self.until.as_millisecond())
            .bind("machine", &self.machine)
            .bind("session", &self.session_id)
    }
}
