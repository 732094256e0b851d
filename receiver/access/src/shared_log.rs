//! The log of access changes that receivers on one ClickHouse server share.
//!
//! The state is all of the log's edits, applied in order of revision and id. So receivers that have
//! read the same rows agree, whenever each row reached them. A change takes the revision after the
//! newest that its author has read, with that as its deduplication token. Where the server heeds
//! it, the second of two authors is dropped and decides again, which keeps a code exactly within
//! its uses. Where it does not, both changes stand, and [`super::edits`] sees that neither undoes
//! the other's removals.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokenledger_proto::random_hex;
use tokenledger_rows::Encode;
use tokenledger_store::{Store, quote};

use super::api::TokenInfo;
use super::edits::Edit;
use super::state::{Code, State, Workspace};

const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS changes (revision UInt64, version UInt32, \
    id String, patch String CODEC(ZSTD(1)), written DateTime64(6, 'UTC') DEFAULT now64(6)) \
    ENGINE = MergeTree ORDER BY revision SETTINGS non_replicated_deduplication_window = 1000, \
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1";
/// The `version` of a row that holds a [`Patch`], and of one that holds an [`Edit`].
const PATCH: u32 = 1;
const EDIT: u32 = 2;
/// Rows that stay missing for longer than this are not on their way from another replica.
const LONGEST_LAG: Duration = Duration::from_secs(60);
/// Keeps a statement within the size that a server takes.
const IDS_PER_DELETION: usize = 2000;

#[derive(Clone)]
pub(super) struct SharedLog {
    /// A database beside the ledger's, which its readers are not granted.
    store: Store,
    is_created: bool,
    /// The rows that have been read, by revision and id.
    entries: BTreeMap<(u64, String), Entry>,
    /// Since when the server has lacked some of them.
    missing_since: Option<Instant>,
}

#[derive(Clone)]
struct Entry {
    id_hash: u64,
    written_micros: i64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Patch(Patch),
    Edit(Edit),
}

/// What a log begins with if an earlier tokenledger started it. Patches overwrite whole records, so
/// of each revision only the first written counts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Patch {
    Whole(State),
    /// `None` removes.
    Entries {
        workspaces: BTreeMap<String, Option<Workspace>>,
        tokens: BTreeMap<String, Option<TokenInfo>>,
        codes: BTreeMap<String, Option<Code>>,
    },
}

impl SharedLog {
    /// `None` if the store is this process's alone.
    pub(super) fn of(store: &Store) -> Option<Self> {
        let (is_created, entries, missing_since) = Default::default();
        Some(Self { store: store.sibling_database("access")?, is_created, entries, missing_since })
    }

    fn newest(&self) -> u64 {
        self.entries.last_key_value().map_or(0, |((revision, _), _)| *revision)
    }

    /// Reads what is new, and says whether there may have been anything.
    pub(super) async fn read(&mut self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Summary {
            digest: u64,
            added: u64,
        }

        if !self.is_created {
            self.store.create_database().await?;
            self.store.define(CREATE_TABLE).await?;
            self.is_created = true;
        }
        let newest = self.newest();
        let summary = self.store.rows(format!(
            "SELECT sumDistinctIf(cityHash64(id), revision <= {newest}) AS digest, \
             countIf(revision > {newest}) AS added FROM changes"
        ));
        let Summary { digest, added } = summary.await?.pop().context("the log has no summary")?;
        if digest == self.entries.values().map(|entry| entry.id_hash).fold(0, u64::wrapping_add) {
            self.missing_since = None;
            if added > 0 {
                self.entries.extend(self.entries_after(newest).await?);
            }
            return Ok(added > 0);
        }
        // A row came late or was erased, this replica lags, or the server was restored.
        let all = self.entries_after(0).await?;
        if self.entries.keys().all(|key| all.contains_key(key))
            || self.missing_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_LAG
        {
            (self.entries, self.missing_since) = (all, None);
        } else {
            self.entries.extend(all);
        }
        Ok(true)
    }

    async fn entries_after(&self, revision: u64) -> Result<BTreeMap<(u64, String), Entry>> {
        #[derive(Deserialize)]
        struct Row {
            revision: u64,
            version: u32,
            id: String,
            id_hash: u64,
            written_micros: i64,
            patch: String,
        }

        let rows = self.store.rows(format!(
            "SELECT revision, version, id, cityHash64(id) AS id_hash, patch, \
             toUnixTimestamp64Micro(written) AS written_micros FROM changes WHERE revision > {revision}"
        ));
        let entry = |Row { revision, version, id, id_hash, written_micros, patch }| {
            let content = match version {
                PATCH => serde_json::from_str(&patch).map(Content::Patch),
                EDIT => serde_json::from_str(&patch).map(Content::Edit),
                _ => bail!("the log of tokens was written by a newer tokenledger"),
            };
            let content = content
                .with_context(|| format!("entry {revision} of the log of tokens is damaged"))?;
            Ok(((revision, id), Entry { id_hash, written_micros, content }))
        };
        rows.await?.into_iter().map(entry).collect()
    }

    /// The state after all that has been read.
    pub(super) fn state(&self) -> State {
        let (_, mut state) = self.patched();
        self.edits().for_each(|(_, edit)| edit.apply(&mut state));
        state
    }

