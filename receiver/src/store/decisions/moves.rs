//! Moves a machine's history to another name or workspace.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;

use super::selection::{REQUESTS_SESSION, Selection};
use super::{having_keys, quoted};
use crate::rows::{Claim, Encode, Table};
use crate::store::{DEFAULT_WORKSPACE, Store, quote};

const SESSIONS_PER_STATEMENT: usize = 500;
/// These have the machine's name in their keys. Its next upload writes them afresh.
const LAST_SEEN: &str = "kind IN ('upload', 'heartbeat')";

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Move {
    pub(crate) made_micros: u64,
    pub(crate) workspace: String,
    pub(crate) machine: String,
    pub(crate) to_workspace: String,
    pub(crate) to_machine: String,
}

impl Move {
    pub(crate) fn new((workspace, machine): (&str, &str), to: (&str, &str)) -> Self {
        Self {
            made_micros: Timestamp::now().as_microsecond().unsigned_abs(),
            workspace: workspace.to_owned(),
            machine: machine.to_owned(),
            to_workspace: to.0.to_owned(),
            to_machine: to.1.to_owned(),
        }
    }
}

impl Store {
    /// Oldest first. A restore can go back to before a workspace was made; a move to it is void.
    pub(crate) async fn moves(&self) -> Result<Vec<Move>> {
        self.rows(
            "SELECT DISTINCT * FROM machine_moves \
             WHERE to_workspace GLOBAL IN (SELECT workspace FROM workspace_settings) ORDER BY made_micros",
        )
        .await
    }

    pub(crate) async fn record_move(&self, to: &Move) -> Result<()> {
        let mut row = Vec::new();
        (to.made_micros, &to.workspace, &to.machine, &to.to_workspace, &to.to_machine)
            .encode(&mut row);
        Ok(self.insert("INSERT INTO machine_moves".into(), row.into()).await?)
    }

    pub(crate) async fn workspaces_of_machine(&self, name: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Found {
            workspace: String,
        }
        let each = Table::ALL.map(|table| {
            format!("SELECT workspace FROM {} WHERE host.3 = {}", table.name(), quote(name))
        });
        let found =
            self.rows(format!("SELECT DISTINCT workspace FROM ({})", each.join(" UNION ALL ")));
        Ok(found.await?.into_iter().map(|Found { workspace }| workspace).collect())
    }

    /// Moves all that the machine has sent.
    pub(crate) async fn carry_out_move(&self, to: &Move) -> Result<()> {
        self.move_machine(to, "1").await.map(drop)
    }

    /// True if any row changed its workspace.
    pub(super) async fn uphold_moves(&self) -> Result<bool> {
        let mut has_moved = false;
        for to in self.moves().await? {
            // What came since is another machine's, which has taken the name.
            let received = "if(host.2 = 0, toUInt64(toUnixTimestamp64Micro(ts)), host.2)";
            has_moved |=
                self.move_machine(&to, &format!("{received} < {}", to.made_micros)).await?;
        }
        Ok(has_moved)
    }

    async fn move_machine(&self, to: &Move, condition: &str) -> Result<bool> {
        if to.workspace != to.to_workspace {
            let (workspace, machines) = (Some(to.workspace.clone()), vec![to.machine.clone()]);
            let selection = Selection { workspace, machines, ..Selection::default() };
            return self.change_workspace(&selection, condition, to).await;
        }
        let its = format!(
            "workspace = {} AND host.3 = {} AND {condition}",
            quote(&to.workspace),
            quote(&to.machine)
        );
        for table in Table::ALL {
            let name = table.name();
            if self.number(format!("SELECT count() AS number FROM {name} WHERE {its}")).await? == 0
            {
                continue;
            }
            if table == Table::Events {
                self.mutate(name, &format!("DELETE WHERE {its} AND {LAST_SEEN}")).await?;
            }
            let host = format!("(host.1, host.2, {})", quote(&to.to_machine));
            self.mutate(name, &format!("UPDATE host = {host} WHERE {its}")).await?;
        }
        Ok(false)
    }

