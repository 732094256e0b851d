//! The variables that make the programs below a run report, without overriding the user's own.

use anyhow::Result;
use serde_json::Value;
use tokenledger_exporter::client::{Client, Home, ensure_not_taken};
use tokenledger_exporter::{Destination, Protocol, ReceiverCertificate, env_var};
use tokenledger_files::{read_text, write_private};
use tokenledger_proto::context::{
    COPY_PREFIX, Entries, HEADERS_VARIABLE, LOGS_HEADERS_VARIABLE, RESOURCE_VARIABLE, escape,
};
use tokenledger_proto::undelivered::{
    OWN_VARIABLE, RELAY_VARIABLE, RELAYED_VARIABLE, variable_past_relay,
};

use crate::bundle::Bundle;
use crate::settings::settings_dirs;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const LOGS_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const SIGNALS: [&str; 3] = ["LOGS", "METRICS", "TRACES"];
const HEADERS: [&str; 4] = [
    HEADERS_VARIABLE,
    LOGS_HEADERS_VARIABLE,
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];
const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
const RELAY_HOST: &str = "127.0.0.1";
/// Claude Code runs this file in its shell before each command.
const ENV_FILE: &str = "CLAUDE_ENV_FILE";
const USERS_ENV_FILE: &str = "TOKENLEDGER_USERS_ENV_FILE";
/// What a program started from Claude Code's Bash tool needs in order to report.
const RESTORED: [&str; 13] = [
    ENDPOINT,
    LOGS_ENDPOINT,
    PROTOCOL,
    HEADERS_VARIABLE,
    LOGS_HEADERS_VARIABLE,
    RESOURCE_VARIABLE,
    "OTEL_EXPORTER_OTLP_CERTIFICATE",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    TRACES_ENDPOINT,
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    "OTEL_LOGS_EXPORTER",
    "OTEL_METRICS_EXPORTER",
];

/// A variable, or below Claude Code the copy that an outer run made of it.
pub(super) fn inherited(name: &str) -> Option<String> {
    variable_past_relay(name).or_else(|| variable_past_relay(&format!("{COPY_PREFIX}{name}")))
}

/// Where the run's usage goes, unless the user's variables name another place.
pub(super) fn destination(mut client: Client<'_>) -> Result<Destination> {
    // A login's own address, which its token is for and which outlasts a restart.
    client.endpoint = client.chosen_endpoint()?;
    if client.endpoint.is_none() && !client.has_ledger() {
        let is_hidden = env_var(ENDPOINT).or_else(|| env_var(LOGS_ENDPOINT)).is_none();
        client.endpoint = users_endpoint().filter(|_| is_hidden);
    }
    client.destination()
}

fn users_endpoint() -> Option<String> {
    inherited(LOGS_ENDPOINT).or_else(|| inherited(ENDPOINT))
}

pub(super) struct Telemetry {
    pub(super) variables: Entries,
    /// Where the run's own record goes.
    pub(super) destination: Destination,
    pub(super) description: String,
}

