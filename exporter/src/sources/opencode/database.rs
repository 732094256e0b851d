//! Reads the messages that the database has gained, while opencode may be using it.
//!
//! Rows are changed in place and `time_updated` has no index. So the cursor is a row id, with the
//! rows before it that were not complete yet.

use std::io;
use std::path::Path;

use rusqlite::{Connection, ErrorCode, MAIN_DB, OptionalExtension, Row, ffi};
use serde::{Deserialize, Serialize};

use super::NAME;
use super::message::{KEPT_DEPTH, Message, Session};
use crate::abridge;
use crate::readers::Reading;
use crate::sources::json::Raw;
use crate::sources::recorder::{self, Recorder, Saved};
use crate::sources::sqlite;
use crate::tail::Position;

const READABLE: [&str; 6] =
    ["message", "part", "session", "session_message", "session_v2", "sqlite_master"];
/// Each statement is short, so that opencode can always empty its log.
const ROWS_AT_ONCE: i64 = 128;
/// Deleting the last rows frees their ids, and `VACUUM` gives all rows new ones. The cursor goes
/// back to the last of this many that is still the same row.
const ANCHORS: usize = 256;
/// A message whose process was killed is never completed.
const MAX_INCOMPLETE: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The row id and the id of the last rows that were read.
    anchors: Vec<(i64, String)>,
    incomplete: Vec<i64>,
}

/// A table of messages, with the column that tells their kind if their JSON does not.
#[derive(Clone, Copy)]
struct Table(&'static str, &'static str);

const TABLES: [Table; 2] = [Table("message", "NULL"), Table("session_message", "type")];

