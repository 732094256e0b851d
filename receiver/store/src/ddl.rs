//! Reads our own `CREATE TABLE` statements, so that nothing has to repeat what they say.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug)]
pub(super) struct CreateTable<'a> {
    pub(super) name: &'a str,
    /// With their parentheses.
    pub(super) columns: &'a str,
    pub(super) engine: &'a str,
    pub(super) engine_arguments: &'a str,
    /// Everything after the engine.
    pub(super) clauses: &'a str,
    /// The expressions that say which rows are one.
    pub(super) sorting_key: Vec<&'a str>,
}

impl<'a> CreateTable<'a> {
    pub(super) fn parse(statement: &'a str) -> Option<Self> {
        static STATEMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"(?s)^CREATE TABLE IF NOT EXISTS (\w+)\s*(\(.*\))\s*",
                r"ENGINE = (\w*MergeTree)(?:\(([^)]*)\))?",
                r"(.*?\sORDER BY (.*?)(?:\s+(?:PARTITION BY|PRIMARY KEY|TTL|SETTINGS)\s.*)?)$",
            ))
            .expect("a valid pattern")
        });
        let parts = STATEMENT.captures(statement.trim())?;
        let part = |index| parts.get(index).map_or("", |part| part.as_str());
        Some(Self {
            name: part(1),
            columns: part(2),
            engine: part(3),
            engine_arguments: part(4),
            clauses: part(5),
            sorting_key: elements(part(6)),
        })
    }
}

/// The elements of a tuple, or a lone expression.
fn elements(key: &str) -> Vec<&str> {
    let list = key.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(key);
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    list.split(is_separator).map(str::trim).collect()
}