impl Telemetry {
    /// `relay` is the base URL of a relay to `destination`, if there is one.
    pub(super) fn plan(
        client: &Client<'_>,
        destination: Destination,
        relay: Option<&str>,
    ) -> Result<Self> {
        let users_endpoint = users_endpoint();
        if users_endpoint.is_none() {
            ensure_not_taken(&destination)?;
        }
        let claude = claude_settings();
        let in_settings = |name: &str| claude["env"][name].as_str().filter(|text| !text.is_empty());
        let claudes_endpoint = in_settings(LOGS_ENDPOINT).or_else(|| in_settings(ENDPOINT));
        let is_ours = |endpoint: &str| destination.is_at(endpoint);
        let claude_goes_elsewhere = claudes_endpoint.filter(|endpoint| !is_ours(endpoint));
        let signal_goes_to_us = |signal: &str| {
            let own = format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT");
            let for_others = inherited(&own).or_else(|| inherited(ENDPOINT));
            let for_claude = in_settings(&own).or_else(|| in_settings(ENDPOINT));
            for_others.as_deref().into_iter().chain(for_claude).all(is_ours)
        };

        let mut variables: Entries =
            RESTORED.iter().filter_map(|name| Some((name.to_string(), inherited(name)?))).collect();
        // Those that the shell has are not for an endpoint that we add.
        let has_others_headers =
            users_endpoint.is_none() && HEADERS.iter().any(|name| variables.contains_key(*name));
        let mut endpoint_variable = ENDPOINT;
        if has_others_headers && claude_goes_elsewhere.is_some() {
            // Claude Code needs them, so only the recipes and the library are told of us.
            endpoint_variable = "TOKENLEDGER_ENDPOINT";
        } else if has_others_headers {
            withhold_headers(&mut variables);
        }
        let mut set_default = |name: &str, value: &str| {
            variables.entry(name.into()).or_insert_with(|| env_var(name).unwrap_or(value.into()));
        };
        set_default("CLAUDE_CODE_ENABLE_TELEMETRY", "1");
        set_default("OTEL_LOGS_EXPORTER", "otlp");
        if users_endpoint.is_none() {
            let is_grpc = client.protocol()? == Some(Protocol::Grpc);
            set_default(endpoint_variable, destination.endpoint());
            set_default("OTEL_METRICS_EXPORTER", "otlp");
            // That variable outranks Gemini CLI's settings, and its telemetry holds content.
            if !destination.is_loopback() {
                set_default("GEMINI_TELEMETRY_ENABLED", "false");
            }
            // Whoever named another endpoint may have left its protocol to the default.
            if claudes_endpoint.is_none() && SIGNALS.into_iter().all(signal_goes_to_us) {
                set_default(PROTOCOL, if is_grpc { "grpc" } else { "http/protobuf" });
            }
        }
        let goes_to_us = users_endpoint.as_deref().is_none_or(is_ours);
        if in_settings(HEADERS_VARIABLE).is_some() {
            // Repeated for logs, the general headers would override those of the settings.
            variables.entry(LOGS_HEADERS_VARIABLE.into()).or_default();
        }
        let ours = Vec::from_iter(SIGNALS.into_iter().filter(|signal| signal_goes_to_us(signal)));
        if let Some(certificate) = destination.pinned() {
            add_certificate(client.home, certificate, &ours, &mut variables)?;
            if goes_to_us {
                // The agent library reads this.
                let path = Bundle::default().write(client.home, certificate)?;
                variables.insert("TOKENLEDGER_RECEIVER_CERT".into(), path.to_string_lossy().into());
            }
        }
        if let Some(token) = client.token_for(destination.endpoint())? {
            add_token(&token, &ours, in_settings(HEADERS_VARIABLE), &mut variables);
            if goes_to_us && claude_goes_elsewhere.is_some() {
                // The recipes and the library read these, and Claude Code does not.
                variables.insert("TOKENLEDGER_ENDPOINT".into(), destination.endpoint().into());
                variables.insert("TOKENLEDGER_TOKEN".into(), token);
            }
        }
        if destination.address_with(None).is_own {
            variables.insert(OWN_VARIABLE.into(), destination.endpoint().into());
        }
        let relay = relay.filter(|_| can_relay(&destination, &claude["env"]));
        if let Some(relay) = relay {
            exempt_from_proxy(&claude["env"], &mut variables);
            lead_through(relay, (&destination, &ours), claudes_endpoint.is_some(), &mut variables);
        }
        keep_below_claude(client.home, &mut variables);

        let origin = Destination::origin_of;
        let mut description = match &users_endpoint {
            Some(endpoint) if !goes_to_us => {
                format!("usage goes to {}, the endpoint already set", origin(endpoint))
            }
            _ => format!("usage goes to {destination}"),
        };
        if let Some(endpoint) = inherited(TRACES_ENDPOINT).filter(|endpoint| !is_ours(endpoint)) {
            description += &format!("; spans go to {}, as already set", origin(&endpoint));
        }
        if let Some(endpoint) = claude_goes_elsewhere {
            description +=
                &format!("; Claude Code's settings send its own to {}", origin(endpoint));
        }
        Ok(Self { variables, destination, description })
    }
}

