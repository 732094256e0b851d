//! Settings: config.toml, overridden by `TOKENLEDGER_*` variables. Commands lay their flags on top.
//!
//! Each setting has a variable named after it: `retention_days` is `TOKENLEDGER_RETENTION_DAYS`,
//! and `url` in the `[clickhouse]` table is `TOKENLEDGER_CLICKHOUSE_URL`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use figment::Figment;
use figment::error::Kind;
use figment::providers::{Format, Serialized, Toml};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokenledger_alerts::{AlertSettings, Alerts, DigestSettings};
use tokenledger_exporter::Agent;
use tokenledger_exporter::client::Home;
use tokenledger_files::read_text;
use tokenledger_web::OidcSettings;

use crate::commands::{GuardSettings, StatusLineSettings};
use crate::phases::Phases;
use crate::ports;
use crate::zone::Zone;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Of the file's format.
    pub version: u32,
    pub privacy: Privacy,
    /// A flag chose it, so it does not follow the file.
    #[serde(skip)]
    pub privacy_is_fixed: bool,
    /// The top-level keys that the file, a variable or a flag has set.
    #[serde(skip)]
    pub chosen: BTreeSet<String>,
    #[serde(skip)]
    pub role: Role,
    /// Whether a report first sends what is new on this machine.
    pub catch_up: bool,
    /// A `tracing` filter.
    pub log: String,
    pub log_format: LogFormat,

    // The exporter.
    pub endpoint: Option<String>,
    pub protocol: Option<String>,
    pub claude_dirs: Vec<PathBuf>,
    /// Other coding agents whose files are read. Unless it is set, all are for this home's own
    /// ledger, and none for any other.
    #[serde(deserialize_with = "agents")]
    pub agents: Vec<String>,
    /// Where they keep their files, if not in the usual place.
    #[serde(deserialize_with = "agent_dirs")]
    pub agent_dirs: BTreeMap<String, Vec<PathBuf>>,
    pub machine: Option<String>,
    pub titles: bool,
    /// PEM files: authorities to trust beside the system's, and what to show a receiver that asks.
    pub ca_cert: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ticket_from_prompt: bool,
    /// Command-line programs whose calls are counted.
    #[serde(deserialize_with = "commands")]
    pub programs: Vec<String>,

    // The receiver.
    pub http: String,
    pub grpc: String,
    pub sql: String,
    pub sql_password: Option<String>,
    pub require_token: bool,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    /// More host names and addresses for the certificate that the receiver makes itself.
    pub tls_names: Vec<String>,
    /// Beyond loopback and without `tls_cert`, it makes none.
    pub plain_http: bool,
    pub engine: Option<PathBuf>,
    /// The hash of `engine`, if that is not the pinned build.
    pub engine_sha256: Option<String>,
    /// A receiver stores it in the ledger, where it stays until it is changed.
    pub retention_days: Option<u32>,
    pub max_request_mib: u16,
    pub use_host_name: bool,
    pub billing: Billing,
    /// Has a receiver take in `price_catalogue`, a file or an address, once a day.
    pub update_prices: bool,
    pub price_catalogue: String,
    /// Where to send the receiver's own metrics over OTLP/HTTP.
    pub metrics_endpoint: Option<String>,
    pub clickhouse: ClickHouse,
    pub spool: Spool,
    pub alerts: AlertSettings,
    pub digest: DigestSettings,
    pub oidc: OidcSettings,

    // The default workspace's plan.
    pub plan_name: String,
    /// US dollars a month.
    pub plan_price: Option<f64>,
    pub renewal_day: u8,
    /// Also the zone of reports. This machine's, unless set.
    pub timezone: Option<String>,

    // The run report.
    pub run_budget_minutes: Option<u32>,
    pub phases: Phases,

    pub guard: GuardSettings,
    pub statusline: StatusLineSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            version: VERSION,
            privacy: Privacy::Standard,
            privacy_is_fixed: false,
            chosen: BTreeSet::new(),
            role: Role::Command,
            catch_up: true,
            log: "warn,tokenledger=info".into(),
            log_format: LogFormat::Text,
            endpoint: None,
            protocol: None,
            claude_dirs: Vec::new(),
            agents: Vec::new(),
            agent_dirs: BTreeMap::new(),
            machine: None,
            titles: false,
            ca_cert: None,
            client_cert: None,
            client_key: None,
            ticket_from_prompt: false,
            programs: Vec::new(),
            http: "127.0.0.1:4318".into(),
            grpc: "127.0.0.1:4317".into(),
            sql: "127.0.0.1:8123".into(),
            sql_password: None,
            require_token: false,
            tls_cert: None,
            tls_key: None,
            tls_names: Vec::new(),
            plain_http: false,
            engine: None,
            engine_sha256: None,
            retention_days: None,
            max_request_mib: 64,
            use_host_name: false,
            billing: Billing::Subscription,
            update_prices: false,
            price_catalogue: crate::catalogue::LITELLM.into(),
            metrics_endpoint: None,
            clickhouse: ClickHouse::default(),
            spool: Spool::default(),
            alerts: AlertSettings::default(),
            digest: DigestSettings::default(),
            oidc: OidcSettings::default(),
            plan_name: String::new(),
            plan_price: None,
            renewal_day: 1,
            timezone: None,
            run_budget_minutes: None,
            phases: Phases::default(),
            guard: GuardSettings::default(),
            statusline: StatusLineSettings::default(),
        }
    }
}

