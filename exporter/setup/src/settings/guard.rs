//! Puts `tokenledger guard` among the settings' hooks, beside any that are there.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{ClaudeSettings, is_this_program, shell_line, shell_words};

const KEY: &str = "hooks";
/// It asks at the first, learns of a yes from the next two, and gets fresh figures by the last.
const EVENTS: [&str; 4] = ["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"];
const TIMEOUT_SECONDS: u32 = 5;

/// Our hook, as the settings have it.
pub struct Guard {
    flags: Vec<String>,
}

impl Guard {
    pub fn find(settings: &ClaudeSettings) -> Option<Self> {
        Self::among(&settings.get(KEY)?[EVENTS[0]])
    }

    fn among(groups: &Value) -> Option<Self> {
        let groups = groups.as_array()?.iter();
        groups.filter_map(|group| group[KEY].as_array()).flatten().find_map(Self::of)
    }

    fn of(hook: &Value) -> Option<Self> {
        let words = shell_words(hook["command"].as_str()?);
        let [program, subcommand, flags @ ..] = &words[..] else { return None };
        (is_this_program(program) && subcommand == "guard").then(|| Self { flags: flags.to_vec() })
    }

    /// With the flags that it has in `current`. An event that has it already is left as it is.
    pub fn add(
        settings: &mut ClaudeSettings,
        current: &ClaudeSettings,
        program: &str,
    ) -> Result<()> {
        let flags = Self::find(current).map(|it| it.flags).unwrap_or_default();
        let command =
            shell_line([program, "guard"].into_iter().chain(flags.iter().map(String::as_str)))?;
        let hook = json!({"type": "command", "command": command, "timeout": TIMEOUT_SECONDS});
        let events = or_empty(settings.entry(KEY).or_insert(Value::Null), json!({}));
        let events = events.as_object_mut().context("`hooks` in the settings is not an object")?;
        for event in EVENTS {
            let groups = or_empty(events.entry(event).or_insert(Value::Null), json!([]));
            if Self::among(groups).is_some() {
                continue;
            }
            let groups = groups.as_array_mut();
            let groups =
                groups.with_context(|| format!("`hooks.{event}` in the settings is not a list"))?;
            groups.push(json!({"matcher": "*", KEY: [hook]}));
        }
        Ok(())
    }

    /// With whatever held nothing else.
    pub fn remove(settings: &mut ClaudeSettings) {
        let Some(Value::Object(events)) = settings.get_mut(KEY) else { return };
        let had_events = !events.is_empty();
        events.retain(|_, groups| {
            !is_emptied(groups, |group| {
                group
                    .get_mut(KEY)
                    .is_some_and(|hooks| is_emptied(hooks, |it| Self::of(it).is_some()))
            })
        });
        if had_events && events.is_empty() {
            settings.shift_remove(KEY);
        }
    }
}

fn or_empty(value: &mut Value, empty: Value) -> &mut Value {
    if value.is_null() {
        *value = empty;
    }
    value
}

/// Takes the items that `goes` out of a list, and tells whether that took its last.
fn is_emptied(list: &mut Value, goes: impl Fn(&mut Value) -> bool) -> bool {
    let Some(items) = list.as_array_mut().filter(|items| !items.is_empty()) else { return false };
    items.retain_mut(|item| !goes(item));
    items.is_empty()
}
