//! The pull requests that an owner has said were merged.

use anyhow::Result;
use serde::Serialize;

use crate::{Query, Store};

/// A row of `pull_request_merges`.
#[derive(Serialize)]
pub struct StoredMerge {
    pub repository_id: String,
    pub number: u32,
    pub merged_ms: i64,
    pub repositories: Vec<String>,
    pub remotes: Vec<String>,
    pub branches: Vec<String>,
}

impl Store {
    /// Gives how many of them were new.
    pub async fn add_merges(&self, workspace: &str, merges: &[StoredMerge]) -> Result<u64> {
        let count = Query::new(
            "SELECT count() FROM pull_request_merges FINAL WHERE workspace = {workspace:String}",
        );
        let count = count.bind("workspace", workspace);
        let before = self.number(count.clone()).await?;
        self.write_revision("pull_request_merges", workspace, merges).await?;
        self.forget_deleted_people(workspace).await?;
        Ok(self.number(count).await?.saturating_sub(before))
    }
}
