//! Changes config.toml, and has the change take effect. Comments and layout stay.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokenledger_exporter::client::Home;
use tokenledger_exporter::{Destination, Protocol};
use tokenledger_setup::settings::{Object, SettingsFile};
use tokenledger_web::Oidc;

use crate::commands::setup;
use crate::config::{Context, Settings};
use crate::ledger::open;
use crate::ledger::store_lock::{self, LockState, Running};
use crate::{runtime, serving};

/// The settings that the ledger keeps a copy of.
const IN_LEDGER: [&str; 7] = [
    "plan_name",
    "plan_price",
    "renewal_day",
    "timezone",
    "billing",
    "run_budget_minutes",
    "phases",
];
const NEED_RESTART: [&str; 5] = ["log", "log_format", "engine", "engine_sha256", "clickhouse"];

/// `None` takes a key out. A file that was sound is never made unsound.
pub fn change<'a>(
    home: &Home,
    edits: impl IntoIterator<Item = (&'a str, Option<Value>)>,
) -> Result<()> {
    let file = SettingsFile::read_toml(&home.config_file())?;
    let (mut settings, mut tables) = (file.settings.clone(), Vec::new());
    for (key, value) in edits {
        put(&mut settings, key, value);
        tables.extend(key.split('.').next());
    }
    if settings == file.settings {
        return Ok(());
    }
    let text = file.text_with(&settings)?;
    let problem = check(&text, home).err();
    if let Some(problem) = &problem {
        if check(file.text.as_deref().unwrap_or_default(), home).is_ok() {
            bail!(
                "{problem:#}\nNothing was changed. Settings that need each other can be given together."
            );
        }
        eprintln!("Warning: the file still has a mistake: {problem:#}");
    }
    let is_read_only = file.path.metadata().is_ok_and(|it| it.permissions().readonly());
    ensure!(!is_read_only, "{} is read-only", file.path.display());
    file.ensure_replaceable()?;
    let before = Context::load();
    file.replace(Some(&text))?;
    if let (Ok(before), Ok(after)) = (before, Context::load()) {
        setup::follow_setting(&before, &after);
    }
    let touches = |keys: &[&str]| tables.iter().any(|table| keys.contains(table));
    match store_lock::lasting(home) {
        _ if problem.is_some() => {}
        Some(Running { pid, .. }) if touches(&NEED_RESTART) => {
            eprintln!("It takes effect when you restart the receiver, process {pid}.");
        }
        Some(_) => serving::ask_to_reload(home)?,
        None if touches(&IN_LEDGER) => tell_ledger()?,
        None => {}
    }
    Ok(())
}

fn put(table: &mut Object, key: &str, value: Option<Value>) {
    let Some((name, rest)) = key.split_once('.') else {
        match value {
            Some(value) => table.insert(key.into(), value),
            None => table.shift_remove(key),
        };
        return;
    };
    let mut inner = table.get(name).and_then(Value::as_object).cloned().unwrap_or_default();
    put(&mut inner, rest, value);
    put(table, name, (!inner.is_empty()).then(|| inner.into()));
}

/// All that would otherwise be found wrong only when a receiver or an exporter starts.
fn check(text: &str, home: &Home) -> Result<()> {
    let name = home.config_file().display().to_string();
    let variable = |name: &str| std::env::var(name).ok();
    let read = |variable: &dyn Fn(&str) -> Option<String>| {
        Settings::read(text.trim_start_matches('\u{feff}'), &name, variable)
    };
    let (alone, in_this_shell) = (read(&|_| None)?, read(&variable)?);
    open::default_workspace(&alone)?;
    serving::addresses(&alone)?;
    let protocol = alone.protocol.as_deref().map(str::parse::<Protocol>).transpose()?;
    alone
        .endpoint
        .as_deref()
        .map(|it| Destination::new(it, protocol.unwrap_or_default()))
        .transpose()?;
    // A secret that these need may be in a variable.
    open::server(&in_this_shell)?;
    serving::tls_files(&in_this_shell)?;
    Oidc::new(&in_this_shell.oidc)?;
    in_this_shell.checked_alerts().map(drop)
}

/// Reports leave the ledger's settings as they find them.
fn tell_ledger() -> Result<()> {
    let context = Context::load()?;
    if open::is_on_server(&context.settings) || !open::embedded_folder(&context.home).exists() {
        return Ok(());
    }
    runtime::block_on(async {
        match store_lock::find_or_lock(&context.home).await? {
            LockState::Acquired(_lock) => open::embedded_to_serve(&context).await.map(drop),
            LockState::Receiver(_) => serving::ask_to_reload(&context.home),
        }
    })
}
