//! What the reports that take `--by` have in common.

use anyhow::Result;
use tokenledger_query::Dimension;
use tokenledger_query::usage::Key;

use super::reporter::Reporter;

pub const UNNAMED_AGENT: &str =
    "Claude Code has no name here unless it is given one. `--by sender` lists the coding agents.";
pub const NO_ATTRIBUTES: &str =
    "No call has a custom attribute. Set one with `tokenledger run --attr KEY=VALUE`.";
const KEYS_SUGGESTED: usize = 20;

/// For a report that has one dimension, and no periods.
pub fn one(typed: &str) -> Result<Dimension, String> {
    if typed.contains(',') || Key::named(typed).is_some_and(|key| key.dimension().is_none()) {
        return Err(
            "this report takes one dimension and no period; `report usage` takes any".into()
        );
    }
    Dimension::named(typed).ok_or_else(|| refusal(typed, ""))
}

pub fn key(typed: &str) -> Result<Key, String> {
    Key::named(typed).ok_or_else(|| refusal(typed, "hour, day, week, month, "))
}

fn refusal(typed: &str, periods: &str) -> String {
    format!("{:?} is not a dimension. There are {periods}{}", typed.trim(), Dimension::list())
}

/// What to say when no call has `attribute`.
pub async fn no_such_attribute(reporter: &Reporter<'_>, attribute: &str) -> Result<String> {
    let mut keys = reporter.reader.attribute_keys().await?;
    keys.truncate(KEYS_SUGGESTED);
    Ok(match keys.join(", ").as_str() {
        "" => NO_ATTRIBUTES.into(),
        keys => format!("No call has {attribute}. Some have: {keys}."),
    })
}
