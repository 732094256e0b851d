//! How much one request may hold. A small compressed body can stand for a great many rows, so
//! the limit on its size alone would not bound memory.

use std::collections::HashSet;

use tokenledger_proto::attribution::CUSTOM_PREFIX;
use xxhash_rust::xxh3::xxh3_64;

use crate::otlp::Item;

const MAX_RECORDS: usize = 250_000;
const MAX_ROW_BYTES: usize = 64 << 20;
const MAX_DISTINCT_NAMES: usize = 100_000;

/// What there was too much of.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum LimitExceeded {
    #[error("{MAX_RECORDS} records")]
    Records,
    #[error("{} MiB of rows", MAX_ROW_BYTES >> 20)]
    Rows,
    #[error("{MAX_DISTINCT_NAMES} distinct machines, models, tools and custom attribute values")]
    Names,
}

#[derive(Default)]
pub(super) struct RequestLimits {
    records: usize,
    names: HashSet<u64>,
}

impl RequestLimits {
    /// Counts a record from `machine`, which could be decoded if there is an `item`.
    pub(super) fn spend(&mut self, machine: &str, item: Option<&Item<'_>>) {
        self.records += 1;
        let attributes = match item {
            Some(Item::Log(log)) => &log.attributes,
            Some(Item::Span(span)) => &span.attributes,
            Some(Item::Point(point)) => &point.attributes,
            None => return,
        };
        let names = attributes.iter().filter(|(key, _)| is_grouped_by(key));
        let names = names.filter_map(|(_, value)| value.as_text()).chain([machine]);
        self.names.extend(names.map(|name| xxh3_64(name.as_bytes())));
    }

    pub(super) fn check(&self, row_bytes: usize) -> Result<(), LimitExceeded> {
        if self.records > MAX_RECORDS {
            Err(LimitExceeded::Records)
        } else if row_bytes > MAX_ROW_BYTES {
            Err(LimitExceeded::Rows)
        } else if self.names.len() > MAX_DISTINCT_NAMES {
            Err(LimitExceeded::Names)
        } else {
            Ok(())
        }
    }
}

fn is_grouped_by(key: &str) -> bool {
    matches!(key, "model" | "gen_ai.request.model" | "gen_ai.response.model" | "tool_name")
        || key.starts_with(CUSTOM_PREFIX)
}
