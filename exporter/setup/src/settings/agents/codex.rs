//! `[otel]` in Codex's `config.toml`.

use anyhow::Result;
use serde_json::{Value, json};
use tokenledger_exporter::{Protocol, env_var};

use super::{Kind, Object, Receiver, Route, Syntax, object, switch_off};

const HTTP: &str = "otlp-http";
const GRPC: &str = "otlp-grpc";
const HELPER: &str = "headers_helper";

pub(super) const KIND: Kind = Kind {
    name: "codex",
    title: "Codex",
    content: "commands and edits",
    file: "config.toml",
    sessions: "sessions",
    syntax: Syntax::Toml,
    section: "otel",
    route,
    obstacle,
    apply,
};

fn options(exporter: &Value) -> Option<&Value> {
    exporter.get(HTTP).or_else(|| exporter.get(GRPC))
}

pub(super) fn endpoint_of(exporter: &Value) -> Option<&str> {
    options(exporter)?.get("endpoint")?.as_str()
}

fn route(otel: &Object) -> Route<'_> {
    let exporter = otel.get("exporter");
    let endpoint = exporter.and_then(endpoint_of);
    // One helper serves every signal, so it would give us the credentials of another's collector.
    let is_helped = endpoint.is_none() && otel.contains_key(HELPER);
    Route {
        is_on: endpoint.is_some(),
        endpoint,
        other: is_helped.then_some("the collector of its `headers_helper`"),
        headers: exporter.and_then(options).and_then(|options| options.get("headers")),
    }
}

/// Codex goes through a proxy even to this machine.
fn obstacle(receiver: &Receiver) -> Option<String> {
    let variable = |name: &str| env_var(name).or_else(|| env_var(&name.to_lowercase()));
    let (to, exempt) = (&receiver.destination, variable("NO_PROXY").unwrap_or_default());
    let names = [if to.has_tls() { "HTTPS_PROXY" } else { "HTTP_PROXY" }, "ALL_PROXY"];
    let proxy = names.into_iter().find(|name| variable(name).is_some())?;
    let host = to.host();
    let is_exempt = exempt.split(',').map(str::trim).any(|entry| entry == host);
    (!is_exempt).then(|| {
        format!("its telemetry would go through {proxy}, unless you add {host} to NO_PROXY")
    })
}

fn apply(otel: &mut Object, receiver: &Receiver, is_moved: bool) -> Result<()> {
    let (to, base) = (&receiver.destination, receiver.destination.endpoint());
    let (kind, protocol) = match to.protocol() {
        Protocol::HttpProtobuf => (HTTP, Some("binary")),
        Protocol::HttpJson => (HTTP, Some("json")),
        Protocol::Grpc => (GRPC, None),
    };
    let mut options =
        object(otel.get("exporter").filter(|_| !is_moved).and_then(|it| it.get(kind)));
    let path = if kind == HTTP { "/v1/logs" } else { "" };
    options.insert("endpoint".into(), format!("{base}{path}").into());
    options.extend(protocol.map(|protocol| ("protocol".into(), protocol.into())));
    receiver.add_headers(&mut options, "headers");
    let (client, key) = (to.certificates().client.as_ref(), to.certificates().client_key.as_ref());
    for (name, file) in [
        ("ca-certificate", receiver.authority.as_ref()),
        ("client-certificate", client.or(key)),
        ("client-private-key", key.or(client)),
    ] {
        if let Some(file) = file.filter(|_| to.has_tls()) {
            let mut tls = object(options.get("tls"));
            tls.insert(name.into(), std::path::absolute(file)?.to_string_lossy().into());
            options.insert("tls".into(), tls.into());
        }
    }

    otel.insert("log_user_prompt".into(), false.into());
    switch_off(otel, &["log_agent_responses", "log_guardian_assessments", "log_sse_deltas"]);
    // This leaves out a tool's output. Nothing leaves out its arguments.
    let mut tool_result = object(otel.get("tool_result"));
    tool_result.insert("max_bytes".into(), 0.into());
    otel.insert("tool_result".into(), tool_result.into());
    otel.insert("exporter".into(), json!({kind: options}));
    if is_moved {
        otel.shift_remove(HELPER);
    }
    Ok(())
}
