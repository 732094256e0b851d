//! Decides whether a reader's statement may run on the embedded engine.
//!
//! `readonly` alone still lets a statement read files, write one with `INTO OUTFILE` and reset
//! itself with `SETTINGS`. So the engine's own parser is asked three times, and we never parse
//! the reader's spelling ourselves.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{Query, StoreError, reader_functions};
use crate::engine::Connection;

const STATEMENTS: [&str; 6] =
    ["SelectWithUnionQuery", "SelectIntersectExceptQuery", "Describe", "Show", "Exists", "Explain"];
const TABLE_FUNCTIONS: [&str; 5] =
    ["numbers", "generate_series", "generateSeries", "values", "SQLStandardValues"];
/// Our views that take parameters are called like table functions. No real one is named so.
const RANGE_VIEW_SUFFIX: &str = "_between";
/// What drivers and editors look up. Other system tables show the receiver's own statements,
/// with their values, or the machine's folders.
const SYSTEM_TABLES: [&str; 18] = [
    "asynchronous_metrics",
    "columns",
    "data_skipping_indices",
    "data_type_families",
    "databases",
    "events",
    "formats",
    "functions",
    "keywords",
    "merges",
    "metrics",
    "numbers",
    "one",
    "parts",
    "settings",
    "table_functions",
    "tables",
    "time_zones",
];

pub(super) struct Admitted {
    /// In the engine's own spelling, and without its `FORMAT` clause.
    pub(super) statement: String,
    pub(super) format: String,
}

/// `connection` must not have the reader's own settings, since `limit` or `offset` would cut
/// short what is checked here.
pub(super) fn admit(connection: &mut Connection, query: &Query) -> Result<Admitted, StoreError> {
    // This comes first because it gives the reader the engine's own syntax error.
    let respell = Query::new("SELECT formatQuerySingleLine({sql:String})").bind("sql", &query.sql);
    let respelled =
        connection.query(&respell.sql, "RawBLOB", &respell.parameters).map_err(unwrapped)?;
    if !connection.is_one_read(&query.sql) {
        return Err(refuse("only one statement that changes nothing may be run"));
    }
    let respelled = escape_invalid_utf8(&respelled);
    let (statement, own_format) = check_words(&respelled, reader_functions::refused(connection)?)?;

    let tree = connection
        .query(&format!("EXPLAIN AST {statement}"), "TabSeparatedRaw", &query.parameters)
        .map_err(StoreError::from_message)?;
    check_tree(&String::from_utf8_lossy(&tree))?;
    let format = own_format.unwrap_or(&query.format).to_owned();
    Ok(Admitted { statement: statement.to_owned(), format })
}

/// The engine spells `'\xFF'` with the byte itself. Such bytes stand only within quotes.
fn escape_invalid_utf8(statement: &[u8]) -> String {
    let chunks = statement.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// The engine's error, less its account of our own wrapping query.
fn unwrapped(mut message: String) -> StoreError {
    let wrapping =
        [": In scope SELECT formatQuerySingleLine", ": while executing 'FUNCTION formatQuery"];
    if let Some(start) = wrapping.iter().find_map(|marker| message.find(marker))
        && let Some(name) = message[start..].rfind(" (")
    {
        message.drain(start..start + name);
    }
    StoreError::from_message(message)
}

fn refuse(reason: impl AsRef<str>) -> StoreError {
    StoreError::Refused(format!("the ledger is read-only here: {}", reason.as_ref()))
}

/// Checks the engine's own spelling of a statement, and splits off its `FORMAT` clause.
pub(super) fn check_words<'a>(
    statement: &'a str,
    refused_functions: &HashSet<String>,
) -> Result<(&'a str, Option<&'a str>), StoreError> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?s)'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*"|[A-Za-z0-9_]+|[^ ]"#,
        )
        .expect("a valid pattern")
    });
    let tokens: Vec<_> = TOKEN.find_iter(statement).collect();
    let shows = tokens.first().is_some_and(|token| token.as_str() == "SHOW");
    let mut previous = ["", ""];
    for found in &tokens {
        let (before, token) = (&statement[..found.start()], found.as_str());
        let name = token.trim_matches(['`', '"']);
        if previous == ["system", "."] && !SYSTEM_TABLES.contains(&name) {
            return Err(refuse(format!("system.{name} may not be read")));
        }
        if refused_functions.contains(&name.to_lowercase()) {
            return Err(refuse(format!("the name `{name}` is not allowed, even for a column")));
        }
        match token {
            "SETTINGS" if !matches!(before, "SHOW " | "SHOW CHANGED ") => {
                return Err(refuse("a SETTINGS clause is not allowed"));
            }
            "PROCESSLIST" if shows => return Err(refuse("SHOW PROCESSLIST is not allowed")),
            "Identifier" if previous[1] == ":" => {
                return Err(refuse("Identifier parameters are not allowed"));
            }
            // The syntax tree leaves out the filter of SHOW.
            "(" if shows => return Err(refuse("SHOW with parentheses is not allowed")),
            _ => previous = [previous[1], name],
        }
    }
    Ok(match tokens.as_slice() {
        [.., keyword, format] if keyword.as_str() == "FORMAT" => {
            (statement[..keyword.start()].trim_end(), Some(format.as_str().trim_matches('`')))
        }
        _ => (statement, None),
    })
}

/// Checks the output of `EXPLAIN AST`: a node a line, each parent before its children.
pub(super) fn check_tree(tree: &str) -> Result<(), StoreError> {
    let nodes: Vec<&str> = tree.lines().map(str::trim_start).collect();
    if !nodes.first().is_some_and(|root| STATEMENTS.iter().any(|kind| root.starts_with(kind))) {
        return Err(refuse("only SELECT, DESCRIBE, SHOW, EXISTS and EXPLAIN may be run"));
    }
    for pair in nodes.windows(2).filter(|pair| pair[0].starts_with("TableExpression")) {
        if let Some(function) =
            pair[1].strip_prefix("Function ").and_then(|rest| rest.split(' ').next())
            && !function.ends_with(RANGE_VIEW_SUFFIX)
            && !TABLE_FUNCTIONS.iter().any(|allowed| function.eq_ignore_ascii_case(allowed))
        {
            return Err(refuse(format!("the table function `{function}` is not allowed")));
        }
    }
    Ok(())
}

#[cfg(test)]
#[path = "gate_tests.rs"]
mod tests;
