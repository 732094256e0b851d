//! The editors of agents' settings files.

#[path = "../../exporter/setup/src/settings/json_text.rs"]
mod json_text;
#[path = "../../exporter/setup/src/settings/jsonc_text.rs"]
mod jsonc_text;
#[path = "../../exporter/setup/src/settings/toml_text.rs"]
mod toml_text;

use std::collections::HashSet;

use anyhow::Result;
use fastrand::Rng;
use jsonc_parser::cst::{CstObject, CstRootNode};
use serde_json::{Value, json};

use crate::Target;
use crate::inputs::{self, texts};

type Object = serde_json::Map<String, Value>;
type Parse = fn(&str) -> Result<Object>;
type Rewrite = fn(&str, &Object) -> Result<String>;

const SOURCE: &str = "exporter/setup/src/settings";
const JSON: [&str; 3] = [
    "{}\n",
    r#"{"env":{"A":"1","e\u006ev":[1.50,{}]},"z":null,"z":1e3}"#,
    "{\r\n\t\"env\" : {\r\n\t\t\"A\": \",}\"\r\n\t} ,\r\n\r\n\t\"hooks\": {}\r\n}",
];

pub const TARGETS: &[Target] = &[
    Target {
        name: "json-settings",
        check: |input| {
            let parse: Parse =
                |text| Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
            edited(input, parse, |text, wanted| Ok(json_text::rewrite(text, wanted)?));
        },
        seeds: || texts(&JSON),
        source: SOURCE,
        is_json: false,
    },
    Target {
        name: "jsonc-settings",
        check: |input| {
            let text = String::from_utf8_lossy(input);
            let tree = CstRootNode::parse(&text, &Default::default());
            // Setup refuses such a file rather than guess which of the two counts.
            if !tree.is_ok_and(|tree| tree.object_value().is_some_and(|it| has_a_key_twice(&it))) {
                edited(input, jsonc_text::parse, jsonc_text::rewrite);
            }
        },
        seeds: || {
            texts(&[
                JSON[0],
                JSON[2],
                "// a\n{ /* b */ \"env\": { // c\n\"A\": [1] }, \"z\": 1 // d\n}",
            ])
        },
        source: SOURCE,
        is_json: false,
    },
    Target {
        name: "toml-settings",
        check: |input| edited(input, toml_text::parse, toml_text::rewrite),
        seeds: || {
            texts(&[
                "# a\nmodel = 'm' # b\n\n# c\n[env]\nA = \"1\"\n[env.b.c]\nd = [1, 2.5]\n",
                "env.A = 1\r\nz = { a = true }\r\n[[list]]\r\nx = '''\r\n'''\r\n[\"a b\"] # c",
            ])
        },
        source: SOURCE,
        is_json: false,
    },
];

/// An edit gives a file that says what was wanted, and undoing it gives one that says what it said.
fn edited(input: &[u8], parse: Parse, rewrite: Rewrite) {
    let Ok(text) = str::from_utf8(input) else { return };
    let Ok(old) = parse(text) else { return };
    assert!(old.is_empty() || rewrite(text, &old).unwrap() == text, "no edit changes nothing");
    let mut wanted = old.clone();
    change(&mut wanted, &mut inputs::random(input));
    let new = rewrite(text, &wanted).unwrap();
    assert_eq!(parse(&new).expect(&new), wanted, "{new}");
    let undone = rewrite(&new, &old).unwrap();
    assert_eq!(parse(&undone).expect(&undone), old, "{undone}");
}

fn has_a_key_twice(object: &CstObject) -> bool {
    let mut names = HashSet::new();
    object.properties().iter().any(|member| {
        !names.insert(member.name().and_then(|name| name.decoded_value().ok()))
            || member.object_value().is_some_and(|inner| has_a_key_twice(&inner))
    })
}

/// Sets or removes one setting, at any depth.
fn change(object: &mut Object, random: &mut Rng) {
    let known = random.choice(object.keys()).filter(|_| random.bool());
    let name = known.map_or("env", String::as_str).to_owned();
    let values = [json!("a\"\\é"), json!(true), json!(["a"]), json!({"A": "1", "b c": {"d": 2}})];
    match (object.get_mut(&name), random.u8(..4)) {
        (Some(Value::Object(inner)), 1..) => change(inner, random),
        (Some(_), 0) => drop(object.shift_remove(&name)),
        _ => drop(object.insert(name, random.choice(values).unwrap())),
    }
}
