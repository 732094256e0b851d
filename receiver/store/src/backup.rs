//! Copies a ledger's rows to a file, from a file, or to another store.
//!
//! Every table merges by set union, so a copy needs no snapshot, adds to whatever is there
//! already, and can be made twice.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use serde::Deserialize;

use super::archive::{ArchiveReader, ArchiveWriter, Insert};
use super::decisions::import::Import;
use super::resolve::DERIVED_TABLES;
use super::{JSON_ROWS, Query, Store, json_rows, schema};

/// Bounds the memory that a copy takes, and keeps each piece within a reader's limits.
const PIECE_ROWS: usize = 15_000;
/// Without its receipts, a copy has exporters send whatever it may lack.
const NOT_COPIED: [&str; 3] = ["schema_history", "upload_receipts", "confirmed_time"];

/// Writes `access`, and every row that was stored when it began. `read` needs only a reader's rights.
pub async fn back_up(
    read: impl AsyncFn(Query) -> Result<Vec<u8>>,
    access: &[u8],
    output: impl Write,
) -> Result<()> {
    let mut writer = ArchiveWriter::new(output, access)?;
    each_piece(read, async |piece| Ok(writer.add(&piece)?)).await?;
    writer.finish()?;
    Ok(())
}

/// A file that has been recognised as a backup, or as a file of the spool.
pub struct Backup<R: Read>(ArchiveReader<R>);

impl<R: Read> Backup<R> {
    pub fn open(input: R) -> Result<Self> {
        ArchiveReader::new(input).map(Self)
    }

    /// What was given to [`back_up`].
    pub fn access(&self) -> &[u8] {
        &self.0.access
    }

    pub(super) fn next_insert(&mut self) -> Result<Option<Insert>> {
        self.0.next()
    }
}

impl Store {
    /// Of a damaged file, stores what comes before the damage and then fails.
    pub async fn restore(&self, backup: &mut Backup<impl Read>) -> Result<()> {
        let mut import = Import::begin(self).await?;
        while let Some(insert) = backup.next_insert()? {
            import.take(insert).await?;
        }
        import.finish().await
    }

    pub async fn copy_to(&self, target: &Self) -> Result<()> {
        let (read, mut import) =
            (async |query| Ok(self.backend.query(query).await?), Import::begin(target).await?);
        each_piece(read, async |insert| import.take(insert).await).await?;
        import.finish().await
    }
}

/// Walks each table in ranges of its sorting key, which merges and inserts do not disturb.
async fn each_piece(
    read: impl AsyncFn(Query) -> Result<Vec<u8>>,
    mut take: impl AsyncFnMut(Insert) -> Result<()>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Column {
        table: String,
        name: String,
    }

    let columns = "SELECT table, name FROM system.columns WHERE database = currentDatabase() \
        AND default_kind IN ('', 'DEFAULT') ORDER BY table, position";
    let columns: Vec<Column> = json_rows(&read(Query::new(columns).format(JSON_ROWS)).await?)?;
    let history = columns.iter().find(|column| column.table == "schema_history");
    history.context("there is no ledger in this database, or this user may not read its tables")?;

    for table in schema::tables()
        .filter(|table| !NOT_COPIED.iter().chain(&DERIVED_TABLES).any(|name| name == table))
    {
        let its = columns.iter().filter(|column| column.table == table);
        let names = its.map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
        if names.is_empty() {
            // A later migration dropped it, or the server is being backed up before its upgrade.
            continue;
        }
        for range in ranges_of(&read, &table, PIECE_ROWS).await? {
            let piece = format!("SELECT {names} FROM {table} WHERE {range}");
            let rows = read(Query::new(piece).format("RowBinary")).await?;
            if !rows.is_empty() {
                let statement = format!("INSERT INTO {table} ({names})");
                take(Insert { statement, rows: rows.into() }).await?;
            }
        }
    }
    Ok(())
}

/// Conditions that divide one of our tables into ranges of about `rows` rows.
pub async fn ranges_of(
    read: impl AsyncFn(Query) -> Result<Vec<u8>>,
    table: &str,
    rows: usize,
) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Table {
        sorting_key: String,
    }
    #[derive(Deserialize)]
    struct Boundary {
        literals: Vec<String>,
    }

    // On a cluster, only the local table has a key.
    let describe = Query::new(
        "SELECT sorting_key FROM system.tables WHERE database = currentDatabase() \
         AND name IN ({table:String}, {table:String} || '_local') AND sorting_key != ''",
    );
    let found = json_rows(&read(describe.bind("table", table).format(JSON_ROWS)).await?)?.pop();
    let Table { sorting_key: key } =
        found.with_context(|| format!("cannot see the table {table}"))?;
    let sorting_key = &elements(&key);
    let places = 1..=sorting_key.len();
    let literals = places.map(|place| format!("formatRowNoNewline('Values', boundary.{place})"));
    let literals = literals.collect::<Vec<_>>().join(", ");
    let (mut ranges, mut remaining) = (Vec::new(), Some("1".to_owned()));
    while let Some(start) = remaining {
        let boundary = Query::new(format!(
            "SELECT [{literals}] AS literals FROM (SELECT tuple({key}) AS boundary FROM {table} \
             WHERE {start} ORDER BY {key} LIMIT 1 OFFSET {rows})"
        ));
        let boundary: Vec<Boundary> = json_rows(&read(boundary.format(JSON_ROWS)).await?)?;
        remaining = boundary.first().map(|boundary| after(sorting_key, &boundary.literals));
        ranges.push(format!("{start} AND NOT {}", remaining.as_deref().unwrap_or("0")));
    }
    Ok(ranges)
}

/// `key > literals`, spelt out part by part so that the index can use it.
fn after(key: &[&str], literals: &[String]) -> String {
    key.iter().zip(literals).rfold("0".to_owned(), |later_parts, (part, literal)| {
        format!("({part} > {literal} OR ({part} = {literal} AND {later_parts}))")
    })
}

/// The expressions of a key, which may have commas of their own.
fn elements(key: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    key.split(is_separator).map(str::trim).collect()
}
