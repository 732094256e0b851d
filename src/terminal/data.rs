//! Output for programs: JSON and CSV in which users' text stays text.

use anyhow::Result;
use serde_json::Value;
use tokenledger_proto::wording::{is_unsafe, printable};

pub fn json(mut value: Value) -> Result<String> {
    round(&mut value);
    let mut text = String::new();
    for character in serde_json::to_string_pretty(&value)?.chars() {
        // Only inside strings can these be left, and there an escape means the same.
        if is_unsafe(character) && character != '\n' {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    Ok(text + "\n")
}

/// `rows` are JSON objects. NULL is an empty field, and a list is joined by spaces.
pub fn csv(columns: &[String], rows: &[Value]) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| field(row[column].clone())))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn field(mut value: Value) -> String {
    round(&mut value);
    match value {
        Value::Null => String::new(),
        Value::Array(list) => list.into_iter().map(field).collect::<Vec<_>>().join(" "),
        // A spreadsheet would run these as formulas.
        Value::String(text)
            if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) =>
        {
            format!("'{}", printable(&text))
        }
        Value::String(text) => printable(&text),
        other => other.to_string(),
    }
}

/// Removes the noise that adding in another order leaves in the last digits. A whole number is
/// written as one.
fn round(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            let rounded = number.as_f64().map(|number| (number * 1e9).round() / 1e9);
            let whole = rounded.filter(|number| *number == *number as i64 as f64);
            *value = whole.map_or(rounded.into(), |whole| (whole as i64).into());
        }
        Value::Array(list) => list.iter_mut().for_each(round),
        Value::Object(fields) => fields.values_mut().for_each(round),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text() {
        let row =
            json!({"a": " =1+1", "b": "x,\"y\"\n", "c": -0.1 - 0.2, "d": ["@m", "n"], "e": null});
        let columns = ["a", "b", "c", "d", "e"].map(String::from);
        assert_eq!(
            csv(&columns, &[row]).unwrap(),
            "a,b,c,d,e\n' =1+1,\"x,\"\"y\"\"\u{fffd}\",-0.3,'@m n,\n"
        );
        assert_eq!(json(json!("\u{9b}\u{202e}é")).unwrap(), "\"\\u009b\\u202eé\"\n");
    }
}
