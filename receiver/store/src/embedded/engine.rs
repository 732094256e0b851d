//! The engine, running on one folder.

use std::fs;
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::layout::Layout;
use crate::engine::{Connection, Library};
use crate::{DATABASE, Query, StoreError, columnar};

/// From this size an insert's cost is in its rows, and it is worth a query to make them cheaper.
const BULK_BYTES: usize = 256 << 10;

/// A process can have one at a time.
pub(super) struct Engine {
    library: &'static Library,
    arguments: Vec<String>,
    idle: Pool,
    /// Read-only connections for the gate, which only parses on them.
    pub(super) inspectors: Pool,
    /// Closing the last connection stops the engine, so one stays open. Fields drop in order.
    _anchor: Mutex<Connection>,
}

#[derive(Default)]
pub(super) struct Pool(Mutex<Vec<Connection>>);

impl Pool {
    pub(super) fn with<T>(
        &self,
        connect: impl FnOnce() -> Result<Connection, StoreError>,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let idle = self.0.lock().expect("no panic while locked").pop();
        let mut connection = idle.map_or_else(connect, Ok)?;
        // After a failure the connection's state is unknown, so it is not used again.
        let output = work(&mut connection)?;
        self.0.lock().expect("no panic while locked").push(connection);
        Ok(output)
    }
}

/// Writes the engine's settings, and gives its arguments.
fn configure(Layout { folder, data }: &Layout) -> Result<Vec<String>> {
    let path = folder.to_str().context("the engine needs a path that is valid Unicode")?;
    let path_as_xml = path.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    for (name, text) in [
        ("config.xml", include_str!("../../engine-config/config.xml")),
        ("users.xml", include_str!("../../engine-config/users.xml")),
    ] {
        let text = text.replace("{{FOLDER}}", &path_as_xml);
        // Left alone when current, so that a full disk does not stop the ledger from being read.
        if fs::read(folder.join(name)).ok().as_deref() != Some(text.as_bytes()) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok(vec![format!("--path={}", data.display()), format!("--config-file={path}/config.xml")])
}

impl Engine {
    /// The layout's paths must be absolute: with a relative one every synced insert fails.
    pub(super) fn start(library: &'static Library, layout: &Layout) -> Result<Self> {
        let arguments = configure(layout).context("cannot write the engine's settings")?;
        let mut anchor =
            library.start(&arguments).context("the ClickHouse engine could not start")?;
        anchor
            .query(&format!("CREATE DATABASE IF NOT EXISTS {DATABASE}"), "Null", &[])
            .map_err(StoreError::from_message)?;
        let (idle, inspectors) = Default::default();
        Ok(Self { library, arguments, idle, inspectors, _anchor: Mutex::new(anchor) })
    }

    pub(super) fn query(&self, query: &Query) -> Result<Vec<u8>, StoreError> {
        self.with_connection(|idle| idle.query(&query.sql, &query.format, &query.parameters))
    }

    pub(super) fn insert(
        &self,
        statement: &str,
        format: &str,
        rows: &[u8],
    ) -> Result<(), StoreError> {
        self.with_connection(|connection| insert(connection, statement, format, rows))
    }

    pub(super) fn connect(&self) -> Result<Connection, StoreError> {
        let mut connection = self
            .library
            .connect(&self.arguments)
            .ok_or_else(|| StoreError::Unavailable("the engine refused a connection".into()))?;
        connection
            .query(&format!("USE {DATABASE}"), "Null", &[])
            .map_err(StoreError::from_message)?;
        Ok(connection)
    }

    pub(super) fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, String>,
    ) -> Result<T, StoreError> {
        self.idle.with(|| self.connect(), |idle| work(idle).map_err(StoreError::from_message))
    }
}

fn insert(
    connection: &mut Connection,
    statement: &str,
    format: &str,
    rows: &[u8],
) -> Result<(), String> {
    if format == crate::ROW_BINARY
        && rows.len() >= BULK_BYTES
        && let Some(block) = columnar::transpose(&columns_of(connection, statement)?, rows)
    {
        // Merging the rows among themselves would take longer than all the rest. Reads and later
        // merges do it anyway.
        let statement = format!("{statement} SETTINGS optimize_on_insert = 0");
        return connection.insert(&statement, "Native", &block);
    }
    connection.insert(statement, format, rows)
}

/// The names and types that `INSERT INTO t` or `INSERT INTO t (columns)` takes.
fn columns_of(connection: &mut Connection, insert: &str) -> Result<Vec<(String, String)>, String> {
    let target = insert.trim_start_matches("INSERT INTO ").trim_end_matches(')');
    let (table, names) = target.split_once('(').unwrap_or((target, "*"));
    let header = format!("SELECT {names} FROM {table} LIMIT 0");
    let header = connection.query(&header, "TabSeparatedRawWithNamesAndTypes", &[])?;
    let header = String::from_utf8_lossy(&header);
    let (names, kinds) = header.trim_end().split_once('\n').unwrap_or_default();
    Ok(names.split('\t').map(String::from).zip(kinds.split('\t').map(String::from)).collect())
}
