//! Runs a query, and turns its answer into rows.

use anyhow::{Context, Result, bail};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenledger_store::{Query, Store, Window};

use crate::{Filter, Scope};

/// A way to the ledger: a receiver's own store, or a command's connection.
pub trait Views: Sync {
    /// Runs one of our own queries.
    fn query(&self, query: Query) -> impl Future<Output = Result<Vec<u8>>> + Send;

    /// Runs a query that someone else wrote, with only a reader's rights.
    fn guarded_query(&self, query: Query) -> impl Future<Output = Result<Vec<u8>>> + Send {
        self.query(query)
    }
}

impl Views for Store {
    async fn query(&self, query: Query) -> Result<Vec<u8>> {
        Ok(Store::query(self, query).await?)
    }

    async fn guarded_query(&self, query: Query) -> Result<Vec<u8>> {
        Ok(self.read(query).await?.body)
    }
}

impl Views for Window {
    async fn query(&self, query: Query) -> Result<Vec<u8>> {
        Ok(self.read(query).await?.body)
    }

    async fn guarded_query(&self, _: Query) -> Result<Vec<u8>> {
        bail!("a user's own SQL cannot be held to a part of the ledger")
    }
}

/// Its `Debug` form is SQL.
#[derive(Debug, Clone, Copy)]
pub enum Order {
    Asc,
    Desc,
}

pub struct Reader<'a, V> {
    pub views: &'a V,
    pub scope: Scope,
}

impl<'a, V: Views> Reader<'a, V> {
    /// Of the whole ledger, in UTC.
    pub fn new(views: &'a V) -> Self {
        Self { views, scope: Scope::default() }
    }

    pub fn between(&self, since: Timestamp, until: Timestamp) -> Self {
        let scope = Scope { since: Some(since), until: Some(until), ..self.scope.clone() };
        Self { views: self.views, scope }
    }

    /// With `margin` more on either side, for the blocks that reach out of the range.
    pub fn widened(&self, margin: SignedDuration) -> Self {
        let span = self.scope.span();
        self.between(span.start - margin, span.end + margin)
    }

    /// With `values` in the place of whatever `filter` allowed.
    pub fn only(&self, filter: Filter, values: impl IntoIterator<Item: Into<String>>) -> Self {
        let mut scope = self.scope.clone();
        scope.filters.insert(filter, values.into_iter().map(Into::into).collect());
        Self { views: self.views, scope }
    }

    /// Selects `T`'s fields by name, so one that is no column is an error and never `None`. `from`
    /// is all that follows `FROM`.
    pub(crate) async fn select<T>(&self, from: String) -> Result<Vec<T>>
    where
        T: Default + Serialize + DeserializeOwned,
    {
        self.select_columns(columns(&T::default())?, from).await
    }

    pub(crate) async fn select_columns<T: DeserializeOwned>(
        &self,
        columns: Vec<String>,
        from: String,
    ) -> Result<Vec<T>> {
        let query = Query::new(format!("SELECT `{}` FROM {from}", columns.join("`, `")));
        decode(&self.views.query(query.format("JSONCompact")).await?, &self.scope.zone())
    }

    pub(crate) async fn exists(&self, from: &str) -> Result<bool> {
        Ok(!self.views.query(format!("SELECT 1 FROM {from} LIMIT 1").into()).await?.is_empty())
    }
}

/// The names of a row's fields.
pub fn columns(row: &impl Serialize) -> Result<Vec<String>> {
    let row = serde_json::to_value(row)?;
    Ok(row.as_object().context("a row must have named fields")?.keys().cloned().collect())
}

/// Every time in the views is in UTC, and is given the offset of `zone` here.
fn decode<T: DeserializeOwned>(body: &[u8], zone: &TimeZone) -> Result<Vec<T>> {
    #[derive(Deserialize)]
    struct Reply {
        meta: Vec<Column>,
        data: Vec<Vec<Value>>,
    }
    #[derive(Deserialize)]
    struct Column {
        name: String,
        r#type: String,
    }

    let Reply { meta, data } = serde_json::from_slice(body)?;
    let field = |(column, mut value): (&Column, Value)| -> Result<_> {
        if let Some(text) = value.as_str().filter(|_| column.r#type.contains("DateTime")) {
            let time = Offset::UTC.to_timestamp(text.parse::<DateTime>()?)?;
            value = time.to_zoned(zone.to_offset(time).to_time_zone()).to_string().into();
        }
        Ok((column.name.clone(), value))
    };
    let row = |values| {
        let fields = meta.iter().zip(values).map(field).collect::<Result<_>>()?;
        serde_json::from_value(fields).context("a view's row is not of the expected type")
    };
    data.into_iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Time;

    #[derive(Default, Serialize, Deserialize)]
    struct Row {
        time: Time,
        calls: u64,
        usd: Option<f64>,
    }

    fn decoded(calls: &str) -> Result<Vec<Row>> {
        let body = r#"{"meta": [{"name": "time", "type": "DateTime64(3, 'UTC')"},
            {"name": "calls", "type": "Nullable(UInt64)"}, {"name": "usd", "type": "Nullable(Float64)"}],
            "data": [["2026-08-12 22:30:00.500", CALLS, null]]}"#;
        decode(body.replace("CALLS", calls).as_bytes(), &crate::zone("Europe/Berlin"))
    }

    #[test]
    fn null_never_becomes_zero_and_times_are_local() {
        assert_eq!(columns(&Row::default()).unwrap(), ["time", "calls", "usd"]);
        assert_eq!(
            serde_json::to_string(&decoded("2").unwrap()).unwrap(),
            r#"[{"time":"2026-08-13T00:30:00.5+02:00","calls":2,"usd":null}]"#
        );
        assert!(decoded("null").is_err());
    }
}
