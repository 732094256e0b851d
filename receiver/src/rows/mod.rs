//! Rows of the tables in `schema/`, encoded as RowBinary.

mod activity;
mod attribution;
mod binary;
mod dated;
mod request;

pub(crate) use activity::{EventRow, MetricRow, SessionRow, ToolRow};
pub(crate) use attribution::Attribution;
pub(crate) use request::{Counts, Pricing, RequestRow, TelemetrySide, Timing, TranscriptSide};

pub(crate) use self::binary::Encode;

/// Bits of the `sources` column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Transcript = 1,
    Telemetry = 2,
}

/// The head of a claim: the lowest rank wins, and among equals the first received.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    pub(crate) rank: u8,
    pub(crate) received_micros: u64,
}

impl Claim {
    pub(crate) const NONE: Self = Self { rank: u8::MAX, received_micros: 0 };
}

/// Whose row it is.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) workspace: &'a str,
    pub(crate) machine: &'a str,
    pub(crate) received_micros: u64,
    /// The sender only holds a copy of what it reports.
    pub(crate) is_copy: bool,
}

impl<'a> Owner<'a> {
    fn host(&self) -> (Claim, &'a str) {
        let claim = if self.machine.is_empty() { Claim::NONE } else { self.claim() };
        (claim, self.machine)
    }

    fn claim(&self) -> Claim {
        Claim { rank: self.is_copy.into(), received_micros: self.received_micros }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Table {
    Sessions,
    Requests,
    Events,
    Tools,
    Metrics,
}

impl Table {
    pub(crate) const ALL: [Self; 5] =
        [Self::Sessions, Self::Requests, Self::Events, Self::Tools, Self::Metrics];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sessions => "session_facts",
            Self::Requests => "request_facts",
            Self::Events => "event_facts",
            Self::Tools => "tool_facts",
            Self::Metrics => "metric_facts",
        }
    }

    /// The time by which a row expires.
    pub(crate) fn age(self) -> &'static str {
        match self {
            // Some events are renewed in place, such as a machine's last upload.
            Self::Events => "greatest(ts, fromUnixTimestamp64Milli(toInt64(numbers['at_ms'])))",
            _ => "ts",
        }
    }

    pub(crate) fn insert_statement(self) -> String {
        let columns = match self {
            Self::Sessions => SessionRow::COLUMNS,
            Self::Requests => RequestRow::COLUMNS,
            Self::Events => EventRow::COLUMNS,
            Self::Tools => ToolRow::COLUMNS,
            Self::Metrics => MetricRow::COLUMNS,
        };
        format!("INSERT INTO {} ({})", self.name(), columns.join(", "))
    }
}

pub(crate) trait Row {
    const TABLE: Table;
    const COLUMNS: &'static [&'static str];

    fn encode(&self, out: &mut Vec<u8>);

    /// As its table's `PARTITION BY` has it.
    fn partition(&self) -> usize {
        0
    }
}

/// Implements [`Row`] from one list of columns and their values, so that the two cannot drift.
macro_rules! columns {
    ($type:ident in $table:ident, |$row:ident| { $($column:ident: $value:expr,)* } $(partition: $partition:expr)?) => {
        impl $crate::rows::Row for $type<'_> {
            const TABLE: $crate::rows::Table = $crate::rows::Table::$table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($column)),*];

            fn encode(&self, out: &mut Vec<u8>) {
                let $row = self;
                $($crate::rows::Encode::encode(&$value, out);)*
            }

            $(fn partition(&self) -> usize {
                let $row = self;
                $partition
            })?
        }
    };
}
use columns;

/// An insert writes and syncs one partition after another, so a table's are shared among this many.
const LANES: usize = 4;

/// Rows on their way to the store.
#[derive(Debug, Default)]
pub(crate) struct Batch([[Vec<u8>; LANES]; Table::ALL.len()]);

impl Batch {
    pub(crate) fn push<R: Row>(&mut self, row: &R) {
        row.encode(&mut self.0[R::TABLE as usize][row.partition() % LANES]);
    }

    pub(crate) fn append(&mut self, other: &Self) {
        for (ours, theirs) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            ours.extend_from_slice(theirs);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.as_flattened().iter().map(Vec::len).sum()
    }

    /// The rows of each insert, with their table.
    pub(crate) fn into_inserts(self) -> impl Iterator<Item = (Table, Vec<u8>)> {
        let tables = Table::ALL.into_iter().zip(self.0);
        let lanes = tables.flat_map(|(table, lanes)| lanes.map(|rows| (table, rows)));
        lanes.filter(|(_, rows)| !rows.is_empty())
    }
}
