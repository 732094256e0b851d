//! Keeps what goes into an agent's context small, whatever the ledger holds.

use serde_json::{Map, Value};
use tokenledger_proto::wording::printable;

/// About 5,000 tokens.
const MOST_BYTES: usize = 16_000;
/// The longest list, if there is room. A tool's own limit on rows is below it.
const MOST_ITEMS: usize = 64;
/// An insight's advice fits.
const MOST_LETTERS: usize = 500;
const MESSAGE_LETTERS: usize = 2_000;

/// `answer` with rounded figures and without empty texts. If it is too long its lists are cut, and
/// `NAME_left_out` says by how much.
pub fn line(answer: &Value) -> String {
    let mut items = MOST_ITEMS;
    loop {
        let line = shortened(answer, items).to_string();
        if line.len() <= MOST_BYTES || items == 0 {
            return line;
        }
        items = items * 3 / 4;
    }
}

fn shortened(value: &Value, items: usize) -> Value {
    match value {
        Value::String(text) => clipped(text, MOST_LETTERS).into(),
        Value::Number(number) if number.is_f64() => {
            number.as_f64().map(|exact| (exact * 1e4).round() / 1e4).into()
        }
        Value::Array(list) => list.iter().take(items).map(|it| shortened(it, items)).collect(),
        Value::Object(fields) => {
            let mut kept = Map::new();
            for (key, value) in fields.iter().filter(|(_, value)| *value != "") {
                kept.insert(clipped(key, MOST_LETTERS), shortened(value, items));
                if let Some(list) = value.as_array().filter(|list| list.len() > items) {
                    kept.insert(format!("{key}_left_out"), (list.len() - items).into());
                }
            }
            kept.into()
        }
        other => other.clone(),
    }
}

/// What a process said on standard error. Its last lines matter most, so they are the ones kept.
pub fn message(said: &str) -> String {
    let (mut lines, mut room) = (Vec::new(), MESSAGE_LETTERS);
    for line in said.lines().rev().map(str::trim).filter(|line| !line.is_empty()) {
        let line = clipped(line.trim_start_matches("tokenledger: "), MESSAGE_LETTERS - 1);
        let Some(left) = room.checked_sub(line.chars().count()) else { break };
        room = left;
        lines.push(line);
    }
    lines.reverse();
    lines.join("\n")
}

fn clipped(text: &str, letters: usize) -> String {
    match text.char_indices().nth(letters) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn figures_are_rounded_and_unknown_stays_unknown() {
        let answer =
            json!({"title": "", "name": "a\x1b[2J", "usd": 0.123456, "left": null, "n": 7});
        assert_eq!(
            line(&answer),
            "{\"name\":\"a\u{fffd}[2J\",\"usd\":0.1235,\"left\":null,\"n\":7}"
        );
    }

    #[test]
    fn a_long_answer_is_cut_and_says_by_how_much() {
        let row = json!({"name": "é".repeat(5_000), "models": vec!["m"; 900]});
        let text = line(&json!({"rows": vec![row; 300], "totals": {"requests": 9}}));
        assert!(text.len() <= MOST_BYTES);
        let answer: Value = serde_json::from_str(&text).unwrap();
        let listed = answer["rows"].as_array().unwrap().len();
        assert!(listed > 5 && answer["rows_left_out"] == 300 - listed);
        assert_eq!(answer["totals"]["requests"], 9);
    }

    #[test]
    fn a_message_keeps_its_end() {
        let text = message(&format!("{}tokenledger: the cause\n", "a warning\n".repeat(900)));
        assert!(text.ends_with("a warning\nthe cause") && text.len() < 2 * MESSAGE_LETTERS);
        assert_eq!(message(&"x".repeat(9_000)).chars().count(), MESSAGE_LETTERS);
    }
}
