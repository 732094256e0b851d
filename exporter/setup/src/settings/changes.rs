//! What `setup` changed in a file, and how to take it back.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::parse;
use super::{ClaudeSettings, Guard, SettingsFile, StatusLine, status_line};

/// One setting, or one member of a setting that is an object.
#[derive(Debug, PartialEq)]
pub struct Change {
    key: String,
    member: Option<String>,
    before: Option<Value>,
    after: Option<Value>,
}

pub fn changes(before: &ClaudeSettings, after: &ClaudeSettings) -> Vec<Change> {
    let (mut found, empty) = (Vec::new(), ClaudeSettings::new());
    for (key, old, new) in differences(before, after) {
        let change = |member: Option<&String>, before: Option<&Value>, after: Option<&Value>| {
            let (before, after) = (before.cloned(), after.cloned());
            Change { key: key.clone(), member: member.cloned(), before, after }
        };
        let members = [old, new].map(|value| match value {
            None | Some(Value::Null) => Some(&empty),
            Some(value) => value.as_object(),
        });
        match members {
            [Some(old), Some(new)] => {
                found.extend(
                    differences(old, new).map(|(name, old, new)| change(Some(name), old, new)),
                );
            }
            _ => found.push(change(None, old, new)),
        }
    }
    found
}

fn differences<'a>(
    before: &'a ClaudeSettings,
    after: &'a ClaudeSettings,
) -> impl Iterator<Item = (&'a String, Option<&'a Value>, Option<&'a Value>)> {
    let keys = before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)));
    keys.map(|key| (key, before.get(key), after.get(key))).filter(|(_, old, new)| old != new)
}

/// As lines of a diff. Credentials are left out: those in headers, and those in a URL.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let name =
            self.member.as_ref().map_or_else(|| key.clone(), |member| format!("{key}.{member}"));
        for (sign, value) in [('-', &self.before), ('+', &self.after)] {
            match value {
                None => {}
                Some(Value::String(text)) if is_secret(&name, text) => {
                    writeln!(formatter, "{sign} {name}: (hidden)")?;
                }
                Some(value) => writeln!(formatter, "{sign} {name}: {}", redacted(&name, value))?,
            }
        }
        Ok(())
    }
}

fn redacted(name: &str, value: &Value) -> Value {
    match value {
        Value::Object(members) if !name.to_lowercase().ends_with("headers") => {
            members.iter().map(|(name, value)| (name, redacted(name, value))).collect()
        }
        Value::Object(headers) => headers.keys().map(|name| (name, "(hidden)")).collect(),
        Value::String(text) if is_secret(name, text) => "(hidden)".into(),
        other => other.clone(),
    }
}

pub fn is_secret(name: &str, text: &str) -> bool {
    let has_login = || {
        reqwest::Url::parse(text).is_ok_and(|url| {
            !url.username().is_empty() || url.password().is_some() || url.query().is_some()
        })
    };
    (name.to_lowercase().ends_with("headers") && !text.is_empty()) || has_login()
}

/// A file's text without `setup`, and with it.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    /// `None` if there was no file.
    pub without: Option<String>,
    pub with: String,
}

impl Receipt {
    /// The text of `file` without what `setup` did. What its owner has changed since, stays.
    pub fn undo(&self, file: &SettingsFile) -> Result<Option<String>> {
        match &file.text {
            None => return Ok(None),
            Some(text) if *text == self.with => return Ok(self.without.clone()),
            Some(_) => {}
        }
        let (without, mut settings) = (parse(self.without.as_deref())?, file.settings.clone());
        for Change { key, member, before, after } in changes(&without, &parse(Some(&self.with))?) {
            if key == status_line::KEY {
                continue;
            }
            let Some(member) = member else {
                restore(&mut settings, key, before, after);
                continue;
            };
            let Some(Value::Object(members)) = settings.get_mut(&key) else { continue };
            restore(members, member, before, after);
            if members.is_empty() && !without.contains_key(&key) {
                settings.shift_remove(&key);
            }
        }
        if StatusLine::find(&without).is_none() {
            StatusLine::remove(&mut settings);
        }
        if Guard::find(&without).is_none() {
            Guard::remove(&mut settings);
        }
        file.text_with(&settings).map(Some)
    }
}

fn restore(object: &mut ClaudeSettings, key: String, before: Option<Value>, after: Option<Value>) {
    if object.get(&key) == after.as_ref() {
        match before {
            Some(value) => object.insert(key, value),
            None => object.shift_remove(&key),
        };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_credential_in_a_url_is_hidden() {
        for url in ["https://token@a.test", "https://:word@a.test", "https://a.test/?key=1"] {
            assert!(super::is_secret("env.ENDPOINT", url), "{url}");
        }
        assert!(!super::is_secret("env.ENDPOINT", "https://a.test:4318/v1/logs"));
    }
}
