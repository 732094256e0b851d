//! The unit of both state files: a length, a checksum and a value.

use std::io::{self, Read};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const HEADER: usize = 8;

pub(super) fn write(value: &impl Serialize, out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    postcard::to_io(value, &mut *out).map_err(io::Error::other)?;
    let (header, body) = out[start..].split_at_mut(HEADER);
    let len = u32::try_from(body.len()).map_err(io::Error::other)?;
    header[..4].copy_from_slice(&len.to_le_bytes());
    header[4..].copy_from_slice(&checksum(body));
    Ok(())
}

/// Reads the next frame's value into `body`. See [`is_damage`] for one that is cut or altered.
pub(super) fn read(from: &mut impl Read, body: &mut Vec<u8>) -> io::Result<()> {
    let (mut len, mut expected) = ([0; 4], [0; 4]);
    from.read_exact(&mut len)?;
    from.read_exact(&mut expected)?;
    body.clear();
    from.take(u32::from_le_bytes(len).into()).read_to_end(body)?;
    if checksum(body) == expected { Ok(()) } else { Err(damage("wrong checksum")) }
}

pub(super) fn damage(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Whether the file's content is at fault, and not the disk or its permissions.
pub(super) fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | UnexpectedEof | NotFound)
}

fn checksum(body: &[u8]) -> [u8; 4] {
    (xxh3_64(body) as u32).to_le_bytes()
}
