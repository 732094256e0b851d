//! Adds a backup's rows, or another store's, to a ledger.
//!
//! An empty ledger becomes the one that they came from. Any other keeps what it holds: another
//! ledger's retention and moves do not apply to it, and that one's deletions only keep rows out.

use anyhow::{Context, Result};
use bytes::{Buf, Bytes};
use jiff::Timestamp;
use prost::encoding::decode_varint;

use super::deletions::Deletion;
use crate::Store;
use crate::archive::Insert;

pub(crate) struct Import<'a> {
    store: &'a Store,
    was_empty: bool,
    /// Known from the marks, which come before the decisions.
    is_same_ledger: bool,
    /// Another ledger's, and new to this one. They come before their keys.
    deletions: Vec<Deletion>,
}

impl<'a> Import<'a> {
    pub async fn begin(store: &'a Store) -> Result<Self> {
        store.check_cluster_setting().await?;
        store.check_shards().await?;
        let was_empty = store.count_pieces("1").await? == 0;
        Ok(Self { store, was_empty, is_same_ledger: was_empty, deletions: Vec::new() })
    }

    pub async fn take(&mut self, Insert { statement, rows }: Insert) -> Result<()> {
        match statement.split(' ').nth(2).unwrap_or_default() {
            "ledger_marks" if self.was_empty => {
                self.store.mutate("ledger_marks", "DELETE WHERE 1").await?;
                self.store.insert(statement, rows).await?;
                self.store.renew_epoch().await
            }
            "ledger_marks" => {
                let marks = read(rows, |row| Ok((row.try_get_u64_le()?, text(row)?)))?;
                let id = marks.into_iter().min().map(|(_, id)| id);
                self.is_same_ledger = id == Some(self.store.marks().await?.id);
                Ok(())
            }
            "retention_settings" | "machine_moves" | "machine_check_ins"
                if !self.is_same_ledger =>
            {
                Ok(())
            }
            "deletions" if !self.is_same_ledger => self.note_deletions(rows).await,
            "deleted_keys" if !self.is_same_ledger => self.take_keys(rows).await,
            _ => Ok(self.store.insert(statement, rows).await?),
        }
    }

    async fn note_deletions(&mut self, rows: Bytes) -> Result<()> {
        let rows = read(rows, |row| {
            let (id, workspace) = (text(row)?, text(row)?);
            let made = Timestamp::from_millisecond(row.try_get_i64_le()?)?;
            Ok((
                Deletion { id, workspace, made, requests: row.try_get_u64_le()? },
                row.try_get_u8()? != 0,
            ))
        })?;
        for (deletion, _) in &rows {
            let is_lifted =
                rows.iter().any(|(other, is_lifted)| *is_lifted && other.id == deletion.id);
            if !is_lifted && !self.store.knows_deletion(&deletion.id, &deletion.workspace).await? {
                self.deletions.push(deletion.clone());
            }
        }
        Ok(())
    }

    async fn take_keys(&self, rows: Bytes) -> Result<()> {
        let rows = read(rows, |row| {
            Ok(((text(row)?, text(row)?), (row.try_get_u64_le()?, row.try_get_i64_le()?)))
        })?;
        for deletion in &self.deletions {
            let its = rows.iter().filter(|((workspace, id), _)| {
                (workspace, id) == (&deletion.workspace, &deletion.id)
            });
            let keys = Vec::from_iter(its.map(|(_, key)| *key));
            if !keys.is_empty() {
                self.store.add_inherited_keys(deletion, &keys).await?;
            }
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<()> {
        for deletion in &self.deletions {
            self.store.activate_inherited(deletion).await?;
        }
        self.store.invalidate_settings().await
    }
}

/// RowBinary `rows`, with a table's columns in their order.
fn read<T>(mut rows: Bytes, row: impl Fn(&mut Bytes) -> Result<T>) -> Result<Vec<T>> {
    let all = std::iter::from_fn(|| rows.has_remaining().then(|| row(&mut rows)));
    all.collect::<Result<_>>().context("a row does not fit its table")
}

fn text(row: &mut Bytes) -> Result<String> {
    let length = usize::try_from(decode_varint(row)?)?;
    let text = String::from_utf8(row.get(..length).context("it is cut short")?.to_vec())?;
    row.advance(length);
    Ok(text)
}
