//! Owners' requests about machines and other holders of tokens.

use super::api::{IssuedToken, Named, Role, TokenInfo};
use super::recognition::revoke_for_good;
use super::secrets::{new_token, token_hash};
use super::state::{State, checked_name};
use super::{Access, Denied};

impl Access {
    pub(super) async fn create_token(
        &self,
        name: &str,
        workspace: Option<&str>,
        role: Role,
    ) -> Result<IssuedToken, Denied> {
        let (name, token) = (checked_name(name)?, new_token());
        let create = self.registry.change(|state| {
            let workspace = match (role, workspace) {
                (Role::Service | Role::Relay, _) => self.chosen_workspace(state, workspace)?,
                (Role::Owner | Role::Scraper, None) => String::new(),
                (Role::Owner, Some(_)) => {
                    return Err(Denied::Invalid("an owner's token covers every workspace".into()));
                }
                (Role::Scraper, Some(_)) => {
                    return Err(Denied::Invalid("a scraper's token has no workspace".into()));
                }
                (Role::Machine, _) => {
                    return Err(Denied::Invalid("a machine gets its token by logging in".into()));
                }
            };
            ensure_free(state, &workspace, &name)?;
            let holder = TokenInfo::new(name.clone(), role, workspace);
            state.add_token(token_hash(&token), holder.clone());
            Ok(holder)
        });
        Ok(IssuedToken { holder: create.await?, token })
    }

    pub async fn tokens(&self, workspace: Option<&str>) -> Result<Vec<TokenInfo>, Denied> {
        let state = self.registry.latest().await?;
        state.ensure_known(workspace)?;
        let wanted = |holder: &&TokenInfo| workspace.is_none_or(|name| holder.workspace == name);
        let mut tokens: Vec<_> = state.tokens.values().filter(wanted).cloned().collect();
        tokens.sort_by(|a, b| (&a.workspace, &a.name).cmp(&(&b.workspace, &b.name)));
        Ok(tokens)
    }

    pub(super) async fn holders(
        &self,
        workspace: Option<&str>,
    ) -> Result<Vec<Named<TokenInfo>>, Denied> {
        Ok(self.with_names(self.tokens(workspace).await?, |it| &it.person).await)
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
            revoke_for_good(state, |holder| holder.workspace == workspace && holder.name == name);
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
pub(super) fn named(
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
             owner's or a scraper's token"
        ))),
    }
}
