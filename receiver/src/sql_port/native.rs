//! Turns the engine's Native output, which is revision 0, into the revision that a driver reads.
//!
//! Later revisions add a few bytes before each block and before each column's data. A block
//! states no lengths, so finding those places means walking every column.

use tokenledger_store::column_type::Layout;

/// "Not an overflow block" and "no bucket", as numbered fields.
const BLOCK_INFO: [u8; 8] = [1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0];
/// From this revision a byte says whether a column has a serialization of its own.
const CUSTOM_SERIALIZATION_REVISION: u64 = 54454;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unframeable {
    #[error("a column of type {0} cannot be sent to this driver; convert it, as with toString")]
    Type(String),
    #[error("the engine's Native output is not as expected")]
    Damaged,
}

use Unframeable::Damaged;

pub(super) fn reframe(blocks: &[u8], revision: u64) -> Result<Vec<u8>, Unframeable> {
    let mut output = Vec::with_capacity(blocks.len() + 1024);
    let mut input = Cursor(blocks);
    while !input.0.is_empty() {
        output.extend(BLOCK_INFO);
        let (columns, rows) =
            input.copy(&mut output, |input| Ok((input.varint()?, input.varint()?)))?;
        for _ in 0..columns {
            let type_name = input.copy(&mut output, |input| input.string().and(input.string()))?;
            if revision >= CUSTOM_SERIALIZATION_REVISION {
                output.push(0);
            }
            let type_name = String::from_utf8_lossy(type_name);
            let layout =
                Layout::of(&type_name).ok_or_else(|| Unframeable::Type(type_name.into()))?;
            if rows > 0 {
                input.copy(&mut output, |input| {
                    input.prefix(&layout)?;
                    input.values(&layout, rows)
                })?;
            }
        }
    }
    Ok(output)
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Copies out whatever `walk` passes over.
    fn copy<T>(
        &mut self,
        output: &mut Vec<u8>,
        walk: impl FnOnce(&mut Self) -> Result<T, Unframeable>,
    ) -> Result<T, Unframeable> {
        let before = self.0;
        let found = walk(self)?;
        output.extend_from_slice(&before[..before.len() - self.0.len()]);
        Ok(found)
    }

    fn take(&mut self, count: u64, width: u64) -> Result<&'a [u8], Unframeable> {
        let length = count.checked_mul(width).and_then(|length| usize::try_from(length).ok());
        length.and_then(|length| self.0.split_off(..length)).ok_or(Damaged)
    }

    fn varint(&mut self) -> Result<u64, Unframeable> {
        prost::encoding::decode_varint(&mut self.0).map_err(|_| Damaged)
    }

    fn word(&mut self) -> Result<u64, Unframeable> {
        bytes::Buf::try_get_u64_le(&mut self.0).map_err(|_| Damaged)
    }

    fn string(&mut self) -> Result<&'a [u8], Unframeable> {
        let length = self.varint()?;
        self.take(length, 1)
    }

    /// The versions of a column's nested encodings, which all come before any of its values.
    fn prefix(&mut self, layout: &Layout) -> Result<(), Unframeable> {
        const PLAIN_DISCRIMINATORS: u64 = 0;
        match layout {
            Layout::Fixed(_) | Layout::String => Ok(()),
            Layout::Nullable(inner) | Layout::Array(inner) => self.prefix(inner),
            Layout::LowCardinality(_) => self.word().map(drop),
            Layout::Variant(_) if self.word()? != PLAIN_DISCRIMINATORS => Err(Damaged),
            Layout::Tuple(parts) | Layout::Variant(parts) => {
                parts.iter().try_for_each(|part| self.prefix(part))
            }
        }
    }

    fn values(&mut self, layout: &Layout, count: u64) -> Result<(), Unframeable> {
        if count == 0 {
            return Ok(());
        }
        match layout {
            Layout::Fixed(width) => self.take(count, *width).map(drop),
            Layout::String => (0..count).try_for_each(|_| self.string().map(drop)),
            Layout::Nullable(inner) => {
                self.take(count, 1)?;
                self.values(inner, count)
            }
            Layout::Array(inner) => {
                self.take(count - 1, 8)?;
                let last_offset = self.word()?;
                self.values(inner, last_offset)
            }
            Layout::Tuple(parts) => parts.iter().try_for_each(|part| self.values(part, count)),
            Layout::LowCardinality(dictionary) => {
                let index_width = 1 << (self.word()? & 3);
                let entries = self.word()?;
                self.values(dictionary, entries)?;
                let indexes = self.word()?;
                self.take(indexes, index_width).map(drop)
            }
            Layout::Variant(choices) => {
                let mut counts = [0; 256];
                for &choice in self.take(count, 1)? {
                    counts[usize::from(choice)] += 1;
                }
                choices.iter().zip(counts).try_for_each(|(choice, n)| self.values(choice, n))
            }
        }
    }
}

#[cfg(test)]
#[path = "native_tests.rs"]
mod tests;