    /// Each row is copied before it is deleted, so an interrupted move can be made again.
    async fn change_workspace(
        &self,
        selection: &Selection,
        condition: &str,
        to: &Move,
    ) -> Result<bool> {
        let mut has_moved = false;
        for table in selection.tables() {
            let mut replaced = format!(
                "{} AS workspace, (least(host.1, 1), toUInt64({}), {}) AS host",
                quote(&to.to_workspace),
                to.made_micros,
                quote(&to.to_machine),
            );
            let (mut chosen, mut copied) = (condition.to_owned(), "1".to_owned());
            match table {
                Table::Requests => {
                    replaced += &format!(
                        ", (t_origin.1, toUInt64({}), t_origin.3, t_origin.4, t_origin.5) AS t_origin",
                        Claim::YIELDING_MICROS
                    );
                }
                Table::Events => {
                    chosen += " AND kind NOT IN ('alert', 'refusal')";
                    copied = format!("NOT {LAST_SEEN}");
                }
                _ => {}
            }
            let (name, rows) = (table.name(), selection.rows_of(table));
            let keys = format!("SELECT key_hash AS number {rows} AND {chosen} ORDER BY f.ts");
            for pieces in having_keys(table, &to.workspace, &self.numbers(keys).await?) {
                let _alone = self.moving.write().await;
                self.execute(format!(
                    "INSERT INTO {name} SELECT * REPLACE ({replaced}) FROM \
                     (SELECT * FROM {name} FINAL WHERE {pieces} AND {copied})"
                ))
                .await?;
                self.mutate(name, &format!("DELETE WHERE {pieces}")).await?;
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// The sessions of the default workspace, unless there is no other.
    pub(crate) async fn default_sessions(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Session {
            id: String,
        }
        if self.workspaces().await?.iter().all(|workspace| workspace.name == DEFAULT_WORKSPACE) {
            return Ok(Vec::new());
        }
        let its = format!("workspace = '{DEFAULT_WORKSPACE}'");
        let sessions = self.rows(format!(
            "SELECT DISTINCT id FROM (SELECT {REQUESTS_SESSION} AS id FROM request_facts WHERE {its} \
             UNION ALL SELECT session_id AS id FROM session_facts WHERE {its}) WHERE id != ''"
        ));
        Ok(sessions.await?.into_iter().map(|Session { id }| id).collect())
    }

    /// What comes without a token goes to the default workspace. If an enrolled machine has sent
    /// one of these `sessions` to another, that is where it belongs. True if any moved.
    pub(crate) async fn move_duplicated_sessions(&self, sessions: &[String]) -> Result<bool> {
        #[derive(Deserialize)]
        struct Claimed {
            session_id: String,
            place: (String, String),
        }
        let mut has_moved = false;
        for sessions in sessions.chunks(SESSIONS_PER_STATEMENT) {
            let claimed = self.rows(format!(
                "SELECT session_id, argMin((toString(workspace), host.3), host) AS place FROM session_facts \
                 WHERE session_id IN ({}) AND workspace != '{DEFAULT_WORKSPACE}' AND host.1 = 0 \
                 GROUP BY session_id",
                quoted(sessions)
            ));
            let mut by_place = BTreeMap::<_, Vec<_>>::new();
            for Claimed { session_id, place } in claimed.await? {
                by_place.entry(place).or_default().push(session_id);
            }
            for ((workspace, machine), sessions) in by_place {
                let to = Move::new((DEFAULT_WORKSPACE, ""), (&workspace, &machine));
                let workspace = Some(DEFAULT_WORKSPACE.to_owned());
                let selection = Selection { workspace, sessions, ..Selection::default() };
                has_moved |= self.change_workspace(&selection, "1", &to).await?;
            }
        }
        Ok(has_moved)
    }
}
