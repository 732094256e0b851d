//! Finds the embedded engine as the settings describe it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokenledger_store::engine;

use crate::config::Context;
use crate::terminal::progress::Steps;

/// Fails if this home can have no ledger: there is no engine for this system, and no server.
pub fn ensure_possible(context: &Context) -> Result<()> {
    if super::open::is_on_server(&context.settings) { Ok(()) } else { engine::ensure_supported() }
}

/// The engine's path, once its hash has matched. The first call on a machine fetches it.
pub fn locate(context: &Context) -> Result<PathBuf> {
    engine::ensure_supported()?;
    let (own_sha256, cache) = (context.settings.engine_sha256.as_deref(), &context.home.cache);
    let Some(path) = &context.settings.engine else {
        ensure!(own_sha256.is_none(), "`engine_sha256` is the hash of `engine`, which is not set");
        return engine::fetch_once(cache, &Steps::default());
    };
    ensure!(
        path.is_file(),
        "TOKENLEDGER_ENGINE, or `engine` in config.toml, names no file: {}",
        path.display()
    );
    engine::check_named(path, own_sha256, cache)
}
