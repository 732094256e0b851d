//! The settings that decide whether Claude Code sends telemetry, and where.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;
use tokenledger_exporter::client::Home;
use tokenledger_exporter::{Destination, Protocol};
use tokenledger_proto::context::RESOURCE_VARIABLE;
use tokenledger_proto::ledger::STRICT;
use tokenledger_proto::otlp::PRIVACY;

use super::ClaudeSettings;
use crate::bundle::Bundle;

const ENABLE: &str = "CLAUDE_CODE_ENABLE_TELEMETRY";
const LOGS_EXPORTER: &str = "OTEL_LOGS_EXPORTER";
const METRICS_EXPORTER: &str = "OTEL_METRICS_EXPORTER";
const HEADERS_HELPER: &str = "otelHeadersHelper";
const SIGNALS: [&str; 3] = ["LOGS", "METRICS", "TRACES"];

/// How Claude Code comes by the receiver's token.
pub enum Credential {
    /// A command that prints it, which keeps it out of the file. Claude Code runs none for gRPC.
    Helper(String),
    Token(String),
}

/// What Claude Code is to be told.
pub struct Telemetry {
    pub destination: Destination,
    pub credential: Option<Credential>,
    /// Has the receiver hash the names in it, whatever its own setting.
    pub is_strict: bool,
    /// `TOKENLEDGER_HOME`, for those of our commands that Claude Code runs.
    pub home: Option<PathBuf>,
    /// Where a [`Bundle`] is kept.
    pub(super) own_home: Home,
}

/// The variables that Claude Code sees: those of its settings, over those of the shell.
#[derive(Clone, Copy)]
pub struct ClaudeEnvironment<'a> {
    pub settings: &'a ClaudeSettings,
    pub shell: &'a dyn Fn(&str) -> Option<String>,
}

