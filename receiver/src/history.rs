//! The history that a machine's own ledger holds, on its way to the ledger that it logs in to.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokenledger_access::api::DeletionPiece;
use tokenledger_access::key_hash;
use tokenledger_ingest::normalise::Policy;
use tokenledger_ingest::normalise::stored_rows::{self, Output};
use tokenledger_proto::Names;
use tokenledger_rows::{RowOrigin, Table};
use tokenledger_store::backup::ranges_of;
use tokenledger_store::decisions::check_ins::Place;
use tokenledger_store::decisions::deletions::{Deletion, STANDING};
use tokenledger_store::decisions::moves::Move;
use tokenledger_store::decisions::selection::with_machines;
use tokenledger_store::{DEFAULT_WORKSPACE, JSON_ROWS, Query, json_rows, quote, quoted};

/// POST a piece to `ROUTE/NAME`, in gzip and with a machine's token, and get an [`Intake`].
pub const ROUTE: &str = "/access/v1/history";
/// The name of the pieces that hold a [`DeletionPiece`]. The others are named after their tables.
pub(crate) const DELETIONS: &str = "deletions";
/// Of some 5 MB, well within what a receiver takes.
const PIECE_ROWS: usize = 5000;
const PIECE_KEYS: usize = 100_000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Intake {
    pub stored: u64,
    pub rejected: u64,
    pub reasons: String,
}

/// Which of a ledger's rows are its own machine's, and in what form they may leave it.
pub struct OwnRows<'a> {
    /// See [`tokenledger_proto::MachineId::key_for`].
    pub machine_key: String,
    /// The names of other machines' tokens in the default workspace. All else there came from here.
    pub others: Vec<String>,
    pub since_ms: i64,
    /// If given, the sessions of any other Claude account stay behind.
    pub accounts: Option<Vec<String>>,
    /// What came from these coding agents' files stays behind.
    pub withheld_agents: Vec<String>,
    pub names: &'a Names,
    pub titles: bool,
}

/// The ledger's id, if it has one yet, and the time of its newest row.
pub async fn extent(read: impl AsyncFn(Query) -> Result<Vec<u8>>) -> Result<(String, i64)> {
    #[derive(Deserialize)]
    struct Extent {
        id: String,
        newest_ms: i64,
    }
    let newest =
        Table::ALL.map(|table| format!("(SELECT max(ts) FROM {})", table.name())).join(", ");
    let query = Query::new(format!(
        "SELECT argMin(mark, (number, mark)) AS id, \
         toUnixTimestamp64Milli(least(now64(3), greatest({newest}))) AS newest_ms FROM ledger_marks"
    ));
    let found: Option<Extent> = rows(read, query).await?.pop();
    Ok(found.map(|found| (found.id, found.newest_ms)).unwrap_or_default())
}

/// All the Claude accounts that the ledger has seen.
pub async fn accounts(read: impl AsyncFn(Query) -> Result<Vec<u8>>) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Account {
        id: String,
    }
    let all = rows(
        read,
        format!(
            "SELECT DISTINCT arrayJoin({}) AS id FROM session_facts",
            claudes("mapKeys(accounts)")
        ),
    );
    Ok(all.await?.into_iter().map(|Account { id }| id).collect())
}

/// The name and body of a piece with no rows, which only asks whether the sender is admitted.
pub fn empty_piece() -> Result<(&'static str, Vec<u8>)> {
    Ok((Table::Sessions.name(), gzip(&[])?))
}

async fn rows<T: DeserializeOwned>(
    read: impl AsyncFn(Query) -> Result<Vec<u8>>,
    query: impl Into<Query>,
) -> Result<Vec<T>> {
    Ok(json_rows(&read(query.into().format(JSON_ROWS)).await?)?)
}

