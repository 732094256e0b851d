//! Runs a reader's statement on the embedded engine.

use super::Engine;
use crate::engine::Connection;
use crate::store::{Answer, Query, StoreError, gate, reader_settings};

impl Engine {
    pub(super) fn read(&self, query: &Query) -> Result<Answer, StoreError> {
        let format =
            self.inspectors.with(|| self.connect_reader(&[]), |idle| gate::admit(idle, query))?;
        let body = self
            .connect_reader(&query.settings)?
            .query(&query.sql, &format, &query.parameters)
            .map_err(StoreError::ClickHouse)?;
        Ok(Answer { format, body })
    }

    /// A fresh connection, so that nothing carries over from one reader to the next.
    fn connect_reader(&self, settings: &[(String, String)]) -> Result<Connection, StoreError> {
        let mut connection = self.connect()?;
        connection
            .query(&reader_settings::confinement(settings)?, "Null", &[])
            .map_err(StoreError::ClickHouse)?;
        Ok(connection)
    }
}
