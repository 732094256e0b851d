//! Where configuration, state and data live.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use directories::ProjectDirs;
use tokenledger_files::{create_once, read_text};
use tokenledger_proto::random_hex;

#[derive(Debug, Clone)]
pub struct Home {
    /// What the user writes: config.toml and prices.toml.
    pub config: PathBuf,
    /// What this machine remembers: offsets, the outbox, secrets.
    pub state: PathBuf,
    /// The ledger.
    pub data: PathBuf,
    /// The engine, which every home of one user shares.
    pub cache: PathBuf,
}

impl Home {
    /// Creates nothing.
    pub fn locate() -> Result<Self> {
        let Some(folder) = std::env::var_os("TOKENLEDGER_HOME").filter(|folder| !folder.is_empty())
        else {
            return Self::usual().context("there is no home directory; set TOKENLEDGER_HOME");
        };
        let folder = std::path::absolute(folder)?;
        Ok(Self::in_folder(
            &folder,
            Self::usual().map_or_else(|| folder.join("cache"), |it| it.cache),
        ))
    }

    /// The one in the platform's folders, whatever `TOKENLEDGER_HOME` says.
    pub fn usual() -> Option<Self> {
        let platform = ProjectDirs::from("", "", "tokenledger")?;
        let local = platform.data_local_dir();
        Some(Self {
            config: platform.config_dir().into(),
            state: platform.state_dir().map_or_else(|| local.join("state"), Into::into),
            data: local.join("data"),
            cache: platform.cache_dir().into(),
        })
    }

    pub fn in_folder(folder: &Path, cache: PathBuf) -> Self {
        Self {
            config: folder.into(),
            state: folder.join("state"),
            data: folder.join("data"),
            cache,
        }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// Where the exporter keeps its state and its outbox.
    pub fn exporter(&self) -> PathBuf {
        self.state.join("exporter")
    }

    /// The salt of this home's hashes.
    pub fn salt(&self) -> Result<String> {
        self.secret("salt")
    }

    /// The same without creating anything. A home that has no salt yet gets a passing one.
    pub fn salt_for_dry_run(&self) -> Result<String> {
        Ok(read_text(&self.state.join("salt"))?.map_or_else(random_hex, |salt| salt.trim().into()))
    }

    /// The random secret kept in the state folder as `name`, made on first use.
    pub fn secret(&self, name: &str) -> Result<String> {
        let path = self.state.join(name);
        if !path.exists() {
            create_once(&path, random_hex().as_bytes())?;
        }
        let secret = read_text(&path)?.filter(|secret| !secret.trim().is_empty());
        Ok(secret.with_context(|| format!("{} is empty", path.display()))?.trim().to_owned())
    }
}
