//! Opens an agent's SQLite database for reading, while the agent may be using it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, OpenFlags};

/// Ends the name of a database's write-ahead log.
pub(super) const LOG: &str = "-wal";

pub(super) fn log_of(database: &Path) -> PathBuf {
    // It lies beside the target of a link.
    let mut name = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
    name.push(LOG);
    name.into()
}

/// The same file can hold the user's logins, so SQLite refuses to read any table but the `readable`.
pub(super) fn open(path: &Path, readable: &'static [&str]) -> rusqlite::Result<Connection> {
    // With no log it is not in use, and a reader that took locks would leave files beside it.
    let mode = if log_of(path).exists() { "mode=ro" } else { "immutable=1" };
    let file = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let mut connection = Connection::open_with_flags(format!("file:{file}?{mode}"), flags)?;
    connection.busy_timeout(Duration::from_secs(2))?;
    connection.authorizer(Some(move |asked: AuthContext<'_>| match asked.action {
        AuthAction::Read { table_name, .. } if readable.contains(&table_name) => {
            Authorization::Allow
        }
        AuthAction::Select | AuthAction::Function { .. } => Authorization::Allow,
        _ => Authorization::Deny,
    }))?;
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_table_is_read_and_none_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let path =
            dir.path().join(if cfg!(windows) { "an agent's #1.db" } else { "an agent's #1?.db" });
        let tables = "CREATE TABLE message (id); CREATE TABLE account (token)";
        Connection::open(&path).unwrap().execute_batch(tables).unwrap();
        let database = open(&path, &["message"]).unwrap();
        assert!(database.prepare("SELECT id FROM message").is_ok());
        assert!(database.prepare("SELECT token FROM account").is_err());
        assert!(database.execute("INSERT INTO message VALUES (1)", []).is_err());
    }
}
