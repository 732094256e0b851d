//! Owners' requests about a team's people: its roster, its seats, its merges, and deleting someone.
//!
//! Addresses are hashed here, and go no further.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokenledger_proto::Names;
use tokenledger_proto::account::{email_hash, is_address, person_id};
use tokenledger_proto::repository::remote_id;
use tokenledger_store::decisions::merges::StoredMerge;
use tokenledger_store::decisions::subject::Subject;
use tokenledger_store::people::{Import, Period};
pub use tokenledger_store::people::{Imported, Listed, NO_SEAT, SeatPrice};
use tokenledger_store::{DEFAULT_WORKSPACE, WorkspaceKind};

use super::api::{Found, Role, Selection};
use super::history::only_one;
use super::state::no_such_workspace;
use super::{Access, Denied};

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "about", rename_all = "snake_case", deny_unknown_fields)]
pub enum PeopleRequest {
    /// What was [`Imported`]. `prices` are of the seats that the roster names by their price.
    ImportRoster {
        workspace: Option<String>,
        entries: Vec<RosterEntry>,
        prices: BTreeMap<String, f64>,
        replace: bool,
        /// Otherwise the file has no such column.
        has_teams: bool,
        dry_run: bool,
    },
    /// A list of [`Listed`].
    ListRoster,
    /// A list of [`SeatPrice`]: the workspace's, afterwards.
    PriceSeat { workspace: Option<String>, seat: String, since: Option<Date>, price_usd: f64 },
    /// A list of [`SeatPrice`].
    ListSeats,
    /// How many were new.
    ImportMerges { workspace: Option<String>, merges: Vec<Merge>, is_strict: bool },
    /// What was [`Found`]. `owner` is an address or a name.
    Delete { workspace: Option<String>, owner: String, dry_run: bool },
}

/// One row of a roster. A person's rows must not overlap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RosterEntry {
    pub address: String,
    pub name: String,
    pub team: String,
    /// [`NO_SEAT`], or empty if the roster does not say.
    pub seat: String,
    pub since: Option<Date>,
    pub until: Option<Date>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub repository: String,
    /// As `host/owner/name`, where that is known.
    pub address: Option<String>,
    pub number: u32,
    pub branch: String,
    pub merged_at: Timestamp,
}

/// The person whom `address` is under `salt`, and what it becomes as a call's owner.
fn hashed(salt: &str, address: &str) -> (String, String) {
    let alias = Names::new(salt.as_bytes(), true).hash(&address.trim().to_lowercase());
    (person_id(&email_hash(salt, address)), alias)
}

impl Access {
    pub(super) async fn answer_about_people(
        &self,
        request: PeopleRequest,
    ) -> Result<Value, Denied> {
        Ok(match request {
            PeopleRequest::ImportRoster {
                workspace,
                entries,
                prices,
                replace,
                has_teams,
                dry_run,
            } => {
                let (workspace, salt) = self.team(workspace).await?;
                let periods = entries.into_iter().map(|entry| {
                    let RosterEntry { address, name, team, seat, since, until } = entry;
                    let (person, alias) = hashed(&salt, &address);
                    Period { person, alias, name, team, seat, since, until }
                });
                let import = self.store.import_roster(
                    &workspace,
                    periods.collect(),
                    Import { replaces: replace, has_teams, dry_run },
                );
                let mut imported = import.await?;
                for (seat, price_usd) in prices {
                    let is_new = imported.unpriced_seats.contains(&seat);
                    imported.unpriced_seats.retain(|other| *other != seat);
                    if is_new && !dry_run {
                        let workspace = workspace.clone();
                        self.price_seat(SeatPrice { workspace, seat, since: None, price_usd })
                            .await?;
                    }
                }
                json!(imported)
            }
            PeopleRequest::ListRoster => json!(self.store.roster().await?),
            PeopleRequest::PriceSeat { workspace, seat, since, price_usd } => {
                let (workspace, _) = self.team(workspace).await?;
                self.price_seat(SeatPrice { workspace: workspace.clone(), seat, since, price_usd })
                    .await?;
                let mut prices = self.store.seat_prices().await?;
                prices.retain(|price| price.workspace == workspace);
                json!(prices)
            }
            PeopleRequest::ListSeats => json!(self.store.seat_prices().await?),
            PeopleRequest::ImportMerges { workspace, merges, is_strict } => {
                json!(self.import_merges(workspace, merges, is_strict).await?)
            }
            PeopleRequest::Delete { workspace, owner, dry_run } => {
                json!(self.delete_owner(workspace, owner.trim(), dry_run).await?)
            }
        })
    }

    /// Each workspace's kind and salt, or only those of `wanted`.
    async fn salts(
        &self,
        wanted: Option<&str>,
    ) -> Result<BTreeMap<String, (WorkspaceKind, String)>, Denied> {
        let default = (WorkspaceKind::Subscription, self.default_salt.clone());
        let mut all = BTreeMap::from([(DEFAULT_WORKSPACE.to_owned(), default)]);
        let state = self.registry.latest().await?;
        all.extend(
            state.workspaces.iter().map(|(name, it)| (name.clone(), (it.kind, it.salt.clone()))),
        );
        all.retain(|name, _| wanted.is_none_or(|wanted| name == wanted));
        if all.is_empty() { Err(no_such_workspace(wanted.unwrap_or_default())) } else { Ok(all) }
    }

