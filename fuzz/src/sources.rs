//! What the sources share: the JSON scanner, recovery, abridging, shell commands and limit notices.

#[allow(dead_code)]
#[path = "../../exporter/src/abridge.rs"]
mod abridge;
#[path = "../../exporter/src/sources/commands.rs"]
mod commands;
#[allow(dead_code)]
#[path = "../../exporter/src/sources/json.rs"]
pub mod json;
#[path = "../../exporter/src/sources/claude_code/limits.rs"]
mod limits;
#[allow(dead_code)]
#[path = "../../exporter/src/sources/recover.rs"]
mod recover;
#[path = "../../exporter/src/sources/shell.rs"]
mod shell;

use std::sync::LazyLock;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::Target;
use crate::inputs::{self, NOW, fixtures, lines, shortened, texts};
use abridge::Abridged;
use commands::Commands;
use json::{Raw, Scanner};

pub const TARGETS: &[Target] = &[
    Target {
        name: "json",
        check: |input| {
            scanned(input);
            recovered(input);
            abridged(input);
        },
        seeds: || {
            let escapes =
                format!(r#"{{"\u0061":["{}\\","\ud83d\ude00\b\f",-1.5e3]}}"#, r#"a\""#.repeat(40));
            let files = fixtures("cases", r"\.jsonl$");
            let last = files.iter().filter_map(|file| lines(file).last());
            last.chain([escapes.as_bytes()]).map(shortened).collect()
        },
        source: "exporter/src/sources/json.rs",
        is_json: true,
    },
    Target {
        name: "shell",
        check: command,
        seeds: || {
            texts(&[
                "cd a && A=1 timeout 5m uv run --with x pytest -q 2>&1 | tail # go test",
                "bash -lc 'npm run test:unit; gh pr view \"$(git rev-parse `pwd`)\"'",
                "cat <<-'END' > a\ncargo test\nEND\nmake -C b check test \\\n --help",
            ])
        },
        source: "exporter/src/sources/commands.rs exporter/src/sources/shell.rs",
        is_json: false,
    },
    Target {
        name: "notices",
        check: notice,
        seeds: || {
            let files = fixtures("cases", r"limit-.*\.jsonl$").concat();
            let records = lines(&files).filter_map(|line| serde_json::from_slice(line).ok());
            let text = |it: Value| Some(it["message"]["content"][0]["text"].as_str()?.into());
            records.filter_map(text).collect()
        },
        source: "exporter/src/sources/claude_code/limits.rs",
        is_json: false,
    },
];

/// What serde_json reads, the scanner reads alike. It may take more, such as text that is not UTF-8.
fn scanned(input: &[u8]) {
    let scanned = Scanner::new(input, 0).value();
    if serde_json::from_slice::<IgnoredAny>(input).is_ok() {
        assert_eq!(scanned.as_ref().map(|raw| raw.bytes()), Ok(input.trim_ascii()));
    }
    if let Ok(raw) = scanned {
        assert_same(raw, serde_json::from_slice(input).ok().as_ref(), 0);
    }
}

/// With nothing `expected`, it only reads everything in every way.
fn assert_same(raw: Raw<'_>, expected: Option<&Value>, depth: usize) {
    let (text, count, time_ms) = (raw.text(), raw.count(), raw.time_ms());
    assert_eq!(time_ms, raw.time().map(Timestamp::as_millisecond), "{text}");
    let (items, fields) = if depth < 16 { (raw.items(), raw.fields()) } else { return };
    match expected {
        Some(Value::String(expected)) => {
            assert_eq!(text, *expected);
            if let (Ok(time), None) = (expected.parse::<Timestamp>(), count) {
                assert_eq!(time_ms, Some(time.as_millisecond()));
            }
        }
        Some(Value::Number(number)) => {
            assert_eq!(raw.number(), number.as_f64().filter(|it| *it >= 0.0));
            assert!(number.as_u64().is_none_or(|it| it >= 1 << 53 || count == Some(it)));
        }
        Some(Value::Array(expected)) => {
            assert_eq!(items.len(), expected.len());
            items.iter().zip(expected).for_each(|(raw, it)| assert_same(*raw, Some(it), depth + 1));
        }
        Some(Value::Object(expected)) => {
            assert!(
                fields.iter().all(|(key, _)| expected.contains_key(str::from_utf8(key).unwrap()))
            );
            expected.iter().for_each(|(key, it)| assert_same(raw.get(key), Some(it), depth + 1));
        }
        Some(other) => assert_eq!((raw.is_set(), raw.is_true()), (!other.is_null(), other == true)),
        None => {
            let inner = items.into_iter().chain(fields.into_iter().map(|(_, raw)| raw));
            inner.for_each(|raw| assert_same(raw, None, depth + 1));
        }
    }
}

/// Only whole objects are recovered, and a record outlasts a tear in the one before it.
fn recovered(input: &[u8]) {
    const INTACT: &[u8] = br#"{"uuid":"intact","m":{"a":[1]}}"#;
    recover::intact_records(input, |record| assert!(Raw::whole(record).is_ok()));
    if serde_json::from_slice::<Value>(input).is_ok_and(|it| it.is_object()) {
        let torn = &input[..inputs::random(input).usize(..input.len())];
        let (line, mut is_found) = ([torn, INTACT].concat(), false);
        recover::intact_records(&line, |record| is_found |= record == INTACT);
        assert!(is_found, "{}", line.escape_ascii());
    }
}

/// How the bytes arrive makes no difference, and a small value stays as it is.
fn abridged(input: &[u8]) {
    let (mut whole, mut pieces) = (Abridged::new(2), Abridged::new(2));
    whole.extend(input);
    input.chunks(inputs::random(input).usize(1..9)).for_each(|piece| pieces.extend(piece));
    assert_eq!(whole.bytes(), pieces.bytes());
    if let Ok(value) = serde_json::from_slice::<Value>(input) {
        let kept: Value = serde_json::from_slice(whole.bytes().unwrap()).unwrap();
        assert!(input.len() > 4096 || kept == value);
    }
}

/// Quoted text is no command, and what follows a script takes nothing from its class.
fn command(input: &[u8]) {
    static COMMANDS: LazyLock<Commands> = LazyLock::new(|| Commands::new(&["gh".into()]).unwrap());
    let class = |script: &str| {
        let json = Value::from(script).to_string();
        COMMANDS.classify(Scanner::new(json.as_bytes(), 0).value().unwrap())
    };
    let script = String::from_utf8_lossy(input);
    let quoted = format!("'{}'", script.replace('\'', r"'\''"));
    let mut commands = Vec::new();
    shell::for_each_command(&format!("echo x{quoted}"), &mut |words| commands.push(words.to_vec()));
    assert_eq!(commands, [["echo".to_owned(), format!("x{script}")]]);
    assert_eq!(class(&format!("echo {quoted}")), Default::default());
    let after = class(&format!("pytest\n{script}"));
    assert!(after.is_test && after.programs.is_superset(&class(&script).programs));
}

/// Letter case and spacing say nothing, and a reset is within about a year of its notice.
fn notice(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let loud = format!(" {}\n", text.to_ascii_uppercase().replace(' ', "  "));
    assert_eq!(limits::kind(&text), limits::kind(&loud));
    let reset = limits::reset_time(&text, NOW, &TimeZone::UTC);
    assert_eq!(reset, limits::reset_time(&loud, NOW, &TimeZone::UTC));
    if let Some(reset) = reset.filter(|_| !text.contains('|')) {
        let [earliest, latest] = [-25, 368 * 24].map(SignedDuration::from_hours);
        assert!((earliest..latest).contains(&reset.duration_since(NOW)), "{reset}");
    }
    for written in [Timestamp::MIN, Timestamp::MAX] {
        limits::reset_time(&text, written, &TimeZone::UTC);
    }
}
