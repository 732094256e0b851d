//! Tells a machine how the limits of the account that it is signed in to stand, for its status line.

mod values;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Deserialize;
use tokenledger_access::Asker;
use tokenledger_proto::account::{CODEX, stored_id};
use tokenledger_proto::forecast::Forecast;
use tokenledger_query::accounts::AccountId;
use tokenledger_query::limits::LimitStatus;
use tokenledger_query::{Reader, Time};
use tokenledger_store::{Store, WorkspaceKind};
use tokio::sync::Mutex;

use self::values::Valuer;

/// However many machines ask, an answer is used for this many times as long as it took to find.
const REUSE_FACTOR: u32 = 10;
/// A burst shows within minutes, so an answer may not grow much older.
const LONGEST_REUSE: Duration = Duration::from_secs(10);
/// No window is longer than a week, so an account with an open one has been used within these days.
const TEAMS_ACCOUNTS: &str = "\
    WITH teams AS (SELECT workspace FROM workspace_settings FINAL WHERE kind = 'team'), now() - INTERVAL 8 DAY AS since
    SELECT workspace, account, max(person) AS its_person, groupUniqArrayIf(2)(machine, machine != '') AS machines
    FROM (
      SELECT workspace, account, machine, '' AS person FROM merged_readings WHERE time >= since
      UNION ALL SELECT workspace, account, machine, '' FROM priced_usage WHERE grain = 'quarter' AND time >= since
      UNION ALL SELECT workspace, key, '', person FROM resolved_owners FINAL WHERE kind = 'account')
    WHERE workspace GLOBAL IN (SELECT * FROM teams)
    GROUP BY workspace, account";

pub(crate) struct Forecasts {
    store: Store,
    latest: Mutex<Option<Snapshot>>,
    pub(crate) values: Valuer,
}

struct Snapshot {
    expires: Instant,
    windows: Vec<LimitStatus>,
    ids: Vec<AccountId>,
    teams: BTreeSet<String>,
    teams_accounts: Vec<TeamsAccount>,
}

#[derive(Deserialize)]
struct TeamsAccount {
    workspace: String,
    account: String,
    #[serde(rename = "its_person")]
    person: String,
    /// Up to two of those that have used it lately.
    machines: Vec<String>,
}

impl TeamsAccount {
    /// Any machine can name an account, or report usage of it. So it must be the machine's person's,
    /// or, where either has no person, be used on that machine alone.
    fn belongs_to(&self, asker: &Asker) -> bool {
        match self.person.is_empty() || asker.person.is_empty() {
            true => self.machines == [asker.machine.as_str()],
            false => self.person == asker.person,
        }
    }
}

impl Forecasts {
    pub(crate) fn new(store: Store) -> Self {
        Self { values: Valuer::new(store.clone()), store, latest: Mutex::default() }
    }

    /// `account_id` is empty if the machine does not know it.
    pub(crate) async fn of(&self, asker: &Asker, account_id: &str) -> Result<Vec<Forecast>> {
        let workspace = asker.workspace.as_str();
        let mut latest = self.latest.lock().await;
        let snapshot = match &mut *latest {
            Some(recent) if Instant::now() < recent.expires => recent,
            stale => stale.insert(Snapshot::take(&self.store).await?),
        };
        let name = snapshot.account(workspace, &stored_id(account_id));
        let name = name.filter(|name| snapshot.may_tell(asker, name));
        let is_its = |limit: &&LimitStatus| {
            limit.account.workspace == workspace && Some(&*limit.account.name) == name
        };
        Ok(snapshot.windows.iter().filter(is_its).cloned().filter_map(forecast).collect())
    }
}

impl Snapshot {
    async fn take(store: &Store) -> Result<Self> {
        let (started, reader) = (Instant::now(), Reader::new(store));
        store.catch_up().await?;
        let (windows, mut ids) = (reader.open_windows().await?, reader.account_ids().await?);
        // The status line is Claude Code's.
        ids.retain(|it| it.sender != CODEX);
        let teams =
            store.workspaces().await?.into_iter().filter(|it| it.kind == WorkspaceKind::Team);
        let teams = BTreeSet::from_iter(teams.map(|it| it.name));
        let teams_accounts =
            if teams.is_empty() { Vec::new() } else { store.rows(TEAMS_ACCOUNTS).await? };
        let expires = Instant::now() + (started.elapsed() * REUSE_FACTOR).min(LONGEST_REUSE);
        Ok(Self { expires, windows, ids, teams, teams_accounts })
    }

    fn may_tell(&self, asker: &Asker, account: &str) -> bool {
        let is_meant =
            |it: &&TeamsAccount| it.workspace == asker.workspace && it.account == account;
        !self.teams.contains(&asker.workspace)
            || self.teams_accounts.iter().find(is_meant).is_some_and(|it| it.belongs_to(asker))
    }

    /// Where the machine or the ledger knows of no account, they can only mean the same one if it
    /// is a person's workspace, and has no second.
    fn account(&self, workspace: &str, id: &str) -> Option<&str> {
        let known = || self.ids.iter().filter(|it| it.account.workspace == workspace);
        if let Some(found) = known().find(|it| it.id == id && !id.is_empty()) {
            return Some(&found.account.name);
        }
        let names = BTreeSet::from_iter(known().map(|it| it.account.name.as_str()));
        match names.first() {
            _ if self.teams.contains(workspace) => None,
            None => Some(""),
            Some(only) => (id.is_empty() && names.len() == 1).then_some(*only),
        }
    }
}

fn forecast(limit: LimitStatus) -> Option<Forecast> {
    let second = |time: Option<Time>| time.map(|time| time.utc.as_second());
    Some(Forecast {
        workspace: limit.account.workspace,
        window: limit.window,
        used_percent: limit.used_percent?,
        limit_usd: limit.limit_usd,
        limit_basis: limit.limit_basis,
        resets_second: second(limit.resets_at)?,
        limit_second: second(limit.limit_time),
        runs_out_second: second(limit.runs_out_at),
    })
}
