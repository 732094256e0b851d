//! `tokenledger config`

mod edit;
mod keys;

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokenledger_exporter::client::Home;
use tokenledger_exporter::env_var;
use tokenledger_proto::wording::printable;
use tokenledger_setup::settings::{SettingsFile, is_secret};

pub use self::edit::change;
use self::keys::Key;
use super::retention;
use crate::config::{Context, leaves, variable_name};
use crate::ledger::open;
use crate::terminal::data;
use crate::terminal::listing::listing;
use crate::terminal::text::clip;

const RETENTION: &str = "retention_days";
const HIDDEN: &str = "(hidden)";
const WIDEST_VALUE: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show every setting, its value and where that comes from, with secrets hidden (the default)
    List {
        /// Only those that config.toml or a variable sets
        #[arg(long)]
        changed: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the value in force
    Get { key: String },
    /// Check a value and write it to config.toml. A running receiver takes it at once
    Set {
        /// KEY VALUE or KEY=VALUE, as many as belong together. Write a list with commas
        #[arg(required = true, value_name = "KEY VALUE", allow_negative_numbers = true)]
        pairs: Vec<String>,
        /// Do not ask before a retention that deletes rows
        #[arg(long, short)]
        yes: bool,
    },
    /// Go back to the default
    Unset {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
    },
    /// Print the path of config.toml
    Path,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let home = Home::locate()?;
        match self.action.unwrap_or(Action::List { changed: false, json: false }) {
            Action::List { changed, json } => list(changed, json)?,
            Action::Get { key } => get(&Key::known(&key)?)?,
            Action::Set { pairs, yes } => {
                let values = values(pairs)?;
                let days = values.iter().rfind(|(key, _)| &**key == RETENTION);
                let days = days
                    .and_then(|(_, days)| plain(days).trim().parse::<u32>().ok())
                    .filter(|days| *days > 0);
                if let Some(days) = days
                    && (home.data.exists() || open::is_on_server(&Context::load()?.settings))
                {
                    retention::confirm_loss(days, yes)?;
                }
                change(&home, values.iter().map(|(key, value)| (&**key, Some(value.clone()))))?;
                for (key, value) in &values {
                    eprintln!("{}", printable(&format!("{key} = {}", masked(key, value))));
                    mention_variable(key);
                }
            }
            Action::Unset { keys } => {
                let file = SettingsFile::read_toml(&home.config_file())?;
                let keys = keys.iter().map(|typed| Key::in_file_or_known(typed, &file.settings));
                let keys = keys.collect::<Result<Vec<_>>>()?;
                change(&home, keys.iter().map(|key| (&**key, None)))?;
                keys.iter().for_each(|key| mention_variable(key));
                if keys.iter().any(|key| &**key == RETENTION) {
                    eprintln!(
                        "The ledger keeps its retention; `tokenledger retention 0` keeps rows for ever."
                    );
                }
            }
            Action::Path => println!("{}", home.config_file().display()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn values(pairs: Vec<String>) -> Result<Vec<(Key, Value)>> {
    let (mut words, mut values) = (pairs.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let (key, text) = match word.split_once('=') {
            Some((key, text)) => (Key::known(key)?, Some(text.to_owned())),
            None => {
                words.next_if_eq("=");
                (Key::known(&word)?, words.next())
            }
        };
        let Some(text) = text else {
            bail!("give {key} a value; `tokenledger config unset {key}` takes it out")
        };
        let value = key.value_of(&text)?;
        values.push((key, value));
    }
    Ok(values)
}

fn mention_variable(key: &str) {
    let name = variable_name(key);
    if env_var(&name).is_some() {
        eprintln!("In this shell, {name} overrides the file.");
    }
}

fn in_force() -> Result<(Value, Value)> {
    let Context { home, settings } = Context::load()?;
    let file = SettingsFile::read_toml(&home.config_file())?.settings;
    Ok((serde_json::to_value(settings)?, file.into()))
}

fn get(key: &Key) -> Result<()> {
    let (settings, file) = in_force()?;
    let value = match key.find(&settings) {
        Some(value) if value != HIDDEN => value.clone(),
        _ => env_var(&variable_name(key)).map(Value::from).or(key.find(&file).cloned()).into(),
    };
    ensure!(!value.is_object(), "{key} is a table; `tokenledger config list` shows its settings");
    println!("{}", printable(&plain(&value)));
    Ok(())
}

fn list(only_changed: bool, as_json: bool) -> Result<()> {
    let (settings, file) = in_force()?;
    let in_file = leaves(String::new(), file);
    let source = |key: &str| match variable_name(key) {
        name if key != "version" && env_var(&name).is_some() => name,
        _ if in_file.iter().any(|(name, _)| name == key) => "config.toml".into(),
        _ => "default".into(),
    };
    let all = leaves(String::new(), settings).into_iter();
    let mut rows =
        Vec::from_iter(all.map(|(key, value)| (masked(&key, &value), source(&key), key)));
    rows.retain(|(_, source, _)| !only_changed || source != "default");
    rows.sort_by(|one, other| one.2.cmp(&other.2));
    if as_json {
        let row = |(value, source, key)| (key, serde_json::json!({"value": value, "from": source}));
        println!("{}", data::json(Value::from_iter(rows.into_iter().map(row)))?.trim_end());
    } else {
        let row = |(value, source, key)| [key, clip(&plain(&value), WIDEST_VALUE), source];
        println!("{}", listing(["Setting", "Value", "From"], rows.into_iter().map(row)));
    }
    Ok(())
}

/// As `set` takes it.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn masked(key: &str, value: &Value) -> Value {
    let endings = ["password", "secret", "token", "api_key", "slack", "webhook"];
    let is_named_secret = endings.iter().any(|ending| key.ends_with(ending));
    match value.as_str().filter(|text| !text.is_empty()) {
        Some(text) if is_named_secret || is_secret(key, text) => HIDDEN.into(),
        _ => value.clone(),
    }
}
