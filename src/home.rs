//! Where configuration, state and data live.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use directories::ProjectDirs;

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
        let platform = ProjectDirs::from("", "", "tokenledger");
        if let Some(folder) =
            std::env::var_os("TOKENLEDGER_HOME").filter(|folder| !folder.is_empty())
        {
            let folder = std::path::absolute(folder)?;
            let cache = platform
                .map_or_else(|| folder.join("cache"), |platform| platform.cache_dir().into());
            return Ok(Self::in_folder(&folder, cache));
        }
        let platform = platform.context("there is no home folder; set TOKENLEDGER_HOME")?;
        let local = platform.data_local_dir();
        Ok(Self {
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
        read_text(&self.state.join("salt"))?
            .map_or_else(random_hex, |salt| Ok(salt.trim().to_owned()))
    }

    /// The random secret kept in the state folder as `name`, made on first use.
    pub fn secret(&self, name: &str) -> Result<String> {
        let path = self.state.join(name);
        if !path.exists() {
            create_once(&path, random_hex()?.as_bytes())?;
        }
        let secret = read_text(&path)?.filter(|secret| !secret.trim().is_empty());
        Ok(secret
            .with_context(|| format!("{} is empty or cannot be written", path.display()))?
            .trim()
            .to_owned())
    }
}

/// 256 random bits.
pub fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
    Ok(const_hex::encode(bytes))
}

/// A file's text less any byte order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Creates a folder that only its owner can enter.
pub fn create_private_folder(folder: &Path) -> Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(folder)
        .with_context(|| format!("cannot create {}", folder.display()))
}

/// Replaces a file all at once, with one that only its owner can read.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    staged(path, contents)?
        .persist(path)
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

/// As [`write_private`], unless the file exists. Of two processes that race, the first wins.
pub fn create_once(path: &Path, contents: &[u8]) -> Result<()> {
    let _ = staged(path, contents)?.persist_noclobber(path);
    Ok(())
}

fn staged(path: &Path, contents: &[u8]) -> Result<tempfile::NamedTempFile> {
    let folder = path.parent().context("a file has a folder")?;
    create_private_folder(folder)?;
    let write = || -> io::Result<_> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        Ok(file)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
