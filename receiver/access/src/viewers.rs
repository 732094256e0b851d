//! The list of people who may sign in, and what each of them sees.

use jiff::Timestamp;
use tokenledger_proto::account::{email_hash, is_address};
use tokenledger_proto::random_hex;
use tokenledger_proto::wording::is_unsafe;
use tokenledger_store::Sight;

use super::api::{ListedViewer, Named, ViewerRemoval, ViewerRole};
use super::history::only_one;
use super::secrets::listed_id;
use super::state::{Identity, People, State, ViewerEntry, Workspace};
use super::{Access, Denied, Member};

const MAX_TEAM_CHARS: usize = 200;

impl Access {
    pub(super) async fn add_viewer(
        &self,
        who: &str,
        role: ViewerRole,
        workspace: Option<&str>,
        teams: &[String],
    ) -> Result<Option<Named<ListedViewer>>, Denied> {
        let (who, teams) = (who.trim().to_lowercase(), checked_teams(role, teams)?);
        let is_domain = who.starts_with('@') && is_address(&format!("anyone{who}"));
        if !(is_domain || is_address(&who)) || who.contains(is_unsafe) {
            return Err(Denied::Invalid(format!(
                "{who:?} is neither one e-mail address nor a domain such as @example.com"
            )));
        }
        let add = self.registry.change(|state| {
            let workspace = self.viewed_workspace(state, role, workspace)?;
            if state.viewer_salt.is_empty() {
                state.viewer_salt = random_hex();
            }
            let (domain, people) = match is_domain {
                true => (who.clone(), People::default()),
                false => (String::new(), People::of(&who, state)),
            };
            let (hash, added) = (email_hash(&state.viewer_salt, &who), Timestamp::now());
            let entry =
                ViewerEntry { domain, people, role, workspace, teams: teams.clone(), added };
            let listed = listed(state, &hash, &entry);
            state.viewers.insert(hash, entry);
            Ok(listed)
        });
        Ok(self.with_names(vec![add.await?], |it| &it.person).await.pop())
    }

    /// Empty for the whole ledger.
    fn viewed_workspace(
        &self,
        state: &mut State,
        role: ViewerRole,
        name: Option<&str>,
    ) -> Result<String, Denied> {
        let name = match (role, name) {
            (ViewerRole::Owner, None) => return Ok(String::new()),
            (ViewerRole::Owner, name) => return self.chosen_workspace(state, name),
            (_, Some(name)) => self.chosen_workspace(state, Some(name))?,
            (_, None) => match only_one(teams(state).map(|(name, _)| name.clone()).collect())? {
                Some(only) => only,
                None => self.chosen_workspace(state, None)?,
            },
        };
        state.team(&name)?;
        Ok(name)
    }

    pub(super) async fn viewers(&self) -> Result<Vec<Named<ListedViewer>>, Denied> {
        let state = self.registry.latest().await?;
        let entries = state.viewers.iter().map(|(hash, entry)| listed(&state, hash, entry));
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_key(|entry| entry.added);
        Ok(self.with_names(entries, |it| &it.person).await)
    }

    pub(super) async fn remove_viewer(&self, who: &str) -> Result<ViewerRemoval, Denied> {
        let who = who.trim().to_lowercase();
        let remove = self.registry.change(|state| {
            let hash = email_hash(&state.viewer_salt, &who);
            let found = state.viewers.keys().find(|its| **its == hash || listed_id(its) == who);
            let found = found.cloned().ok_or_else(|| {
                Denied::NotFound(format!("{who:?} has no entry; see `tokenledger viewer list`"))
            })?;
            let was_address = state.viewers.remove(&found).is_some_and(|it| it.domain.is_empty());
            state.drop_blind_sign_ins();
            let domains = state.viewers.values().map(|entry| entry.domain.clone());
            let may_admit = |domain: &String| {
                was_address && !domain.is_empty() && (found != hash || who.ends_with(domain))
            };
            Ok(ViewerRemoval {
                id: listed_id(&found).to_owned(),
                domains: domains.filter(may_admit).collect(),
            })
        });
        remove.await
    }
}

impl Identity {
    pub(super) fn of(address: &str, state: &State) -> Self {
        let domain = &address[address.find('@').unwrap_or_default()..];
        Self {
            address_hash: email_hash(&state.viewer_salt, address),
            domain_hash: email_hash(&state.viewer_salt, domain),
            people: People::of(address, state),
        }
    }

    /// What the list lets them see now, and where they may add a machine of theirs.
    pub(super) fn rights(&self, state: &State) -> Option<(Sight, Option<Member>)> {
        let entry = state.viewers.get(&self.address_hash);
        let entry = entry.or_else(|| state.viewers.get(&self.domain_hash))?;
        let member = membership(state, entry, &self.people);
        let sight = match (entry.role, member.clone()) {
            (ViewerRole::Owner, _) if entry.workspace.is_empty() => Sight::Ledger,
            (ViewerRole::Owner, _) => Sight::Workspace(entry.workspace.clone()),
            (_, None) => return None,
            (ViewerRole::Team, Some(Member { workspace, person })) => {
                Sight::Team { workspace, person, teams: entry.teams.clone() }
            }
            (ViewerRole::Own, Some(Member { workspace, person })) => {
                Sight::Person { workspace, person }
            }
        };
        Some((sight, member))
    }
}

fn teams(state: &State) -> impl Iterator<Item = (&String, &Workspace)> {
    state.workspaces.iter().filter(|(_, workspace)| workspace.is_team())
}

/// Who they are in the entry's workspace if that is a team's, or in the ledger's only team.
fn membership(state: &State, entry: &ViewerEntry, people: &People) -> Option<Member> {
    let mut meant =
        teams(state).filter(|(name, _)| entry.workspace.is_empty() || **name == entry.workspace);
    let (name, workspace) = meant.next().filter(|_| meant.next().is_none())?;
    Some(Member { workspace: name.clone(), person: people.within(workspace)?.to_owned() })
}

fn listed(state: &State, hash: &str, entry: &ViewerEntry) -> ListedViewer {
    let person = membership(state, entry, &entry.people).map(|it| it.person).unwrap_or_default();
    let ViewerEntry { domain, role, workspace, teams, added, .. } = entry.clone();
    ListedViewer { id: listed_id(hash).to_owned(), domain, person, role, workspace, teams, added }
}

fn checked_teams(role: ViewerRole, teams: &[String]) -> Result<Vec<String>, Denied> {
    if role != ViewerRole::Team && !teams.is_empty() {
        return Err(Denied::Invalid("--team goes with --role team".into()));
    }
    let mut teams = Vec::from_iter(teams.iter().map(|team| team.trim().to_owned()));
    let is_name = |team: &String| {
        (1..=MAX_TEAM_CHARS).contains(&team.chars().count()) && !team.contains(is_unsafe)
    };
    if !teams.iter().all(is_name) {
        return Err(Denied::Invalid(format!(
            "a team's name is 1 to {MAX_TEAM_CHARS} printable characters"
        )));
    }
    teams.sort();
    teams.dedup();
    Ok(teams)
}
