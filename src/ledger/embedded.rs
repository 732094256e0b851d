//! Opens the ledger in this home's data directory.

use std::path::Path;

use anyhow::Result;
use tokenledger_files::create_private_dir;
use tokenledger_store::{Embedded, Store};

use super::engine;
use super::open::{definitions, embedded_folder};
use crate::config::Context;

/// The caller holds the home's lock, and prepares the store.
pub(super) async fn open(context: &Context) -> Result<Store> {
    start(context, Embedded::open).await
}

/// Checks every byte of the ledger, and mends it. The caller holds the home's lock.
pub async fn repair(context: &Context) -> Result<()> {
    let definitions = definitions(context)?;
    let store = start(context, Embedded::repair).await?;
    store.prepare_if_behind(&definitions).await?;
    store.rebuild().await
}

async fn start(context: &Context, open: fn(&Path, &Path) -> Result<Embedded>) -> Result<Store> {
    tokenledger_store::engine::ensure_supported()?;
    let context = context.clone();
    let embedded = tokio::task::spawn_blocking(move || {
        create_private_dir(&context.home.data)?;
        open(&engine::locate(&context)?, &embedded_folder(&context.home))
    });
    Ok(Store::new(embedded.await??))
}
