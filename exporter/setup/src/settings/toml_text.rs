//! Reads and edits TOML, keeping its comments, its order and its way of spelling a table.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use toml_edit::{Document, DocumentMut, InlineTable, Item, Table, TableLike};

use super::Object;

pub(super) fn parse(text: &str) -> Result<Object> {
    let text = text.replace("\r\n", "\n");
    // The error's own wording quotes the line, which may hold a key.
    let invalid = |message: &str, span: Option<Range<usize>>| {
        let before = text.bytes().take(span.unwrap_or_default().start);
        let line = before.filter(|it| *it == b'\n').count();
        anyhow!("it is not valid TOML: {} on line {}", message.trim(), line + 1)
    };
    // The editor is the stricter of the two, as about the size of an integer.
    Document::parse(&*text).map_err(|error| invalid(error.message(), error.span()))?;
    toml::from_str(&text).map_err(|error| invalid(error.message(), error.span()))
}

/// `text`, changed as little as will make it say `wanted`.
pub(super) fn rewrite(text: &str, wanted: &Object) -> Result<String> {
    let old = parse(text)?;
    if old == *wanted {
        return Ok(text.to_owned());
    }
    // toml_edit writes only LF.
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut document: DocumentMut = text.replace("\r\n", "\n").parse()?;

    // Whole sections come and go as text, since toml_edit would move or drop the comments above.
    let (mut kept, mut emptied, mut added) = (wanted.clone(), Vec::new(), String::new());
    for name in old.keys().filter(|name| !wanted.contains_key(*name)) {
        if document[name].as_table().is_some_and(|it| !it.is_dotted() && !it.is_implicit()) {
            kept.insert(name.clone(), Object::new().into());
            emptied.push(name);
        }
    }
    for (name, value) in wanted.iter().filter(|(name, _)| !old.contains_key(*name)) {
        if let Value::Object(members) = value {
            let (mut section, mut table) = (DocumentMut::new(), Table::new());
            edit(&mut table, &Object::new(), members)?;
            section.insert(name, table.into());
            added += &format!("\n{section}");
            kept.remove(name);
        }
    }
    edit(document.as_table_mut(), &old, &kept)?;
    let mut text = document.to_string();
    for name in emptied {
        remove_header(&mut text, name)?;
    }
    if !text.is_empty() && !text.ends_with('\n') && !added.is_empty() {
        text.push('\n');
    }
    text += if text.is_empty() { added.trim_start() } else { &added };
    Ok(text.replace('\n', newline))
}

/// With the empty line above it.
fn remove_header(text: &mut String, name: &str) -> Result<()> {
    let header = Document::parse(text.as_str())?[name].span().context("a table has no header")?;
    let start = header.start - usize::from(text[..header.start].ends_with("\n\n"));
    let end = header.end + usize::from(text[header.end..].starts_with('\n'));
    text.replace_range(start..end, "");
    Ok(())
}

fn edit(table: &mut dyn TableLike, old: &Object, new: &Object) -> Result<()> {
    for name in old.keys().filter(|name| !new.contains_key(*name)) {
        table.remove(name);
    }
    for (name, value) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
        let inner = table.get_mut(name).and_then(Item::as_table_like_mut);
        if let (Some(inner), Some(Value::Object(old)), Value::Object(new)) =
            (inner, old.get(name), value)
        {
            edit(inner, old, new)?;
            if let Some(inner) = table.get_mut(name).and_then(Item::as_table_mut) {
                hide_needless_header(inner);
            }
            // Nothing else would say that an empty table is there.
            match table.get_mut(name).filter(|_| new.is_empty()) {
                Some(Item::Table(empty)) => {
                    empty.set_implicit(false);
                    empty.set_dotted(false);
                }
                Some(Item::Value(toml_edit::Value::InlineTable(empty))) => empty.set_dotted(false),
                _ => {}
            }
        } else if let Some(place) = table.get_mut(name).and_then(Item::as_value_mut) {
            let comments = place.decor().clone();
            *place = inline(value)?;
            *place.decor_mut() = comments;
        } else {
            table.insert(name, inline(value)?.into());
        }
    }
    Ok(())
}

/// A table that holds only other tables needs none, unless a comment hangs on it.
fn hide_needless_header(table: &mut Table) {
    let around = [table.decor().prefix(), table.decor().suffix()];
    let has_comment = around.into_iter().filter_map(|it| it?.as_str()).any(|it| it.contains('#'));
    if !has_comment && !table.is_empty() && table.get_values().is_empty() {
        table.set_implicit(true);
    }
}

fn inline(value: &Value) -> Result<toml_edit::Value> {
    let Value::Object(members) = value else {
        return Ok(toml::Value::try_from(value)?.to_string().parse()?);
    };
    let members = members.iter().map(|(name, value)| Ok((name.as_str(), inline(value)?)));
    Ok(members.collect::<Result<InlineTable>>()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_edited_is_refused_without_being_quoted() {
        let text = "a = 1\nb = { key = 'secret', size = 9999999999999999997 }\n";
        let said = format!("{:#}", rewrite(text, &Object::new()).unwrap_err());
        assert!(said.ends_with("on line 2") && !said.contains("secret"), "{said}");
    }

    #[test]
    fn a_table_outlasts_its_last_member() {
        for (text, wanted) in [
            ("[otel.exporter]\n", "[otel]"),
            ("otel.exporter = 1\nmodel = 'm'\n", "model = 'm'\n[otel]"),
            ("otel = { exporter.endpoint = 1 }\n", "[otel.exporter]"),
        ] {
            let wanted = parse(wanted).unwrap();
            assert_eq!(parse(&rewrite(text, &wanted).unwrap()).unwrap(), wanted, "{text}");
        }
    }
}
