//! Checks a part against the checksums that the engine wrote into it.
//!
//! The engine's own `CHECK TABLE` needs a ledger that opens, and at a start the engine drops a
//! part that it cannot load without a word. This needs only the files.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use cityhash_rs::cityhash_102_128;
use prost::encoding::decode_varint;

const HEADER: &[u8] = b"checksums format version: ";
const LZ4: u8 = 0x82;
/// A method and two sizes.
const FRAME_HEADER_BYTES: usize = 9;
/// A file is hashed in blocks of this size, each seeded with the hash so far.
const BLOCK_BYTES: u64 = 2048;
/// CityHash takes its seed from its first 16 bytes, mixed with this.
const SEED_MASK: u128 = 0xc949_d7c7_509e_6557;

/// Fails if the files cannot be read for a reason that says nothing about them, such as rights.
pub(super) fn is_whole(part: &Path) -> io::Result<bool> {
    const DISK_FAULT: Option<i32> = Some(5);
    match check(part) {
        Err(error)
            if error.raw_os_error() == DISK_FAULT
                || matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::IsADirectory | ErrorKind::NotADirectory
                ) =>
        {
            Ok(false)
        }
        outcome => outcome,
    }
}

fn check(part: &Path) -> io::Result<bool> {
    let Some(listed) = parse(&fs::read(part.join("checksums.txt"))?) else { return Ok(false) };
    for (name, size, hash) in listed {
        let path = part.join(&name);
        let is_whole = if name.ends_with(".proj") {
            check(&path)?
        } else {
            fs::metadata(&path)?.len() == size && hash_of(&path)? == hash
        };
        if !is_whole {
            return Ok(false);
        }
    }
    Ok(lists_columns(&fs::read(part.join("columns.txt"))?))
}

/// The damaged ones among the files that have no checksum, and that the engine can do without.
pub(super) fn spoilt_extras(part: &Path) -> impl Iterator<Item = PathBuf> {
    [
        ("default_compression_codec.txt", names_codec as fn(&[u8]) -> bool),
        ("metadata_version.txt", |text| !text.is_empty() && text.iter().all(u8::is_ascii_digit)),
        ("columns_substreams.txt", lists_substreams),
    ]
    .into_iter()
    .map(|(name, is_sound)| (part.join(name), is_sound))
    .filter(|(path, is_sound)| fs::read(path).is_ok_and(|text| !is_sound(&text)))
    .map(|(path, _)| path)
}

/// Each file's name, size and hash. Nothing is listed by a sound file in a later engine's form,
/// which must not be taken for damage.
fn parse(file: &[u8]) -> Option<Vec<(String, u64, u128)>> {
    let (mut frames, mut plain) = (file.strip_prefix(HEADER)?, Vec::new());
    match frames.split_off(..2)? {
        b"4\n" => {}
        [b'5'..=b'9', b'\n'] => return Some(Vec::new()),
        _ => return None,
    }
    while !frames.is_empty() {
        let hash = take_hash(&mut frames)?;
        let size = |at: usize| Some(u32::from_le_bytes(*frames.get(at..)?.first_chunk()?) as usize);
        let (packed, unpacked) = (size(1)?, size(5)?);
        let frame = frames.split_off(..packed).filter(|frame| city(frame) == hash)?;
        if frame.first() != Some(&LZ4) {
            return Some(Vec::new());
        }
        plain.extend(lz4_flex::block::decompress(frame.get(FRAME_HEADER_BYTES..)?, unpacked).ok()?);
    }
    let rest = &mut plain.as_slice();
    let count = decode_varint(rest).ok()?;
    let entry = |_| {
        let length = decode_varint(rest).ok()? as usize;
        let name = String::from_utf8(rest.split_off(..length)?.to_vec()).ok()?;
        let (size, hash) = (decode_varint(rest).ok()?, take_hash(rest)?);
        if *rest.split_off_first()? != 0 {
            // The size and hash before compression.
            decode_varint(rest).ok()?;
            take_hash(rest)?;
        }
        Some((name, size, hash))
    };
    (0..count).map(entry).collect()
}

fn take_hash(bytes: &mut &[u8]) -> Option<u128> {
    Some(u128::from_le_bytes(bytes.split_off(..16)?.try_into().ok()?))
}

fn city(bytes: &[u8]) -> u128 {
    cityhash_102_128(bytes).rotate_right(64)
}

fn hash_of(path: &Path) -> io::Result<u128> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let (mut hash, mut block) = (0, Vec::with_capacity(2 * BLOCK_BYTES as usize));
    loop {
        block.clear();
        block.extend(u128::to_le_bytes(hash ^ SEED_MASK));
        if file.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? == 0 {
            return Ok(hash);
        }
        hash = city(&block);
    }
}

/// How many columns the file says it lists, and its further lines.
fn column_list<'a>(file: &'a [u8], header: &str) -> Option<(usize, Vec<&'a str>)> {
    let text = str::from_utf8(file).ok().filter(|text| !text.contains('\0'))?;
    let mut lines = text.strip_prefix(header)?.strip_suffix('\n')?.lines();
    Some((lines.next()?.strip_suffix(" columns:")?.parse().ok()?, lines.collect()))
}

fn lists_columns(file: &[u8]) -> bool {
    column_list(file, "columns format version: 1\n").is_some_and(|(count, lines)| {
        lines.len() == count && lines.iter().all(|line| line.starts_with('`'))
    })
}

fn lists_substreams(file: &[u8]) -> bool {
    column_list(file, "columns substreams version: 1\n").is_some_and(|(count, lines)| {
        let announced = |line: &&str| line.split_once(" substreams for ")?.0.parse::<usize>().ok();
        let streams: Vec<_> = lines.iter().filter_map(announced).collect();
        streams.len() == count && lines.len() == count + streams.iter().sum::<usize>()
    })
}

fn names_codec(text: &[u8]) -> bool {
    text.starts_with(b"CODEC(") && text.ends_with(b")") && !text.contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_engines_checksums_are_not_damage_unless_they_are_cut_short() {
        let frame = b"\x90\x0a\0\0\0\x01\0\0\0?";
        let other_codec = [HEADER, b"4\n", &city(frame).to_le_bytes(), frame].concat();
        assert_eq!(parse(&other_codec), Some(Vec::new()));
        assert_eq!(parse(&[HEADER, b"5\n?"].concat()), Some(Vec::new()));
        (0..other_codec.len()).for_each(|end| assert_eq!(parse(&other_codec[..end]), None));
    }
}
