//! Owners' requests about workspaces. Their plans are in the ledger, and their secrets here.

use tokenledger_proto::account::email_hash;
use tokenledger_proto::random_hex;
use tokenledger_store::{DEFAULT_WORKSPACE, WorkspaceKind};

use super::api::{Found, Selection, Terms, WorkspaceListing};
use super::state::{NOBODY, State, Workspace, checked_address, no_such_workspace};
use super::{Access, Denied};

const MAX_NAME_CHARS: usize = 48;

impl Access {
    pub(super) async fn workspaces(&self) -> Result<Vec<WorkspaceListing>, Denied> {
        let state = self.registry.latest().await?;
        let listing = |plan: tokenledger_store::Workspace| {
            let secrets = state.workspaces.get(&plan.name);
            let tokens = state.tokens.values().filter(|holder| holder.workspace == plan.name);
            WorkspaceListing {
                tokens: tokens.filter(|holder| holder.revoked.is_none()).count(),
                pinned: secrets.is_some_and(|secrets| secrets.account.is_some()),
                allowed_emails: secrets.map_or(0, |secrets| secrets.emails.len()),
                plan,
            }
        };
        Ok(self.store.workspaces().await?.into_iter().map(listing).collect())
    }

    pub(super) async fn create_workspace(&self, name: &str, terms: Terms) -> Result<(), Denied> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
        if !name.starts_with(char::is_alphanumeric)
            || name.chars().count() > MAX_NAME_CHARS
            || !name.chars().all(is_plain)
        {
            return Err(Denied::Invalid(format!(
                "a workspace's name is up to {MAX_NAME_CHARS} letters, digits and the marks -_."
            )));
        }
        let exists =
            |name: &str| Denied::Conflict(format!("there is a workspace {name:?} already"));
        let state = self.registry.latest().await?;
        let mut names = state.workspaces.keys().map(String::as_str).chain([DEFAULT_WORKSPACE]);
        if let Some(taken) = names.find(|taken| taken.to_lowercase() == name.to_lowercase()) {
            return Err(exists(taken));
        }
        // The plan goes first, since the store may refuse its time zone.
        let kind = self.set_plan(blank_plan(name), terms).await?;
        let create = self.registry.change(|state| {
            let old = state.workspaces.insert(name.to_owned(), Workspace::new(kind, random_hex()));
            old.map_or(Ok(()), |_| Err(exists(name)))
        });
        create.await?;
        Ok(self.maintenance.refresh().await?)
    }

    pub(super) async fn change_workspace(&self, name: &str, terms: Terms) -> Result<(), Denied> {
        if name == DEFAULT_WORKSPACE {
            return Err(Denied::Invalid(
                "the default workspace takes plan_name, plan_price, renewal_day and timezone from \
                 the receiver's config.toml"
                    .into(),
            ));
        }
        if !self.registry.latest().await?.workspaces.contains_key(name) {
            return Err(no_such_workspace(name));
        }
        let plan = self.plan(name).await?.unwrap_or_else(|| blank_plan(name));
        let kind = self.set_plan(plan, terms).await?;
        let change = self.registry.change(|state| {
            let workspace = state.workspace_mut(name)?;
            if workspace.kind == kind {
                return Ok(());
            }
            (workspace.kind, workspace.account) = (kind, None);
            if kind == WorkspaceKind::Subscription {
                // The right was to one person's usage, and would now be to everyone's.
                let holders = state.tokens.values_mut().filter(|holder| holder.workspace == name);
                holders.for_each(|holder| holder.may_read = false);
            }
            Ok(())
        });
        change.await
    }

    pub(super) async fn change_allowlist(
        &self,
        name: &str,
        add: &[String],
        remove: &[String],
        clear: bool,
    ) -> Result<usize, Denied> {
        add.iter().try_for_each(|text| checked_address(text).map(drop))?;
        let change = self.registry.change(|state| {
            self.chosen_workspace(state, Some(name))?;
            let Workspace { salt, emails, .. } = state.workspace_mut(name)?;
            if clear {
                emails.clear();
            }
            if !add.is_empty() {
                emails.remove(NOBODY);
            }
            emails.extend(add.iter().map(|address| email_hash(salt, address)));
            for address in remove {
                if !emails.remove(&email_hash(salt, address)) {
                    return Err(Denied::NotFound(format!("{address:?} is not on the list")));
                }
                if emails.is_empty() {
                    return Err(Denied::Conflict(
                        "an empty list admits every address; use --all if that is what you want"
                            .into(),
                    ));
                }
            }
            Ok(emails.len())
        });
        change.await
    }

    pub(super) async fn unpin(&self, name: &str) -> Result<(), Denied> {
        let unpin = self.registry.change(|state| {
            self.chosen_workspace(state, Some(name))?;
            state.workspace_mut(name)?.account = None;
            Ok(())
        });
        unpin.await
    }

    /// Its plan goes last, so that a request that failed half way can be made again.
    pub(super) async fn delete_workspace(
        &self,
        name: &str,
        dry_run: bool,
    ) -> Result<Found, Denied> {
        let plan = self.plan(name).await?;
        if plan.is_none() && !self.registry.latest().await?.workspaces.contains_key(name) {
            return Err(no_such_workspace(name));
        }
        if !dry_run {
            let forget = self.registry.change(|state| {
                state.remove_workspace(name);
                Ok(())
            });
            forget.await?;
            self.registry.await_propagation().await;
            self.registry.erase(name).await?;
        }
        let selection = Selection { workspace: Some(name.to_owned()), ..Selection::default() };
        let found = self.delete_rows(&selection, dry_run).await?;
        if let Some(plan) = plan.filter(|_| !dry_run && name != DEFAULT_WORKSPACE) {
            self.store.remove_workspace(&plan).await?;
            self.store.end_moves(name).await?;
            self.store.forget_names(name).await?;
            self.store.forget_choices(name).await?;
            // Receivers go on writing its log until they see that it is gone.
            self.store.delete_ingest_log(name).await?;
            self.maintenance.refresh().await?;
        }
        Ok(found)
    }

    /// The workspace named, or else the only one in use. The default one is added when needed.
    pub(super) fn chosen_workspace(
        &self,
        state: &mut State,
        name: Option<&str>,
    ) -> Result<String, Denied> {
        let names: Vec<_> = state.workspaces.keys().map(String::as_str).collect();
        let name = match (name, &names[..]) {
            (Some(name), _) | (None, &[name]) => name.to_owned(),
            (None, []) => DEFAULT_WORKSPACE.to_owned(),
            (None, _) => {
                let names = names.join(", ");
                return Err(Denied::Invalid(format!("choose with --workspace one of: {names}")));
            }
        };
        if name == DEFAULT_WORKSPACE {
            let new = Workspace::new(WorkspaceKind::Subscription, self.default_salt.clone());
            state.workspaces.entry(name.clone()).or_insert(new);
        }
        state.workspace_mut(&name)?;
        Ok(name)
    }

    pub(super) async fn plan(
        &self,
        name: &str,
    ) -> Result<Option<tokenledger_store::Workspace>, Denied> {
        Ok(self.store.workspaces().await?.into_iter().find(|plan| plan.name == name))
    }

    async fn set_plan(
        &self,
        old: tokenledger_store::Workspace,
        new: Terms,
    ) -> Result<WorkspaceKind, Denied> {
        let plan = tokenledger_store::Workspace {
            name: old.name,
            kind: new.kind.unwrap_or(old.kind),
            plan_name: new.plan_name.unwrap_or(old.plan_name),
            plan_price_usd: new.plan_price_usd.or(old.plan_price_usd).filter(|price| *price != 0.0),
            renewal_day: new.renewal_day.unwrap_or(old.renewal_day),
            timezone: new.timezone.unwrap_or(old.timezone),
        };
        plan.check().map_err(|fault| Denied::Invalid(fault.to_string()))?;
        self.store.set_workspace(&plan).await?;
        Ok(plan.kind)
    }
}

fn blank_plan(name: &str) -> tokenledger_store::Workspace {
    tokenledger_store::Workspace {
        name: name.to_owned(),
        kind: WorkspaceKind::Subscription,
        plan_name: String::new(),
        plan_price_usd: None,
        renewal_day: 1,
        timezone: "UTC".into(),
    }
}
