//! A setting's name and value as people type them.

use std::fmt;
use std::ops::Deref;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokenledger_setup::settings::Object;

use crate::config::{Settings, leaves};

/// Tables whose members the user names.
const OPEN_TABLES: [&str; 3] = ["agent_dirs.", "alerts.channels.", "alerts.rules."];
/// Commands start in any folder, so these settings' paths are made absolute.
const PATHS: [&str; 8] = [
    "claude_dirs",
    "agent_dirs",
    "ca_cert",
    "client_cert",
    "client_key",
    "tls_cert",
    "tls_key",
    "engine",
];
const LISTENERS: [&str; 3] = ["http", "grpc", "sql"];
const LIKE_ENOUGH: f64 = 0.8;

/// With dots between a table and its member.
pub struct Key(String);

impl Key {
    pub fn known(typed: &str) -> Result<Self> {
        let (typed, defaults) = (typed.trim(), defaults());
        let key = typed.to_lowercase().replace('-', "_");
        if let Some(table) = OPEN_TABLES.iter().find(|it| key.starts_with(**it) && key != **it) {
            return Ok(Self(format!("{table}{}", typed.get(table.len()..).unwrap_or_default())));
        }
        if Self(key.clone()).find(&defaults).is_some() {
            return Ok(Self(key));
        }
        let likeness = |known: &str| match known.contains(&key) {
            true => 1.0,
            false => strsim::jaro_winkler(known, &key),
        };
        let known = leaves(String::new(), defaults).into_iter().map(|(known, _)| known);
        let mut like = Vec::from_iter(known.filter(|known| likeness(known) > LIKE_ENOUGH));
        like.sort_by(|one, other| likeness(other).total_cmp(&likeness(one)));
        like.truncate(3);
        match like.is_empty() {
            true => bail!("there is no setting {typed:?}; `tokenledger config list` shows them"),
            false => bail!("there is no setting {typed:?}; did you mean {}?", like.join(" or ")),
        }
    }

    /// A misspelt key that is in the file can be taken out.
    pub fn in_file_or_known(typed: &str, file: &Object) -> Result<Self> {
        let key = Self(typed.trim().into());
        if key.find(&file.clone().into()).is_some() { Ok(key) } else { Self::known(typed) }
    }

    pub fn find<'a>(&self, settings: &'a Value) -> Option<&'a Value> {
        self.split('.').try_fold(settings, |table, name| table.get(name))
    }

    /// The first reading of `text` that the setting takes.
    pub fn value_of(&self, text: &str) -> Result<Value> {
        let mut refusal = None;
        for value in self.readings(text) {
            let alone = self.rsplit('.').fold(value.clone(), |inner, name| json!({name: inner}));
            match Settings::read(&toml::to_string(&alone)?, "cannot set it", |_| None) {
                Ok(_) => return self.with_absolute_paths(value),
                Err(error) => refusal = Some(error),
            }
        }
        Err(refusal.expect("there is always a reading"))
    }

    fn readings(&self, text: &str) -> Vec<Value> {
        let literal = text.trim().parse::<toml::Value>().ok().filter(|it| !it.is_datetime());
        let literal =
            literal.and_then(|it| serde_json::to_value(it).ok()).filter(|it| !it.is_null());
        let items = || text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        match (self.find(&defaults()), literal) {
            (Some(Value::Bool(_)), _) => vec![match &*text.trim().to_lowercase() {
                "true" | "yes" | "on" | "1" => true.into(),
                "false" | "no" | "off" | "0" => false.into(),
                _ => text.into(),
            }],
            (_, Some(literal @ (Value::Array(_) | Value::String(_)))) => vec![literal],
            (Some(Value::Array(_)), _) => vec![items()],
            (_, Some(Value::Number(port))) if LISTENERS.contains(&&**self) => {
                vec![format!("127.0.0.1:{port}").into()]
            }
            (Some(Value::String(_)), _) => vec![text.into()],
            (None, literal) if text.contains(',') && self.is_list_in_open_table() => {
                literal.into_iter().chain([items()]).collect()
            }
            (_, literal) => {
                let dollars = text.trim().strip_prefix('$').and_then(|it| it.parse::<f64>().ok());
                literal.into_iter().chain(dollars.map(Value::from)).chain([text.into()]).collect()
            }
        }
    }

    /// Of the settings there, only these hold text that may have commas of its own.
    fn is_list_in_open_table(&self) -> bool {
        ![".sql", ".title", ".slack", ".webhook", "_token"].iter().any(|it| self.ends_with(it))
    }

    fn with_absolute_paths(&self, value: Value) -> Result<Value> {
        let is_path = PATHS.iter().any(|name| self.split('.').next() == Some(name));
        Ok(match value {
            Value::String(path) if is_path && !path.is_empty() => {
                let home = std::env::home_dir().unwrap_or_default();
                let path = std::path::Path::new(&path);
                let path = path.strip_prefix("~").map_or(path.into(), |it| home.join(it));
                std::path::absolute(path)?.to_string_lossy().into()
            }
            Value::Array(paths) if is_path => {
                paths.into_iter().map(|it| self.with_absolute_paths(it)).collect::<Result<_>>()?
            }
            other => other,
        })
    }
}

fn defaults() -> Value {
    serde_json::to_value(Settings::default()).unwrap_or_default()
}

impl Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_gets_the_type_of_its_setting() {
        for (key, text, value) in [
            ("Plan-Price", "200", json!(200)),
            ("plan_price", "$19.5", json!(19.5)),
            ("plan_name", "20", json!("20")),
            ("plan_name", "Max, 20x", json!("Max, 20x")),
            ("sql_password", "1234", json!("1234")),
            ("sql_password", "007", json!("007")),
            ("machine", "2026-01-01", json!("2026-01-01")),
            ("http", "5001", json!("127.0.0.1:5001")),
            ("titles", "Yes", json!(true)),
            ("agents", "codex, pi", json!(["codex", "pi"])),
            ("agents", "['codex']", json!(["codex"])),
            (
                "agent_dirs.gemini-cli",
                "/a,/b",
                json!(["/a", "/b"].map(|it| std::path::absolute(it).unwrap())),
            ),
            ("alerts.rules.Big.percent", "80,95", json!(["80", "95"])),
            ("alerts.rules.Big.sql", "SELECT 1, 2", json!("SELECT 1, 2")),
        ] {
            assert_eq!(Key::known(key).unwrap().value_of(text).unwrap(), value, "{key}");
        }
        for (key, text) in [("titles", "perhaps"), ("renewal_day", "-1"), ("privacy", "some")] {
            assert!(Key::known(key).unwrap().value_of(text).is_err(), "{key}");
        }
    }
}
