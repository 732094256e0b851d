//! Reads and edits JSON that may hold comments.

use anyhow::{Context, Result, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::Object;

/// What Gemini CLI accepts.
const ONLY_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn parse(text: &str) -> Result<Object> {
    match tree(text)?.to_serde_value() {
        None => Ok(Object::new()),
        Some(Value::Object(settings)) => Ok(settings),
        Some(_) => bail!("it does not hold a JSON object"),
    }
}

/// `text`, changed as little as will make it say `wanted`.
pub(super) fn rewrite(text: &str, wanted: &Object) -> Result<String> {
    let root = tree(text)?;
    edit(&root.object_value_or_set(), &parse(text)?, wanted);
    Ok(root.to_string())
}

fn tree(text: &str) -> Result<CstRootNode> {
    CstRootNode::parse(text, &ONLY_COMMENTS).context("it is not valid JSON")
}

fn edit(object: &CstObject, old: &Object, new: &Object) {
    for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
        match (object.get(name), object.object_value(name), old.get(name), value) {
            (_, Some(inner), Some(Value::Object(old)), Value::Object(new)) => {
                edit(&inner, old, new)
            }
            (Some(member), ..) => member.set_value(input(value)),
            (None, ..) => drop(object.append(name, input(value))),
        }
    }
    let gone = old.keys().filter(|name| !new.contains_key(*name));
    gone.filter_map(|name| object.get(name)).for_each(|member| member.remove());
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(name, value)| (name.clone(), input(value))).collect(),
        ),
    }
}
