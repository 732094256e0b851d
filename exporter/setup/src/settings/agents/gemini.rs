//! `telemetry` in Gemini CLI's `settings.json`.

use anyhow::Result;
use serde_json::Value;
use tokenledger_exporter::{Destination, Protocol, env_var};

use super::{Kind, Object, Receiver, Route, Syntax, switch_off};

const HEADERS: &str = "otlpHeaders";
const DEFAULT_ENDPOINT: &str = "http://localhost:4317";

pub(super) const KIND: Kind = Kind {
    name: "gemini-cli",
    title: "Gemini CLI",
    content: "its command line, its system prompt and paths",
    file: "settings.json",
    sessions: "tmp",
    syntax: Syntax::JsonWithComments,
    section: "telemetry",
    route,
    obstacle,
    apply,
};

fn route(telemetry: &Object) -> Route<'_> {
    let text = |name| telemetry.get(name).and_then(Value::as_str).filter(|text| !text.is_empty());
    let is_set = |name| telemetry.get(name) == Some(&Value::Bool(true));
    let is_on = is_set("enabled");
    let other = match (text("target"), text("outfile")) {
        (Some("gcp"), _) if !is_set("useCollector") => Some("Google Cloud"),
        (_, Some(_)) => Some("a file"),
        _ => None,
    };
    let endpoint = text("otlpEndpoint").or(is_on.then_some(DEFAULT_ENDPOINT));
    Route { is_on, endpoint, other, headers: telemetry.get(HEADERS) }
}

/// Variables outrank its settings, so switching it on could send its telemetry anywhere.
fn obstacle(receiver: &Receiver) -> Option<String> {
    let to = &receiver.destination;
    let endpoint = ["GEMINI_TELEMETRY_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"]
        .into_iter()
        .find_map(|name| Some((name, env_var(name)?)));
    if let Some((name, url)) = endpoint.filter(|(_, url)| !to.is_at(url)) {
        return Some(format!(
            "{name} would send its telemetry to {}",
            Destination::origin_of(&url)
        ));
    }
    if env_var("GEMINI_TELEMETRY_TARGET").is_some_and(|target| target != "local") {
        return Some("GEMINI_TELEMETRY_TARGET would send its telemetry to Google Cloud".into());
    }
    if env_var("GEMINI_TELEMETRY_OUTFILE").is_some() {
        return Some("GEMINI_TELEMETRY_OUTFILE would send its telemetry to a file".into());
    }
    let has_own = to.has_tls() && to.certificates().client.is_some();
    (receiver.authority.is_some() || has_own)
        .then(|| format!("its settings cannot name the certificates that {to} needs"))
}

fn apply(telemetry: &mut Object, receiver: &Receiver, is_moved: bool) -> Result<()> {
    if is_moved {
        telemetry.retain(|name, _| ![HEADERS, "outfile"].contains(&name.as_str()));
    }
    let to = &receiver.destination;
    let settings: [(_, Value); 5] = [
        ("enabled", true.into()),
        ("target", "local".into()),
        ("otlpEndpoint", to.endpoint().into()),
        ("otlpProtocol", if to.protocol() == Protocol::Grpc { "grpc" } else { "http" }.into()),
        ("logPrompts", false.into()),
    ];
    telemetry.extend(settings.map(|(name, value)| (name.into(), value)));
    // The first adds prompts and replies to spans. The second waits for a login to Google.
    switch_off(telemetry, &["traces", "useCliAuth"]);
    receiver.add_headers(telemetry, HEADERS);
    Ok(())
}
