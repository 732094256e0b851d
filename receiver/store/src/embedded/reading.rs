//! Runs a reader's statement on the embedded engine.
//!
//! The engine's own `max_result_bytes` counts a constant column once, and nothing that a format
//! adds. Its streaming interface would start the format anew in each piece. So the engine writes
//! the answer to a pipe, where its bytes are counted as they come.

use std::io::{self, PipeReader, PipeWriter, Read};

use super::Engine;
use crate::engine::Connection;
use crate::gate::{self, Admitted};
use crate::reader_settings::{self, ResultLimit, engine_error};
use crate::{Answer, Query, StoreError};

impl Engine {
    pub(super) fn read(&self, query: &Query) -> Result<Answer, StoreError> {
        let Admitted { statement, format } = self.inspectors.with(
            || self.connect_reader(&Query::new(""), "gate"),
            |idle| gate::admit(idle, query),
        )?;
        let limit = ResultLimit::new(&query.settings)?;
        let label = format!("{:032x}", fastrand::u128(..));
        let mut connection = self.connect_reader(query, &label)?;
        // This one would take an output clause for part of what it explains. The engine's own
        // limit holds for it, since it has no constant column.
        let body = if statement.starts_with("EXPLAIN AST ") {
            connection.query(&statement, &format, &query.parameters).map_err(engine_error)?
        } else {
            self.through_pipe(limit, &label, |path| {
                let statement = format!("{statement} INTO OUTFILE '{path}' APPEND");
                let outcome = connection.query(&statement, &format, &query.parameters);
                // However the statement ended, the engine then has the pipe open no longer.
                drop(connection);
                outcome.map(drop).map_err(engine_error)
            })?
        };
        limit.check(body.len())?;
        Ok(Answer { format, body, is_stale: false })
    }

    /// What the statement with `label` writes to the path that `run` is given.
    fn through_pipe(
        &self,
        limit: ResultLimit,
        label: &str,
        run: impl FnOnce(&str) -> Result<(), StoreError>,
    ) -> Result<Vec<u8>, StoreError> {
        let (output, input) = io::pipe().map_err(pipe_error)?;
        let path = path_of(&input).map_err(pipe_error)?;
        std::thread::scope(|scope| {
            let collector = std::thread::Builder::new()
                .spawn_scoped(scope, || self.collect(output, limit, label))
                .map_err(pipe_error)?;
            let outcome = run(&path);
            drop(input);
            // Past the limit, the engine's own error only says that it was stopped.
            let body = collector.join().expect("reading a pipe does not panic")?;
            outcome.and(Ok(body))
        })
    }

    fn collect(
        &self,
        output: PipeReader,
        limit: ResultLimit,
        label: &str,
    ) -> Result<Vec<u8>, StoreError> {
        let mut body = Vec::new();
        let read = output.take(limit.bytes() as u64 + 1).read_to_end(&mut body);
        let read = read.map_err(pipe_error).and_then(|length| limit.check(length));
        if read.is_err() {
            // A closed pipe does not stop the engine.
            let kill = format!("KILL QUERY WHERE Settings['log_comment'] = '{label}' ASYNC");
            if let Err(error) = self.with_connection(|idle| idle.query(&kill, "Null", &[])) {
                tracing::warn!("cannot stop a statement whose result is too large: {error}");
            }
        }
        read.and(Ok(body))
    }

    /// A fresh connection, so that nothing carries over from one reader to the next.
    fn connect_reader(&self, query: &Query, label: &str) -> Result<Connection, StoreError> {
        let mut connection = self.connect()?;
        connection
            .query(&reader_settings::readonly_settings(query, label)?, "Null", &[])
            .map_err(StoreError::from_message)?;
        Ok(connection)
    }
}

#[cfg(unix)]
fn path_of(pipe: &PipeWriter) -> io::Result<String> {
    Ok(format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(pipe)))
}

/// There is no engine for other systems.
#[cfg(not(unix))]
fn path_of(_: &PipeWriter) -> io::Result<String> {
    Err(io::ErrorKind::Unsupported.into())
}

fn pipe_error(error: io::Error) -> StoreError {
    StoreError::Unavailable(format!("cannot read the engine's result: {error}"))
}
