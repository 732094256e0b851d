//! Applies strict privacy to records that were made before it was switched on.

use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use prost::Message;
use tokenledger_proto::attribution::{CUSTOM_PREFIX, Dimension, private_form};
use tokenledger_proto::context::{self, Entries};
use tokenledger_proto::ledger::STRICT;
use tokenledger_proto::otlp::{ExportLogsServiceRequest, PRIVACY, SENDER};
use tokenledger_proto::records::{Note, SessionTitle};
use tokenledger_proto::undelivered::{Line, Scalar};
use tokenledger_proto::{Names, Record, is_public_provider};

use crate::Agent;
use crate::send::split;

/// The encoded `request` as an exporter with strict `names` would have made it.
pub(crate) fn applied(request: &[u8], names: &Names) -> Result<Vec<u8>, prost::DecodeError> {
    let mut request = ExportLogsServiceRequest::decode(request)?;
    for scope in request.resource_logs.iter_mut().flat_map(|logs| &mut logs.scope_logs) {
        scope.log_records.retain(|record| record.event_name != SessionTitle::EVENT);
        for record in &mut scope.log_records {
            let is_claudes = split::text(record, SENDER).is_none();
            for attribute in &mut record.attributes {
                if let Some(StringValue(text)) =
                    attribute.value.as_mut().and_then(|v| v.value.as_mut())
                    && let Some(hashed) = hashed(&attribute.key, text, names, is_claudes)
                {
                    *text = hashed;
                }
            }
        }
    }
    Ok(request.encode_to_vec())
}

/// The same for telemetry that has waited. The receiver is asked to hash what only it knows of.
pub(crate) fn apply_to_line(line: &mut Line, names: &Names) {
    let records = line.records.iter_mut().flat_map(|record| &mut record.attributes);
    let private = |key: &str, text: &str| match key.starts_with(CUSTOM_PREFIX) {
        true => Some(private_form(names, text, true)),
        false => hashed(key, text, names, true),
    };
    for (key, value) in records.chain(&mut line.resource) {
        if let Scalar::Text(text) = value
            && let Some(hashed) = private(key, text)
        {
            *text = hashed;
        }
    }
    let pairs = context::decode(&line.context);
    let pairs = pairs.map(|(key, text)| (private(&key, &text).unwrap_or(text), key));
    line.context = context::encode(&Entries::from_iter(pairs.map(|(text, key)| (key, text))));
    line.resource.insert(PRIVACY.into(), Scalar::Text(STRICT.into()));
}

/// `None` for an attribute that holds no chosen name.
fn hashed(key: &str, text: &str, names: &Names, is_claudes: bool) -> Option<String> {
    let name = |name: &str| if Names::is_hash(name) { name.to_owned() } else { names.name(name) };
    match key {
        "project" | "branch" | "agent.name" | "skill.name" | "plugin.name" | "mcp_server.name"
        | "ticket" => Some(name(text)),
        "record_type" if text != "other" => Some(name(text)),
        "size" | "status" | "phase" if !Note::is_common_word(text) => Some(name(text)),
        "programs" | "issues" | "project.remotes" => {
            Some(Vec::from_iter(text.split(',').map(name)).join(","))
        }
        "tool_name" if Names::is_hash(text.trim_start_matches("mcp__")) => None,
        "tool_name" if is_claudes => Some(names.tool(text)),
        "tool_name" => Some(Agent::private_tool(names, text)),
        "provider" if !is_public_provider(text) => Some(name(text)),
        "run_id" => Some(private_form(names, text, Dimension::RunId.is_chosen(text))),
        _ => {
            let dimension = Dimension::named(key.strip_prefix("tokenledger.")?)?;
            Some(private_form(names, text, dimension.is_chosen(text)))
        }
    }
}
