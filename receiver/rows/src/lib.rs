//! Rows of the tables in `receiver/schema/`, encoded as RowBinary.

mod activity;
mod amounts;
mod attribution;
mod binary;
mod dated;
mod events;
mod key;
mod request;
mod rules;
mod table;
mod whose;

use std::sync::Arc;

use tokenledger_proto::ledger::Receipt;

pub use activity::{MetricRow, SessionRow, ToolRow};
pub use amounts::Amounts;
pub use attribution::Attribution;
pub use events::{
    AlertRow, ErrorRow, LimitRow, MachineRow, NoteRow, RunRow, SessionEventRow, TimelineRow,
};
pub use key::{DeletedKeys, Key};
pub use request::{Counts, Pricing, RequestRow, TelemetrySide, Timing, TranscriptSide};
pub use rules::{Rename, Retention, Rules};
pub use table::Table;
pub use whose::{CheckoutClaim, Whose};

pub use self::binary::Encode;

/// Bits of the `sources` column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Transcript = 1,
    Telemetry = 2,
}

/// Which report of a value counts: the lowest rank wins, and among equals the first received.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Precedence {
    pub rank: u8,
    pub received_micros: u64,
}

impl Precedence {
    pub const NONE: Self = Self { rank: u8::MAX, received_micros: 0 };
    /// For a moved row, which yields to any other report: under strict privacy that has the names
    /// hashed with the new workspace's salt.
    pub const YIELDING_MICROS: u64 = u64::MAX / 2;
}

/// A [`Precedence`] and the name that it is on, as a column holds them.
pub type Claimed = (u8, u64, String);

/// Who a request came from, as the transport established it. Nothing in a payload changes this.
#[derive(Debug, Clone)]
pub struct Sender {
    pub workspace: String,
    /// Where this is unknown the payload may name the machine.
    pub machine: Option<String>,
}

/// Whose row it is.
#[derive(Debug, Clone, Copy)]
pub struct RowOrigin<'a> {
    pub workspace: &'a str,
    pub machine: &'a str,
    pub received_micros: u64,
    /// The sender only holds a copy of what it reports.
    pub is_copy: bool,
}

impl<'a> RowOrigin<'a> {
    /// Telemetry can come through a relay, under the relay's token. So its claims yield to those of
    /// a transcript, though not of a copy.
    pub fn relayed(self) -> Self {
        Self { is_copy: true, received_micros: 0, ..self }
    }

    fn host(&self) -> (Precedence, &'a str) {
        let precedence = if self.machine.is_empty() { Precedence::NONE } else { self.precedence() };
        (precedence, self.machine)
    }

    /// Its claim on a machine's or a session's name. That on no name loses to any other.
    pub fn claim_on(&self, name: &str) -> Claimed {
        let precedence = if name.is_empty() { Precedence::NONE } else { self.precedence() };
        (precedence.rank, precedence.received_micros, name.to_owned())
    }

    fn precedence(&self) -> Precedence {
        Precedence { rank: self.is_copy.into(), received_micros: self.received_micros }
    }
}

pub trait Row {
    const TABLE: Table;
    const COLUMNS: &'static [&'static str];

    fn encode(&self, out: &mut Vec<u8>);

    fn key(&self) -> Key;

    /// As its table's `PARTITION BY` has it.
    fn partition(&self) -> usize {
        0
    }

    fn add_to(&self, _: &mut Amounts) {}
}

/// Implements [`Row`] from one list of columns and their values, so that the two cannot drift.
macro_rules! columns {
    ($type:ident in $table:ident, |$row:ident| { $($column:ident: $value:expr,)* } key: $key:expr $(, partition: $partition:expr, amounts: $add:path)?) => {
        impl $crate::Row for $type<'_> {
            const TABLE: $crate::Table = $crate::Table::$table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($column)),*];

            fn encode(&self, out: &mut Vec<u8>) {
                let $row = self;
                $($crate::Encode::encode(&$value, out);)*
            }

            fn key(&self) -> $crate::Key {
                let $row = self;
                $key
            }

            $(fn partition(&self) -> usize {
                let $row = self;
                $partition
            }

            fn add_to(&self, amounts: &mut $crate::Amounts) {
                $add(self, amounts);
            })?
        }
    };
}
use columns;

/// A row whose fields are its columns, so that it can also travel between ledgers as JSON.
pub trait OwnedRow: Row + serde::Serialize + serde::de::DeserializeOwned {
    /// Its `ts`, `workspace` and `host`.
    fn provenance(&mut self) -> (i64, &mut String, &mut Claimed);
}

