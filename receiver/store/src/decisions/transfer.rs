//! Takes rows from one workspace to another: a machine's, or those of sessions that it has claimed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;
use tokenledger_rows::{DeletedKeys, Precedence, Table};

use super::deletions::standing_keys;
use super::moves::{LAST_SEEN, Move};
use super::selection::Selection;
use super::{KEYS_PER_STATEMENT, having_keys};
use crate::{DEFAULT_WORKSPACE, Store, quote, quoted};

/// Each is in a statement twice.
const SESSIONS_PER_STATEMENT: usize = 400;

/// A workspace, and a machine in it.
pub(crate) type Claimant = (String, String);

impl Store {
    pub(super) async fn change_machines_workspace(
        &self,
        to: &Move,
        condition: &str,
    ) -> Result<bool> {
        let (workspace, machine) = (quote(&to.workspace), quote(&to.machine));
        let sessions = self.column::<u64>(format!(
            "SELECT xxh3(session_id) AS number FROM merged_sessions \
             WHERE workspace = {workspace} AND machine = {machine} AND machine != '' LIMIT {}",
            KEYS_PER_STATEMENT * 9 / 10
        ));
        let sessions = String::from_iter(sessions.await?.iter().map(|hash| format!(",{hash}")));
        let is_plain = |session: &str| {
            format!("if(host.1 = 0, host.3 = {machine}, xxh3({session}) IN (0{sessions}))")
        };
        let (workspace, machines) = (Some(to.workspace.clone()), vec![to.machine.clone()]);
        self.transfer(
            &Selection { workspace, machines, ..Selection::default() },
            condition,
            is_plain,
            to,
        )
        .await
    }

    /// Moves the selected rows that meet `condition`. `is_plain`, given a table's column of
    /// sessions, is met by the pieces that are selected whatever the rest of their rows say. Those
    /// go in one statement, after the few others have gone key by key.
    async fn transfer(
        &self,
        selection: &Selection,
        condition: &str,
        is_plain: impl Fn(&str) -> String,
        to: &Move,
    ) -> Result<bool> {
        let (from, mut has_moved) = (format!("workspace = {}", quote(&to.workspace)), false);
        for table in selection.tables() {
            let chosen = match table {
                // These tell of the workspace that they are in.
                Table::Alerts => continue,
                Table::Machines => format!("{condition} AND kind != 'refusal'"),
                _ => condition.to_owned(),
            };
            let (name, plain) =
                (table.name(), format!("({} AND {chosen})", is_plain(table.session())));
            let others = self.column(format!(
                "SELECT key_hash AS number {} AND {chosen} AND key_hash GLOBAL IN \
                 (SELECT {} FROM {name} WHERE {from} AND NOT {plain}) ORDER BY f.ts",
                selection.rows_of(table),
                table.key_hash(),
            ));
            let mut steps = Vec::from_iter(having_keys(table, &to.workspace, &others.await?));
            let plain = format!("{from} AND {plain}");
            if self.count(name, &plain).await? > 0 {
                steps.push(plain);
            }
            for pieces in steps {
                self.move_pieces(table, &pieces, to).await?;
                has_moved = true;
            }
        }
        Ok(has_moved)
    }

    /// They are copied before they are deleted, so an interrupted move can be made again.
    async fn move_pieces(&self, table: Table, pieces: &str, to: &Move) -> Result<()> {
        let (name, Move { made_micros, to_workspace, to_machine, .. }) = (table.name(), to);
        let mut replaced = format!(
            "{} AS workspace, (least(host.1, 1), toUInt64({made_micros}), {}) AS host",
            quote(to_workspace),
            quote(to_machine),
        );
        let mut copied = format!(
            "{} GLOBAL NOT IN (SELECT key FROM ({}) WHERE until = {})",
            table.key_hash(),
            standing_keys(to_workspace),
            DeletedKeys::FOR_GOOD
        );
        match table {
            Table::Requests => {
                let yielding = Precedence::YIELDING_MICROS;
                replaced += &format!(
                    ", (t_origin.1, toUInt64({yielding}), t_origin.3, t_origin.4, t_origin.5) AS t_origin"
                );
            }
            Table::Sessions => {
                replaced += ", (checkout.1, false, checkout.3, checkout.4, checkout.5, checkout.6, checkout.7) AS checkout";
                // Each workspace has its own hashes of addresses.
                replaced += ", mapFilter((pair, received) -> 0, people) AS people";
            }
            Table::Machines => copied += &format!(" AND NOT {LAST_SEEN}"),
            _ => {}
        }
        let _alone = self.workspace_lock(&to.workspace).write_owned().await;
        self.execute(format!(
            "INSERT INTO {name} SELECT * REPLACE ({replaced}) FROM \
             (SELECT * FROM {name} FINAL WHERE {pieces} AND {copied})"
        ))
        .await?;
        self.change_facts(table, "DELETE", pieces).await
    }

    /// The sessions of the default workspace, unless there is no other.
    pub(crate) async fn default_sessions(&self) -> Result<Vec<String>> {
        if self.workspaces().await?.iter().all(|workspace| workspace.name == DEFAULT_WORKSPACE) {
            return Ok(Vec::new());
        }
        let (its, session) =
            (format!("workspace = '{DEFAULT_WORKSPACE}'"), Table::Requests.session());
        self.column(format!(
            "SELECT DISTINCT id FROM (SELECT {session} AS id FROM request_facts WHERE {its} \
             UNION ALL SELECT session_id AS id FROM session_facts WHERE {its}) WHERE id != ''"
        ))
        .await
    }

