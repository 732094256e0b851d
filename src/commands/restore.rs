//! `tokenledger restore`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde::Deserialize;
use tokenledger_access::AccessStorage;
use tokenledger_proto::wording::counted;
use tokenledger_store::{Backup, Store};

use crate::config::Context;
use crate::ledger::{open, store_lock};
use crate::terminal::progress;
use crate::{history, runtime};

#[derive(clap::Args)]
pub struct Args {
    /// A file from `tokenledger backup`, or - for standard input. What the ledger holds already
    /// stays, and counts once
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::load()?;
        let failure = || format!("cannot restore all of {}", self.file.display());
        let mut backup =
            read(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        runtime::block_on(async {
            let (lock, store) = match open::server_to_change(&context).await? {
                Some(store) => (None, store),
                None => {
                    let lock = store_lock::lock_exclusively(&context.home).await?;
                    (Some(lock), open::embedded(&context).await?)
                }
            };
            let bar = progress::bar("Restoring", None);
            let restored = store.restore(&mut backup).await;
            // Also after a failure, since part of the file is in.
            store.sync_decisions(&open::decisions(&context)?).await?;
            store.uphold_decisions().await.context("cannot delete again what was deleted")?;
            history::expect_more(&context.home, true)?;
            restored.with_context(failure)?;
            drop(bar);
            let storage = match lock {
                Some(_) => AccessStorage::Embedded(&context.home.data),
                None => AccessStorage::Server(&store),
            };
            adopt_tokens(&storage, backup.access()).await?;
            store.move_all_claimed_sessions(&storage.enrolled_in_default().await?).await?;
            eprintln!("Restored. The ledger holds {}.", requests_in(&store).await?);
            Ok(ExitCode::SUCCESS)
        })
    }
}

fn read(file: &Path) -> Result<Backup<Box<dyn Read>>> {
    Backup::open(match file == Path::new("-") {
        true => Box::new(io::stdin()) as Box<dyn Read>,
        false => Box::new(File::open(file)?),
    })
}

pub async fn adopt_tokens(storage: &AccessStorage<'_>, snapshot: &[u8]) -> Result<()> {
    if !snapshot.is_empty() && !storage.adopt(snapshot).await? {
        eprintln!("The ledger keeps the tokens that it has, and takes no others.");
    }
    Ok(())
}

/// As in "12 requests". It resolves them first.
pub async fn requests_in(store: &Store) -> Result<String> {
    #[derive(Deserialize)]
    struct Total {
        calls: u64,
    }
    store.finish_resolving().await?;
    let totals: Vec<Total> = store.rows("SELECT sum(requests) AS calls FROM usage").await?;
    Ok(counted(totals.first().map_or(0, |total| total.calls), "request"))
}