    fn edits(&self) -> impl DoubleEndedIterator<Item = (&(u64, String), &Edit)> {
        self.entries.iter().filter_map(|(key, entry)| match &entry.content {
            Content::Edit(edit) => Some((key, edit)),
            Content::Patch(_) => None,
        })
    }

    /// The revision of the last patch that counts, and the state after it.
    fn patched(&self) -> (u64, State) {
        let mut patches = Vec::new();
        for ((revision, _), entry) in &self.entries {
            if let Content::Patch(patch) = &entry.content {
                patches.push((*revision, entry.written_micros, patch));
            }
        }
        patches.sort_by_key(|(revision, written, _)| (*revision, *written));
        patches.dedup_by_key(|(revision, ..)| *revision);
        let (mut reached, mut state) = (0, State::default());
        for (revision, _, patch) in patches {
            match patch.clone() {
                Patch::Whole(whole) => state = whole,
                Patch::Entries { .. } if revision > reached + 1 => continue,
                Patch::Entries { workspaces, tokens, codes } => {
                    overwrite(&mut state.workspaces, workspaces);
                    overwrite(&mut state.tokens, tokens);
                    overwrite(&mut state.codes, codes);
                }
            }
            reached = revision;
        }
        (reached, state)
    }

    /// Whether `edits` were stored, and have been read back.
    pub(super) async fn append(&mut self, edits: &[Edit]) -> Result<bool> {
        let revision = self.newest() + 1;
        let settings = format!(
            " SETTINGS insert_deduplicate = 1, insert_deduplication_token = 'revision {revision}'"
        );
        let first = self.insert(revision, EDIT, edits, &settings).await?;
        while !self.read().await? || self.newest() < revision {
            // It was written to another replica.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(self.entries.contains_key(&(revision, first)))
    }

    /// Stores a row for each of `contents`, all or none, and returns the id of the first.
    async fn insert(
        &self,
        revision: u64,
        version: u32,
        contents: &[impl Serialize],
        settings: &str,
    ) -> Result<String> {
        let (change, mut rows) = (random_hex(), Vec::new());
        let id = |index| format!("{change}-{index:08}");
        for (index, content) in contents.iter().enumerate() {
            (revision, version, &*id(index), &*serde_json::to_string(content)?).encode(&mut rows);
        }
        let insert = format!("INSERT INTO changes (revision, version, id, patch){settings}");
        self.store.insert(insert, rows.into()).await?;
        Ok(id(0))
    }

    /// Deletes what the log says of a workspace from before its removal. The state stays the same.
    pub(super) async fn erase(&self, workspace: &str) -> Result<()> {
        let Some((removal, _)) = self.edits().rfind(|(_, edit)| edit.removes(workspace)) else {
            return Ok(());
        };
        let (state, (reached, mut patched)) = (self.state(), self.patched());
        let told =
            self.edits().filter(|(key, edit)| *key < removal && edit.tells_of(workspace, &state));
        let ids = Vec::from_iter(told.map(|((_, id), _)| id.clone()));
        if reached > 0 {
            patched.remove_workspace(workspace);
            patched.codes.retain(|hash, _| state.codes.contains_key(hash));
            self.replace_patches(reached, patched).await?;
        }
        self.delete(&ids).await
    }

    /// Deletes what the log says of the tokens and codes that it has removed. The state stays the same.
    pub(super) async fn erase_tokens(&self) -> Result<()> {
        let (state, (reached, mut patched)) = (self.state(), self.patched());
        let mut gone: HashSet<&str> = self.edits().filter_map(|(_, edit)| edit.removed()).collect();
        gone.retain(|hash| !state.tokens.contains_key(*hash) && !state.codes.contains_key(*hash));
        if patched.tokens.keys().any(|hash| gone.contains(&**hash)) {
            patched.tokens.retain(|hash, _| !gone.contains(&**hash));
            patched.codes.retain(|hash, _| !gone.contains(&**hash));
            self.replace_patches(reached, patched).await?;
        }
        let told =
            self.edits().filter(|(_, it)| it.described().is_some_and(|it| gone.contains(it)));
        self.delete(&Vec::from_iter(told.map(|((_, id), _)| id.clone()))).await
    }

    async fn replace_patches(&self, reached: u64, whole: State) -> Result<()> {
        self.insert(reached + 1, PATCH, &[Patch::Whole(whole)], "").await?;
        let replaced = format!("DELETE WHERE version = {PATCH} AND revision <= {reached}");
        self.store.mutate("changes", &replaced).await
    }

    async fn delete(&self, ids: &[String]) -> Result<()> {
        for ids in ids.chunks(IDS_PER_DELETION) {
            let ids = Vec::from_iter(ids.iter().map(|id| quote(id))).join(", ");
            self.store.mutate("changes", &format!("DELETE WHERE id IN ({ids})")).await?;
        }
        Ok(())
    }
}

fn overwrite<T>(table: &mut BTreeMap<String, T>, entries: BTreeMap<String, Option<T>>) {
    for (key, entry) in entries {
        match entry {
            Some(entry) => table.insert(key, entry),
            None => table.remove(&key),
        };
    }
}
