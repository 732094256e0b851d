//! A copy of the decisions outside the ledger, which outlasts the ledger's being deleted or put
//! back to an earlier day. It is a backup of their tables, with their [`Contents`] in the first frame.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokenledger_files::durable::Draft;

use super::DECISION_HASHES;
use crate::archive::{ArchiveWriter, Insert};
use crate::identity::EPOCH;
use crate::{Backup, Query, Store, StoreError};

/// Keys come before the deletions that make them count.
const TABLES: [(&str, &str); 5] = [
    ("deleted_keys", "workspace, id, key, until_ms"),
    ("deletions", "id, workspace, made, requests, is_lifted"),
    ("machine_moves", "made_micros, workspace, machine, to_workspace, to_machine"),
    ("confirmed_time", "name, revision, time_ms"),
    ("retention_settings", "revision, days"),
];

#[derive(PartialEq, Serialize, Deserialize)]
struct Contents {
    /// A ledger with another epoch may have lost a deletion's keys to damage.
    epoch: Vec<u8>,
    decisions: BTreeSet<u64>,
}

impl Store {
    /// Brings the ledger and the copy at `path` each up to date with the other.
    pub async fn sync_decisions(&self, path: &Path) -> Result<()> {
        let mut ours = self.decisions().await?;
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && ours.decisions.is_empty() => {
                return Ok(());
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => match self.take_from_copy(opened?, &ours).await {
                Ok(copied) if copied == ours => return Ok(()),
                Ok(_) => ours = self.decisions().await?,
                Err(error) if error.is::<StoreError>() => return Err(error),
                Err(error) => tracing::warn!("{} is written again: {error:#}", path.display()),
            },
        }
        // The ledger has them all, so a full disk need not keep it from being read.
        if let Err(error) = self.save_decisions(path, &ours).await {
            tracing::warn!("cannot write {}: {error:#}", path.display());
        }
        Ok(())
    }

    async fn decisions(&self) -> Result<Contents> {
        let decisions = BTreeSet::from_iter(self.column(DECISION_HASHES).await?);
        Ok(Contents { epoch: self.backend.query(EPOCH.into()).await?, decisions })
    }

    /// Applies whatever the ledger may lack, and says what the copy holds.
    async fn take_from_copy(&self, file: File, ours: &Contents) -> Result<Contents> {
        let mut copy = Backup::open(BufReader::new(file))?;
        let copied: Contents = serde_json::from_slice(copy.access())?;
        if copied.epoch != ours.epoch || !copied.decisions.is_subset(&ours.decisions) {
            while let Some(Insert { statement, rows }) = copy.next_insert()? {
                self.insert(statement, rows).await?;
            }
            self.uphold_decisions().await?;
        }
        Ok(copied)
    }

    async fn save_decisions(&self, path: &Path, contents: &Contents) -> Result<()> {
        let draft = Draft::new(path)?;
        let mut writer =
            ArchiveWriter::new(BufWriter::new(draft.file()), &serde_json::to_vec(contents)?)?;
        for (table, columns) in TABLES {
            let select = Query::new(format!("SELECT {columns} FROM {table}")).format("RowBinary");
            let rows = self.backend.query(select).await?;
            if !rows.is_empty() {
                let statement = format!("INSERT INTO {table} ({columns})");
                writer.add(&Insert { statement, rows: rows.into() })?;
            }
        }
        writer.finish()?.flush()?;
        Ok(draft.commit()?)
    }
}
