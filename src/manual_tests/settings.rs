//! The keys in docs/configuration.md, with their types, defaults and variables.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::{assert_none, product_sources, read, table_rows};
use crate::config::{Settings, leaves, variable_name};

/// One member of each table whose members the user names.
const NAMED: &str = "agent_dirs.codex = []\n[alerts.channels.NAME]\n[alerts.rules.NAME]";

/// A setting with no default shows its type by the first of these values that it takes.
fn type_of(key: &str, default: &Value) -> &'static str {
    let takes = |value: &Value| {
        let alone = key.rsplit('.').fold(value.clone(), |inner, name| json!({name: inner}));
        serde_json::from_value::<Settings>(alone).is_ok()
    };
    let samples = [json!([]), json!({}), json!(0.5), json!(1), json!(true), json!("text")];
    let sample =
        if default.is_null() { samples.iter().find(|it| takes(it)) } else { Some(default) };
    match sample {
        Some(Value::Array(_)) => "list",
        Some(Value::Object(_)) => "table",
        Some(Value::Number(number)) if number.is_f64() => "number",
        Some(Value::Number(_)) => "integer",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::String(_)) => "string",
        _ => panic!("{key} takes none of the samples"),
    }
}

/// As `config set` takes it.
fn written(default: &Value) -> String {
    match default {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(written)).join(","),
        other => other.to_string(),
    }
}

#[test]
fn the_reference_has_each_key_with_its_type_default_and_variable() {
    let page = read(Path::new("docs/configuration.md"));
    let rows = table_rows(&page, "Key");
    let cells = |row: &[&str]| Vec::from_iter(row[..4].iter().map(|it| it.replace('`', "")));
    let documented = BTreeSet::from_iter(rows.iter().map(|row| cells(row)));
    assert_eq!(documented.len(), rows.len(), "a key is listed twice");

    let asked = RefCell::new(BTreeSet::new());
    let settings = Settings::read(NAMED, "", |name| {
        asked.borrow_mut().insert(name.to_owned());
        None
    });
    let sources = product_sources().concat();
    let row = |(key, default): (String, Value)| {
        let mut shown = written(&default);
        // A secret does not tell its value, so the source must have the one that the page gives.
        if shown == "(hidden)"
            && let Some(row) = documented.iter().find(|row| row[0] == key)
            && sources.contains(&format!("Secret({:?}", row[2]))
        {
            shown.clone_from(&row[2]);
        }
        let variable = Some(variable_name(&key)).filter(|name| asked.borrow().contains(name));
        vec![
            key.replace(".codex", ".NAME"),
            type_of(&key, &default).to_owned(),
            if shown.is_empty() { "none".into() } else { shown },
            variable.filter(|_| key != "version").unwrap_or("none".into()),
        ]
    };
    let defaults = serde_json::to_value(settings.unwrap()).unwrap();
    let real = BTreeSet::from_iter(leaves(String::new(), defaults).into_iter().map(row));

    let missing = real.difference(&documented).map(|row| format!("only in the code: {row:?}"));
    let extra = documented.difference(&real).map(|row| format!("only in the manual: {row:?}"));
    assert_none(&Vec::from_iter(missing.chain(extra)));
}
