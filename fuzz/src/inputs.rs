//! Seeds from `tests/fixtures`, words from the source, and what else every target needs.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

/// After every time in the fixtures.
pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// Text beyond this only slows a run.
const LONGEST_TEXT: usize = 120;

/// For choices that an input does not spell out. The same input makes the same ones.
pub fn random(input: &[u8]) -> Rng {
    Rng::with_seed(xxhash_rust::xxh3::xxh3_64(input))
}

/// An empty folder.
pub fn scratch(name: &str) -> PathBuf {
    let dir = std::env::temp_dir().join(name);
    let _ = fs::remove_dir_all(&dir);
    fs::create_dir_all(&dir).unwrap();
    dir
}

pub fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(ROOT).join(path)
}

pub fn files(dir: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = walkdir::WalkDir::new(in_repository(dir)).sort_by_file_name().into_iter();
    entries.map(Result::unwrap).filter(|it| it.file_type().is_file()).map(|it| it.into_path())
}

/// The fixtures below `dir` whose paths match.
pub fn fixtures(dir: &str, pattern: &str) -> Vec<Vec<u8>> {
    let pattern = Regex::new(pattern).unwrap();
    let files = files(&format!("tests/fixtures/{dir}"));
    let found = files.filter(|path| pattern.is_match(&path.to_string_lossy()));
    found.map(|path| fs::read(path).unwrap()).collect()
}

/// The paths and contents of what released versions stored, where the path matches.
pub fn released(pattern: &str) -> Vec<(String, Vec<u8>)> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for path in files("tests/fixtures/released").filter(|it| it.extension().unwrap() == "gz") {
        let mut archive =
            tar::Archive::new(flate2::read::GzDecoder::new(File::open(&path).unwrap()));
        for mut entry in archive.entries().unwrap().map(Result::unwrap) {
            let name = Path::new(path.file_name().unwrap()).join(entry.path().unwrap());
            let (name, mut bytes) = (name.display().to_string(), Vec::new());
            if pattern.is_match(&name) && entry.read_to_end(&mut bytes).unwrap() > 0 {
                found.push((name, bytes));
            }
        }
    }
    found
}

pub fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

pub fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// A line of JSON with its long strings and lists cut short.
pub fn shortened(json: &[u8]) -> Vec<u8> {
    fn shorten(value: &mut Value) {
        match value {
            Value::String(text) => text.truncate(text.floor_char_boundary(LONGEST_TEXT)),
            Value::Array(items) => {
                items.truncate(6);
                items.iter_mut().for_each(shorten);
            }
            Value::Object(members) => members.values_mut().for_each(shorten),
            _ => {}
        }
    }
    let Ok(mut value) = serde_json::from_slice(json) else {
        return [&json[..json.len().min(2000)], b"\n"].concat();
    };
    shorten(&mut value);
    format!("{value}\n").into_bytes()
}

/// Runs of a few lines, each after its file's first, which often says whose the rest are.
pub fn stretches(files: &[Vec<u8>], length: usize) -> Vec<Vec<u8>> {
    let of_file = |file: &Vec<u8>| {
        let lines = Vec::from_iter(lines(file).map(shortened));
        let Some((first, rest)) = lines.split_first() else { return Vec::new() };
        if rest.is_empty() {
            return lines;
        }
        Vec::from_iter(rest.chunks(length).map(|run| [first.clone(), run.concat()].concat()))
    };
    files.iter().flat_map(of_file).collect()
}

/// The string literals in `source`, and the words of those that are lists.
pub fn literals(source: &str) -> Vec<String> {
    let literal = Regex::new(r#"(?s)//[^\n]*|'\\?.'|"((?:[^"\\]|\\.)*)""#).unwrap();
    let mut words = BTreeSet::new();
    for path in source.split(' ').flat_map(files) {
        let text = fs::read_to_string(path).unwrap();
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for found in literal.captures_iter(text).filter_map(|found| found.get(1)) {
            let text = found.as_str().replace("\\\"", "\"");
            words.extend(text.split_whitespace().chain([&*text]).map(String::from));
        }
    }
    words.into_iter().filter(|word| (1..=60).contains(&word.len())).collect()
}
