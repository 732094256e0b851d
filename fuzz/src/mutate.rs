//! Changes lines of JSON so that they stay JSON. Changing bytes alone rarely gets past the syntax.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

static ODD: LazyLock<Value> = LazyLock::new(|| {
    json!([
        null,
        true,
        false,
        -1,
        0,
        1,
        0.5,
        255,
        65_536,
        i32::MAX,
        u32::MAX,
        i64::MAX,
        i64::MIN,
        u64::MAX,
        1e308,
        99_999_999_999u64,
        253_402_207_200_000u64,
        1_790_000_000_000u64,
        "",
        " ",
        "\"",
        "é",
        "İ",
        "\u{1b}[2J",
        "/",
        "..",
        "C:\\a\\b",
        "a@b.example",
        "NaN",
        "-1",
        "9223372036854775807",
        "18446744073709551615",
        "9999-12-30T22:00:00.000Z",
        "9999-12-31T23:59:59.999Z",
        "0000-01-01T00:00:00.000Z",
        "-009999-01-03T00:00:00Z",
        "1969-12-31T23:59:59Z",
        "é".repeat(150),
        [],
        [{}],
        {}
    ])
});

/// `None` if the line that was picked is not JSON.
pub fn json_lines(input: &[u8], words: &[String], random: &mut Rng) -> Option<Vec<u8>> {
    let mut lines = Vec::from_iter(crate::inputs::lines(input).map(<[u8]>::to_vec));
    let [one, other] = [random.choice(0..lines.len())?, random.choice(0..lines.len())?];
    match random.u8(..16) {
        0 => lines.swap(one, other),
        1 => lines.insert(other, lines[one].clone()),
        2 if lines.len() > 1 => drop(lines.remove(one)),
        _ => {
            let mut value = serde_json::from_slice(&lines[one]).ok()?;
            let donor = serde_json::from_slice(&lines[other]).unwrap_or_default();
            change(&mut value, &donor, words, random)?;
            lines[one] = value.to_string().into_bytes();
        }
    }
    Some([&lines.join(&b'\n')[..], b"\n"].concat())
}

fn change(root: &mut Value, donor: &Value, words: &[String], random: &mut Rng) -> Option<()> {
    let word = random.choice(words)?.clone();
    let place = pick(root, random)?;
    let new = match random.u8(..6) {
        0 | 1 => random.choice(ODD.as_array()?)?.clone(),
        2 => random.choice(words)?.as_str().into(),
        3 => donor.pointer(&place).cloned().unwrap_or_default(),
        4 => donor.pointer(&pick(donor, random)?)?.clone(),
        _ => random.u32(..2000).into(),
    };
    match (root.pointer_mut(&place)?, random.u8(..4)) {
        (Value::Object(members), 0) => {
            members.shift_remove(&random.choice(members.keys())?.clone());
        }
        (Value::Object(members), 1 | 2) => drop(members.insert(word, new)),
        (Value::Array(items), 0) => drop(items.remove(random.choice(0..items.len())?)),
        (Value::Array(items), 1) => items.push(random.choice(&*items)?.clone()),
        (Value::String(text), 0) => text.push_str(&word),
        (old, _) => *old = new,
    }
    Some(())
}

/// The pointer to any of the values within `root`.
fn pick(root: &Value, random: &mut Rng) -> Option<String> {
    let (mut all, mut next) = (vec![(String::new(), root)], 0);
    while let Some((above, value)) = all.get(next).cloned() {
        let members = value.as_object().into_iter().flatten();
        all.extend(members.map(|(key, it)| (format!("{above}/{}", key.replace('/', "~1")), it)));
        let items = value.as_array().into_iter().flatten().enumerate();
        all.extend(items.map(|(place, it)| (format!("{above}/{place}"), it)));
        next += 1;
    }
    Some(random.choice(all)?.0)
}
