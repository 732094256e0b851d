//! The layout of frames, and what a draft leaves behind.

use std::fs;
use std::io::Write;

use tokenledger_files::durable::Draft;
use tokenledger_files::frame::{self, Large, Small};
use tokenledger_files::{create_once, read_text};

#[test]
fn frames_keep_their_released_layout_and_show_damage() {
    let (mut small, mut large, mut body) = (Vec::new(), Vec::new(), Vec::new());
    Small::append(&mut small, |out| out.write_all(b"abc")).unwrap();
    Large::append(&mut large, |out| out.write_all(b"abc")).unwrap();
    assert_eq!(small, b"\x03\0\0\0\x50\x39\x2f\x89abc");
    assert_eq!(large, b"\x03\0\0\0\x50\x39\x2f\x89\x94\x5f\xaf\x78abc");
    for at in 0..large.len() {
        let mut flipped = large.clone();
        flipped[at] ^= 1;
        for mut damaged in [&large[..at], &flipped[..]] {
            assert!(frame::is_damage(&Large::read(&mut damaged, &mut body).unwrap_err()));
        }
    }
    large.extend(frame::END);
    let mut rest = &large[..];
    for expected in [&b"abc"[..], b""] {
        Large::read(&mut rest, &mut body).unwrap();
        assert_eq!(body, expected);
    }
}

#[test]
fn a_file_changes_only_when_a_draft_is_committed() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new/file");
    create_once(&path, b"first").unwrap();
    create_once(&path, b"second").unwrap();
    drop(Draft::holding(&path, &[b"third"]).unwrap());
    assert_eq!(read_text(&path).unwrap().unwrap(), "first");
    Draft::holding(&path, &[b"four", b"th"]).unwrap().commit().unwrap();
    assert_eq!(read_text(&path).unwrap().unwrap(), "fourth");
    assert_eq!(fs::read_dir(dir.path().join("new")).unwrap().count(), 1);
}
