//! Notes whose a team's sessions, accounts and machines are, for what has no person of its own.

use anyhow::{Context, Result};

use super::{Pass, Replaced, micros};
use crate::Query;

pub(super) const OWNERS: &str = include_str!("../../../schema/resolve/owners.sql");

impl Pass<'_> {
    pub(super) async fn resolve_owners(&self, replaced: &Replaced) -> Result<()> {
        if !self.changes.has_teams {
            return Ok(());
        }
        let whole = self.replaced_workspaces(replaced);
        let insert = Query::new(OWNERS.replace("$IS_REPLACED", whole.as_deref().unwrap_or("0")))
            .bind("since", micros(self.since))
            .bind("until", micros(self.until))
            .bind("rolled_version", self.rolled_version)
            .bind("version", self.version)
            .bind("now", self.now);
        self.store.execute(insert).await.context("cannot resolve owners")?;
        if let Some(whole) = whole {
            let old = format!("{whole} AND version < {}", self.version);
            self.store.delete_any("resolved_owners", &old).await?;
        }
        Ok(())
    }
}