    /// Those of `sessions` whose transcripts a machine has sent to a workspace other than the
    /// default one. The sessions of machines that are `enrolled` in the default one are their own.
    pub(crate) async fn claimed_sessions(
        &self,
        sessions: &[String],
        enrolled: &[String],
    ) -> Result<BTreeMap<Claimant, Vec<String>>> {
        #[derive(Deserialize)]
        struct Claimed {
            session_id: String,
            claimant: Claimant,
        }
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for sessions in sessions.chunks(SESSIONS_PER_STATEMENT) {
            let claimed = self.rows(format!(
                "WITH workspace != '{DEFAULT_WORKSPACE}' AND host.1 = 0 AS is_claim \
                 SELECT session_id, argMinIf((toString(workspace), host.3), host, is_claim) AS claimant \
                 FROM session_facts WHERE session_id IN ({}) GROUP BY session_id \
                 HAVING max(is_claim) AND NOT max(workspace = '{DEFAULT_WORKSPACE}' AND has([{}], host.3))",
                quoted(sessions),
                quoted(enrolled),
            ));
            for Claimed { session_id, claimant } in claimed.await? {
                claims.entry(claimant).or_default().push(session_id);
            }
        }
        Ok(claims)
    }

    /// Moves what came without a token of those `sessions` that are claimed, and returns the others.
    pub(crate) async fn move_claimed_sessions(
        &self,
        sessions: Vec<String>,
        enrolled: &[String],
    ) -> Result<Vec<String>> {
        let mut unclaimed = BTreeSet::from_iter(sessions.iter().cloned());
        for ((workspace, machine), claimed) in self.claimed_sessions(&sessions, enrolled).await? {
            self.move_if_same_machine(&claimed, (&workspace, &machine), enrolled).await?;
            self.move_sessions(&claimed, (&workspace, &machine), enrolled).await?;
            claimed.iter().for_each(|session| _ = unclaimed.remove(session));
        }
        Ok(Vec::from_iter(unclaimed))
    }

    /// Gives a machine what came of `sessions` without a token.
    pub(super) async fn move_sessions(
        &self,
        sessions: &[String],
        to: (&str, &str),
        enrolled: &[String],
    ) -> Result<()> {
        let without_token = format!("NOT has([{}], host.3)", quoted(enrolled));
        let to = Move::new((DEFAULT_WORKSPACE, ""), to);
        for sessions in sessions.chunks(SESSIONS_PER_STATEMENT) {
            let is_plain = |session: &str| format!("{session} IN ({})", quoted(sessions));
            let (workspace, sessions) = (Some(DEFAULT_WORKSPACE.to_owned()), sessions.to_vec());
            let selection = Selection { workspace, sessions, ..Selection::default() };
            self.transfer(&selection, &without_token, is_plain, &to).await?;
        }
        Ok(())
    }

    /// A name in the default workspace under which no exporter has checked in is the claimant's own,
    /// if it is the claimant's name and has one of its sessions. All its history then follows.
    async fn move_if_same_machine(
        &self,
        claimed: &[String],
        to: (&str, &str),
        enrolled: &[String],
    ) -> Result<()> {
        let (its, name) = (format!("workspace = '{DEFAULT_WORKSPACE}'"), quote(to.1));
        let shared = format!(
            "SELECT count() AS number FROM session_facts WHERE {its} AND host.3 = {name} AND session_id IN ({}) \
             AND (SELECT count() FROM machine_check_ins WHERE {its} AND machine = {name}) = 0",
            quoted(claimed.iter().take(SESSIONS_PER_STATEMENT))
        );
        if !enrolled.iter().any(|other| other == to.1) && self.number(shared).await? > 0 {
            let to = Move::new((DEFAULT_WORKSPACE, to.1), to);
            self.record_move(&to).await?;
            self.carry_out_move(&to).await?;
        }
        Ok(())
    }

    /// Moves the notes, runs and hits that came without a token and that another workspace has
    /// too. They need not have a session to be claimed by. True if the default one has any left.
    pub(crate) async fn move_duplicated_events(&self, enrolled: &[String]) -> Result<bool> {
        #[derive(Deserialize)]
        struct Duplicates {
            claimant: Claimant,
            keys: Vec<u64>,
        }
        let tokenless = format!(
            "workspace = '{DEFAULT_WORKSPACE}' AND NOT has([{}], host.3)",
            quoted(enrolled)
        );
        let mut has_any_left = false;
        for (table, kind) in
            [(Table::Limits, "kind = 'limit_hit'"), (Table::Notes, "1"), (Table::Runs, "1")]
        {
            let (name, key, defaults) =
                (table.name(), table.key_hash(), format!("{kind} AND {tokenless}"));
            let found = self.rows(format!(
                "SELECT (toString(workspace), host.3) AS claimant, groupUniqArray({key}) AS keys FROM {name} \
                 WHERE {kind} AND workspace != '{DEFAULT_WORKSPACE}' AND host.3 != '' \
                 AND {key} GLOBAL IN (SELECT {key} FROM {name} WHERE {defaults}) GROUP BY claimant"
            ));
            for Duplicates { claimant: (workspace, machine), keys } in found.await? {
                let to = Move::new((DEFAULT_WORKSPACE, ""), (&workspace, &machine));
                for pieces in having_keys(table, DEFAULT_WORKSPACE, &keys) {
                    self.move_pieces(table, &pieces, &to).await?;
                }
            }
            has_any_left |= self.count(name, &defaults).await? > 0;
        }
        Ok(has_any_left)
    }

    /// Both of the above for the whole of the default workspace, as after a restore.
    pub async fn move_all_claimed_sessions(&self, enrolled: &[String]) -> Result<()> {
        self.move_claimed_sessions(self.default_sessions().await?, enrolled).await?;
        self.move_duplicated_events(enrolled).await.map(drop)
    }
}
