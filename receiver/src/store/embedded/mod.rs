//! The store on the engine inside this process.

mod reading;

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

use super::{Answer, Backend, DATABASE, Query, StoreError, columnar};
use crate::engine::{Connection, Library};

/// From this size an insert's cost is in its rows, and it is worth a query to make them cheaper.
const BULK_BYTES: usize = 256 << 10;

pub struct Embedded(Arc<Engine>);

struct Engine {
    library: &'static Library,
    arguments: Vec<String>,
    idle: Pool,
    /// Read-only connections for the gate, which only parses on them.
    inspectors: Pool,
    /// Closing the last connection stops the engine, so one stays open. Fields drop in order.
    _anchor: Mutex<Connection>,
    _lock: fs::File,
}

#[derive(Default)]
struct Pool(Mutex<Vec<Connection>>);

impl Pool {
    fn with<T>(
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

impl Embedded {
    /// Starts the engine at `library` on `folder`, waiting while another process has it open.
    /// A process can have one folder open at a time.
    pub fn open(library: &Path, folder: &Path) -> Result<Self> {
        let (lock, arguments) =
            prepare(folder).with_context(|| format!("cannot open {}", folder.display()))?;
        let library = Library::load(library)?;
        let mut anchor = library.connect(&arguments).with_context(|| {
            format!("the ClickHouse engine could not start on {}", folder.display())
        })?;
        anchor
            .query(&format!("CREATE DATABASE IF NOT EXISTS {DATABASE}"), "Null", &[])
            .map_err(StoreError::ClickHouse)?;
        let engine = Engine {
            library,
            arguments,
            idle: Pool::default(),
            inspectors: Pool::default(),
            _anchor: Mutex::new(anchor),
            _lock: lock,
        };
        Ok(Self(Arc::new(engine)))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Engine) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let engine = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || work(&engine))
            .await
            .map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

fn prepare(folder: &Path) -> Result<(fs::File, Vec<String>)> {
    fs::create_dir_all(folder)?;
    // With a relative path every synced insert fails.
    let folder = folder.canonicalize()?;
    let lock = fs::File::create(folder.join("lock"))?;
    lock.lock()?;
    let path = folder.to_str().context("the engine needs a path that is valid Unicode")?;
    let path_as_xml = path.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    for (name, text) in [
        ("config.xml", include_str!("../../../engine-config/config.xml")),
        ("users.xml", include_str!("../../../engine-config/users.xml")),
    ] {
        let text = text.replace("{{FOLDER}}", &path_as_xml);
        // Left alone when current, so that a full disk does not stop the ledger from being read.
        if fs::read(folder.join(name)).ok().as_deref() != Some(text.as_bytes()) {
            fs::write(folder.join(name), text)?;
        }
    }
    Ok((
        lock,
        vec![format!("--path={path}/clickhouse"), format!("--config-file={path}/config.xml")],
    ))
}

impl Engine {
    fn connect(&self) -> Result<Connection, StoreError> {
        let mut connection = self
            .library
            .connect(&self.arguments)
            .ok_or_else(|| StoreError::Unavailable("the engine refused a connection".into()))?;
        connection
            .query(&format!("USE {DATABASE}"), "Null", &[])
            .map_err(StoreError::ClickHouse)?;
        Ok(connection)
    }

    fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, String>,
    ) -> Result<T, StoreError> {
        self.idle.with(|| self.connect(), |idle| work(idle).map_err(StoreError::ClickHouse))
    }
}

fn insert(connection: &mut Connection, statement: &str, rows: &[u8]) -> Result<(), String> {
    if rows.len() >= BULK_BYTES
        && let Some(block) = columnar::transpose(&columns_of(connection, statement)?, rows)
    {
        // Merging the rows among themselves would take longer than all the rest. Reads and later
        // merges do it anyway.
        let statement = format!("{statement} SETTINGS optimize_on_insert = 0");
        return connection.insert(&statement, "Native", &block);
    }
    connection.insert(statement, "RowBinary", rows)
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

#[async_trait]
impl Backend for Embedded {
    async fn query(&self, query: Query) -> Result<Vec<u8>, StoreError> {
        self.blocking(move |engine| {
            engine.with_connection(|connection| {
                connection.query(&query.sql, &query.format, &query.parameters)
            })
        })
        .await
    }

    async fn read(&self, query: Query) -> Result<Answer, StoreError> {
        self.blocking(move |engine| engine.read(&query)).await
    }

    async fn insert(&self, statement: String, rows: Bytes) -> Result<(), StoreError> {
        self.blocking(move |engine| {
            engine.with_connection(|connection| insert(connection, &statement, &rows))
        })
        .await
    }
}
