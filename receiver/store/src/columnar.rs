//! Turns RowBinary into one block of ClickHouse's Native format, which the engine reads several times
//! as fast.

use bytes::BufMut;
use prost::encoding::{decode_varint, encode_varint};
use tokenledger_rows::Encode;

use crate::column_type::Layout;

/// One column's values so far, as Native has them.
enum Column {
    Fixed { width: usize, values: Vec<u8> },
    String(Vec<u8>),
    Array { ends: Vec<u8>, length: u64, items: Box<Column> },
    Tuple(Vec<Column>),
}

/// `columns` are the names and types of the values in each of `rows`. `None` if a type is not one
/// that the large tables use, or the rows are cut short.
pub(super) fn transpose(columns: &[(String, String)], mut rows: &[u8]) -> Option<Vec<u8>> {
    // The engine makes the dictionaries.
    let plain = |(_, kind): &(_, String)| kind.replace("LowCardinality(String)", "String");
    let kinds: Vec<String> = columns.iter().map(plain).collect();
    let empty = |kind: &String| Column::of(&Layout::of(kind)?);
    let mut values: Vec<Column> = kinds.iter().map(empty).collect::<Option<_>>()?;
    let mut block = Vec::with_capacity(2 * rows.len());
    let mut count = 0;
    while !rows.is_empty() && !values.is_empty() {
        values.iter_mut().try_for_each(|column| column.read(&mut rows))?;
        count += 1;
    }
    encode_varint(columns.len() as u64, &mut block);
    encode_varint(count, &mut block);
    for (((name, _), kind), column) in columns.iter().zip(&kinds).zip(values) {
        (name.as_str(), kind.as_str()).encode(&mut block);
        column.write(&mut block);
    }
    Some(block)
}

impl Column {
    fn of(layout: &Layout) -> Option<Self> {
        Some(match layout {
            Layout::Fixed(width) => Self::Fixed { width: *width as usize, values: Vec::new() },
            Layout::String => Self::String(Vec::new()),
            Layout::Array(item) => {
                Self::Array { ends: Vec::new(), length: 0, items: Box::new(Self::of(item)?) }
            }
            Layout::Tuple(parts) => Self::Tuple(parts.iter().map(Self::of).collect::<Option<_>>()?),
            Layout::Nullable(_) | Layout::LowCardinality(_) | Layout::Variant(_) => return None,
        })
    }

    /// Takes one value from the front of `row`.
    fn read(&mut self, row: &mut &[u8]) -> Option<()> {
        match self {
            Self::Fixed { width, values } => values.extend_from_slice(row.split_off(..*width)?),
            Self::String(values) => {
                let whole = *row;
                let length = decode_varint(row).ok()?;
                row.split_off(..usize::try_from(length).ok()?)?;
                values.extend_from_slice(&whole[..whole.len() - row.len()]);
            }
            Self::Array { ends, length, items } => {
                let count = decode_varint(row).ok()?;
                (0..count).try_for_each(|_| items.read(row))?;
                *length += count;
                ends.put_u64_le(*length);
            }
            Self::Tuple(parts) => parts.iter_mut().try_for_each(|part| part.read(row))?,
        }
        Some(())
    }

    fn write(self, block: &mut Vec<u8>) {
        match self {
            Self::Fixed { values, .. } | Self::String(values) => block.extend(values),
            Self::Array { ends, items, .. } => {
                block.extend(ends);
                items.write(block);
            }
            Self::Tuple(parts) => parts.into_iter().for_each(|part| part.write(block)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_become_columns_unless_they_are_cut_short() {
        let columns = [("a", "UInt8"), ("m", "Map(LowCardinality(String), UInt8)")]
            .map(|(name, kind)| (name.to_owned(), kind.to_owned()));
        let (first, second) = (b"\x07\x02\x01x\x01\x01y\x02".as_slice(), b"\x08\x01\x00\x03");
        let rows = [first, second].concat();
        let expected = [
            b"\x02\x02\x01a\x05UInt8\x07\x08\x01m\x12Map(String, UInt8)".as_slice(),
            &2_u64.to_le_bytes(),
            &3_u64.to_le_bytes(),
            b"\x01x\x01y\x00\x01\x02\x03",
        ];
        assert_eq!(transpose(&columns, &rows), Some(expected.concat()));
        for end in (1..rows.len()).filter(|end| *end != first.len()) {
            assert_eq!(transpose(&columns, &rows[..end]), None, "cut at {end}");
        }
    }
}
