//! Checksummed frames: a 32-bit length, an XXH3 checksum and a body. Numbers are little-endian.

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_64;

/// Several times the largest commit, and the largest piece of a backup.
const MAX_BODY_BYTES: usize = 1 << 30;
/// A zero length, for a file that must show that it was not cut between two frames.
pub const END: [u8; 4] = [0; 4];

/// Frames that keep this many bytes of the checksum.
pub struct Frames<const CHECKSUM_BYTES: usize>;
/// For a great many small frames.
pub type Small = Frames<4>;
pub type Large = Frames<8>;

impl<const CHECKSUM_BYTES: usize> Frames<CHECKSUM_BYTES> {
    pub const HEADER_BYTES: usize = END.len() + CHECKSUM_BYTES;

    /// Adds a frame to `out`. `write_body` must append at least a byte.
    pub fn append(
        out: &mut Vec<u8>,
        write_body: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = out.len();
        out.resize(start + Self::HEADER_BYTES, 0);
        write_body(out)?;
        let (header, body) = out[start..].split_at_mut(Self::HEADER_BYTES);
        if body.len() > MAX_BODY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        header[..4].copy_from_slice(&(body.len() as u32).to_le_bytes());
        header[4..].copy_from_slice(&xxh3_64(body).to_le_bytes()[..CHECKSUM_BYTES]);
        Ok(())
    }

    /// Reads the next frame into `body`, which is left empty at [`END`]. See [`is_damage`] for
    /// one that is cut or altered.
    pub fn read(from: &mut impl Read, body: &mut Vec<u8>) -> io::Result<()> {
        let (mut len, mut checksum) = (END, [0; CHECKSUM_BYTES]);
        body.clear();
        from.read_exact(&mut len)?;
        if len == END {
            return Ok(());
        }
        from.read_exact(&mut checksum)?;
        let len = u32::from_le_bytes(len) as usize;
        from.take(len.min(MAX_BODY_BYTES) as u64).read_to_end(body)?;
        let is_sound = body.len() == len && xxh3_64(body).to_le_bytes().starts_with(&checksum);
        if is_sound { Ok(()) } else { Err(damage("wrong length or checksum")) }
    }
}

pub fn damage(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Whether the file's content is at fault, and not the disk or its permissions.
pub fn is_damage(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), InvalidData | UnexpectedEof | NotFound)
}
