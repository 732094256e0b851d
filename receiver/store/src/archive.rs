//! Rows in a file, as the spool and backups keep them.
//!
//! Inside gzip: the magic, the format's version and the schema's version, then frames, then a zero
//! length. A frame holds a heading, a newline and a body. Numbers are
//! little-endian. The first frame holds the ledger's access state, if any. Each other one is an
//! `INSERT` statement and its RowBinary rows. It names its columns, and a column's type never
//! changes, so a later schema takes the rows as they are.

use std::io::{self, Read, Write};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use regex::Regex;
use tokenledger_files::frame::{self, Large};

use super::schema;

const MAGIC: [u8; 16] = *b"tokenledger rows";
const VERSION: u32 = 1;
const ACCESS: &str = "ACCESS";
const DAMAGED: &str = "it is damaged or cut short";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Insert {
    /// `INSERT INTO t (columns)`
    pub(super) statement: String,
    pub(super) rows: Bytes,
}

pub(super) struct ArchiveWriter<W: Write>(GzEncoder<W>);

impl<W: Write> ArchiveWriter<W> {
    pub(super) fn new(output: W, access: &[u8]) -> io::Result<Self> {
        let mut output = GzEncoder::new(output, flate2::Compression::new(2));
        let versions = [VERSION, schema::version()].map(u32::to_le_bytes).concat();
        output.write_all(&[&MAGIC[..], &versions].concat())?;
        let mut writer = Self(output);
        writer.add_frame(ACCESS, access)?;
        Ok(writer)
    }

    pub(super) fn add(&mut self, insert: &Insert) -> io::Result<()> {
        self.add_frame(&insert.statement, &insert.rows)
    }

    fn add_frame(&mut self, heading: &str, body: &[u8]) -> io::Result<()> {
        let mut frame = Vec::new();
        let parts = [heading.as_bytes(), b"\n", body];
        Large::append(&mut frame, |out| parts.iter().try_for_each(|part| out.write_all(part)))?;
        self.0.write_all(&frame)
    }

    pub(super) fn finish(mut self) -> io::Result<W> {
        self.0.write_all(&frame::END)?;
        self.0.finish()
    }
}

pub(super) struct ArchiveReader<R: Read> {
    input: GzDecoder<R>,
    pub(super) access: Bytes,
}

impl<R: Read> ArchiveReader<R> {
    pub(super) fn new(input: R) -> Result<Self> {
        let mut reader = Self { input: GzDecoder::new(input), access: Bytes::new() };
        ensure!(reader.take().ok() == Some(MAGIC), "it is not a tokenledger backup or spool file");
        let (format, schema) = (reader.number()?, reader.number()?);
        ensure!(
            format <= VERSION && schema <= schema::version(),
            "it was written by a newer tokenledger; upgrade this one"
        );
        let first = reader.frame()?.filter(|(heading, _)| heading == ACCESS);
        reader.access = first.context(DAMAGED)?.1;
        Ok(reader)
    }

    /// The next insert, whose checksum is right, or `None` at the proper end.
    pub(super) fn next(&mut self) -> Result<Option<Insert>> {
        static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^INSERT INTO \w+ \([\w, ]+\)$").expect("a valid pattern")
        });
        let Some((statement, rows)) = self.frame()? else { return Ok(None) };
        ensure!(STATEMENT.is_match(&statement), DAMAGED);
        Ok(Some(Insert { statement, rows }))
    }

    fn frame(&mut self) -> Result<Option<(String, Bytes)>> {
        let mut frame = Vec::new();
        Large::read(&mut self.input, &mut frame).context(DAMAGED)?;
        if frame.is_empty() {
            // Reading on makes gzip check its own trailer.
            ensure!(self.input.read(&mut [0]).ok() == Some(0), DAMAGED);
            return Ok(None);
        }
        let newline = memchr::memchr(b'\n', &frame).context(DAMAGED)?;
        let heading = String::from_utf8_lossy(&frame[..newline]).into_owned();
        Ok(Some((heading, Bytes::from(frame).slice(newline + 1..))))
    }

    fn number(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(self.take()?))
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.input.read_exact(&mut bytes).context(DAMAGED)?;
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pack(inserts: &[Insert]) -> Vec<u8> {
        let mut writer = ArchiveWriter::new(Vec::new(), &[]).unwrap();
        inserts.iter().for_each(|insert| writer.add(insert).unwrap());
        writer.finish().unwrap()
    }

    /// What could be read, and whether that was all of it.
    fn unpack(file: &[u8]) -> (Vec<Insert>, bool) {
        let mut inserts = Vec::new();
        let outcome = ArchiveReader::new(file).and_then(|mut reader| {
            while let Some(insert) = reader.next()? {
                inserts.push(insert);
            }
            Ok(())
        });
        (inserts, outcome.is_ok())
    }

    #[test]
    fn damage_is_noticed_and_never_gives_wrong_rows() {
        let mut random = fastrand::Rng::with_seed(1);
        let inserts = ["INSERT INTO a (x, y)", "INSERT INTO b (z)"].map(|statement| Insert {
            statement: statement.into(),
            rows: std::iter::repeat_with(|| random.u8(..16)).take(200).collect(),
        });
        let file = pack(&inserts);
        assert_eq!(unpack(&file), (inserts.to_vec(), true));
        for position in 0..file.len() {
            let (read, is_whole) = unpack(&file[..position]);
            assert!(inserts.starts_with(&read) && !is_whole, "cut at {position}");

            let mut flipped = file.clone();
            flipped[position] ^= 1 << random.u8(..8);
            let (read, is_whole) = unpack(&flipped);
            assert!(inserts.starts_with(&read) && (read == inserts || !is_whole), "at {position}");
        }
    }

    #[test]
    fn a_file_cannot_bring_its_own_sql() {
        let statement = "INSERT INTO a (x) SELECT * FROM b".into();
        assert_eq!(unpack(&pack(&[Insert { statement, rows: Bytes::new() }])), (vec![], false));
    }
}