pub(super) fn read(reading: &Reading<'_>) -> io::Result<()> {
    // SQLite would not say why it cannot.
    std::fs::File::open(&reading.transcript.path)?;
    match Database::open(&reading.transcript.path)
        .map_err(Failure::Sql)
        .and_then(|it| it.read(reading))
    {
        Ok(()) => Ok(()),
        Err(Failure::Io(error)) => Err(error),
        // A statement that names what is not there, or a file that is no database.
        Err(Failure::Sql(error))
            if matches!(
                error.sqlite_error_code(),
                None | Some(ErrorCode::Unknown | ErrorCode::NotADatabase)
            ) =>
        {
            recorder::read_unknown(NAME, reading)
        }
        Err(Failure::Sql(error)) => Err(io::Error::other(error)),
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Io(#[from] io::Error),
    Sql(#[from] rusqlite::Error),
}

struct Database {
    connection: Connection,
    tables: Vec<String>,
}

impl Database {
    fn open(path: &Path) -> rusqlite::Result<Self> {
        let connection = sqlite::open(path, &READABLE)?;
        let tables = connection
            .prepare("SELECT name FROM sqlite_master WHERE type = 'table'")?
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<_>>()?;
        Ok(Self { connection, tables })
    }

    fn has(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name == table)
    }

    fn read(&self, reading: &Reading<'_>) -> Result<(), Failure> {
        let (stamp, (_, (mut cursors, saved))) = (
            reading.transcript.stamp,
            reading.resume::<([Cursor; 2], Saved)>().unwrap_or_default(),
        );
        let mut recorder = Recorder::new(NAME, reading, saved);
        let is_new_to_us = |name: &String| name.contains("message") && !READABLE.contains(&&**name);
        // A database that is being made has its tables of migrations first.
        let is_being_made = self
            .tables
            .iter()
            .all(|name| name.contains("migration") || name.starts_with("sqlite_"));
        if self.tables.iter().any(is_new_to_us)
            || !(is_being_made || TABLES.iter().any(|it| self.has(it.0)))
        {
            recorder.unknown_format();
        }
        for (place, table) in TABLES.into_iter().enumerate().filter(|(_, it)| self.has(it.0)) {
            self.rewind(table, &mut cursors[place])?;
            for row in std::mem::take(&mut cursors[place].incomplete) {
                self.rows(table, [row - 1, row], &mut cursors[place], &mut recorder)?;
            }
            loop {
                let after = cursors[place].anchors.last().map_or(i64::MIN, |(row, _)| *row);
                if self.rows(table, [after, i64::MAX], &mut cursors[place], &mut recorder)?
                    < ROWS_AT_ONCE
                {
                    break;
                }
                let (found, saved) = recorder.take();
                reading.emit(found, Position::within(stamp, 0), &(&cursors, saved))?;
                if reading.progress.is_stopping() {
                    return Ok(());
                }
            }
        }
        reading.progress.advance(stamp.len);
        let (found, saved) = recorder.take();
        Ok(reading.emit(found, Position::within(stamp, stamp.len), &(&cursors, saved))?)
    }

    fn rewind(&self, Table(table, _): Table, cursor: &mut Cursor) -> rusqlite::Result<()> {
        let select = format!("SELECT 1 FROM {table} WHERE rowid = ? AND id = ?");
        while let Some((row, id)) = cursor.anchors.last()
            && !self.connection.prepare_cached(&select)?.exists((row, id))?
        {
            cursor.anchors.pop();
        }
        let last = cursor.anchors.last().map(|(row, _)| *row);
        cursor.incomplete.retain(|row| Some(*row) <= last);
        Ok(())
    }

    /// Reads the first rows in `(after, until]`, and says how many there were.
    fn rows(
        &self,
        Table(table, kind): Table,
        [after, until]: [i64; 2],
        cursor: &mut Cursor,
        recorder: &mut Recorder<'_>,
    ) -> rusqlite::Result<i64> {
        let mut select = self.connection.prepare_cached(&format!(
            "SELECT rowid, id, session_id, {kind} FROM {table} \
             WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT {ROWS_AT_ONCE}"
        ))?;
        let (mut rows, mut count) = (select.query([after, until])?, 0);
        while let Some(row) = rows.next()? {
            let (place, id): (i64, String) = (row.get(0)?, row.get(1)?);
            if !self.message(table, &id, row, recorder)? {
                cursor.incomplete.push(place);
            }
            if cursor.anchors.last().is_none_or(|(last, _)| place > *last) {
                cursor.anchors.push((place, id));
            }
            count += 1;
        }
        cursor.anchors.drain(..cursor.anchors.len().saturating_sub(ANCHORS));
        cursor.incomplete.drain(..cursor.incomplete.len().saturating_sub(MAX_INCOMPLETE));
        Ok(count)
    }

    /// False if it is still to change.
    fn message(
        &self,
        table: &str,
        id: &str,
        row: &Row<'_>,
        recorder: &mut Recorder<'_>,
    ) -> rusqlite::Result<bool> {
        let (session_id, kind): (String, Option<String>) = (row.get(2)?, row.get(3)?);
        let data = self.data(table, row.get(0)?)?;
        let Ok(data) = Raw::whole(&data) else {
            recorder.damaged();
            return Ok(true);
        };
        let mut message = Message::of(data);
        let role = message.role.text();
        match (kind.as_deref(), &*role) {
            (None, "assistant") if message.created_ms.is_some() => {}
            (None, "user") => return Ok(true),
            // One that was migrated is in both tables, and only the old one shows how it counts.
            (Some(_), _)
                if self.has("message")
                    && self.exists("SELECT 1 FROM message WHERE id = ?", id)? =>
            {
                return Ok(true);
            }
            (Some(kind @ ("assistant" | "compaction")), _) if message.created_ms.is_some() => {
                message = message.in_version_2(kind);
            }
            (Some(kind), _) if kind != "assistant" && !data.get("tokens").is_set() => {
                return Ok(true);
            }
            (kind, role) => {
                recorder.unknown_type(kind.unwrap_or(role));
                return Ok(true);
            }
        }
        if !message.is_complete() {
            return Ok(false);
        }
        let session = self.session(&session_id)?;
        let session =
            session.unwrap_or_else(|| Session { id: session_id.clone(), ..Session::default() });
        let (parts, prompt_ms) =
            (self.parts(id)?, self.prompt_before(table, &session_id, &message)?);
        let find = |id: &str| self.session(id).ok().flatten();
        message.record((&session, find), (&parts, prompt_ms), recorder);
        Ok(true)
    }

    /// A row's JSON. It can hold whole files, so it is read a piece at a time.
    fn data(&self, table: &str, row: i64) -> rusqlite::Result<Vec<u8>> {
        let text = self.connection.blob_open(MAIN_DB, table, "data", row, true)?;
        let unread = |error: io::Error| {
            rusqlite::Error::SqliteFailure(
                ffi::Error::new(ffi::SQLITE_IOERR),
                Some(error.to_string()),
            )
        };
        Ok(abridge::read(text, KEPT_DEPTH).map_err(unread)?.unwrap_or_default())
    }

    fn exists(&self, select: &str, id: &str) -> rusqlite::Result<bool> {
        self.connection.prepare_cached(select)?.exists([id])
    }

    fn session(&self, id: &str) -> rusqlite::Result<Option<Session>> {
        for table in ["session_v2", "session"].into_iter().filter(|table| self.has(table)) {
            let mut select =
                self.connection.prepare_cached(&format!("SELECT * FROM {table} WHERE id = ?"))?;
            // Versions differ in their columns, and a message's usage counts without any.
            let session = select.query_row([id], |row| {
                let [parent, directory, version] = ["parent_id", "directory", "version"]
                    .map(|name| row.get(name).unwrap_or_default());
                let created_ms = row.get("time_created").unwrap_or(0);
                Ok(Session { id: id.to_owned(), parent, directory, version, created_ms })
            });
            if let Some(session) = session.optional()? {
                return Ok(Some(session));
            }
        }
        Ok(None)
    }

    fn parts(&self, message_id: &str) -> rusqlite::Result<Vec<Vec<u8>>> {
        if !self.has("part") {
            return Ok(Vec::new());
        }
        self.connection
            .prepare_cached("SELECT rowid FROM part WHERE message_id = ? ORDER BY id")?
            .query_map([message_id], |row| self.data("part", row.get(0)?))?
            .collect()
    }

    /// The time of the message before it, if that is the user's.
    fn prompt_before(
        &self,
        table: &str,
        session_id: &str,
        message: &Message<'_>,
    ) -> rusqlite::Result<Option<i64>> {
        let column = if table == "message" { "id" } else { "type" };
        let select = format!(
            "SELECT {column}, time_created FROM {table} WHERE session_id = ? AND time_created < ? \
             ORDER BY time_created DESC LIMIT 1"
        );
        // Not every version has these columns.
        let Ok(mut select) = self.connection.prepare_cached(&select) else { return Ok(None) };
        let before = select
            .query_row((session_id, message.created_ms), |row| Ok((row.get(0)?, row.get(1)?)));
        let is_prompt =
            |(mark, _): &(String, i64)| mark == "user" || *mark == message.prompt_id.text();
        Ok(before.optional()?.filter(is_prompt).map(|(_, time)| time))
    }
}