    /// The team workspace of that name, or the only one, and its salt.
    async fn team(&self, name: Option<String>) -> Result<(String, String), Denied> {
        let mut teams = self.salts(name.as_deref()).await?;
        teams.retain(|_, (kind, _)| *kind == WorkspaceKind::Team);
        only_one(teams.keys().cloned().collect())?;
        let (name, (_, salt)) = teams.pop_first().ok_or_else(|| {
            Denied::Invalid(
                "only a team's workspace has people; make one with `tokenledger workspace create NAME --kind team`".into(),
            )
        })?;
        Ok((name, salt))
    }

    async fn price_seat(&self, price: SeatPrice) -> Result<(), Denied> {
        if !(price.price_usd.is_finite() && price.price_usd >= 0.0) {
            return Err(Denied::Invalid(
                "a seat's price is a number of US dollars, from 0 up".into(),
            ));
        }
        if ["", NO_SEAT].contains(&&*price.seat) {
            return Err(Denied::Invalid("in a roster, that name means no seat".into()));
        }
        Ok(self.store.set_seat_price(&price).await?)
    }

    async fn import_merges(
        &self,
        workspace: Option<String>,
        merges: Vec<Merge>,
        is_strict: bool,
    ) -> Result<u64, Denied> {
        let workspace = match workspace {
            Some(name) => name,
            None => only_one(self.workspaces_in_use().await?)?.unwrap_or(DEFAULT_WORKSPACE.into()),
        };
        let (_, salt) = &self.salts(Some(&workspace)).await?[&workspace];
        let names = Names::new(salt.as_bytes(), is_strict || self.store.is_strict());
        // Some machines may want strict privacy where the receiver does not.
        let spellings = |name: &str| {
            let mut both = vec![names.name(name), names.hash(name)];
            both.dedup();
            both
        };
        let stored =
            merges.iter().map(|Merge { repository, address, number, branch, merged_at }| {
                StoredMerge {
                    repository_id: names
                        .hash(&address.as_ref().unwrap_or(repository).to_lowercase()),
                    number: *number,
                    merged_ms: merged_at.as_millisecond(),
                    repositories: spellings(repository),
                    remotes: address.iter().flat_map(|it| spellings(&remote_id(it))).collect(),
                    branches: spellings(branch),
                }
            });
        Ok(self.store.add_merges(&workspace, &Vec::from_iter(stored)).await?)
    }

    /// An address is one person in every workspace. A name need not be.
    async fn subjects(
        &self,
        workspace: Option<&str>,
        owner: &str,
    ) -> Result<Vec<(Subject, Found)>, Denied> {
        let (mut subjects, mut places) = (Vec::new(), BTreeSet::new());
        for (name, (kind, salt)) in self.salts(workspace).await? {
            let (person, alias) = hashed(&salt, owner);
            let is_team = kind == WorkspaceKind::Team;
            let named = match is_address(owner) {
                true => (Vec::from_iter(is_team.then_some(person)), vec![alias]),
                false => self.store.owners_named(&name, owner).await?,
            };
            if named.0.is_empty() && named.1.is_empty() {
                continue;
            }
            let subject = self.store.subject(&name, named, Vec::new()).await?;
            let tokens = self.tokens(Some(&name)).await?;
            let shared =
                tokens.iter().filter(|it| it.role != Role::Machine).map(|it| it.name.clone());
            let subject = self.store.with_belongings(subject, &Vec::from_iter(shared)).await?;
            let found = self.store.find(&Selection::of(subject.clone())).await?;
            let has_access = subject.people.iter().any(|person| self.knows_person(&name, person));
            if found.rows > 0 || subject.is_known() || has_access {
                subjects.push((subject, found));
                places.insert(name);
            }
        }
        if !is_address(owner) {
            only_one(places)?;
        }
        Ok(subjects)
    }

    async fn delete_owner(
        &self,
        workspace: Option<String>,
        owner: &str,
        dry_run: bool,
    ) -> Result<Found, Denied> {
        if owner.is_empty() {
            return Err(Denied::Invalid("name the person by address, or as reports do".into()));
        }
        let subjects = self.subjects(workspace.as_deref(), owner).await?;
        if subjects.is_empty() {
            return Err(Denied::NotFound(
                "the ledger has nothing of that person; see `tokenledger report people`".into(),
            ));
        }
        let mut all = Found { remains: self.store.count_remains(), ..Found::default() };
        let id = super::history::new_deletion_id();
        for (subject, found) in subjects {
            if !dry_run {
                let selection = Selection::of(subject.clone());
                tracing::warn!(
                    rows = found.rows,
                    selection.workspace,
                    "an owner is deleting a person"
                );
                let place = selection.workspace.as_deref().unwrap_or_default();
                // First, so that their machines send nothing that is newer than the deletion.
                for person in &subject.people {
                    self.forget_person(place, person).await?;
                }
                self.carry_out_deletion(&id, &selection, &found).await?;
                self.store.forget_deleted_people(place).await?;
                all.deletion = Some(id.clone());
            }
            all.rows += found.rows;
            all.usage.extend(found.usage);
        }
        if !dry_run {
            self.forget_deleted_machines().await?;
            self.store.discard_remains().await?;
        }
        Ok(all)
    }
}
