//! Opens the store's private parsers to `fuzz/`.

use anyhow::Result;
use serde_json::Value;

use crate::archive::{ArchiveReader, ArchiveWriter, Insert};
use crate::prices::PriceBook;
use crate::{StoreError, columnar, gate, view_arguments};

/// The access state, and each insert's statement and rows.
pub type Archive = (Vec<u8>, Vec<(String, Vec<u8>)>);

pub fn check_words(statement: &str) -> Result<(&str, Option<&str>), StoreError> {
    gate::check_words(statement, &["file".to_owned()].into())
}

pub fn check_tree(tree: &str) -> Result<(), StoreError> {
    gate::check_tree(tree)
}

pub fn in_utc(statement: &str) -> String {
    view_arguments::in_utc(statement)
}

pub fn transpose(columns: &[(String, String)], rows: &[u8]) -> Option<Vec<u8>> {
    columnar::transpose(columns, rows)
}

pub fn overridden(book: PriceBook, text: &str) -> Result<PriceBook> {
    book.overridden_by(text)
}

pub fn price_tables(book: &PriceBook) -> [(&'static str, Vec<Value>); 3] {
    book.tables()
}

pub fn read_archive(bytes: &[u8]) -> Result<Archive> {
    let (mut reader, mut inserts) = (ArchiveReader::new(bytes)?, Vec::new());
    while let Some(insert) = reader.next()? {
        inserts.push((insert.statement, insert.rows.into()));
    }
    Ok((reader.access.into(), inserts))
}

pub fn write_archive((access, inserts): Archive) -> Result<Vec<u8>> {
    let mut writer = ArchiveWriter::new(Vec::new(), &access)?;
    for (statement, rows) in inserts {
        writer.add(&Insert { statement, rows: rows.into() })?;
    }
    Ok(writer.finish()?)
}