impl OwnRows<'_> {
    async fn places(&self, read: impl AsyncFn(Query) -> Result<Vec<u8>>) -> Result<Vec<Place>> {
        rows(read, Place::query(&key_hash(&self.machine_key))).await
    }

    /// Gives `send` the name and body of each piece of what was deleted, so that it stays so.
    pub async fn send_deletions(
        &self,
        read: impl AsyncFn(Query) -> Result<Vec<u8>>,
        mut send: impl AsyncFnMut(&'static str, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Key {
            key: u64,
            until_ms: i64,
        }

        let places = self.places(&read).await?;
        let workspaces = BTreeSet::from_iter(
            places.iter().map(|place| &*place.workspace).chain([DEFAULT_WORKSPACE]),
        );
        for deletion in rows::<Deletion>(&read, STANDING).await? {
            let (id, workspace) = (quote(&deletion.id), quote(&deletion.workspace));
            let (mut from, mut is_last) = (0, !workspaces.contains(&*deletion.workspace));
            while !is_last {
                let keys: Vec<Key> = rows(&read, format!(
                    "SELECT key, until_ms FROM deleted_keys FINAL WHERE workspace = {workspace} \
                     AND id = {id} AND key >= {from} ORDER BY key LIMIT {PIECE_KEYS}"
                )).await?;
                (from, is_last) = (keys.last().map_or(0, |last| last.key), keys.len() < PIECE_KEYS);
                let keys = keys.into_iter().map(|Key { key, until_ms }| (key, until_ms)).collect();
                let piece = DeletionPiece { deletion: deletion.clone(), keys, is_last };
                send(DELETIONS, gzip(&serde_json::to_vec(&piece)?)?).await?;
            }
        }
        Ok(())
    }

    /// Gives `send` the name and body of each piece of the rows.
    pub async fn send_rows(
        &self,
        read: impl AsyncFn(Query) -> Result<Vec<u8>>,
        mut send: impl AsyncFnMut(&'static str, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let places = self.places(&read).await?;
        let renames = format!(
            "SELECT * FROM machine_moves WHERE workspace = '{DEFAULT_WORKSPACE}' AND to_workspace = workspace ORDER BY made_micros"
        );
        let mut others = self.others.clone();
        for to in rows::<Move>(&read, renames).await? {
            if others.contains(&to.machine) {
                others.push(to.to_machine);
            }
        }
        let policy = Policy {
            rules: Arc::default(),
            names: self.names.clone(),
            use_host_name: false,
            is_relay: false,
            team: None,
        };
        let nobody = RowOrigin { workspace: "", machine: "", received_micros: 0, is_copy: false };
        for table in Table::ALL.into_iter().filter(|table| *table != Table::Alerts) {
            for range in ranges_of(&read, table.name(), PIECE_ROWS).await? {
                let (from, machine) = with_machines(table, &range);
                let mut own = format!(
                    "f.workspace = '{DEFAULT_WORKSPACE}' AND NOT has([{}], {machine})",
                    quoted(&others)
                );
                for Place { workspace, machine: name, .. } in &places {
                    own += &format!(
                        " OR f.workspace = {} AND {machine} = {}",
                        quote(workspace),
                        quote(name)
                    );
                }
                let mut wanted =
                    format!("({own}) AND toUnixTimestamp64Milli(f.ts) >= {}", self.since_ms);
                wanted += &without_agents(table, &quoted(&self.withheld_agents));
                if let Some(accounts) = &self.accounts {
                    wanted += &of_accounts(table, &quoted(accounts));
                }
                if table == Table::SessionEvents && !self.titles {
                    wanted += " AND f.kind != 'session_title'";
                }
                let columns = stored_rows::select_list(table);
                let select = Query::new(format!("SELECT {columns} {from} WHERE {wanted}"));
                let rows = read(select.format(JSON_ROWS)).await?;
                let mut checked = Vec::new();
                stored_rows::take(table, &rows, (&policy, nobody), Output::Lines(&mut checked))?;
                if !checked.is_empty() {
                    send(table.name(), gzip(&checked)?).await?;
                }
            }
        }
        Ok(())
    }
}

/// Those of an array of stored `ids` that are Claude accounts.
fn claudes(ids: &str) -> String {
    format!("arrayFilter(it -> startsWith(it, 'a-'), {ids})")
}

/// More conditions, which leave out what is any other Claude account's.
fn of_accounts(table: Table, listed: &str) -> String {
    let session = table.session();
    let are_listed = |ids| format!("hasAll([{listed}], {})", claudes(ids));
    let own = match table {
        Table::Requests => are_listed("[toString(f.o_account)]"),
        Table::Limits => are_listed("[toString(f.account)]"),
        Table::Sessions => are_listed("mapKeys(f.accounts)"),
        _ => "1".into(),
    };
    format!(
        " AND {own} AND {session} NOT IN (SELECT session_id FROM session_facts \
         WHERE session_id != '' AND NOT {})",
        are_listed("mapKeys(accounts)")
    )
}

fn without_agents(table: Table, listed: &str) -> String {
    match table {
        Table::Machines => format!(" AND NOT has([{listed}], splitByChar(':', f.record_type)[1])"),
        _ => format!(
            " AND {} NOT IN (SELECT session_id FROM session_facts WHERE has([{listed}], toString(sender)))",
            table.session()
        ),
    }
}

fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes)?;
    encoder.finish()
}
