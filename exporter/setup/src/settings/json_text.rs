//! Edits JSON text so that only what differs changes: every other byte stays where it was.

use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::ser::PrettyFormatter;
use serde_json::value::RawValue;
use serde_json::{Map, Result, Serializer, Value};

const DEFAULT_INDENT: &str = "  ";

/// `text`, which holds an object, changed as little as will make it say `wanted`.
pub(super) fn rewrite(text: &str, wanted: &Map<String, Value>) -> Result<String> {
    let object = text.trim_start_matches('\u{feff}').trim_ascii();
    let first_break = members(object)?.first().and_then(|first| line_break(first.lead));
    let indent = first_break.map_or(DEFAULT_INDENT, |line| line.trim_start_matches(['\r', '\n']));
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let Range { start, end } = span(text, object);
    Ok([&text[..start], &edit(object, wanted, Some(newline), indent)?, &text[end..]].concat())
}

/// A key and its value, with the white space around them.
struct Member<'a> {
    lead: &'a str,
    key: &'a str,
    colon: &'a str,
    value: &'a str,
    /// Up to the comma, if one follows.
    trail: &'a str,
}

/// `line` is the break and margin that began the object's line, unless the layout has no lines.
fn edit(
    object: &str,
    wanted: &Map<String, Value>,
    line: Option<&str>,
    indent: &str,
) -> Result<String> {
    if serde_json::from_str::<Map<_, _>>(object)? == *wanted {
        return Ok(object.to_owned());
    }
    let members = members(object)?;
    let Some(last) = members.last().filter(|_| !wanted.is_empty()) else {
        return render(wanted, line, indent);
    };
    let names = members.iter().map(|member| serde_json::from_str(member.key));
    let names = names.collect::<Result<Vec<String>>>()?;
    // Of two members of one name, the later counts.
    let counted: std::collections::HashMap<&String, usize> = names.iter().zip(0..).collect();

    let mut parts = Vec::new();
    for (at, (member, name)) in members.iter().zip(&names).enumerate() {
        let Member { lead, key, colon, value, trail } = *member;
        let value = match wanted.get(name) {
            None => continue,
            Some(new) if counted[name] != at || serde_json::from_str::<Value>(value)? == *new => {
                value.to_owned()
            }
            Some(Value::Object(new)) if value.starts_with('{') => {
                edit(value, new, line_break(lead), indent)?
            }
            Some(new) => render(new, line_break(lead), indent)?,
        };
        parts.push((lead, format!("{key}{colon}{value}{trail}")));
    }
    for (name, new) in wanted.iter().filter(|(name, _)| !counted.contains_key(name)) {
        let (key, value) =
            (serde_json::to_string(name)?, render(new, line_break(last.lead), indent)?);
        parts.push((last.lead, format!("{key}{}{value}", last.colon)));
    }
    parts[0].0 = members[0].lead;
    let parts = Vec::from_iter(parts.iter().map(|(lead, rest)| format!("{lead}{rest}")));
    Ok(["{", &parts.join(","), &object[span(object, last.value).end..]].concat())
}

fn render(value: &impl Serialize, line: Option<&str>, indent: &str) -> Result<String> {
    let Some(line) = line else { return serde_json::to_string(value) };
    let (mut text, format) = (Vec::new(), PrettyFormatter::with_indent(indent.as_bytes()));
    value.serialize(&mut Serializer::with_formatter(&mut text, format))?;
    Ok(String::from_utf8_lossy(&text).replace('\n', line))
}

/// The last line break in some white space, with the margin after it.
fn line_break(space: &str) -> Option<&str> {
    let at = space.rfind('\n')?;
    Some(&space[at - usize::from(space[..at].ends_with('\r'))..])
}

fn members(object: &str) -> Result<Vec<Member<'_>>> {
    let Pairs(pairs) = serde_json::from_str(object)?;
    let (mut members, mut end) = (Vec::<Member>::new(), "{".len());
    for (key, value) in pairs {
        let (key, value) = (key.get(), value.get());
        let (key_span, value_span) = (span(object, key), span(object, value));
        let gap = &object[end..key_span.start];
        let (trail, lead) = gap.split_once(',').unwrap_or(("", gap));
        if let Some(previous) = members.last_mut() {
            previous.trail = trail;
        }
        let colon = &object[key_span.end..value_span.start];
        members.push(Member { lead, key, colon, value, trail: "" });
        end = value_span.end;
    }
    Ok(members)
}

/// Where `part`, a slice of `whole`, lies in it.
fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// An object's keys and values as slices of its text, repeats included.
struct Pairs<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(object: D) -> std::result::Result<Self, D::Error> {
        object.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Map<String, Value> {
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap()
    }

    #[test]
    fn additions_follow_the_layout_and_can_be_taken_out_again() {
        for (before, after) in [
            ("{}\n", "{\n  \"env\": {\n    \"A\": \"1\"\n  }\n}\n"),
            (r#"{"z":1.50,"a":"\u00e9"}"#, r#"{"z":1.50,"a":"\u00e9","env":{"A":"1"}}"#),
            (
                "\u{feff}\r\n{\r\n\t\"z\" : [1,\r\n2] ,\r\n\r\n\t\"a\" : {}\r\n}",
                "\u{feff}\r\n{\r\n\t\"z\" : [1,\r\n2] ,\r\n\r\n\t\"a\" : {},\r\n\r\n\t\"env\" : {\r\n\t\t\"A\": \"1\"\r\n\t}\r\n}",
            ),
            ("{\n    \"env\": {}\n}", "{\n    \"env\": {\n        \"A\": \"1\"\n    }\n}"),
            (
                r#"{ "env": { "B": ",}" }, "z": 1e3 }"#,
                r#"{ "env": { "B": ",}", "A": "1" }, "z": 1e3 }"#,
            ),
            (r#"{"env":1,"e\u006ev":{"A":"0"}}"#, r#"{"env":1,"e\u006ev":{"A":"1"}}"#),
        ] {
            assert_eq!(rewrite(before, &parse(after)).unwrap(), after);
            assert_eq!(rewrite(after, &parse(before)).unwrap(), before);
        }
    }

    #[test]
    fn any_object_can_become_any_other() {
        fn object(random: &mut fastrand::Rng, depth: u8) -> Map<String, Value> {
            let member = |_| {
                let key = ["a", "b\"", "é,", "}"][random.usize(..4)].to_owned();
                match random.u8(..3) {
                    0 if depth > 0 => (key, object(random, depth - 1).into()),
                    1 => (key, vec![random.u8(..2)].into()),
                    _ => (key, ["\n", "{,"][random.usize(..2)].into()),
                }
            };
            (0..4).map(member).take(usize::from(depth) + 1).collect()
        }
        let mut random = fastrand::Rng::with_seed(1);
        for line in [None, Some("\n"), Some("\r\n")].into_iter().cycle().take(600) {
            let text = render(&object(&mut random, 2), line, "\t").unwrap();
            let wanted = object(&mut random, 2);
            assert_eq!(parse(&rewrite(&text, &wanted).unwrap()), wanted, "{text}");
        }
    }
}