impl ClaudeEnvironment<'_> {
    pub fn get(&self, name: &str) -> Option<String> {
        let text = match self.settings.get("env").and_then(|env| env.get(name)) {
            None | Some(Value::Null) => (self.shell)(name)?,
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Whether it sends the events that the ledger counts.
    pub fn is_on(&self) -> bool {
        self.sends(LOGS_EXPORTER)
    }

    fn sends(&self, exporter: &str) -> bool {
        let is_true = |text: String| ["1", "true", "yes", "on"].contains(&&*text.to_lowercase());
        self.get(ENABLE).is_some_and(is_true)
            && self.get(exporter).is_some_and(|list| has_otlp(&list))
    }

    /// Where the events go, and with what headers, but for those of a helper.
    pub fn destination(&self) -> Result<Destination> {
        Destination::resolve(None, None, |name| self.get(name))
    }

    pub fn headers_helper(&self) -> Option<&str> {
        self.settings.get(HEADERS_HELPER)?.as_str()
    }

    /// The scheme, host and port of a collector other than `ours` that any signal is sent to.
    pub fn other_collector(&self, ours: &Destination) -> Option<String> {
        let mut named = SIGNALS.iter().filter_map(|signal| {
            let own = self.get(&otlp(&format!("{signal}_ENDPOINT")));
            let is_sent = self.sends(&format!("OTEL_{signal}_EXPORTER"));
            let default =
                || Some(self.destination().ok().filter(|_| is_sent)?.endpoint().to_owned());
            own.or_else(|| self.get(&otlp("ENDPOINT"))).or_else(default)
        });
        named.find_map(|url| match Destination::new(&url, Protocol::default()) {
            Ok(found) => (!ours.is_at(&url)).then(|| found.to_string()),
            Err(_) => Some("an address that is not a URL".into()),
        })
    }
}

impl Telemetry {
    /// The settings of `before`, changed so that every signal goes to our receiver.
    pub fn apply(&self, before: ClaudeEnvironment<'_>) -> Result<ClaudeSettings> {
        let mut settings = before.settings.clone();
        let env = settings.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
        let mut variables = Variables { env, before };
        let (endpoint, protocol) = (self.destination.endpoint(), self.destination.protocol());
        variables.set(ENABLE, "1");
        for exporter in [LOGS_EXPORTER, METRICS_EXPORTER] {
            let list = match before.get(exporter).filter(|list| list != "none") {
                Some(list) if has_otlp(&list) => list,
                Some(others) => format!("{others},otlp"),
                None => "otlp".into(),
            };
            variables.set(exporter, &list);
        }
        variables.set(&otlp("PROTOCOL"), protocol.name());
        variables.set(&otlp("ENDPOINT"), endpoint);
        for signal in SIGNALS {
            let path = format!("/v1/{}", signal.to_lowercase());
            let url = [endpoint, if protocol == Protocol::Grpc { "" } else { &path }].concat();
            variables.withdraw(&otlp(&format!("{signal}_ENDPOINT")), &url);
            variables.withdraw(&otlp(&format!("{signal}_PROTOCOL")), protocol.name());
        }

        // Another collector's credentials must not reach ours, nor an old token hide the new.
        let is_moved = before.other_collector(&self.destination).is_some();
        for name in ["HEADERS", "LOGS_HEADERS", "METRICS_HEADERS", "TRACES_HEADERS"].map(otlp) {
            let Some(list) = before.get(&name) else { continue };
            let is_token = |pair: &str| pair.trim().to_lowercase().starts_with("authorization=");
            let is_stale = |pair: &str| is_moved || (self.credential.is_some() && is_token(pair));
            match Vec::from_iter(list.split(',').filter(|pair| !is_stale(pair))).join(",") {
                kept if kept.is_empty() => variables.withdraw(&name, ""),
                kept if kept != list => variables.set(&name, &kept),
                _ => {}
            }
        }
        if is_moved {
            settings.shift_remove(HEADERS_HELPER);
        }
        match &self.credential {
            Some(Credential::Helper(command)) => {
                settings.insert(HEADERS_HELPER.into(), command.as_str().into());
            }
            Some(Credential::Token(token)) => {
                let name = otlp("HEADERS");
                let kept = variables.get(&name).map(|list| list + ",").unwrap_or_default();
                variables.set(&name, &format!("{kept}Authorization=Bearer {token}"));
            }
            None => {}
        }

        // An attribute passes through a Collector, as a header would not.
        if self.is_strict {
            let kept = variables.get(RESOURCE_VARIABLE).map(|list| list + ",").unwrap_or_default();
            variables.set(RESOURCE_VARIABLE, &format!("{kept}{PRIVACY}={STRICT}"));
        }

        for (name, path) in self.paths() {
            // A file that is named already may be what lets Claude Code reach its API.
            if name == "TOKENLEDGER_HOME" || before.get(name).is_none() {
                variables.set(name, &std::path::absolute(path)?.to_string_lossy());
            }
        }
        if let Some(bundle) = self.bundle(before)? {
            let [name, ..] = certificate_variables(protocol);
            variables.set(name, &bundle.path(&self.own_home)?.to_string_lossy());
        }
        settings.insert("env".into(), variables.env.into());
        Ok(settings)
    }

    /// Writes the file of certificates that [`Self::apply`] names, if it names one.
    pub fn write_bundle(&self, before: ClaudeEnvironment<'_>) -> Result<()> {
        if let (Some(bundle), Some(pinned)) = (self.bundle(before)?, self.destination.pinned()) {
            bundle.write(&self.own_home, pinned)?;
        }
        Ok(())
    }

    fn bundle(&self, before: ClaudeEnvironment<'_>) -> Result<Option<Bundle>> {
        let [name, ..] = certificate_variables(self.destination.protocol());
        let of_users_file = |_| Bundle::of(before.get(name).map(PathBuf::from));
        self.destination.pinned().map(of_users_file).transpose()
    }

    /// The variables that name a file or folder.
    pub fn paths(&self) -> Vec<(&'static str, &PathBuf)> {
        let mut paths = vec![("TOKENLEDGER_HOME", self.home.as_ref())];
        if self.destination.has_tls() {
            let files = self.destination.certificates();
            let names = certificate_variables(self.destination.protocol());
            let (client, key) = (files.client.as_ref(), files.client_key.as_ref());
            paths.extend(names.into_iter().zip([
                files.ca.as_ref().filter(|_| self.destination.pinned().is_none()),
                client.or(key),
                key.or(client),
            ]));
        }
        paths.into_iter().filter_map(|(name, path)| Some((name, path?))).collect()
    }
}

/// Those that give Claude Code whom to trust, a client certificate and its key.
pub fn certificate_variables(protocol: Protocol) -> [&'static str; 3] {
    match protocol {
        Protocol::Grpc => [
            "OTEL_EXPORTER_OTLP_CERTIFICATE",
            "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE",
            "OTEL_EXPORTER_OTLP_CLIENT_KEY",
        ],
        _ => ["NODE_EXTRA_CA_CERTS", "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"],
    }
}

/// The settings' `env` as it is being changed.
struct Variables<'a> {
    env: ClaudeSettings,
    before: ClaudeEnvironment<'a>,
}

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let own = self.env.get(name).and_then(Value::as_str).map(str::to_owned);
        own.or_else(|| (self.before.shell)(name)).filter(|text| !text.is_empty())
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    /// Removes a variable. One that the shell sets can only be overridden, with `neutral`.
    fn withdraw(&mut self, name: &str, neutral: &str) {
        match (self.before.shell)(name) {
            Some(_) => self.set(name, neutral),
            None => drop(self.env.shift_remove(name)),
        }
    }
}

fn otlp(suffix: &str) -> String {
    format!("OTEL_EXPORTER_OTLP_{suffix}")
}

fn has_otlp(exporters: &str) -> bool {
    exporters.split(',').any(|exporter| exporter.trim() == "otlp")
}
