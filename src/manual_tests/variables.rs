//! The environment variables in docs/configuration.md that are no setting's.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::{assert_none, code_spans, files, product_sources, read, table_rows};
use crate::config::variable_names;

const OTLP: &str = "OTEL_EXPORTER_OTLP_";
/// The starts of names that are only set for Grafana, or that look like variables and are none.
const NOT_READ: &str = "GF_ LEDGER_SQL_HOST LEDGER_SQL_PORT CARGO_ ACCESS_DENIED \
    AGGREGATION_TEMPORALITY AUTHENTICATION_FAILED BAD_ARGUMENTS CANONICAL_MODEL CLAUDE_SUFFIX \
    IS_FAST_ID NOT_IMPLEMENTED QUERY_IS_TOO_LARGE ROUTINE_TYPES SOCKET_TIMEOUT STATUS_CODE_ \
    TOO_MANY_ UNKNOWN_ UTC";
/// Libraries read these for us.
const READ_BY_LIBRARIES: [&str; 4] =
    ["BROWSER", "DBUS_SESSION_BUS_ADDRESS", "HOME", "XDG_RUNTIME_DIR"];

/// Every text in capitals in the source, and whether it is surely a variable's name: it has an
/// underscore, or its line reads the environment.
fn names_in_source() -> Vec<(String, bool)> {
    let capitals = Regex::new(r#""([A-Z][A-Z0-9_]+)""#).unwrap();
    let reading = Regex::new(r"\b(var|var_os|env_var|variable)\b[()]").unwrap();
    let suffix = Regex::new(r"^((LOGS|METRICS|TRACES)_)?(CLIENT_)?[A-Z]+$").unwrap();
    let mut names = Vec::new();
    for source in product_sources() {
        let joins_suffixes = source.contains(&format!("{OTLP}{{suffix}}"));
        for line in source.lines() {
            for (_, [name]) in capitals.captures_iter(line).map(|found| found.extract()) {
                let is_signal = ["LOGS", "METRICS", "TRACES"].contains(&name);
                names.push(match joins_suffixes && suffix.is_match(name) && !is_signal {
                    true => (format!("{OTLP}{name}"), true),
                    false => (name.to_owned(), name.contains('_') || reading.is_match(line)),
                });
            }
        }
    }
    let in_recipes = Regex::new(r"\b(TOKENLEDGER|OTEL)_[A-Z_]+").unwrap();
    for recipe in files("otel-config", &["js", "mjs", "cjs", "ts", "py"]) {
        names.extend(in_recipes.find_iter(&read(&recipe)).map(|it| (it.as_str().into(), true)));
    }
    // The page gives each standard variable once, not once for each signal.
    let signal = Regex::new(&format!("^{OTLP}(LOGS|METRICS|TRACES)_")).unwrap();
    names.into_iter().map(|(name, is_sure)| (signal.replace(&name, OTLP).into(), is_sure)).collect()
}

#[test]
fn the_reference_has_every_variable_that_is_read_and_no_other() {
    let page = read(Path::new("docs/configuration.md"));
    let rows = table_rows(&page, "Variable");
    let documented = rows.iter().flat_map(|row| code_spans(row[0]));
    let documented = BTreeSet::from_iter(documented.map(|name| name.trim_end_matches('*')));
    let (found, of_settings) = (names_in_source(), variable_names());

    let is_read = |(name, is_sure): &&(String, bool)| {
        *is_sure && name != OTLP && !NOT_READ.split(' ').any(|start| name.starts_with(start))
    };
    let missing = found.iter().filter(is_read).map(|(name, _)| name);
    let missing =
        missing.filter(|it| !documented.contains(it.as_str()) && !of_settings.contains(it));
    let is_known =
        |name: &str| READ_BY_LIBRARIES.contains(&name) || found.iter().any(|it| it.0 == name);
    let extra = documented.iter().filter(|name| !is_known(name));

    let missing = missing.map(|name| format!("only in the code: {name}"));
    let faults = missing.chain(extra.map(|name| format!("only in the manual: {name}")));
    assert_none(&Vec::from_iter(BTreeSet::from_iter(faults)));
}
