//! What an agent may ask, and the arguments of the report that answers it. The doc comments of the
//! fields are what the agent reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use rmcp::schemars::{self, JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenledger_query::{Dimension, Filter};

const USUAL_RANGE: &str = "7d";
const USUAL_ROWS: usize = 15;
const MOST_ROWS: usize = 50;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    Limits(Accounts),
    Active(Accounts),
    Usage(Usage),
    Sessions(Sessions),
    Session(OneSession),
    Insights(Accounts),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Accounts {
    /// Only this account, by the name that answers give it. The default is all
    account: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    #[schemars(description = format!(
        "Any of hour, day, week, month, {}. The default is project", Dimension::list()
    ))]
    #[serde(default)]
    by: Words,
    /// The first day: 2026-08-12, today, "this week", "last month", 30d, or all. The default is 7d,
    /// which is today and the six days before
    since: Option<String>,
    /// The last day, which is included. Given alone, it starts with the first usage
    until: Option<String>,
    /// Keeps the calls with one of the values of each dimension named, as in {"model": ["opus"],
    /// "attr:customer": ["acme"]}. The project "." is the one in the working directory
    #[serde(default)]
    filters: BTreeMap<String, Words>,
    /// How many rows, those worth most: 15 unless given, and 50 at most
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sessions {
    /// value (the default), tokens, or time for the latest first
    sort: Option<String>,
    /// The first day, as for the tool `usage`. The default is 7d
    since: Option<String>,
    /// The last day, which is included
    until: Option<String>,
    /// As for the tool `usage`, such as {"project": ["."]}
    #[serde(default)]
    filters: BTreeMap<String, Words>,
    /// How many sessions: 15 unless given, and 50 at most
    limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneSession {
    /// The session's id, or its first characters. The default is the session with the latest
    /// request, which is usually the one that asks
    pub id: Option<String>,
    /// Needed only if that id is in several workspaces
    pub workspace: Option<String>,
}

/// A list of texts. Models also send one text or a number in its place.
#[derive(Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
struct Words(Vec<String>);

impl TryFrom<Value> for Words {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let word = |value| match value {
            Value::String(text) => Ok(text),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err("`by` and each of `filters` take a list of strings"),
        };
        match value {
            Value::Null => Ok(Self::default()),
            Value::Array(list) => list.into_iter().map(word).collect::<Result<_, _>>().map(Self),
            one => Ok(Self(vec![word(one)?])),
        }
    }
}

impl JsonSchema for Words {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Words".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": {"type": "string"}})
    }
}

/// The arguments of `tokenledger report`. What the agent wrote is only ever after a flag's `=`, so
/// it cannot be taken for a flag.
pub struct Arguments(pub Vec<String>);

impl Arguments {
    fn of(report: &str) -> Self {
        Self(vec![report.into(), "--json".into()])
    }

    fn with(mut self, flag: &str, values: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.0.extend(values.into_iter().map(|value| format!("--{flag}={}", value.as_ref())));
        self
    }

    fn between(self, since: &Option<String>, until: &Option<String>) -> Self {
        let until = filled(until);
        let since = filled(since).or(Some(USUAL_RANGE).filter(|_| until.is_none()));
        self.with("since", since.filter(|day| !day.eq_ignore_ascii_case("all")))
            .with("until", until)
    }

    fn filtered(mut self, filters: &BTreeMap<String, Words>) -> Result<Self> {
        for (name, Words(values)) in filters {
            let dimension = Dimension::named(name);
            self = match (Filter::named(name), dimension.as_ref().and_then(Dimension::attribute)) {
                (Some(filter), _) => self.with(filter.flag(), values),
                (_, Some(key)) => self.with("attr", values.iter().map(|it| format!("{key}={it}"))),
                _ => {
                    let flags = Vec::from_iter(Filter::all().map(Filter::flag)).join(", ");
                    bail!(
                        "{name:?} is not a filter. For days, give since and until. There are {flags}:KEY"
                    )
                }
            };
        }
        Ok(self)
    }

    fn limited(self, rows: Option<usize>) -> Result<Self> {
        ensure!(rows != Some(0), "`limit` is from 1 to {MOST_ROWS}");
        Ok(self.with("limit", [rows.unwrap_or(USUAL_ROWS).min(MOST_ROWS).to_string()]))
    }
}

/// Models often send an empty text for what they mean to leave out.
pub fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Accounts {
    pub fn arguments(&self, report: &str) -> Arguments {
        Arguments::of(report).with("account", filled(&self.account))
    }
}

impl Usage {
    pub fn arguments(&self) -> Result<Arguments> {
        let arguments = Arguments::of("usage").with("by", &self.by.0);
        arguments.between(&self.since, &self.until).filtered(&self.filters)?.limited(self.limit)
    }
}

impl Sessions {
    pub fn arguments(&self) -> Result<Arguments> {
        let arguments = Arguments::of("sessions").with("sort", filled(&self.sort));
        arguments.between(&self.since, &self.until).filtered(&self.filters)?.limited(self.limit)
    }
}

impl OneSession {
    /// For the session with the latest request.
    pub fn latest(&self) -> Arguments {
        let arguments = Arguments::of("sessions").with("sort", ["time"]).with("limit", ["1"]);
        arguments.with("workspace", filled(&self.workspace))
    }

    pub fn arguments(id: &str, workspace: Option<&str>) -> Arguments {
        Arguments::of("session").with("id", [id]).with("workspace", workspace)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn usage(asked: Value) -> Result<String> {
        Ok(serde_json::from_value::<Usage>(asked)?.arguments()?.0.join(" "))
    }

    #[test]
    fn what_an_agent_writes_stays_a_value() {
        let filters = json!({"MCP server": "--local", "attr:a": ["b", 7]});
        assert_eq!(
            usage(json!({"by": "--csv", "until": "--help", "filters": filters, "limit": 900}))
                .unwrap(),
            "usage --json --by=--csv --until=--help --mcp-server=--local --attr=a=b --attr=a=7 --limit=50"
        );
        for flag in ["local", "csv", "day", "outcome"] {
            let error = usage(json!({"filters": {flag: ["x"]}})).unwrap_err().to_string();
            assert!(error.contains("is not a filter") && error.contains("attr:KEY"), "{error}");
        }
    }

    #[test]
    fn the_range_is_a_week_unless_given_and_nothing_is_ignored() {
        assert_eq!(usage(json!({"since": ""})).unwrap(), "usage --json --since=7d --limit=15");
        assert_eq!(usage(json!({"since": "All"})).unwrap(), "usage --json --limit=15");
        assert!(usage(json!({"project": "shop"})).is_err());
        assert!(usage(json!({"filters": {"project": {"name": "shop"}}})).is_err());
    }
}
