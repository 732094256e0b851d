//! Opens the ledger in this home's data directory.

use anyhow::Result;
use tokenledger_receiver::store::{Definitions, Embedded, Store};

use super::engine;
use super::open::embedded_folder;
use crate::config::Context;
use crate::home::create_private_folder;

/// The caller holds the home's claim.
pub(super) async fn open(context: &Context, definitions: &Definitions) -> Result<Store> {
    let context = context.clone();
    let embedded = tokio::task::spawn_blocking(move || {
        create_private_folder(&context.home.data)?;
        Embedded::open(&engine::locate(&context)?, &embedded_folder(&context.home))
    });
    let store = Store::new(embedded.await??);
    store.prepare(definitions).await?;
    Ok(store)
}
