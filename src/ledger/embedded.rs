//! Opens the ledger in this home's data directory.

use std::path::Path;

use anyhow::Result;
use tokenledger_files::create_private_dir;
use tokenledger_store::{Definitions, Embedded, Store};

use super::engine;
use super::open::{definitions, embedded_folder};
use crate::config::Context;

/// The caller holds the home's lock.
pub(super) async fn open(context: &Context, definitions: &Definitions) -> Result<Store> {
    start(context, definitions, Embedded::open).await
}

/// Checks every byte of the ledger, and mends it. The caller holds the home's lock.
pub async fn repair(context: &Context) -> Result<()> {
    start(context, &definitions(context)?, Embedded::repair).await.map(drop)
}

async fn start(
    context: &Context,
    definitions: &Definitions,
    open: fn(&Path, &Path) -> Result<Embedded>,
) -> Result<Store> {
    let context = context.clone();
    let embedded = tokio::task::spawn_blocking(move || {
        create_private_dir(&context.home.data)?;
        open(&engine::locate(&context)?, &embedded_folder(&context.home))
    });
    let store = Store::new(embedded.await??);
    store.prepare(definitions).await?;
    Ok(store)
}
