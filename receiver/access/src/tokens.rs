//! Owners' requests about machines and other holders of tokens.

use jiff::Timestamp;
use tokenledger_store::DEFAULT_WORKSPACE;

use super::api::{IssuedToken, Role, TokenInfo};
use super::secrets::{new_token, token_hash};
use super::state::{State, checked_name, no_such_workspace};
use super::{Access, Denied};

impl Access {
    pub(super) async fn create_token(
        &self,
        name: &str,
        workspace: Option<&str>,
        is_owner: bool,
    ) -> Result<IssuedToken, Denied> {
        let (name, token) = (checked_name(name)?, new_token());
        let create = self.registry.change(|state| {
            let (role, workspace) = match (is_owner, workspace) {
                (false, _) => (Role::Service, self.chosen_workspace(state, workspace)?),
                (true, None) => (Role::Owner, String::new()),
                (true, Some(_)) => {
                    return Err(Denied::Invalid("an owner's token covers every workspace".into()));
                }
            };
            ensure_free(state, &workspace, &name)?;
            let holder = TokenInfo {
                name: name.clone(),
                role,
                workspace,
                os: String::new(),
                address: String::new(),
                created: Timestamp::now(),
                revoked: None,
            };
            state.add_token(token_hash(&token), holder.clone());
            Ok(holder)
        });
        Ok(IssuedToken { holder: create.await?, token })
    }

    pub async fn tokens(&self, workspace: Option<&str>) -> Result<Vec<TokenInfo>, Denied> {
        let state = self.registry.latest().await?;
        let is_unknown =
            |name: &&str| *name != DEFAULT_WORKSPACE && !state.workspaces.contains_key(*name);
        if let Some(unknown) = workspace.filter(is_unknown) {
            return Err(no_such_workspace(unknown));
        }
        let wanted = |holder: &&TokenInfo| workspace.is_none_or(|name| holder.workspace == name);
        let mut tokens: Vec<_> = state.tokens.values().filter(wanted).cloned().collect();
        tokens.sort_by(|a, b| (&a.workspace, &a.name).cmp(&(&b.workspace, &b.name)));
        Ok(tokens)
    }

    /// The rows that it sent take the new name too.
    pub(super) async fn rename(
        &self,
        name: &str,
        workspace: Option<&str>,
        new_name: &str,
    ) -> Result<TokenInfo, Denied> {
        let new_name = checked_name(new_name)?;
        let rename = self.registry.change(|state| {
            let (hash, mut holder) = named(state, name, workspace)?;
            ensure_free(state, &holder.workspace, &new_name)?;
            holder.name.clone_from(&new_name);
            state.add_token(hash, holder.clone());
            Ok(holder)
        });
        let holder = rename.await?;
        self.rename_history(&holder.workspace, &[name.to_owned()], &new_name).await?;
        Ok(holder)
    }

    pub(super) async fn revoke(
        &self,
        name: &str,
        workspace: Option<&str>,
    ) -> Result<TokenInfo, Denied> {
        let revoke = self.registry.change(|state| {
            let (hash, TokenInfo { workspace, .. }) = named(state, name, workspace)?;
            // Receivers that decide at the same moment can give out one name twice.
            for holder in state.tokens.values_mut() {
                if holder.workspace == workspace && holder.name == name {
                    holder.revoked.get_or_insert_with(Timestamp::now);
                }
            }
            Ok(state.tokens[&hash].clone())
        });
        revoke.await
    }
}

fn ensure_free(state: &State, workspace: &str, name: &str) -> Result<(), Denied> {
    if state.is_name_taken(workspace, name) {
        return Err(Denied::Conflict(format!("the name {name:?} is in use")));
    }
    Ok(())
}

/// The one holder of that name, and its token's hash. One that is not revoked comes first.
fn named(
    state: &State,
    name: &str,
    workspace: Option<&str>,
) -> Result<(String, TokenInfo), Denied> {
    let mut found: Vec<_> = state.tokens.iter().collect();
    found.retain(|(_, holder)| {
        holder.name == name && workspace.is_none_or(|wanted| holder.workspace == wanted)
    });
    if found.iter().any(|(_, holder)| holder.revoked.is_none()) {
        found.retain(|(_, holder)| holder.revoked.is_none());
    }
    match found[..] {
        [(hash, holder), ..] if found.iter().all(|(_, it)| it.workspace == holder.workspace) => {
            Ok((hash.clone(), holder.clone()))
        }
        [] => Err(Denied::NotFound(format!(
            "no machine or token is named {name:?}; see `tokenledger machine list`, or for a \
             machine that never logged in, `tokenledger machine merge`"
        ))),
        _ => Err(Denied::Conflict(format!(
            "several workspaces have a {name:?}; choose one with --workspace, which is '' for an \
             owner's token"
        ))),
    }
}
