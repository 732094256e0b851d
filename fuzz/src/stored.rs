//! Files that we wrote ourselves, after damage: frames, backups, batches, parts and the state.

#[path = "../../receiver/store/src/embedded/checksums.rs"]
mod checksums;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::LazyLock;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tokenledger_exporter::Outbox;
use tokenledger_files::frame::{Small, is_damage};
use tokenledger_store::fuzzing::{read_archive, write_archive};

use crate::Target;
use crate::inputs::{self, fixtures, released, stretches};
use crate::machine::{Machine, Totals};

const TRANSCRIPT: &str = "projects/shop/session.jsonl";
const STATE_HEADER_BYTES: usize = "tokenledger state\n".len() + 1;

pub const TARGETS: &[Target] = &[
    Target {
        name: "frames",
        check: |input| {
            frames(input);
            archive(input);
            batch(input);
            part(input);
        },
        seeds: || {
            let files = released(r"\.rows$|\.backup$|\.batch$|requests-\d|request_facts/.*\.txt$");
            let unpacked = |(_, file): (String, Vec<u8>)| {
                let mut plain = Vec::new();
                GzDecoder::new(&*file).read_to_end(&mut plain).map_or(file.clone(), |_| plain)
            };
            files.into_iter().map(unpacked).chain(PART.values().cloned()).collect()
        },
        source: "receiver/store/src/archive.rs receiver/store/src/embedded/checksums.rs",
        is_json: false,
    },
    Target {
        name: "state",
        check: state,
        seeds: || (0..40).map(|seed| Vec::from_iter((0..4).map(|at| seed * 5 + at))).collect(),
        source: "exporter/src/state",
        is_json: false,
    },
];

/// What is read was written just so, and a frame with any byte changed or missing is damage.
fn frames(input: &[u8]) {
    let (mut rest, mut body, mut again) = (input, Vec::new(), Vec::new());
    while Small::read(&mut rest, &mut body).is_ok() && !body.is_empty() {
        Small::append(&mut again, |out| out.write_all(&body)).unwrap();
    }
    assert!(input.starts_with(&again));

    let (mut frame, mut random) = (Vec::new(), inputs::random(input));
    Small::append(&mut frame, |out| out.write_all(&[input, b"."].concat())).unwrap();
    let at = random.usize(..frame.len());
    assert!(Small::read(&mut &frame[..at], &mut body).is_err_and(|error| is_damage(&error)));
    frame[at] ^= random.u8(1..);
    assert!(Small::read(&mut &*frame, &mut body).is_err() || body.is_empty());
}

/// The input is what gzip holds. An archive that opens can be written again, and no cut of it opens.
fn archive(input: &[u8]) {
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    packed.write_all(input).unwrap();
    let packed = packed.finish().unwrap();
    let Ok(read) = read_archive(&packed) else { return };
    assert!(read_archive(&packed[..inputs::random(input).usize(..packed.len())]).is_err());
    assert_eq!(read_archive(&write_archive(read.clone()).unwrap()).unwrap(), read);
}

/// No cut of a sound batch gives another request. libFuzzer can work out a checksum, so the input
/// itself may be a sound batch that nobody wrote.
fn batch(input: &[u8]) {
    let read = |file: &[u8]| {
        let dir = std::env::temp_dir();
        inputs::write(&dir.join("batch"), file);
        Outbox::new(&dir).request_in(&dir.join("batch")).unwrap()
    };
    if let Some(request) = read(input) {
        let cut = &input[..inputs::random(input).usize(..input.len())];
        assert!(read(cut).is_none_or(|read| read == request));
    }
}

/// The files of one of a released ledger's parts.
static PART: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let (list, _) = released(r"checksums\.txt$").remove(0);
    let files =
        released(&format!("^{}[^/]+$", regex::escape(list.trim_end_matches("checksums.txt"))));
    files.into_iter().map(|(path, it)| (path.rsplit('/').next().unwrap().into(), it)).collect()
});

/// Damage to a part's lists is an answer, and never an error that would stop a start.
fn part(input: &[u8]) {
    let names = ["checksums.txt", "columns.txt", "columns_substreams.txt"];
    let Some(place) = ["checksums", "columns f", "columns s"]
        .iter()
        .position(|it| input.starts_with(it.as_bytes()))
    else {
        return;
    };
    let dir = inputs::scratch("part");
    PART.iter().for_each(|(name, bytes)| inputs::write(&dir.join(name), bytes));
    assert!(checksums::is_whole(&dir).unwrap());
    inputs::write(&dir.join(names[place]), input);
    checksums::is_whole(&dir).unwrap();
    assert!(checksums::spoilt_extras(&dir).all(|path| path.ends_with(names[place])));
}

/// Each four bytes of input are an edit to the journal or to the request log. Whatever they do, the
/// next export loses no request and adds none. Where they come with a right checksum, it only has to end.
fn state(input: &[u8]) {
    const FILES: [&str; 2] = ["journal", "requests-0"];
    static HISTORY: LazyLock<(Vec<Vec<u8>>, Totals)> = LazyLock::new(|| {
        let files =
            fixtures("cases", r"(streaming-growth|advisor-iteration|twin-requests).*\.jsonl$");
        let (pieces, mut machine) = (stretches(&files, 2), Machine::new("", false));
        machine.append(TRANSCRIPT, &pieces.concat());
        machine.export().unwrap();
        (pieces, machine.totals())
    });
    let (pieces, expected) = &*HISTORY;
    let mut machine = Machine::new("", false);
    let (last, earlier) = pieces.split_last().unwrap();
    for piece in earlier.chunks(earlier.len().div_ceil(2)) {
        machine.append(TRANSCRIPT, &piece.concat());
        machine.export().unwrap();
    }
    let is_forged = input.len() % 2 == 1;
    for [kind, high, low, byte] in input.as_chunks().0.iter().take(16) {
        let path = machine.options.dir.join(FILES[usize::from(kind & 1)]);
        let mut file = fs::read(&path).unwrap();
        let at = usize::from(u16::from_be_bytes([*high, *low])) % (file.len() + 1);
        match kind >> 1 & 7 {
            0 => file.truncate(at),
            1 => file[at..].fill(0),
            2 => file.insert(at, *byte),
            3 => file.extend_from_within(at..),
            _ => file.get_mut(at).into_iter().for_each(|old| *old = *byte),
        }
        inputs::write(&path, &file);
    }
    machine.append(TRANSCRIPT, last);
    if is_forged {
        seal(&machine.options.dir.join(FILES[0]), STATE_HEADER_BYTES);
        seal(&machine.options.dir.join(FILES[1]), 0);
        return drop(machine.export());
    }
    match machine.export() {
        Ok(()) => assert_eq!(machine.totals(), *expected),
        Err(error) => assert!(error.to_string().contains("a newer tokenledger"), "{error:#}"),
    }
}

/// Gives each frame after `start` the checksum of what it now holds.
fn seal(path: &Path, start: usize) {
    let file = fs::read(path).unwrap();
    let Some((head, mut rest)) = file.split_at_checked(start) else { return };
    let mut sealed = head.to_vec();
    while let Some(length) = rest.first_chunk().map(|it| u32::from_le_bytes(*it) as usize)
        && let Some(frame) = rest.split_off(..Small::HEADER_BYTES + length)
    {
        Small::append(&mut sealed, |out| out.write_all(&frame[Small::HEADER_BYTES..])).unwrap();
    }
    inputs::write(path, &sealed);
}