/// The relay speaks only HTTP, and a proxy could not reach it. Claude Code's settings outrank the
/// exemption that a run adds.
fn can_relay(destination: &Destination, claudes_variables: &Value) -> bool {
    let values = |name: &str| {
        let claudes = claudes_variables[name].as_str().map(String::from);
        inherited(name).into_iter().chain(claudes).map(|value| value.trim().to_lowercase())
    };
    let protocols = SIGNALS.map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}_PROTOCOL"));
    let mut protocols = protocols.iter().map(String::as_str).chain([PROTOCOL]).flat_map(values);
    let mut claudes_lists = NO_PROXY.iter().filter_map(|name| claudes_variables[name].as_str());
    destination.protocol() != Protocol::Grpc
        && !protocols.any(|protocol| protocol == "grpc")
        && (!has_proxy(claudes_variables)
            || destination.is_loopback()
            || claudes_lists.all(exempts_relay))
}

fn has_proxy(claudes_variables: &Value) -> bool {
    let is_set = |name: &str| {
        env_var(name).is_some()
            || claudes_variables[name].as_str().is_some_and(|it| !it.trim().is_empty())
    };
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]
        .iter()
        .any(|name| is_set(name) || is_set(&name.to_lowercase()))
}

fn exempts_relay(hosts: &str) -> bool {
    hosts.split([',', ' ']).any(|host| host == RELAY_HOST || host == "*")
}

/// Programs differ in which spelling they read first, so both get the relay, and keep their hosts.
fn exempt_from_proxy(claudes_variables: &Value, variables: &mut Entries) {
    for name in NO_PROXY.into_iter().filter(|_| has_proxy(claudes_variables)) {
        let hosts = match env_var(name).or_else(|| NO_PROXY.into_iter().find_map(env_var)) {
            Some(hosts) if exempts_relay(&hosts) => hosts,
            Some(hosts) => format!("{hosts},{RELAY_HOST}"),
            None => RELAY_HOST.into(),
        };
        variables.insert(name.into(), hosts);
    }
}

/// Puts the relay in the receiver's place. Only a signal's own variable outranks the endpoint in
/// Claude Code's settings, so if `claude_has_endpoint`, those of `signals` are set too.
fn lead_through(
    relay: &str,
    (destination, signals): (&Destination, &[&str]),
    claude_has_endpoint: bool,
    variables: &mut Entries,
) {
    if let Some(endpoint) = variables.get_mut(ENDPOINT).filter(|it| destination.is_at(it)) {
        *endpoint = relay.into();
    }
    for signal in signals {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT");
        let path = format!("/v1/{}", signal.to_lowercase());
        let is_needed = claude_has_endpoint && *signal != "TRACES";
        if variables.get(&name).map_or(is_needed, |endpoint| endpoint.ends_with(&path)) {
            variables.insert(name, format!("{relay}{path}"));
        }
    }
    variables.insert(RELAY_VARIABLE.into(), relay.into());
    variables.insert(RELAYED_VARIABLE.into(), destination.endpoint().into());
}

/// Leaves headers only to the signals that have an endpoint of their own.
fn withhold_headers(variables: &mut Entries) {
    let general = variables.get_mut(HEADERS_VARIABLE).map(std::mem::take);
    for signal in SIGNALS {
        let headers = format!("OTEL_EXPORTER_OTLP_{signal}_HEADERS");
        if !variables.contains_key(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")) {
            variables.entry(headers).and_modify(String::clear);
        } else if let Some(general) = &general {
            variables.entry(headers).or_insert_with(|| general.clone());
        }
    }
}

