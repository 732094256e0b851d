//! A copy of the decisions outside the ledger, which outlasts the ledger's being deleted or put
//! back to an earlier day. It is a backup of their tables, with their digest in the first frame.

use std::fs::File;
use std::io::{self, BufReader, BufWriter};
use std::path::Path;

use anyhow::{Context, Result};

use crate::store::parcel::{Insert, Packer};
use crate::store::{Backup, Query, Store, StoreError};

/// Keys come before the deletions that make them count.
const TABLES: [(&str, &str); 4] = [
    ("deleted_keys", "workspace, id, key, until_ms"),
    ("deletions", "id, workspace, made, requests, is_lifted"),
    ("machine_moves", "made_micros, workspace, machine, to_workspace, to_machine"),
    ("retention_settings", "revision, days"),
];

impl Store {
    /// Changes with each decision, and is 0 while there is none.
    pub(crate) const DECISIONS_DIGEST: &str = "SELECT sum(hash) AS number FROM ( \
        SELECT xxh3(id, workspace, max(is_lifted)) AS hash FROM deletions GROUP BY id, workspace \
        UNION ALL SELECT DISTINCT xxh3(made_micros, machine) AS hash FROM machine_moves \
        UNION ALL SELECT DISTINCT xxh3(revision, days) AS hash FROM retention_settings)";

    /// Brings the ledger and the copy at `path` each up to date with the other.
    pub async fn sync_decisions(&self, path: &Path) -> Result<()> {
        let digest = async || self.number(Self::DECISIONS_DIGEST.into()).await;
        let mut current = digest().await?;
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && current == 0 => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            opened => match Backup::open(BufReader::new(opened?)) {
                Ok(copy) if copy.access() == current.to_le_bytes() => return Ok(()),
                Ok(mut copy) => {
                    if let Err(error) = self.restore(&mut copy).await {
                        // Only the store's errors pass; what is sound of a damaged copy was taken.
                        if error.is::<StoreError>() {
                            return Err(error);
                        }
                        tracing::warn!("{} is replaced: {error:#}", path.display());
                    }
                    let before = std::mem::replace(&mut current, digest().await?);
                    if before != current {
                        self.uphold_decisions().await?;
                    }
                }
                Err(error) => tracing::warn!("{} is replaced: {error:#}", path.display()),
            },
        }
        // The ledger has them all, so a full disk need not keep it from being read.
        if let Err(error) = self.save_decisions(path, current).await {
            tracing::warn!("cannot write {}: {error:#}", path.display());
        }
        Ok(())
    }

    async fn save_decisions(&self, path: &Path, digest: u64) -> Result<()> {
        let folder = path.parent().context("a file has a directory")?;
        let file = tempfile::NamedTempFile::new_in(folder)?;
        let mut packer = Packer::new(BufWriter::new(file.as_file()), &digest.to_le_bytes())?;
        for (table, columns) in TABLES {
            let select = Query::new(format!("SELECT {columns} FROM {table}")).format("RowBinary");
            let rows = self.backend.query(select).await?;
            if !rows.is_empty() {
                let statement = format!("INSERT INTO {table} ({columns})");
                packer.add(&Insert { statement, rows: rows.into() })?;
            }
        }
        packer.finish()?.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        file.persist(path)?;
        Ok(())
    }
}
