//! Where things are in a ledger's folder.

use std::fs;
use std::path::{Path, PathBuf};

use crate::DATABASE;

#[derive(Clone)]
pub(super) struct Layout {
    pub(super) folder: PathBuf,
    /// The engine's own.
    pub(super) data: PathBuf,
}

impl Layout {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), data: folder.join("clickhouse") }
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub(super) fn manifest(&self) -> PathBuf {
        self.folder.join("manifest.json")
    }

    pub(super) fn memo(&self) -> PathBuf {
        self.folder.join("last-answer.json")
    }

    pub(super) fn set_aside(&self) -> PathBuf {
        self.folder.join("set-aside")
    }

    /// An empty file, there while the last try at opening the ledger failed in the engine.
    pub(super) fn failed_start(&self) -> PathBuf {
        self.folder.join("failed-start")
    }

    pub(super) fn database_definition(&self) -> PathBuf {
        self.data.join(format!("metadata/{DATABASE}.sql"))
    }

    /// A link to the folder of the tables' and views' definitions.
    pub(super) fn database_link(&self) -> PathBuf {
        self.data.join("metadata").join(DATABASE)
    }

    /// A link to the folder of a table's parts.
    pub(super) fn table_link(&self, table: &str) -> PathBuf {
        self.data.join("data").join(DATABASE).join(table)
    }

    /// The folder of a database or table.
    pub(super) fn stored(&self, uuid: &str) -> PathBuf {
        self.data.join("store").join(uuid.get(..3).unwrap_or_default()).join(uuid)
    }
}

/// Of the database or table that the file defines.
pub(super) fn uuid_in(definition: &Path) -> Option<String> {
    let text = fs::read(definition).ok()?;
    as_uuid(String::from_utf8_lossy(&text).lines().next()?.split('\'').nth(1)?)
}

/// Of the database or table that the link leads to.
pub(super) fn uuid_behind(link: &Path) -> Option<String> {
    as_uuid(fs::read_link(link).ok()?.file_name()?.to_str()?)
}

fn as_uuid(text: &str) -> Option<String> {
    let is_uuid =
        text.len() == 36 && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    is_uuid.then(|| text.to_owned())
}