/// Has Node, and the SDKs that send `signals`, trust the receiver's own certificate. An SDK then
/// trusts no authority, so the general variable is set only if every signal is ours.
fn add_certificate(
    home: &Home,
    certificate: &ReceiverCertificate,
    signals: &[&str],
    variables: &mut Entries,
) -> Result<()> {
    let mut names = vec!["NODE_EXTRA_CA_CERTS".to_owned()];
    match signals.len() == SIGNALS.len() {
        true => names.push("OTEL_EXPORTER_OTLP_CERTIFICATE".into()),
        false => {
            names.extend(signals.iter().map(|it| format!("OTEL_EXPORTER_OTLP_{it}_CERTIFICATE")))
        }
    }
    for name in names {
        let path = Bundle::of(inherited(&name).map(Into::into))?.write(home, certificate)?;
        variables.insert(name, path.to_string_lossy().into_owned());
    }
    Ok(())
}

/// Adds the token to the headers of `signals`. The general headers go with every signal that has
/// none of its own, so they get it only if every signal is ours.
fn add_token(
    token: &str,
    signals: &[&str],
    claudes_headers: Option<&str>,
    variables: &mut Entries,
) {
    let has_login = |headers: &str| headers.to_lowercase().contains("authorization");
    let is_for_all = signals.len() == SIGNALS.len();
    let mut names: Vec<_> =
        signals.iter().map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}_HEADERS")).collect();
    if claudes_headers.is_some_and(has_login) {
        names.retain(|name| name.contains("TRACES"));
    }
    if is_for_all {
        names.retain(|name| variables.contains_key(name));
        names.push(HEADERS_VARIABLE.into());
    }
    let general = variables.get(HEADERS_VARIABLE).cloned().unwrap_or_default();
    // A login among the general headers is for that other endpoint.
    let general = general.split(',').filter(|pair| !has_login(pair)).collect::<Vec<_>>().join(",");
    for name in names {
        let headers = variables.entry(name).or_insert_with(|| general.clone());
        if !has_login(headers) {
            let comma = if headers.is_empty() { "" } else { "," };
            // Claude Code does not decode a %20 in the general headers.
            *headers += &format!("{comma}Authorization=Bearer {}", escape(token));
        }
    }
}

/// The user's settings, whose `env` overrides Claude Code's environment.
fn claude_settings() -> Value {
    let read = |folder: &std::path::PathBuf| {
        serde_json::from_str(&read_text(&folder.join("settings.json")).ok()??).ok()
    };
    settings_dirs(&[]).iter().find_map(read).unwrap_or_default()
}

/// Has Claude Code's shell put back the `OTEL_*` variables that it hides from its commands. The
/// script holds no values, so it serves every run, and children that outlive theirs.
fn keep_below_claude(home: &Home, variables: &mut Entries) {
    let mut script = String::from("# Written by `tokenledger run`.\n");
    for name in RESTORED {
        let copy = format!("{COPY_PREFIX}{name}");
        script += &format!("if [ -n \"${{{copy}:-}}\" ]; then export {name}=\"${copy}\"; fi\n");
        variables.extend(variables.get(name).cloned().map(|value| (copy, value)));
    }
    script += &format!("if [ -f \"${{{USERS_ENV_FILE}:-}}\" ]; then . \"${USERS_ENV_FILE}\"; fi\n");

    const NAME: &str = "tokenledger-run-env-1.sh";
    let path = home.state.join(NAME);
    let is_current = read_text(&path).is_ok_and(|text| text.as_ref() == Some(&script));
    if is_current || write_private(&path, script.as_bytes()).is_ok() {
        let users_own = env_var(ENV_FILE).filter(|file| !file.ends_with(NAME));
        variables.extend(users_own.map(|file| (USERS_ENV_FILE.into(), file)));
        variables.insert(ENV_FILE.into(), path.to_string_lossy().into_owned());
    }
}