/// What this process is, where that bears on which receiver it runs or finds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Command,
    /// It sends to another command's brief receiver too, which has no other way to the queue.
    Watcher,
    /// Its receiver takes another port if one that nobody chose is busy.
    Up,
    /// Its receiver lasts for one command.
    Brief,
}

/// With a `url`, the ledger is on that server and not in the embedded engine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouse {
    pub url: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    pub cluster: Option<String>,
}

/// Where rows wait while a ClickHouse server is down or slow.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spool {
    pub max_mib: u32,
    pub after_ms: u32,
}

impl Default for Spool {
    fn default() -> Self {
        // Claude Code waits 2 s for its last batch when it exits.
        Self { max_mib: 1024, after_ms: 1000 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Privacy {
    /// Project, branch, agent, skill, plugin and MCP names are kept
    Standard,
    /// Those names become salted hashes
    Strict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum LogFormat {
    Text,
    Json,
}

/// How Claude Code's requests are paid for, where neither they nor their workspace say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Billing {
    Subscription,
    Metered,
}

/// Lets a setting with a few choices be written in any letter case.
macro_rules! choices {
    ($($choice:ty),*) => {$(
        impl TryFrom<String> for $choice {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                use clap::ValueEnum;
                Self::from_str(text.trim(), true).map_err(|_| {
                    let choices = Self::value_variants().iter().filter_map(Self::to_possible_value);
                    let names: Vec<String> = choices.map(|choice| choice.get_name().to_owned()).collect();
                    format!("{text:?} is not one of {}", names.join(", "))
                })
            }
        }
    )*};
}
choices!(Billing, Privacy, LogFormat);

/// What most commands start from.
#[derive(Debug, Clone)]
pub struct Context {
    pub home: Home,
    pub settings: Settings,
}

impl Context {
    pub fn load() -> Result<Self> {
        let home = Home::locate()?;
        let mut settings =
            Settings::in_home(&home, &read_text(&home.config_file())?.unwrap_or_default())?;
        ports::apply_kept(&home, &mut settings);
        Ok(Self { home, settings })
    }

    /// Tells whether privacy is strict as config.toml has it at the moment of asking. A file that
    /// cannot be read changes nothing.
    pub fn follow_privacy(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let (home, is_fixed) = (self.home.clone(), self.settings.privacy_is_fixed);
        let last = Mutex::new((None, self.settings.privacy));
        move || {
            let (seen, privacy) = &mut *last.lock().expect("no panic while locked");
            if !is_fixed
                && let Ok(text) = read_text(&home.config_file()).map(Option::unwrap_or_default)
                && seen.as_ref() != Some(&text)
            {
                *privacy = Settings::in_home(&home, &text).map_or(*privacy, |now| now.privacy);
                *seen = Some(text);
            }
            *privacy == Privacy::Strict
        }
    }

    /// Gives what `read` makes of the settings once config.toml has changed, and while it is sound.
    pub fn follow<T: Clone + Send>(
        &self,
        read: fn(&Settings) -> Option<T>,
    ) -> impl Fn() -> Option<T> + Send + Sync + use<T> {
        let home = self.home.clone();
        let last = Mutex::new((read_text(&home.config_file()).ok().flatten(), None));
        move || {
            let (seen, value) = &mut *last.lock().expect("no panic while locked");
            // An editor may empty or remove the file as it saves it.
            let text = read_text(&home.config_file()).ok()?.filter(|text| !text.is_empty())?;
            if seen.as_ref() != Some(&text) {
                *value = Settings::in_home(&home, &text).ok().as_ref().and_then(read);
                *seen = Some(text);
            }
            value.clone()
        }
    }
}

/// A listener's address when any free port will do.
pub const ANY_PORT: &str = "127.0.0.1:0";

impl Settings {
    /// For a receiver that lasts for one command. Nothing else need find it, and it would stop in the
    /// middle of sending alerts.
    pub fn serve_briefly(&mut self) {
        (self.http, self.grpc, self.sql) = (ANY_PORT.into(), ANY_PORT.into(), ANY_PORT.into());
        (self.alerts, self.digest, self.tls_names, self.oidc) = Default::default();
        self.role = Role::Brief;
    }

    /// The zone that the dashboards keep to, so that their days are those of the reports.
    pub fn named_timezone(&self) -> Result<Option<String>> {
        let zone = self.timezone.as_deref().map(str::parse::<Zone>).transpose()?;
        Ok(zone.map(|zone| zone.iana_name()))
    }

    pub fn checked_alerts(&self) -> Result<Alerts> {
        Alerts::new(&self.alerts, &self.digest)
    }

    fn in_home(home: &Home, file: &str) -> Result<Self> {
        Self::read(file, &home.config_file().display().to_string(), |name| std::env::var(name).ok())
    }

    pub fn read(
        file: &str,
        file_name: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let mut figment = Figment::from(Toml::string(file));
        let mut from_variables = Vec::new();
        for (key, default) in leaves(String::new(), serde_json::to_value(Self::default())?) {
            let name = variable_name(&key);
            // TOKENLEDGER_VERSION is what an install script would call the release that it wants.
            let Some(text) = variable(&name).filter(|text| !text.is_empty() && key != "version")
            else {
                continue;
            };
            // Left as text, so that a password of digits stays a password.
            let value = match default {
                Value::Array(_) => text.split(',').map(str::trim).collect(),
                _ => Value::from(text),
            };
            figment = figment.merge(Serialized::default(&key, value));
            from_variables.push((key, name));
        }
        let mut settings: Self = figment.extract_lossy().map_err(|error| {
            let key = error.path.join(".");
            match from_variables.iter().find(|(found, _)| *found == key) {
                Some((_, name)) => anyhow!("{name}: {}", error.kind),
                None if key.ends_with("password") || key.ends_with("secret") => {
                    anyhow!("{file_name}: {key}: put it in quotes")
                }
                // What stands in a table's place may be a URL that holds a secret.
                None if matches!(&error.kind, Kind::InvalidType(_, wanted) if wanted.starts_with("struct ") || wanted == "a map") => {
                    anyhow!("{file_name}: {key}: write it as a table, under [{key}]")
                }
                None if key.is_empty() => anyhow!("{file_name}: {}", without_source(&error.kind)),
                None => anyhow!("{file_name}: {key}: {}", error.kind),
            }
        })?;
        ensure!(settings.version <= VERSION, "{file_name} was written for a newer tokenledger");
        settings.chosen = figment.extract::<BTreeMap<String, IgnoredAny>>()?.into_keys().collect();
        Ok(settings)
    }
}

fn commands<'de, D: serde::Deserializer<'de>>(setting: D) -> Result<Vec<String>, D::Error> {
    let programs = Vec::deserialize(setting)?;
    if !programs.is_empty() {
        tokenledger_exporter::Commands::new(&programs).map_err(serde::de::Error::custom)?;
    }
    Ok(programs)
}

/// A list, or its only entry.
#[derive(Deserialize)]
#[serde(untagged, expecting = "text in quotes, or a list of such")]
enum OneOrMore<T> {
    One(T),
    More(Vec<T>),
}

impl<T> From<OneOrMore<T>> for Vec<T> {
    fn from(given: OneOrMore<T>) -> Self {
        match given {
            OneOrMore::One(only) => vec![only],
            OneOrMore::More(all) => all,
        }
    }
}

fn agents<'de, D: serde::Deserializer<'de>>(setting: D) -> Result<Vec<String>, D::Error> {
    Agent::checked_choice(&Vec::from(OneOrMore::deserialize(setting)?))
        .map_err(serde::de::Error::custom)
}

fn agent_dirs<'de, D: serde::Deserializer<'de>>(
    setting: D,
) -> Result<BTreeMap<String, Vec<PathBuf>>, D::Error> {
    let named = BTreeMap::<String, OneOrMore<PathBuf>>::deserialize(setting)?.into_iter();
    named
        .map(|(name, dirs)| Ok((Agent::checked_name(&name)?.to_owned(), dirs.into())))
        .collect::<Result<_>>()
        .map_err(serde::de::Error::custom)
}

/// A syntax error less the line that it quotes, which may hold a password.
fn without_source(error: &impl ToString) -> String {
    let is_quotation = |line: &str| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    };
    error.to_string().lines().filter(|line| !is_quotation(line)).collect::<Vec<_>>().join(": ")
}

/// The variable of every setting.
pub fn variable_names() -> Vec<String> {
    let defaults = serde_json::to_value(Settings::default()).unwrap_or_default();
    leaves(String::new(), defaults).iter().map(|(key, _)| variable_name(key)).collect()
}

pub fn variable_name(key: &str) -> String {
    format!("TOKENLEDGER_{}", key.replace('.', "_").to_uppercase())
}

/// Each setting's dotted key and default.
pub fn leaves(key: String, value: Value) -> Vec<(String, Value)> {
    let Value::Object(table) = value else { return vec![(key, value)] };
    let prefix = if key.is_empty() { key } else { key + "." };
    table.into_iter().flat_map(|(name, value)| leaves(format!("{prefix}{name}"), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &str, variables: &[(&str, &str)]) -> Result<Settings> {
        let variable = |name: &str| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        };
        Settings::read(file, "config.toml", variable)
    }

    #[test]
    fn variables_override_the_file() {
        let file = "retention_days = 30\r\n\r\nprivacy = 'Strict'\r\n";
        let variables = [
            ("TOKENLEDGER_RETENTION_DAYS", "0"),
            ("TOKENLEDGER_SQL_PASSWORD", "007"),
            ("TOKENLEDGER_TITLES", "1"),
            ("TOKENLEDGER_HTTP", ""),
        ];
        let settings = read(file, &variables).unwrap();
        assert_eq!(
            (settings.retention_days, settings.privacy, settings.titles),
            (Some(0), Privacy::Strict, true)
        );
        assert_eq!(settings.sql_password.as_deref(), Some("007"));
        assert_eq!(settings.http, "127.0.0.1:4318");
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_source() {
        let error = |file, variables| read(file, variables).unwrap_err().to_string();
        assert!(error("retension_days = 1", &[]).contains("retension_days"));
        for file in ["[clickhouse]\npassword = 4242", "[clickhouse]\npassword = x4242"] {
            let message = error(file, &[]);
            assert!(message.contains("line 2") || message.contains("clickhouse.password"));
            assert!(!message.contains("4242"), "{message}");
        }
        assert!(error("privacy = 'some'", &[]).contains("not one of standard, strict"));
        assert!(
            error("", &[("TOKENLEDGER_RETENTION_DAYS", "soon")])
                .starts_with("TOKENLEDGER_RETENTION_DAYS: ")
        );
    }
}
