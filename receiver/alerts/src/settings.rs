//! The `[alerts]` and `[digest]` tables of config.toml, as written.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    // Each of these four makes a channel of its own name.
    pub(super) desktop: bool,
    pub(super) slack: Secret,
    pub(super) webhook: Secret,
    pub(super) email: List,
    pub(super) webhook_token: Secret,
    pub(super) smtp: SmtpSettings,
    pub(super) channels: BTreeMap<String, ChannelSettings>,
    pub(super) rules: BTreeMap<String, RuleSettings>,
}

impl AlertSettings {
    pub fn names_desktop(&self) -> bool {
        self.desktop || self.channels.values().any(|channel| channel.desktop)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ChannelSettings {
    pub(super) desktop: bool,
    pub(super) slack: Secret,
    pub(super) webhook: Secret,
    pub(super) email: List,
    pub(super) webhook_token: Secret,
    #[serde(alias = "workspace")]
    pub(super) workspaces: List,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SmtpSettings {
    pub(super) host: String,
    pub(super) port: Option<u16>,
    pub(super) security: Option<String>,
    pub(super) user: String,
    pub(super) password: Secret,
    pub(super) from: String,
}

/// A rule takes the options of its kind out of this, and any that are left are a mistake.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RuleSettings {
    pub(super) kind: Option<String>,
    pub(super) enabled: Option<bool>,
    #[serde(alias = "workspace")]
    pub(super) workspaces: Option<List>,
    #[serde(alias = "channel")]
    pub(super) channels: Option<List>,
    pub(super) percent: Option<List>,
    pub(super) window: Option<String>,
    pub(super) usd: Option<f64>,
    pub(super) period: Option<String>,
    #[serde(rename = "where")]
    pub(super) scope: Option<BTreeMap<String, List>>,
    pub(super) each: Option<String>,
    pub(super) minutes: Option<u16>,
    pub(super) hours: Option<f64>,
    pub(super) machines: Option<List>,
    pub(super) teams: Option<List>,
    pub(super) sql: Option<String>,
    pub(super) title: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DigestSettings {
    pub(super) enabled: bool,
    pub(super) day: String,
    pub(super) hour: u8,
    pub(super) workspaces: List,
    pub(super) channels: List,
    pub(super) api_key: Secret,
    pub(super) api_url: Secret,
    pub(super) model: String,
}

impl Default for DigestSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            day: "monday".into(),
            hour: 9,
            workspaces: List::default(),
            channels: List::default(),
            api_key: Secret::default(),
            api_url: Secret("https://api.anthropic.com".into()),
            model: "claude-sonnet-5-6".into(),
        }
    }
}

/// Text that is never shown. Empty means not set.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Secret(String);

impl Secret {
    pub(super) fn reveal(&self) -> Option<&str> {
        // One that came from a file often ends with a line break.
        Some(self.0.trim_end_matches(['\r', '\n'])).filter(|text| !text.is_empty())
    }
}

impl TryFrom<Value> for Secret {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        value.as_str().map(|text| Self(text.into())).ok_or("write one value, in quotes")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(hidden)")
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if self.0.is_empty() { "" } else { "(hidden)" })
    }
}

/// One name or number, or a list of them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct List(pub(super) Vec<String>);

impl TryFrom<Value> for List {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let items = match value {
            Value::Array(items) => items,
            one => vec![one],
        };
        let text = |item| match item {
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Number(_) | Value::Bool(_) => Ok(item.to_string()),
            _ => Err("write one value, or a list of them"),
        };
        items.into_iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}
