//! Writes the difference between the links that are stored and those that are wanted.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use tokenledger_analysis::links::{CallLink, SessionLink};

use super::Versioned;
use crate::Store;

pub(super) trait Link: PartialEq + Serialize {
    const TABLE: &'static str;

    fn key(&self) -> (u16, String);
}

impl Link for CallLink {
    const TABLE: &'static str = "call_links";

    fn key(&self) -> (u16, String) {
        (self.day, self.request_id.clone())
    }
}

impl Link for SessionLink {
    const TABLE: &'static str = "session_links";

    fn key(&self) -> (u16, String) {
        (0, self.session_id.clone())
    }
}

/// A workspace, and a link's key in it.
type Key = (String, (u16, String));

#[derive(Serialize)]
struct Row<L> {
    is_live: bool,
    #[serde(flatten)]
    link: L,
}

#[derive(Default)]
pub(super) struct Changes<L> {
    /// Each ends unless it is wanted. If so, it is written again only where it differs or says true.
    unwanted: HashMap<Key, (L, bool)>,
    wanted: HashSet<Key>,
    unwritten: Vec<(String, L)>,
}

impl<L: Link> Changes<L> {
    /// These are stored.
    pub(super) fn note(&mut self, links: HashMap<String, Vec<L>>) {
        self.add(links, false);
    }

    /// These may be stored, and are written again whether they are wanted or not.
    pub(super) fn forget(&mut self, links: HashMap<String, Vec<L>>) {
        self.add(links, true);
    }

    fn add(&mut self, links: HashMap<String, Vec<L>>, must_write: bool) {
        for (workspace, links) in links {
            for link in links {
                let key = (workspace.clone(), link.key());
                if !self.wanted.contains(&key) {
                    self.unwanted.entry(key).or_insert((link, must_write));
                }
            }
        }
    }

    pub(super) fn want(&mut self, workspace: &str, links: Vec<L>) {
        for link in links {
            let key = (workspace.to_owned(), link.key());
            let stored = self.unwanted.remove(&key);
            let is_stored =
                stored.is_some_and(|(stored, must_write)| !must_write && stored == link);
            if self.wanted.insert(key) && !is_stored {
                self.unwritten.push((workspace.to_owned(), link));
            }
        }
    }

    pub(super) async fn write_wanted(&mut self, store: &Store, version: u64) -> Result<()> {
        write(store, std::mem::take(&mut self.unwritten), version, true).await
    }

    pub(super) async fn finish(mut self, store: &Store, version: u64) -> Result<()> {
        self.write_wanted(store, version).await?;
        let ended = self.unwanted.into_iter().map(|((workspace, _), (link, _))| (workspace, link));
        write(store, ended.collect(), version, false).await
    }
}

async fn write<L: Link>(
    store: &Store,
    links: Vec<(String, L)>,
    version: u64,
    is_live: bool,
) -> Result<()> {
    let rows = Vec::from_iter(links.into_iter().map(|(workspace, link)| Versioned {
        workspace,
        version,
        row: Row { is_live, link },
    }));
    store.insert_json(L::TABLE, rows).await
}
