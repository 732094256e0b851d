//! Moves a machine's history to another name or workspace.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use tokenledger_rows::{Encode, Table};

use super::billing::Correction;
use crate::{Store, quote};

/// These rows of `machine_facts` have the machine's name in their keys. Its next upload writes them afresh.
pub(super) const LAST_SEEN: &str = "kind IN ('upload', 'heartbeat')";

#[derive(Debug, Clone, Deserialize)]
pub struct Move {
    pub made_micros: u64,
    pub workspace: String,
    pub machine: String,
    pub to_workspace: String,
    pub to_machine: String,
}

impl Move {
    pub fn new((workspace, machine): (&str, &str), to: (&str, &str)) -> Self {
        Self {
            made_micros: Timestamp::now().as_microsecond().unsigned_abs(),
            workspace: workspace.to_owned(),
            machine: machine.to_owned(),
            to_workspace: to.0.to_owned(),
            to_machine: to.1.to_owned(),
        }
    }

    /// The pieces that name the machine and meet `condition`.
    fn sent(&self, condition: &str) -> String {
        format!(
            "workspace = {} AND host.3 = {} AND {condition}",
            quote(&self.workspace),
            quote(&self.machine)
        )
    }
}

impl Store {
    /// Oldest first. A restore can go back to before a workspace was made; a move to it is void.
    pub async fn moves(&self) -> Result<Vec<Move>> {
        self.rows(
            "SELECT DISTINCT * FROM machine_moves \
             WHERE to_machine != '' AND to_workspace GLOBAL IN (SELECT workspace FROM workspace_settings) \
             ORDER BY made_micros",
        )
        .await
    }

    pub async fn record_move(&self, to: &Move) -> Result<()> {
        let mut row = Vec::new();
        (to.made_micros, &to.workspace, &to.machine, &to.to_workspace, &to.to_machine)
            .encode(&mut row);
        Ok(self.insert("INSERT INTO machine_moves".into(), row.into()).await?)
    }

    /// Forgets the moves into a deleted workspace, and so its machines' names. A move to no name
    /// records that, since copies of the decisions would bring the others back.
    pub async fn end_moves(&self, workspace: &str) -> Result<()> {
        self.record_move(&Move::new((workspace, ""), (workspace, ""))).await?;
        self.forget_ended_moves().await
    }

    async fn forget_ended_moves(&self) -> Result<()> {
        for end in self.rows::<Move>("SELECT * FROM machine_moves WHERE to_machine = ''").await? {
            let ended = format!(
                "to_workspace = {} AND made_micros < {}",
                quote(&end.workspace),
                end.made_micros
            );
            self.delete_any("machine_moves", &ended).await?;
        }
        Ok(())
    }

    pub async fn workspaces_of_machine(&self, name: &str) -> Result<Vec<String>> {
        let each = Table::ALL.map(|table| {
            format!("SELECT workspace FROM {} WHERE host.3 = {}", table.name(), quote(name))
        });
        self.column(format!("SELECT DISTINCT workspace FROM ({})", each.join(" UNION ALL "))).await
    }

    /// Moves all that the machine has sent.
    pub async fn carry_out_move(&self, to: &Move) -> Result<()> {
        self.move_machine(to, "1").await.map(drop)
    }

    /// True if any row changed its workspace.
    pub(super) async fn uphold_moves(&self) -> Result<bool> {
        self.forget_ended_moves().await?;
        let mut has_moved = false;
        for to in self.moves().await? {
            // What came since is another machine's, which has taken the name.
            let received = "if(host.2 = 0, toUInt64(toUnixTimestamp64Micro(ts)), host.2)";
            let earlier = format!("{received} < {}", to.made_micros);
            if self.count_pieces(&to.sent(&earlier)).await? > 0 {
                has_moved |= self.move_machine(&to, &earlier).await?;
            }
        }
        Ok(has_moved)
    }

    async fn move_machine(&self, to: &Move, condition: &str) -> Result<bool> {
        if to.workspace != to.to_workspace {
            return self.change_machines_workspace(to, condition).await;
        }
        let corrections = self.corrections().await?.into_iter();
        for correction in
            corrections.filter(|it| (&it.workspace, &it.machine) == (&to.workspace, &to.machine))
        {
            self.correct(&Correction { machine: to.to_machine.clone(), ..correction }).await?;
        }
        let its = to.sent(condition);
        for table in Table::ALL {
            let name = table.name();
            if table == Table::Machines {
                self.delete_any(name, &format!("{its} AND {LAST_SEEN}")).await?;
            }
            if self.count(name, &its).await? > 0 {
                let host = format!("(host.1, host.2, {})", quote(&to.to_machine));
                self.change_facts(table, &format!("UPDATE host = {host}"), &its).await?;
            }
        }
        Ok(false)
    }
}
