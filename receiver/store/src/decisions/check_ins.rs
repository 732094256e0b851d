//! Under which names each exporter has sent to this ledger.

use anyhow::Result;
use serde::Deserialize;

use super::NEXT_REVISION;
use crate::{Query, Store, quote};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Token {
    None,
    Machine,
    Service,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Place {
    pub workspace: String,
    pub machine: String,
    pub token: Token,
    pub is_strict: bool,
}

impl Place {
    /// Where an exporter has history that has not been moved.
    pub fn query(key_hash: &str) -> Query {
        let places = "SELECT workspace, machine, token, is_strict FROM machine_check_ins FINAL \
            WHERE key_hash = {key:String} AND NOT has_moved";
        Query::new(places).bind("key", key_hash)
    }
}

impl Store {
    pub async fn places(&self, key_hash: &str) -> Result<Vec<Place>> {
        self.rows(Place::query(key_hash)).await
    }

    /// Whether another exporter sends under the same name.
    pub async fn is_shared(&self, key_hash: &str, place: &Place) -> Result<bool> {
        let others = "SELECT key_hash FROM machine_check_ins FINAL WHERE key_hash != {key:String} \
            AND workspace = {workspace:String} AND machine = {machine:String} AND NOT has_moved";
        let others = Query::new(others).bind("key", key_hash).bind("workspace", &place.workspace);
        Ok(!self.backend.query(others.bind("machine", &place.machine)).await?.is_empty())
    }

    /// Whether its sessions and `signed_in` are, between them, of more than one account.
    pub async fn has_several_accounts(&self, place: &Place, signed_in: &[String]) -> Result<bool> {
        let select = Query::new(
            "SELECT length(arrayDistinct(arrayConcat(groupUniqArrayArray(mapKeys(accounts)), {signed_in:Array(String)}))) \
             FROM session_facts FINAL WHERE workspace = {workspace:String} AND host.3 = {machine:String}",
        );
        let select = select.bind("workspace", &place.workspace).bind("machine", &place.machine);
        Ok(self.number(select.bind_names("signed_in", signed_in)).await? > 1)
    }

    /// Forgets the names in a deleted workspace. That each exporter was there stays, so that the
    /// deletion follows it, and as a service's, which has no history to move.
    pub async fn forget_names(&self, workspace: &str) -> Result<()> {
        let named = format!("workspace = {} AND machine != ''", quote(workspace));
        self.execute(format!(
            "INSERT INTO machine_check_ins SELECT key_hash, workspace, '', revision + 1, 'service', \
             false, false FROM machine_check_ins FINAL WHERE {named} AND NOT has_moved"
        ))
        .await?;
        self.delete_any("machine_check_ins", &named).await.map(drop)
    }

    pub async fn note_place(&self, key_hash: &str, place: &Place, has_moved: bool) -> Result<()> {
        let insert = Query::new(format!(
            "INSERT INTO machine_check_ins SELECT {{key:String}}, {{workspace:String}}, {{machine:String}}, \
             {NEXT_REVISION}, {{token:String}}, {}, {has_moved} FROM machine_check_ins \
             WHERE key_hash = {{key:String}}",
            place.is_strict
        ));
        let insert = insert.bind("key", key_hash).bind("workspace", &place.workspace);
        let token = format!("{:?}", place.token).to_lowercase();
        Ok(self.execute(insert.bind("machine", &place.machine).bind("token", token)).await?)
    }
}