/// Declares an [`OwnedRow`].
#[macro_export]
macro_rules! owned_row {
    ($type:ident in $table:ident { $($(#[$about:meta])* $column:ident: $kind:ty,)* } |$row:ident| $key:expr $(, amounts: $add:path)?) => {
        #[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
        pub struct $type {
            $($(#[$about])* pub $column: $kind,)*
        }

        impl $crate::Row for $type {
            const TABLE: $crate::Table = $crate::Table::$table;
            const COLUMNS: &'static [&'static str] = &[$(stringify!($column)),*];

            fn encode(&self, out: &mut Vec<u8>) {
                $($crate::Encode::encode(&self.$column, out);)*
            }

            fn key(&self) -> $crate::Key {
                let $row = self;
                $key
            }

            $(fn add_to(&self, amounts: &mut $crate::Amounts) {
                $add(self, amounts);
            })?
        }

        impl $crate::OwnedRow for $type {
            fn provenance(&mut self) -> (i64, &mut String, &mut $crate::Claimed) {
                (self.ts, &mut self.workspace, &mut self.host)
            }
        }
    };
}

/// An insert writes and syncs one partition after another, so a table's are shared among this many.
const LANES: usize = 4;

/// A receipt covers no more attempts than this: two years of one a minute.
const MAX_RECEIPT_SPAN: u64 = 1 << 20;

/// Rows on their way to the store.
#[derive(Debug, Default)]
pub struct Batch {
    facts: [[Vec<u8>; LANES]; Table::ALL.len()],
    receipts: Vec<u8>,
    deleted: Option<Arc<DeletedKeys>>,
    pub amounts: Amounts,
}

/// The table of one of a batch's inserts.
pub enum Target {
    Facts(Table),
    Receipts,
}

impl Target {
    pub fn insert_statement(self) -> String {
        match self {
            Self::Facts(table) => {
                format!(
                    "INSERT INTO {} ({})",
                    table.name(),
                    Vec::from_iter(table.columns()).join(", ")
                )
            }
            Self::Receipts => "INSERT INTO upload_receipts (stream, word, bits)".into(),
        }
    }
}

impl Batch {
    /// A batch that takes none of the `deleted` rows.
    pub fn without(deleted: Option<Arc<DeletedKeys>>) -> Self {
        Self { deleted, ..Self::default() }
    }

    pub fn push<R: Row>(&mut self, row: &R) {
        if !self.deleted.as_ref().is_some_and(|deleted| deleted.covers(&row.key())) {
            row.encode(&mut self.facts[R::TABLE as usize][row.partition() % LANES]);
            row.add_to(&mut self.amounts);
        }
    }

    pub fn push_receipt(&mut self, Receipt { stream, first, last }: Receipt) {
        let first = first.max(last.saturating_sub(MAX_RECEIPT_SPAN));
        for word in first / 64..=last / 64 {
            let from = if word == first / 64 { first % 64 } else { 0 };
            let to = if word == last / 64 { last % 64 } else { 63 };
            (stream, word, (u64::MAX << from) & (u64::MAX >> (63 - to))).encode(&mut self.receipts);
        }
    }

    pub fn append(&mut self, other: &Self) {
        let lanes = self.facts.as_flattened_mut().iter_mut().zip(other.facts.as_flattened());
        lanes.for_each(|(ours, theirs)| ours.extend_from_slice(theirs));
        self.receipts.extend_from_slice(&other.receipts);
    }

    pub fn bytes(&self) -> usize {
        self.facts.as_flattened().iter().map(Vec::len).sum::<usize>() + self.receipts.len()
    }

    /// The rows of each insert, with their table.
    pub fn into_inserts(self) -> impl Iterator<Item = (Target, Vec<u8>)> {
        let tables = Table::ALL.into_iter().zip(self.facts);
        let lanes =
            tables.flat_map(|(table, lanes)| lanes.map(|rows| (Target::Facts(table), rows)));
        lanes.chain([(Target::Receipts, self.receipts)]).filter(|(_, rows)| !rows.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_sets_exactly_its_numbers() {
        for (first, last) in [(0, 0), (5, 63), (63, 64), (64, 64), (60, 200)] {
            let mut batch = Batch::default();
            batch.push_receipt(Receipt { stream: 7, first, last });
            let numbers = Vec::from_iter(
                batch.receipts.as_chunks().0.iter().copied().map(u64::from_le_bytes),
            );
            let set = numbers.as_chunks().0.iter().flat_map(|&[_, word, bits]| {
                (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| 64 * word + bit)
            });
            assert_eq!(Vec::from_iter(set), Vec::from_iter(first..=last));
        }
    }
}
