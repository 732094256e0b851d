//! Carries workspaces and token hashes along with a backup or a move, so that no machine has to
//! log in again.

use std::path::Path;

use anyhow::{Context, Result};
use tokenledger_store::Store;

use super::api::TokenInfo;
use super::registry::{self, Registry};
use super::secrets::token_hash;
use super::state::State;

/// Where a ledger's access state is.
pub enum AccessStorage<'a> {
    /// In this folder, beside an embedded ledger.
    Embedded(&'a Path),
    Server(&'a Store),
}

impl AccessStorage<'_> {
    /// The state less its codes and sign-ins, or nothing if there are no workspaces or tokens. A
    /// receiver may be running.
    pub async fn snapshot(&self) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir()?;
        let mut state = State::clone(&*self.open(scratch.path()).await?.latest().await?);
        state.codes.clear();
        state.sign_ins.clear();
        Ok(if state == State::default() { Vec::new() } else { registry::encode(&state) })
    }

    /// Takes a snapshot's workspaces, tokens and viewers, and says whether it did. A ledger that has tokens
    /// keeps its own: an old snapshot must not undo a revocation.
    pub async fn adopt(&self, snapshot: &[u8]) -> Result<bool> {
        let theirs = registry::decode(snapshot).context("cannot read the tokens")?;
        let scratch = tempfile::tempdir()?;
        let registry = self.open(scratch.path()).await?;
        let adopted = registry.change(|ours| {
            let has_none = ours.tokens.is_empty();
            if has_none {
                ours.workspaces.extend(theirs.workspaces.clone());
                ours.tokens.clone_from(&theirs.tokens);
                // Likewise, one that has ever had viewers keeps its own list.
                if ours.viewer_salt.is_empty() {
                    ours.viewer_salt.clone_from(&theirs.viewer_salt);
                    ours.viewers.clone_from(&theirs.viewers);
                }
            }
            Ok(has_none || ours.tokens == theirs.tokens)
        });
        Ok(adopted.await?)
    }

    /// The names that have live tokens of the default workspace.
    pub async fn enrolled_in_default(&self) -> Result<Vec<String>> {
        let scratch = tempfile::tempdir()?;
        Ok(self.open(scratch.path()).await?.latest().await?.enrolled_in_default())
    }

    /// Who has `token`, if it is from this ledger, even if it has been revoked; and who else has one.
    pub fn tokens(folder: &Path, token: &str) -> Result<(Option<TokenInfo>, Vec<TokenInfo>)> {
        let mut tokens = registry::read(&folder.join(registry::FILE))?.tokens;
        if tokens.is_empty() {
            tokens = registry::read(&folder.join(registry::COPY_FILE))?.tokens;
        }
        Ok((tokens.remove(&token_hash(token)), tokens.into_values().collect()))
    }

    /// A server's registry keeps a copy on disk, which here goes to `scratch`.
    async fn open(&self, scratch: &Path) -> Result<Registry> {
        match self {
            Self::Embedded(folder) => Registry::open(None, folder).await,
            Self::Server(store) => {
                store.wake().await?;
                Registry::open(Some(store), scratch).await
            }
        }
    }
}
