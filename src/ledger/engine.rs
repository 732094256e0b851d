//! Finds the embedded engine as the settings describe it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokenledger_receiver::engine;

use crate::config::Context;
use crate::terminal::progress::Steps;

/// The engine's path. The first call on a machine fetches it.
pub fn locate(context: &Context) -> Result<PathBuf> {
    match &context.settings.engine {
        Some(path) => {
            ensure!(
                path.is_file(),
                "TOKENLEDGER_ENGINE, or `engine` in config.toml, names no file: {}",
                path.display()
            );
            Ok(std::path::absolute(path)?)
        }
        None => engine::fetch_once(&context.home.cache, &Steps::default()),
    }
}
