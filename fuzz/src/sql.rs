//! What the SQL port reads: statements, the engine's syntax trees, and blocks of Native.

#[path = "../../receiver/src/sql_port/native.rs"]
mod native;

use std::sync::LazyLock;

use regex::Regex;
use tokenledger_store::fuzzing::{check_tree, check_words, in_utc, transpose};
use tokenledger_store::quote;

use crate::Target;
use crate::inputs::texts;

pub const TARGETS: &[Target] = &[
    Target {
        name: "sql",
        check: |input| {
            let statement = String::from_utf8_lossy(input);
            gate(&statement);
            view_arguments(&statement);
        },
        seeds: || {
            texts(&[
                r"SELECT 'a\'b', `c d`, x FROM system.tables WHERE y = {p:String} FORMAT JSON",
                "SHOW CHANGED SETTINGS LIKE 'a'",
                "SELECT /* ( */ 1 FROM usage_between(since = f([1, 2]), until == $a$,$a$) -- )",
                "SelectWithUnionQuery (children 1)\n TableExpression (children 1)\n  Function numbers",
            ])
        },
        source: "receiver/store/src/gate.rs receiver/store/src/view_arguments.rs",
        is_json: false,
    },
    Target {
        name: "native",
        check: |input| {
            reframed(input);
            transposed(input);
        },
        seeds: || {
            let block = |kind: &str, values: &[u8]| {
                [b"\x01\x01\x01c", &[kind.len() as u8][..], kind.as_bytes(), values].concat()
            };
            let words =
                |words: &[u64]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
            let dictionary =
                [words(&[1, 0x600, 1]), b"\x01a".into(), words(&[1]), vec![0]].concat();
            vec![
                block("Tuple(a Nullable(UInt8), `b c` Enum8('(' = 1), Decimal(9, 2))", &[0; 7]),
                block("Map(String, FixedString(2))", &[words(&[1]), b"\x01abc".into()].concat()),
                block("LowCardinality(Nullable(String))", &dictionary),
                block("Variant(String, UInt8)", &[words(&[0]), vec![1, 7]].concat()),
                block("Polygon", &words(&[1, 1, 0, 0])),
                b"Array(Tuple(UInt8, LowCardinality(String)));UInt16\n\x01\x07\x01a\x01\x02".into(),
            ]
        },
        source: "receiver/store/src/column_type.rs",
        is_json: false,
    },
];

/// The words and marks outside strings, and the quoted names. `None` if a quote stays open.
fn tokens(statement: &str) -> Option<Vec<String>> {
    let (mut rest, mut tokens) = (statement.chars().peekable(), Vec::new());
    let is_word = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '_';
    while let Some(first) = rest.next() {
        let mut token = String::from(first);
        match first {
            ' ' => continue,
            '\'' | '`' | '"' => loop {
                token.push(rest.next()?);
                match token.chars().last()? {
                    '\\' => token.push(rest.next()?),
                    last if last == first => break,
                    _ => {}
                }
            },
            _ if is_word(&first) => token.extend(std::iter::from_fn(|| rest.next_if(is_word))),
            _ => {}
        }
        tokens.push(token);
    }
    Some(tokens)
}

/// Against a second reader of quotes: what is forbidden is refused outside them, and only there.
fn gate(text: &str) {
    let _ = check_tree(text);
    assert!(check_tree(&format!("{text}\nTableExpression\n Function url (children 1)")).is_err());
    let literal = format!("SELECT {}", quote(text));
    assert_eq!(check_words(&literal).unwrap(), (&*literal, None));
    let Some(tokens) = tokens(text) else { return drop(check_words(text)) };
    for forbidden in ["file('a')", "x SETTINGS a = 1", "system.processes", "{a:Identifier}"] {
        assert!(check_words(&format!("{text} {forbidden}")).is_err(), "{forbidden}");
    }
    if let Ok((kept, format)) = check_words(text) {
        assert!(text.starts_with(kept) && (format.is_some() || kept == text));
        let is_file = |token: &String| token.trim_matches(['`', '"']).eq_ignore_ascii_case("file");
        assert!(!tokens.iter().any(is_file));
        assert!(text.starts_with("SHOW") || !tokens.iter().any(|token| token == "SETTINGS"));
    }
}

/// A conversion only wraps its argument, and text in a string is left alone.
fn view_arguments(text: &str) {
    static ADDED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r" if\(toTypeName\(\(|\) AS _time_\d+\) LIKE '%DateTime%', ",
            r"toString\(toDateTime64\(_time_\d+, 3, 'UTC'\)\), toString\(_time_\d+\)\)"
        ))
        .unwrap()
    });
    if !text.contains("toTypeName") && !text.contains("_time_") {
        assert_eq!(ADDED.replace_all(&in_utc(text), ""), text);
    }
    let call = |argument: &str| format!("SELECT 1 FROM usage_between(since = {argument}, a = 1)");
    assert_eq!(in_utc(&call(&quote(text))), in_utc(&call("'x'")).replace("'x'", &quote(text)));
}

/// Bytes are only added, blocks stand alone, and one that is cut short is refused.
fn reframed(blocks: &[u8]) {
    let Ok(output) = native::reframe(blocks, 54454) else { return };
    let mut rest = output.iter();
    assert!(blocks.iter().all(|byte| rest.any(|kept| kept == byte)));
    assert_eq!(native::reframe(&blocks.repeat(2), 54454), Ok(output.repeat(2)));
    assert!(blocks.split_last().is_none_or(|(_, cut)| native::reframe(cut, 54454).is_err()));
}

/// The input is types with `;` between, a newline, and RowBinary. The block must be sound Native.
fn transposed(input: &[u8]) {
    let Some(end) = memchr::memchr(b'\n', input) else { return };
    let kinds = String::from_utf8_lossy(&input[..end]);
    let columns = Vec::from_iter(kinds.split(';').map(|kind| ("c".to_owned(), kind.to_owned())));
    if let Some(block) = transpose(&columns, &input[end + 1..]) {
        assert_eq!(native::reframe(&block, 0).unwrap()[8..], block);
    }
}
