//! Real transcript lines, damaged at random.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::sources::json::Scanner;
use crate::{Options, dry_run};

const LINES_IN_FILE: usize = 250;
const INTACT: &str = r#"{"type":"assistant","requestId":"req_intact","message":{"model":"m","usage":{"output_tokens":7}}}"#;

fn real_lines() -> Vec<Vec<u8>> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    let files = walkdir::WalkDir::new(fixtures).sort_by_file_name().into_iter().flatten();
    let mut lines = Vec::new();
    for file in files.filter(|file| file.file_name().to_string_lossy().contains(".jsonl")) {
        let text = fs::read(file.path()).unwrap();
        let short =
            text.split(|byte| *byte == b'\n').filter(|line| (20..4000).contains(&line.len()));
        lines.extend(short.map(<[u8]>::to_vec));
    }
    lines
}

/// Puts a value of another type, or at the edge of its range, somewhere in `value`.
fn replace_a_value(value: &mut Value, random: &mut Rng) {
    let inner = match value {
        Value::Object(fields) => random.choice(fields.values_mut()),
        Value::Array(items) => random.choice(items),
        _ => None,
    };
    match inner {
        Some(inner) if inner.is_object() || inner.is_array() => replace_a_value(inner, random),
        Some(inner) => *inner = odd_value(random),
        None => *value = odd_value(random),
    }
}

fn odd_value(random: &mut Rng) -> Value {
    let values = json!([
        null,
        true,
        -1,
        0,
        0.5,
        u32::MAX,
        i64::MAX,
        u64::MAX,
        1e308,
        99_999_999_999u64,
        "",
        "\"",
        "é",
        "9999-12-30T00:00:00Z",
        "-009999-01-03T00:00:00Z",
        "1969-12-31T23:59:59Z",
        [],
        [{}],
        {},
        "You've hit your limit · resets 99:99pm (Nowhere/Land)",
        "a 'b $(c \\",
    ]);
    random.choice(values.as_array().unwrap()).unwrap().clone()
}

fn damage(line: &[u8], random: &mut Rng) -> Vec<u8> {
    if let (Ok(mut record), true) = (serde_json::from_slice::<Value>(line), random.u8(..3) > 0) {
        (0..random.usize(1..12)).for_each(|_| replace_a_value(&mut record, random));
        return record.to_string().into_bytes();
    }
    let mut bytes = line.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..bytes.len());
        match random.u8(..3) {
            0 => bytes[at] = random.u8(..),
            1 => bytes.insert(at, random.choice(*b"\"\\{}[],:\0 9").unwrap()),
            _ => drop(bytes.drain(at + 1..(at + random.usize(1..99)).min(bytes.len()))),
        }
    }
    bytes
}

/// `TOKENLEDGER_FUZZ_ROUNDS` makes it longer.
#[test]
fn damaged_lines_never_cost_the_next_one() {
    let rounds: usize =
        std::env::var("TOKENLEDGER_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap());
    let (lines, mut random) = (real_lines(), Rng::with_seed(1));
    let machine = crate::tests::Machine::new();
    let options = Options { titles: true, ticket_from_prompt: true, ..machine.options() };

    for round in 0..rounds / LINES_IN_FILE {
        let mut file = Vec::new();
        // Neighbours, since what a line means can depend on those before it.
        for line in lines.iter().cycle().skip(random.usize(..lines.len())).take(LINES_IN_FILE) {
            let line = damage(line, &mut random);
            if serde_json::from_slice::<Value>(&line).is_ok() {
                let scanned = Scanner::new(&line, 0).value().map(|value| value.bytes());
                assert_eq!(scanned, Ok(line.trim_ascii()), "round {round}");
            }
            file.extend(line);
            file.push(b'\n');
        }
        fs::write(machine.path("session.jsonl"), [&file, INTACT.as_bytes()].concat()).unwrap();
        let mut sent = Vec::new();
        let nowhere = crate::Destination::new("127.0.0.1:1", Default::default()).unwrap();
        let pass = dry_run(&options, &nowhere, &mut sent).unwrap();
        assert!(pass.damaged_lines > 0, "round {round}");
        assert!(String::from_utf8(sent).unwrap().contains("req_intact"), "round {round}");
    }
}
