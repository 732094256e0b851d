//! The store on the engine inside this process.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;

use super::{Answer, Backend, DATABASE, Query, StoreError, gate, reader_settings};
use crate::engine::{Connection, Library};

pub struct Embedded(Arc<Engine>);

struct Engine {
    library: &'static Library,
    arguments: Vec<String>,
    idle: Mutex<Vec<Connection>>,
    /// Closing the last connection stops the engine, so one stays open. Fields drop in order.
    _anchor: Mutex<Connection>,
    _lock: fs::File,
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
            idle: Mutex::default(),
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
        ("config.xml", include_str!("../../engine-config/config.xml")),
        ("users.xml", include_str!("../../engine-config/users.xml")),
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

    /// A fresh connection, so that nothing carries over from one reader to the next.
    fn connect_reader(&self, settings: &[(String, String)]) -> Result<Connection, StoreError> {
        let mut connection = self.connect()?;
        connection
            .query(&reader_settings::confinement(settings)?, "Null", &[])
            .map_err(StoreError::ClickHouse)?;
        Ok(connection)
    }

    fn with_connection<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, String>,
    ) -> Result<T, StoreError> {
        let idle = self.idle.lock().expect("no panic while locked").pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        // After a failure the connection's state is unknown, so it is not used again.
        let output = work(&mut connection).map_err(StoreError::ClickHouse)?;
        self.idle.lock().expect("no panic while locked").push(connection);
        Ok(output)
    }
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
        self.blocking(move |engine| {
            let format = gate::admit(&mut engine.connect_reader(&[])?, &query)?;
            let body = engine
                .connect_reader(&query.settings)?
                .query(&query.sql, &format, &query.parameters)
                .map_err(StoreError::ClickHouse)?;
            Ok(Answer { format, body })
        })
        .await
    }

    async fn insert(&self, statement: String, rows: Bytes) -> Result<(), StoreError> {
        self.blocking(move |engine| {
            engine.with_connection(|connection| connection.insert_row_binary(&statement, &rows))
        })
        .await
    }
}
