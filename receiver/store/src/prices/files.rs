//! The files that a book is read from, and whether they have changed since.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokenledger_files::read_text;

use super::PriceBook;
use super::catalogue::{Catalogue, Update};

#[derive(Debug, Clone)]
pub struct PriceFiles {
    /// The user's prices.toml.
    pub own: PathBuf,
    /// What [`Self::update`] has taken from catalogues.
    pub catalogue: PathBuf,
}

/// A book, with how its files stood just before it was read.
#[derive(Debug, Clone)]
pub struct FromFiles {
    pub book: PriceBook,
    pub(crate) files: PriceFiles,
    /// `None` if it is not their book.
    pub(crate) stamp: Option<Stamp>,
}

/// The user's file is small, and may be saved twice within one tick of the file system's clock.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stamp(Option<Vec<u8>>, Option<(u64, Option<SystemTime>)>);

impl PriceFiles {
    pub fn read(&self) -> Result<FromFiles> {
        let stamp = Some(self.stamp());
        let book = Catalogue::read(&self.catalogue)?.over(PriceBook::built_in())?;
        let book = book.overridden_by(&read_text(&self.own)?.unwrap_or_default());
        let book = book.with_context(|| format!("cannot use {}", self.own.display()))?;
        Ok(FromFiles { book, files: self.clone(), stamp })
    }

    /// For a ledger that has no prices yet, while the files cannot be read.
    pub fn stand_in(&self) -> FromFiles {
        FromFiles { book: PriceBook::built_in(), files: self.clone(), stamp: None }
    }

    pub(crate) fn stamp(&self) -> Stamp {
        let catalogue = fs::metadata(&self.catalogue).map(|it| (it.len(), it.modified().ok()));
        Stamp(fs::read(&self.own).ok(), catalogue.ok())
    }

    /// When a catalogue was last taken in.
    pub fn last_update(&self) -> Result<Option<Timestamp>> {
        Ok(Catalogue::read(&self.catalogue)?.updated)
    }

    /// Takes in what is new in `json`, a catalogue in LiteLLM's form that came from `source`.
    /// After an error, or without `saves`, the files are as they were.
    pub fn update(&self, json: &[u8], source: &str, now: Timestamp, saves: bool) -> Result<Update> {
        let mut catalogue = Catalogue::read(&self.catalogue)?;
        let update = catalogue.take_in(json, source, now, &self.read()?.book)?;
        if saves {
            catalogue.write(&self.catalogue)?;
        }
        Ok(update)
    }
}
