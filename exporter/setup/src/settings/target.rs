//! Which settings files `setup` writes, and what it tells them.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use tokenledger_exporter::client::{Client, OwnLedger, ensure_not_taken, reachable, service_token};
use tokenledger_exporter::{Destination, Protocol, Trust, claude_dirs, env_var, is_apps_dir};

use super::{ClaudeEnvironment, ClaudeSettings, Credential, Receipt, SettingsFile, Telemetry};
use crate::{program, shell};

/// Of the two default folders, Claude Code reads its settings only from the first.
pub fn settings_dirs(chosen: &[PathBuf]) -> Vec<PathBuf> {
    let mut dirs = claude_dirs(chosen);
    if chosen.is_empty() && env_var("CLAUDE_CONFIG_DIR").is_none() {
        dirs.truncate(1);
    } else if dirs.len() > 1 {
        dirs.retain(|dir| !is_apps_dir(dir));
    }
    dirs
}

impl Telemetry {
    /// The standard variables are not asked for the endpoint: they may be Claude Code's own, for
    /// another collector.
    pub fn of(client: &Client<'_>, protocol: Protocol) -> Result<Self> {
        let endpoint = client.chosen_endpoint()?.map_or_else(|| own_endpoint(client), Ok)?;
        let destination = client.destination_at(Some(&endpoint), Some(protocol))?;
        let endpoint = destination.endpoint();
        let credential = match client.token_for(endpoint)? {
            Some(token) if protocol == Protocol::Grpc || service_token().is_some() => {
                Some(Credential::Token(token))
            }
            Some(_) => Some(Credential::Helper(shell::helper_line(&program::path()?, endpoint)?)),
            None => None,
        };
        let home = env_var("TOKENLEDGER_HOME").map(|_| client.home.config.clone());
        Ok(Self {
            destination,
            credential,
            is_strict: client.is_strict,
            home,
            own_home: client.home.clone(),
        })
    }

    /// Fails if Claude Code would be pointed at a program that nobody named.
    pub fn ensure_not_taken(&self, client: &Client<'_>) -> Result<()> {
        if client.chosen_endpoint()?.is_some() || client.own_receiver().is_some() {
            return Ok(());
        }
        let trust = if client.has_ledger() { Trust::OwnStopped } else { Trust::Unnamed };
        let destination = Destination::new(self.destination.endpoint(), Protocol::default())?;
        ensure_not_taken(&destination.with_trust(trust))
    }

    /// Whether it has no token, and the receiver is sure or likely to want one.
    pub fn lacks_token(&self, client: &Client<'_>) -> bool {
        let OwnLedger { requires_token, http, grpc, .. } = &client.own_ledger;
        let is_public = [http, grpc].into_iter().any(|listener| reachable(listener) != *listener);
        let own = client.own_receiver();
        let is_wanted = own.map_or(*requires_token || is_public, |own| own.requires_token);
        self.credential.is_none() && (!self.destination.is_loopback() || is_wanted)
    }

    /// For a file that came from another machine, or has outlived our state: takes out what
    /// `setup` would put in, if the file sends to our receiver.
    pub fn remove_without_receipt(&self, file: &SettingsFile) -> Result<Option<String>> {
        let (empty, no_shell) = (ClaudeSettings::new(), |_: &str| None);
        let now = ClaudeEnvironment { settings: &file.settings, shell: &no_shell };
        if !now.is_on() || now.other_collector(&self.destination).is_some() {
            return Ok(file.text.clone());
        }
        let ours = self.apply(ClaudeEnvironment { settings: &empty, shell: &no_shell })?;
        let receipt = Receipt { without: None, with: serde_json::to_string(&ours)? };
        let mut settings = file.holding(receipt.undo(file)?)?.settings;
        if now.headers_helper().is_some_and(|command| command.contains(" otel-headers ")) {
            settings.shift_remove("otelHeadersHelper");
        }
        file.text_with(&settings).map(Some)
    }
}

/// This home's receiver, at an address that it keeps when it restarts.
fn own_endpoint(client: &Client<'_>) -> Result<String> {
    let (listener, has_tls) = match client.own_receiver() {
        Some(own) if own.local.port() == own.http.port() => (own.local.to_string(), own.has_tls),
        Some(own) => (own.http.to_string(), own.has_tls),
        None => (client.own_ledger.http.clone(), client.own_ledger.has_tls),
    };
    ensure!(!has_tls, "this home's receiver has TLS; give --endpoint the name in its certificate");
    Ok(reachable(&listener))
}
