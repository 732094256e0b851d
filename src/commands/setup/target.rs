//! Which settings files `setup` writes, and what it tells them.

use anyhow::{Result, ensure};
use tokenledger_exporter::setup::{Credential, Telemetry, shell_line};
use tokenledger_exporter::{Destination, Protocol, Trust, claude_dirs};

use crate::commands::export;
use crate::config::{Context, Privacy, Settings};
use crate::ledger::presence;
use crate::{credentials, program};

/// Of the two default folders, Claude Code reads its settings only from the first.
pub fn settings_dirs(settings: &Settings) -> Vec<std::path::PathBuf> {
    let mut dirs = claude_dirs(&settings.claude_dirs);
    if settings.claude_dirs.is_empty() && shell("CLAUDE_CONFIG_DIR").is_none() {
        dirs.truncate(1);
    }
    dirs
}

/// A variable that Claude Code would inherit, if it were started from here.
pub fn shell(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The standard variables are not asked for the endpoint: they may be Claude Code's own, for
/// another collector.
pub(super) fn telemetry(context: &Context, protocol: Protocol) -> Result<Telemetry> {
    let endpoint = export::chosen_endpoint(context)?.map_or_else(|| own_endpoint(context), Ok)?;
    let mut destination = Destination::from_env(Some(&endpoint), Some(protocol))?;
    destination.prefer_certificates(export::certificates(&context.settings));
    let endpoint = destination.endpoint();
    let credential = match credentials::token_for(&context.home, endpoint)? {
        Some(token) if protocol == Protocol::Grpc || credentials::service_token().is_some() => {
            Some(Credential::Token(token))
        }
        Some(_) => {
            Some(Credential::Helper(shell_line([&program::path()?, "otel-headers", endpoint])?))
        }
        None => None,
    };
    let home = shell("TOKENLEDGER_HOME").map(|_| context.home.config.clone());
    Ok(Telemetry {
        destination,
        credential,
        is_strict: context.settings.privacy == Privacy::Strict,
        home,
    })
}

/// Fails if Claude Code would be pointed at a program that nobody named.
pub(super) fn ensure_not_taken(context: &Context, telemetry: &Telemetry) -> Result<()> {
    if export::chosen_endpoint(context)?.is_some() || presence::running(&context.home).is_some() {
        return Ok(());
    }
    let trust = if export::has_ledger(context) { Trust::OwnStopped } else { Trust::Unnamed };
    export::ensure_not_taken(
        &Destination::new(telemetry.destination.endpoint(), Protocol::default())?.with_trust(trust),
    )
}

/// This home's receiver, at an address that it keeps when it restarts.
fn own_endpoint(Context { home, settings }: &Context) -> Result<String> {
    let running = presence::running(home);
    let has_tls = running.as_ref().map_or(settings.tls_cert.is_some(), |running| {
        running.addresses.http.ip().is_loopback() && running.addresses.http != running.local.http
    });
    ensure!(!has_tls, "this home's receiver has TLS; give --endpoint the name in its certificate");
    let listener = running.map(|running| running.addresses.http.to_string());
    Ok(export::reachable(listener.as_ref().unwrap_or(&settings.http)))
}

/// Whether the receiver is sure to turn away a sender that has no token, or likely to.
pub(super) fn wants_token(context: &Context, destination: &Destination) -> bool {
    let is_public = |listener: &String| export::reachable(listener) != *listener;
    let Settings { require_token, http, grpc, .. } = &context.settings;
    !destination.is_loopback() || *require_token || is_public(http) || is_public(grpc)
}
